//! What each call does to disks, including what Nomad then does by itself. `writers.rs` judges
//! whether that is safe.

use std::collections::BTreeSet;

use super::reaper;
use crate::facts::{AccessMode, Role, Source, StickyClaim, VolumeSpec};
use crate::health::Health;
use crate::names::Ref;
use crate::plans::steps::Call;
use crate::report::Report;
use crate::state::{
    AllocationReport, ClaimReport, ClaimState, Disk, DiskUser, JobReport, NodeReport, VolumeReport,
    WaitingWriter,
};
use crate::table::HashSet;

#[derive(Default)]
pub(super) struct Effects<'a> {
    /// The tasks that lose their disk, or whose record Nomad drops.
    pub losses: Vec<(&'a DiskUser, Loss<'a>)>,
    pub starts: Vec<Start<'a>>,
    /// The allocations whose claims Nomad's reaper frees.
    pub freed: HashSet<&'a Ref>,
    /// The allocations that the call stops in good order.
    pub ended: HashSet<&'a Ref>,
    /// The jobs that start only because the call frees room on a node.
    pub woken: HashSet<&'a Ref>,
    /// One of two writers to which Nomad would give the disk of a volume that the call registers.
    pub rival: Option<&'a WaitingWriter>,
    pub placements: Placements<'a>,
    /// Nomad reads this volume's record, waits for the provider, and writes the record back. That
    /// undoes whatever happened to its claims meanwhile.
    pub rewrites: Option<&'a VolumeReport>,
    pub wakes_reaper: bool,
    /// The call can have one of these effects, even if csiwatch knows of no task that it would hit.
    pub touches_disks: bool,
}

/// What a call has Nomad's scheduler do. That is all that bears on host volumes, because no call
/// touches one.
#[derive(Default)]
pub(super) struct Placements<'a> {
    /// The jobs whose missing allocations Nomad places.
    pub jobs: BTreeSet<Ref>,
    /// The blocked jobs that Nomad tries again, because the call ends an allocation or opens a node.
    pub retried: HashSet<Ref>,
    /// The allocations that Nomad replaces.
    pub stopped: Vec<&'a AllocationReport>,
    /// The node that takes no work after the call.
    pub closed: Option<Ref>,
    /// The node that takes work again, also from every job that waits.
    pub opened: Option<Ref>,
    pub dropped_claim: Option<&'a StickyClaim>,
}

/// How a task loses its disk.
#[derive(Clone, Copy)]
pub(super) enum Loss<'a> {
    /// The reaper frees the task's claim, and has its node unmount the volume.
    Reaped,
    /// The reaper frees another claim on this volume, and a controller detaches the disk from the
    /// task's whole node.
    Detached(&'a VolumeReport),
    /// The last instance of this plugin on the task's node stops.
    PluginStops(&'a Ref),
    /// The plugin instance that made the task's mount is replaced. A FUSE mount dies with the
    /// instance.
    InstanceReplaced,
    /// Nomad forgets the task's job or volume, or csiwatch reports the task's node as empty.
    Forgotten,
}

/// A writer that may start on a disk.
pub(super) struct Start<'a> {
    pub disk: &'a Disk,
    pub volume: Ref,
    /// `None` for a writer that replaces another, and for one that the call only makes possible.
    pub waiting: Option<&'a WaitingWriter>,
    /// The allocation whose exit Nomad awaits before this start.
    pub replaces: Option<&'a Ref>,
    /// The call asks for this start. Otherwise it only lets Nomad go ahead with it.
    pub is_asked_for: bool,
    /// The disk allows only one writer.
    pub one_writer: bool,
}

impl Start<'_> {
    pub fn is_of(&self, waiting: &WaitingWriter) -> bool {
        self.waiting.is_some_and(|own| std::ptr::eq(own, waiting))
    }
}

