//! Judges each plugin: its mode, whether it needs a controller, and its health.

use std::collections::BTreeSet;

use serde::Serialize;
use utoipa::ToSchema;

use super::claim::Claimed;
use super::index::Index;
use super::instance::Instance;
use super::plugin_facts::PluginFacts;
use super::role::{self, Need, RoleReport};
use crate::facts::{Allocation, ClientStatus, Mode, Role, Scope, Serves, Source};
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
    /// The jobs that declare it, stopped or not.
    pub jobs: Vec<Ref>,
    pub volumes: usize,
    pub claims: usize,
    /// Whether a controller detaches the disk when a claim is released. `null` when that cannot be
    /// told.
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

    /// The best health that any of its volumes can have.
    pub(crate) fn health_of_volumes(&self) -> Health {
        let lacks_controllers =
            self.controllers.essential && self.controllers.health == Health::Degraded;
        match self.health {
            Health::Down | Health::Unknown => self.health,
            _ if self.nodes.is_down() || lacks_controllers => Health::Degraded,
            _ => Health::Healthy,
        }
    }

    /// A copy for lists, whose size should not grow with the cluster's.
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
            for instance in &mut role.instances {
                instance.health = Health::Unknown;
            }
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
    // A plugin that cannot be read now has not gone.
    if index.lacks(NEEDS) {
        memory.plugins.clone_from(&earlier.plugins);
    }
    let nothing = PluginMemory::default();
    let mut reports = Vec::new();
    for (id, plugin) in PluginFacts::collect(index, volumes) {
        let before = earlier.plugins.get(id).unwrap_or(&nothing);
        let (report, mut learned) = judge(index, id, &plugin, before);
        if report.health == Health::Unknown {
            learned = before.clone();
        }
        memory.plugins.insert(id.clone(), learned);
        reports.push(report);
    }
    reports.into_iter().collect()
}

/// The lists without which no plugin can be judged.
const NEEDS: &[Source] = &[
    Source::Plugins,
    Source::Jobs,
    Source::Allocations,
    Source::Nodes,
];

/// Returns the plugin's report, and what to remember of it.
fn judge(
    index: &Index,
    id: &PluginId,
    plugin: &PluginFacts,
    before: &PluginMemory,
) -> (PluginReport, PluginMemory) {
    let has_had_controller = before.has_had_controller || shows_a_controller(plugin);
    let need = need_for_controller(plugin, has_had_controller);
    let mut system_placements = BTreeSet::new();
    let mut controllers = role::derive(
        index,
        plugin,
        Role::Controller,
        need,
        before,
        &mut system_placements,
    );
    let mut nodes = role::derive(
        index,
        plugin,
        Role::Node,
        Need::Mounting,
        before,
        &mut system_placements,
    );
    if plugin.volumes == 0 && !is_meant_to_run(index, plugin) {
        controllers.health = Health::Stopped;
        nodes.health = Health::Stopped;
    }
    let provider = plugin
        .listed
        .map(|it| it.provider.clone())
        .filter(|name| !name.is_empty());
    let was_healthy = plugin
        .allocations
        .iter()
        .any(|(alloc, _)| has_been_healthy(alloc));
    let mut report = PluginReport {
        this: Ref::plugin(id),
        mode: mode(plugin, need != Need::Nothing, before.mode),
        health: controllers.health.min(nodes.health),
        listed: plugin.listed.is_some(),
        has_registered: before.has_registered
            || provider.is_some()
            || was_healthy
            || nodes.healthy + controllers.healthy > 0,
        version: plugin
            .detail()
            .map(|detail| detail.version.clone())
            .filter(|version| !version.is_empty()),
        jobs: Ref::distinct(
            plugin
                .declarations
                .iter()
                .map(|(job, ..)| Ref::job(&job.key)),
        ),
        volumes: plugin.volumes,
        claims: plugin.claims.len(),
        detaches: index.facts.detaches(id),
        controllers,
        nodes,
        provider,
    };
    // In an archive, a job that has no instance leaves no trace.
    let may_be_needed = index.lacks(&[Source::Volumes])
        || index.is_from_archive() && plugin.declarations.is_empty();
    if !is_fully_read(index, plugin) || report.health == Health::Stopped && may_be_needed {
        report.withdraw_health();
    }
    let learned = PluginMemory {
        mode: report.mode,
        has_registered: report.has_registered,
        has_had_controller,
        system_placements,
    };
    (report, learned)
}

