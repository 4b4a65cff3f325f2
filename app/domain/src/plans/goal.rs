//! What success means. An action succeeds when its effect is read back, never because Nomad answered 200.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{CLAIM_FACTS, drain_node};
use crate::facts::{Allocation, Gap, Scope, VolumeSpec};
use crate::report::{ClaimState, Phase};
use crate::{Ref, Report, Sentence, count};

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
        excused: drain_node::Excused,
    },
    PluginsStopped(Ref),
    JobsRunning(Vec<Ref>),
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    /// Says what is left.
    Waiting(Sentence),
    /// Met, but it must stay met for this long.
    Settling(SignedDuration, Sentence),
    /// Says what was seen.
    Met(Sentence),
}

impl Goal {
    pub fn progress(&self, report: &Report) -> Progress {
        use Progress::*;
        // An object that cannot be seen is not thereby gone.
        if let Some(gap) = report.facts.gaps.iter().find(|gap| self.rests_on(gap)) {
            return Waiting(gap.sentence());
        }
        let unless = |left: Option<Sentence>, met: Sentence| left.map_or(Met(met), Waiting);
        let unended = |chosen: &dyn Fn(&Allocation) -> bool| {
            let left: Vec<_> =
                report.facts.allocations.values().filter(|alloc| !alloc.client.has_ended() && chosen(alloc)).collect();
            let each = left.iter().map(|alloc| {
                let state = if alloc.is_wanted() { "not told to stop" } else { "told to stop" };
                say!("{} on {} ({}, {})", alloc.to_ref(), alloc.node_ref(), alloc.client.to_string(), state)
            });
            (!left.is_empty()).then(|| say!("{} left: {}.", count(left.len(), "allocation"), Sentence::list(each)))
        };
        let still_listed = |job: &Ref| {
            report.facts.jobs.get(&job.key()).map(|it| say!("Nomad still lists {} as {}.", job, &it.status))
        };
        let draining = |node: &Ref| {
            report.nodes.get(node).and_then(|it| it.drain.as_ref()).map(|_| say!("Nomad is still draining {}.", node))
        };
        match self {
            Self::JobStopped(job) => {
                let not_stopped =
                    still_listed(job).filter(|_| report.facts.jobs.get(&job.key()).is_some_and(|it| !it.stopped));
                unless(
                    not_stopped.or_else(|| unended(&|alloc| alloc.job == job.key())),
                    say!("Every allocation has ended."),
                )
            }
            Self::JobGone { job, known, stuck_on } => {
                let new = report
                    .facts
                    .allocations
                    .values()
                    .filter(|alloc| alloc.job == job.key() && !known.contains(&alloc.to_ref()));
                let came_back = new
                    .map(|alloc| say!("Nomad placed a new allocation, {} on {}.", alloc.to_ref(), alloc.node_ref()))
                    .next();
                let left =
                    [still_listed(job), came_back, unended(&|alloc| alloc.job == job.key())].into_iter().flatten();
                let gone = if stuck_on.is_empty() {
                    say!("The job is gone, and has no allocation left.")
                } else {
                    let nodes = Sentence::list(Ref::by_name(stuck_on));
                    say!("The job is gone from Nomad. Its stuck tasks may still run on {}.", nodes)
                };
                left.reduce(|so_far, more| so_far.then(" ").then(more)).map_or(Settling(PURGE_SETTLES, gone), Waiting)
            }
            Self::JobAbsent(job) => unless(still_listed(job), say!("It is gone.")),
            Self::PluginListed(plugin) => unless(
                (!report.facts.plugins.contains_key(&plugin.id)).then(|| say!("Nomad does not list its plugin.")),
                say!("Submitted."),
            ),
            Self::PluginsServe { plugins, node } => {
                let missing = plugins.iter().find(|it| report.plugins.get(it).is_none_or(|it| !it.nodes.serves(node)));
                unless(
                    missing.map(|plugin| say!("{} has no healthy instance on {} yet.", plugin, node)),
                    say!("Healthy on {}: {}.", node, Sentence::list(plugins)),
                )
            }
            Self::HoldersLetGo(holders) => {
                let left = report.claims().find(|(_, claim)| holders.contains(&claim.allocation));
                unless(left.map(|(volume, claim)| volume.still_claimed_by(claim)), say!("Released."))
            }
            Self::VolumeRegistered(spec) => match report.facts.volumes.get(&spec.key) {
                None => Waiting(say!("Nomad does not list the volume.")),
                Some(volume) if volume.spec.equals_as_registered(&spec.masked()) => Met(say!("Registered.")),
                Some(_) => Waiting(say!("Nomad lists the volume with another spec than the one that was sent.")),
            },
            Self::VolumeAbsent(volume) => {
                unless(report.volumes.get(volume).map(|_| say!("Nomad still lists {}.", volume)), say!("It is gone."))
            }
            Self::ClaimsGone { volume, holders } => {
                let Some(volume) = report.volumes.get(volume) else {
                    return Waiting(say!("The volume itself is gone."));
                };
                let left = volume.claims.iter().find(|claim| holders.contains(&claim.allocation));
                let retrying = if volume.release_failing_since.is_some() {
                    " Nomad keeps trying, and the plugin keeps refusing."
                } else {
                    ""
                };
                let released = if holders.len() == 1 { "Claim released." } else { "Claims released." };
                unless(
                    left.map(|claim| say!("It is still claimed by {}.{}", claim.holder(), retrying)),
                    released.into(),
                )
            }
            Self::VolumeInUse { volume, jobs } => {
                let claims = report.volumes.get(volume).into_iter().flat_map(|volume| &volume.claims);
                let mut holders = claims
                    .filter(|claim| claim.state == ClaimState::Live)
                    .filter_map(|claim| report.allocations.get(&claim.allocation));
                match holders.find(|alloc| alloc.phase == Phase::Running && jobs.contains(&alloc.job)) {
                    Some(alloc) => {
                        Met(say!("{} is running on {}, as allocation {}.", &alloc.job, &alloc.node, &alloc.this))
                    }
                    None => Waiting(say!("{} has not started yet.", Sentence::list(jobs))),
                }
            }
            Self::Eligible { node, eligible } => {
                let state = |eligible| say!("{} is {}.", node, if eligible { "eligible" } else { "ineligible" });
                let now = report.nodes.get(node).is_some_and(|it| it.eligible);
                if now == *eligible { Met(state(now)) } else { Waiting(state(now)) }
            }
            Self::NotDraining(node) => {
                unless(draining(node), say!("The drain is halted, and {} stays ineligible.", node))
            }
            Self::ControllerMoved { plugin, from, elsewhere } => {
                let others = report
                    .plugins
                    .get(plugin)
                    .map(|plugin| drain_node::other_controllers(report, plugin, from))
                    .unwrap_or_default();
                let waiting =
                    (others.len() < *elsewhere).then(|| say!("No new controller of {} is healthy yet.", plugin));
                unless(waiting, say!("It is healthy on {}.", Sentence::list(others)))
            }
            Self::AllocationsEnded(allocs) => {
                unless(unended(&|alloc| allocs.contains(&alloc.to_ref())), say!("It has ended."))
            }
            // Not "the drain is complete": Nomad never completes one whose last allocation an earlier drain had stopped.
            Self::ConsumersLeft(node) => unless(
                unended(&|alloc| alloc.node == node.id && !alloc.job_kind.runs_per_node()),
                say!("They have ended."),
            ),
            Self::NodeClear { node, excused } => {
                let Some(node) = report.nodes.get(node) else { return Waiting(say!("The node is gone.")) };
                unless(
                    drain_node::still_needed(report, node, excused),
                    say!("No claim is left, and every volume is unmounted."),
                )
            }
            Self::PluginsStopped(node) => unless(
                unended(&|alloc| alloc.node == node.id).or_else(|| draining(node)),
                say!("{} runs no plugin and holds no claim.", node),
            ),
            Self::JobsRunning(jobs) => {
                let short: Vec<_> = report
                    .jobs
                    .pick(jobs)
                    .into_iter()
                    .filter(|job| job.running < job.wanted)
                    .map(|job| &job.this)
                    .collect();
                unless(
                    (!short.is_empty()).then(|| say!("{} has not started yet.", Sentence::list(short))),
                    say!("Running again: {}.", Sentence::list(jobs)),
                )
            }
        }
    }

    fn rests_on(&self, gap: &Gap) -> bool {
        let subject = match self {
            Self::JobStopped(it) | Self::JobGone { job: it, .. } | Self::JobAbsent(it) | Self::VolumeAbsent(it) => {
                Some(it)
            }
            Self::ClaimsGone { volume, .. } => Some(volume),
            _ => None,
        };
        match (&gap.scope, subject) {
            (Scope::Namespace(namespace), Some(subject)) => subject.namespace.as_ref() == Some(namespace),
            (Scope::Object(object), Some(subject)) => object == subject,
            _ => CLAIM_FACTS.iter().any(|source| gap.scope.touches(*source)),
        }
    }
}
