use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use utoipa::ToSchema;

use super::claim::Claimed;
use super::index::Index;
use super::instance::Instance;
use super::mentions::Mentions;
use super::role::{Need, RoleReport};
use crate::facts::{Allocation, Scope};
use crate::facts::{ClientStatus, Mode, Plugin, Role, Serves, Source};
use crate::health::Health;
use crate::memory::{Memory, PluginMemory};
use crate::names::{Key, PluginId, Ref};
use crate::table::{Identified, Table};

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
    /// Whether a controller detaches the disk when a claim is released. `null` when that cannot be told.
    pub detaches: Option<bool>,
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

    /// The best that any of its volumes can be.
    pub(crate) fn health_of_volumes(&self) -> Health {
        let lacks_controllers =
            self.controllers.essential && self.controllers.health == Health::Degraded;
        match self.health {
            Health::Down | Health::Unknown => self.health,
            _ if self.nodes.is_down() || lacks_controllers => Health::Degraded,
            _ => Health::Healthy,
        }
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
            role.instances
                .iter_mut()
                .for_each(|instance| instance.health = Health::Unknown);
        }
    }
}

impl Identified for PluginReport {
    type Id = Ref;

    fn id(&self) -> &Ref {
        &self.this
    }
}

pub(super) fn derive(
    index: &Index,
    volumes: &[Claimed],
    earlier: &Memory,
    memory: &mut Memory,
) -> Table<PluginReport> {
    let facts = index.facts;
    let mut all = BTreeMap::<&PluginId, Mentions>::new();
    for plugin in facts.plugins.values() {
        all.entry(&plugin.id).or_default().listed = Some(plugin);
    }
    for (job, group) in facts
        .jobs
        .values()
        .flat_map(|job| job.groups().iter().map(move |group| (job, group)))
    {
        group.plugins.iter().for_each(|task| {
            all.entry(&task.plugin)
                .or_default()
                .declarations
                .push((job, group, task.serves))
        });
    }
    for Claimed { volume, claims, .. } in volumes {
        let mentions = all.entry(&volume.spec.plugin).or_default();
        mentions.volumes += 1;
        mentions.claims.extend(claims);
    }
    for alloc in index.allocations_by_job.values().flatten() {
        for task in alloc.plugins() {
            all.entry(&task.plugin)
                .or_default()
                .allocations
                .push((alloc, task.serves));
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
        memory.plugins.insert(
            (*id).into(),
            if report.health == Health::Unknown {
                before.clone()
            } else {
                learned
            },
        );
        report
    });
    reports.collect()
}

const NEEDS: &[Source] = &[
    Source::Plugins,
    Source::Jobs,
    Source::Allocations,
    Source::Nodes,
];

