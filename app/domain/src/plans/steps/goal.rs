//! What success means for a step. A step succeeds when its effect is read back, never because Nomad
//! answered 200.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::call::CallResult;
use super::growth::{Agreement, Growth, claims_kept};
use super::new_disk::NewDisk;
use super::new_snapshot::NewSnapshot;
use super::old_snapshot::OldSnapshot;
use super::progress::Progress::{self, Met, Settling, Waiting};
use super::startup::Startup;
use crate::facts::{Allocation, Gap, Scope, Source, VolumeSpec};
use crate::names::{Name, Ref};
use crate::plans::node_needs::{self, NodeNeeds, VouchedUnmounts};
use crate::report::Report;
use crate::state::{ClaimState, DiskUser, Phase};
use crate::text::{Sentence, count};

/// A purged job can come back within moments, if an evaluation of it was still in flight.
const PURGE_SETTLES: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Goal {
    JobStopped(Ref),
    /// The job is absent and stays so, and none of its allocations runs.
    JobPurged {
        job: Ref,
        /// Its allocations before the purge. Any other allocation shows that the job came back.
        known: BTreeSet<Ref>,
        /// The nodes of its allocations that were stuck or unreachable.
        stuck_on: BTreeSet<Ref>,
    },
    JobAbsent(Ref),
    PluginListed(Ref),
    /// Each plugin has a healthy node instance on the node.
    PluginsHealthy {
        plugins: Vec<Ref>,
        node: Ref,
    },
    /// These allocations hold no claim on any volume.
    HoldersReleased(Vec<Ref>),
    VolumeRegistered(Box<VolumeSpec>),
    VolumeAbsent(Ref),
    /// Nomad has the new size, and otherwise the same spec.
    Grown(Box<Growth>),
    /// Whoever has the volume also has a claim on it.
    ClaimsKept(Ref),
    SizesAgree(Agreement),
    SnapshotReady(Box<NewSnapshot>),
    SnapshotGone(OldSnapshot),
    DiskCreated(Box<NewDisk>),
    /// The volume is still registered, and these allocations hold no claim on it.
    ClaimsGone {
        volume: Ref,
        holders: Vec<Ref>,
    },
    /// One of these jobs runs with a live claim on the volume.
    VolumeInUse {
        volume: Ref,
        jobs: Vec<Ref>,
    },
    Eligible {
        node: Ref,
        eligible: bool,
    },
    NotDraining(Ref),
    ControllerMoved {
        plugin: Ref,
        from: Ref,
        /// How many other nodes must have a healthy controller.
        elsewhere: usize,
    },
    AllocationsEnded(Vec<Ref>),
    /// Only system jobs still run on the node.
    ConsumersLeft(Ref),
    /// No claim, task or mount on the node needs its plugins.
    NodeClear {
        node: Ref,
        vouched: VouchedUnmounts,
    },
    PluginsStopped(Ref),
    JobsRunning(Vec<Ref>),
    Started(Startup),
    /// None of these allocations counts as a writer any more.
    VouchedFor(Vec<Ref>),
    NoDataLeftBehind(Ref),
    StickyClaimsGone {
        job: Ref,
        claims: Vec<Name>,
    },
}

