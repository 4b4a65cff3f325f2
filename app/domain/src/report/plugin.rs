use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use utoipa::ToSchema;

use super::claim::Claimed;
use super::{ClaimReport, Index, Instance, RoleReport};
use crate::facts::{Allocation, Group, Job, Mode, Plugin, Role, Serves, Source};
use crate::list::Table;
use crate::memory::PluginMemory;
use crate::{Health, Key, Memory, Ref};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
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

    /// For a list, whose size should not grow with the cluster's.
    pub fn without_instances(&self) -> Self {
        Self {
            this: self.this.clone(),
            controllers: self.controllers.without_instances(),
            nodes: self.nodes.without_instances(),
            provider: self.provider.clone(),
            version: self.version.clone(),
            jobs: self.jobs.clone(),
            ..*self
        }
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
pub(super) struct Mentions<'a> {
    pub listed: Option<&'a Plugin>,
    pub declarations: Vec<(&'a Job, &'a Group, Serves)>,
    pub allocations: Vec<(&'a Allocation, Serves)>,
    volumes: usize,
    pub claims: Vec<&'a ClaimReport>,
}

pub(super) fn derive(index: &Index, volumes: &[Claimed], earlier: &Memory, memory: &mut Memory) -> Table<PluginReport> {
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
    for Claimed { volume, claims, .. } in volumes {
        let mentions = all.entry(&volume.spec.plugin).or_default();
        mentions.volumes += 1;
        mentions.claims.extend(claims);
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
        memory.plugins.insert((*id).into(), if report.health == Health::Unknown { before.clone() } else { learned });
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

    pub fn active(&self) -> impl Iterator<Item = &(&Job, &Group, Serves)> {
        self.declarations.iter().filter(|(job, ..)| job.wants_to_run())
    }

    fn report(&self, index: &Index, id: &str, before: &PluginMemory) -> (PluginReport, PluginMemory) {
        let controller_required = self.listed.is_some_and(|plugin| plugin.controller_required)
            || self.active().any(|(.., serves)| serves.covers(Role::Controller));
        let mut seats = BTreeSet::new();
        let mut controllers = self.role(index, Role::Controller, controller_required, before, &mut seats);
        let mut nodes = self.role(index, Role::Node, true, before, &mut seats);

        let wanted = self.active().any(|(job, group, _)| job.kind.runs_per_node() || group.count > 0);
        let unused = self.volumes == 0;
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
        // In an archive, a job that has no instance leaves no trace.
        let may_be_needed =
            index.facts.lacks(&[Source::Volumes]) || index.facts.is_from_archive() && self.declarations.is_empty();
        if !self.is_fully_read(index) || report.health == Health::Stopped && may_be_needed {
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
}
