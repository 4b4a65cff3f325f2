//! Indexes of the facts that are built once for each report, so that deriving it stays linear in
//! the cluster's size, and the questions that they answer.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::hosts::Hosts;
use crate::clock::Clock;
use crate::facts::{
    Allocation, ClientStatus, Evaluation, Facts, Group, Host, HostVolume, Job, Node, NodeStatus,
    Scope, Source,
};
use crate::memory::{DataCopy, LostWriter};
use crate::names::{AllocationId, Key, Name, NodeId, Ref};
use crate::table::{HashMap, HashSet};

/// A task that ran for this long had recovered, so its next failure is new trouble.
const RECOVERED: SignedDuration = SignedDuration::from_mins(2);

pub(crate) struct Index<'a> {
    pub facts: &'a Facts,
    pub clock: &'a Clock<'a>,
    pub hosts: Hosts<'a>,
    /// Each job's allocations, oldest first.
    pub allocations_by_job: BTreeMap<&'a Key, Vec<&'a Allocation>>,
    evaluations_by_job: BTreeMap<&'a Key, Vec<&'a Evaluation>>,
    allocations: HashMap<&'a AllocationId, &'a Allocation>,
    nodes: HashMap<&'a NodeId, &'a Node>,
    replaced: HashSet<&'a AllocationId>,
    /// For each allocation, the allocation that it replaced.
    predecessors: HashMap<&'a AllocationId, &'a Allocation>,
    /// Batch jobs that Nomad has closed, though they never got their volumes.
    unfinished: HashSet<&'a Key>,
    /// For each run of a periodic or parameterized job, the run before it.
    earlier_runs: HashMap<&'a Key, &'a Job>,
    gaps: BTreeSet<&'a Scope>,
    /// The dynamic host volumes that no node offers, by their node and name.
    unoffered: HashMap<(&'a NodeId, &'a str), HostVolume<'a>>,
    by_node: OnceCell<HashMap<NodeId, Vec<Arc<Allocation>>>>,
    /// Each allocation's create index, with the earliest time at which an allocation of that or a
    /// later index was placed.
    placed: OnceCell<Vec<(u64, Timestamp)>>,
}

/// The stop of an allocation that was told to stop, or has failed, and still has a task.
pub(crate) struct Stop {
    pub since: Timestamp,
    pub stuck: bool,
}

impl<'a> Index<'a> {
    pub fn new(facts: &'a Facts, clock: &'a Clock<'a>) -> Self {
        let allocations_by_job = allocations_by_job(facts);
        let predecessors = predecessors(&allocations_by_job);
        let mut evaluations_by_job = BTreeMap::<_, Vec<&Evaluation>>::new();
        for evaluation in facts.evaluations.values() {
            evaluations_by_job
                .entry(&evaluation.job)
                .or_default()
                .push(evaluation);
        }
        let mut index = Self {
            facts,
            clock,
            hosts: Hosts::new(facts, clock),
            allocations_by_job,
            evaluations_by_job,
            allocations: facts
                .allocations
                .iter()
                .map(|(id, it)| (id, &**it))
                .collect(),
            nodes: facts.nodes.iter().map(|(id, it)| (id, &**it)).collect(),
            replaced: predecessors.values().map(|earlier| &earlier.id).collect(),
            predecessors,
            unfinished: HashSet::default(),
            earlier_runs: HashMap::default(),
            gaps: facts.gaps.iter().map(|gap| &gap.scope).collect(),
            unoffered: facts
                .unoffered_volumes()
                .map(|it| ((it.node, it.name.as_str()), it))
                .collect(),
            by_node: OnceCell::new(),
            placed: OnceCell::new(),
        };
        index.add_batch_runs();
        index
    }

