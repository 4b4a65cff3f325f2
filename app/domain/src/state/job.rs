use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::allocation::{AllocationReport, Phase};
use super::disks::Ceilings;
use super::index::Index;
use super::volume::VolumeReport;
use crate::facts::{Allocation, Job, JobKind, JobStatus, Source};
use crate::health::Health;
use crate::names::{Key, Ref};
use crate::table::{Identified, Table};

/// A job that provides or uses CSI. Its counts cover only the groups that do.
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
    /// Failed allocations that no evaluation replaces: those of a sysbatch job, or with rescheduling off.
    #[serde(skip)]
    pub given_up: usize,
    pub plugins: Vec<Ref>,
    pub volumes: Vec<Ref>,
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
    ceilings: &Ceilings,
    before: &Table<JobReport>,
) -> Table<JobReport> {
    let facts = index.facts;
    let about_csi = facts
        .jobs
        .values()
        .filter(|job| job.spec.is_none() || !job.groups().is_empty())
        .map(|job| &job.key);
    let keys: BTreeSet<&Key> = about_csi
        .chain(index.allocations_by_job.keys().copied())
        .collect();
    let reports = keys.into_iter().filter_map(|key| {
        let own: Vec<_> = index
            .allocations_of(key)
            .iter()
            .rev()
            .filter_map(|alloc| allocations.get(&alloc.to_ref()))
            .collect();
        let job = facts.jobs.get(key).map(|job| &**job);
        let matters = job.is_some() || own.iter().any(|alloc| alloc.health != Health::Stopped);
        let mut report = matters.then(|| report(index, key, job, &own, volumes))?;
        report.health = ceilings
            .get(&report.this)
            .map_or(report.health, |ceiling| report.health.min(*ceiling));
        Some(report)
    });
    before.followed_by(reports)
}

fn report(
    index: &Index,
    key: &Key,
    job: Option<&Job>,
    own: &[&AllocationReport],
    volumes: &Table<VolumeReport>,
) -> JobReport {
    let (mut running, mut wanted, mut asked, mut waiting_for) = (0, 0, Vec::new(), Vec::new());
    for (job, group) in job
        .into_iter()
        .flat_map(|job| job.groups().iter().map(move |group| (job, group)))
    {
        let of_group = || {
            own.iter()
                .filter(|alloc| alloc.facts.group_name == group.name)
        };
        let up: Vec<_> = of_group()
            .filter(|alloc| alloc.phase == Phase::Running)
            .collect();
        let needed = index.wanted(job, group);
        running += up.len().min(needed);
        wanted += needed;
        for request in &group.volumes {
            let ids = request
                .ids(group.count)
                .map(|id| Ref::volume(&Key::new(&key.namespace, id)));
            let in_use: BTreeSet<_> = up
                .iter()
                .flat_map(|alloc| &alloc.volumes)
                .filter(|_| request.per_alloc)
                .collect();
            for volume in ids {
                if up.len() < needed && !in_use.contains(&volume) {
                    waiting_for.push(volume.clone());
                }
                asked.push(volume);
            }
        }
        waiting_for.extend(
            of_group()
                .filter(|alloc| alloc.phase == Phase::Pending)
                .flat_map(|alloc| alloc.volumes.clone()),
        );
    }
    let unended = || own.iter().filter(|alloc| !alloc.phase.has_ended());
    let worst = unended()
        .map(|alloc| alloc.health)
        .min()
        .unwrap_or(Health::Healthy);
    let unreadable = index.lacks(&[Source::Jobs, Source::Allocations, Source::Nodes])
        || index.is_blind_to(&key.namespace)
        || job.is_some_and(|job| job.spec.is_none());
    let holds_dead_claim = || {
        own.iter()
            .flat_map(|alloc| &alloc.volumes)
            .filter_map(|it| volumes.get(it))
            .flat_map(VolumeReport::dead_claims)
    };
    let is_stalled_elsewhere = || {
        let is_free = |volume: &Ref| {
            volumes
                .get(volume)
                .is_some_and(|it| it.health == Health::Healthy)
        };
        !asked.is_empty() && asked.iter().all(is_free) && has_other_trouble(index, key, own)
    };
    let health = match () {
        () if unreadable || worst == Health::Unknown => Health::Unknown,
        () if wanted == 0 && unended().next().is_none() => {
            let left_a_claim = holds_dead_claim().any(|claim| claim.job == Some(Ref::job(key)));
            if left_a_claim {
                Health::Degraded
            } else {
                Health::Stopped
            }
        }
        () if wanted > 0
            && !unended()
                .any(|alloc| alloc.phase == Phase::Running && alloc.health != Health::Down) =>
        {
            if is_stalled_elsewhere() {
                Health::Degraded
            } else {
                Health::Down
            }
        }
        () if wanted == 0 || running < wanted || worst != Health::Healthy => Health::Degraded,
        () => Health::Healthy,
    };
    let declared = job
        .into_iter()
        .flat_map(Job::groups)
        .flat_map(|group| &group.plugins)
        .map(|task| Ref::plugin(&task.plugin));
    JobReport {
        this: Ref::job(key),
        job_kind: job
            .map(|job| job.kind)
            .or(own.first().map(|alloc| alloc.facts.job_kind))
            .unwrap_or_default(),
        status: job.map_or(JobStatus::Purged, |job| {
            if job.stopped {
                JobStatus::Stopped
            } else {
                job.status.clone()
            }
        }),
        version: job
            .and_then(|job| job.spec.as_ref())
            .map(|spec| spec.version),
        submitted_at: job.and_then(|job| job.submitted_at),
        plugins: Ref::distinct(declared.chain(unended().flat_map(|alloc| alloc.plugins.clone()))),
        volumes: Ref::distinct(
            asked
                .into_iter()
                .chain(unended().flat_map(|alloc| alloc.volumes.clone())),
        ),
        stuck: own
            .iter()
            .filter(|alloc| alloc.phase == Phase::Stuck)
            .count(),
        given_up: own
            .iter()
            .filter(|alloc| {
                alloc.phase == Phase::Failed
                    && is_final(&alloc.facts)
                    && index.is_owed(&alloc.facts)
            })
            .count(),
        waiting_for: Ref::distinct(waiting_for),
        allocations: own.iter().map(|alloc| alloc.this.clone()).collect(),
        health,
        running,
        wanted,
    }
}

