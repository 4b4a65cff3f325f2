//! What each call does to disks, including what Nomad then does by itself. It says nothing of whether that is safe.

use super::call::Call;
use super::reaper;
use crate::facts::{AccessMode, Role, VolumeSpec};
use crate::health::Health;
use crate::names::Ref;
use crate::report::Report;
use crate::state::{
    AllocationReport, ClaimReport, ClaimState, Disk, DiskUser, JobReport, VolumeReport,
    WaitingWriter,
};
use crate::table::HashSet;

#[derive(Default)]
pub(super) struct Effects<'a> {
    /// Those from whom it takes their disk, or of whom it drops the record.
    pub losses: Vec<(&'a DiskUser, Loss<'a>)>,
    pub starts: Vec<Start<'a>>,
    /// The allocations whose claims Nomad's reaper frees.
    pub freed: HashSet<&'a Ref>,
    /// The allocations that it ends in good order.
    pub ended: HashSet<&'a Ref>,
    /// One of two writers to which Nomad would give the disk of a volume that the call registers.
    pub rival: Option<&'a WaitingWriter>,
    pub wakes_reaper: bool,
    /// It is a call that can have any of these effects, also where csiwatch knows of nobody whom they would hit.
    pub touches_disks: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Loss<'a> {
    /// The reaper frees its claim, and has its node unmount.
    Reaped,
    /// A controller takes the disk from its whole node, for a claim on that volume.
    Detached(&'a VolumeReport),
    /// The last instance of that plugin on its node stops.
    PluginStops(&'a Ref),
    /// The instance that made its mount is replaced. A FUSE mount dies with it.
    InstanceReplaced,
    /// Nomad forgets its job or its volume, or its node is given out as empty.
    Forgotten,
}

/// A writer that may start on a disk.
pub(super) struct Start<'a> {
    pub disk: &'a Disk,
    pub volume: Ref,
    /// `None` for one that replaces another, or that only becomes possible.
    pub waiting: Option<&'a WaitingWriter>,
    /// The allocation whose exit Nomad awaits before this start.
    pub replaces: Option<&'a Ref>,
    /// The call asks for this start. Otherwise it only lets Nomad go ahead.
    pub is_asked_for: bool,
    pub one_writer: bool,
}

impl Call {
    /// There is no wildcard here, so a new call does not compile until someone has said what it does.
    pub(super) fn effects<'a>(&self, report: &'a Report) -> Effects<'a> {
        let mut effects = Effects::default();
        match self {
            Self::StopJob { job, purge } => {
                if let Some(job) = report.jobs.get(job) {
                    effects.stop_plugins_of(report, job);
                    if *purge {
                        effects.forget_job(report, job);
                    }
                }
            }
            Self::EvaluateJob(job) => {
                if let Some(job) = report.jobs.get(job) {
                    effects.place(report, job);
                }
            }
            Self::Register(spec) => {
                effects.open(report, spec);
                effects.wake_reaper(report);
            }
            Self::Deregister { volume, .. } => {
                if let Some(volume) = report.volumes.get(volume) {
                    effects.forget_volume(report, volume);
                }
                effects.wake_reaper(report);
                effects.starts.retain(|start| start.volume != *volume);
            }
            Self::StopAllocation(alloc) => {
                if let Some(alloc) = report.allocations.get(alloc) {
                    effects.replace_instance(report, alloc);
                    effects.replace_consumers(report, &[alloc], true);
                }
            }
            Self::SetEligible {
                node,
                eligible: true,
            } => effects.admit_work(report, node),
            Self::Drain {
                node,
                spare_system_jobs,
            } => {
                let there = report
                    .nodes
                    .get(node)
                    .map(|it| report.allocations.pick(&it.allocations));
                effects.replace_consumers(report, &there.unwrap_or_default(), false);
                if !spare_system_jobs {
                    effects.stop_plugins_on(report, node);
                }
            }
            Self::SetEligible {
                eligible: false, ..
            }
            | Self::CancelDrain(_)
            | Self::SubmitPlaceholderJob { .. } => {}
        }
        effects.touches_disks |= !effects.starts.is_empty() || !effects.losses.is_empty();
        effects
    }
}