    /// Links each run of a batch job to the run before it, and finds the runs that never got their
    /// volumes. Only the last finished run of a job counts, and not once a later run has got its
    /// volumes.
    fn add_batch_runs(&mut self) {
        let mut runs_by_parent = HashMap::<_, Vec<&Job>>::default();
        for job in self.facts.jobs.values() {
            if job.kind.is_batch() && !job.template && !job.groups().is_empty() {
                runs_by_parent.entry(job.family()).or_default().push(job);
            }
        }
        for runs in runs_by_parent.values_mut() {
            runs.sort_by_key(|job| job.create_index);
            for pair in runs.windows(2) {
                self.earlier_runs.insert(&pair[1].key, pair[0]);
            }
            let last = runs
                .iter()
                .rfind(|job| !job.wants_to_run() || self.has_mounted(job));
            if let Some(job) = last
                && !job.wants_to_run()
                && !job.stopped
                && self.missed_its_volumes(job)
            {
                self.unfinished.insert(&job.key);
            }
        }
    }

    fn has_mounted(&self, job: &Job) -> bool {
        self.allocations_of(&job.key)
            .iter()
            .any(|alloc| alloc.got_its_volumes())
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

    /// Whether the job's latest evaluation says that the group cannot have its volumes.
    fn is_refused(&self, job: &Job, group: &Group) -> bool {
        let failure = self
            .evaluation_of(&job.key)
            .and_then(|it| it.failures.get(&group.name));
        // A system job is refused for a host volume on every node that is not meant to run it.
        failure.is_some_and(|it| {
            !it.csi_reasons.is_empty() || it.lacks_host_volume && !job.kind.runs_per_node()
        })
    }

    /// Whether the job should run, or is a batch job that should have run and never got its
    /// volumes.
    pub fn is_due(&self, job: &Job) -> bool {
        job.wants_to_run() || self.unfinished.contains(&job.key)
    }

    /// The job, then the earlier runs of the same periodic or parameterized job, newest first.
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

    /// Whether the copy was a dynamic volume that neither its node nor Nomad has any more. A node
    /// that is up stops offering one only when it is deleted.
    pub(crate) fn is_deleted(&self, copy: &DataCopy) -> bool {
        let Some(node) = self.node(&copy.node).filter(|node| node.is_ready()) else {
            return false;
        };
        let (id, name) = (&copy.volume.id, &copy.volume.name);
        let offered_id = node.host_volume(name).and_then(|it| it.id.as_ref());
        copy.is_dynamic
            && offered_id != Some(id)
            && !self.facts.dynamic_volumes.contains_key(id)
            && !self.lacks(&[Source::HostVolumes])
    }

    /// The host volume of that name on the node. Nomad's record still tells of a dynamic volume
    /// whose node is gone.
    pub(super) fn host_volume(&self, node: &NodeId, name: &str) -> Option<HostVolume<'a>> {
        let offered = self
            .node(node)
            .and_then(|node| self.facts.host_volume_on(node, name));
        let unoffered: &HashMap<(&NodeId, &str), HostVolume<'a>> = &self.unoffered;
        offered.or_else(|| unoffered.get(&(node, name)).copied())
    }

    /// The names of the host volumes that the allocation asks for, and that its node is known not to
    /// have. Nomad lets a `per_alloc` volume be deleted under its task.
    pub(crate) fn missing_host_volumes(&self, alloc: &Allocation) -> Vec<Name> {
        let mut names: Vec<_> = alloc.host_volumes().map(|(name, _)| name).collect();
        names.retain(|name| self.host_volume(&alloc.node, name).is_none());
        if names.is_empty()
            || !self.node_is_ready(&alloc.node)
            || self.facts.is_from_archive()
            || self.gaps.contains(&Scope::Object(alloc.node_ref()))
        {
            return Vec::new();
        }
        names
    }

    /// The node by its name, or by the start of its ID once Nomad has forgotten it.
    pub(super) fn node_ref(&self, id: &NodeId) -> Ref {
        self.node(id)
            .map_or_else(|| Ref::node(id, ""), Node::to_ref)
    }

    pub(super) fn address_of(&self, node: impl Into<NodeId>) -> Option<String> {
        self.node(node)?.address.clone()
    }

