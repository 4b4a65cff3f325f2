//! Jobs and evaluations as Nomad reports them, reduced to what bears on CSI.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::volume::{AccessMode, ClaimMode};
use crate::names::{Key, Name, PluginId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub key: Key,
    pub kind: JobKind,
    pub status: JobStatus,
    pub stopped: bool,
    /// Whether this is a periodic or parameterized job, which runs nothing itself.
    pub template: bool,
    /// The periodic or parameterized job that launched this job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Name>,
    /// Tells this job from an earlier one of the same ID that was purged.
    pub create_index: u64,
    pub submitted_at: Option<Timestamp>,
    /// How many allocations of each group wait to be placed.
    pub queued: BTreeMap<String, usize>,
    /// `None` when the spec could not be read.
    pub spec: Option<Arc<JobSpec>>,
}

impl Job {
    /// Whether it should have running allocations. A batch job that has finished should not.
    pub fn wants_to_run(&self) -> bool {
        let finished = self.kind.is_batch() && self.status == JobStatus::Dead;
        !(self.stopped || self.template || finished)
    }

    /// The key of its parent, or its own key if it has none. So all runs of one periodic or
    /// parameterized job share this key.
    pub fn family(&self) -> Key {
        Key::new(
            &self.key.namespace,
            self.parent.as_ref().unwrap_or(&self.key.id),
        )
    }

    /// Whether this is the job's current version. False if the spec could not be read.
    pub fn has_version(&self, version: u64) -> bool {
        self.spec
            .as_ref()
            .is_some_and(|spec| spec.version == version)
    }

    /// The groups that provide or use CSI. Also empty if the spec could not be read.
    pub fn groups(&self) -> &[Arc<Group>] {
        self.spec.as_ref().map_or(&[], |spec| &spec.groups)
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        let group = self.groups().iter().find(|group| group.name == name)?;
        Some(group)
    }

