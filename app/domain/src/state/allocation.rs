//! Judges each allocation that provides or uses storage: its phase, and the health of its storage.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use strum::Display;
use utoipa::ToSchema;

use super::claim::ClaimReport;
use super::health_caps::HealthCaps;
use super::host_volume::HostVolumeReport;
use super::index::Index;
use super::plugin::PluginReport;
use super::volume::VolumeReport;
use crate::facts::{Allocation, ClientStatus, DesiredStatus, Source, TaskEvent};
use crate::health::Health;
use crate::names::Ref;
use crate::table::{HashMap, Identified, Table};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct AllocationReport {
    #[serde(flatten)]
    pub this: Ref,
    pub health: Health,
    pub phase: Phase,
    pub since: Timestamp,
    pub job: Ref,
    #[serde(skip)]
    pub node: Ref,
    /// The plugins that it runs.
    pub plugins: Vec<Ref>,
    /// The volumes that it asks for or holds.
    pub volumes: Vec<Ref>,
    /// The host volumes that it has on its node.
    pub host_volumes: Vec<Ref>,
    #[serde(flatten, serialize_with = "fact_fields")]
    #[schema(value_type = AllocationFields)]
    pub facts: Arc<Allocation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    Pending,
    Running,
    Stopping,
    #[strum(to_string = "stuck stopping")]
    Stuck,
    Unreachable,
    Complete,
    Failed,
    Lost,
}

impl Phase {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Complete | Self::Failed | Self::Lost)
    }
}

impl AllocationReport {
    /// How long to wait for it to end: its own shutdown delay and kill timeout, and a margin.
    pub(crate) fn seconds_to_stop(&self) -> i64 {
        self.facts.stop_time().unwrap_or_default().as_secs() + Self::STOP_MARGIN
    }

    pub(crate) const STOP_MARGIN: i64 = 20;
}

impl Identified for AllocationReport {
    type Id = Ref;

    fn id(&self) -> &Ref {
        &self.this
    }
}

/// A claim of an allocation, with its volume.
type Held<'a> = (&'a VolumeReport, &'a ClaimReport);

pub(super) fn derive(
    index: &Index,
    plugins: &Table<PluginReport>,
    volumes: &Table<VolumeReport>,
    host_volumes: &Table<HostVolumeReport>,
    caps: &HealthCaps,
    before: &Table<AllocationReport>,
) -> Table<AllocationReport> {
    let mut claims_by_holder = HashMap::<&str, Vec<Held>>::default();
    for (volume, claim) in volumes.iter().flat_map(VolumeReport::with_claims) {
        let held = claims_by_holder.entry(&claim.allocation.id).or_default();
        held.push((volume, claim));
    }
    let instance_healths = worst_instance_healths(plugins);

    before.followed_by(index.facts.allocations.values().map(|alloc| {
        let this = alloc.to_ref();
        let phase = phase(index, alloc);
        let claims = claims_by_holder
            .remove(alloc.id.as_str())
            .unwrap_or_default();
        let held = claims.iter().map(|(volume, _)| volume.this.clone());
        let asked = alloc.volumes().map(|(key, _)| Ref::volume(&key));
        let own_volumes = Ref::distinct(asked.chain(held));
        let on_node = alloc
            .host_volumes()
            .filter_map(|(name, _)| index.host_volume(&alloc.node, &name));
        let own_host_volumes = Ref::distinct(on_node.map(|volume| volume.to_ref()));
        let health = health_by_phase(index, alloc, phase, &claims).unwrap_or_else(|| {
            let mut storage = storage_health(index, plugins, volumes, alloc, &own_volumes, &claims);
            for volume in host_volumes.pick(&own_host_volumes) {
                storage = storage.min(volume.health_of_users());
            }
            if !index.missing_host_volumes(alloc).is_empty() {
                storage = storage.min(Health::Degraded);
            }
            instance_healths
                .get(alloc.id.as_str())
                .map_or(storage, |as_instance| storage.min(*as_instance))
        });
        AllocationReport {
            health: caps.apply(&this, health),
            this,
            phase,
            since: index.changed_at(alloc),
            job: Ref::job(&alloc.job),
            node: alloc.node_ref(),
            plugins: Ref::distinct(alloc.plugins().iter().map(|task| Ref::plugin(&task.plugin))),
            volumes: own_volumes,
            host_volumes: own_host_volumes,
            facts: alloc.clone(),
        }
    }))
}

