//! The specs of volumes that have left Nomad. Those that csiwatch deregistered are never removed.

use domain::plans::SavedVolume;
use domain::{Facts, Key};
use jiff::Timestamp;

use super::error::Error;
use super::folder::DataFolder;

impl DataFolder {
    pub fn save_volume(&self, saved: &SavedVolume) -> Result<(), Error> {
        let row = [saved.spec.key.clone().into(), serde_json::to_string(saved)?];
        self.execute(
            "INSERT INTO saved_volumes (volume, entry) VALUES (?1, ?2)",
            row,
        )
        .map(drop)
    }

    /// Replaces the save of that volume and that time.
    pub fn amend_save(&self, saved: &SavedVolume) -> Result<(), Error> {
        let amend =
            "UPDATE saved_volumes SET entry = ?3 WHERE volume = ?1 AND entry ->> 'saved_at' = ?2";
        let row = [
            saved.spec.key.clone().into(),
            saved.saved_at.to_string(),
            serde_json::to_string(saved)?,
        ];
        self.execute(amend, row).map(drop)
    }

    pub fn mark_outdated_saves(&self, facts: &Facts) -> Result<(), Error> {
        let mark = "UPDATE saved_volumes SET entry = json_set(entry, '$.outdated', json('true')) WHERE volume = ?1 AND entry ->> 'saved_at' = ?2";
        let own = "SELECT entry FROM saved_volumes WHERE NOT entry ->> 'outdated' AND NOT coalesce(entry ->> 'unannounced', 0)";
        for saved in self
            .entries::<SavedVolume>(own, [])?
            .into_iter()
            .filter(|saved| saved.is_overtaken_by(facts))
        {
            self.execute(mark, [saved.spec.key.into(), saved.saved_at.to_string()])?;
        }
        Ok(())
    }

    pub fn saved_volume(&self, key: &Key) -> Result<Option<SavedVolume>, Error> {
        let query = "SELECT entry FROM saved_volumes WHERE volume = ?1 ORDER BY id DESC LIMIT 1";
        Ok(self.entries(query, [String::from(key.clone())])?.pop())
    }

    /// Every time that a disk left that ID, oldest first.
    pub fn saves_of(&self, key: &Key) -> Result<Vec<SavedVolume>, Error> {
        self.entries(
            "SELECT entry FROM saved_volumes WHERE volume = ?1 ORDER BY id",
            [String::from(key.clone())],
        )
    }

    /// The latest of each volume and external ID, newest first.
    pub fn saved_volumes(&self, most: u32) -> Result<Vec<SavedVolume>, Error> {
        let query = "SELECT entry FROM saved_volumes AS it WHERE NOT EXISTS (
                SELECT 1 FROM saved_volumes WHERE volume = it.volume AND id > it.id
                AND entry ->> '$.spec.external_id' = it.entry ->> '$.spec.external_id'
            ) ORDER BY id DESC LIMIT ?1";
        self.entries(query, [most])
    }

    /// Those that left by other hands go with their history.
    pub fn prune_departures(&self, before: Timestamp) -> Result<(), Error> {
        let prune = "DELETE FROM saved_volumes WHERE entry ->> 'unannounced' AND unixepoch(entry ->> 'saved_at') < ?1";
        self.execute(prune, [before.as_second()]).map(drop)
    }
}
