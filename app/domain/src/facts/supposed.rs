//! The facts as they would be if a job were submitted.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::allocation::{Allocation, ClientStatus, DesiredStatus};
use super::gathered::Facts;
use super::host_volume::DynamicVolume;
use super::job::{Group, Job, Role};
use super::node::Node;
use super::submission::{DroppedInstance, JobFile, Submission};
use super::volume::AccessMode;
use crate::names::{Key, Name, PluginId};

impl Facts {
    /// The submission that these facts suppose, if it is of that job.
    pub fn submission_of(&self, job: &Key) -> Option<&Submission> {
        let submission = self.submission.as_deref();
        submission.filter(|it| it.file.job.key == *job)
    }

    /// Takes out those dynamic host volumes, as if no node had ever offered them.
    pub(crate) fn remove_dynamic_volumes(&mut self, is_chosen: impl Fn(&DynamicVolume) -> bool) {
        for volume in self.dynamic_volumes.values().filter(|it| is_chosen(it)) {
            if let Some(node) = self.nodes.get_mut(&volume.node) {
                let offers = &mut Arc::make_mut(node).host_volumes;
                offers.retain(|offer| offer.id.as_ref() != Some(&volume.id));
            }
        }
        self.dynamic_volumes.retain(|_, it| !is_chosen(it));
    }

    /// The facts once Nomad has taken the job and stopped what it replaces, and before it places
    /// anything. A plugin's instance that gets a successor stands in for that successor.
    pub fn with_submitted(mut self, file: JobFile) -> Self {
        let earlier = self.jobs.get(&file.job.key).cloned();
        let mut job = self.next_version(&file.job, earlier.as_deref());
        self.evaluations.retain(|_, it| it.job != job.key);

        // They are taken out first, so that `distinct_hosts` does not count them against themselves.
        let placed = self.take_allocations(&job.key);
        let mut submission = Submission {
            file,
            earlier,
            stopped: Vec::new(),
            dropped: Vec::new(),
        };
        let mut afterwards = Vec::new();
        for alloc in placed {
            afterwards.push(self.update(&job, alloc, &mut submission));
        }
        if job.kind.runs_per_node() {
            let groups = job.groups().iter();
            job.queued = groups
                .map(|it| (it.name.clone(), self.vacancies(&job, it, &afterwards)))
                .collect();
        }

        for alloc in afterwards {
            self.allocations.insert(alloc.id.clone(), alloc.into());
        }
        self.jobs.insert(job.key.clone(), job.into());
        self.submission = Some(submission.into());
        self
    }

    /// A periodic or parameterized job is judged as one of its runs.
    fn next_version(&self, of_file: &Job, earlier: Option<&Job>) -> Job {
        let mut spec = of_file.spec.as_deref().cloned().unwrap_or_default();
        spec.version = earlier
            .and_then(|it| it.spec.as_ref())
            .map_or(0, |it| it.version + 1);
        Job {
            template: false,
            status: Default::default(),
            create_index: earlier.map_or(u64::MAX, |it| it.create_index),
            submitted_at: Some(self.observed_at),
            spec: Some(spec.into()),
            ..of_file.clone()
        }
    }

    /// Removes the placed allocations of the job and of its runs. One on a node that is out of
    /// contact stays, because nothing would stop it.
    fn take_allocations(&mut self, job: &Key) -> Vec<Arc<Allocation>> {
        let mut taken = Vec::new();
        for alloc in self.allocations.values() {
            if alloc.job.namespace == job.namespace
                && alloc.is_placed()
                && self
                    .jobs
                    .get(&alloc.job)
                    .is_some_and(|it| it.family() == *job)
                && self.node_is_ready(&alloc.node)
            {
                taken.push(alloc.clone());
            }
        }
        for alloc in &taken {
            self.allocations.remove(&alloc.id);
        }
        taken
    }