    pub fn queued_in(&self, group: &Group) -> usize {
        self.queued.get(&group.name).copied().unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JobStatus {
    #[default]
    Pending,
    Running,
    Dead,
    /// csiwatch's word for a job that was told to stop, whatever still runs.
    Stopped,
    /// csiwatch's word for a job of which only allocations are left.
    Purged,
    #[serde(untagged)]
    #[strum(transparent)]
    Other(String),
}

impl JobStatus {
    /// Whether someone ended the job. `Dead` does not count, because a dead job may have failed.
    pub fn is_over(&self) -> bool {
        matches!(self, Self::Stopped | Self::Purged)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JobKind {
    #[default]
    Service,
    Batch,
    System,
    Sysbatch,
    #[serde(other)]
    Unrecognised,
}

impl JobKind {
    pub fn is_batch(self) -> bool {
        matches!(self, Self::Batch | Self::Sysbatch)
    }

    pub fn runs_per_node(self) -> bool {
        matches!(self, Self::System | Self::Sysbatch)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobSpec {
    pub version: u64,
    pub datacenters: Vec<String>,
    pub pool: String,
    /// Only the groups that provide or use CSI.
    pub groups: Vec<Arc<Group>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub count: usize,
    pub canaries: usize,
    /// Shutdown delays and kill timeouts together: how long a clean stop may take.
    /// `None` when an archive does not tell.
    pub stop_time: Option<SignedDuration>,
    pub plugins: Vec<PluginTask>,
    pub volumes: Vec<VolumeRequest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_volumes: Vec<VolumeRequest>,
    /// The constraints of the job, the group and the group's tasks.
    pub constraints: Vec<Constraint>,
    /// `None` when a recording does not tell.
    #[serde(default)]
    pub on_disconnect: Option<OnDisconnect>,
    /// Its `reschedule` block allows no attempt. Nomad then ignores `-force-reschedule` too.
    #[serde(default)]
    pub never_rescheduled: bool,
}

impl Group {
    /// How many different sets of CSI volumes its allocations ask for.
    pub(crate) fn volume_sets(&self) -> usize {
        if self.volumes.iter().any(|it| it.per_alloc) {
            self.count
        } else {
            1
        }
    }
}

/// What Nomad does with an allocation whose node stops answering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OnDisconnect {
    /// How long the allocation keeps its claims before Nomad marks it lost.
    pub lost_after: SignedDuration,
    /// Nomad never marks the allocation lost, and does not replace it.
    pub waits_for_ever: bool,
}

/// A task's `csi_plugin` block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PluginTask {
    pub plugin: PluginId,
    pub serves: Serves,
}

/// The `type` of a `csi_plugin` block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Serves {
    Controller,
    Monolith,
    #[serde(other)]
    Node,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Controller,
    Node,
}

impl Serves {
    pub fn covers(self, role: Role) -> bool {
        matches!(
            (self, role),
            (Self::Monolith, _) | (Self::Controller, Role::Controller) | (Self::Node, Role::Node)
        )
    }
}

/// A group's `volume` block, of type `csi` or `host`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolumeRequest {
    pub source: String,
    pub per_alloc: bool,
    pub read_only: bool,
    pub access_mode: AccessMode,
    /// Blank when a recording does not tell.
    #[serde(default)]
    pub attachment_mode: Name,
    /// The user of a task that mounts it for writing, if that is known not to be root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writes_as: Option<Name>,
    /// Tasks mount it, and all of them read-only. A task without a `volume_mount` can still write
    /// to a host volume by its path.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_mounted_read_only: bool,
    /// A later allocation must get the same host volume.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sticky: bool,
}

impl VolumeRequest {
    pub fn writes(&self) -> bool {
        !self.read_only && !self.is_mounted_read_only
    }

    pub fn claim_mode(&self) -> ClaimMode {
        if self.read_only {
            ClaimMode::Read
        } else {
            ClaimMode::Write
        }
    }

    /// The ID of the volume for the allocation with this index, such as `data[2]` with `per_alloc`.
    pub fn id_for(&self, index: usize) -> Name {
        if self.per_alloc {
            smol_str::format_smolstr!("{}[{index}]", self.source)
        } else {
            Name::new(&self.source)
        }
    }

    /// Whether a group would ask for the volume with that ID at some count.
    pub fn can_name(&self, id: &str) -> bool {
        let index = id
            .rsplit_once('[')
            .and_then(|(_, rest)| rest.strip_suffix(']')?.parse().ok());
        self.id_for(index.unwrap_or(0)) == id
    }

    /// The IDs of the volumes that a group with `count` allocations asks for.
    pub fn ids(&self, count: usize) -> impl Iterator<Item = Name> {
        let volumes = if self.per_alloc { count } else { count.min(1) };
        (0..volumes).map(|index| self.id_for(index))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constraint {
    pub attribute: String,
    pub operator: String,
    pub value: String,
}

impl Constraint {
    /// Whether it is on a version or an order. csiwatch does not evaluate those.
    pub(crate) fn compares_order(&self) -> bool {
        ["version", "semver", "<", "<=", ">", ">="].contains(&&*self.operator)
    }

    /// The node attributes that it mentions, such as `${attr.cpu.arch}`.
    pub fn variables(&self) -> impl Iterator<Item = &String> {
        [&self.attribute, &self.value]
            .into_iter()
            .filter(|side| side.starts_with("${"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evaluation {
    pub id: String,
    pub job: Key,
    pub blocked: bool,
    #[serde(default)]
    pub create_index: u64,
    pub created_at: Timestamp,
    /// For each group that could not be placed, the scheduler's reasons.
    pub failures: BTreeMap<String, PlacementFailure>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlacementFailure {
    /// The scheduler's reasons for ruling nodes out that concern CSI.
    pub csi_reasons: Vec<String>,
    /// Nodes that passed every check, but had no room.
    pub nodes_exhausted: usize,
    /// Some node was ruled out for its host volumes. Nomad says neither which volume nor why.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_host_volume: bool,
    /// Some node was ruled out for a reason that is about neither kind of volume.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_other_filters: bool,
}
