//! Says which unhealthy objects the findings explain.
//!
//! An unhealthy object that no finding explains is still within its grace period. It counts against the verdict all the same.

use super::finding::Finding;
use crate::code::Severity;
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::state::{HostVolumeFault, HostVolumeReport, JobReport, NodeReport, State};
use crate::table::{HashMap, HashSet};

/// The objects that a set of findings says something against.
pub(crate) struct FindingCoverage<'a> {
    state: &'a State,
    /// The subjects of the warnings and critical findings, and the objects related to them.
    affected: HashSet<&'a Ref>,
    /// The objects that cannot serve, by a finding of their own. They also explain the jobs and nodes that depend on them.
    faulty: HashSet<&'a Ref>,
}

impl<'a> FindingCoverage<'a> {
    pub fn new(state: &'a State, findings: impl Iterator<Item = &'a Finding>) -> Self {
        let mut affected = HashSet::default();
        let mut faulty = HashSet::default();
        for finding in findings.filter(|finding| finding.severity != Severity::Info) {
            affected.extend(finding.affected());
            if finding.subject.kind == Kind::Plugin || finding.severity == Severity::Critical {
                faulty.insert(&finding.subject);
            }
        }
        Self {
            state,
            affected,
            faulty,
        }
    }

    fn covers(&self, object: &Ref) -> bool {
        self.affected.contains(object)
    }

    pub fn covers_job(&self, job: &JobReport) -> bool {
        self.covers(&job.this)
            || job.allocations.iter().any(|alloc| self.covers(alloc))
            || job
                .plugins
                .iter()
                .any(|plugin| self.faulty.contains(plugin))
            || job
                .volumes
                .iter()
                .any(|volume| self.faulty.contains(volume))
            || job
                .host_volumes
                .iter()
                .any(|volume| self.faulty.contains(volume))
    }

    fn covers_node(&self, node: &NodeReport) -> bool {
        self.covers(&node.this)
            || node.volumes.iter().any(|volume| self.covers(volume))
            || node.host_volumes.iter().any(|volume| self.covers(volume))
            || node
                .plugins
                .iter()
                .any(|hosted| self.faulty.contains(&hosted.plugin))
    }

    fn covers_host_volume(&self, volume: &HostVolumeReport) -> bool {
        let is_down_with_its_node = matches!(
            volume.fault,
            Some(HostVolumeFault::NodeDown | HostVolumeFault::NodeGone)
        );
        self.covers(&volume.this)
            || (is_down_with_its_node && volume.node.as_ref().is_some_and(|it| self.covers(it)))
    }

    /// The objects that no finding explains: plugins and volumes that are down or degraded, and anything else that is down.
    pub fn uncovered(&self) -> Vec<&'a Ref> {
        let state = self.state;
        let is_unhealthy = |health| matches!(health, Health::Down | Health::Degraded);
        let mut uncovered = Vec::new();
        for plugin in state.plugins.iter() {
            if is_unhealthy(plugin.health) && !self.covers(&plugin.this) {
                uncovered.push(&plugin.this);
            }
        }
        for volume in state.volumes.iter() {
            if is_unhealthy(volume.health)
                && !self.covers(&volume.this)
                && !self.covers(&volume.plugin)
            {
                uncovered.push(&volume.this);
            }
        }
        for volume in state
            .host_volumes
            .iter()
            .filter(|it| it.counts_for_verdict())
        {
            if is_unhealthy(volume.health) && !self.covers_host_volume(volume) {
                uncovered.push(&volume.this);
            }
        }
        for job in state.jobs.iter() {
            if job.health == Health::Down && !self.covers_job(job) {
                uncovered.push(&job.this);
            }
        }
        for node in state.nodes.iter() {
            if node.health == Health::Down && !self.covers_node(node) {
                uncovered.push(&node.this);
            }
        }
        // `covers_job` looks at every allocation of a job, so it is asked once for each job.
        let mut covered_jobs = HashMap::default();
        for alloc in state.allocations.iter() {
            if alloc.health != Health::Down || self.covers(&alloc.this) {
                continue;
            }
            let is_job_covered = *covered_jobs.entry(&alloc.job).or_insert_with(|| {
                state
                    .jobs
                    .get(&alloc.job)
                    .is_some_and(|job| self.covers_job(job))
            });
            if !is_job_covered {
                uncovered.push(&alloc.this);
            }
        }
        uncovered
    }
}
