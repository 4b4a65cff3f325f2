//! What success means. An action succeeds when its effect is read back, never because Nomad answered 200.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::node_needs::{self, VouchedUnmounts};
use super::progress::Progress;
use super::startup::Startup;
use crate::facts::{Allocation, Gap, Scope, VolumeSpec};
use crate::names::Ref;
use crate::report::Report;
use crate::state::{ClaimState, Disk, DiskUser, Phase};
use crate::text::{Sentence, count};

/// A purged job has come back within moments, when an evaluation was still in flight.
const PURGE_SETTLES: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Goal {
    JobStopped(Ref),
    /// `known` are its allocations before the purge. Any other is one that came back.
    JobGone {
        job: Ref,
        known: BTreeSet<Ref>,
        /// The nodes of those that were stuck or unreachable.
        stuck_on: BTreeSet<Ref>,
    },
    JobAbsent(Ref),
    PluginListed(Ref),
    PluginsServe {
        plugins: Vec<Ref>,
        node: Ref,
    },
    /// These allocations hold no claim any more.
    HoldersLetGo(Vec<Ref>),
    VolumeRegistered(Box<VolumeSpec>),
    VolumeAbsent(Ref),
    ClaimsGone {
        volume: Ref,
        holders: Vec<Ref>,
    },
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
        elsewhere: usize,
    },
    AllocationsEnded(Vec<Ref>),
    ConsumersLeft(Ref),
    NodeClear {
        node: Ref,
        excused: VouchedUnmounts,
    },
    PluginsStopped(Ref),
    JobsRunning(Vec<Ref>),
    Started(Startup),
    /// None of these allocations counts as a writer any more.
    VouchedFor(Vec<Ref>),
}

