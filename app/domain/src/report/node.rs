use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use super::allocation::distinct;
use super::{ClaimReport, Index, Instance, InstanceState, PluginReport, VolumeReport};
use crate::facts::{Allocation, Drain, Node, NodeEvent, NodeStatus, Role, Scope, Source, unmounted_since};
use crate::list::Table;
use crate::{Health, Memory, Ref, Sentence};

/// Nothing in Nomad reports a reboot or an unmount by hand, so a failure with no claim left has to age out.
const FAILED_UNMOUNT_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct NodeReport {
    #[serde(flatten)]
    pub this: Ref,
    pub health: Health,
    pub status: NodeStatus,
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
    /// What an operator should know, though it may be no problem.
    pub notes: Vec<Sentence>,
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
        self.health = Health::Unknown;
        self.plugins.iter_mut().for_each(|plugin| plugin.instance.health = Health::Unknown);
    }
}

#[derive(Default)]
struct Tenants<'a> {
    instances: Vec<(&'a PluginReport, Role, &'a Instance)>,
    claims: Vec<(&'a VolumeReport, &'a ClaimReport)>,
    allocations: Vec<&'a Allocation>,
    notes: Vec<Sentence>,
}

pub(super) fn derive(
    index: &Index,
    plugins: &Table<PluginReport>,
    volumes: &Table<VolumeReport>,
    memory: &Memory,
) -> Table<NodeReport> {
    let mut tenants = HashMap::<&str, Tenants>::new();
    for plugin in plugins.iter() {
        plugin
            .instances()
            .for_each(|(role, it)| tenants.entry(&it.node().id).or_default().instances.push((plugin, role, it)));
    }
    let mut by_id = HashMap::<&str, Vec<_>>::with_capacity(volumes.len());
    for volume in volumes.iter() {
        by_id.entry(&volume.this.id).or_default().push(volume);
        for (claim, node) in volume.claims.iter().filter_map(|claim| Some((claim, claim.node.as_ref()?))) {
            tenants.entry(&node.id).or_default().claims.push((volume, claim));
        }
    }
    for alloc in index.facts.allocations.values() {
        tenants.entry(&alloc.node).or_default().allocations.push(alloc);
    }
    for (id, stuck) in memory.stuck.iter().filter(|(_, stuck)| stuck.vanished_at.is_some()) {
        tenants.entry(&stuck.node).or_default().notes.push(say!(
            "Allocation {} of {} would not stop, and Nomad has since forgotten it. Its tasks may still run here.",
            Ref::allocation(&stuck.job.namespace, id.clone()),
            Ref::job(&stuck.job),
        ));
    }
    let reports = index.facts.nodes.values().map(|node| {
        let here = tenants.remove(&*node.id).unwrap_or_default();
        let events = memory.node_events.get(&node.id).cloned().unwrap_or_default();
        let failed_unmounts = here.failed_unmounts(index, &events, &by_id);
        let unreported_unmounts = here.unreported_unmounts(index, node, &events);
        let used = |plugin: &Ref| {
            distinct(here.claims.iter().filter(|(it, _)| it.plugin == *plugin).map(|(it, _)| it.this.clone())).len()
        };
        let hosted = here.instances.iter().map(|(plugin, role, instance)| NodePlugin {
            plugin: plugin.this.clone(),
            role: *role,
            instance: Instance::clone(instance),
            used_volumes: used(&plugin.this),
        });
        NodeReport {
            this: node.to_ref(),
            health: here.health(index, node, plugins).min(if failed_unmounts.is_empty() {
                Health::Stopped
            } else {
                Health::Degraded
            }),
            status: node.status,
            datacenter: node.datacenter.clone(),
            eligible: node.eligible,
            drain: node.drain.clone(),
            plugins: hosted.collect(),
            volumes: distinct(here.claims.iter().map(|(volume, _)| volume.this.clone())),
            allocations: here.allocations.iter().map(|alloc| alloc.to_ref()).collect(),
            events,
            failed_unmounts,
            unreported_unmounts,
            notes: here.notes,
        }
    });
    reports.collect()
}