impl Goal {
    pub fn progress(&self, report: &Report) -> Progress {
        // An object that cannot be read may still be there.
        if let Some(gap) = self.hiding_gap(report) {
            return Waiting(gap.sentence());
        }
        match self {
            Self::JobStopped(job) => job_stopped(report, job),
            Self::JobPurged {
                job,
                known,
                stuck_on,
            } => job_purged(report, job, known, stuck_on),
            Self::JobAbsent(job) => job_absent(report, job),
            Self::PluginListed(plugin) => plugin_listed(report, plugin),
            Self::PluginsHealthy { plugins, node } => plugins_healthy(report, plugins, node),
            Self::HoldersReleased(holders) => holders_released(report, holders),
            Self::VolumeRegistered(spec) => volume_registered(report, spec),
            Self::VolumeAbsent(volume) => volume_absent(report, volume),
            Self::Grown(growth) => growth.progress(report),
            Self::ClaimsKept(volume) => claims_kept(report, volume),
            Self::SizesAgree(agreement) => agreement.progress(report),
            Self::SnapshotReady(new) => new.progress(report),
            Self::SnapshotGone(old) => old.progress(report),
            Self::DiskCreated(new) => new.progress(report),
            Self::ClaimsGone { volume, holders } => claims_gone(report, volume, holders),
            Self::VolumeInUse { volume, jobs } => volume_in_use(report, volume, jobs),
            Self::Eligible { node, eligible } => eligibility(report, node, *eligible),
            Self::NotDraining(node) => not_draining(report, node),
            Self::ControllerMoved {
                plugin,
                from,
                elsewhere,
            } => controller_moved(report, plugin, from, *elsewhere),
            Self::AllocationsEnded(allocations) => allocations_ended(report, allocations),
            Self::ConsumersLeft(node) => consumers_left(report, node),
            Self::NodeClear { node, vouched } => node_clear(report, node, vouched),
            Self::PluginsStopped(node) => plugins_stopped(report, node),
            Self::JobsRunning(jobs) => jobs_running(report, jobs),
            Self::Started(startup) => startup.progress(report),
            Self::VouchedFor(vouched) => vouched_for(report, vouched),
            Self::NoDataLeftBehind(job) => no_data_left_behind(report, job),
            Self::StickyClaimsGone { claims, .. } => sticky_claims_gone(report, claims),
        }
    }

    /// The volume whose disk must be measured afresh for this goal, and the size that it should have.
    pub fn size_to_measure(&self) -> Option<(Ref, u64)> {
        match self {
            Self::Grown(growth) => Some((growth.volume(), growth.bytes())),
            Self::SizesAgree(agreement) => Some((agreement.volume.clone(), agreement.bytes)),
            _ => None,
        }
    }

    /// Keeps the result of this step's call or an earlier one, if this goal has a use for it.
    pub(crate) fn receive(&mut self, result: &CallResult) {
        match result {
            CallResult::Snapshot {
                name,
                source,
                snapshot,
                at,
            } => {
                if let Self::SnapshotReady(new) = self
                    && new.name == *name
                {
                    new.receive(source, snapshot, *at);
                }
            }
            CallResult::Evaluation { job, id } => {
                if let Self::Started(startup) = self
                    && startup.job == *job
                {
                    startup.own_evaluation = Some(id.clone());
                }
            }
        }
    }

    /// Whether only a new answer to the step's call can bring this goal nearer. It is true only of
    /// a goal whose call does nothing more when it is repeated.
    pub fn needs_another_answer(&self) -> bool {
        matches!(self, Self::SnapshotReady(new) if new.needs_another_answer())
    }

    /// A gap in the facts that could hide what is still left to wait for.
    fn hiding_gap<'a>(&self, report: &'a Report) -> Option<&'a Gap> {
        let subjects = self.subjects();
        report
            .facts
            .gaps
            .iter()
            .find(|gap| subjects.iter().any(|subject| hides(report, gap, subject)))
    }

    /// The objects that must be readable for this goal to be judged.
    fn subjects(&self) -> Vec<Ref> {
        match self {
            Self::JobStopped(subject)
            | Self::JobPurged { job: subject, .. }
            | Self::JobAbsent(subject)
            | Self::NoDataLeftBehind(subject)
            | Self::StickyClaimsGone { job: subject, .. }
            | Self::Started(Startup { job: subject, .. })
            | Self::PluginListed(subject)
            | Self::PluginsHealthy { node: subject, .. }
            | Self::VolumeAbsent(subject)
            | Self::ClaimsKept(subject)
            | Self::SizesAgree(Agreement {
                volume: subject, ..
            })
            | Self::ClaimsGone {
                volume: subject, ..
            }
            | Self::VolumeInUse {
                volume: subject, ..
            }
            | Self::Eligible { node: subject, .. }
            | Self::NotDraining(subject)
            | Self::ControllerMoved { from: subject, .. }
            | Self::ConsumersLeft(subject)
            | Self::NodeClear { node: subject, .. }
            | Self::PluginsStopped(subject) => vec![subject.clone()],
            Self::HoldersReleased(all) | Self::AllocationsEnded(all) | Self::JobsRunning(all) => {
                all.clone()
            }
            Self::VolumeRegistered(spec) => vec![Ref::volume(&spec.key)],
            Self::Grown(growth) => vec![growth.volume()],
            Self::DiskCreated(new) => vec![Ref::volume(&new.spec.key)],
            Self::VouchedFor(_) | Self::SnapshotReady(_) | Self::SnapshotGone(_) => Vec::new(),
        }
    }
}

