//! What is stored about volume snapshots. `fix` and the server share it, so each snapshot and each
//! schedule is an entry of its own, and nobody overwrites another's.

use domain::PluginId;
use domain::facts::{SnapshotList, SnapshotSchedule, SourceDisk, TakenSnapshot};
use serde::Serialize;
use serde_json::json;

use super::error::Error;
use super::folder::DataFolder;
use super::latest::{self, Batch, Topic};

pub fn save_list(folder: &DataFolder, plugin: &PluginId, list: &SnapshotList) -> Result<(), Error> {
    put(folder, Topic::SnapshotList, plugin.as_str(), list)
}

pub fn save_taken(folder: &DataFolder, taken: &TakenSnapshot) -> Result<(), Error> {
    put(
        folder,
        Topic::TakenSnapshot,
        &key_of(&taken.disk, &taken.snapshot.id),
        taken,
    )
}

pub fn forget_taken(folder: &DataFolder, disk: &SourceDisk, id: &str) -> Result<(), Error> {
    let mut batch = Batch::default();
    batch.remove(Topic::TakenSnapshot, key_of(disk, id));
    latest::save(folder, &batch)
}

pub fn save_schedule(folder: &DataFolder, schedule: &SnapshotSchedule) -> Result<(), Error> {
    put(
        folder,
        Topic::SnapshotSchedule,
        &key_of(&schedule.disk, ""),
        schedule,
    )
}

/// Each part can hold any character, so JSON keeps them apart.
fn key_of(disk: &SourceDisk, snapshot: &str) -> String {
    json!([disk.plugin, disk.external_id, snapshot]).to_string()
}

fn put(folder: &DataFolder, topic: Topic, key: &str, entry: &impl Serialize) -> Result<(), Error> {
    let mut batch = Batch::default();
    batch.put(topic, key, entry);
    latest::save(folder, &batch)
}