impl<'a> Effects<'a> {
    fn stop_plugins_of(&mut self, report: &'a Report, job: &'a JobReport) {
        for plugin in report.plugins.pick(&job.plugins) {
            self.touches_disks |= plugin.volumes > 0;
            let nodes = plugin
                .nodes
                .instances
                .iter()
                .map(|instance| instance.node());
            for node in Ref::by_name(nodes)
                .into_iter()
                .filter(|node| plugin.nodes.loses_last(&job.this, Some(node)))
            {
                let users = users_through(report, &plugin.this, node);
                self.losses.extend(
                    users
                        .into_iter()
                        .map(|user| (user, Loss::PluginStops(&plugin.this))),
                );
            }
        }
    }

    fn stop_plugins_on(&mut self, report: &'a Report, node: &Ref) {
        let Some(node) = report.nodes.get(node) else {
            return;
        };
        self.touches_disks |= node.plugins.iter().any(|hosted| hosted.role == Role::Node);
        let runs_its_plugin = |disk: &Disk| {
            node.plugins
                .iter()
                .any(|hosted| hosted.plugin == disk.name.plugin)
        };
        let maybe_there = report
            .users_on_unknown_nodes()
            .filter(|(disk, _)| runs_its_plugin(disk));
        for (disk, user) in report.users_of(&node.this).into_iter().chain(maybe_there) {
            let plugin = node
                .plugins
                .iter()
                .map(|hosted| &hosted.plugin)
                .find(|it| **it == disk.name.plugin);
            self.losses
                .push((user, plugin.map_or(Loss::Forgotten, Loss::PluginStops)));
        }
    }

    /// A sick instance may have taken its mounts with it already. Only a person can tell, so its plan asks.
    fn replace_instance(&mut self, report: &'a Report, alloc: &'a AllocationReport) {
        for plugin in report.plugins.pick(&alloc.plugins) {
            let own = plugin
                .nodes
                .on(&alloc.node)
                .find(|it| it.allocation.as_ref() == Some(&alloc.this));
            self.touches_disks |= own.is_some() && plugin.volumes > 0;
            if own.is_some_and(|instance| instance.is_serving()) {
                let users = users_through(report, &plugin.this, &alloc.node);
                self.losses
                    .extend(users.into_iter().map(|user| (user, Loss::InstanceReplaced)));
            } else if plugin.health != Health::Healthy {
                self.revive_plugin(report, &plugin.this);
            }
        }
    }

    fn forget_job(&mut self, report: &'a Report, job: &'a JobReport) {
        self.touches_disks |=
            !job.volumes.is_empty() || !job.allocations.is_empty() && job.plugins.is_empty();
        self.losses.extend(
            report
                .users_of(&job.this)
                .into_iter()
                .map(|(_, user)| (user, Loss::Forgotten)),
        );
        // A holder that Nomad has forgotten may be one of its own.
        let on_its_volumes = report
            .volumes
            .pick(&job.volumes)
            .into_iter()
            .flat_map(|it| it.disk.users());
        let nameless = on_its_volumes.filter(|user| user.job.is_none());
        self.losses
            .extend(nameless.map(|user| (user, Loss::Forgotten)));
    }

    fn forget_volume(&mut self, report: &'a Report, volume: &'a VolumeReport) {
        for disk in report.disks_of(volume.spec()) {
            // Where many may write, each ID is a record of its own.
            let has_another_record = |user: &&DiskUser| {
                !disk.one_writer
                    && user
                        .volume
                        .as_ref()
                        .is_some_and(|it| *it != volume.this && disk.volumes.contains(it))
            };
            self.losses.extend(
                disk.users()
                    .filter(|user| !has_another_record(user))
                    .map(|it| (it, Loss::Forgotten)),
            );
        }
    }