impl<'a> Effects<'a> {
    /// The match has no wildcard, so a new call does not compile until someone has said what it
    /// does.
    pub fn of(call: &Call, report: &'a Report) -> Self {
        let mut effects = Self::default();
        match call {
            Call::StopJob { job, purge } => {
                if let Some(job) = report.jobs.get(job) {
                    effects.stop_plugins_of(report, job);
                    effects.free_room_of(report, job);
                    if *purge {
                        effects.forget_job(report, job);
                    }
                }
            }
            Call::EvaluateJob(job) => {
                if let Some(job) = report.jobs.get(job) {
                    effects.evaluate(report, job);
                }
            }
            Call::Register(spec) | Call::Create(spec) => {
                effects.register(report, spec);
                effects.wake_reaper(report);
            }
            Call::Grow(growth) => {
                effects.rewrites = report.volumes.get(&growth.volume());
                effects.wake_reaper(report);
            }
            Call::Deregister { volume, .. } => {
                if let Some(volume) = report.volumes.get(volume) {
                    effects.forget_volume(report, volume);
                }
                effects.wake_reaper(report);
                effects.starts.retain(|start| start.volume != *volume);
            }
            // These change no disk, and are no write to a volume, so they do not wake the reaper.
            Call::CreateSnapshot { .. } | Call::DeleteSnapshot { .. } => {}
            Call::StopAllocation(alloc) => {
                if let Some(alloc) = report.allocations.get(alloc) {
                    effects.replace_instance(report, alloc);
                    effects.replace_consumers(report, &[alloc], true);
                }
            }
            Call::SetEligible {
                node,
                eligible: true,
            } => effects.make_eligible(report, node),
            Call::Drain {
                node,
                spare_system_jobs,
            } => {
                if let Some(node) = report.nodes.get(node) {
                    let allocations = report.allocations.pick(&node.allocations);
                    effects.replace_consumers(report, &allocations, false);
                    effects.placements.closed = Some(node.this.clone());
                    if !spare_system_jobs {
                        effects.stop_plugins_on(report, node);
                    }
                }
            }
            Call::DropStickyClaim { job, claim } => {
                // The claim may be all that keeps the job's blocked evaluation from placing it.
                effects.unblock_job(report, job);
                let mut claims = report.facts.sticky_claims.iter();
                effects.placements.dropped_claim =
                    claims.find(|it| it.id == *claim).map(AsRef::as_ref);
            }
            Call::SetEligible {
                eligible: false, ..
            }
            | Call::CancelDrain(_)
            | Call::SubmitPlaceholderJob { .. } => {}
        }
        effects.touches_disks |= !effects.starts.is_empty() || !effects.losses.is_empty();
        effects
    }

    fn stop_plugins_of(&mut self, report: &'a Report, job: &'a JobReport) {
        for plugin in report.plugins.pick(&job.plugins) {
            self.touches_disks |= plugin.volumes > 0;
            let nodes = plugin
                .nodes
                .instances
                .iter()
                .map(|instance| instance.node());
            for node in Ref::by_name(nodes) {
                if plugin.nodes.loses_last_instance(&job.this, Some(node)) {
                    for user in users_of_plugin_on(report, &plugin.this, node) {
                        self.losses.push((user, Loss::PluginStops(&plugin.this)));
                    }
                }
            }
        }
    }

    /// The blocked jobs count only for host volumes, where a person's word lets the action through.
    /// To stop a job is the way out of a danger to a disk, so no waiting writer may block that.
    fn free_room_of(&mut self, report: &'a Report, job: &'a JobReport) {
        let allocations = report.allocations.pick(&job.allocations);
        if allocations.iter().any(|it| !it.facts.has_ended()) {
            self.placements.retried = blocked_jobs(report);
            self.placements.retried.remove(&job.this);
        }
    }

    fn stop_plugins_on(&mut self, report: &'a Report, node: &'a NodeReport) {
        self.touches_disks |= node.plugins.iter().any(|hosted| hosted.role == Role::Node);
        for (disk, user) in report.users_of(&node.this) {
            let loss = hosted_plugin_of(node, disk).map_or(Loss::Forgotten, Loss::PluginStops);
            self.losses.push((user, loss));
        }
        // A user whose node is unknown may be on any node that has its plugin.
        for (disk, user) in report.users_on_unknown_nodes() {
            if let Some(plugin) = hosted_plugin_of(node, disk) {
                self.losses.push((user, Loss::PluginStops(plugin)));
            }
        }
    }

    /// Only a working instance counts as a loss. A sick one may have taken its mounts with it
    /// already, which only a person can tell, so the plan of `replace-allocation` asks.
    fn replace_instance(&mut self, report: &'a Report, alloc: &'a AllocationReport) {
        for plugin in report.plugins.pick(&alloc.plugins) {
            let own = plugin
                .nodes
                .on(&alloc.node)
                .find(|instance| instance.allocation.as_ref() == Some(&alloc.this));
            self.touches_disks |= own.is_some() && plugin.volumes > 0;
            if own.is_some_and(|instance| instance.is_serving()) {
                for user in users_of_plugin_on(report, &plugin.this, &alloc.node) {
                    self.losses.push((user, Loss::InstanceReplaced));
                }
            } else if plugin.health != Health::Healthy {
                self.revive_plugin(report, &plugin.this);
            }
        }
    }