/// For each allocation that runs a plugin, the worst health of its instances.
fn worst_instance_healths(plugins: &Table<PluginReport>) -> HashMap<&str, Health> {
    let mut healths = HashMap::<&str, Health>::default();
    for (_, instance) in plugins.iter().flat_map(PluginReport::instances) {
        if let Some(alloc) = &instance.allocation {
            // An instance on standby reads `stopped`, but does its job by being there. So start
            // from `healthy`, which sorts before that.
            let worst = healths.entry(&alloc.id).or_insert(Health::Healthy);
            *worst = instance.health.min(*worst);
        }
    }
    healths
}

/// The health that follows from the phase and from what could be read. `None` for a running
/// allocation, whose health is that of its volumes and instances.
fn health_by_phase(
    index: &Index,
    alloc: &Allocation,
    phase: Phase,
    claims: &[Held],
) -> Option<Health> {
    if index.lacks(&[Source::Nodes, Source::Jobs, Source::Allocations]) {
        return Some(Health::Unknown);
    }
    match phase {
        Phase::Complete | Phase::Failed | Phase::Lost => {
            Some(health_after_end(index, alloc, phase, claims))
        }
        _ if alloc.group.is_none() || index.cannot_read_namespace(&alloc.job.namespace) => {
            Some(Health::Unknown)
        }
        Phase::Stuck => Some(Health::Down),
        Phase::Unreachable if !claims.is_empty() => Some(Health::Down),
        Phase::Unreachable | Phase::Pending | Phase::Stopping => Some(Health::Degraded),
        Phase::Running => None,
    }
}

fn health_after_end(index: &Index, alloc: &Allocation, phase: Phase, claims: &[Held]) -> Health {
    let is_finished_batch = phase == Phase::Complete && alloc.job_kind.is_batch();
    if claims.iter().any(|(_, claim)| claim.state.is_dead()) {
        Health::Down
    } else if is_finished_batch || !index.should_be_running(alloc) {
        Health::Stopped
    } else if alloc.has_only_host_volumes() && !failed_on_a_host_volume(index, alloc) {
        Health::Degraded
    } else if alloc.plugins().is_empty() && alloc.got_its_volumes() {
        // It had its volumes, so storage is not what ended it.
        Health::Degraded
    } else {
        Health::Down
    }
}

/// Nomad's client mounts nothing for a host volume. The task's driver does, and its error then
/// names the path.
fn failed_on_a_host_volume(index: &Index, alloc: &Allocation) -> bool {
    let Some(event) = alloc.trouble() else {
        return false;
    };
    alloc.host_volumes().any(|(name, _)| {
        let path = index
            .host_volume(&alloc.node, &name)
            .and_then(|it| it.path());
        event.message.contains(path.unwrap_or(&name).as_str())
    })
}

/// The worst that a running allocation gets from any volume that it holds or asks for.
fn storage_health(
    index: &Index,
    plugins: &Table<PluginReport>,
    volumes: &Table<VolumeReport>,
    alloc: &Allocation,
    own_volumes: &[Ref],
    claims: &[Held],
) -> Health {
    let node = alloc.node_ref();
    let mut worst = Health::Healthy;
    for (volume, claim) in claims {
        worst = worst.min(match plugins.get(&volume.plugin) {
            _ if volume.is_mount_down(claim) => Health::Down,
            Some(plugin) if plugin.health == Health::Unknown => Health::Unknown,
            Some(plugin) if plugin.nodes.serves(&node) => Health::Healthy,
            // Without a node plugin the tasks run on, and may well go on writing. Only the unmount
            // is lost.
            _ => Health::Degraded,
        });
    }
    for volume in own_volumes {
        if claims.iter().any(|(held, _)| held.this == *volume) {
            continue;
        }
        // An allocation that runs without its claim has lost its volume, unless the claim just
        // cannot be read.
        worst = worst.min(match volumes.get(volume) {
            Some(volume) if !volume.claims_known => Health::Unknown,
            None if index.lacks(&[Source::Volumes]) => Health::Unknown,
            _ => Health::Degraded,
        });
    }
    worst
}

fn phase(index: &Index, alloc: &Allocation) -> Phase {
    let has_ended = index.ended_at(alloc).is_some();
    match (alloc.client, index.stop(alloc)) {
        (ClientStatus::Complete, _) if has_ended => Phase::Complete,
        (ClientStatus::Failed, _) if has_ended => Phase::Failed,
        (ClientStatus::Lost, _) => Phase::Lost,
        (client, _) if client == ClientStatus::Unknown || !index.node_is_ready(&alloc.node) => {
            Phase::Unreachable
        }
        (_, Some(stop)) if stop.stuck => Phase::Stuck,
        (_, Some(_)) => Phase::Stopping,
        (ClientStatus::Pending, None) => Phase::Pending,
        (_, None) => Phase::Running,
    }
}

