//! Counts the healthy and the expected instances of one role of a plugin: its controllers, or its
//! node instances.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::claim::ClaimState;
use super::index::Index;
use super::instance::{Instance, InstanceState};
use super::plugin_facts::PluginFacts;
use crate::facts::{Allocation, Bug, Fingerprint, Group, Job, JobKind, Node, NodeStatus, Role};
use crate::health::Health;
use crate::memory::{PluginMemory, SystemPlacement};
use crate::names::{Name, Natural, Ref};
use crate::table::HashSet;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct RoleReport {
    pub healthy: usize,
    pub expected: usize,
    pub reported_healthy: i64,
    pub reported_expected: i64,
    pub required: bool,
    /// Mounts and releases need it. False for a controller that Nomad calls only to create, delete
    /// and the like.
    pub essential: bool,
    pub health: Health,
    /// Worst first. Left out of lists.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub instances: Vec<Instance>,
    /// Nomad lists the plugin, so the reported counts are its own.
    #[serde(skip)]
    pub(crate) is_reported: bool,
    /// The positions of the instances, in the order of their nodes.
    #[serde(skip)]
    pub(crate) by_node: Vec<usize>,
    /// The nodes that have a healthy instance.
    #[serde(skip)]
    pub(crate) serving: HashSet<Name>,
    /// The nodes where an instance is coming up.
    #[serde(skip)]
    pub(crate) awaited: HashSet<Name>,
    /// Its healthy controllers are all on ineligible nodes, and this version of Nomad calls no
    /// controller there.
    #[serde(skip)]
    pub(crate) is_out_of_use: bool,
    /// When one of the role's jobs or allocations last changed.
    #[serde(skip)]
    pub changed_at: Option<Timestamp>,
}

impl RoleReport {
    pub fn serves(&self, node: &Ref) -> bool {
        self.serving.contains(&node.id)
    }

    /// How well a volume on that node is served. An update that goes well is no outage.
    pub(crate) fn health_on(&self, node: &Ref) -> Health {
        if self.serves(node) {
            Health::Healthy
        } else if self.awaited.contains(&node.id) {
            Health::Degraded
        } else {
            Health::Down
        }
    }

    pub fn serving(&self) -> impl Iterator<Item = &Instance> {
        self.instances
            .iter()
            .filter(|instance| instance.is_serving())
    }

    /// The instances on that node.
    pub fn on<'a>(&'a self, node: &'a Ref) -> impl Iterator<Item = &'a Instance> {
        let start = self
            .by_node
            .partition_point(|position| self.instances[*position].node().id < node.id);
        self.by_node[start..]
            .iter()
            .map(|position| &self.instances[*position])
            .take_while(move |it| it.node() == node)
    }

    /// Whether stopping the job leaves no instance, on that node or anywhere. Another job's
    /// instance counts only if it is meant to stay, and Nomad can reach it.
    pub(crate) fn loses_last_instance(&self, job: &Ref, on: Option<&Ref>) -> bool {
        use InstanceState::{Stopping, Stuck, Unreachable};
        let there: Vec<_> = match on {
            Some(node) => self.on(node).collect(),
            None => self.instances.iter().collect(),
        };
        let mut job_runs_one = false;
        for instance in there.into_iter().filter(|it| it.running) {
            if instance.job.as_ref() == Some(job) {
                job_runs_one = true;
            } else if instance.expected && !matches!(instance.state, Unreachable | Stopping | Stuck)
            {
                return false;
            }
        }
        job_runs_one
    }

    /// The instances of a service job that were placed beside another instance. Nomad uses only one
    /// on each node.
    pub fn on_standby(&self) -> impl Iterator<Item = &Instance> {
        // Only an instance on standby has the health `stopped`, which sorts last.
        let first = self
            .instances
            .partition_point(|it| it.health < Health::Stopped);
        self.instances[first..]
            .iter()
            .filter(|it| it.expected && !it.per_node)
    }

    pub fn is_wanted(&self) -> bool {
        self.required || self.expected > 0
    }

    pub(super) fn without_instances(&self) -> Self {
        Self {
            instances: Vec::new(),
            by_node: Vec::new(),
            serving: HashSet::default(),
            awaited: HashSet::default(),
            ..*self
        }
    }