    /// A registered volume can be claimed at any moment: any change in the cluster wakes a blocked evaluation, and from
    /// Nomad 2.0.5 the registration itself does.
    fn open(&mut self, report: &'a Report, spec: &VolumeSpec) {
        if !spec.allows_writing() {
            return;
        }
        let volume = Ref::volume(&spec.key);
        let is_shared = spec
            .capabilities
            .iter()
            .any(|it| it.access_mode == AccessMode::MultiNodeMultiWriter);
        for disk in report.disks_of(&spec.masked()) {
            let one_writer = disk.one_writer || !is_shared;
            let volume = volume.clone();
            self.starts.push(Start {
                disk,
                volume,
                waiting: None,
                replaces: None,
                is_asked_for: true,
                one_writer,
            });
        }
        let mut waiting = report
            .waiting_for_none
            .iter()
            .filter(|it| it.volume == volume);
        if !is_shared && waiting.clone().map(|it| it.count).sum::<usize>() > 1 {
            self.rival = waiting.find(|it| it.asks_to_share);
        }
        for job in report
            .jobs
            .iter()
            .filter(|job| job.waiting_for.contains(&volume))
        {
            self.start_job(report, &job.this, false, |_| true);
        }
    }

    fn place(&mut self, report: &'a Report, job: &'a JobReport) {
        self.start_job(report, &job.this, true, |waiting| waiting.pending.is_none());
        if !job.volumes.is_empty() {
            self.move_claims(report);
        }
        job.plugins
            .iter()
            .for_each(|plugin| self.revive_plugin(report, plugin));
    }

    /// A plugin that comes up lets the jobs start that wait for its volumes.
    fn revive_plugin(&mut self, report: &'a Report, plugin: &Ref) {
        for (disk, waiting) in report
            .waiting_writers()
            .filter(|(disk, _)| *plugin == disk.name.plugin)
        {
            self.start(report, disk, waiting, false);
        }
    }

    fn admit_work(&mut self, report: &'a Report, node: &Ref) {
        let Some(node) = report.facts.node(node) else {
            return;
        };
        for (disk, waiting) in report
            .waiting_writers()
            .filter(|(_, waiting)| waiting.pending.is_none())
        {
            let Some(job) = report.facts.jobs.get(&waiting.job.key()) else {
                continue;
            };
            if job
                .groups()
                .iter()
                .any(|group| report.facts.admits(job, group, node, None) != Some(false))
            {
                self.start(report, disk, waiting, false);
            }
        }
    }

