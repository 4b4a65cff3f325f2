//! Joins that several derivations need, made once so that deriving stays linear in the cluster's size.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::hosts::Hosts;
use crate::clock::Clock;
use crate::facts::{
    Allocation, ClientStatus, Evaluation, Facts, Group, Job, Node, NodeStatus, Scope, Source,
};
use crate::names::{AllocationId, Key, Name, NodeId};
use crate::table::{HashMap, HashSet};

/// A task that ran for this long had recovered, so its next failure is new trouble.
const RECOVERED: SignedDuration = SignedDuration::from_mins(2);

pub(crate) struct Index<'a> {
    pub facts: &'a Facts,
    pub clock: &'a Clock<'a>,
    pub hosts: Hosts<'a>,
    /// Oldest first.
    pub allocations_by_job: BTreeMap<&'a Key, Vec<&'a Allocation>>,
    evaluations_by_job: BTreeMap<&'a Key, Vec<&'a Evaluation>>,
    allocations: HashMap<&'a AllocationId, &'a Allocation>,
    nodes: HashMap<&'a NodeId, &'a Node>,
    replaced: HashSet<&'a AllocationId>,
    predecessors: HashMap<&'a AllocationId, &'a Allocation>,
    /// Batch jobs that Nomad has closed, though they never got their volumes.
    unfinished: HashSet<&'a Key>,
    /// Each run of a template, with the one before it.
    earlier_runs: HashMap<&'a Key, &'a Job>,
    gaps: BTreeSet<&'a Scope>,
    by_node: OnceCell<HashMap<NodeId, Vec<Arc<Allocation>>>>,
    /// Each create index, with the first time at which an allocation of that or a later one was placed.
    placed: OnceCell<Vec<(u64, Timestamp)>>,
}

/// An allocation that was told to stop, or has failed, and still has a task.
pub(crate) struct Stop {
    pub since: Timestamp,
    pub stuck: bool,
}

impl<'a> Index<'a> {
    pub fn new(facts: &'a Facts, clock: &'a Clock<'a>) -> Self {
        let mut by_job = HashMap::<_, Vec<&Allocation>>::default();
        facts
            .allocations
            .values()
            .for_each(|alloc| by_job.entry(&alloc.job).or_default().push(alloc));
        let mut predecessors = HashMap::default();
        for of_job in by_job.values_mut() {
            of_job.sort_by_key(|alloc| alloc.create_index);
            let mut latest = HashMap::with_capacity_and_hasher(of_job.len(), Default::default());
            for alloc in of_job.iter().copied() {
                predecessors.extend(
                    latest
                        .insert(alloc.slot(), alloc)
                        .map(|earlier| (&alloc.id, earlier)),
                );
            }
        }
        let allocations_by_job = by_job.into_iter().collect();
        let mut evaluations_by_job = BTreeMap::<_, Vec<_>>::new();
        for evaluation in facts.evaluations.values() {
            evaluations_by_job
                .entry(&evaluation.job)
                .or_default()
                .push(&**evaluation);
        }
        let replaced = predecessors.values().map(|earlier| &earlier.id).collect();
        let allocations = facts
            .allocations
            .iter()
            .map(|(id, alloc)| (id, &**alloc))
            .collect();
        let nodes = facts.nodes.iter().map(|(id, node)| (id, &**node)).collect();
        let (unfinished, earlier_runs, by_node, placed) = Default::default();
        Self {
            hosts: Hosts::new(facts, clock),
            gaps: facts.gaps.iter().map(|gap| &gap.scope).collect(),
            by_node,
            placed,
            facts,
            clock,
            allocations,
            nodes,
            allocations_by_job,
            evaluations_by_job,
            replaced,
            predecessors,
            unfinished,
            earlier_runs,
        }
        .with_runs()
    }

    /// Only the last of a template's finished runs counts, and not once a later one has got its volumes.
    fn with_runs(mut self) -> Self {
        let mut families = HashMap::<_, Vec<&Job>>::default();
        for job in self
            .facts
            .jobs
            .values()
            .filter(|job| job.kind.is_batch() && !job.template && !job.groups().is_empty())
        {
            families.entry(job.family()).or_default().push(job);
        }
        for runs in families.values_mut() {
            runs.sort_by_key(|job| job.create_index);
            self.earlier_runs
                .extend(runs.windows(2).map(|pair| (&pair[1].key, pair[0])));
            let has_mounted = |job: &Job| {
                self.allocations_of(&job.key)
                    .iter()
                    .any(|it| it.got_its_volumes())
            };
            let last = runs
                .iter()
                .rfind(|job| !job.wants_to_run() || has_mounted(job));
            let missed = last
                .filter(|job| !job.wants_to_run() && !job.stopped && self.missed_its_volumes(job));
            self.unfinished.extend(missed.map(|job| &job.key));
        }
        self
    }

