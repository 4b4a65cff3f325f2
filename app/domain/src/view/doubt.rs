//! A writer in doubt, as a row of a list.

use serde::Serialize;
use utoipa::ToSchema;

use crate::names::Name;
use crate::state::DiskUser;
use crate::table::Identified;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Doubt {
    #[serde(flatten)]
    pub writer: DiskUser,
    /// Empty, like the external ID, where csiwatch never saw the volume.
    #[schema(value_type = String)]
    pub plugin: Name,
    #[schema(value_type = String)]
    pub external_id: Name,
    pub single_writer: bool,
    /// A volume in Nomad names the disk.
    pub registered: bool,
    #[serde(skip)]
    pub(super) id: String,
}

impl Doubt {
    /// Otherwise no finding tells of it.
    pub fn is_a_finding(&self) -> bool {
        self.single_writer && self.registered
    }
}

impl Identified for Doubt {
    type Id = String;

    fn id(&self) -> &String {
        &self.id
    }
}
