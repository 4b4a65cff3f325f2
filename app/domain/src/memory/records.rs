//! What is remembered of volumes, their holders, and plugins.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::facts::{ClientStatus, Mode, Process, Role};
use crate::names::{AllocationId, Key, Name, NodeId, PluginId, Ref};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct VolumeMemory {
    pub external_id: String,
    /// By allocation. Boxed, because a map with one entry has room for eleven.
    pub holders: BTreeMap<AllocationId, Box<Holder>>,
    pub retries: Option<Retries>,
    /// Only while it admits one writer.
    #[serde(default)]
    pub exclusive: Option<Exclusive>,
}

/// What it takes to tell, once a claim has gone, whether a second writer can follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Exclusive {
    pub create_index: u64,
    pub plugin: PluginId,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub context: BTreeMap<String, String>,
    /// Releasing a claim would have had a controller detach the disk.
    pub is_detached_on_release: bool,
}

/// A writer whose claim went before anyone saw it stop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostWriter {
    pub volume: Key,
    pub plugin: PluginId,
    pub external_id: String,
    pub context: BTreeMap<String, String>,
    pub writer: Tenant,
    /// When its claim was first missed.
    pub released_at: Timestamp,
    /// csiwatch never saw its claim, and so cannot have seen anyone vouch for it either.
    pub is_inferred: bool,
    /// Its node was out of contact, so that nothing it reports is prompt.
    pub was_cut_off: bool,
    /// A controller took the disk from its node.
    pub is_detached: bool,
    /// Its node, or the probe there, says now that a task of it runs.
    pub runs: bool,
    /// What that probe sees of it now.
    #[serde(default)]
    pub process: Option<Process>,
    /// A probe saw it run after its claim had gone.
    #[serde(default)]
    pub was_seen_running: bool,
    /// It certainly ran until then.
    pub ran_until: Option<Timestamp>,
    /// It had certainly stopped by then.
    pub stopped_by: Option<Timestamp>,
    /// The first writer on another node since, and the volume through which it has the disk.
    pub successor: Option<(Key, Tenant)>,
}

/// An allocation with a disk, as it can be named after Nomad has forgotten it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tenant {
    pub allocation: Ref,
    pub job: Option<Ref>,
    pub node: Option<Ref>,
    pub address: Option<String>,
    /// When it got the disk, at the earliest.
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub job: Option<Name>,
    pub node: Option<Ref>,
    #[serde(default)]
    pub address: Option<String>,
    #[serde(default)]
    pub is_reader: bool,
    pub status: ClientStatus,
    #[serde(default)]
    pub has_live_task: bool,
    pub created_at: Option<Timestamp>,
    /// When it ended, or else when it was seen to vanish.
    pub gone_at: Option<Timestamp>,
    /// Its own client can no longer be trusted to unmount.
    pub abandoned: bool,
}

impl Holder {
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
    #[serde(default)]
    pub has_had_controller: bool,
    pub seats: BTreeSet<Seat>,
}

/// A node on which a version of a system job was meant to run an instance.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Seat {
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
