//! The allocations that operators have vouched for as stopped. `fix` and the server learn of each other's here.

use std::collections::BTreeMap;

use domain::{AllocationId, Ref};
use jiff::Timestamp;

use super::error::Error;
use super::folder::DataFolder;

impl DataFolder {
    pub fn vouch(&self, allocations: &[Ref], at: Timestamp) -> Result<(), Error> {
        self.add_vouchings(
            &allocations
                .iter()
                .map(|it| (it.id.as_str().into(), at))
                .collect(),
        )
    }

    pub fn add_vouchings(&self, vouched: &BTreeMap<AllocationId, Timestamp>) -> Result<(), Error> {
        let insert = "INSERT OR REPLACE INTO vouched SELECT key, value FROM json_each(?1)";
        self.execute(insert, [serde_json::to_string(vouched)?])
            .map(drop)
    }

    pub fn vouchings(&self) -> Result<BTreeMap<AllocationId, Timestamp>, Error> {
        Ok(self
            .entries("SELECT json_group_object(allocation, at) FROM vouched", [])?
            .pop()
            .unwrap_or_default())
    }
}