    fn missed_its_volumes(&self, job: &Job) -> bool {
        let current: Vec<_> = self
            .allocations_of(&job.key)
            .iter()
            .filter(|it| job.has_version(it.job_version))
            .collect();
        current
            .iter()
            .any(|alloc| alloc.mount_failure().is_some() && !self.is_replaced(alloc))
            || current.is_empty() && job.groups().iter().any(|group| self.is_refused(job, group))
    }

    /// Whether the scheduler's last word was that the group cannot have its volumes.
    fn is_refused(&self, job: &Job, group: &Group) -> bool {
        let failure = self
            .evaluation_of(&job.key)
            .and_then(|it| it.failures.get(&group.name));
        failure.is_some_and(|it| !it.csi_reasons.is_empty())
    }

    /// Whether it should run, or should have.
    pub fn is_due(&self, job: &Job) -> bool {
        job.wants_to_run() || self.unfinished.contains(&job.key)
    }

    /// The job, then the run of its template before it, and so on.
    pub fn runs(&self, job: &'a Job) -> impl Iterator<Item = &'a Job> {
        std::iter::successors(Some(job), |later| {
            self.earlier_runs.get(&later.key).copied()
        })
    }

    pub fn allocation(&self, id: impl Into<AllocationId>) -> Option<&'a Allocation> {
        self.allocations.get(&id.into()).copied()
    }

