//! Healthy/Expected for one role of a plugin: its controllers, or its node instances.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::claim::ClaimState;
use super::index::Index;
use super::instance::{Instance, InstanceState};
use super::mentions::Mentions;
use crate::facts::{Allocation, Bug, Job, JobKind, Node, NodeStatus, Role};
use crate::health::Health;
use crate::memory::{PluginMemory, Seat};
use crate::names::{Name, Natural, Ref};
use crate::table::HashSet;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct RoleReport {
    pub healthy: usize,
    pub expected: usize,
    pub reported_healthy: i64,
    pub reported_expected: i64,
    pub required: bool,
    /// Mounts and releases need it. False for a controller that Nomad calls only to create, delete and the like.
    pub essential: bool,
    pub health: Health,
    /// Worst first. Left out of lists.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub instances: Vec<Instance>,
    #[serde(skip)]
    pub(crate) is_reported: bool,
    /// The positions of the instances, in the order of their nodes.
    #[serde(skip)]
    pub(crate) by_node: Vec<usize>,
    /// The nodes that have a healthy instance.
    #[serde(skip)]
    pub(crate) serving: HashSet<Name>,
    /// Those where one is coming up.
    #[serde(skip)]
    pub(crate) awaited: HashSet<Name>,
    /// Its healthy controllers are all on ineligible nodes, where this Nomad calls none.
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

    /// How a volume on that node is served. An update that goes well is no outage.
    pub(crate) fn health_on(&self, node: &Ref) -> Health {
        match () {
            () if self.serves(node) => Health::Healthy,
            () if self.awaited.contains(&node.id) => Health::Degraded,
            () => Health::Down,
        }
    }

    pub fn serving(&self) -> impl Iterator<Item = &Instance> {
        self.instances
            .iter()
            .filter(|instance| instance.is_serving())
    }

    pub fn on<'a>(&'a self, node: &'a Ref) -> impl Iterator<Item = &'a Instance> {
        let start = self
            .by_node
            .partition_point(|position| self.instances[*position].node().id < node.id);
        self.by_node[start..]
            .iter()
            .map(|position| &self.instances[*position])
            .take_while(move |it| it.node() == node)
    }

    /// Whether stopping the job leaves no instance, on that node or anywhere. Another job's instance will do only if it
    /// is meant to stay, and Nomad can reach it.
    pub(crate) fn loses_last(&self, job: &Ref, on: Option<&Ref>) -> bool {
        let there: Vec<_> = on.map_or_else(
            || self.instances.iter().collect(),
            |node| self.on(node).collect(),
        );
        let (own, others): (Vec<_>, Vec<_>) = there
            .into_iter()
            .partition(|it| it.job.as_ref() == Some(job));
        let stays = |it: &&Instance| {
            use InstanceState::{Stopping, Stuck, Unreachable};
            it.running && it.expected && !matches!(it.state, Unreachable | Stopping | Stuck)
        };
        own.iter().any(|instance| instance.running) && !others.iter().any(stays)
    }

    /// Those of a service job that landed beside another. Nomad keeps one instance for a node.
    pub fn crowded(&self) -> impl Iterator<Item = &Instance> {
        let on_standby = &self.instances[self
            .instances
            .partition_point(|it| it.health < Health::Stopped)..];
        on_standby.iter().filter(|it| it.expected && !it.per_node)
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
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Need {
    Nothing,
    Provisioning,
    Mounting,
}

impl Mentions<'_> {
    pub(super) fn role(
        &self,
        index: &Index,
        role: Role,
        need: Need,
        before: &PluginMemory,
        seats: &mut BTreeSet<Seat>,
    ) -> RoleReport {
        let allocations: Vec<_> = self
            .allocations
            .iter()
            .filter(|(_, serves)| serves.covers(role))
            .map(|(alloc, _)| *alloc)
            .collect();
        let declarations = || self.active().filter(|(.., serves)| serves.covers(role));
        let mut instances = self.instances(index, role, &allocations);
        let serving: HashSet<_> = instances
            .iter()
            .filter(|it| it.is_serving())
            .map(|it| it.node().id.clone())
            .collect();

        seats.extend(seats_of(index, role, &allocations, before));
        let mut owed: BTreeMap<&str, Option<Ref>> = seats
            .iter()
            .filter(|seat| seat.role == role)
            .map(|seat| (seat.node.as_str(), Some(Ref::job(&seat.job))))
            .collect();
        if role == Role::Node && declarations().all(|(job, ..)| job.kind.runs_per_node()) {
            for node in self
                .claims
                .iter()
                .filter(|claim| claim.state == ClaimState::Live)
                .filter_map(|claim| claim.node.as_ref())
            {
                owed.entry(&node.id).or_default();
            }
        }
        let mut covered: BTreeSet<_> = instances
            .iter()
            .filter(|it| it.expected || it.state == InstanceState::NodeDown)
            .map(|it| it.node().id.clone())
            .collect();
        let mut unplaced = 0;
        for (job, group, _) in declarations().filter(|(job, ..)| job.kind.runs_per_node()) {
            let runs_on = allocations
                .iter()
                .find(|it| it.job == job.key && job.has_version(it.job_version));
            let is_vacant = |node: &&Arc<Node>| {
                !covered.contains(node.id.as_str()) && !owed.contains_key(node.id.as_str())
            };
            let mut admitted: Vec<_> = index
                .facts
                .nodes
                .values()
                .filter(|it| it.takes_work())
                .filter(is_vacant)
                .collect();
            admitted.retain(|node| {
                job.kind == JobKind::System
                    && index
                        .facts
                        .admits(job, group, node, runs_on.map(|it| &it.node))
                        == Some(true)
            });
            match job.queued_in(group) {
                0 => owed.extend(
                    admitted
                        .iter()
                        .map(|node| (node.id.as_str(), Some(Ref::job(&job.key)))),
                ),
                // Nomad says why it could not place these, and not where.
                queued => unplaced += queued.max(admitted.len()),
            }
        }
        // An owed node that has only unwanted allocations, such as one that is stopping, is counted by one of them.
        for instance in instances.iter_mut().filter(|instance| instance.per_node) {
            instance.expected |= owed.contains_key(&*instance.node().id)
                && covered.insert(instance.node().id.clone());
        }
        let vacant = owed
            .into_iter()
            .filter(|(node, _)| !covered.contains(*node));
        instances.extend(
            vacant.filter_map(|(node, job)| Some(Instance::missing(index.node(node)?, job))),
        );

        let nodes: BTreeSet<_> = instances
            .iter()
            .filter(|it| it.per_node && it.expected)
            .map(|it| &it.node().id)
            .collect();
        let mut healthy = nodes.iter().filter(|node| serving.contains(**node)).count();
        let mut expected = nodes.len() + unplaced;
        for (job, group, _) in declarations().filter(|(job, ..)| !job.kind.runs_per_node()) {
            let ours = |id: &str| {
                index
                    .allocation(id)
                    .is_some_and(|it| it.job == job.key && it.group_name == group.name)
            };
            let up = instances.iter().filter(|it| {
                it.is_serving() && it.allocation.as_ref().is_some_and(|alloc| ours(&alloc.id))
            });
            // Canaries do not lift Healthy above Expected.
            healthy += up.count().min(group.count);
            expected += group.count;
        }
        instances.sort_by(|a, b| {
            (a.health, Natural(&a.node().name), &a.allocation).cmp(&(
                b.health,
                Natural(&b.node().name),
                &b.allocation,
            ))
        });

        let mut by_node: Vec<_> = (0..instances.len()).collect();
        by_node.sort_by_key(|position| &instances[*position].node().id);
        let reported = self
            .listed
            .map(|plugin| {
                if role == Role::Node {
                    plugin.nodes
                } else {
                    plugin.controllers
                }
            })
            .unwrap_or_default();
        let submitted_at = self
            .declarations
            .iter()
            .filter(|(.., serves)| serves.covers(role))
            .filter_map(|(job, ..)| job.submitted_at)
            .max();
        // Nothing is lost while a first deployment waits for the scheduler.
        let is_new = self.volumes == 0
            && allocations.is_empty()
            && submitted_at.is_some_and(|at| !index.clock.has_passed(at, index.clock.grace));
        let awaited: HashSet<_> = instances
            .iter()
            .filter(|it| it.is_coming_up && it.expected)
            .map(|it| it.node().id.clone())
            .collect();
        let (required, essential) = (need > Need::Nothing, need == Need::Mounting);
        let is_closed = |it: &Instance| index.node(it.node()).is_some_and(|node| !node.eligible);
        let is_out_of_use = role == Role::Controller
            && healthy > 0
            && index
                .facts
                .cluster
                .is_known_to_have(Bug::SkipsIneligibleControllers)
            && instances.iter().filter(|it| it.is_serving()).all(is_closed);
        RoleReport {
            health: match () {
                () if essential
                    && (healthy == 0 || is_out_of_use)
                    && awaited.is_empty()
                    && !is_new =>
                {
                    Health::Down
                }
                () if required && (healthy < expected.max(1) || is_out_of_use) => Health::Degraded,
                () => Health::Healthy,
            },
            changed_at: allocations
                .iter()
                .map(|alloc| index.changed_at(alloc))
                .chain(submitted_at)
                .max(),
            is_reported: self.listed.is_some(),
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

    /// One for each allocation that has not ended, is still owed, or was the last on a node that is down.
    fn instances(&self, index: &Index, role: Role, allocations: &[&Allocation]) -> Vec<Instance> {
        let fingerprints = self
            .listed
            .and_then(|plugin| plugin.detail.as_ref())
            .map(|detail| detail.fingerprints(role));
        let went_down_with_node = |alloc: &Allocation| {
            let node_is_down = index
                .node(&alloc.node)
                .is_some_and(|node| node.status == NodeStatus::Down && !node.is_drained());
            node_is_down
                && !index.is_replaced(alloc)
                && index.job_of(alloc).is_some_and(Job::wants_to_run)
        };
        let shown = allocations.iter().filter(|alloc| {
            !alloc.has_ended() || index.is_owed(alloc) || went_down_with_node(alloc)
        });
        // Before 1.11, a rolling update empties the plugin's record at its start. The instances that wait their turn
        // serve on, as their nodes' own records show.
        let awaiting_update = |alloc: &Allocation| {
            index
                .job_of(alloc)
                .filter(|job| role == Role::Node && !job.has_version(alloc.job_version))?;
            index
                .node(&alloc.node)?
                .fingerprints
                .get(&self.listed?.id)
                .map(AsRef::as_ref)
        };
        let fingerprint = |alloc: &Allocation| {
            fingerprints
                .and_then(|all| all.get(&alloc.node))
                .or_else(|| awaiting_update(alloc))
        };
        let mut instances: Vec<_> = shown
            .map(|alloc| Instance::of(index, alloc, fingerprint(alloc)))
            .collect();
        let served: BTreeSet<_> = instances
            .iter()
            .filter(|it| it.is_serving())
            .map(|it| it.node().clone())
            .collect();
        for beside in instances
            .iter_mut()
            .filter(|it| it.state == InstanceState::Unregistered && served.contains(it.node()))
        {
            (beside.state, beside.health, beside.is_coming_up) =
                (InstanceState::Standby, Health::Stopped, false);
        }
        instances
    }
}

/// The nodes that the current version of a system job was placed on, even if Nomad has collected the proof.
fn seats_of(
    index: &Index,
    role: Role,
    allocations: &[&Allocation],
    before: &PluginMemory,
) -> BTreeSet<Seat> {
    let seat = |alloc: &Allocation| {
        let job = index.job_of(alloc).filter(|job| job.kind.runs_per_node())?;
        Some(Seat {
            role,
            node: alloc.node.clone(),
            job: job.key.clone(),
            job_create_index: job.create_index,
            job_version: alloc.job_version,
        })
    };
    let mut seats: BTreeSet<_> = before
        .seats
        .iter()
        .filter(|seat| seat.role == role)
        .cloned()
        .collect();
    // Oldest first, so the latest allocation on a node decides.
    for (alloc, seat) in allocations
        .iter()
        .filter_map(|alloc| Some((alloc, seat(alloc)?)))
    {
        if alloc.is_wanted() {
            seats.insert(seat)
        } else {
            seats.remove(&seat)
        };
    }
    seats.retain(|seat| {
        let job = index
            .facts
            .jobs
            .get(&seat.job)
            .filter(|job| job.wants_to_run() && job.create_index == seat.job_create_index);
        let node = index.node(&seat.node).filter(|node| !node.is_drained());
        job.is_some_and(|job| job.has_version(seat.job_version))
            && node.is_some_and(|node| {
                matches!(
                    node.status,
                    NodeStatus::Ready | NodeStatus::Disconnected | NodeStatus::Down
                )
            })
    });
    seats
}
