//! Which unwell objects the findings account for. The rest are within the grace period, and still count.

use std::cell::LazyCell;

use super::finding::Finding;
use crate::code::Severity;
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::state::{JobReport, NodeReport, State};
use crate::table::{HashMap, HashSet};

pub(crate) struct Accounts<'a> {
    state: &'a State,
    /// Each with whether it is faulty: a plugin or volume that cannot serve, by a finding of its own.
    touched: HashMap<&'a Ref, bool>,
}

impl<'a> Accounts<'a> {
    pub fn new(state: &'a State, findings: impl Iterator<Item = &'a Finding>) -> Self {
        let mut touched = HashMap::with_capacity_and_hasher(
            findings.size_hint().1.unwrap_or(0),
            Default::default(),
        );
        for finding in findings.filter(|finding| finding.severity != Severity::Info) {
            let is_fault =
                finding.subject.kind == Kind::Plugin || finding.severity == Severity::Critical;
            for object in finding.afflicts() {
                *touched.entry(object).or_default() |= is_fault && *object == finding.subject;
            }
        }
        Self { state, touched }
    }

    fn is_faulty(&self, object: &Ref) -> bool {
        self.touched.get(object) == Some(&true)
    }

    pub fn covers_job(&self, job: &JobReport) -> bool {
        job.allocations
            .iter()
            .chain([&job.this])
            .any(|it| self.touched.contains_key(it))
            || job
                .plugins
                .iter()
                .chain(&job.volumes)
                .any(|it| self.is_faulty(it))
    }

    fn covers_node(&self, node: &NodeReport) -> bool {
        node.volumes
            .iter()
            .chain([&node.this])
            .any(|it| self.touched.contains_key(it))
            || node
                .plugins
                .iter()
                .any(|hosted| self.is_faulty(&hosted.plugin))
    }

    /// The plugins and volumes that are unwell, and all else that is down, with no finding to show for it.
    pub fn left_over(&self) -> Vec<&'a Ref> {
        let State {
            plugins,
            volumes,
            jobs,
            allocations,
            nodes,
            ..
        } = self.state;
        let is_unwell = |health| matches!(health, Health::Down | Health::Degraded);
        let is_covered = |object: &Ref| self.touched.contains_key(object);
        let plugins = plugins
            .iter()
            .filter(|it| is_unwell(it.health) && !is_covered(&it.this));
        let volumes = volumes
            .iter()
            .filter(|it| is_unwell(it.health) && !is_covered(&it.this) && !is_covered(&it.plugin));
        let covered_jobs: LazyCell<HashSet<_>, _> = LazyCell::new(|| {
            jobs.iter()
                .filter(|it| self.covers_job(it))
                .map(|it| &it.this)
                .collect()
        });
        let allocations = allocations.iter().filter(|it| {
            it.health == Health::Down && !is_covered(&it.this) && !covered_jobs.contains(&it.job)
        });
        let jobs = jobs
            .iter()
            .filter(|it| it.health == Health::Down && !self.covers_job(it));
        let nodes = nodes
            .iter()
            .filter(|it| it.health == Health::Down && !self.covers_node(it));
        let storage = plugins.map(|it| &it.this).chain(volumes.map(|it| &it.this));
        storage
            .chain(jobs.map(|it| &it.this))
            .chain(nodes.map(|it| &it.this))
            .chain(allocations.map(|it| &it.this))
            .collect()
    }
}
