use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use strum::Display;
use utoipa::ToSchema;

use super::{Index, PluginReport, VolumeReport};
use crate::facts::{Allocation, ClientStatus, DesiredStatus, JobKind, Source, TaskEvent};
use crate::list::Table;
use crate::{Health, Ref};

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

pub(super) fn derive(
    index: &Index,
    plugins: &Table<PluginReport>,
    volumes: &Table<VolumeReport>,
) -> Table<AllocationReport> {
    let mut held = HashMap::<&str, Vec<_>>::with_capacity(volumes.len());
    for volume in volumes.iter() {
        volume.claims.iter().for_each(|claim| held.entry(&claim.allocation.id).or_default().push((volume, claim)));
    }
    let mut as_instance = HashMap::<&str, Vec<Health>>::new();
    for (_, instance) in plugins.iter().flat_map(PluginReport::instances) {
        // An instance on standby does its job by being there.
        let health = if instance.health == Health::Stopped { Health::Healthy } else { instance.health };
        instance.allocation.iter().for_each(|alloc| as_instance.entry(&alloc.id).or_default().push(health));
    }

    let reports = index.facts.allocations.values().map(|alloc| {
        let claims = held.get(&*alloc.id).map_or(&[][..], Vec::as_slice);
        let (phase, node) = (phase(index, alloc), alloc.node_ref());
        let storage = claims.iter().map(|(volume, _)| match plugins.get(&volume.plugin) {
            Some(plugin) if plugin.health == Health::Unknown => Health::Unknown,
            Some(plugin) if plugin.nodes.serves(&node) => Health::Healthy,
            _ => Health::Down,
        });
        // A consumer that runs without its claim has lost its volume, or we cannot see it.
        let unclaimed = alloc
            .volumes()
            .map(|(key, _)| Ref::volume(&key))
            .filter(|it| claims.iter().all(|(held, _)| held.this != *it));
        let unclaimed = unclaimed.map(|volume| match volumes.get(&volume) {
            Some(volume) if !volume.claims_known => Health::Unknown,
            None if index.facts.lacks(&[Source::Volumes]) => Health::Unknown,
            _ => Health::Degraded,
        });
        let finished_batch = phase == Phase::Complete && matches!(alloc.job_kind, JobKind::Batch | JobKind::Sysbatch);
        let health = match phase {
            _ if index.facts.lacks(&[Source::Nodes, Source::Jobs, Source::Allocations]) => Health::Unknown,
            Phase::Complete | Phase::Failed | Phase::Lost => {
                let missed = index.is_owed(alloc) && !finished_batch;
                if missed || claims.iter().any(|(_, claim)| claim.state.is_dead()) {
                    Health::Down
                } else {
                    Health::Stopped
                }
            }
            _ if alloc.group.is_none() || index.facts.is_blind_to(&alloc.job.namespace) => Health::Unknown,
            Phase::Stuck | Phase::Unreachable => Health::Down,
            Phase::Pending | Phase::Stopping => Health::Degraded,
            Phase::Running => {
                let as_plugin = as_instance.get(&*alloc.id).into_iter().flatten().copied();
                as_plugin.chain(storage).chain(unclaimed).min().unwrap_or(Health::Healthy)
            }
        };
        let asked = alloc.volumes().map(|(key, _)| Ref::volume(&key));
        AllocationReport {
            this: alloc.to_ref(),
            since: index.changed_at(alloc),
            job: Ref::job(&alloc.job),
            plugins: distinct(alloc.plugins().iter().map(|task| Ref::plugin(&task.plugin))),
            volumes: distinct(asked.chain(claims.iter().map(|(volume, _)| volume.this.clone()))),
            facts: alloc.clone(),
            health,
            phase,
            node,
        }
    });
    reports.collect()
}

pub(super) fn distinct(objects: impl Iterator<Item = Ref>) -> Vec<Ref> {
    let mut all: Vec<_> = objects.collect();
    all.sort_unstable();
    all.dedup();
    all.shrink_to_fit();
    all
}

fn phase(index: &Index, alloc: &Allocation) -> Phase {
    match (alloc.client, index.stop(alloc)) {
        (ClientStatus::Complete, _) => Phase::Complete,
        (ClientStatus::Failed, _) => Phase::Failed,
        (ClientStatus::Lost, _) => Phase::Lost,
        (client, _) if client == ClientStatus::Unknown || !index.node_is_ready(&alloc.node) => Phase::Unreachable,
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
        node: &alloc.node,
        node_name: &alloc.node_name,
        desired_status: alloc.desired,
        client_status: alloc.client,
        job_version: alloc.job_version,
        created_at: alloc.created_at,
        events: &alloc.events,
    };
    fields.serialize(serializer)
}