/// All that a goal waits for in a job or a volume is in that object and its namespace. So a gap in
/// another object or another namespace hides nothing of it.
fn hides(report: &Report, gap: &Gap, subject: &Ref) -> bool {
    match (&gap.scope, subject.scope()) {
        (Scope::Namespace(namespace), Some(own)) => namespace == own,
        (Scope::Object(object), Some(_)) => object == subject,
        _ => report.gaps_affecting(subject).any(|doubt| doubt == gap),
    }
}

fn job_stopped(report: &Report, job: &Ref) -> Progress {
    let key = job.key();
    let is_meant_to_run = report.facts.jobs.get(&key).is_some_and(|job| !job.stopped);
    if is_meant_to_run && let Some(listed) = still_listed(report, job) {
        return Waiting(listed);
    }
    if let Some(left) = allocations_left(report, |alloc| alloc.job == key) {
        return Waiting(left);
    }
    let mut writers = writers_of(report, job);
    writers.retain(|writer| !writer.is_only_a_mount());
    if let Some(leaving) = writers.iter().find(|writer| writer.may_be_leaving) {
        return Waiting(leaving.still_there());
    }
    match writers.first() {
        Some(writer) => Met(say!(
            "Nomad runs nothing of it any more. {}",
            writer.still_there()
        )),
        None => Met(say!("Every allocation has ended.")),
    }
}

fn job_purged(
    report: &Report,
    job: &Ref,
    known: &BTreeSet<Ref>,
    stuck_on: &BTreeSet<Ref>,
) -> Progress {
    let key = job.key();
    let mut left = Vec::new();
    left.extend(still_listed(report, job));
    let mut allocations = report.facts.allocations.values();
    if let Some(new) =
        allocations.find(|alloc| alloc.job == key && !known.contains(&alloc.to_ref()))
    {
        left.push(say!(
            "Nomad placed a new allocation, {} on {}.",
            new.to_ref(),
            new.node_ref()
        ));
    }
    left.extend(allocations_left(report, |alloc| alloc.job == key));
    if !left.is_empty() {
        return Waiting(Sentence::joined(left));
    }
    let seen = if let Some(writer) = writers_of(report, job).first() {
        say!("The job is gone from Nomad. {}", writer.still_there())
    } else if stuck_on.is_empty() {
        say!("The job is gone, and has no allocation left.")
    } else {
        let nodes = Sentence::list(Ref::by_name(stuck_on));
        say!(
            "The job is gone from Nomad. Its stuck tasks may still run on {}.",
            nodes
        )
    };
    Settling(PURGE_SETTLES, seen)
}

fn job_absent(report: &Report, job: &Ref) -> Progress {
    match still_listed(report, job) {
        Some(listed) => Waiting(listed),
        None => Met(say!("It is gone.")),
    }
}

fn jobs_running(report: &Report, jobs: &[Ref]) -> Progress {
    let mut short = report.jobs.pick(jobs);
    short.retain(|job| job.running < job.wanted);
    if short.is_empty() {
        return Met(say!("Running again: {}.", Sentence::list(jobs)));
    }
    let names = Sentence::list(short.iter().map(|job| &job.this));
    Waiting(say!("{} has not started yet.", names))
}

fn allocations_ended(report: &Report, allocations: &[Ref]) -> Progress {
    if let Some(left) = allocations_left(report, |alloc| allocations.contains(&alloc.to_ref())) {
        return Waiting(left);
    }
    met_unless_writing(report, allocations, "It has ended.")
}

fn no_data_left_behind(report: &Report, job: &Ref) -> Progress {
    match report.left_behind(job).first() {
        Some((old, _)) => Waiting(say!("{} still counts as its data.", old.describe())),
        None => Met(say!("{} counts as being with its data.", job)),
    }
}

