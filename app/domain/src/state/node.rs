use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use super::claim::ClaimReport;
use super::disks::Ceilings;
use super::index::Index;
use super::instance::{Instance, InstanceState};
use super::plugin::PluginReport;
use super::stray_mount::{self, StrayMount};
use super::volume::VolumeReport;
use crate::facts::{
    Allocation, Drain, Node, NodeEvent, NodeStatus, Role, Scope, Source, unmounted_since,
};
use crate::health::Health;
use crate::memory::Memory;
use crate::names::{NodeId, Ref};
use crate::table::{HashMap, HashSet, Identified, Table};
use crate::text::Sentence;

/// Nothing in Nomad reports a reboot or an unmount by hand, so a failure with no claim left has to age out.
const FAILED_UNMOUNT_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

/// How long after an unmount the server may hear that the allocation has ended.
const REPORT_LAG: SignedDuration = SignedDuration::from_secs(15);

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
    /// Those with a claim here.
    pub volumes: Vec<Ref>,
    /// Those that provide or use CSI.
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
    /// Otherwise it cannot show that a holder has stopped.
    pub sees_processes: bool,
    /// It is of another version than the dashboard, which refuses its reports.
    pub wrong_version: bool,
    /// More than one host has reported as this node in the last day, so none of them can show that something is absent.
    pub several_hosts: bool,
    /// Only a view has it.
    pub heard_at: Option<Timestamp>,
}

impl ProbeReport {
    fn of(index: &Index, node: &NodeId) -> Option<Self> {
        let (host, reporting) = (index.hosts.get(node), index.hosts.fresh(node).is_some());
        let wrong_version = !reporting && index.facts.disks.mismatched_probes.contains(node);
        (host.is_some() || wrong_version).then(|| Self {
            reporting,
            sees_processes: host.is_some_and(|it| it.report.sees_processes),
            wrong_version,
            several_hosts: host.is_some_and(|it| !it.speaks_for_its_node()),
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

/// An unmount that failed, with none succeeding since.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct FailedUnmount {
    pub volume: Ref,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    pub error: String,
    /// False when it may have been a volume of the same ID in another namespace.
    pub certain: bool,
}

/// A consumer has exited and its claim is gone, but the node has said nothing of the unmount. Nomad frees a claim
/// after one failed unmount, and a client holds its events back for as long as it keeps retrying.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct UnreportedUnmount {
    pub volume: Ref,
    pub exited_at: Timestamp,
}

impl NodeReport {
    pub(super) fn withdraw_health(&mut self) {
        self.plugins
            .iter_mut()
            .for_each(|plugin| plugin.instance.health = Health::Unknown);
    }
}

#[derive(Default)]
struct OnNode<'a> {
    instances: Vec<(&'a PluginReport, Role, &'a Instance)>,
    claims: Vec<(&'a VolumeReport, &'a ClaimReport)>,
    allocations: Vec<&'a Allocation>,
    notes: Vec<Sentence>,
}

/// Where a claim may be that cannot be read.
struct Unread<'a> {
    is_anywhere: bool,
    nodes: HashSet<&'a NodeId>,
    /// On any node that runs one of these.
    plugins: HashSet<&'a Ref>,
}