    /// The latest report of the probe on the writer's node, however old it is.
    pub(super) fn host_of(&self, writer: &LostWriter) -> Option<&'a Host> {
        self.hosts.get(writer.writer.node.as_ref()?)
    }

    pub(super) fn is_node_in_contact(&self, writer: &LostWriter) -> bool {
        writer
            .writer
            .node
            .as_ref()
            .is_some_and(|node| self.node_is_ready(node))
    }

    /// Whether Nomad still means the writer to run, so that it may start again by itself.
    pub(super) fn wants_writer_to_run(&self, writer: &LostWriter) -> bool {
        self.allocation(&writer.writer.allocation)
            .is_some_and(|alloc| alloc.is_wanted() && !alloc.client.is_terminal())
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

    /// Whether Nomad still means the allocation to run. Its desired status is not enough, because a
    /// failed allocation stays desired `run` even after its job stops.
    pub fn should_be_running(&self, alloc: &Allocation) -> bool {
        if !alloc.is_wanted() {
            return false;
        }
        let Some(job) = self.job_of(alloc) else {
            return false;
        };
        self.is_due(job) && !(alloc.client.is_terminal() && self.is_superseded(job, alloc))
    }

    /// Whether the job has moved on from the allocation: to a new version, to a replacement, or,
    /// for a system job, off a node that is drained or down.
    fn is_superseded(&self, job: &Job, alloc: &Allocation) -> bool {
        if !job.has_version(alloc.job_version) || self.is_replaced(alloc) {
            return true;
        }
        alloc.job_kind.runs_per_node()
            && self
                .node(&alloc.node)
                .is_some_and(|node| node.is_drained() || node.status == NodeStatus::Down)
    }

    /// Whether an allocation on the node asks for a volume of the same ID in another namespace. A
    /// node's events name no namespace, so they may be about that volume.
    pub fn has_namesake_on(&self, volume: &Key, node: &NodeId) -> bool {
        let by_node = self.by_node.get_or_init(|| {
            let mut by_node = HashMap::<_, Vec<_>>::default();
            for alloc in self.facts.allocations.values() {
                by_node
                    .entry(alloc.node.clone())
                    .or_default()
                    .push(alloc.clone());
            }
            by_node
        });
        let Some(allocations) = by_node.get(node) else {
            return false;
        };
        allocations.iter().any(|alloc| {
            alloc.job.namespace != volume.namespace
                && alloc.volumes().any(|(key, _)| key.id == volume.id)
        })
    }

    /// A time by which Nomad had made every write up to that Raft index.
    pub fn first_placed_after(&self, index: u64) -> Option<Timestamp> {
        let placed = self.placed.get_or_init(|| {
            let mut placed: Vec<_> = self
                .facts
                .allocations
                .values()
                .map(|it| (it.create_index, it.created_at))
                .collect();
            placed.sort_unstable();
            let mut earliest = Timestamp::MAX;
            for (_, at) in placed.iter_mut().rev() {
                earliest = earliest.min(*at);
                *at = earliest;
            }
            placed
        });
        placed
            .get(placed.partition_point(|(created, _)| *created <= index))
            .map(|(_, at)| *at)
    }

    // The next four answer as the methods of the same names in `Facts` do, but without a scan. An
    // archive can have a gap for every volume, and every row asks.
    pub fn has_gap(&self, scope: &Scope) -> bool {
        self.gaps.contains(scope)
    }

    pub fn lacks(&self, sources: &[Source]) -> bool {
        sources
            .iter()
            .any(|source| self.has_gap(&Scope::List(*source)))
    }

    pub fn cannot_read_namespace(&self, namespace: &Name) -> bool {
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
            let owed: Vec<_> = of_group
                .filter(|alloc| self.should_be_running(alloc))
                .collect();
            // Nomad counts no node that it has ruled out, so a job that is refused everywhere seems
            // to want nothing.
            let at_least = usize::from(owed.is_empty() && self.is_refused(job, group));
            let unfinished = owed.iter().filter(|alloc| !finished(alloc)).count();
            at_least.max(job.queued_in(group) + unfinished)
        } else {
            let done = of_group.filter(|alloc| finished(alloc) && self.should_be_running(alloc));
            group.count.saturating_sub(done.count())
        }
    }

    /// When the allocation exited or was lost. `None` if it has done neither.
    pub fn ended_at(&self, alloc: &Allocation) -> Option<Timestamp> {
        // Nomad never marks as lost an allocation that it already counts as over.
        let is_lost_with_a_task = alloc.has_lingering_task()
            && self
                .node(&alloc.node)
                .is_none_or(|node| node.status == NodeStatus::Down);
        if !alloc.has_ended() && !is_lost_with_a_task {
            return None;
        }
        if alloc.has_exited()
            && let Some(event) = alloc.events.last()
        {
            return Some(alloc.bounded(event.at));
        }
        // A lost allocation has no last event, and its modify time keeps moving after the loss.
        Some(
            self.clock
                .since(format!("ended/{}", alloc.id), Some(alloc.modified_at)),
        )
    }

    /// `None` unless the allocation is stopping.
    pub fn stop(&self, alloc: &Allocation) -> Option<Stop> {
        if alloc.is_wanted() && !alloc.has_lingering_task() || alloc.has_ended() {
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
            .stop_time()
            .map(|it| it.saturating_add(self.clock.grace));
        Some(Stop {
            since,
            stuck: allowed.is_some_and(|allowed| self.clock.has_passed(since, allowed)),
        })
    }

    /// The time of the first failure from which the allocation and the attempts before it have not
    /// recovered.
    pub fn failing_since(&self, alloc: &Allocation) -> Option<Timestamp> {
        let attempts = self
            .attempts(alloc)
            .take_while(|it| it.id == alloc.id || it.client == ClientStatus::Failed);
        let mut since = None;
        // The events are read newest first, so these two describe what came after the event at
        // hand.
        let mut came_up = true;
        let mut became_healthy_next = false;
        for attempt in attempts {
            for event in attempt.events.iter().rev() {
                let at = attempt.bounded(event.at);
                if became_healthy_next && event.kind == "Plugin became unhealthy" {
                    return since;
                }
                became_healthy_next = event.kind == "Plugin became healthy";
                if event.is_failure() {
                    since = Some(at);
                }
                let ran_for = since.unwrap_or(self.clock.now).duration_since(at);
                match &*event.kind {
                    // However long a plugin ran, it had not recovered if its health timeout ended
                    // that run.
                    "Plugin became unhealthy" => came_up = false,
                    "Started" if came_up && ran_for >= RECOVERED => return since,
                    "Started" | "Plugin became healthy" => came_up = true,
                    _ => {}
                }
            }
        }
        let since = since?;
        // Nomad keeps a task's last ten events. A crash loop that fills them has no known start, so
        // a first look counts it as old.
        let starts = alloc
            .events
            .iter()
            .filter(|it| it.kind == "Started")
            .count();
        let fills_its_events = starts > 1 && alloc.last_event("Received").is_none();
        match self.clock.assumed_start() {
            Some(assumed) if fills_its_events => Some(since.min(assumed)),
            _ => Some(since),
        }
    }

    /// When the allocation ended, or else was told to stop, or else had its last event.
    pub fn changed_at(&self, alloc: &Allocation) -> Timestamp {
        if let Some(ended_at) = self.ended_at(alloc) {
            ended_at
        } else if let Some(stop) = self.stop(alloc) {
            stop.since
        } else {
            alloc.events.last().map_or(alloc.created_at, |it| it.at)
        }
    }
}

fn allocations_by_job(facts: &Facts) -> BTreeMap<&Key, Vec<&Allocation>> {
    let mut by_job = HashMap::<_, Vec<&Allocation>>::default();
    for alloc in facts.allocations.values() {
        by_job.entry(&alloc.job).or_default().push(alloc);
    }
    for allocations in by_job.values_mut() {
        allocations.sort_by_key(|alloc| alloc.create_index);
    }
    by_job.into_iter().collect()
}

/// An allocation replaces the latest earlier allocation with the same slot.
fn predecessors<'a>(
    by_job: &BTreeMap<&Key, Vec<&'a Allocation>>,
) -> HashMap<&'a AllocationId, &'a Allocation> {
    let mut predecessors = HashMap::default();
    for allocations in by_job.values() {
        let mut latest = HashMap::default();
        for &alloc in allocations {
            if let Some(earlier) = latest.insert(alloc.slot(), alloc) {
                predecessors.insert(&alloc.id, earlier);
            }
        }
    }
    predecessors
}
