//! A provider's disk that no volume names, as a row of a list.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::departed::Departed;
use crate::names::{Name, Ref, id_only};
use crate::table::Identified;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct UnregisteredDisk {
    #[serde(serialize_with = "id_only")]
    #[schema(value_type = String)]
    pub plugin: Ref,
    #[schema(value_type = String)]
    pub external_id: Name,
    pub capacity_bytes: Option<u64>,
    /// The hosts, as the provider calls them.
    pub attached_to: Vec<String>,
    /// A task that got the disk through a former volume is not known to have stopped.
    pub may_be_in_use: bool,
    /// The last volume that named it, if csiwatch saw one and the viewer may read it.
    pub was: Option<Departed>,
    pub listed_at: Timestamp,
    #[serde(skip)]
    pub(super) id: String,
}

impl Identified for UnregisteredDisk {
    type Id = String;

    fn id(&self) -> &String {
        &self.id
    }
}
