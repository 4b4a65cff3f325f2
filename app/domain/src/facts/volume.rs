use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::{Id, Key, redact};

pub type Topology = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    /// Holds only what the list gives while `claims` is `None`. Secret-looking values are masked.
    pub spec: VolumeSpec,
    /// The mode that its current claims fixed. Blank while it is unclaimed.
    pub access_mode: AccessMode,
    pub create_index: u64,
    pub modify_index: u64,
    /// `None` when they could not be read.
    pub claims: Option<Vec<Claim>>,
}

impl Volume {
    pub fn admits_one_writer(&self) -> bool {
        if self.access_mode != AccessMode::Unset {
            return self.access_mode != AccessMode::MultiNodeMultiWriter;
        }
        self.spec.capabilities.iter().all(|capability| capability.access_mode != AccessMode::MultiNodeMultiWriter)
    }
}

/// All that is needed to register a volume, short of what Nomad never returns: secrets and mount flags.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VolumeSpec {
    pub key: Key,
    pub name: String,
    pub plugin: Id,
    pub external_id: String,
    pub capabilities: Vec<Capability>,
    pub topologies: Vec<Topology>,
    pub required_topologies: Vec<Topology>,
    pub preferred_topologies: Vec<Topology>,
    pub parameters: BTreeMap<String, String>,
    pub context: BTreeMap<String, String>,
    pub fs_type: String,
    pub has_mount_flags: bool,
    pub capacity: i64,
    pub capacity_min: i64,
    pub capacity_max: i64,
}

impl VolumeSpec {
    pub fn masked(&self) -> Self {
        Self { parameters: redact::map(&self.parameters), context: redact::map(&self.context), ..self.clone() }
    }

    /// Equal in all that a registration sets. A controller may correct the capacity.
    pub fn equals_as_registered(&self, other: &Self) -> bool {
        *self == Self { capacity: self.capacity, has_mount_flags: self.has_mount_flags, ..other.clone() }
    }

    /// Shared file systems give many volumes one external ID, and tell them apart by their context.
    pub fn disk(&self) -> Option<(&str, &str, &BTreeMap<String, String>)> {
        (!self.external_id.is_empty()).then_some((&self.plugin, &self.external_id, &self.context))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Capability {
    #[schema(value_type = String)]
    pub access_mode: AccessMode,
    pub attachment_mode: String,
}

#[derive(Clone, Debug, Default, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AccessMode {
    #[default]
    #[serde(rename = "")]
    #[strum(to_string = "")]
    Unset,
    SingleNodeReaderOnly,
    SingleNodeWriter,
    MultiNodeReaderOnly,
    MultiNodeSingleWriter,
    MultiNodeMultiWriter,
    /// Kept as it is spelt, so that a restore registers it unchanged.
    #[serde(untagged)]
    #[strum(transparent)]
    Other(String),
}

impl AccessMode {
    pub fn allows_writing(&self) -> bool {
        !matches!(self, Self::SingleNodeReaderOnly | Self::MultiNodeReaderOnly)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub allocation: Id,
    pub mode: ClaimMode,
    /// The volume's own list of allocations lacks the holder. Nothing else proves an orphan, because other
    /// lists are silently cut to what the token may read.
    pub orphaned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ClaimMode {
    Read,
    Write,
}