impl<'a> Unread<'a> {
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
    ceilings: &Ceilings,
    memory: &Memory,
    before: &Table<NodeReport>,
) -> Table<NodeReport> {
    let mut by_node = HashMap::<&str, OnNode>::default();
    for plugin in plugins.iter() {
        plugin.instances().for_each(|(role, it)| {
            by_node
                .entry(&it.node().id)
                .or_default()
                .instances
                .push((plugin, role, it))
        });
    }
    let mut by_id =
        HashMap::<&str, Vec<_>>::with_capacity_and_hasher(volumes.len(), Default::default());
    for volume in volumes.iter() {
        by_id.entry(&volume.this.id).or_default().push(volume);
        for (claim, node) in volume
            .claims
            .iter()
            .filter_map(|claim| Some((claim, claim.node.as_ref()?)))
        {
            by_node
                .entry(&node.id)
                .or_default()
                .claims
                .push((volume, claim));
        }
    }
    for alloc in index.facts.allocations.values() {
        by_node
            .entry(alloc.node.as_str())
            .or_default()
            .allocations
            .push(alloc);
    }
    for (id, stuck) in memory
        .stuck
        .iter()
        .filter(|(_, stuck)| stuck.vanished_at.is_some())
    {
        by_node.entry(stuck.node.as_str()).or_default().notes.push(say!(
            "Allocation {} of {} would not stop, and Nomad has since forgotten it. Its tasks may still run here.",
            Ref::allocation(&stuck.job.namespace, id.clone()),
            Ref::job(&stuck.job),
        ));
    }
    let unread = Unread::of(index, volumes);
    let reports = index.facts.nodes.values().map(|node| {
        let here = by_node.remove(node.id.as_str()).unwrap_or_default();
        let events = memory
            .node_events
            .get(&node.id)
            .cloned()
            .unwrap_or_default();
        let host = index.hosts.get(&node.id);
        let is_in_doubt = |volume: &Ref, at| {
            !host.is_some_and(|host| {
                index
                    .hosts
                    .shows_unmounted(host, &volume.key(), at, here.users_of(volume))
            })
        };
        let mut failed_unmounts = here.failed_unmounts(index, &events, &by_id);
        let mut unreported_unmounts = here.unreported_unmounts(index, node, &events);
        failed_unmounts.retain(|it| {
            here.claims.iter().any(|(held, _)| held.this == it.volume)
                || is_in_doubt(&it.volume, it.last_at)
        });
        unreported_unmounts.retain(|it| is_in_doubt(&it.volume, it.exited_at));
        let used = |plugin: &Ref| {
            Ref::distinct(
                here.claims
                    .iter()
                    .filter(|(it, _)| it.plugin == *plugin)
                    .map(|(it, _)| it.this.clone()),
            )
            .len()
        };
        let hosted = here
            .instances
            .iter()
            .map(|(plugin, role, instance)| NodePlugin {
                plugin: plugin.this.clone(),
                role: *role,
                instance: Instance::clone(instance),
                used_volumes: used(&plugin.this),
            });
        let this = node.to_ref();
        let mut health = here.health(index, node, plugins, &unread);
        if !failed_unmounts.is_empty() || ceilings.contains_key(&this) {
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
            plugins: hosted.collect(),
            volumes: Ref::distinct(here.claims.iter().map(|(volume, _)| volume.this.clone())),
            allocations: here
                .allocations
                .iter()
                .map(|alloc| alloc.to_ref())
                .collect(),
            events,
            failed_unmounts,
            unreported_unmounts,
            probe: ProbeReport::of(index, &node.id),
            strays: stray_mount::derive(index, &node.id),
            notes: here.notes,
        }
    });
    before.followed_by(reports)
}

