use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{ClaimReport, ClaimState, Index, Instance, InstanceState};
use crate::facts::{Allocation, Group, Job, NodeStatus, Plugin, Role, Serves, Source};
use crate::list::Table;
use crate::memory::{PluginMemory, Seat};
use crate::{Health, Key, Memory, Ref};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PluginReport {
    #[serde(flatten)]
    pub this: Ref,
    pub mode: Mode,
    pub health: Health,
    pub controllers: RoleReport,
    pub nodes: RoleReport,
    /// Whether Nomad lists it. It drops a plugin whose job crashed everywhere.
    pub listed: bool,
    /// Whether any instance is known ever to have registered.
    pub has_registered: bool,
    pub provider: Option<String>,
    pub version: Option<String>,
    /// Those that declare it, stopped or not.
    pub jobs: Vec<Ref>,
    pub volumes: usize,
    pub claims: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    NodeOnly,
    Split,
    Monolith,
    /// Only volumes name this plugin.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RoleReport {
    pub healthy: usize,
    pub expected: usize,
    pub reported_healthy: i64,
    pub reported_expected: i64,
    pub required: bool,
    pub health: Health,
    /// Worst first.
    pub instances: Vec<Instance>,
    #[serde(skip)]
    is_reported: bool,
    /// The nodes that have a healthy instance.
    #[serde(skip)]
    serving: BTreeSet<String>,
    /// When one of the role's jobs or allocations last changed.
    #[serde(skip)]
    pub changed_at: Option<Timestamp>,
}

impl RoleReport {
    pub fn serves(&self, node: &Ref) -> bool {
        self.serving.contains(&node.id)
    }

    pub fn serving(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|instance| instance.is_serving())
    }

    pub fn on<'a>(&'a self, node: &'a Ref) -> impl Iterator<Item = &'a Instance> {
        self.instances.iter().filter(move |instance| instance.node() == node)
    }

    pub fn is_down(&self) -> bool {
        self.required && self.healthy == 0
    }

    pub fn differs_from_nomad(&self) -> bool {
        self.is_reported
            && (self.healthy as i64, self.expected as i64) != (self.reported_healthy, self.reported_expected)
    }
}

impl PluginReport {
    pub fn role(&self, role: Role) -> &RoleReport {
        match role {
            Role::Controller => &self.controllers,
            Role::Node => &self.nodes,
        }
    }

    pub fn instances(&self) -> impl Iterator<Item = (Role, &Instance)> {
        [Role::Controller, Role::Node]
            .into_iter()
            .flat_map(|role| self.role(role).instances.iter().map(move |it| (role, it)))
    }

    /// Nothing in Nomad is left of it but the volumes that name it.
    pub fn is_absent(&self) -> bool {
        !self.listed && self.jobs.is_empty()
    }

    pub(super) fn withdraw_health(&mut self) {
        self.health = Health::Unknown;
        for role in [&mut self.controllers, &mut self.nodes] {
            role.health = Health::Unknown;
            role.instances.iter_mut().for_each(|instance| instance.health = Health::Unknown);
        }
    }
}

/// Everything in the facts that mentions one plugin.
#[derive(Default)]
struct Mentions<'a> {
    listed: Option<&'a Plugin>,
    declarations: Vec<(&'a Job, &'a Group, Serves)>,
    allocations: Vec<(&'a Allocation, Serves)>,
    volumes: usize,
    claims: Vec<&'a ClaimReport>,
}

pub(super) fn derive(
    index: &Index,
    claims: &BTreeMap<&Key, Vec<ClaimReport>>,
    earlier: &Memory,
    memory: &mut Memory,
) -> Table<PluginReport> {
    let facts = index.facts;
    let mut all = BTreeMap::<&str, Mentions>::new();
    for plugin in facts.plugins.values() {
        all.entry(&plugin.id).or_default().listed = Some(plugin);
    }
    for (job, group) in facts.jobs.values().flat_map(|job| job.groups().iter().map(move |group| (job, group))) {
        group
            .plugins
            .iter()
            .for_each(|task| all.entry(&task.plugin).or_default().declarations.push((job, group, task.serves)));
    }
    for (key, volume) in &facts.volumes {
        let mentions = all.entry(&volume.spec.plugin).or_default();
        mentions.volumes += 1;
        mentions.claims.extend(claims.get(key).into_iter().flatten());
    }
    for alloc in index.allocations_by_job.values().flatten() {
        for task in alloc.plugins() {
            all.entry(&task.plugin).or_default().allocations.push((alloc, task.serves));
        }
    }
    all.retain(|_, mentions| mentions.is_more_than_history());

    if facts.lacks(NEEDS) {
        memory.plugins.clone_from(&earlier.plugins);
    }
    let nothing = PluginMemory::default();
    let reports = all.iter().map(|(id, mentions)| {
        let before = earlier.plugins.get(*id).unwrap_or(&nothing);
        let (report, learned) = mentions.report(index, id, before);
        memory.plugins.insert(id.to_string(), if report.health == Health::Unknown { before.clone() } else { learned });
        report
    });
    reports.collect()
}

