use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::allocation::distinct;
use super::{AllocationReport, Index, Phase, VolumeReport};
use crate::facts::{Job, JobKind, Source};
use crate::list::Table;
use crate::{Health, Key, Ref};

/// A job that provides or uses CSI. Its counts cover only the groups that do.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct JobReport {
    #[serde(flatten)]
    pub this: Ref,
    pub health: Health,
    #[serde(rename = "type")]
    pub job_kind: JobKind,
    /// Nomad's word, `stopped`, or `purged` when only allocations are left of it.
    pub status: String,
    pub version: Option<u64>,
    pub submitted_at: Option<Timestamp>,
    pub running: usize,
    pub wanted: usize,
    /// Allocations that were told to stop and have not.
    pub stuck: usize,
    pub plugins: Vec<Ref>,
    pub volumes: Vec<Ref>,
    /// The volumes of the allocations that should be running and are not.
    pub waiting_for: Vec<Ref>,
    /// Newest first.
    pub allocations: Vec<Ref>,
}

pub(super) fn derive(
    index: &Index,
    allocations: &Table<AllocationReport>,
    volumes: &Table<VolumeReport>,
) -> Table<JobReport> {
    let facts = index.facts;
    let about_csi =
        facts.jobs.values().filter(|job| job.spec.is_none() || !job.groups().is_empty()).map(|job| &job.key);
    let keys: BTreeSet<&Key> = about_csi.chain(index.allocations_by_job.keys().copied()).collect();
    let reports = keys.into_iter().filter_map(|key| {
        let own: Vec<_> =
            index.allocations_of(key).iter().rev().filter_map(|alloc| allocations.get(&alloc.to_ref())).collect();
        let job = facts.jobs.get(key).map(|job| &**job);
        let matters = job.is_some() || own.iter().any(|alloc| alloc.health != Health::Stopped);
        matters.then(|| report(index, key, job, &own, volumes))
    });
    reports.collect()
}

fn report(
    index: &Index,
    key: &Key,
    job: Option<&Job>,
    own: &[&AllocationReport],
    volumes: &Table<VolumeReport>,
) -> JobReport {
    let (mut running, mut wanted, mut asked, mut waiting_for) = (0, 0, Vec::new(), Vec::new());
    for (job, group) in job.into_iter().flat_map(|job| job.groups().iter().map(move |group| (job, group))) {
        let of_group = || own.iter().filter(|alloc| alloc.facts.group_name == group.name);
        let up: Vec<_> = of_group().filter(|alloc| alloc.phase == Phase::Running).collect();
        let needed = index.wanted(job, group);
        running += up.len().min(needed);
        wanted += needed;
        for request in &group.volumes {
            let ids = request.ids(group.count).map(|id| Ref::volume(&Key::new(&key.namespace, id)));
            let in_use: BTreeSet<_> =
                up.iter().flat_map(|alloc| &alloc.volumes).filter(|_| request.per_alloc).collect();
            for volume in ids {
                if up.len() < needed && !in_use.contains(&volume) {
                    waiting_for.push(volume.clone());
                }
                asked.push(volume);
            }
        }
        waiting_for
            .extend(of_group().filter(|alloc| alloc.phase == Phase::Pending).flat_map(|alloc| alloc.volumes.clone()));
    }
    let unended = || own.iter().filter(|alloc| !alloc.facts.client.has_ended());
    let worst = unended().map(|alloc| alloc.health).min().unwrap_or(Health::Healthy);
    let unreadable = index.facts.lacks(&[Source::Jobs, Source::Allocations, Source::Nodes])
        || index.facts.is_blind_to(&key.namespace)
        || job.is_some_and(|job| job.spec.is_none());
    let holds_dead_claim = || {
        own.iter().flat_map(|alloc| &alloc.volumes).filter_map(|it| volumes.get(it)).flat_map(VolumeReport::dead_claims)
    };
    let health = match () {
        () if unreadable || worst == Health::Unknown => Health::Unknown,
        () if wanted == 0 && unended().next().is_none() => {
            let left_a_claim = holds_dead_claim().any(|claim| claim.job == Some(Ref::job(key)));
            if left_a_claim { Health::Degraded } else { Health::Stopped }
        }
        () if wanted > 0 && !unended().any(|alloc| alloc.phase == Phase::Running && alloc.health != Health::Down) => {
            Health::Down
        }
        () if wanted == 0 || running < wanted || worst != Health::Healthy => Health::Degraded,
        () => Health::Healthy,
    };
    let declared =
        job.into_iter().flat_map(Job::groups).flat_map(|group| &group.plugins).map(|task| Ref::plugin(&task.plugin));
    JobReport {
        this: Ref::job(key),
        job_kind: job.map(|job| job.kind).or(own.first().map(|alloc| alloc.facts.job_kind)).unwrap_or_default(),
        status: job.map_or("purged", |job| if job.stopped { "stopped" } else { &job.status }).into(),
        version: job.and_then(|job| job.spec.as_ref()).map(|spec| spec.version),
        submitted_at: job.and_then(|job| job.submitted_at),
        plugins: distinct(declared.chain(unended().flat_map(|alloc| alloc.plugins.clone()))),
        volumes: distinct(asked.into_iter().chain(unended().flat_map(|alloc| alloc.volumes.clone()))),
        stuck: own.iter().filter(|alloc| alloc.phase == Phase::Stuck).count(),
        waiting_for: distinct(waiting_for.into_iter()),
        allocations: own.iter().map(|alloc| alloc.this.clone()).collect(),
        health,
        running,
        wanted,
    }
}
