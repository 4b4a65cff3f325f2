//! Joins that several derivations need, made once so that deriving stays linear in the cluster's size.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;

use crate::Key;
use crate::clock::Clock;
use crate::facts::{Allocation, ClientStatus, Evaluation, Facts, Group, Job, JobKind, Node};

pub(crate) struct Index<'a> {
    pub facts: &'a Facts,
    pub clock: &'a Clock<'a>,
    /// Oldest first.
    pub allocations_by_job: BTreeMap<&'a Key, Vec<&'a Allocation>>,
    evaluations_by_job: BTreeMap<&'a Key, Vec<&'a Evaluation>>,
    allocations: HashMap<&'a str, &'a Allocation>,
    nodes: HashMap<&'a str, &'a Node>,
    replaced: HashSet<&'a str>,
    predecessors: HashMap<&'a str, &'a Allocation>,
}

/// An allocation that was told to stop, and has not.
pub(crate) struct Stop {
    pub since: Timestamp,
    pub stuck: bool,
}

impl<'a> Index<'a> {
    pub fn new(facts: &'a Facts, clock: &'a Clock<'a>) -> Self {
        let mut by_job = HashMap::<_, Vec<&Allocation>>::new();
        facts.allocations.values().for_each(|alloc| by_job.entry(&alloc.job).or_default().push(alloc));
        let mut predecessors = HashMap::new();
        for of_job in by_job.values_mut() {
            of_job.sort_by_key(|alloc| alloc.create_index);
            let mut latest = HashMap::with_capacity(of_job.len());
            for alloc in of_job.iter().copied() {
                predecessors.extend(latest.insert(alloc.slot(), alloc).map(|earlier| (&*alloc.id, earlier)));
            }
        }
        let allocations_by_job = by_job.into_iter().collect();
        let mut evaluations_by_job = BTreeMap::<_, Vec<_>>::new();
        for evaluation in facts.evaluations.values() {
            evaluations_by_job.entry(&evaluation.job).or_default().push(&**evaluation);
        }
        let replaced = predecessors.values().map(|earlier| &*earlier.id).collect();
        let allocations = facts.allocations.iter().map(|(id, alloc)| (&**id, &**alloc)).collect();
        let nodes = facts.nodes.iter().map(|(id, node)| (&**id, &**node)).collect();
        Self { facts, clock, allocations, nodes, allocations_by_job, evaluations_by_job, replaced, predecessors }
    }

    pub fn allocation(&self, id: &str) -> Option<&'a Allocation> {
        self.allocations.get(id).copied()
    }

    pub fn node(&self, id: &str) -> Option<&'a Node> {
        self.nodes.get(id).copied()
    }

    pub fn node_is_ready(&self, id: &str) -> bool {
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
        self.replaced.contains(&*alloc.id)
    }

    /// The allocation, then the one that it replaced, and so on.
    pub fn attempts<'b>(&'b self, alloc: &'b Allocation) -> impl Iterator<Item = &'b Allocation> {
        std::iter::successors(Some(alloc), |later| self.predecessors.get(&*later.id).copied())
    }

    /// The job that the allocation belongs to, unless that was purged and its ID used again.
    pub fn job_of(&self, alloc: &Allocation) -> Option<&'a Job> {
        self.facts.jobs.get(&alloc.job).map(|job| &**job).filter(|job| job.create_index <= alloc.create_index)
    }

    /// Whether Nomad still means it to run. A failed allocation stays desired `run` even after its job stops.
    pub fn is_owed(&self, alloc: &Allocation) -> bool {
        let drained = || self.node(&alloc.node).is_some_and(|node| node.is_drained());
        let abandoned = |job: &Job| {
            !job.has_version(alloc.job_version)
                || self.is_replaced(alloc)
                || alloc.job_kind.runs_per_node() && drained()
        };
        alloc.is_wanted()
            && self.job_of(alloc).is_some_and(|job| job.wants_to_run() && !(alloc.client.has_ended() && abandoned(job)))
    }

    /// How many allocations of the group should be running.
    pub fn wanted(&self, job: &Job, group: &Group) -> usize {
        if !job.wants_to_run() {
            return 0;
        }
        let of_group = self.allocations_of(&job.key).iter().filter(|alloc| alloc.group_name == group.name);
        let batch = matches!(job.kind, JobKind::Batch | JobKind::Sysbatch);
        let finished = |alloc: &Allocation| batch && alloc.client == ClientStatus::Complete;
        if job.kind.runs_per_node() {
            job.queued_in(group) + of_group.filter(|alloc| self.is_owed(alloc) && !finished(alloc)).count()
        } else {
            group.count.saturating_sub(of_group.filter(|alloc| finished(alloc) && self.is_owed(alloc)).count())
        }
    }

    pub fn ended_at(&self, alloc: &Allocation) -> Option<Timestamp> {
        // A lost allocation has no last event, and its modify time keeps moving after the loss.
        let by_its_client = alloc.events.last().map(|event| event.at).filter(|_| alloc.client.has_exited());
        let since = || self.clock.since(format!("ended/{}", alloc.id), Some(alloc.modified_at));
        alloc.client.has_ended().then(|| by_its_client.unwrap_or_else(since))
    }

    pub fn stop(&self, alloc: &Allocation) -> Option<Stop> {
        if alloc.is_wanted() || alloc.client.has_ended() {
            return None;
        }
        let signalled = alloc.last_event("Killing").map_or(alloc.modified_at, |event| event.at);
        let since = self.clock.since(format!("stopping/{}", alloc.id), Some(signalled));
        // Without the spec there is no telling how long a clean stop may take.
        let allowed =
            alloc.group.as_ref().and_then(|group| group.stop_time).map(|it| it.saturating_add(self.clock.grace));
        Some(Stop { since, stuck: allowed.is_some_and(|allowed| self.clock.has_passed(since, allowed)) })
    }

    /// When it last changed in a way that matters.
    pub fn changed_at(&self, alloc: &Allocation) -> Timestamp {
        let last_event = || alloc.events.last().map_or(alloc.created_at, |event| event.at);
        self.ended_at(alloc).or_else(|| self.stop(alloc).map(|stop| stop.since)).unwrap_or_else(last_event)
    }
}
