//! Nomad's JSON for an allocation.

use std::collections::BTreeMap;
use std::sync::Arc;

use domain::facts::{self, ClientStatus, DesiredStatus, Group, JobKind};
use domain::{AllocationId, Key, Name, NodeId, redact};
use serde::Deserialize;

use super::fields::{nanoseconds, or_default, time};
use super::job::Job;

/// A list entry, or the detail, which has its own job in place of the job's type and version.
#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Allocation {
    #[serde_with(skip_apply)]
    #[serde(rename = "ID")]
    pub id: AllocationId,
    pub create_index: u64,
    pub modify_index: u64,
    pub task_group: Name,
    client_status: ClientStatus,
    pub job: Option<Box<Job>>,
    name: Name,
    namespace: Name,
    #[serde(rename = "JobID")]
    job_id: Name,
    job_type: JobKind,
    job_version: u64,
    #[serde(rename = "NodeID")]
    node_id: NodeId,
    node_name: Name,
    desired_status: DesiredStatus,
    create_time: i64,
    modify_time: i64,
    task_states: BTreeMap<Name, TaskState>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct TaskState {
    state: Name,
    finished_at: String,
    events: Vec<TaskEvent>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct TaskEvent {
    #[serde(rename = "Type")]
    kind: Name,
    time: i64,
    display_message: String,
    message: String,
}

impl Allocation {
    pub fn job_key(&self) -> Key {
        Key::new(&self.namespace, &self.job_id)
    }

    pub fn has_ended(&self) -> bool {
        self.client_status == ClientStatus::Lost
            || self.client_status.is_terminal() && !self.has_live_task()
    }

    fn has_live_task(&self) -> bool {
        self.task_states.values().any(|task| task.state != "dead")
    }

    pub fn version(&self) -> u64 {
        self.job
            .as_ref()
            .map_or(self.job_version, |job| job.version)
    }

    /// The events of all tasks, oldest first.
    fn events(&self) -> Vec<facts::TaskEvent> {
        let mut events = Vec::new();
        for (task, state) in &self.task_states {
            for event in &state.events {
                let message = if event.display_message.is_empty() {
                    &event.message
                } else {
                    &event.display_message
                };
                events.push(facts::TaskEvent {
                    at: nanoseconds(event.time).unwrap_or_default(),
                    task: task.clone(),
                    kind: event.kind.clone(),
                    message: redact::text(message),
                });
            }
        }
        events.sort_by_key(|event| event.at);
        events.shrink_to_fit();
        events
    }

    /// `group` is `None` when the allocation's spec is not known.
    pub fn to_fact(&self, group: Option<Arc<Group>>) -> facts::Allocation {
        facts::Allocation {
            id: self.id.clone(),
            name: self.name.clone(),
            job: self.job_key(),
            job_kind: self.job.as_ref().map_or(self.job_type, |job| job.kind),
            job_version: self.version(),
            group_name: self.task_group.clone(),
            node: self.node_id.clone(),
            node_name: self.node_name.clone(),
            desired: self.desired_status,
            client: self.client_status,
            has_live_task: self.has_live_task(),
            finished_at: self
                .task_states
                .values()
                .filter_map(|task| time(&task.finished_at))
                .max(),
            create_index: self.create_index,
            created_at: nanoseconds(self.create_time).unwrap_or_default(),
            modified_at: nanoseconds(self.modify_time).unwrap_or_default(),
            group,
            events: self.events(),
        }
    }
}
