//! Hands the maintenance that a drain begins to the dashboard. Only the dashboard writes the memory,
//! and the drain may run in `csiwatch fix`.

use domain::Maintenance;

use super::error::Error;
use super::folder::DataFolder;

pub fn add(folder: &DataFolder, work: &Maintenance) -> Result<(), Error> {
    let insert = "INSERT OR REPLACE INTO announced_drains VALUES (?1, ?2)";
    folder
        .execute(insert, [&work.id, &serde_json::to_string(work)?])
        .map(drop)
}

pub fn all(folder: &DataFolder) -> Result<Vec<Maintenance>, Error> {
    folder.entries("SELECT entry FROM announced_drains", [])
}

pub fn remove(folder: &DataFolder, id: &str) -> Result<(), Error> {
    folder
        .execute("DELETE FROM announced_drains WHERE id = ?1", [id])
        .map(drop)
}
