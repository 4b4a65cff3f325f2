//! Judges each job that provides or uses storage, by its allocations and its volumes.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::allocation::{AllocationReport, Phase};
use super::health_caps::HealthCaps;
use super::host_placement::{HostPlacement, Shortage, Wanted};
use super::host_volume::HostVolumeReport;
use super::index::Index;
use super::volume::VolumeReport;
use crate::facts::{Allocation, ClientStatus, Group, Job, JobKind, JobStatus, Source};
use crate::health::Health;
use crate::names::{Key, Ref};
use crate::table::{Identified, Table};

/// A job that runs a CSI plugin or uses a volume of either kind. Its counts cover only the groups that do.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct JobReport {
    #[serde(flatten)]
    pub this: Ref,
    pub health: Health,
    #[serde(rename = "type")]
    pub job_kind: JobKind,
    /// Nomad's word, `stopped`, or `purged` when only allocations are left of it.
    #[schema(value_type = String)]
    pub status: JobStatus,
    pub version: Option<u64>,
    pub submitted_at: Option<Timestamp>,
    pub running: usize,
    pub wanted: usize,
    /// Allocations that were told to stop and have not.
    pub stuck: usize,
    /// Failed allocations that no evaluation replaces: those of a sysbatch job, or with
    /// rescheduling off.
    #[serde(skip)]
    pub given_up: usize,
    pub plugins: Vec<Ref>,
    pub volumes: Vec<Ref>,
    /// The host volumes that it uses, has its data on, or has a sticky claim on.
    pub host_volumes: Vec<Ref>,
    /// For each group that host volumes keep from being placed, the first reason.
    #[serde(skip)]
    pub(crate) shortages: Vec<Shortage>,
    /// The volumes of the allocations that should be running and are not.
    pub waiting_for: Vec<Ref>,
    /// Newest first.
    pub allocations: Vec<Ref>,
}

impl Identified for JobReport {
    type Id = Ref;

    fn id(&self) -> &Ref {
        &self.this
    }
}

pub(super) fn derive(
    index: &Index,
    allocations: &Table<AllocationReport>,
    volumes: &Table<VolumeReport>,
    hosted: HostPlacement,
    caps: &HealthCaps,
    before: &Table<JobReport>,
) -> Table<JobReport> {
    let jobs = &index.facts.jobs;
    let mut keys: BTreeSet<&Key> = index.allocations_by_job.keys().copied().collect();
    // A job whose spec cannot be read may use CSI.
    keys.extend(
        jobs.values()
            .filter(|job| job.spec.is_none() || !job.groups().is_empty())
            .map(|job| &job.key),
    );
    before.followed_by(keys.into_iter().filter_map(|key| {
        let newest_first = index.allocations_of(key).iter().rev();
        let own: Vec<_> = newest_first
            .filter_map(|alloc| allocations.get(&alloc.to_ref()))
            .collect();
        let job = jobs.get(key).map(AsRef::as_ref);
        // A purged job is listed only while one of its allocations needs attention.
        if job.is_none() && own.iter().all(|alloc| alloc.health == Health::Stopped) {
            return None;
        }
        let mut report = report(index, key, job, &own, volumes, hosted);
        report.health = caps.apply(&report.this, report.health);
        Some(report)
    }))
}

/// What a job's groups want and have, added up.
#[derive(Default)]
struct Demand {
    running: usize,
    wanted: usize,
    volumes: Vec<Ref>,
    waiting_for: Vec<Ref>,
    host_volumes: Vec<Ref>,
    shortages: Vec<Shortage>,
}

impl Demand {
    fn add_host_volumes(
        &mut self,
        index: &Index,
        key: &Key,
        job: Option<&Job>,
        own: &[&AllocationReport],
        hosted: HostPlacement,
    ) {
        let named = hosted
            .lookups
            .host_volumes_naming(hosted.volumes, &Ref::job(key));
        self.host_volumes
            .extend(named.into_iter().map(|it| it.this.clone()));
        let Some(job) = job.filter(|job| index.is_due(job)) else {
            return;
        };
        for group in job.groups().iter().filter(|it| !it.host_volumes.is_empty()) {
            let mut unplaced = unplaced(job, group, own).into_iter();
            let shortage = unplaced.find_map(|index| hosted.shortage(Wanted { job, group, index }));
            // Nomad counts no node that it has ruled out, so a system job seems to want nothing.
            if shortage.is_some() && self.wanted == 0 {
                self.wanted = 1;
            }
            self.shortages.extend(shortage);
        }
    }