impl Tenants<'_> {
    fn health(&self, index: &Index, node: &Node, plugins: &Table<PluginReport>) -> Health {
        let this = node.to_ref();
        let unread = index.facts.gaps_in(&[Source::Volumes]).next().is_some()
            || index.facts.has_gap(&Scope::Object(this.clone()))
            || index.facts.lacks(&[Source::Plugins, Source::Jobs, Source::Allocations])
            || self.instances.iter().any(|(plugin, ..)| plugin.health == Health::Unknown);
        let unserved =
            |volume: &VolumeReport| plugins.get(&volume.plugin).is_none_or(|plugin| !plugin.nodes.serves(&this));
        let falls_short = |(plugin, role, it): &(&PluginReport, Role, &Instance)| {
            it.expected && !plugin.role(*role).serves(&this) || it.state == InstanceState::Stuck
        };
        match () {
            () if unread => Health::Unknown,
            () if self.claims.is_empty() && self.instances.is_empty() && !node.takes_work() => Health::Stopped,
            () if node.status != NodeStatus::Ready => Health::Down,
            () if self.claims.iter().any(|(volume, _)| unserved(volume)) => Health::Down,
            () if self.instances.iter().any(falls_short)
                || self.claims.iter().any(|(_, claim)| !claim.state.is_normal()) =>
            {
                Health::Degraded
            }
            // A failed unmount shows only in its events.
            () if index.facts.is_from_archive() => Health::Unknown,
            () => Health::Healthy,
        }
    }

    fn unreported_unmounts(&self, index: &Index, node: &Node, events: &[NodeEvent]) -> Vec<UnreportedUnmount> {
        let allocations = self.allocations.iter().filter(|_| !index.facts.is_from_archive());
        let mut unreported = Vec::new();
        for alloc in allocations.filter(|alloc| alloc.client.has_exited() && alloc.last_event("Started").is_some()) {
            let exit = alloc.last_event("Terminated").or(alloc.last_event("Killed")).or(alloc.last_event("Started"));
            // Where Nomad has dropped the events of that time, a failure that is being retried would be among the rest.
            let Some(exited_at) = exit.map(|event| event.at).filter(|at| node.events_since <= Some(*at)) else {
                continue;
            };
            let is_reported = |id: &str| events.iter().any(|event| event.is_unmount_of(id) && event.at >= exited_at);
            let is_claimed = self.claims.iter().any(|(_, claim)| claim.allocation.id == alloc.id);
            let silent = alloc.volumes().filter(|(key, _)| !is_claimed && !is_reported(&key.id));
            unreported.extend(silent.map(|(key, _)| UnreportedUnmount { volume: Ref::volume(&key), exited_at }));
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
            // The event names no namespace. Of equal IDs, blame those whose namespace has run here.
            let namesakes = by_id.get(id).map_or(&[][..], Vec::as_slice);
            let claimed = |volume: &VolumeReport| self.claims.iter().any(|(held, _)| held.this == volume.this);
            let ran_here = |volume: &VolumeReport| {
                let asks = |alloc: &&Allocation| alloc.volumes().any(|(key, _)| key == volume.spec().key);
                claimed(volume) || self.allocations.iter().any(asks)
            };
            let local = namesakes.iter().filter(|volume| ran_here(volume)).count();
            let failed = events.iter().filter(|event| event.is_unmount_of(id) && event.error.is_some());
            // With two of them here, a success may be the other's.
            let open: Vec<_> = failed.filter(|event| local > 1 || !unmounted_since(events, id, event.at)).collect();
            let (Some(first), Some(last)) = (open.first(), open.last()) else { continue };
            let suspects = namesakes.iter().filter(|volume| local == 0 || ran_here(volume));
            let current =
                suspects.filter(|volume| claimed(volume) || !index.clock.has_passed(last.at, FAILED_UNMOUNT_LIFETIME));
            failures.extend(current.map(|volume| FailedUnmount {
                volume: volume.this.clone(),
                first_at: first.at,
                last_at: last.at,
                error: last.error.clone().unwrap_or_default(),
            }));
        }
        failures
    }
}
