//! What is remembered of volumes, their holders, and plugins.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::lost_writer::HolderIdentity;
use crate::facts::{ClientStatus, Mode, Role};
use crate::names::{AllocationId, Key, Name, NodeId, PluginId, Ref};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct VolumeMemory {
    pub external_id: String,
    /// The holder of each claim. They are boxed because a `BTreeMap` with one entry has room for
    /// eleven.
    pub holders: BTreeMap<AllocationId, Box<Holder>>,
    pub retries: Option<Retries>,
    /// Stored as `exclusive`, because older memories have it only for a volume that allows one
    /// writer.
    #[serde(default, rename = "exclusive")]
    pub registration: Option<Registration>,
}

/// What it takes to tell, once a claim has gone, which disk it was on and whether that was
/// detached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Registration {
    pub create_index: u64,
    pub plugin: PluginId,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub context: BTreeMap<String, String>,
    /// Releasing a claim would have had a controller detach the disk.
    pub is_detached_on_release: bool,
    /// The volume allows many writers.
    #[serde(default)]
    pub is_shared: bool,
}

/// The allocation that a claim belongs to, as it was last seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub job: Option<Name>,
    pub node: Option<Ref>,
    #[serde(default)]
    pub address: Option<String>,
    #[serde(default)]
    pub is_reader: bool,
    pub status: ClientStatus,
    /// Nomad counts it as over, but its client says that a task is not.
    #[serde(default)]
    pub has_live_task: bool,
    pub created_at: Option<Timestamp>,
    /// When it ended, or else when it was seen to vanish.
    pub gone_at: Option<Timestamp>,
    /// Its own client can no longer be trusted to unmount.
    pub abandoned: bool,
    #[serde(default)]
    pub create_index: Option<u64>,
    /// How long its tasks may take to end.
    #[serde(default)]
    pub stop_time: Option<SignedDuration>,
}

impl Holder {
    pub fn identity(&self, volume: &Key, allocation: &AllocationId) -> HolderIdentity {
        HolderIdentity {
            allocation: Ref::allocation(&volume.namespace, allocation),
            job: self
                .job
                .as_ref()
                .map(|job| Ref::job(&Key::new(&volume.namespace, job))),
            node: self.node.clone(),
            address: self.address.clone(),
            since: self.created_at,
        }
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.status, ClientStatus::Complete | ClientStatus::Failed) && !self.has_live_task
    }
}

/// Writes to a volume that changed none of its claims: the only sign of Nomad's reaper failing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retries {
    pub modify_index: u64,
    pub count: usize,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PluginMemory {
    pub mode: Mode,
    pub has_registered: bool,
    /// A controller has registered at some time, so Nomad's `ControllerRequired` can be believed.
    #[serde(default)]
    pub has_had_controller: bool,
    #[serde(rename = "seats")]
    pub system_placements: BTreeSet<SystemPlacement>,
}

/// A node on which one version of a system job was meant to run an instance. It is remembered
/// because Nomad collects the failed allocation that shows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SystemPlacement {
    pub role: Role,
    pub node: NodeId,
    pub job: Key,
    pub job_create_index: u64,
    pub job_version: u64,
}

/// An allocation that would not stop. A purge deletes its record, and not its tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StuckAllocation {
    pub job: Key,
    pub node: NodeId,
    pub vanished_at: Option<Timestamp>,
}

/// A claim that went without proof of an unmount. The disk may still be attached to the old node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UnprovenRelease {
    pub allocation: String,
    pub node: Option<Ref>,
    pub external_id: String,
    pub claimed_at: Option<Timestamp>,
    pub released_at: Timestamp,
}