    /// Nothing can be mounted or released through it now.
    pub fn is_down(&self) -> bool {
        self.essential && (self.healthy == 0 || self.is_out_of_use)
    }

    pub fn differs_from_nomad(&self) -> bool {
        self.is_reported
            && (self.healthy as i64, self.expected as i64)
                != (self.reported_healthy, self.reported_expected)
    }
}

/// What a plugin needs a role for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Nothing,
    Provisioning,
    Mounting,
}

/// Judges one role, and adds to `placements` the nodes to remember for its system jobs.
pub(super) fn derive(
    index: &Index,
    plugin: &PluginFacts,
    role: Role,
    need: Need,
    before: &PluginMemory,
    placements: &mut BTreeSet<SystemPlacement>,
) -> RoleReport {
    let facts = RoleFacts::new(index, plugin, role);
    let mut instances = facts.instances();
    let serving = node_ids(&instances, Instance::is_serving);
    let own_placements = facts.system_placements(before);
    let unplaced = facts.add_missing_instances(&mut instances, &own_placements);
    placements.extend(own_placements);
    let (healthy, placed) = facts.count(&instances, &serving);
    let expected = placed + unplaced;

    instances.sort_by(|a, b| {
        (a.health, Natural(&a.node().name), &a.allocation).cmp(&(
            b.health,
            Natural(&b.node().name),
            &b.allocation,
        ))
    });
    let mut by_node: Vec<_> = (0..instances.len()).collect();
    by_node.sort_by_key(|position| &instances[*position].node().id);

    let submitted_at = facts.last_submitted_at();
    // Nothing is lost while a first deployment waits for the scheduler.
    let is_new = plugin.volumes == 0
        && facts.allocations.is_empty()
        && submitted_at.is_some_and(|at| !index.clock.has_passed(at, index.clock.grace));
    let awaited = node_ids(&instances, |it| it.is_coming_up && it.expected);
    let is_out_of_use =
        role == Role::Controller && healthy > 0 && nomad_skips_all(index, &instances);
    let required = need != Need::Nothing;
    let essential = need == Need::Mounting;
    let health = if essential && (healthy == 0 || is_out_of_use) && awaited.is_empty() && !is_new {
        Health::Down
    } else if required && (healthy < expected.max(1) || is_out_of_use) {
        Health::Degraded
    } else {
        Health::Healthy
    };
    let reported = match (plugin.listed, role) {
        (Some(listed), Role::Controller) => listed.controllers,
        (Some(listed), Role::Node) => listed.nodes,
        (None, _) => Default::default(),
    };
    let last_change = facts
        .allocations
        .iter()
        .map(|it| index.changed_at(it))
        .max();
    RoleReport {
        health,
        changed_at: last_change.max(submitted_at),
        is_reported: plugin.listed.is_some(),
        reported_healthy: reported.healthy,
        reported_expected: reported.expected,
        healthy,
        expected,
        required,
        essential,
        instances,
        by_node,
        serving,
        awaited,
        is_out_of_use,
    }
}

/// The IDs of the nodes that have a chosen instance.
fn node_ids(instances: &[Instance], is_chosen: impl Fn(&Instance) -> bool) -> HashSet<Name> {
    instances
        .iter()
        .filter(|it| is_chosen(it))
        .map(|it| it.node().id.clone())
        .collect()
}

/// Whether every serving controller is on an ineligible node, in a version of Nomad that calls none
/// there.
fn nomad_skips_all(index: &Index, controllers: &[Instance]) -> bool {
    let mut serving = controllers.iter().filter(|it| it.is_serving());
    index
        .facts
        .cluster
        .is_known_to_have(Bug::SkipsIneligibleControllers)
        && serving.all(|it| index.node(it.node()).is_some_and(|node| !node.eligible))
}

/// The part of a plugin's facts that is about one role.
struct RoleFacts<'a> {
    index: &'a Index<'a>,
    plugin: &'a PluginFacts<'a>,
    role: Role,
    /// Oldest first within each job.
    allocations: Vec<&'a Allocation>,
    /// The groups that are meant to run this role.
    groups: Vec<(&'a Job, &'a Group)>,
}