    fn forget_job(&mut self, report: &'a Report, job: &'a JobReport) {
        let may_be_a_consumer = !job.allocations.is_empty() && job.plugins.is_empty();
        self.touches_disks |= !job.volumes.is_empty() || may_be_a_consumer;
        for (_, user) in report.users_of(&job.this) {
            self.losses.push((user, Loss::Forgotten));
        }
        // A holder whose job Nomad has forgotten may belong to this job.
        for volume in report.volumes.pick(&job.volumes) {
            let users = report
                .disks_of(volume.spec())
                .into_iter()
                .flat_map(Disk::users);
            for user in users.filter(|user| user.job.is_none()) {
                self.losses.push((user, Loss::Forgotten));
            }
        }
    }

    fn forget_volume(&mut self, report: &'a Report, volume: &'a VolumeReport) {
        for disk in report.disks_of(volume.spec()) {
            for user in disk.users() {
                // On a disk that allows many writers, each volume ID is a record of its own.
                let uses_another_id = user
                    .volume
                    .as_ref()
                    .is_some_and(|id| *id != volume.this && disk.volumes.contains(id));
                if disk.one_writer || !uses_another_id {
                    self.losses.push((user, Loss::Forgotten));
                }
            }
        }
    }

    /// A registered volume can be claimed at any moment: any change in the cluster wakes a blocked
    /// evaluation, and from Nomad 2.0.5 the registration itself does.
    fn register(&mut self, report: &'a Report, spec: &VolumeSpec) {
        if !spec.allows_writing() {
            return;
        }
        let volume = Ref::volume(&spec.key);
        let is_shared = spec
            .capabilities
            .iter()
            .any(|capability| capability.access_mode == AccessMode::MultiNodeMultiWriter);
        for disk in report.disks_of(&spec.masked()) {
            self.starts.push(Start {
                disk,
                volume: volume.clone(),
                waiting: None,
                replaces: None,
                is_asked_for: true,
                one_writer: disk.one_writer || !is_shared,
            });
        }
        let waiting: Vec<_> = report
            .waiting_for_unregistered
            .iter()
            .filter(|writer| writer.volume == volume)
            .collect();
        let wanted: usize = waiting.iter().map(|writer| writer.count).sum();
        if !is_shared && wanted > 1 {
            self.rival = waiting.into_iter().find(|writer| writer.asks_to_share);
        }
        for job in report.jobs.iter() {
            if job.waiting_for.contains(&volume) {
                self.unblock_job(report, &job.this);
            }
        }
    }

    fn evaluate(&mut self, report: &'a Report, job: &'a JobReport) {
        self.place_job(report, &job.this, true);
        if !job.volumes.is_empty() {
            self.change_claims(report);
        }
        for plugin in &job.plugins {
            self.revive_plugin(report, plugin);
        }
    }

    /// When a plugin comes up, the jobs that wait for its volumes can start.
    fn revive_plugin(&mut self, report: &'a Report, plugin: &Ref) {
        for (disk, waiting) in report.waiting_writers() {
            if *plugin == disk.name.plugin {
                self.start(report, disk, waiting, false);
            }
        }
    }

    fn make_eligible(&mut self, report: &'a Report, node: &Ref) {
        self.placements.opened = Some(node.clone());
        self.placements.retried = blocked_jobs(report);
        let facts = &report.facts;
        let Some(node) = facts.node(node) else {
            return;
        };
        for (disk, waiting) in report.waiting_writers() {
            if waiting.pending.is_none()
                && let Some(job) = facts.jobs.get(&waiting.job.key())
                && facts.may_admit(job, node)
            {
                self.start(report, disk, waiting, false);
            }
        }
        // A controller that starts here serves the writers of every node.
        for plugin in report.plugins.iter() {
            let mut jobs = plugin
                .jobs
                .iter()
                .filter_map(|job| facts.jobs.get(&job.key()));
            if plugin.controllers.is_wanted()
                && plugin.controllers.healthy == 0
                && jobs.any(|job| facts.may_admit(job, node))
            {
                self.revive_plugin(report, &plugin.this);
            }
        }
    }