impl Mentions<'_> {
    fn is_more_than_history(&self) -> bool {
        let has_process = self.allocations.iter().any(|(alloc, _)| !alloc.has_ended());
        self.listed.is_some() || !self.declarations.is_empty() || self.volumes > 0 || has_process
    }

    fn report(
        &self,
        index: &Index,
        id: &PluginId,
        before: &PluginMemory,
    ) -> (PluginReport, PluginMemory) {
        let controller_required = self.listed.is_some_and(|plugin| plugin.controller_required)
            || self
                .active()
                .any(|(.., serves)| serves.covers(Role::Controller));
        let has_had_controller = before.has_had_controller || self.shows_a_controller();
        let need = match self.listed {
            _ if !controller_required => Need::Nothing,
            // Only a controller's fingerprint sets the flag, so until there was one its lack proves nothing.
            Some(it) if !it.controller_required && has_had_controller && !self.has_monolith() => {
                Need::Provisioning
            }
            _ => Need::Mounting,
        };
        let mut seats = BTreeSet::new();
        let mut controllers = self.role(index, Role::Controller, need, before, &mut seats);
        let mut nodes = self.role(index, Role::Node, Need::Mounting, before, &mut seats);

        // An archive's count is that of the allocations.
        let wanted = self.active().any(|(job, group, _)| {
            group.count > 0 || job.kind.runs_per_node() && index.is_from_archive()
        });
        let unused = self.volumes == 0;
        if !wanted && unused {
            (controllers.health, nodes.health) = (Health::Stopped, Health::Stopped);
        }
        let provider = self
            .listed
            .map(|plugin| plugin.provider.clone())
            .filter(|name| !name.is_empty());
        let detail = self.listed.and_then(|plugin| plugin.detail.as_ref());
        let was_healthy = self
            .allocations
            .iter()
            .any(|(alloc, _)| alloc.last_event("Plugin became healthy").is_some());
        let mut report = PluginReport {
            this: Ref::plugin(id),
            mode: self.mode(controller_required, before.mode),
            health: controllers.health.min(nodes.health),
            listed: self.listed.is_some(),
            has_registered: before.has_registered
                || provider.is_some()
                || was_healthy
                || nodes.healthy + controllers.healthy > 0,
            version: detail
                .map(|detail| detail.version.clone())
                .filter(|version| !version.is_empty()),
            jobs: self
                .declarations
                .iter()
                .map(|(job, ..)| Ref::job(&job.key))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            volumes: self.volumes,
            claims: self.claims.len(),
            detaches: index.facts.detaches(id),
            controllers,
            nodes,
            provider,
        };
        // In an archive, a job that has no instance leaves no trace.
        let may_be_needed = index.lacks(&[Source::Volumes])
            || index.is_from_archive() && self.declarations.is_empty();
        if !self.is_fully_read(index) || report.health == Health::Stopped && may_be_needed {
            report.withdraw_health();
        }
        let learned = PluginMemory {
            mode: report.mode,
            has_registered: report.has_registered,
            has_had_controller,
            seats,
        };
        (report, learned)
    }

    /// A running consumer shows as much: it got its volume with the flag as it is.
    fn shows_a_controller(&self) -> bool {
        let mut controllers = self
            .allocations
            .iter()
            .filter(|(_, serves)| *serves == Serves::Controller);
        self.listed
            .and_then(|it| it.detail.as_ref())
            .is_some_and(|it| !it.controllers.is_empty())
            || controllers.any(|(alloc, _)| alloc.last_event("Plugin became healthy").is_some())
            || self
                .claims
                .iter()
                .any(|claim| claim.holder_status == ClientStatus::Running)
    }

    fn has_monolith(&self) -> bool {
        self.active()
            .any(|(.., serves)| *serves == Serves::Monolith)
    }

    fn is_fully_read(&self, index: &Index) -> bool {
        let facts = index.facts;
        let is_readable = |key: &Key| {
            let specs_known = index
                .allocations_of(key)
                .iter()
                .all(|alloc| alloc.group.is_some() || alloc.has_ended());
            !index.is_blind_to(&key.namespace)
                && facts.jobs.get(key).is_none_or(|job| job.spec.is_some())
                && specs_known
        };
        let detail_is_readable = |plugin: &Plugin| {
            plugin
                .detail
                .as_ref()
                .is_some_and(|detail| detail.jobs.iter().all(is_readable))
        };
        let has_hidden_job = self
            .allocations
            .iter()
            .any(|(alloc, _)| index.is_blind_to(&alloc.job.namespace));
        // Only its node's detail shows that an instance serves while it awaits an update.
        let awaits_unseen = |alloc: &Allocation| {
            let is_outdated = !alloc.has_ended()
                && index
                    .job_of(alloc)
                    .is_some_and(|job| !job.has_version(alloc.job_version));
            is_outdated && index.has_gap(&Scope::Object(alloc.node_ref()))
        };
        let has_hidden_instance = self
            .allocations
            .iter()
            .any(|(alloc, _)| awaits_unseen(alloc));
        !facts.lacks(NEEDS)
            && !has_hidden_job
            && !has_hidden_instance
            && self.listed.is_none_or(detail_is_readable)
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

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn its_mode_and_health_come_from_its_jobs() {
        let outline = |s: &Scene| {
            joined(
                s.report()
                    .plugins
                    .iter()
                    .map(|it| format!("{} {} {}v {}c", it.health, it.mode, it.volumes, it.claims)),
            )
        };
        let unused = |s: &mut Scene| _ = s.release("a2").deregister("db").end("a0", 9).end("a1", 9);
        cases!(s = Scene::usual(), outline(&s);
            "node-only": s.writer("web", "n1") => "healthy node-only 2v 2c",
            "Nomad wants a controller": s.plugin().controller_required = true => "down split 1v 1c",
            "a stopped controller job":
                s.plugin_job("controller", JobKind::Service, Serves::Controller).stop_job("controller")
                => "healthy node-only 1v 1c",
            "a monolith": s.plugin_job("both", JobKind::System, Serves::Monolith).and("both", "n1").keep_off("both", "n0")
                => "healthy monolith 1v 1c",
            "stopped and unused": s.with(unused).stop_job("nodes") => "stopped node-only 0v 0c",
            "scaled to nothing": s.with(unused).make("nodes", JobKind::Service).scale("nodes", 0)
                => "stopped node-only 0v 0c",
            "a system job, too": s.with(unused).scale("nodes", 0) => "stopped node-only 0v 0c",
            "wanted and unused": s.with(unused) => "down node-only 0v 0c",
            "uncounted in an archive": s.with(unused).scale("nodes", 0).gap(Scope::Archive) => "down node-only 0v 0c",
            "updated everywhere at once": s.renew("a0", 59).renew("a1", 59) => "degraded node-only 1v 1c",
            "for too long": s.renew("a0", 60).renew("a1", 60) => "down node-only 1v 1c",
            "stopped, and maybe used": s.with(unused).stop_job("nodes").hide(Source::Volumes)
                => "unknown node-only 0v 0c",
            "without jobs in an archive": s.with(unused).purge("nodes").gap(Scope::Archive)
                => "unknown node-only 0v 0c",
            "stopped in an archive": s.with(unused).stop_job("nodes").gap(Scope::Archive) => "stopped node-only 0v 0c",
            "only history": s.with(unused).purge("nodes").unlist_plugin() => "",
            "only a task": s.with(unused).signal("a0", 5).purge("nodes").unlist_plugin() => "stopped node-only 0v 0c",
            "only a volume": s.collect("a0").collect("a1").purge("nodes").unlist_plugin() => "down unknown 1v 1c",
            "remembered": s.seen(9).collect("a0").collect("a1").purge("nodes").unlist_plugin()
                => "down node-only 1v 1c",
            "an unread job": s.hide_spec("nodes") => "unknown node-only 1v 1c",
            "an unread allocation": s.alloc("a1").group = None => "unknown node-only 1v 1c",
            "one that has ended": s.keep_off("nodes", "n1").end("a1", 9).alloc("a1").group = None => "healthy node-only 1v 1c",
            "a hidden namespace":
                s.plugin_job("covert", JobKind::System, Serves::Node).and("covert", "n1").unlist_plugin().gap(Scope::Namespace("covert-team".into()))
                => "unknown node-only 1v 1c",
            "one that Nomad names":
                s.gap(Scope::Namespace("covert-team".into())).plugin().detail.as_mut().unwrap().jobs.insert(key("covert"))
                => "unknown node-only 1v 1c",
            "one without its jobs": s.gap(Scope::Namespace("covert-team".into())) => "healthy node-only 1v 1c",
        );
    }
}
