//! Which unwell objects the findings account for. The rest are within the grace period, and still count.

use std::cell::LazyCell;

use super::finding::Finding;
use crate::code::Severity;
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::state::{JobReport, NodeReport, State};
use crate::table::HashSet;

pub(crate) struct Accounts<'a> {
    state: &'a State,
    touched: HashSet<&'a Ref>,
    /// The plugins and volumes that cannot serve, by a finding of their own.
    faulty: HashSet<&'a Ref>,
}

impl<'a> Accounts<'a> {
    pub fn new(state: &'a State, findings: impl Iterator<Item = &'a Finding>) -> Self {
        let (mut touched, mut faulty) = (HashSet::default(), HashSet::default());
        for finding in findings.filter(|finding| finding.severity != Severity::Info) {
            let subject = &finding.subject;
            touched.extend(finding.afflicts());
            faulty.extend((subject.kind == Kind::Plugin || finding.severity == Severity::Critical).then_some(subject));
        }
        Self { state, touched, faulty }
    }

    pub fn covers_job(&self, job: &JobReport) -> bool {
        job.allocations.iter().chain([&job.this]).any(|it| self.touched.contains(it))
            || job.plugins.iter().chain(&job.volumes).any(|it| self.faulty.contains(it))
    }

    fn covers_node(&self, node: &NodeReport) -> bool {
        node.volumes.iter().chain([&node.this]).any(|it| self.touched.contains(it))
            || node.plugins.iter().any(|hosted| self.faulty.contains(&hosted.plugin))
    }

    /// The plugins and volumes that are unwell, and all else that is down, with no finding to show for it.
    pub fn left_over(&self) -> Vec<&'a Ref> {
        let State { plugins, volumes, jobs, allocations, nodes, .. } = self.state;
        let is_unwell = |health| matches!(health, Health::Down | Health::Degraded);
        let is_covered = |object: &Ref| self.touched.contains(object);
        let plugins = plugins.iter().filter(|it| is_unwell(it.health) && !is_covered(&it.this));
        let volumes =
            volumes.iter().filter(|it| is_unwell(it.health) && !is_covered(&it.this) && !is_covered(&it.plugin));
        let covered_jobs: LazyCell<HashSet<_>, _> =
            LazyCell::new(|| jobs.iter().filter(|it| self.covers_job(it)).map(|it| &it.this).collect());
        let allocations = allocations
            .iter()
            .filter(|it| it.health == Health::Down && !is_covered(&it.this) && !covered_jobs.contains(&it.job));
        let jobs = jobs.iter().filter(|it| it.health == Health::Down && !self.covers_job(it));
        let nodes = nodes.iter().filter(|it| it.health == Health::Down && !self.covers_node(it));
        let storage = plugins.map(|it| &it.this).chain(volumes.map(|it| &it.this));
        storage
            .chain(jobs.map(|it| &it.this))
            .chain(nodes.map(|it| &it.this))
            .chain(allocations.map(|it| &it.this))
            .collect()
    }
}
