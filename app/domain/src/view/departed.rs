//! A volume that has left Nomad, as a row of a list and as a hit of a search.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::names::{Ref, id_only};
use crate::plans::SavedVolume;
use crate::table::Identified;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Departed {
    #[serde(flatten)]
    pub this: Ref,
    /// Its `Name` in Nomad.
    pub volume_name: String,
    #[serde(serialize_with = "id_only")]
    #[schema(value_type = String)]
    pub plugin: Ref,
    pub external_id: String,
    pub capacity_bytes: Option<u64>,
    /// When csiwatch deregistered it, or found it gone.
    pub left_at: Timestamp,
    /// All of its spec is known.
    pub restorable: bool,
}

impl From<&SavedVolume> for Departed {
    fn from(SavedVolume { spec, saved_at, incomplete, .. }: &SavedVolume) -> Self {
        Self {
            this: Ref::volume(&spec.key),
            volume_name: spec.name.clone(),
            plugin: Ref::plugin(&spec.plugin),
            external_id: spec.external_id.clone(),
            capacity_bytes: spec.size(),
            left_at: *saved_at,
            restorable: !incomplete,
        }
    }
}

impl Identified for Departed {
    type Id = Ref;

    fn id(&self) -> &Ref {
        &self.this
    }
}