    fn add_group(&mut self, index: &Index, job: &Job, group: &Group, own: &[&AllocationReport]) {
        let mut running = Vec::new();
        for alloc in own.iter().filter(|it| it.facts.group_name == group.name) {
            match alloc.phase {
                Phase::Running => running.push(alloc),
                Phase::Pending => self.waiting_for.extend_from_slice(&alloc.volumes),
                _ => {}
            }
        }
        let wanted = index.wanted(job, group);
        self.running += running.len().min(wanted);
        self.wanted += wanted;
        let in_use: BTreeSet<_> = running.iter().flat_map(|alloc| &alloc.volumes).collect();
        for request in &group.volumes {
            for id in request.ids(group.count) {
                let volume = Ref::volume(&Key::new(&job.key.namespace, id));
                let has_its_allocation = request.per_alloc && in_use.contains(&volume);
                if running.len() < wanted && !has_its_allocation {
                    self.waiting_for.push(volume.clone());
                }
                self.volumes.push(volume);
            }
        }
    }
}

/// The numbers of the group's allocations that Nomad has yet to place. A system job may rightly
/// skip nodes, so it lacks one only if it runs nowhere.
pub(crate) fn unplaced(job: &Job, group: &Group, own: &[&AllocationReport]) -> Vec<usize> {
    let mut filled = BTreeSet::new();
    for alloc in own.iter().map(|it| &it.facts) {
        let is_done =
            job.kind.is_batch() && alloc.client == ClientStatus::Complete && alloc.is_wanted();
        // An update is placed before the allocation that it replaces is stopped, or not at all.
        let is_current = alloc
            .group
            .as_ref()
            .is_none_or(|it| it.host_volumes == group.host_volumes);
        if alloc.group_name == group.name && is_current && (alloc.is_placed() || is_done) {
            filled.insert(alloc.index());
        }
    }
    let count = if job.kind.runs_per_node() {
        group.count.min(1)
    } else {
        group.count
    };
    let missing = count.saturating_sub(filled.len());
    (0..count)
        .filter(|index| !filled.contains(index))
        .take(missing)
        .collect()
}

/// `job` is `None` for a purged job. `own` are the job's allocations, newest first.
fn report(
    index: &Index,
    key: &Key,
    job: Option<&Job>,
    own: &[&AllocationReport],
    volumes: &Table<VolumeReport>,
    hosted: HostPlacement,
) -> JobReport {
    let mut demand = Demand::default();
    let mut plugins = Vec::new();
    if let Some(job) = job {
        for group in job.groups() {
            demand.add_group(index, job, group, own);
            plugins.extend(group.plugins.iter().map(|task| Ref::plugin(&task.plugin)));
        }
    }
    let is_unread = index.lacks(&[Source::Jobs, Source::Allocations, Source::Nodes])
        || index.cannot_read_namespace(&key.namespace)
        || job.is_some_and(|job| job.spec.is_none());
    let health = if is_unread {
        Health::Unknown
    } else {
        demand.add_host_volumes(index, key, job, own, hosted);
        health(index, key, own, &demand, volumes, hosted.volumes)
    };
    let mut own_volumes = demand.volumes;
    for alloc in own.iter().filter(|alloc| !alloc.phase.has_ended()) {
        plugins.extend_from_slice(&alloc.plugins);
        own_volumes.extend_from_slice(&alloc.volumes);
    }
    JobReport {
        this: Ref::job(key),
        health,
        job_kind: match job {
            Some(job) => job.kind,
            None => own.first().map(|it| it.facts.job_kind).unwrap_or_default(),
        },
        status: match job {
            Some(job) if job.stopped => JobStatus::Stopped,
            Some(job) => job.status.clone(),
            None => JobStatus::Purged,
        },
        version: job
            .and_then(|job| job.spec.as_ref())
            .map(|spec| spec.version),
        submitted_at: job.and_then(|job| job.submitted_at),
        running: demand.running,
        wanted: demand.wanted,
        stuck: own.iter().filter(|it| it.phase == Phase::Stuck).count(),
        given_up: own
            .iter()
            .filter(|it| {
                it.phase == Phase::Failed
                    && is_never_replaced(&it.facts)
                    && index.should_be_running(&it.facts)
            })
            .count(),
        plugins: Ref::distinct(plugins),
        volumes: Ref::distinct(own_volumes),
        host_volumes: Ref::distinct(demand.host_volumes),
        shortages: demand.shortages,
        waiting_for: Ref::distinct(demand.waiting_for),
        allocations: own.iter().map(|alloc| alloc.this.clone()).collect(),
    }
}

