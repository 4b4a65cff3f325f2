//! A job that has not been submitted, and what submitting it would set off.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::allocation::Allocation;
use super::job::{Group, Job, Role};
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

impl Submission {
    /// Whether the group of the file has a constraint that Nomad's version of it lacks.
    pub(crate) fn has_new_constraints(&self, group: &Group) -> bool {
        let earlier = self.earlier.as_ref().and_then(|it| it.group(&group.name));
        earlier.is_none_or(|old| {
            group
                .constraints
                .iter()
                .any(|it| !old.constraints.contains(it))
        })
    }

    /// Whether Nomad already has this periodic or parameterized job, with the same tasks and nodes.
    pub(crate) fn repeats_template(&self) -> bool {
        let template = self
            .earlier
            .as_ref()
            .filter(|it| it.template && !it.stopped);
        let (Some(old), Some(new)) = (
            template.and_then(|it| it.spec.as_ref()),
            &self.file.job.spec,
        ) else {
            return false;
        };
        let is_kept = |group: &Group| {
            !self.has_new_constraints(group)
                && old.groups.iter().any(|it| {
                    (&it.name, it.count, &it.on_disconnect)
                        == (&group.name, group.count, &group.on_disconnect)
                })
        };
        self.file.changed_groups.is_empty()
            && (&old.datacenters, &old.pool) == (&new.datacenters, &new.pool)
            && new.groups.iter().all(|it| is_kept(it))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DroppedInstance {
    pub plugin: PluginId,
    pub role: Role,
    pub allocation: Arc<Allocation>,
}