fn sticky_claims_gone(report: &Report, ids: &[Name]) -> Progress {
    if let Some(gap) = report.facts.gaps_in(&[Source::StickyClaims]).next() {
        return Waiting(gap.sentence());
    }
    match report
        .facts
        .sticky_claims
        .iter()
        .find(|claim| ids.contains(&claim.id))
    {
        Some(claim) => Waiting(say!("Nomad still lists claim {}.", &claim.id)),
        None => Met(say!("The claim is gone.")),
    }
}

fn plugin_listed(report: &Report, plugin: &Ref) -> Progress {
    if report.facts.plugins.contains_key(&plugin.into()) {
        Met(say!("Submitted."))
    } else {
        Waiting(say!("Nomad does not list its plugin."))
    }
}

fn plugins_healthy(report: &Report, plugins: &[Ref], node: &Ref) -> Progress {
    for plugin in plugins {
        let listed = report.plugins.get(plugin);
        if !listed.is_some_and(|listed| listed.nodes.serves(node)) {
            return Waiting(say!("{} has no healthy instance on {} yet.", plugin, node));
        }
    }
    Met(say!("Healthy on {}: {}.", node, Sentence::list(plugins)))
}

fn controller_moved(report: &Report, plugin: &Ref, from: &Ref, elsewhere: usize) -> Progress {
    let others = match report.plugins.get(plugin) {
        Some(plugin) => node_needs::other_controllers(report, plugin, from),
        None => Vec::new(),
    };
    if others.len() < elsewhere {
        return Waiting(say!("No new controller of {} is healthy yet.", plugin));
    }
    Met(say!("It is healthy on {}.", Sentence::list(others)))
}

fn volume_registered(report: &Report, spec: &VolumeSpec) -> Progress {
    let Some(volume) = report.facts.volumes.get(&spec.key) else {
        return Waiting(say!("Nomad does not list the volume."));
    };
    if !volume.spec.equals_as_registered(&spec.masked()) {
        return Waiting(say!(
            "Nomad lists the volume with another spec than the one that was sent."
        ));
    }
    Met(say!("Registered."))
}

fn volume_absent(report: &Report, volume: &Ref) -> Progress {
    match report.volumes.get(volume) {
        Some(_) => Waiting(say!("Nomad still lists {}.", volume)),
        None => Met(say!("It is gone.")),
    }
}

fn volume_in_use(report: &Report, volume: &Ref, jobs: &[Ref]) -> Progress {
    if let Some(volume) = report.volumes.get(volume) {
        for claim in &volume.claims {
            if claim.state == ClaimState::Live
                && let Some(alloc) = report.allocations.get(&claim.allocation)
                && alloc.phase == Phase::Running
                && jobs.contains(&alloc.job)
            {
                return Met(say!(
                    "{} is running on {}, as allocation {}.",
                    &alloc.job,
                    &alloc.node,
                    &alloc.this
                ));
            }
        }
    }
    Waiting(say!("{} has not started yet.", Sentence::list(jobs)))
}

fn holders_released(report: &Report, holders: &[Ref]) -> Progress {
    for (volume, claim) in report.claims() {
        if holders.contains(&claim.allocation) {
            return Waiting(volume.still_claimed_by(claim));
        }
    }
    met_unless_writing(report, holders, "Released.")
}

fn claims_gone(report: &Report, volume: &Ref, holders: &[Ref]) -> Progress {
    let Some(volume) = report.volumes.get(volume) else {
        return Waiting(say!("The volume itself is gone."));
    };
    if let Some(claim) = volume
        .claims
        .iter()
        .find(|claim| holders.contains(&claim.allocation))
    {
        let mut left = say!("It is still claimed by {}.", claim.holder());
        if volume.release_failing_since.is_some() {
            left = left.then(" Nomad keeps trying, and the plugin keeps refusing.");
        }
        return Waiting(left);
    }
    let seen = match holders {
        [_] => "Claim released.",
        _ => "Claims released.",
    };
    met_unless_writing(report, holders, seen)
}