fn health(
    index: &Index,
    key: &Key,
    own: &[&AllocationReport],
    demand: &Demand,
    volumes: &Table<VolumeReport>,
    host_volumes: &Table<HostVolumeReport>,
) -> Health {
    let live: Vec<_> = own.iter().filter(|it| !it.phase.has_ended()).collect();
    let worst = live
        .iter()
        .map(|it| it.health)
        .min()
        .unwrap_or(Health::Healthy);
    if worst == Health::Unknown {
        return Health::Unknown;
    }
    if demand.wanted == 0 {
        let is_over = live.is_empty() && !has_left_a_dead_claim(key, own, volumes);
        return if is_over {
            Health::Stopped
        } else {
            Health::Degraded
        };
    }
    let any_works = live
        .iter()
        .any(|it| it.phase == Phase::Running && it.health != Health::Down);
    if !any_works {
        let is_consumer = !demand.volumes.is_empty() || uses_only_host_volumes(index, key);
        let is_storage_cleared = is_consumer
            && demand.shortages.is_empty()
            && are_all_healthy(&demand.volumes, volumes)
            && host_volumes
                .pick(&demand.host_volumes)
                .iter()
                .all(|it| it.health == Health::Healthy)
            && has_other_trouble(index, key, own);
        return if is_storage_cleared {
            Health::Degraded
        } else {
            Health::Down
        };
    }
    if demand.running < demand.wanted || worst != Health::Healthy || !demand.shortages.is_empty() {
        Health::Degraded
    } else {
        Health::Healthy
    }
}

fn has_left_a_dead_claim(
    job: &Key,
    own: &[&AllocationReport],
    volumes: &Table<VolumeReport>,
) -> bool {
    let job = Some(Ref::job(job));
    own.iter()
        .flat_map(|alloc| &alloc.volumes)
        .filter_map(|volume| volumes.get(volume))
        .flat_map(VolumeReport::dead_claims)
        .any(|claim| claim.job == job)
}

fn uses_only_host_volumes(index: &Index, key: &Key) -> bool {
    let groups = index
        .facts
        .jobs
        .get(key)
        .map_or(&[][..], |job| job.groups());
    !groups.is_empty()
        && groups
            .iter()
            .all(|it| it.plugins.is_empty() && !it.host_volumes.is_empty())
}

fn are_all_healthy(asked: &[Ref], volumes: &Table<VolumeReport>) -> bool {
    asked.iter().all(|volume| {
        volumes
            .get(volume)
            .is_some_and(|it| it.health == Health::Healthy)
    })
}

fn is_never_replaced(alloc: &Allocation) -> bool {
    alloc.job_kind == JobKind::Sysbatch
        || !alloc.job_kind.runs_per_node()
            && alloc.group.as_ref().is_some_and(|it| it.never_rescheduled)
}