    /// Nomad starts a replacement only once the allocation before it has ended. It replaces no system allocation.
    fn replace_consumers(
        &mut self,
        report: &'a Report,
        stopped: &[&'a AllocationReport],
        is_asked_for: bool,
    ) {
        let consumers = stopped
            .iter()
            .filter(|it| !it.volumes.is_empty() && !it.facts.has_ended());
        for alloc in consumers.filter(|it| !it.facts.job_kind.runs_per_node()) {
            self.ended.insert(&alloc.this);
            self.touches_disks = true;
            let written = alloc
                .facts
                .volumes()
                .filter(|(_, request)| !request.read_only);
            for volume in written.filter_map(|(key, _)| report.volumes.get(&Ref::volume(&key))) {
                for disk in report.disks_of(volume.spec()) {
                    let (volume, one_writer) = (volume.this.clone(), volume.disk.one_writer);
                    let replaces = Some(&alloc.this);
                    self.starts.push(Start {
                        disk,
                        volume,
                        waiting: None,
                        replaces,
                        is_asked_for,
                        one_writer,
                    });
                }
            }
        }
        // Nomad evaluates the whole job of each, and so also places what that lacked before.
        for job in Ref::by_name(
            stopped
                .iter()
                .filter(|it| !it.facts.has_ended())
                .map(|it| &it.job),
        ) {
            self.start_job(report, job, false, |waiting| waiting.pending.is_none());
        }
        if !self.ended.is_empty() {
            self.move_claims(report);
        }
    }

    /// A write to a volume has the reaper free dead claims in the whole region.
    fn wake_reaper(&mut self, report: &'a Report) {
        (self.wakes_reaper, self.touches_disks) = (true, true);
        let mut started = HashSet::default();
        for (volume, claim) in reaper::reach(report) {
            self.freed.insert(&claim.allocation);
            self.losses.extend(reaped_with(report, volume, claim));
            for waiting in volume
                .disk
                .waiting
                .iter()
                .filter(|it| it.volume == volume.this && started.insert(&it.job))
            {
                self.start_job(report, &waiting.job, false, |_| true);
            }
        }
    }

    /// Taking or releasing a claim is a write to a volume too. The reaper would come within ten minutes anyway, so this
    /// counts only the harm that is certain: a running task loses its disk, or a placed one starts beside a writer.
    fn move_claims(&mut self, report: &'a Report) {
        for (volume, claim) in reaper::reach(report).filter(|(_, claim)| claim.may_be_writing) {
            if self.ended.contains(&claim.allocation) {
                continue;
            }
            self.freed.insert(&claim.allocation);
            self.losses.extend(
                reaped_with(report, volume, claim)
                    .into_iter()
                    .filter(|(it, _)| it.is_running()),
            );
            let is_fenced = report.facts.detaches(&volume.spec().plugin) == Some(true)
                && claim
                    .node
                    .as_ref()
                    .is_some_and(|node| report.facts.node(node).is_some());
            for waiting in volume
                .disk
                .waiting
                .iter()
                .filter(|it| it.pending.is_some() && !is_fenced)
            {
                self.start(report, &volume.disk, waiting, false);
            }
        }
    }

    fn start_job(
        &mut self,
        report: &'a Report,
        job: &Ref,
        is_asked_for: bool,
        is_chosen: fn(&WaitingWriter) -> bool,
    ) {
        for disk in report.disks_naming(job) {
            for waiting in disk
                .waiting
                .iter()
                .filter(|it| it.job == *job && is_chosen(it))
            {
                self.start(report, disk, waiting, is_asked_for);
            }
        }
    }

    fn start(
        &mut self,
        report: &'a Report,
        disk: &'a Disk,
        waiting: &'a WaitingWriter,
        is_asked_for: bool,
    ) {
        let one_writer = disk.one_writer;
        for disk in [disk]
            .into_iter()
            .chain(report.unknown_disks_of(&waiting.volume))
        {
            let volume = waiting.volume.clone();
            self.starts.push(Start {
                disk,
                volume,
                waiting: Some(waiting),
                replaces: None,
                is_asked_for,
                one_writer,
            });
        }
    }
}

/// Those on the node that have, or may have, their disk through the plugin.
fn users_through<'a>(report: &'a Report, plugin: &Ref, node: &Ref) -> Vec<&'a DiskUser> {
    let is_its = |disk: &Disk| disk.name.is_unknown() || *plugin == disk.name.plugin;
    let there = report
        .users_of(node)
        .into_iter()
        .filter(|(disk, _)| is_its(disk));
    there
        .chain(
            report
                .users_on_unknown_nodes()
                .filter(|(disk, _)| is_its(disk)),
        )
        .map(|(_, user)| user)
        .collect()
}

/// Who loses the disk when the reaper frees that claim. A controller takes it from the whole node, and only a live claim
/// on the same volume there holds Nomad back.
fn reaped_with<'a>(
    report: &Report,
    volume: &'a VolumeReport,
    claim: &ClaimReport,
) -> Vec<(&'a DiskUser, Loss<'a>)> {
    let may_detach = report.facts.detaches(&volume.spec().plugin) != Some(false);
    let mut losses = Vec::new();
    for user in volume.disk.users() {
        let is_spared = volume
            .claims
            .iter()
            .any(|it| it.state == ClaimState::Live && it.node == user.node);
        if user.allocation.as_ref() == Some(&claim.allocation) {
            losses.push((user, Loss::Reaped));
        } else if may_detach && !is_spared && (claim.node.is_none() || claim.node == user.node) {
            losses.push((user, Loss::Detached(volume)));
        }
    }
    losses
}