fn is_final(alloc: &Allocation) -> bool {
    alloc.job_kind == JobKind::Sysbatch
        || !alloc.job_kind.runs_per_node()
            && alloc.group.as_ref().is_some_and(|it| it.never_rescheduled)
}

/// Whether Nomad's own words show that storage is not what keeps the job from running.
fn has_other_trouble(index: &Index, key: &Key, own: &[&AllocationReport]) -> bool {
    let mut failures = index
        .evaluation_of(key)
        .into_iter()
        .flat_map(|it| it.failures.values())
        .peekable();
    let placed = own.iter().any(|alloc| !alloc.phase.has_ended());
    if failures.peek().is_some() && !placed {
        return failures
            .all(|failure| failure.csi_reasons.is_empty() || failure.nodes_exhausted > 0);
    }
    own.first()
        .is_some_and(|newest| newest.facts.got_its_volumes() && newest.health != Health::Down)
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
            "one too many": s.share("db").and("db", "n1") => "healthy 1/1",
            "one each":
                s.writer("db[0]", "n1").scale("db", 3).with(|s| s.group("db").volumes[0].per_alloc = true).with(|s| s.alloc("a2").group = Some(s.group("db").clone().into()))
                => "degraded 1/3 | waits [db[0], db[1]]",
            "an old one is stuck": s.share("db").signal("a2", 99).and("db", "n1") => "degraded 1/1 | 1 stuck",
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
            "another did": s.stop_job("db").exit("a2", 5).asker("web", "db").and("web", "n0").end("a3", 99)
                => "stopped 0/0",
            "purged": s.purge("db") => "degraded 0/0 | purged",
            "purged, and over": s.purge("db").exit("a2", 5) => "absent",
            "a finished batch": s.make("db", JobKind::Batch).set("a2", Run, Complete, 5).release("a2") => "stopped 0/0",
            "a batch that Nomad has closed":
                s.make("db", JobKind::Batch).exit("a2", 5).job("db").status = JobStatus::Dead
                => "stopped 0/0",
            "closed before it mounted": s.run_of("db", "nightly", 0).fail_mount("a2", "no disk", 5) => "down 0/1 | dead waits [db]",
            "closed after another failure": s.run_of("db", "nightly", 0).fail("a2", 5).release("a2") => "stopped 0/0",
            "a later run has mounted": s.run_of("db", "nightly", 0).fail_mount("a2", "no disk", 9).asker("next", "db").run_of("next", "nightly", 3).and("next", "n0").exit("a3", 5)
                => "stopped 0/0",
            "a later run still waits": s.run_of("db", "nightly", 0).fail_mount("a2", "no disk", 9).asker("next", "db").run_of("next", "nightly", 3).job("next").status = JobStatus::Pending
                => "down 0/1",
            "refused on every node": s.make("db", JobKind::System).exit("a2", 5).refuse("db", "CSI words", 5) => "down 0/1",
            "fit for no node": s.make("db", JobKind::System).exit("a2", 5).refuse("db", "", 5).with(no_csi_reason) => "stopped 0/0",
            "refused, and closed": s.run_of("db", "nightly", 0).make("db", JobKind::Sysbatch).release("a2").collect("a2").refuse("db", "CSI words", 5) => "down 0/1",
            "a dead service": s.exit("a2", 5).collect("a2").job("db").status = JobStatus::Dead => "down 0/1",
            "a template": s.exit("a2", 5).job("db").template = true => "stopped 0/0",
            "a system job": s.make("db", JobKind::System).job("db").queued = [("main".into(), 2)].into()
                => "degraded 1/3",
            "an unread spec": s.exit("a2", 5).hide_spec("db") => "unknown 0/0",
            "an unread namespace": s.exit("a2", 5).gap(Scope::Namespace("default".into())) => "unknown 0/1",
            "unread nodes": s.exit("a2", 5).hide(Source::Nodes) => "unknown 0/1",
            "unread claims": s.hide_claims("db") => "unknown 1/1",
        );
    }
}