fn need_for_controller(plugin: &PluginFacts, has_had_controller: bool) -> Need {
    if plugin.listed.is_some_and(|it| it.controller_required) {
        return Need::Mounting;
    }
    if !plugin
        .active()
        .any(|(.., serves)| serves.covers(Role::Controller))
    {
        return Need::Nothing;
    }
    // Only a controller's fingerprint sets Nomad's `ControllerRequired`. Until there has been a
    // controller, `false` proves nothing.
    let has_monolith = plugin
        .active()
        .any(|(.., serves)| *serves == Serves::Monolith);
    if plugin.listed.is_some() && has_had_controller && !has_monolith {
        Need::Provisioning
    } else {
        Need::Mounting
    }
}

/// Whether Nomad's `ControllerRequired` can be believed. A running consumer shows that too, because
/// it got its volume with the flag as it is.
fn shows_a_controller(plugin: &PluginFacts) -> bool {
    plugin.detail().is_some_and(|it| !it.controllers.is_empty())
        || plugin
            .allocations
            .iter()
            .any(|(alloc, serves)| *serves == Serves::Controller && has_been_healthy(alloc))
        || plugin
            .claims
            .iter()
            .any(|claim| claim.holder_status == ClientStatus::Running)
}

fn has_been_healthy(alloc: &Allocation) -> bool {
    alloc.last_event("Plugin became healthy").is_some()
}

/// In an archive a group's count is the number of its allocations, so a system job with none may
/// still be meant to run.
fn is_meant_to_run(index: &Index, plugin: &PluginFacts) -> bool {
    plugin.active().any(|(job, group, _)| {
        group.count > 0 || job.kind.runs_per_node() && index.is_from_archive()
    })
}

/// Whether all of the plugin's jobs and instances could be read.
fn is_fully_read(index: &Index, plugin: &PluginFacts) -> bool {
    let has_unread_instance = plugin.allocations.iter().any(|(alloc, _)| {
        index.cannot_read_namespace(&alloc.job.namespace)
            || awaits_update_on_unread_node(index, alloc)
    });
    if index.lacks(NEEDS) || has_unread_instance {
        return false;
    }
    match plugin.detail() {
        Some(detail) => detail.jobs.iter().all(|job| is_job_read(index, job)),
        None => plugin.listed.is_none(),
    }
}

fn is_job_read(index: &Index, key: &Key) -> bool {
    !index.cannot_read_namespace(&key.namespace)
        && index
            .facts
            .jobs
            .get(key)
            .is_none_or(|job| job.spec.is_some())
        && index
            .allocations_of(key)
            .iter()
            .all(|alloc| alloc.group.is_some() || alloc.has_ended())
}

/// While an instance waits for its update, only its node's detail shows whether it serves.
fn awaits_update_on_unread_node(index: &Index, alloc: &Allocation) -> bool {
    let is_outdated = index
        .job_of(alloc)
        .is_some_and(|job| !job.has_version(alloc.job_version));
    is_outdated && !alloc.has_ended() && index.has_gap(&Scope::Object(alloc.node_ref()))
}

fn mode(plugin: &PluginFacts, controller_required: bool, remembered: Mode) -> Mode {
    // What is meant to run decides. Stopped jobs and old allocations count only when nothing is.
    let mut serves: Vec<_> = plugin.active().map(|(.., serves)| *serves).collect();
    if serves.is_empty() {
        serves.extend(plugin.declarations.iter().map(|(.., serves)| serves));
        serves.extend(plugin.allocations.iter().map(|(_, serves)| serves));
    }
    if serves.contains(&Serves::Monolith) {
        Mode::Monolith
    } else if controller_required || serves.contains(&Serves::Controller) {
        Mode::Split
    } else if serves.is_empty() && plugin.listed.is_none() {
        remembered
    } else {
        Mode::NodeOnly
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
            "a monolith": s.plugin_job("both", JobKind::System, Serves::Monolith).and_place("both", "n1").keep_off("both", "n0")
                => "healthy monolith 1v 1c",
            "stopped and unused": s.with(unused).stop_job("nodes") => "stopped node-only 0v 0c",
            "scaled to nothing": s.with(unused).set_job_kind("nodes", JobKind::Service).scale("nodes", 0)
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
                s.plugin_job("covert", JobKind::System, Serves::Node).and_place("covert", "n1").unlist_plugin().gap(Scope::Namespace("covert-team".into()))
                => "unknown node-only 1v 1c",
            "one that Nomad names":
                s.gap(Scope::Namespace("covert-team".into())).plugin().detail.as_mut().unwrap().jobs.insert(key("covert"))
                => "unknown node-only 1v 1c",
            "one without its jobs": s.gap(Scope::Namespace("covert-team".into())) => "healthy node-only 1v 1c",
        );
    }
}