fn eligibility(report: &Report, node: &Ref, should_be_eligible: bool) -> Progress {
    let is_eligible = report.nodes.get(node).is_some_and(|node| node.eligible);
    let word = if is_eligible {
        "eligible"
    } else {
        "ineligible"
    };
    let seen = say!("{} is {}.", node, word);
    if is_eligible == should_be_eligible {
        Met(seen)
    } else {
        Waiting(seen)
    }
}

fn not_draining(report: &Report, node: &Ref) -> Progress {
    match still_draining(report, node) {
        Some(draining) => Waiting(draining),
        None => Met(say!("The drain is halted, and {} stays ineligible.", node)),
    }
}

/// This does not wait for Nomad to call the drain complete. Nomad never completes a drain whose
/// last allocation an earlier drain had stopped.
fn consumers_left(report: &Report, node: &Ref) -> Progress {
    let is_consumer = |alloc: &Allocation| *node == alloc.node && !alloc.job_kind.runs_per_node();
    match allocations_left(report, is_consumer) {
        Some(left) => Waiting(left),
        None => Met(say!("Its consumers have ended.")),
    }
}

fn node_clear(report: &Report, node: &Ref, vouched: &VouchedUnmounts) -> Progress {
    let Some(node) = report.nodes.get(node) else {
        return Waiting(say!("The node is gone."));
    };
    match NodeNeeds::of(report, node, vouched).into_sentence() {
        Some(needs) => Waiting(needs),
        None => Met(say!("No claim is left, and every volume is unmounted.")),
    }
}

fn plugins_stopped(report: &Report, node: &Ref) -> Progress {
    if let Some(left) = allocations_left(report, |alloc| *node == alloc.node) {
        return Waiting(left);
    }
    if let Some(draining) = still_draining(report, node) {
        return Waiting(draining);
    }
    if let Some(listed) = report.nodes.get(node) {
        if let Some((volume, claim)) = report.claims_on(listed).next() {
            return Waiting(volume.still_claimed_by(claim));
        }
        if let Some(writer) = writers_of(report, node).first() {
            return Waiting(writer.still_there());
        }
    }
    Met(say!("{} runs no plugin and holds no claim.", node))
}

fn vouched_for(report: &Report, vouched: &[Ref]) -> Progress {
    if let Some(object) = vouched
        .iter()
        .find(|object| still_needs_vouching(report, object))
    {
        return Waiting(say!("{} still counts as a writer.", object));
    }
    let names = vouched
        .iter()
        .map(|object| say!("{} {}", object.kind.to_string(), object));
    Met(say!("Your word is on record for {}.", Sentence::all(names)))
}

/// `object` is an allocation, or a plugin whose writers a damaged memory may have lost.
fn still_needs_vouching(report: &Report, object: &Ref) -> bool {
    let is_a_writer = writers_of(report, object)
        .iter()
        .any(|writer| writer.vouch_target() == Some(object));
    let has_overlapped = report
        .disks_naming(object)
        .iter()
        .flat_map(|disk| &disk.overlaps)
        .any(|lost| lost.writer.allocation == *object);
    is_a_writer || has_overlapped || report.forgotten_writers.contains_key(object)
}

/// Nomad can call an allocation ended while its task still writes, so the disk's writers have the
/// last word.
fn met_unless_writing(report: &Report, allocations: &[Ref], seen: &str) -> Progress {
    for allocation in allocations {
        if let Some(writer) = writers_of(report, allocation).first() {
            return Waiting(writer.still_there());
        }
    }
    Met(seen.into())
}

/// The writers that are that allocation, are of that job, or are on that node.
fn writers_of<'a>(report: &'a Report, object: &Ref) -> Vec<&'a DiskUser> {
    report
        .disks_naming(object)
        .into_iter()
        .flat_map(|disk| &disk.writers)
        .filter(|writer| writer.is_of(object))
        .collect()
}

/// Names the chosen allocations that have not ended, or is `None` if all have.
fn allocations_left(report: &Report, is_chosen: impl Fn(&Allocation) -> bool) -> Option<Sentence> {
    let allocations = report.facts.allocations.values();
    let left: Vec<_> = allocations
        .filter(|alloc| !alloc.has_ended() && is_chosen(alloc))
        .collect();
    if left.is_empty() {
        return None;
    }
    let each = Sentence::list(left.iter().map(|alloc| describe(alloc)));
    Some(say!("{} left: {}.", count(left.len(), "allocation"), each))
}

