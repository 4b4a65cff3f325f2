//! A job that has not been submitted, and what submitting it would set off.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::allocation::Allocation;
use super::job::{Job, Role};
use crate::names::PluginId;

/// What a job's file says, reduced to what bears on storage.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobFile {
    pub job: Job,
    /// The groups whose tasks differ from those that Nomad has, so that it would replace their
    /// allocations.
    pub changed_groups: BTreeSet<String>,
    pub unmountable: Vec<UnmountableTask>,
}

/// A task that needs a volume mounted, and whose driver mounts none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnmountableTask {
    pub group: String,
    pub task: String,
    pub driver: String,
}

/// What submitting a job would set off.
#[derive(Clone, Debug, PartialEq)]
pub struct Submission {
    pub file: JobFile,
    /// The job of that ID that Nomad has now.
    pub earlier: Option<Arc<Job>>,
    /// The allocations that Nomad would stop, as they are now.
    pub stopped: Vec<Arc<Allocation>>,
    /// The plugins' instances that would get no successor.
    pub dropped: Vec<DroppedInstance>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DroppedInstance {
    pub plugin: PluginId,
    pub role: Role,
    pub allocation: Arc<Allocation>,
}
