//! A volume that has left Nomad, as a row of a list and as a hit of a search.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::urls::{HasPage, former_disk_path};
use crate::names::{Ref, id_only};
use crate::plans::{DiskFate, SavedVolume};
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
    /// All of its spec is known, its disk is not known to be deleted, and its ID has named no other disk since.
    pub restorable: bool,
    pub disk: DiskFate,
    /// Its ID has named another disk since.
    pub id_reused: bool,
    /// The allocation that had it last, and that one's job.
    #[serde(skip)]
    pub last_holder: Vec<Ref>,
    /// The route of its page.
    pub path: String,
}

impl Departed {
    pub(super) fn new(saved: &SavedVolume, id_reused: bool) -> Self {
        let SavedVolume {
            spec,
            saved_at,
            incomplete,
            ..
        } = saved;
        let this = Ref::volume(&spec.key);
        Self {
            path: if id_reused {
                former_disk_path(&this, &spec.external_id)
            } else {
                this.path()
            },
            volume_name: spec.name.clone(),
            plugin: Ref::plugin(&spec.plugin),
            external_id: spec.external_id.clone(),
            capacity_bytes: spec.size(),
            left_at: *saved_at,
            restorable: !incomplete && !id_reused && saved.fate() != DiskFate::Deleted,
            disk: saved.fate(),
            last_holder: saved.last_holder.clone(),
            id_reused,
            this,
        }
    }
}

impl Identified for Departed {
    type Id = String;

    fn id(&self) -> &String {
        &self.path
    }
}
