//! What operators have vouched for: writers that have stopped, and new copies of a job's data. `fix`
//! and the server share these records through this table.

use std::collections::BTreeMap;

use domain::AllocationId;
use jiff::Timestamp;

use super::error::Error;
use super::folder::DataFolder;

pub fn vouch(folder: &DataFolder, keys: &[AllocationId], at: Timestamp) -> Result<(), Error> {
    add_all(folder, &keys.iter().map(|key| (key.clone(), at)).collect())
}

pub fn add_all(
    folder: &DataFolder,
    vouched: &BTreeMap<AllocationId, Timestamp>,
) -> Result<(), Error> {
    let insert = "INSERT OR REPLACE INTO vouched SELECT key, value FROM json_each(?1)";
    folder
        .execute(insert, [serde_json::to_string(vouched)?])
        .map(drop)
}

pub fn load(folder: &DataFolder) -> Result<BTreeMap<AllocationId, Timestamp>, Error> {
    Ok(folder
        .entries("SELECT json_group_object(allocation, at) FROM vouched", [])?
        .pop()
        .unwrap_or_default())
}