impl<'a> RoleFacts<'a> {
    fn new(index: &'a Index<'a>, plugin: &'a PluginFacts<'a>, role: Role) -> Self {
        let allocations = plugin
            .allocations
            .iter()
            .filter(|(_, serves)| serves.covers(role));
        let groups = plugin.active().filter(|(.., serves)| serves.covers(role));
        Self {
            index,
            plugin,
            role,
            allocations: allocations.map(|(alloc, _)| *alloc).collect(),
            groups: groups.map(|(job, group, _)| (*job, *group)).collect(),
        }
    }

    /// When one of the role's jobs, stopped or not, was last submitted.
    fn last_submitted_at(&self) -> Option<Timestamp> {
        self.plugin
            .declarations
            .iter()
            .filter(|(.., serves)| serves.covers(self.role))
            .filter_map(|(job, ..)| job.submitted_at)
            .max()
    }

    /// An instance for each allocation that has not ended, should still run, or went down with its
    /// node.
    fn instances(&self) -> Vec<Instance> {
        let mut instances = Vec::new();
        for alloc in &self.allocations {
            if !alloc.has_ended()
                || self.index.should_be_running(alloc)
                || self.went_down_with_node(alloc)
            {
                instances.push(Instance::of(
                    self.index,
                    alloc,
                    self.fingerprint_on_node_of(alloc),
                ));
            }
        }
        let served = node_ids(&instances, Instance::is_serving);
        for instance in &mut instances {
            if instance.state == InstanceState::Unregistered && served.contains(&instance.node().id)
            {
                instance.state = InstanceState::Standby;
                instance.health = Health::Stopped;
                instance.is_coming_up = false;
            }
        }
        instances
    }

    fn went_down_with_node(&self, alloc: &Allocation) -> bool {
        let index = self.index;
        let node_is_down = index
            .node(&alloc.node)
            .is_some_and(|node| node.status == NodeStatus::Down && !node.is_drained());
        node_is_down
            && !index.is_replaced(alloc)
            && index.job_of(alloc).is_some_and(Job::wants_to_run)
    }