    /// What becomes of one allocation.
    fn update(
        &mut self,
        job: &Job,
        alloc: Arc<Allocation>,
        submission: &mut Submission,
    ) -> Allocation {
        let same_group = job.groups().iter().find(|it| alloc.group_name == it.name);
        let is_changed = submission
            .file
            .changed_groups
            .contains(alloc.group_name.as_str());
        if let Some(group) = same_group
            && alloc.job == job.key
            && !is_changed
            && (job.kind.runs_per_node() || alloc.index() < group.count)
            && self
                .node(&alloc.node)
                .is_some_and(|node| self.may_run(job, group, node))
        {
            return moved_to(&alloc, job, group);
        }

        let mut heir = None;
        for task in alloc.plugins() {
            for role in [Role::Controller, Role::Node] {
                if !task.serves.covers(role) {
                    continue;
                }
                if let Some(group) = self.successor(job, &alloc, &task.plugin, role) {
                    heir = Some(group);
                } else {
                    let instance = DroppedInstance {
                        plugin: task.plugin.clone(),
                        role,
                        allocation: alloc.clone(),
                    };
                    self.remove_fingerprint(&instance);
                    submission.dropped.push(instance);
                }
            }
        }
        self.release_claims(&alloc);
        submission.stopped.push(alloc.clone());
        match heir {
            Some(group) => moved_to(&alloc, job, group),
            None => Allocation {
                desired: DesiredStatus::Stop,
                client: ClientStatus::Complete,
                has_live_task: false,
                finished_at: Some(self.observed_at),
                modified_at: self.observed_at,
                ..Allocation::clone(&alloc)
            },
        }
    }

    fn may_run(&self, job: &Job, group: &Group, node: &Node) -> bool {
        !job.stopped && group.count > 0 && self.admits(job, group, node, None) != Some(false)
    }

    /// The group that would take over an instance's role. Only a controller can do so from
    /// another node.
    fn successor<'a>(
        &self,
        job: &'a Job,
        alloc: &Allocation,
        plugin: &PluginId,
        role: Role,
    ) -> Option<&'a Arc<Group>> {
        let will_do =
            |node: &Node| node.id == alloc.node || role == Role::Controller && node.takes_work();
        job.groups().iter().find(|group| {
            group
                .plugins
                .iter()
                .any(|it| it.plugin == *plugin && it.serves.covers(role))
                && self
                    .nodes
                    .values()
                    .any(|node| will_do(node) && self.may_run(job, group, node))
        })
    }

    fn remove_fingerprint(&mut self, instance: &DroppedInstance) {
        if let Some(plugin) = self.plugins.get_mut(&instance.plugin)
            && let Some(detail) = &mut Arc::make_mut(plugin).detail
        {
            let by_node = match instance.role {
                Role::Controller => &mut detail.controllers,
                Role::Node => &mut detail.nodes,
            };
            by_node.retain(|_, it| it.allocation != instance.allocation.id);
        }
    }

    fn release_claims(&mut self, alloc: &Allocation) {
        for (key, _) in alloc.volumes() {
            let Some(volume) = self.volumes.get_mut(&key).map(Arc::make_mut) else {
                continue;
            };
            let Some(claims) = &mut volume.claims else {
                continue;
            };
            claims.retain(|claim| claim.allocation != alloc.id);
            volume.claim_count = Some(claims.len());
            if claims.is_empty() {
                volume.access_mode = AccessMode::Unset;
                volume.attachment_mode = Name::default();
            }
        }
    }

    /// How many new allocations a system job's group would get. A group that would run nowhere
    /// still wants one, so that the rules say why.
    fn vacancies(&self, job: &Job, group: &Group, own: &[Allocation]) -> usize {
        let running = own
            .iter()
            .filter(|it| it.is_placed() && it.group_name == group.name);
        let filled: BTreeSet<_> = running.map(|it| &it.node).collect();
        let vacant = self.nodes.values().filter(|node| {
            node.takes_work()
                && !filled.contains(&node.id)
                && self.may_run(job, group, node)
                && self.can_mount_all(node, job, group, 0)
        });
        vacant
            .count()
            .max(usize::from(filled.is_empty() && group.count > 0))
    }

    /// Whether the node can mount every CSI volume of the group's allocation with that number.
    pub(crate) fn can_mount_all(
        &self,
        node: &Node,
        job: &Job,
        group: &Group,
        index: usize,
    ) -> bool {
        let mut volumes = group.volumes.iter();
        volumes.all(|it| self.can_mount(node, &Key::new(&job.key.namespace, it.id_for(index))))
    }

    fn can_mount(&self, node: &Node, volume: &Key) -> bool {
        let Some(volume) = self.volumes.get(volume) else {
            return false;
        };
        let detail = self
            .plugins
            .get(&volume.spec.plugin)
            .and_then(|it| it.detail.as_ref());
        let instance = detail.and_then(|it| it.nodes.get(&node.id));
        instance.is_some_and(|it| it.healthy && self.cluster.reaches(&it.topology, &volume.spec))
    }
}

/// The allocation as one of the job's new version.
fn moved_to(alloc: &Allocation, job: &Job, group: &Arc<Group>) -> Allocation {
    Allocation {
        job_version: job.spec.as_ref().map_or(0, |it| it.version),
        group_name: Name::new(&group.name),
        group: Some(group.clone()),
        ..alloc.clone()
    }
}