impl Goal {
    pub fn progress(&self, report: &Report) -> Progress {
        use Progress::*;
        // An object that cannot be seen is not thereby gone.
        if let Some(gap) = self.doubt(report) {
            return Waiting(gap.sentence());
        }
        let unless = |left: Option<Sentence>, met: Sentence| left.map_or(Met(met), Waiting);
        let unended = |chosen: &dyn Fn(&Allocation) -> bool| {
            let left: Vec<_> = report
                .facts
                .allocations
                .values()
                .filter(|alloc| !alloc.has_ended() && chosen(alloc))
                .collect();
            let each = left.iter().map(|alloc| {
                let state = if alloc.is_wanted() {
                    "not told to stop"
                } else {
                    "told to stop"
                };
                say!(
                    "{} on {} ({}, {})",
                    alloc.to_ref(),
                    alloc.node_ref(),
                    alloc.client.to_string(),
                    state
                )
            });
            (!left.is_empty()).then(|| {
                say!(
                    "{} left: {}.",
                    count(left.len(), "allocation"),
                    Sentence::list(each)
                )
            })
        };
        let still_listed = |job: &Ref| {
            report
                .facts
                .jobs
                .get(&job.key())
                .map(|it| say!("Nomad still lists {} as {}.", job, it.status.to_string()))
        };
        let draining = |node: &Ref| {
            report
                .nodes
                .get(node)
                .and_then(|it| it.drain.as_ref())
                .map(|_| say!("Nomad is still draining {}.", node))
        };
        match self {
            Self::JobStopped(job) => {
                let not_stopped = still_listed(job).filter(|_| {
                    report
                        .facts
                        .jobs
                        .get(&job.key())
                        .is_some_and(|it| !it.stopped)
                });
                let left = not_stopped.or_else(|| unended(&|alloc| alloc.job == job.key()));
                let writers = || writers_of(report, job).filter(|writer| !writer.is_only_a_mount());
                let leaving = writers()
                    .find(|writer| writer.may_be_leaving)
                    .map(DiskUser::still_there);
                let met = match writers().next() {
                    Some(writer) => say!(
                        "Nomad runs nothing of it any more. {}",
                        writer.still_there()
                    ),
                    None => say!("Every allocation has ended."),
                };
                unless(left.or(leaving), met)
            }
            Self::JobGone {
                job,
                known,
                stuck_on,
            } => {
                let new = report
                    .facts
                    .allocations
                    .values()
                    .filter(|alloc| alloc.job == job.key() && !known.contains(&alloc.to_ref()));
                let came_back = new
                    .map(|alloc| {
                        say!(
                            "Nomad placed a new allocation, {} on {}.",
                            alloc.to_ref(),
                            alloc.node_ref()
                        )
                    })
                    .next();
                let left = [
                    still_listed(job),
                    came_back,
                    unended(&|alloc| alloc.job == job.key()),
                ]
                .into_iter()
                .flatten();
                let gone = if let Some(writer) = writers_of(report, job).next() {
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
                left.reduce(|so_far, more| so_far.then(" ").then(more))
                    .map_or(Settling(PURGE_SETTLES, gone), Waiting)
            }
            Self::JobAbsent(job) => unless(still_listed(job), say!("It is gone.")),
            Self::PluginListed(plugin) => unless(
                (!report.facts.plugins.contains_key(&plugin.into()))
                    .then(|| say!("Nomad does not list its plugin.")),
                say!("Submitted."),
            ),
            Self::PluginsServe { plugins, node } => {
                let missing = plugins.iter().find(|it| {
                    report
                        .plugins
                        .get(*it)
                        .is_none_or(|it| !it.nodes.serves(node))
                });
                unless(
                    missing
                        .map(|plugin| say!("{} has no healthy instance on {} yet.", plugin, node)),
                    say!("Healthy on {}: {}.", node, Sentence::list(plugins)),
                )
            }
            Self::HoldersLetGo(holders) => {
                let left = report
                    .claims()
                    .find(|(_, claim)| holders.contains(&claim.allocation));
                let left = left.map(|(volume, claim)| volume.still_claimed_by(claim));
                unless(
                    left.or_else(|| still_writing(report, holders)),
                    say!("Released."),
                )
            }
            Self::VolumeRegistered(spec) => match report.facts.volumes.get(&spec.key) {
                None => Waiting(say!("Nomad does not list the volume.")),
                Some(volume) if volume.spec.equals_as_registered(&spec.masked()) => {
                    Met(say!("Registered."))
                }
                Some(_) => Waiting(say!(
                    "Nomad lists the volume with another spec than the one that was sent."
                )),
            },
            Self::VolumeAbsent(volume) => unless(
                report
                    .volumes
                    .get(volume)
                    .map(|_| say!("Nomad still lists {}.", volume)),
                say!("It is gone."),
            ),
            Self::ClaimsGone { volume, holders } => {
                let Some(volume) = report.volumes.get(volume) else {
                    return Waiting(say!("The volume itself is gone."));
                };
                let left = volume
                    .claims
                    .iter()
                    .find(|claim| holders.contains(&claim.allocation));
                let retrying = if volume.release_failing_since.is_some() {
                    " Nomad keeps trying, and the plugin keeps refusing."
                } else {
                    ""
                };
                let released = if holders.len() == 1 {
                    "Claim released."
                } else {
                    "Claims released."
                };
                let left = left
                    .map(|claim| say!("It is still claimed by {}.{}", claim.holder(), retrying));
                unless(
                    left.or_else(|| still_writing(report, holders)),
                    released.into(),
                )
            }
            Self::VolumeInUse { volume, jobs } => {
                let claims = report
                    .volumes
                    .get(volume)
                    .into_iter()
                    .flat_map(|volume| &volume.claims);
                let mut holders = claims
                    .filter(|claim| claim.state == ClaimState::Live)
                    .filter_map(|claim| report.allocations.get(&claim.allocation));
                match holders
                    .find(|alloc| alloc.phase == Phase::Running && jobs.contains(&alloc.job))
                {
                    Some(alloc) => Met(say!(
                        "{} is running on {}, as allocation {}.",
                        &alloc.job,
                        &alloc.node,
                        &alloc.this
                    )),
                    None => Waiting(say!("{} has not started yet.", Sentence::list(jobs))),
                }
            }
            Self::Eligible { node, eligible } => {
                let state = |eligible| {
                    say!(
                        "{} is {}.",
                        node,
                        if eligible { "eligible" } else { "ineligible" }
                    )
                };
                let now = report.nodes.get(node).is_some_and(|it| it.eligible);
                if now == *eligible {
                    Met(state(now))
                } else {
                    Waiting(state(now))
                }
            }
            Self::NotDraining(node) => unless(
                draining(node),
                say!("The drain is halted, and {} stays ineligible.", node),
            ),
            Self::ControllerMoved {
                plugin,
                from,
                elsewhere,
            } => {
                let others = report
                    .plugins
                    .get(plugin)
                    .map(|plugin| node_needs::other_controllers(report, plugin, from))
                    .unwrap_or_default();
                let waiting = (others.len() < *elsewhere)
                    .then(|| say!("No new controller of {} is healthy yet.", plugin));
                unless(
                    waiting,
                    say!("It is healthy on {}.", Sentence::list(others)),
                )
            }
            Self::AllocationsEnded(allocs) => {
                let left = unended(&|alloc| allocs.contains(&alloc.to_ref()));
                unless(
                    left.or_else(|| still_writing(report, allocs)),
                    say!("It has ended."),
                )
            }
            // Not "the drain is complete": Nomad never completes one whose last allocation an earlier drain had stopped.
            Self::ConsumersLeft(node) => unless(
                unended(&|alloc| *node == alloc.node && !alloc.job_kind.runs_per_node()),
                say!("Its consumers have ended."),
            ),
            Self::NodeClear { node, excused } => {
                let Some(node) = report.nodes.get(node) else {
                    return Waiting(say!("The node is gone."));
                };
                unless(
                    node_needs::still_needed(report, node, excused),
                    say!("No claim is left, and every volume is unmounted."),
                )
            }
            Self::PluginsStopped(node) => unless(
                unended(&|alloc| *node == alloc.node)
                    .or_else(|| draining(node))
                    .or_else(|| {
                        let claimed = report.claims_on(report.nodes.get(node)?).next();
                        let claimed = claimed.map(|(volume, claim)| volume.still_claimed_by(claim));
                        claimed
                            .or_else(|| writers_of(report, node).next().map(DiskUser::still_there))
                    }),
                say!("{} runs no plugin and holds no claim.", node),
            ),
            Self::Started(startup) => startup.progress(report),
            Self::VouchedFor(vouched) => {
                let is_open = |it: &&Ref| {
                    let has_overlapped = |disk: &Disk| {
                        disk.overlaps
                            .iter()
                            .any(|lost| lost.writer.allocation == **it)
                    };
                    writers_of(report, it).any(|writer| writer.vouchee() == Some(it))
                        || report.disks_naming(it).into_iter().any(has_overlapped)
                        || report.forgotten_writers.contains_key(it)
                };
                let named = vouched
                    .iter()
                    .map(|it| say!("{} {}", it.kind.to_string(), it));
                unless(
                    vouched
                        .iter()
                        .find(is_open)
                        .map(|it| say!("{} still counts as a writer.", it)),
                    say!("Your word is on record for {}.", Sentence::all(named)),
                )
            }
            Self::JobsRunning(jobs) => {
                let short: Vec<_> = report
                    .jobs
                    .pick(jobs)
                    .into_iter()
                    .filter(|job| job.running < job.wanted)
                    .map(|job| &job.this)
                    .collect();
                unless(
                    (!short.is_empty())
                        .then(|| say!("{} has not started yet.", Sentence::list(short))),
                    say!("Running again: {}.", Sentence::list(jobs)),
                )
            }
        }
    }

    /// A gap that could hide what is left.
    fn doubt<'a>(&self, report: &'a Report) -> Option<&'a Gap> {
        let registered;
        let subjects = match self {
            Self::JobStopped(it)
            | Self::JobGone { job: it, .. }
            | Self::JobAbsent(it)
            | Self::Started(Startup { job: it, .. })
            | Self::PluginListed(it)
            | Self::PluginsServe { node: it, .. }
            | Self::VolumeAbsent(it)
            | Self::ClaimsGone { volume: it, .. }
            | Self::VolumeInUse { volume: it, .. }
            | Self::Eligible { node: it, .. }
            | Self::NotDraining(it)
            | Self::ControllerMoved { from: it, .. }
            | Self::ConsumersLeft(it)
            | Self::NodeClear { node: it, .. }
            | Self::PluginsStopped(it) => std::slice::from_ref(it),
            Self::HoldersLetGo(all) | Self::AllocationsEnded(all) | Self::JobsRunning(all) => all,
            Self::VolumeRegistered(spec) => {
                registered = [Ref::volume(&spec.key)];
                &registered
            }
            Self::VouchedFor(_) => &[],
        };
        // All that is waited for of a job or a volume is in that object, and in its namespace.
        let hides = |gap: &Gap, subject: &Ref| match (&gap.scope, subject.scope()) {
            (Scope::Namespace(namespace), Some(own)) => namespace == own,
            (Scope::Object(object), Some(_)) => object == subject,
            _ => report.doubts_about(subject).any(|doubt| doubt == gap),
        };
        report
            .facts
            .gaps
            .iter()
            .find(|gap| subjects.iter().any(|subject| hides(gap, subject)))
    }
}