    pub fn node(&self, id: impl Into<NodeId>) -> Option<&'a Node> {
        self.nodes.get(&id.into()).copied()
    }

    pub fn node_is_ready(&self, id: impl Into<NodeId>) -> bool {
        self.node(id).is_some_and(Node::is_ready)
    }

    pub fn allocations_of(&self, job: &Key) -> &[&'a Allocation] {
        self.allocations_by_job.get(job).map_or(&[], Vec::as_slice)
    }

    /// The job's blocked evaluation, or else its latest.
    pub fn evaluation_of(&self, job: &Key) -> Option<&'a Evaluation> {
        self.evaluations_by_job
            .get(job)?
            .iter()
            .max_by_key(|evaluation| (evaluation.blocked, evaluation.created_at))
            .copied()
    }

    /// Whether a later allocation has taken its place.
    pub fn is_replaced(&self, alloc: &Allocation) -> bool {
        self.replaced.contains(&alloc.id)
    }

    /// The allocation, then the one that it replaced, and so on.
    pub fn attempts<'b>(&'b self, alloc: &'b Allocation) -> impl Iterator<Item = &'b Allocation> {
        std::iter::successors(Some(alloc), |later| {
            self.predecessors.get(&later.id).copied()
        })
    }

    /// The job that the allocation belongs to, unless that was purged and its ID used again.
    pub fn job_of(&self, alloc: &Allocation) -> Option<&'a Job> {
        self.facts
            .jobs
            .get(&alloc.job)
            .map(|job| &**job)
            .filter(|job| job.create_index <= alloc.create_index)
    }

    /// Whether Nomad still means it to run. A failed allocation stays desired `run` even after its job stops.
    pub fn is_owed(&self, alloc: &Allocation) -> bool {
        let has_left = || {
            self.node(&alloc.node)
                .is_some_and(|node| node.is_drained() || node.status == NodeStatus::Down)
        };
        let abandoned = |job: &Job| {
            !job.has_version(alloc.job_version)
                || self.is_replaced(alloc)
                || alloc.job_kind.runs_per_node() && has_left()
        };
        alloc.is_wanted()
            && self.job_of(alloc).is_some_and(|job| {
                self.is_due(job) && !(alloc.client.is_terminal() && abandoned(job))
            })
    }

    /// A node's events name no namespace, so they may be about another volume of that ID that it was asked for.
    pub fn has_namesake_on(&self, volume: &Key, node: &NodeId) -> bool {
        let by_node = self.by_node.get_or_init(|| {
            let mut by_node = HashMap::<_, Vec<_>>::default();
            self.facts
                .allocations
                .values()
                .for_each(|it| by_node.entry(it.node.clone()).or_default().push(it.clone()));
            by_node
        });
        let mut there = by_node
            .get(node)
            .into_iter()
            .flatten()
            .filter(|it| it.job.namespace != volume.namespace);
        there.any(|alloc| alloc.volumes().any(|(key, _)| key.id == volume.id))
    }

    /// A time by which Nomad had written all up to that index.
    pub fn first_placed_after(&self, index: u64) -> Option<Timestamp> {
        let placed = self.placed.get_or_init(|| {
            let mut placed: Vec<_> = self
                .facts
                .allocations
                .values()
                .map(|it| (it.create_index, it.created_at))
                .collect();
            placed.sort_unstable();
            placed.iter_mut().rfold(Timestamp::MAX, |later, (_, at)| {
                *at = later.min(*at);
                *at
            });
            placed
        });
        placed
            .get(placed.partition_point(|(created, _)| *created <= index))
            .map(|(_, at)| *at)
    }

    // These answer as their namesakes in `Facts` do. An archive can have a gap for every volume, and every row asks.
    pub fn has_gap(&self, scope: &Scope) -> bool {
        self.gaps.contains(scope)
    }

    pub fn lacks(&self, sources: &[Source]) -> bool {
        sources
            .iter()
            .any(|source| self.has_gap(&Scope::List(*source)))
    }

    pub fn is_blind_to(&self, namespace: &Name) -> bool {
        self.has_gap(&Scope::Namespace(namespace.clone()))
    }

    pub fn is_from_archive(&self) -> bool {
        self.has_gap(&Scope::Archive)
    }

    /// How many allocations of the group should be running.
    pub fn wanted(&self, job: &Job, group: &Group) -> usize {
        if !self.is_due(job) {
            return 0;
        }
        let of_group = self
            .allocations_of(&job.key)
            .iter()
            .filter(|alloc| alloc.group_name == group.name);
        let batch = job.kind.is_batch();
        let finished = |alloc: &Allocation| batch && alloc.client == ClientStatus::Complete;
        if job.kind.runs_per_node() {
            let owed: Vec<_> = of_group.filter(|alloc| self.is_owed(alloc)).collect();
            // Nomad counts no node that it has ruled out, so a job that is refused everywhere seems to want nothing.
            let at_least = usize::from(owed.is_empty() && self.is_refused(job, group));
            at_least
                .max(job.queued_in(group) + owed.iter().filter(|alloc| !finished(alloc)).count())
        } else {
            group.count.saturating_sub(
                of_group
                    .filter(|alloc| finished(alloc) && self.is_owed(alloc))
                    .count(),
            )
        }
    }

    pub fn ended_at(&self, alloc: &Allocation) -> Option<Timestamp> {
        // A lost allocation has no last event, and its modify time keeps moving after the loss.
        let by_its_client = alloc
            .events
            .last()
            .map(|event| alloc.bounded(event.at))
            .filter(|_| alloc.has_exited());
        let since = || {
            self.clock
                .since(format!("ended/{}", alloc.id), Some(alloc.modified_at))
        };
        // Nomad never marks lost what it already counts as over.
        let is_lost = || {
            alloc.lingers()
                && self
                    .node(&alloc.node)
                    .is_none_or(|node| node.status == NodeStatus::Down)
        };
        (alloc.has_ended() || is_lost()).then(|| by_its_client.unwrap_or_else(since))
    }

    pub fn stop(&self, alloc: &Allocation) -> Option<Stop> {
        if alloc.is_wanted() && !alloc.lingers() || alloc.has_ended() {
            return None;
        }
        let signalled = alloc
            .last_event("Killing")
            .map_or(alloc.modified_at, |event| alloc.bounded(event.at));
        let since = self
            .clock
            .since(format!("stopping/{}", alloc.id), Some(signalled));
        // Without the spec there is no telling how long a clean stop may take.
        let allowed = alloc
            .group
            .as_ref()
            .and_then(|group| group.stop_time)
            .map(|it| it.saturating_add(self.clock.grace));
        Some(Stop {
            since,
            stuck: allowed.is_some_and(|allowed| self.clock.has_passed(since, allowed)),
        })
    }

    /// The first of the failures that it and the attempts before it have not recovered from.
    pub fn failing_since(&self, alloc: &Allocation) -> Option<Timestamp> {
        let attempts = self
            .attempts(alloc)
            .take_while(|it| it.id == alloc.id || it.client == ClientStatus::Failed);
        let (mut since, mut came_up) = (None, true);
        // The events are read backwards, so this is whether the plugin passed its probe after the one at hand.
        let mut has_recovered = false;
        for (at, event) in attempts.flat_map(|it| {
            it.events
                .iter()
                .rev()
                .map(|event| (it.bounded(event.at), event))
        }) {
            if has_recovered && event.kind == "Plugin became unhealthy" {
                return since;
            }
            has_recovered = event.kind == "Plugin became healthy";
            since = event.is_failure().then_some(at).or(since);
            match &*event.kind {
                // However long a plugin ran, it had not recovered if its health timeout ended that run.
                "Plugin became unhealthy" => came_up = false,
                "Started"
                    if came_up
                        && since.unwrap_or(self.clock.now).duration_since(at) >= RECOVERED =>
                {
                    return since;
                }
                "Started" | "Plugin became healthy" => came_up = true,
                _ => {}
            }
        }
        // Nomad keeps a task's last ten events. A loop that fills them has no known start, so a first look counts it as old.
        let starts = alloc
            .events
            .iter()
            .filter(|event| event.kind == "Started")
            .count();
        let assumed = self
            .clock
            .assumed_start()
            .filter(|_| starts > 1 && alloc.last_event("Received").is_none());
        since.map(|since| assumed.map_or(since, |old| old.min(since)))
    }

    /// When it last changed in a way that matters.
    pub fn changed_at(&self, alloc: &Allocation) -> Timestamp {
        let last_event = || {
            alloc
                .events
                .last()
                .map_or(alloc.created_at, |event| event.at)
        };
        self.ended_at(alloc)
            .or_else(|| self.stop(alloc).map(|stop| stop.since))
            .unwrap_or_else(last_event)
    }
}