const NEEDS: &[Source] = &[Source::Plugins, Source::Jobs, Source::Allocations, Source::Nodes];

impl Mentions<'_> {
    fn is_more_than_history(&self) -> bool {
        let has_process = self.allocations.iter().any(|(alloc, _)| !alloc.client.has_ended());
        self.listed.is_some() || !self.declarations.is_empty() || self.volumes > 0 || has_process
    }

    fn active(&self) -> impl Iterator<Item = &(&Job, &Group, Serves)> {
        self.declarations.iter().filter(|(job, ..)| job.wants_to_run())
    }

    fn report(&self, index: &Index, id: &str, before: &PluginMemory) -> (PluginReport, PluginMemory) {
        let controller_required = self.listed.is_some_and(|plugin| plugin.controller_required)
            || self.active().any(|(.., serves)| serves.covers(Role::Controller));
        let mut seats = BTreeSet::new();
        let mut controllers = self.role(index, Role::Controller, controller_required, before, &mut seats);
        let mut nodes = self.role(index, Role::Node, true, before, &mut seats);

        let wanted = self.active().any(|(job, group, _)| job.kind.runs_per_node() || group.count > 0);
        let unused = self.volumes == 0 && !index.facts.lacks(&[Source::Volumes]);
        if !wanted && unused {
            (controllers.health, nodes.health) = (Health::Stopped, Health::Stopped);
        }
        let provider = self.listed.map(|plugin| plugin.provider.clone()).filter(|name| !name.is_empty());
        let detail = self.listed.and_then(|plugin| plugin.detail.as_ref());
        let was_healthy = self.allocations.iter().any(|(alloc, _)| alloc.last_event("Plugin became healthy").is_some());
        let mut report = PluginReport {
            this: Ref::plugin(id),
            mode: self.mode(controller_required, before.mode),
            health: controllers.health.min(nodes.health),
            listed: self.listed.is_some(),
            has_registered: before.has_registered
                || provider.is_some()
                || was_healthy
                || nodes.healthy + controllers.healthy > 0,
            version: detail.map(|detail| detail.version.clone()).filter(|version| !version.is_empty()),
            jobs: self
                .declarations
                .iter()
                .map(|(job, ..)| Ref::job(&job.key))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            volumes: self.volumes,
            claims: self.claims.len(),
            controllers,
            nodes,
            provider,
        };
        if !self.is_fully_read(index) {
            report.withdraw_health();
        }
        let learned = PluginMemory { mode: report.mode, has_registered: report.has_registered, seats };
        (report, learned)
    }

    fn is_fully_read(&self, index: &Index) -> bool {
        let facts = index.facts;
        let is_readable = |key: &Key| {
            let specs_known =
                index.allocations_of(key).iter().all(|alloc| alloc.group.is_some() || alloc.client.has_ended());
            !facts.is_blind_to(&key.namespace)
                && facts.jobs.get(key).is_none_or(|job| job.spec.is_some())
                && specs_known
        };
        let detail_is_readable =
            |plugin: &Plugin| plugin.detail.as_ref().is_some_and(|detail| detail.jobs.iter().all(is_readable));
        !facts.lacks(NEEDS) && self.listed.is_none_or(detail_is_readable)
    }

    fn mode(&self, controller_required: bool, remembered: Mode) -> Mode {
        // What runs now decides. Stopped jobs and old allocations speak only when nothing is meant to run.
        let mut serves: Vec<_> = self.active().map(|(.., serves)| *serves).collect();
        if serves.is_empty() {
            serves.extend(
                self.declarations
                    .iter()
                    .map(|(.., serves)| serves)
                    .chain(self.allocations.iter().map(|(_, serves)| serves)),
            );
        }
        match () {
            () if serves.contains(&Serves::Monolith) => Mode::Monolith,
            () if controller_required || serves.contains(&Serves::Controller) => Mode::Split,
            () if serves.is_empty() && self.listed.is_none() => remembered,
            () => Mode::NodeOnly,
        }
    }

    fn role(
        &self,
        index: &Index,
        role: Role,
        required: bool,
        before: &PluginMemory,
        seats: &mut BTreeSet<Seat>,
    ) -> RoleReport {
        let allocations: Vec<_> =
            self.allocations.iter().filter(|(_, serves)| serves.covers(role)).map(|(alloc, _)| *alloc).collect();
        let declarations = || self.active().filter(|(.., serves)| serves.covers(role));
        let mut instances = self.instances(index, role, &allocations);
        let serving: BTreeSet<_> =
            instances.iter().filter(|it| it.is_serving()).map(|it| it.node().id.clone()).collect();

        seats.extend(seats_of(index, role, &allocations, before));
        let mut owed: BTreeMap<&str, Option<Ref>> = seats
            .iter()
            .filter(|seat| seat.role == role)
            .map(|seat| (&*seat.node, Some(Ref::job(&seat.job))))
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
        // An owed node that has only unwanted allocations, such as one that is stopping, is counted by one of them.
        for instance in instances.iter_mut().filter(|instance| instance.per_node) {
            instance.expected |= owed.contains_key(&*instance.node().id) && covered.insert(instance.node().id.clone());
        }
        let vacant = owed.into_iter().filter(|(node, _)| !covered.contains(*node));
        instances.extend(vacant.filter_map(|(node, job)| Some(Instance::missing(index.facts.nodes.get(node)?, job))));

        let nodes: BTreeSet<_> =
            instances.iter().filter(|it| it.per_node && it.expected).map(|it| &it.node().id).collect();
        let (mut healthy, mut expected) = (nodes.iter().filter(|node| serving.contains(**node)).count(), nodes.len());
        for (job, group, _) in declarations() {
            if job.kind.runs_per_node() {
                expected += job.queued_in(group);
            } else {
                let ours = |id: &str| {
                    index.facts.allocations.get(id).is_some_and(|it| it.job == job.key && it.group_name == group.name)
                };
                let up = instances
                    .iter()
                    .filter(|it| it.is_serving() && it.allocation.as_ref().is_some_and(|alloc| ours(&alloc.id)));
                // Canaries do not lift Healthy above Expected.
                healthy += up.count().min(group.count);
                expected += group.count;
            }
        }
        instances
            .sort_by(|a, b| (a.health, &a.node().name, &a.allocation).cmp(&(b.health, &b.node().name, &b.allocation)));

        let reported = self
            .listed
            .map(|plugin| if role == Role::Node { plugin.nodes } else { plugin.controllers })
            .unwrap_or_default();
        let submissions = self
            .declarations
            .iter()
            .filter(|(.., serves)| serves.covers(role))
            .filter_map(|(job, ..)| job.submitted_at);
        RoleReport {
            health: match () {
                () if required && healthy == 0 => Health::Down,
                () if required && healthy < expected => Health::Degraded,
                () => Health::Healthy,
            },
            changed_at: allocations.iter().map(|alloc| index.changed_at(alloc)).chain(submissions).max(),
            is_reported: self.listed.is_some(),
            reported_healthy: reported.healthy,
            reported_expected: reported.expected,
            healthy,
            expected,
            required,
            instances,
            serving,
        }
    }

    /// One for each allocation that has not ended, is still owed, or was the last on a node that is down.
    fn instances(&self, index: &Index, role: Role, allocations: &[&Allocation]) -> Vec<Instance> {
        let fingerprints =
            self.listed.and_then(|plugin| plugin.detail.as_ref()).map(|detail| detail.fingerprints(role));
        let went_down_with_node = |alloc: &Allocation| {
            let node_is_down = index
                .facts
                .nodes
                .get(&alloc.node)
                .is_some_and(|node| node.status == NodeStatus::Down && !node.is_drained());
            node_is_down && !index.is_replaced(alloc) && index.job_of(alloc).is_some_and(Job::wants_to_run)
        };
        let shown = allocations
            .iter()
            .filter(|alloc| !alloc.client.has_ended() || index.is_owed(alloc) || went_down_with_node(alloc));
        let mut instances: Vec<_> =
            shown.map(|alloc| Instance::of(index, alloc, fingerprints.and_then(|all| all.get(&alloc.node)))).collect();
        let served: BTreeSet<_> = instances.iter().filter(|it| it.is_serving()).map(|it| it.node().clone()).collect();
        for beside in
            instances.iter_mut().filter(|it| it.state == InstanceState::Unregistered && served.contains(it.node()))
        {
            (beside.state, beside.health) = (InstanceState::Standby, Health::Stopped);
        }
        instances
    }
}

/// The nodes that the current version of a system job was placed on, even if Nomad has collected the proof.
fn seats_of(index: &Index, role: Role, allocations: &[&Allocation], before: &PluginMemory) -> BTreeSet<Seat> {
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
    let mut seats: BTreeSet<_> = before.seats.iter().filter(|seat| seat.role == role).cloned().collect();
    // Oldest first, so the latest allocation on a node decides.
    for (alloc, seat) in allocations.iter().filter_map(|alloc| Some((alloc, seat(alloc)?))) {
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
        let node = index.facts.nodes.get(&seat.node).filter(|node| !node.is_drained());
        job.and_then(|job| job.spec.as_ref()).is_some_and(|spec| spec.version == seat.job_version)
            && node.is_some_and(|node| {
                matches!(node.status, NodeStatus::Ready | NodeStatus::Disconnected | NodeStatus::Down)
            })
    });
    seats
}