fn describe(alloc: &Allocation) -> Sentence {
    let told = if alloc.is_wanted() {
        "not told to stop"
    } else {
        "told to stop"
    };
    say!(
        "{} on {} ({}, {})",
        alloc.to_ref(),
        alloc.node_ref(),
        alloc.client.to_string(),
        told
    )
}

fn still_listed(report: &Report, job: &Ref) -> Option<Sentence> {
    let status = report.facts.jobs.get(&job.key())?.status.to_string();
    Some(say!("Nomad still lists {} as {}.", job, status))
}

fn still_draining(report: &Report, node: &Ref) -> Option<Sentence> {
    report.nodes.get(node)?.drain.as_ref()?;
    Some(say!("Nomad is still draining {}.", node))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_job_has_ended_only_when_its_tasks_have() {
        cases!(s = Scene::usual().stop_job("db"), s.progress(&Goal::JobStopped(job("db")));
            "not told": () => "waiting | 1 allocation left: a2 on n0 (running, not told to stop)",
            "told": s.signal("a2", 5) => "waiting | (running, told to stop)",
            "a task is left": s.fail_with_live_task("a2", 5) => "waiting",
            "ended": s.end("a2", 5) => "met | Every allocation has ended",
            "lost": s.crash("n0", 5) => "met | Nomad runs nothing of it any more. Nobody saw allocation a2 of db on n0 stop",
            "started again": s.end("a2", 5).job("db").stopped = false => "waiting | still lists db",
            "its namespace is unread": s.end("a2", 5).gap(Scope::Namespace("default".into()))
                => "waiting | cannot be read",
            "another is": s.end("a2", 5).gap(Scope::Namespace("other".into())) => "met",
            "it is unread": s.end("a2", 5).hide_spec("db") => "waiting",
            "another job is": s.end("a2", 5).hide_spec("nodes") => "met",
            "allocations are": s.hide(Source::Allocations) => "waiting",
            "evaluations are": s.end("a2", 5).hide(Source::Evaluations) => "met",
        );
        let gone = |stuck_on: &[Ref]| Goal::JobPurged {
            job: job("db"),
            known: [alloc("a2")].into(),
            stuck_on: stuck_on.iter().cloned().collect(),
        };
        cases!(s = Scene::usual().end("a2", 5), s.progress(&gone(&[]));
            "listed": () => "waiting | still lists db",
            "gone": s.purge("db") => "settling | has no allocation left",
            "one runs on": s.signal("a2", 5).purge("db") => "waiting | 1 allocation left",
            "one came back": s.and_place("db", "n1").fail("a3", 1).purge("db") => "waiting | placed a new allocation, a3",
        );
        cases!(s = Scene::usual().collect("a2").purge("db"), s.progress(&gone(&[node("n0")]));
            "it was stuck": () => "settling | may still run on n0",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::JobAbsent(job("db")));
            "listed": () => "waiting",
            "gone": s.purge("db") => "met",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::AllocationsEnded(vec![alloc("a2")]));
            "stopping": s.signal("a2", 5) => "waiting",
            "ended": s.end("a2", 5) => "met",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::JobsRunning(vec![job("db")]));
            "all": () => "met",
            "short": s.scale("db", 2) => "waiting | db has not started",
        );
    }

    #[test]
    fn a_volume_is_read_back_as_it_was_meant_to_be() {
        let spec = Box::new(VolumeSpec {
            context: topology("password=x"),
            ..Scene::usual().volume("db").spec.clone()
        });
        cases!(s = Scene::usual().with(|s| s.volume("db").spec = spec.masked()), s.progress(&Goal::VolumeRegistered(spec.clone()));
            "as sent": () => "met",
            "the controller knows its size": s.volume("db").spec.capacity = 1 => "met",
            "it has flags": s.volume("db").spec.has_mount_flags = true => "met",
            "another disk": s.volume("db").spec.external_id.clear() => "waiting | another spec",
            "absent": s.deregister("db") => "waiting",
            "unread": s.hide_claims("db") => "waiting | cannot be read",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::VolumeAbsent(volume("db")));
            "there": () => "waiting",
            "gone": s.deregister("db") => "met",
            "out of sight": s.hide(Source::Volumes) => "waiting",
        );
        cases!(s = Scene::usual().end("a2", 99), s.progress(&Goal::ClaimsGone { volume: volume("db"), holders: vec![alloc("a2")] });
            "refused": s.retry_release("db", &[6, 5, 4, 3]) => "waiting | keeps trying",
            "taken by the next": s.release("a2").and_place("db", "n1") => "met | Claim released",
            "the volume is gone": s.deregister("db") => "waiting",
            "unread": s.hide_claims("db") => "waiting",
        );
        let claims_gone = Goal::ClaimsGone {
            volume: volume("db"),
            holders: vec![alloc("a2")],
        };
        assert_eq!(
            Scene::usual().end("a2", 99).progress(&claims_gone),
            "waiting | It is still claimed by allocation a2 of db on n0."
        );
        cases!(s = Scene::usual(), s.progress(&Goal::HoldersReleased(vec![alloc("a2")]));
            "held": () => "waiting",
            "released under its task": s.release("a2") => "waiting | still in use by allocation a2",
            "released": s.exit("a2", 5).and_place("db", "n1") => "met",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::VolumeInUse { volume: volume("db"), jobs: vec![job("db")] });
            "running": () => "met | db is running on n0",
            "starting": s.set("a2", Run, Pending, 5) => "waiting",
            "by another job": s.release("a2").job_asking_for("web", "db").and_place("web", "n1") => "waiting",
        );
        cases!(s = Scene::with_lost_writer(), s.progress(&Goal::VouchedFor(vec![alloc("a2")]));
            "in doubt": () => "waiting",
            "vouched for": s.vouch("a2", 1) => "met",
        );
    }

    #[test]
    fn plugins_and_nodes_are_read_back() {
        let plugin = || Ref::plugin(PLUGIN);
        cases!(s = Scene::usual(), s.progress(&Goal::PluginListed(plugin()));
            "listed": () => "met",
            "not yet": s.unlist_plugin() => "waiting",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::PluginsHealthy { plugins: vec![plugin()], node: node("n0") });
            "there": s.fail("a1", 5) => "met",
            "elsewhere": s.fail("a0", 5) => "waiting",
        );
        cases!(s = Scene::with_controller(), s.progress(&Goal::ControllerMoved { plugin: plugin(), from: node("n1"), elsewhere: 1 });
            "not yet": () => "waiting",
            "moved": s.and_place("controller", "n0") => "met | healthy on n0",
            "sick": s.and_place("controller", "n0").fail_probe(Role::Controller, "n0", 1) => "waiting",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::Eligible { node: node("n0"), eligible: false });
            "eligible": () => "waiting | n0 is eligible",
            "ineligible": s.make_ineligible("n0") => "met | n0 is ineligible",
            "unread": s.hide(Source::Nodes) => "waiting",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::NotDraining(node("n0")));
            "draining": s.drain("n0", Drain::default()) => "waiting",
            "halted": () => "met",
        );
        cases!(s = Scene::usual().writer("web", "n1"), s.progress(&Goal::ConsumersLeft(node("n0")));
            "one runs": () => "waiting | 1 allocation left: a2 on n0",
            "only system jobs": s.end("a2", 1) => "met",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::NodeClear { node: node("n0"), vouched: Default::default() });
            "claimed": s.end("a2", 5) => "waiting | still claimed",
            "released": s.exit("a2", 5) => "waiting | has not reported",
            "unmounted": s.exit("a2", 5).unmount("n0", "db", 4) => "met",
            "the node is gone": s.facts.nodes.clear() => "waiting",
        );
        cases!(s = Scene::usual().end("a2", 5), s.progress(&Goal::PluginsStopped(node("n0")));
            "one runs": () => "waiting | a0 on n0",
            "still draining": s.end("a0", 5).drain("n0", Drain::default()) => "waiting | still draining",
            "a claim is stranded": s.end("a0", 5) => "waiting | db is still claimed",
            "stopped": s.end("a0", 5).release("a2") => "met",
        );
    }
}