fn writers_of<'a>(
    report: &'a Report,
    object: &Ref,
) -> impl Iterator<Item = &'a DiskUser> + use<'a> {
    let writers = report
        .disks_naming(object)
        .into_iter()
        .flat_map(|disk| &disk.writers);
    writers
        .filter(|writer| writer.is_of(object))
        .collect::<Vec<_>>()
        .into_iter()
}

/// Nomad's word that an allocation is over is no proof of that.
fn still_writing(report: &Report, allocations: &[Ref]) -> Option<Sentence> {
    allocations
        .iter()
        .find_map(|it| writers_of(report, it).next())
        .map(DiskUser::still_there)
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
            "a task is left": s.linger("a2", 5) => "waiting",
            "ended": s.end("a2", 5) => "met | Every allocation has ended",
            "lost": s.crash("n0", 5) => "met | Nobody saw allocation a2 of db on n0 stop | !Every allocation",
            "started again": s.end("a2", 5).job("db").stopped = false => "waiting | still lists db",
            "its namespace is unread": s.end("a2", 5).gap(Scope::Namespace("default".into()))
                => "waiting | cannot be read",
            "another is": s.end("a2", 5).gap(Scope::Namespace("other".into())) => "met",
            "it is unread": s.end("a2", 5).hide_spec("db") => "waiting",
            "another job is": s.end("a2", 5).hide_spec("nodes") => "met",
            "allocations are": s.hide(Source::Allocations) => "waiting",
            "evaluations are": s.end("a2", 5).hide(Source::Evaluations) => "met",
        );
        let gone = |stuck_on: &[Ref]| Goal::JobGone {
            job: job("db"),
            known: [alloc("a2")].into(),
            stuck_on: stuck_on.iter().cloned().collect(),
        };
        cases!(s = Scene::usual().end("a2", 5), s.progress(&gone(&[]));
            "listed": () => "waiting | still lists db",
            "gone": s.purge("db") => "settling | has no allocation left",
            "one runs on": s.signal("a2", 5).purge("db") => "waiting | 1 allocation left",
            "one came back": s.and("db", "n1").fail("a3", 1).purge("db") => "waiting | placed a new allocation, a3",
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
            "held": () => "waiting | still claimed by allocation a2 | !keeps trying",
            "refused": s.retry_release("db", &[6, 5, 4, 3]) => "waiting | keeps trying",
            "taken by the next": s.release("a2").and("db", "n1") => "met | Claim released",
            "the volume is gone": s.deregister("db") => "waiting",
            "unread": s.hide_claims("db") => "waiting",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::HoldersLetGo(vec![alloc("a2")]));
            "held": () => "waiting",
            "released under its task": s.release("a2") => "waiting | still in use by allocation a2",
            "released": s.exit("a2", 5).and("db", "n1") => "met",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::VolumeInUse { volume: volume("db"), jobs: vec![job("db")] });
            "running": () => "met | db is running on n0",
            "starting": s.set("a2", Run, Pending, 5) => "waiting",
            "by another job": s.release("a2").asker("web", "db").and("web", "n1") => "waiting",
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
        cases!(s = Scene::usual(), s.progress(&Goal::PluginsServe { plugins: vec![plugin()], node: node("n0") });
            "there": s.fail("a1", 5) => "met",
            "elsewhere": s.fail("a0", 5) => "waiting",
        );
        cases!(s = Scene::with_controller(), s.progress(&Goal::ControllerMoved { plugin: plugin(), from: node("n1"), elsewhere: 1 });
            "not yet": () => "waiting",
            "moved": s.and("controller", "n0") => "met | healthy on n0",
            "sick": s.and("controller", "n0").fail_probe(Role::Controller, "n0", 1) => "waiting",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::Eligible { node: node("n0"), eligible: false });
            "eligible": () => "waiting | n0 is eligible",
            "ineligible": s.close("n0") => "met | n0 is ineligible",
            "unread": s.hide(Source::Nodes) => "waiting",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::NotDraining(node("n0")));
            "draining": s.drain("n0", Drain::default()) => "waiting",
            "halted": () => "met",
        );
        cases!(s = Scene::usual().writer("web", "n1"), s.progress(&Goal::ConsumersLeft(node("n0")));
            "one runs": () => "waiting | a2 on n0 | !a0",
            "only system jobs": s.end("a2", 1) => "met",
        );
        cases!(s = Scene::usual(), s.progress(&Goal::NodeClear { node: node("n0"), excused: Default::default() });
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