    /// Nomad starts a replacement only once the allocation before it has ended. It replaces no
    /// system allocation.
    fn replace_consumers(
        &mut self,
        report: &'a Report,
        stopped: &[&'a AllocationReport],
        is_asked_for: bool,
    ) {
        let mut jobs = Vec::new();
        for alloc in stopped.iter().filter(|alloc| !alloc.facts.has_ended()) {
            jobs.push(&alloc.job);
            self.placements.stopped.push(alloc);
            if !alloc.volumes.is_empty() && !alloc.facts.job_kind.runs_per_node() {
                self.replace_consumer(report, alloc, is_asked_for);
            }
        }
        // Nomad evaluates the whole job of each stopped allocation, and so also places what that
        // job lacked before.
        for job in Ref::by_name(jobs) {
            self.place_job(report, job, false);
        }
        if !self.ended.is_empty() {
            self.change_claims(report);
        }
        if !self.placements.stopped.is_empty() {
            self.wake_blocked_jobs(report);
        }
    }

    /// When any allocation ends, Nomad tries every blocked job again. A job that was blocked for a
    /// reason that has gone since, such as a missing volume, starts then.
    fn wake_blocked_jobs(&mut self, report: &'a Report) {
        let blocked = blocked_jobs(report);
        for (disk, waiting) in report.waiting_writers() {
            if blocked.contains(&waiting.job)
                && waiting.pending.is_none()
                && !self.placements.jobs.contains(&waiting.job)
                && could_be_placed(report, waiting)
            {
                self.woken.insert(&waiting.job);
                self.start(report, disk, waiting, false);
            }
        }
        self.placements.retried = blocked;
    }

    fn replace_consumer(
        &mut self,
        report: &'a Report,
        alloc: &'a AllocationReport,
        is_asked_for: bool,
    ) {
        self.ended.insert(&alloc.this);
        self.touches_disks = true;
        for (key, request) in alloc.facts.volumes() {
            if request.read_only {
                continue;
            }
            let Some(volume) = report.volumes.get(&Ref::volume(&key)) else {
                continue;
            };
            for disk in report.disks_of(volume.spec()) {
                self.starts.push(Start {
                    disk,
                    volume: volume.this.clone(),
                    waiting: None,
                    replaces: Some(&alloc.this),
                    is_asked_for,
                    one_writer: volume.disk.one_writer,
                });
            }
        }
    }

    /// A write to any volume has the reaper free dead claims in the whole region, which unblocks
    /// the jobs that wait for them.
    fn wake_reaper(&mut self, report: &'a Report) {
        self.wakes_reaper = true;
        self.touches_disks = true;
        let mut unblocked = HashSet::default();
        for (volume, claim) in reaper::claims_it_would_free(report) {
            self.freed.insert(&claim.allocation);
            self.losses
                .extend(losses_from_freeing(report, volume, claim));
            for waiting in &volume.disk.waiting {
                if waiting.volume == volume.this && unblocked.insert(&waiting.job) {
                    self.unblock_job(report, &waiting.job);
                }
            }
        }
    }

    /// Taking or releasing a claim is a write to a volume, so it wakes the reaper too. The reaper
    /// would run within ten minutes anyway, so only certain harm counts here: a running task loses
    /// its disk, or a placed one starts beside a writer.
    fn change_claims(&mut self, report: &'a Report) {
        for (volume, claim) in reaper::claims_it_would_free(report) {
            if self.ended.contains(&claim.allocation) {
                continue;
            }
            // Even if the holder has exited, the detach can cut off another task on its node.
            let losses = losses_from_freeing(report, volume, claim);
            self.losses
                .extend(losses.into_iter().filter(|(user, _)| user.is_running()));
            if !claim.may_be_writing {
                continue;
            }
            self.freed.insert(&claim.allocation);
            if is_detached_before_release(report, volume, claim) {
                continue;
            }
            for waiting in &volume.disk.waiting {
                if waiting.pending.is_some() {
                    self.start(report, &volume.disk, waiting, false);
                }
            }
        }
    }

    /// An evaluation of the job starts those of its writers that have no allocation yet.
    fn place_job(&mut self, report: &'a Report, job: &Ref, is_asked_for: bool) {
        self.placements.jobs.insert(job.clone());
        for (disk, waiting) in waiting_writers_of(report, job) {
            if waiting.pending.is_none() {
                self.start(report, disk, waiting, is_asked_for);
            }
        }
    }

    /// Once a volume that the job waits for is there or free, all of its writers can start, whether
    /// placed already or not.
    fn unblock_job(&mut self, report: &'a Report, job: &Ref) {
        self.placements.jobs.insert(job.clone());
        for (disk, waiting) in waiting_writers_of(report, job) {
            self.start(report, disk, waiting, false);
        }
    }

    /// The writer starts on its disk, and perhaps on any disk that its volume's ID has named and
    /// that cannot be identified.
    fn start(
        &mut self,
        report: &'a Report,
        disk: &'a Disk,
        waiting: &'a WaitingWriter,
        is_asked_for: bool,
    ) {
        let mut disks = vec![disk];
        disks.extend(report.unknown_disks_of(&waiting.volume));
        for possible in disks {
            self.starts.push(Start {
                disk: possible,
                volume: waiting.volume.clone(),
                waiting: Some(waiting),
                replaces: None,
                is_asked_for,
                one_writer: disk.one_writer,
            });
        }
    }
}

/// The jobs that may have a blocked evaluation.
fn blocked_jobs(report: &Report) -> HashSet<Ref> {
    let facts = &report.facts;
    if facts.lacks(&[Source::Evaluations]) {
        return facts.jobs.keys().map(Ref::job).collect();
    }
    let blocked = facts.evaluations.values().filter(|it| it.blocked);
    blocked.map(|it| Ref::job(&it.job)).collect()
}

fn waiting_writers_of<'a>(report: &'a Report, job: &Ref) -> Vec<(&'a Disk, &'a WaitingWriter)> {
    let mut writers = Vec::new();
    for disk in report.disks_naming(job) {
        for waiting in disk.waiting.iter().filter(|waiting| waiting.job == *job) {
            writers.push((disk, waiting));
        }
    }
    writers
}