    fn fingerprint_on_node_of(&self, alloc: &Allocation) -> Option<&'a Fingerprint> {
        if let Some(detail) = self.plugin.detail()
            && let Some(fingerprint) = detail.fingerprints(self.role).get(&alloc.node)
        {
            return Some(fingerprint);
        }
        // Before Nomad 1.11, a rolling update empties the plugin's record at its start. The
        // instances that wait their turn go on serving, as their nodes' own records show.
        let awaits_update = !self.index.job_of(alloc)?.has_version(alloc.job_version);
        if self.role != Role::Node || !awaits_update {
            return None;
        }
        let node = self.index.node(&alloc.node)?;
        Some(node.fingerprints.get(&self.plugin.listed?.id)?)
    }

    /// The nodes that the current version of a system job was placed on, even if Nomad has since
    /// collected the allocations.
    fn system_placements(&self, before: &PluginMemory) -> BTreeSet<SystemPlacement> {
        let mut placements = before.system_placements.clone();
        placements.retain(|placement| placement.role == self.role);
        // The allocations are oldest first, so the latest on a node decides.
        for alloc in &self.allocations {
            let Some(job) = self
                .index
                .job_of(alloc)
                .filter(|job| job.kind.runs_per_node())
            else {
                continue;
            };
            let placement = SystemPlacement {
                role: self.role,
                node: alloc.node.clone(),
                job: job.key.clone(),
                job_create_index: job.create_index,
                job_version: alloc.job_version,
            };
            if alloc.is_wanted() {
                placements.insert(placement);
            } else {
                placements.remove(&placement);
            }
        }
        placements.retain(|placement| self.is_current(placement));
        placements
    }

    /// Whether the same version of the job is still meant to run on that node.
    fn is_current(&self, placement: &SystemPlacement) -> bool {
        let job = self.index.facts.jobs.get(&placement.job);
        let (Some(job), Some(node)) = (job, self.index.node(&placement.node)) else {
            return false;
        };
        job.wants_to_run()
            && job.create_index == placement.job_create_index
            && job.has_version(placement.job_version)
            && !node.is_drained()
            && matches!(
                node.status,
                NodeStatus::Ready | NodeStatus::Disconnected | NodeStatus::Down
            )
    }

    /// Adds a `Missing` instance for each node that should have an instance of a system job and has
    /// none. Returns how many more Nomad could not place, on nodes that it does not name.
    fn add_missing_instances(
        &self,
        instances: &mut Vec<Instance>,
        placements: &BTreeSet<SystemPlacement>,
    ) -> usize {
        let mut needed = self.nodes_known_to_need_one(placements);
        let mut covered = node_ids(instances, |it| {
            it.expected || it.state == InstanceState::NodeDown
        });
        let mut unplaced = 0;
        for (job, group) in self
            .groups
            .iter()
            .filter(|(job, _)| job.kind.runs_per_node())
        {
            let is_vacant = |node: &Node| {
                !covered.contains(node.id.as_str()) && !needed.contains_key(node.id.as_str())
            };
            let vacant = self.nodes_that_admit(job, group, is_vacant);
            let queued = job.queued_in(group);
            if queued > 0 {
                unplaced += queued.max(vacant.len());
                continue;
            }
            for node in vacant {
                needed.insert(node.id.as_str(), Some(Ref::job(&job.key)));
            }
        }
        // A node that needs an instance and has only unwanted ones, such as one that is stopping,
        // is counted through the first of those.
        for instance in instances.iter_mut().filter(|it| it.per_node) {
            let node = instance.node().id.clone();
            if needed.contains_key(node.as_str()) && covered.insert(node) {
                instance.expected = true;
            }
        }
        for (id, job) in needed {
            if !covered.contains(id)
                && let Some(node) = self.index.node(id)
            {
                instances.push(Instance::missing(node, job));
            }
        }
        unplaced
    }

    /// The IDs of the nodes that a system job was placed on or that have a live claim, each with
    /// the job where it is known.
    fn nodes_known_to_need_one<'b>(
        &'b self,
        placements: &'b BTreeSet<SystemPlacement>,
    ) -> BTreeMap<&'b str, Option<Ref>> {
        let mut needed = BTreeMap::new();
        for placement in placements {
            needed.insert(placement.node.as_str(), Some(Ref::job(&placement.job)));
        }
        if self.role == Role::Node && self.groups.iter().all(|(job, _)| job.kind.runs_per_node()) {
            for claim in &self.plugin.claims {
                if claim.state == ClaimState::Live
                    && let Some(node) = &claim.node
                {
                    needed.entry(&node.id).or_default();
                }
            }
        }
        needed
    }

    /// The vacant nodes on which a system job's group is certainly allowed to run.
    fn nodes_that_admit(
        &self,
        job: &Job,
        group: &Group,
        is_vacant: impl Fn(&Node) -> bool,
    ) -> Vec<&'a Node> {
        if job.kind != JobKind::System {
            return Vec::new();
        }
        let facts = self.index.facts;
        let current = self
            .allocations
            .iter()
            .find(|it| it.job == job.key && job.has_version(it.job_version));
        let runs_on = current.map(|alloc| &alloc.node);
        facts
            .nodes
            .values()
            .map(AsRef::as_ref)
            .filter(|node| node.takes_work() && is_vacant(node))
            .filter(|node| facts.admits(job, group, node, runs_on) == Some(true))
            .collect()
    }

    /// Returns the healthy and the expected count. System jobs count once for each node, and
    /// service jobs by their groups' counts.
    fn count(&self, instances: &[Instance], serving: &HashSet<Name>) -> (usize, usize) {
        let nodes = node_ids(instances, |it| it.per_node && it.expected);
        let mut healthy = nodes.intersection(serving).count();
        let mut expected = nodes.len();
        for (job, group) in self
            .groups
            .iter()
            .filter(|(job, _)| !job.kind.runs_per_node())
        {
            let up = instances
                .iter()
                .filter(|it| it.is_serving())
                .filter_map(|it| self.index.allocation(it.allocation.as_ref()?))
                .filter(|alloc| alloc.job == job.key && alloc.group_name == group.name);
            // Canaries do not lift the healthy count above the expected one.
            healthy += up.count().min(group.count);
            expected += group.count;
        }
        (healthy, expected)
    }
}
