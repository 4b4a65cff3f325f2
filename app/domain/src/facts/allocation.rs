use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::{Group, JobKind, PluginTask, VolumeRequest};
use crate::{Id, Key, Ref};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub id: Id,
    /// `job.group[index]`
    pub name: Id,
    pub job: Key,
    pub job_kind: JobKind,
    pub job_version: u64,
    pub group_name: Id,
    /// Its group as of its own job version. `None` when that could not be read.
    pub group: Option<Arc<Group>>,
    pub node: Id,
    pub node_name: Id,
    pub desired: DesiredStatus,
    pub client: ClientStatus,
    pub create_index: u64,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    /// Of all its tasks, oldest first.
    pub events: Vec<TaskEvent>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Display, Serialize, Deserialize, ToSchema)]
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Display, Serialize, Deserialize, ToSchema)]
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
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Complete | Self::Failed | Self::Lost)
    }

    /// Its own client saw the tasks exit. `lost` is only the server's guess: a cut-off host keeps writing.
    pub fn has_exited(self) -> bool {
        matches!(self, Self::Complete | Self::Failed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskEvent {
    pub at: Timestamp,
    #[schema(value_type = String)]
    pub task: Id,
    #[schema(value_type = String)]
    pub kind: Id,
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

    pub fn plugins(&self) -> &[PluginTask] {
        self.group.as_ref().map_or(&[], |group| &group.plugins)
    }

    /// The volumes that it asks for.
    pub fn volumes(&self) -> impl Iterator<Item = (Key, &VolumeRequest)> {
        let index = self.name.rsplit_once('[').and_then(|(_, rest)| rest.trim_end_matches(']').parse().ok());
        let requests = self.group.iter().flat_map(|group| &group.volumes);
        requests.map(move |request| (Key::new(&self.job.namespace, request.id_for(index.unwrap_or(0))), request))
    }

    /// What it shares with the allocations that it replaced and that replace it.
    pub fn slot(&self) -> (&Key, &str, &str) {
        (&self.job, &self.name, if self.job_kind.runs_per_node() { &self.node } else { "" })
    }

    pub fn last_event(&self, kind: &str) -> Option<&TaskEvent> {
        self.events.iter().rfind(|event| event.kind == kind)
    }

    /// The event that best explains why it does not work.
    pub fn trouble(&self) -> Option<&TaskEvent> {
        let telling = ["Plugin became unhealthy", "Setup Failure", "Driver Failure", "Failed Validation", "Terminated"];
        let since_start = || self.events.iter().rev().take_while(|event| event.kind != "Started");
        telling.iter().find_map(|kind| since_start().find(|event| event.kind == *kind))
    }

    pub fn mount_failure(&self) -> Option<&TaskEvent> {
        self.events
            .iter()
            .rfind(|event| event.message.contains("csi_hook"))
            .filter(|_| self.client == ClientStatus::Failed)
    }
}
