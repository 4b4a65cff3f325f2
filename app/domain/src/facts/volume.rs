//! A CSI volume as Nomad reports it: its spec, its access mode and its claims.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::names::{AllocationId, Key, Name, PluginId, is_placeholder_id};
use crate::text::redact;

pub type Topology = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    /// Holds only what the list gives while `claims` is `None`. Secret-looking values are masked.
    pub spec: VolumeSpec,
    /// The mode that its current claims fixed. Blank while it is unclaimed.
    pub access_mode: AccessMode,
    /// The attachment mode that its current claims fixed. Blank while it is unclaimed.
    #[serde(default)]
    pub attachment_mode: Name,
    pub create_index: u64,
    pub modify_index: u64,
    /// `None` when they could not be read.
    pub claims: Option<Vec<Claim>>,
    /// How many claims it has. Nomad's list of volumes says that even when the claims cannot be
    /// read.
    #[serde(default)]
    pub claim_count: Option<usize>,
    /// When Nomad's record of it was last written, while it has no claims. Nomad reports that since
    /// 1.9.
    #[serde(default)]
    pub untouched_since: Option<Timestamp>,
}

impl Volume {
    /// Whether it is, beyond doubt, the volume without a disk that a detach registers.
    pub fn is_placeholder(&self) -> bool {
        is_placeholder_id(&self.spec.key.id)
            && self.spec.external_id == self.spec.key.id
            && self.claims.as_ref().is_some_and(Vec::is_empty)
    }

    /// The mode that its claims have fixed, or else the only one that it allows.
    pub fn mode(&self) -> &AccessMode {
        match &self.spec.capabilities[..] {
            [first, rest @ ..]
                if self.access_mode == AccessMode::Unset
                    && rest.iter().all(|it| it.access_mode == first.access_mode) =>
            {
                &first.access_mode
            }
            _ => &self.access_mode,
        }
    }

    /// Whether its capabilities allow many writers. Nomad does not hold a job to them. Nomad's list
    /// of volumes leaves the capabilities out, and then the current mode has to do.
    pub fn allows_many_writers(&self) -> bool {
        match &self.spec.capabilities[..] {
            [] => self.access_mode == AccessMode::MultiNodeMultiWriter,
            all => all
                .iter()
                .any(|it| it.access_mode == AccessMode::MultiNodeMultiWriter),
        }
    }

    /// Whether Nomad refuses a second claim for writing. It goes by the mode that the first claim
    /// asked for.
    pub fn takes_one_write_claim(&self) -> bool {
        match self.access_mode {
            AccessMode::Unset => !self.allows_many_writers(),
            _ => self.access_mode != AccessMode::MultiNodeMultiWriter,
        }
    }
}

/// All that is needed to register a volume, short of what Nomad never returns: secrets and mount
/// flags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolumeSpec {
    pub key: Key,
    pub name: String,
    pub plugin: PluginId,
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
    /// What it was created from. Nomad refuses any later spec that names another source.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub snapshot_id: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub clone_id: String,
}

impl VolumeSpec {
    pub fn allows_writing(&self) -> bool {
        self.capabilities
            .iter()
            .any(|it| it.access_mode.allows_writing())
    }

    pub fn masked(&self) -> Self {
        Self {
            parameters: redact::map(&self.parameters),
            context: redact::map(&self.context),
            ..self.clone()
        }
    }

    pub fn has_masked_values(&self) -> bool {
        self.parameters
            .values()
            .chain(self.context.values())
            .any(|value| redact::has_mask(value))
    }

    pub fn has_masked_parameters(&self) -> bool {
        self.parameters
            .values()
            .any(|value| redact::has_mask(value))
    }

    /// Its size in bytes, if Nomad knows it.
    pub fn size(&self) -> Option<u64> {
        u64::try_from(self.capacity).ok().filter(|bytes| *bytes > 0)
    }

    /// Equal in all that a registration sets. A controller may correct the capacity.
    pub fn equals_as_registered(&self, other: &Self) -> bool {
        *self
            == Self {
                capacity: self.capacity,
                has_mount_flags: self.has_mount_flags,
                ..other.clone()
            }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Capability {
    #[schema(value_type = String)]
    pub access_mode: AccessMode,
    pub attachment_mode: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize)]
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
    /// Whether Nomad refuses a `wanted` claim while a `held` claim stays.
    pub fn excludes(&self, held: ClaimMode, wanted: ClaimMode) -> bool {
        match wanted {
            ClaimMode::Read => matches!(self, Self::SingleNodeReaderOnly | Self::SingleNodeWriter),
            ClaimMode::Write if held == ClaimMode::Read => !self.allows_writing(),
            ClaimMode::Write => {
                matches!(self, Self::SingleNodeWriter | Self::MultiNodeSingleWriter)
            }
        }
    }

    pub fn allows_writing(&self) -> bool {
        !matches!(self, Self::SingleNodeReaderOnly | Self::MultiNodeReaderOnly)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub allocation: AllocationId,
    pub mode: ClaimMode,
    /// The volume's own list of allocations lacks the holder. Nothing else proves an orphan,
    /// because other lists are silently cut to what the token may read.
    pub orphaned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ClaimMode {
    Read,
    Write,
}
