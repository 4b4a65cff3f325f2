//! Judges each node by its plugin instances, its claims, its unmounts and its host volumes.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::claim::ClaimReport;
use super::failed_unmounts::{FailedUnmount, NodeVolumes, UnreportedUnmount};
use super::health_caps::HealthCaps;
use super::host_volume::HostVolumeReport;
use super::index::Index;
use super::instance::{Instance, InstanceState};
use super::plugin::PluginReport;
use super::stray_mount::{self, StrayMount};
use super::volume::VolumeReport;
use crate::facts::{Allocation, Drain, Node, NodeEvent, NodeStatus, Role, Scope, Source};
use crate::health::Health;
use crate::memory::Memory;
use crate::names::{NodeId, Ref};
use crate::table::{HashMap, HashSet, Identified, Table};
use crate::text::Sentence;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct NodeReport {
    #[serde(flatten)]
    pub this: Ref,
    pub health: Health,
    pub status: NodeStatus,
    /// The host at which its agent listens.
    pub address: Option<String>,
    pub datacenter: String,
    pub eligible: bool,
    pub drain: Option<Drain>,
    pub plugins: Vec<NodePlugin>,
    /// The volumes with a claim on this node.
    pub volumes: Vec<Ref>,
    pub host_volumes: Vec<Ref>,
    /// The node's allocations that provide or use storage.
    pub allocations: Vec<Ref>,
    /// Mounts, unmounts and drains, oldest first, including those that Nomad has dropped.
    pub events: Vec<NodeEvent>,
    pub failed_unmounts: Vec<FailedUnmount>,
    pub unreported_unmounts: Vec<UnreportedUnmount>,
    /// `None` when no probe has reported from it for a day.
    pub probe: Option<ProbeReport>,
    /// The mounts that its probe sees of volumes that Nomad does not list.
    #[serde(skip)]
    pub strays: Vec<StrayMount>,
    /// What an operator should know, though it may be no problem.
    pub notes: Vec<Sentence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ProbeReport {
    /// Its last report is fresh.
    pub reporting: bool,
    /// It may see every process. Otherwise it cannot show that a holder has stopped.
    pub sees_processes: bool,
    /// It is of another version than the dashboard, which refuses its reports.
    pub wrong_version: bool,
    /// More than one host has reported as this node in the last day, so none of them can show that
    /// something is absent.
    pub several_hosts: bool,
    /// When it last reported. Only a view fills this in.
    pub heard_at: Option<Timestamp>,
}

impl ProbeReport {
    fn of(index: &Index, node: &NodeId) -> Option<Self> {
        let host = index.hosts.get(node);
        let reporting = index.hosts.fresh(node).is_some();
        let wrong_version = !reporting && index.facts.disks.mismatched_probes.contains(node);
        if host.is_none() && !wrong_version {
            return None;
        }
        Some(Self {
            reporting,
            sees_processes: host.is_some_and(|it| it.report.sees_processes),
            wrong_version,
            several_hosts: host.is_some_and(|it| !it.is_sole_host_of_node()),
            heard_at: None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct NodePlugin {
    pub plugin: Ref,
    pub role: Role,
    pub instance: Instance,
    /// The plugin's volumes with a claim here. The instance has the limit.
    pub used_volumes: usize,
}

impl NodeReport {
    pub(super) fn withdraw_health(&mut self) {
        for plugin in &mut self.plugins {
            plugin.instance.health = Health::Unknown;
        }
    }
}

/// What there is on one node.
#[derive(Default)]
struct OnNode<'a> {
    instances: Vec<(&'a PluginReport, Role, &'a Instance)>,
    claims: Vec<(&'a VolumeReport, &'a ClaimReport)>,
    host_volumes: Vec<&'a HostVolumeReport>,
    allocations: Vec<&'a Allocation>,
    notes: Vec<Sentence>,
}

/// Where the claims that cannot be read may be.
struct HiddenClaims<'a> {
    is_anywhere: bool,
    nodes: HashSet<&'a NodeId>,
    /// A hidden claim may be on any node that runs one of these plugins.
    plugins: HashSet<&'a Ref>,
}

impl<'a> HiddenClaims<'a> {
    fn of(index: &Index, volumes: &'a Table<VolumeReport>) -> Self {
        Self {
            is_anywhere: index
                .facts
                .gaps_in(&[Source::Volumes])
                .any(|gap| !matches!(gap.scope, Scope::Object(_))),
            nodes: volumes
                .iter()
                .flat_map(|it| &it.unread_claims)
                .flat_map(|it| &it.nodes)
                .collect(),
            plugins: volumes
                .iter()
                .filter(|it| it.may_hide_dead_claim())
                .map(|it| &it.plugin)
                .collect(),
        }
    }
}

impl Identified for NodeReport {
    type Id = Ref;

    fn id(&self) -> &Ref {
        &self.this
    }
}

pub(super) fn derive(
    index: &Index,
    plugins: &Table<PluginReport>,
    volumes: &Table<VolumeReport>,
    host_volumes: &Table<HostVolumeReport>,
    caps: &HealthCaps,
    memory: &Memory,
    before: &Table<NodeReport>,
) -> Table<NodeReport> {
    let mut by_node = group_by_node(index, plugins, volumes, memory);
    for volume in host_volumes.iter() {
        if let Some(node) = &volume.node {
            by_node
                .entry(&node.id)
                .or_default()
                .host_volumes
                .push(volume);
        }
    }
    let mut volumes_by_id = HashMap::<&str, Vec<_>>::default();
    for volume in volumes.iter() {
        volumes_by_id
            .entry(&volume.this.id)
            .or_default()
            .push(volume);
    }
    let hidden = HiddenClaims::of(index, volumes);
    before.followed_by(index.facts.nodes.values().map(|node| {
        let this = node.to_ref();
        let here = by_node.remove(node.id.as_str()).unwrap_or_default();
        let events = memory.events_of(&node.id);
        let node_volumes = NodeVolumes {
            index,
            node,
            events,
            allocations: &here.allocations,
            claims: &here.claims,
        };
        let failed_unmounts = node_volumes.failed_unmounts(&volumes_by_id);
        let unreported_unmounts = node_volumes.unreported_unmounts();
        let mut health = here.health(index, node, plugins, &hidden);
        if !failed_unmounts.is_empty() || caps.contains(&this) {
            health = health.min(Health::Degraded);
        }
        NodeReport {
            this,
            health,
            status: node.status,
            address: node.address.clone(),
            datacenter: node.datacenter.clone(),
            eligible: node.eligible,
            drain: node.drain.clone(),
            plugins: here.plugins(),
            volumes: Ref::distinct(here.claims.iter().map(|(volume, _)| volume.this.clone())),
            host_volumes: here.host_volumes.iter().map(|it| it.this.clone()).collect(),
            allocations: here.allocations.iter().map(|it| it.to_ref()).collect(),
            events: events.to_vec(),
            failed_unmounts,
            unreported_unmounts,
            probe: ProbeReport::of(index, &node.id),
            strays: stray_mount::derive(index, &node.id),
            notes: here.notes,
        }
    }))
}

fn group_by_node<'a>(
    index: &Index<'a>,
    plugins: &'a Table<PluginReport>,
    volumes: &'a Table<VolumeReport>,
    memory: &'a Memory,
) -> HashMap<&'a str, OnNode<'a>> {
    let mut by_node = HashMap::<&str, OnNode>::default();
    for plugin in plugins.iter() {
        for (role, instance) in plugin.instances() {
            let node = by_node.entry(&instance.node().id).or_default();
            node.instances.push((plugin, role, instance));
        }
    }
    for (volume, claim) in volumes.iter().flat_map(VolumeReport::with_claims) {
        if let Some(node) = &claim.node {
            let node = by_node.entry(&node.id).or_default();
            node.claims.push((volume, claim));
        }
    }
    for alloc in index.facts.allocations.values() {
        let node = by_node.entry(alloc.node.as_str()).or_default();
        node.allocations.push(alloc);
    }
    for (id, stuck) in &memory.stuck {
        if stuck.vanished_at.is_some() {
            let node = by_node.entry(stuck.node.as_str()).or_default();
            node.notes.push(say!(
                "Allocation {} of {} would not stop, and Nomad has since forgotten it. Its tasks may still run here.",
                Ref::allocation(&stuck.job.namespace, id.clone()),
                Ref::job(&stuck.job),
            ));
        }
    }
    by_node
}

impl OnNode<'_> {
    fn plugins(&self) -> Vec<NodePlugin> {
        let mut plugins = Vec::with_capacity(self.instances.len());
        for &(plugin, role, instance) in &self.instances {
            let used: HashSet<_> = self
                .claims
                .iter()
                .filter(|(volume, _)| volume.plugin == plugin.this)
                .map(|(volume, _)| &volume.this)
                .collect();
            plugins.push(NodePlugin {
                plugin: plugin.this.clone(),
                role,
                instance: instance.clone(),
                used_volumes: used.len(),
            });
        }
        plugins
    }

    fn health(
        &self,
        index: &Index,
        node: &Node,
        plugins: &Table<PluginReport>,
        hidden: &HiddenClaims,
    ) -> Health {
        let this = node.to_ref();
        if !self.is_fully_read(index, node, hidden) {
            Health::Unknown
        } else if self.is_out_of_service(node) {
            Health::Stopped
        } else if !node.is_ready() || self.has_claim_without_plugin(&this, plugins) {
            Health::Down
        } else if self.has_failing_instance(&this)
            || self.has_failing_claim()
            || self.has_host_volume_that_is(&[Health::Down, Health::Degraded])
        {
            Health::Degraded
        } else if index.is_from_archive() {
            // A failed unmount shows only in the node's events, which an archive lacks.
            Health::Unknown
        } else {
            Health::Healthy
        }
    }

    fn is_fully_read(&self, index: &Index, node: &Node, hidden: &HiddenClaims) -> bool {
        let has_unread_plugin = self.instances.iter().any(|(plugin, ..)| {
            plugin.health == Health::Unknown || hidden.plugins.contains(&plugin.this)
        });
        !has_unread_plugin
            && !self.has_host_volume_that_is(&[Health::Unknown])
            && !hidden.is_anywhere
            && !hidden.nodes.contains(&node.id)
            && !index.has_gap(&Scope::Object(node.to_ref()))
            && !index.lacks(&[Source::Plugins, Source::Jobs, Source::Allocations])
    }

    /// The node takes no work, and nothing on it is needed.
    fn is_out_of_service(&self, node: &Node) -> bool {
        let needs_no_instance = self
            .instances
            .iter()
            .all(|(.., instance)| !node.is_ready() && !instance.expected);
        let needs_no_host_volume = self
            .host_volumes
            .iter()
            .all(|volume| !volume.is_needed && (node.is_ready() || !volume.counts_for_verdict()));
        !node.takes_work() && self.claims.is_empty() && needs_no_instance && needs_no_host_volume
    }

    fn has_host_volume_that_is(&self, healths: &[Health]) -> bool {
        self.host_volumes
            .iter()
            .any(|volume| volume.counts_for_verdict() && healths.contains(&volume.health))
    }

    fn has_claim_without_plugin(&self, node: &Ref, plugins: &Table<PluginReport>) -> bool {
        self.claims.iter().any(|(volume, _)| {
            plugins
                .get(&volume.plugin)
                .is_none_or(|plugin| plugin.nodes.health_on(node) == Health::Down)
        })
    }

    fn has_failing_instance(&self, node: &Ref) -> bool {
        self.instances.iter().any(|(plugin, role, instance)| {
            instance.expected && !plugin.role(*role).serves(node)
                || instance.state == InstanceState::Stuck
        })
    }

    fn has_failing_claim(&self) -> bool {
        self.claims
            .iter()
            .any(|(volume, claim)| !claim.state.is_normal() || volume.is_mount_down(claim))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn its_health_is_that_of_its_plugins_and_claims() {
        let released = |s: &mut Scene| {
            s.and_place("db", "n1")
                .probe("n1", 99)
                .exit("a3", 99)
                .clear_host("n1")
                .unmount("n1", "db: busy", 9);
        };
        cases!(s = Scene::usual(), s.health(&node("n1"));
            "well": () => "healthy",
            "no instance": s.fail("a1", 1) => "degraded",
            "none, under a claim": s.writer("web", "n1").fail("a1", 1) => "down",
            "updated under a claim": s.writer("web", "n1").renew("a1", 1) => "degraded",
            "a stuck one beside it": s.signal("a1", 99).and_place("nodes", "n1") => "degraded",
            "a dead claim": s.writer("web", "n1").end("a3", 99) => "degraded",
            "a failed unmount": s.unmount("n1", "db: busy", 1) => "degraded",
            "a broken mount": s.writer("web", "n1").probe("n1", 1).mount("a3").state = MountState::Hung => "degraded",
            "a failed unmount, and seen released since": s.with(released).report_again("n1", 9) => "healthy",
            "seen released before": s.with(released).report_again("n1", 10) => "degraded",
            "never seen mounted": s.with(released).probe("n1", 9) => "degraded",
            "disconnected": s.status("n1", NodeStatus::Disconnected, 1) => "down",
            "lost with nothing": s.crash("n1", 1) => "stopped",
            "lost with a claim": s.writer("web", "n1").crash("n1", 1) => "down",
            "drained": s.drained("n1", 99).end("a1", 99) => "stopped",
            "ineligible": s.make_ineligible("n1") => "healthy",
            "without plugins": s.keep_off("nodes", "n1").end("a1", 99) => "healthy",
            "unread claims there": s.writer("web", "n1").hide_claims("web") => "unknown",
            "unread claims elsewhere": s.hide_claims("db") => "healthy",
            "unread, and maybe dead": s.end("a2", 99).hide_claims("db") => "unknown",
            "the same, without its plugin": s.keep_off("nodes", "n1").end("a1", 99).end("a2", 99).hide_claims("db") => "healthy",
            "unread, and one has left": s.job_asking_for("web", "db").and_place("web", "n1").exit("a3", 5).hide_claims("db")
                => "healthy",
            "unread volumes": s.hide(Source::Volumes) => "unknown",
            "its detail is unread": s.gap(Scope::Object(node("n1"))) => "unknown",
            "unread jobs": s.end("a1", 99).hide(Source::Jobs) => "unknown",
            "an unread plugin": s.hide_plugin_detail() => "unknown",
            "in an archive": s.gap(Scope::Archive) => "unknown",
        );
    }

    #[test]
    fn it_is_found_by_its_name_or_the_start_of_its_id() {
        let mut scene = Scene::new(&["ab1", "ab2", "cd"]);
        scene.node("cd").name = "ab1-next".into();
        let report = scene.report();
        let found = |name| {
            report
                .node_by_name_or_id(name)
                .map_or_else(|why| why, |node| node.this.id.to_string())
        };
        assert_eq!(
            [found("ab1"), found("c"), found("ab1-next")],
            ["ab1", "cd", "cd"]
        );
        assert!(
            found("ab").contains("fits several")
                && found("").contains("No node")
                && found("x").contains("No node")
        );
    }
}