#[derive(Serialize, ToSchema)]
pub struct AllocationFields<'a> {
    slot: &'a str,
    node: &'a str,
    node_name: &'a str,
    desired_status: DesiredStatus,
    client_status: ClientStatus,
    job_version: u64,
    created_at: Timestamp,
    events: &'a [TaskEvent],
}

fn fact_fields<S: Serializer>(alloc: &Arc<Allocation>, serializer: S) -> Result<S::Ok, S::Error> {
    let fields = AllocationFields {
        slot: &alloc.name,
        node: alloc.node.as_str(),
        node_name: &alloc.node_name,
        desired_status: alloc.desired,
        client_status: alloc.client,
        job_version: alloc.job_version,
        created_at: alloc.created_at,
        events: &alloc.events,
    };
    fields.serialize(serializer)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_found_by_the_start_of_its_id_by_who_may_read_it() {
        let report = Scene::usual().writer("covert", "n1").report();
        let found = |start, access| {
            report
                .allocation_by_prefix(start, &access)
                .map_or_else(|why| why, |it| it.id.to_string())
        };
        assert_eq!(found("c", Access::Everything), "covert3");
        assert!(
            found("c", default_only()).starts_with("No allocation")
                && found("a", default_only()).contains("several")
        );
    }

    #[test]
    fn its_health_is_that_of_its_storage() {
        let outline = |s: &Scene, id| {
            s.report()
                .allocations
                .get(&alloc(id))
                .map(|it| format!("{} {}", it.health, it.phase))
                .unwrap()
        };
        cases!(s = Scene::usual(), outline(&s, "a2");
            "running": () => "healthy running",
            "no node plugin": s.fail("a0", 1) => "degraded running",
            "a broken mount": s.probe("n0", 1).mount("a2").state = MountState::Failing => "down running",
            "an unread plugin": s.hide_plugin_detail() => "unknown running",
            "without its claim": s.release("a2") => "degraded running",
            "without its volume": s.deregister("db") => "degraded running",
            "unread claims": s.hide_claims("db") => "unknown running",
            "unread volumes": s.hide(Source::Volumes) => "unknown running",
            "an unread spec": s.alloc("a2").group = None => "unknown running",
            "an unread namespace": s.release("a2").gap(Scope::Namespace("default".into())) => "unknown running",
            "unread jobs": s.exit("a2", 5).hide(Source::Jobs) => "unknown complete",
            "pending": s.set("a2", Run, Pending, 5) => "degraded pending",
            "stopping": s.signal("a2", 5) => "degraded stopping",
            "over, with a task left": s.fail_with_live_task("a2", 5).alloc("a2").client = Complete => "degraded stopping",
            "stuck": s.fail_with_live_task("a2", 99) => "down stuck stopping",
            "out of reach": s.node_down("n0", 1) => "down unreachable",
            "out of reach, with no claim": s.release("a2").set("a2", Run, ClientStatus::Unknown, 1)
                => "degraded unreachable",
            "stopped": s.exit("a2", 5) => "stopped complete",
            "with a dead claim": s.lose("a2", 5) => "down lost",
            "failed before it mounted": s.fail("a2", 5).release("a2") => "down failed",
            "failed after": s.event("a2", "Started", 500).fail("a2", 5).release("a2") => "degraded failed",
            "failed in its set-up": s.event("a2", "Task Setup", 500).fail("a2", 5).release("a2") => "down failed",
            "replaced": s.fail("a2", 5).release("a2").replace("a2", "n1") => "stopped failed",
            "of an old version": s.fail("a2", 5).release("a2").spec("db").version = 1 => "stopped failed",
            "of a purged namesake": s.fail("a2", 5).release("a2").job("db").create_index = 3 => "stopped failed",
            "a finished batch": s.set_job_kind("db", JobKind::Batch).set("a2", Run, Complete, 5).release("a2")
                => "stopped complete",
            "a failed batch": s.set_job_kind("db", JobKind::Batch).fail("a2", 5).release("a2") => "down failed",
        );
        cases!(s = Scene::usual(), outline(&s, "a1");
            "a failing probe": s.fail_probe(Role::Node, "n1", 1) => "down running",
            "on standby": s.and_place("nodes", "n1") => "healthy running",
            "crashed": s.event("a1", "Started", 500).fail("a1", 5) => "down failed",
        );
    }
}