/// Whether Nomad's scheduler may find the writer's volume free, and a node to mount it on.
fn could_be_placed(report: &Report, waiting: &WaitingWriter) -> bool {
    let facts = &report.facts;
    let (Some(job), Some(volume)) = (
        facts.jobs.get(&waiting.job.key()),
        report.volumes.get(&waiting.volume),
    ) else {
        return false;
    };
    if volume.claims.iter().any(|it| volume.is_barred_by(it)) {
        return false;
    }
    let plugin = report.plugins.get(&volume.plugin);
    facts.nodes.values().any(|node| {
        node.takes_work()
            && plugin.is_none_or(|it| it.nodes.serves(&node.to_ref()))
            && facts.may_admit(job, node)
    })
}

/// The disk's plugin, if the node has an instance of it.
fn hosted_plugin_of<'a>(node: &'a NodeReport, disk: &Disk) -> Option<&'a Ref> {
    node.plugins
        .iter()
        .map(|hosted| &hosted.plugin)
        .find(|plugin| **plugin == disk.name.plugin)
}

/// The tasks that have, or may have, a disk through the plugin's instance on the node.
fn users_of_plugin_on<'a>(report: &'a Report, plugin: &Ref, node: &Ref) -> Vec<&'a DiskUser> {
    let mut users = report.users_of(node);
    users.extend(report.users_on_unknown_nodes());
    users
        .into_iter()
        .filter(|(disk, _)| disk.name.is_unknown() || *plugin == disk.name.plugin)
        .map(|(_, user)| user)
        .collect()
}

/// Whether a controller is sure to detach the disk from the holder's node before Nomad frees the
/// claim.
fn is_detached_before_release(report: &Report, volume: &VolumeReport, claim: &ClaimReport) -> bool {
    let is_node_known = claim
        .node
        .as_ref()
        .is_some_and(|node| report.facts.node(node).is_some());
    is_node_known && report.facts.detaches(&volume.spec().plugin) == Some(true)
}

/// Who loses the disk when the reaper frees the claim. A controller detaches the disk from the
/// holder's whole node, unless that node has a live claim on the same volume.
fn losses_from_freeing<'a>(
    report: &Report,
    volume: &'a VolumeReport,
    claim: &ClaimReport,
) -> Vec<(&'a DiskUser, Loss<'a>)> {
    let may_detach = report.facts.detaches(&volume.spec().plugin) != Some(false);
    let mut losses = Vec::new();
    for user in volume.disk.users() {
        let may_share_the_node = claim.node.is_none() || claim.node == user.node;
        if user.allocation.as_ref() == Some(&claim.allocation) {
            losses.push((user, Loss::Reaped));
        } else if may_detach && may_share_the_node && !has_live_claim_on(volume, &user.node) {
            losses.push((user, Loss::Detached(volume)));
        }
    }
    losses
}

fn has_live_claim_on(volume: &VolumeReport, node: &Option<Ref>) -> bool {
    volume
        .claims
        .iter()
        .any(|claim| claim.state == ClaimState::Live && claim.node == *node)
}
