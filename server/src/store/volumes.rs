//! The saved specs of volumes that have left Nomad. The specs of volumes that csiwatch deregistered
//! are never removed.

use domain::plans::SavedVolume;
use domain::{Facts, Key};
use jiff::Timestamp;

use super::error::Error;
use super::folder::DataFolder;

pub fn save_volume(folder: &DataFolder, saved: &SavedVolume) -> Result<(), Error> {
    let row = [saved.spec.key.clone().into(), serde_json::to_string(saved)?];
    folder
        .execute(
            "INSERT INTO saved_volumes (volume, entry) VALUES (?1, ?2)",
            row,
        )
        .map(drop)
}

/// Replaces the saved spec that has the same volume and time.
pub fn amend_save(folder: &DataFolder, saved: &SavedVolume) -> Result<(), Error> {
    let amend =
        "UPDATE saved_volumes SET entry = ?3 WHERE volume = ?1 AND entry ->> 'saved_at' = ?2";
    let row = [
        saved.spec.key.clone().into(),
        saved.saved_at.to_string(),
        serde_json::to_string(saved)?,
    ];
    folder.execute(amend, row).map(drop)
}

/// Marks the specs that csiwatch saved and that a later registration has overtaken.
pub fn mark_outdated_saves(folder: &DataFolder, facts: &Facts) -> Result<(), Error> {
    let mark = "UPDATE saved_volumes SET entry = json_set(entry, '$.outdated', json('true')) WHERE volume = ?1 AND entry ->> 'saved_at' = ?2";
    let own = "SELECT entry FROM saved_volumes WHERE NOT entry ->> 'outdated' AND NOT coalesce(entry ->> 'unannounced', 0)";
    for saved in folder.entries::<SavedVolume>(own, [])? {
        if saved.is_overtaken_by(facts) {
            folder.execute(mark, [saved.spec.key.into(), saved.saved_at.to_string()])?;
        }
    }
    Ok(())
}

pub fn saved_volume(folder: &DataFolder, key: &Key) -> Result<Option<SavedVolume>, Error> {
    let query = "SELECT entry FROM saved_volumes WHERE volume = ?1 ORDER BY id DESC LIMIT 1";
    Ok(folder.entries(query, [String::from(key.clone())])?.pop())
}

/// One saved spec for each time that a disk left this volume ID, oldest first.
pub fn saves_of(folder: &DataFolder, key: &Key) -> Result<Vec<SavedVolume>, Error> {
    folder.entries(
        "SELECT entry FROM saved_volumes WHERE volume = ?1 ORDER BY id",
        [String::from(key.clone())],
    )
}

/// The latest saved spec of each volume and external ID, newest first.
pub fn saved_volumes(folder: &DataFolder, most: u32) -> Result<Vec<SavedVolume>, Error> {
    let query = "SELECT entry FROM saved_volumes AS it WHERE NOT EXISTS (
            SELECT 1 FROM saved_volumes WHERE volume = it.volume AND id > it.id
            AND entry ->> '$.spec.external_id' = it.entry ->> '$.spec.external_id'
        ) ORDER BY id DESC LIMIT ?1";
    folder.entries(query, [most])
}

/// Removes the old specs of volumes that someone else deregistered. They are kept only as long as
/// their history.
pub fn prune_departures(folder: &DataFolder, before: Timestamp) -> Result<(), Error> {
    let prune = "DELETE FROM saved_volumes WHERE entry ->> 'unannounced' AND unixepoch(entry ->> 'saved_at') < ?1";
    folder.execute(prune, [before.as_second()]).map(drop)
}