impl OnNode<'_> {
    fn health(
        &self,
        index: &Index,
        node: &Node,
        plugins: &Table<PluginReport>,
        unread: &Unread,
    ) -> Health {
        let this = node.to_ref();
        let unread = unread.is_anywhere
            || unread.nodes.contains(&node.id)
            || self
                .instances
                .iter()
                .any(|(plugin, ..)| unread.plugins.contains(&plugin.this))
            || index.has_gap(&Scope::Object(this.clone()))
            || index.lacks(&[Source::Plugins, Source::Jobs, Source::Allocations])
            || self
                .instances
                .iter()
                .any(|(plugin, ..)| plugin.health == Health::Unknown);
        let unserved = |volume: &VolumeReport| {
            plugins
                .get(&volume.plugin)
                .is_none_or(|plugin| plugin.nodes.health_on(&this) == Health::Down)
        };
        let falls_short = |(plugin, role, it): &(&PluginReport, Role, &Instance)| {
            it.expected && !plugin.role(*role).serves(&this) || it.state == InstanceState::Stuck
        };
        let is_idle = self
            .instances
            .iter()
            .all(|(.., it)| !node.is_ready() && !it.expected);
        match () {
            () if unread => Health::Unknown,
            () if self.claims.is_empty() && is_idle && !node.takes_work() => Health::Stopped,
            () if node.status != NodeStatus::Ready => Health::Down,
            () if self.claims.iter().any(|(volume, _)| unserved(volume)) => Health::Down,
            () if self.instances.iter().any(falls_short)
                || self.claims.iter().any(|(volume, claim)| {
                    !claim.state.is_normal()
                        || volume
                            .mounts
                            .iter()
                            .any(|it| it.is_of(claim) && it.state.is_down())
                }) =>
            {
                Health::Degraded
            }
            // A failed unmount shows only in its events.
            () if index.is_from_archive() => Health::Unknown,
            () => Health::Healthy,
        }
    }

    fn unreported_unmounts(
        &self,
        index: &Index,
        node: &Node,
        events: &[NodeEvent],
    ) -> Vec<UnreportedUnmount> {
        let allocations = self.allocations.iter().filter(|_| !index.is_from_archive());
        let mut unreported = Vec::new();
        for alloc in
            allocations.filter(|alloc| alloc.has_exited() && alloc.last_event("Started").is_some())
        {
            let exit = alloc
                .last_event("Terminated")
                .or(alloc.last_event("Killed"))
                .or(alloc.last_event("Started"));
            // Where Nomad has dropped the events of that time, a failure that is being retried would be among the rest.
            let Some(exited_at) = exit
                .map(|event| event.at)
                .filter(|at| node.events_since <= Some(*at))
            else {
                continue;
            };
            let is_reported = |id: &str| {
                events
                    .iter()
                    .any(|event| event.is_unmount_of(id) && event.at >= exited_at)
            };
            let is_claimed = self
                .claims
                .iter()
                .any(|(_, claim)| claim.allocation == alloc.id);
            let silent = alloc
                .volumes()
                .filter(|(key, _)| !is_claimed && !is_reported(&key.id));
            unreported.extend(silent.map(|(key, _)| UnreportedUnmount {
                volume: Ref::volume(&key),
                exited_at,
            }));
        }
        unreported
    }

    fn failed_unmounts(
        &self,
        index: &Index,
        events: &[NodeEvent],
        by_id: &HashMap<&str, Vec<&VolumeReport>>,
    ) -> Vec<FailedUnmount> {
        let mut failures = Vec::new();
        for id in events
            .iter()
            .filter(|event| event.error.is_some())
            .filter_map(|event| event.volume.as_deref())
            .collect::<BTreeSet<_>>()
        {
            let namesakes = by_id.get(id).map_or(&[][..], Vec::as_slice);
            let failed = events
                .iter()
                .filter(|event| event.is_unmount_of(id) && event.error.is_some());
            // When two of them have left this node, a success may be the other's.
            let is_shared = namesakes
                .iter()
                .filter(|volume| self.has_left(index, volume, Timestamp::MAX))
                .count()
                > 1;
            let open: Vec<_> = failed
                .filter(|event| is_shared || !unmounted_since(events, id, event.at))
                .collect();
            let (Some(first), Some(last)) = (open.first(), open.last()) else {
                continue;
            };
            let error = last.error.clone().unwrap_or_default();
            let (suspects, certain) = self.suspects(index, namesakes, last.at, &error);
            let claimed = |volume: &VolumeReport| {
                self.claims.iter().any(|(held, _)| held.this == volume.this)
            };
            let current = suspects.iter().filter(|volume| {
                claimed(volume) || !index.clock.has_passed(last.at, FAILED_UNMOUNT_LIFETIME)
            });
            failures.extend(current.map(|volume| FailedUnmount {
                volume: volume.this.clone(),
                first_at: first.at,
                last_at: last.at,
                error: error.clone(),
                certain,
            }));
        }
        failures
    }

    /// An event names no namespace. Returns the volumes that it may be about, and whether that settles it.
    fn suspects<'a>(
        &self,
        index: &Index,
        namesakes: &[&'a VolumeReport],
        at: Timestamp,
        error: &str,
    ) -> (Vec<&'a VolumeReport>, bool) {
        let is_named = |volume: &VolumeReport| {
            self.users_of(&volume.this)
                .any(|alloc| error.contains(alloc.id.as_str()))
        };
        let has_left = |volume: &VolumeReport| self.has_left(index, volume, at);
        let is_idle = |volume: &VolumeReport| {
            self.users_of(&volume.this)
                .all(|alloc| alloc.created_at > at)
        };
        let proofs = [
            (&is_named as &dyn Fn(&VolumeReport) -> bool, true),
            (&has_left, true),
            (&is_idle, false),
        ];
        let narrowed = proofs.iter().find_map(|(fits, is_proof)| {
            let fitting: Vec<_> = namesakes
                .iter()
                .copied()
                .filter(|volume| fits(volume))
                .collect();
            (!fitting.is_empty()).then_some((fitting, *is_proof))
        });
        let (suspects, is_proof) = narrowed.unwrap_or((namesakes.to_vec(), false));
        let certain = namesakes.len() == 1 || is_proof && suspects.len() == 1;
        (suspects, certain)
    }

    /// Only the end of a consumer leads to an unmount.
    fn has_left(&self, index: &Index, volume: &VolumeReport, by: Timestamp) -> bool {
        let in_time = |at: Timestamp| at.duration_since(by) <= REPORT_LAG;
        let is_over = |alloc: &Allocation| !alloc.is_wanted() || alloc.client.is_terminal();
        self.users_of(&volume.this)
            .any(|alloc| is_over(alloc) && in_time(index.changed_at(alloc)))
            || self
                .claims
                .iter()
                .any(|(held, claim)| held.this == volume.this && !claim.holder_exists)
    }

    fn users_of(&self, volume: &Ref) -> impl Iterator<Item = &Allocation> {
        self.allocations
            .iter()
            .copied()
            .filter(|alloc| alloc.volumes().any(|(key, _)| key == volume.key()))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn its_health_is_that_of_its_plugins_and_claims() {
        let released = |s: &mut Scene| {
            s.and("db", "n1")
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
            "a stuck one beside it": s.signal("a1", 99).and("nodes", "n1") => "degraded",
            "a dead claim": s.writer("web", "n1").end("a3", 99) => "degraded",
            "a failed unmount": s.unmount("n1", "db: busy", 1) => "degraded",
            "a broken mount": s.writer("web", "n1").probe("n1", 1).mount("a3").state = MountState::Hung => "degraded",
            "a failed unmount, and seen released since": s.with(released).heard("n1", 9) => "healthy",
            "seen released before": s.with(released).heard("n1", 10) => "degraded",
            "never seen mounted": s.with(released).probe("n1", 9) => "degraded",
            "disconnected": s.status("n1", NodeStatus::Disconnected, 1) => "down",
            "lost with nothing": s.crash("n1", 1) => "stopped",
            "lost with a claim": s.writer("web", "n1").crash("n1", 1) => "down",
            "drained": s.drained("n1", 99).end("a1", 99) => "stopped",
            "ineligible": s.close("n1") => "healthy",
            "without plugins": s.keep_off("nodes", "n1").end("a1", 99) => "healthy",
            "unread claims there": s.writer("web", "n1").hide_claims("web") => "unknown",
            "unread claims elsewhere": s.hide_claims("db") => "healthy",
            "unread, and maybe dead": s.end("a2", 99).hide_claims("db") => "unknown",
            "the same, without its plugin": s.keep_off("nodes", "n1").end("a1", 99).end("a2", 99).hide_claims("db") => "healthy",
            "unread, and one has left": s.asker("web", "db").and("web", "n1").exit("a3", 5).hide_claims("db")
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
                .node_called(name)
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
