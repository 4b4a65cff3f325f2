//! An allocation as Nomad reports it, and what its status and task events show.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::job::{Group, JobKind, PluginTask, VolumeRequest};
use crate::names::{AllocationId, Key, Name, NodeId, Ref};

/// The kinds of task event that say what went wrong, the most telling first.
const FAILURES: [&str; 5] = [
    "Plugin became unhealthy",
    "Setup Failure",
    "Driver Failure",
    "Failed Validation",
    "Terminated",
];
/// How many events Nomad keeps for each task.
const KEPT_EVENTS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub id: AllocationId,
    /// `job.group[index]`
    pub name: Name,
    pub job: Key,
    pub job_kind: JobKind,
    pub job_version: u64,
    pub group_name: Name,
    /// Its group as of its own job version. `None` when that could not be read.
    pub group: Option<Arc<Group>>,
    pub node: NodeId,
    pub node_name: Name,
    pub desired: DesiredStatus,
    pub client: ClientStatus,
    /// One of its tasks is not dead. Nomad calls it `failed` at the first task that fails, while
    /// others still write.
    #[serde(default)]
    pub has_live_task: bool,
    /// When the last of its tasks finished, by its client's clock.
    #[serde(default)]
    pub finished_at: Option<Timestamp>,
    pub create_index: u64,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    /// The events of all its tasks, oldest first.
    pub events: Vec<TaskEvent>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DesiredStatus {
    #[default]
    Run,
    Stop,
    Evict,
    #[serde(other)]
    Unrecognised,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ClientStatus {
    Pending,
    Running,
    Complete,
    Failed,
    Lost,
    /// Nomad's word for a disconnected client, and ours for a word that we do not know.
    #[default]
    #[serde(other)]
    Unknown,
}

impl ClientStatus {
    /// Nomad counts it as over, and its reaper takes the claims. That proves no exit.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Complete | Self::Failed | Self::Lost)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TaskEvent {
    pub at: Timestamp,
    #[schema(value_type = String)]
    pub task: Name,
    #[schema(value_type = String)]
    pub kind: Name,
    pub message: String,
}

impl Allocation {
    pub fn to_ref(&self) -> Ref {
        Ref::allocation(&self.job.namespace, self.id.clone())
    }

    pub fn node_ref(&self) -> Ref {
        Ref::node(self.node.clone(), self.node_name.clone())
    }

    pub fn is_wanted(&self) -> bool {
        self.desired == DesiredStatus::Run
    }

    /// Its own client saw every task exit. `lost` is only the server's guess: a cut-off host keeps
    /// writing.
    pub fn has_exited(&self) -> bool {
        matches!(self.client, ClientStatus::Complete | ClientStatus::Failed) && !self.has_live_task
    }

    /// It has exited or is lost, so Nomad expects no more news of it.
    pub fn has_ended(&self) -> bool {
        self.has_exited() || self.client == ClientStatus::Lost
    }

    /// Nomad counts it as over, and its client says that a task is not.
    pub fn has_lingering_task(&self) -> bool {
        self.client.is_terminal() && !self.has_ended()
    }

    /// When a task first ran, which it does only once the volumes are mounted.
    pub fn started_at(&self) -> Option<Timestamp> {
        self.events
            .iter()
            .find(|event| event.kind == "Started")
            .map(|event| event.at)
    }

    /// Its client got past mounting, and has not failed it since without running a task.
    pub fn got_its_volumes(&self) -> bool {
        self.started_at().is_some()
            || !self.has_ended()
                && self.last_event("Task Setup").is_some()
                && self.mount_failure().is_none()
    }

    /// Nomad keeps only a task's last ten events, and the first is always `Received`.
    fn has_lost_events(&self) -> bool {
        self.events.len() >= KEPT_EVENTS && self.last_event("Received").is_none()
    }

    /// Whether anything shows that its client got as far as mounting.
    pub fn may_have_mounted(&self) -> bool {
        self.client == ClientStatus::Running
            || self.started_at().is_some()
            || self.last_event("Task Setup").is_some()
            || self.has_lost_events()
    }

    /// Limits a time from the allocation's client, whose clock may be ahead. Nothing happened later
    /// than the server heard of it.
    pub fn bounded(&self, at: Timestamp) -> Timestamp {
        at.min(self.modified_at)
    }

    /// How long a clean stop may take, if its spec is known.
    pub fn stop_time(&self) -> Option<SignedDuration> {
        self.group.as_ref()?.stop_time
    }

    pub fn plugins(&self) -> &[PluginTask] {
        self.group.as_ref().map_or(&[], |group| &group.plugins)
    }

    /// Whether it is known for its host volumes alone, and has nothing to do with CSI.
    pub fn has_only_host_volumes(&self) -> bool {
        self.group.as_ref().is_some_and(|group| {
            !group.host_volumes.is_empty() && group.volumes.is_empty() && group.plugins.is_empty()
        })
    }

    /// Its number in its group, which `per_alloc` adds to a volume's name.
    pub fn index(&self) -> usize {
        let Some((_, rest)) = self.name.rsplit_once('[') else {
            return 0;
        };
        rest.trim_end_matches(']').parse().unwrap_or(0)
    }

    /// The CSI volumes that it asks for.
    pub fn volumes(&self) -> impl Iterator<Item = (Key, &VolumeRequest)> {
        let requests = self.group.iter().flat_map(|group| &group.volumes);
        requests.map(|request| {
            let id = request.id_for(self.index());
            (Key::new(&self.job.namespace, id), request)
        })
    }

    /// The names of the host volumes that it asks for.
    pub fn host_volumes(&self) -> impl Iterator<Item = (Name, &VolumeRequest)> {
        let requests = self.group.iter().flat_map(|group| &group.host_volumes);
        requests.map(|request| (request.id_for(self.index()), request))
    }

    /// Whether a task of it has run, and so may have written.
    pub fn has_run(&self) -> bool {
        if self.client == ClientStatus::Running {
            return true;
        }
        if self.events.is_empty() {
            // Only the states of its tasks show that a client ever had it.
            let has_tasks = self.has_live_task || self.finished_at.is_some();
            return has_tasks && self.client != ClientStatus::Pending;
        }
        // A task that keeps failing to start fills its list with restarts. Any other may have lost
        // its `Started`.
        let may_have_lost_start = self.has_lost_events() && self.last_event("Restarting").is_none();
        self.started_at().is_some()
            || self.last_event("Terminated").is_some()
            || may_have_lost_start
    }

    /// Whether Nomad counts it as filling its place in its job.
    pub fn is_placed(&self) -> bool {
        self.is_wanted() && matches!(self.client, ClientStatus::Pending | ClientStatus::Running)
    }

    /// Its place in its job, which it shares with the allocations that it replaced and that replace
    /// it. A system job has one place on each node.
    pub fn slot(&self) -> (&Key, &str, Option<&NodeId>) {
        let node = if self.job_kind.runs_per_node() {
            Some(&self.node)
        } else {
            None
        };
        (&self.job, &self.name, node)
    }

    pub fn last_event(&self, kind: &str) -> Option<&TaskEvent> {
        self.events.iter().rfind(|event| event.kind == kind)
    }

    /// The event that best explains why it does not work.
    pub fn trouble(&self) -> Option<&TaskEvent> {
        let since_start = || {
            self.events
                .iter()
                .rev()
                .take_while(|event| event.kind != "Started")
        };
        FAILURES
            .iter()
            .find_map(|kind| since_start().find(|event| event.kind == *kind))
    }

    /// An event of the task whose log says most: the task in trouble, or else the plugin's task, or
    /// else the last to have an event.
    pub fn most_useful_event(&self) -> Option<&TaskEvent> {
        self.trouble()
            .or(self
                .events
                .iter()
                .rfind(|event| event.kind.starts_with("Plugin became")))
            .or(self.events.last())
    }

    /// The event that shows that a mount kept it from starting. A plugin can also report a mount as
    /// done and make none, and then the task's driver fails to find the path.
    pub fn mount_failure(&self) -> Option<&TaskEvent> {
        if !matches!(self.client, ClientStatus::Failed | ClientStatus::Pending) {
            return None;
        }
        self.events.iter().rfind(|event| {
            event.message.contains("csi_hook")
                || event.kind == "Driver Failure" && event.message.contains("/per-alloc/")
        })
    }
}

impl TaskEvent {
    pub fn is_failure(&self) -> bool {
        FAILURES.contains(&&*self.kind)
    }
}