/// Whether Nomad's own records show that storage is not what keeps the job from running.
fn has_other_trouble(index: &Index, key: &Key, own: &[&AllocationReport]) -> bool {
    let is_placed = own.iter().any(|alloc| !alloc.phase.has_ended());
    if !is_placed
        && let Some(evaluation) = index.evaluation_of(key)
        && !evaluation.failures.is_empty()
    {
        return evaluation
            .failures
            .values()
            .all(|failure| failure.csi_reasons.is_empty() || failure.nodes_exhausted > 0);
    }
    own.first().is_some_and(|newest| {
        let is_past_storage =
            newest.facts.got_its_volumes() || newest.facts.has_only_host_volumes();
        is_past_storage && newest.health != Health::Down
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn its_health_follows_its_allocations_unless_storage_is_not_to_blame() {
        let outline = |s: &Scene| match s.report().jobs.get(&job("db")) {
            Some(it) => format!(
                "{} {}/{} | {} waits [{}] {} stuck",
                it.health,
                it.running,
                it.wanted,
                it.status,
                joined(&it.waiting_for),
                it.stuck
            ),
            None => "absent".into(),
        };
        let no_room = |s: &mut Scene| {
            s.evaluation("db")
                .failures
                .values_mut()
                .for_each(|it| it.nodes_exhausted = 1)
        };
        let no_csi_reason = |s: &mut Scene| {
            s.evaluation("db")
                .failures
                .values_mut()
                .for_each(|it| it.csi_reasons.clear())
        };
        cases!(s = Scene::usual(), outline(&s);
            "running": () => "healthy 1/1 | running waits [] 0 stuck",
            "short": s.share("db").scale("db", 2) => "degraded 1/2 | waits [db]",
            "one too many": s.share("db").and_place("db", "n1") => "healthy 1/1",
            "one each":
                s.writer("db[0]", "n1").scale("db", 3).with(|s| s.group("db").volumes[0].per_alloc = true).with(|s| s.alloc("a2").group = Some(s.group("db").clone().into()))
                => "degraded 1/3 | waits [db[0], db[1]]",
            "an old one is stuck": s.share("db").signal("a2", 99).and_place("db", "n1") => "degraded 1/1 | 1 stuck",
            "no node plugin": s.fail("a0", 1) => "degraded 1/1",
            "none": s.exit("a2", 5).collect("a2") => "down 0/1 | waits [db]",
            "refused its volume": s.exit("a2", 5).refuse("db", "CSI words", 5) => "down 0/1",
            "no room": s.exit("a2", 5).refuse("db", "CSI words", 5).with(no_room) => "degraded 0/1",
            "no room, nor a volume": s.exit("a2", 5).refuse("db", "CSI words", 5).with(no_room).deregister("db")
                => "down 0/1",
            "a constraint": s.exit("a2", 5).refuse("db", "", 5).with(no_csi_reason) => "degraded 0/1",
            "placed since": s.set("a2", Run, Pending, 5).refuse("db", "", 9).with(no_csi_reason) => "down 0/1",
            "pulling its image": s.set("a2", Run, Pending, 5).event("a2", "Task Setup", 5) => "degraded 0/1",
            "stopping": s.stop_job("db").signal("a2", 5) => "degraded 0/0 | stopped",
            "stopped": s.stop_job("db").exit("a2", 5) => "stopped 0/0",
            "it left a claim": s.stop_job("db").end("a2", 99) => "degraded 0/0",
            "another did": s.stop_job("db").exit("a2", 5).job_asking_for("web", "db").and_place("web", "n0").end("a3", 99)
                => "stopped 0/0",
            "purged": s.purge("db") => "degraded 0/0 | purged",
            "purged, and over": s.purge("db").exit("a2", 5) => "absent",
            "a finished batch": s.set_job_kind("db", JobKind::Batch).set("a2", Run, Complete, 5).release("a2") => "stopped 0/0",
            "a batch that Nomad has closed":
                s.set_job_kind("db", JobKind::Batch).exit("a2", 5).job("db").status = JobStatus::Dead
                => "stopped 0/0",
            "closed before it mounted": s.run_of("db", "nightly", 0).fail_mount("a2", "no disk", 5) => "down 0/1 | dead waits [db]",
            "closed after another failure": s.run_of("db", "nightly", 0).fail("a2", 5).release("a2") => "stopped 0/0",
            "a later run has mounted": s.run_of("db", "nightly", 0).fail_mount("a2", "no disk", 9).job_asking_for("next", "db").run_of("next", "nightly", 3).and_place("next", "n0").exit("a3", 5)
                => "stopped 0/0",
            "a later run still waits": s.run_of("db", "nightly", 0).fail_mount("a2", "no disk", 9).job_asking_for("next", "db").run_of("next", "nightly", 3).job("next").status = JobStatus::Pending
                => "down 0/1",
            "refused on every node": s.set_job_kind("db", JobKind::System).exit("a2", 5).refuse("db", "CSI words", 5) => "down 0/1",
            "fit for no node": s.set_job_kind("db", JobKind::System).exit("a2", 5).refuse("db", "", 5).with(no_csi_reason) => "stopped 0/0",
            "refused, and closed": s.run_of("db", "nightly", 0).set_job_kind("db", JobKind::Sysbatch).release("a2").collect("a2").refuse("db", "CSI words", 5) => "down 0/1",
            "a dead service": s.exit("a2", 5).collect("a2").job("db").status = JobStatus::Dead => "down 0/1",
            "a template": s.exit("a2", 5).job("db").template = true => "stopped 0/0",
            "a system job": s.set_job_kind("db", JobKind::System).job("db").queued = [("main".into(), 2)].into()
                => "degraded 1/3",
            "an unread spec": s.exit("a2", 5).hide_spec("db") => "unknown 0/0",
            "an unread namespace": s.exit("a2", 5).gap(Scope::Namespace("default".into())) => "unknown 0/1",
            "unread nodes": s.exit("a2", 5).hide(Source::Nodes) => "unknown 0/1",
            "unread claims": s.hide_claims("db") => "unknown 1/1",
        );
    }
}
