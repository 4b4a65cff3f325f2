//! A report as a viewer gets it. Pages, JSON and `check` accept nothing else.

mod access;
mod cut;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

pub use access::{Access, Rights};
use cut::Cutter;
use serde::Serialize;
use strum::IntoEnumIterator;

use crate::causes::{self, Cause};
use crate::finding::{Finding, Remedy, Severity};
use crate::list::{Row, Table};
use crate::plans::{self, Blocked, Intent, Run, SavedVolume};
use crate::{Health, Ref, Report, Sentence};

#[derive(Debug)]
pub struct View {
    report: Arc<Report>,
    /// Guards see everything, so plans are made from this.
    whole: Arc<Report>,
    cutter: Cutter,
    pub summary: Summary,
    pub namespaces: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub health: Health,
    pub stale: bool,
    pub plugins: Tally,
    pub volumes: Tally,
    pub jobs: Tally,
    pub allocations: Tally,
    pub nodes: Tally,
    pub findings: BTreeMap<Severity, usize>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Tally {
    pub total: usize,
    #[serde(flatten)]
    pub by_health: BTreeMap<Health, usize>,
}

impl Summary {
    pub fn headline(&self) -> &'static str {
        match self.health {
            Health::Down => "Some storage is down",
            Health::Unknown => "Storage health is unknown",
            Health::Degraded => "Some storage is degraded",
            Health::Healthy | Health::Stopped => "Storage is healthy",
        }
    }
}

impl Tally {
    fn of<T: Row>(table: &Table<T>) -> Self {
        let by_health =
            Health::iter().map(|health| (health, table.iter().filter(|row| row.health() == health).count()));
        Self { total: table.len(), by_health: by_health.collect() }
    }
}

impl View {
    pub fn of(whole: Arc<Report>, access: &Access) -> Self {
        let cutter = Cutter::new(&whole, access.clone());
        let report = if *access == Access::Everything { whole.clone() } else { Arc::new(cutter.report(&whole)) };
        let of_severity =
            |severity| (severity, report.findings.iter().filter(|finding| finding.severity == severity).count());
        let summary = Summary {
            // A viewer who may read no storage has verified nothing.
            health: if access.reads_any_storage() { verdict(&report) } else { Health::Unknown },
            stale: report.stale,
            plugins: Tally::of(&report.plugins),
            volumes: Tally::of(&report.volumes),
            jobs: Tally::of(&report.jobs),
            allocations: Tally::of(&report.allocations),
            nodes: Tally::of(&report.nodes),
            findings: [Severity::Critical, Severity::Warning, Severity::Info].map(of_severity).into(),
        };
        let namespaces = report.volumes.iter().map(Row::namespace).chain(report.jobs.iter().map(Row::namespace));
        let namespaces = namespaces.flatten().collect::<BTreeSet<_>>().into_iter().map(String::from).collect();
        Self { report, whole, cutter, summary, namespaces }
    }

    pub fn access(&self) -> &Access {
        &self.cutter.access
    }

    pub fn sentence(&self, sentence: &Sentence) -> Sentence {
        self.cutter.sentence(sentence)
    }

    /// What blocks an action now, if anything does.
    pub fn blocker(&self, intent: &Intent) -> Option<Blocked> {
        let mut blocked = plans::plan(&self.whole, intent).blockers.into_iter().next()?;
        self.cutter.blocked(&mut blocked);
        Some(blocked)
    }

    pub fn reason_to_stay_up(&self, node: &Ref) -> Option<Sentence> {
        Some(self.cutter.sentence(&self.whole.nodes.get(node)?.reason_to_stay_up(&self.whole)?))
    }

    /// A plan or an audit entry as the viewer may see it, if they may.
    pub fn run(&self, run: Run) -> Option<Run> {
        self.access().reads(&run.plan.target).then(|| self.cutter.run(run))
    }

    pub fn leftover(&self, run: &Run) -> Option<Remedy> {
        run.leftover(&self.whole)
    }

    /// A volume that can be restored, if the viewer may see it.
    pub fn restorable(&self, mut saved: SavedVolume) -> Option<SavedVolume> {
        saved.holders = saved.holders.iter().map(|holder| self.cutter.sentence(holder)).collect();
        saved.spec = saved.spec.masked();
        let volume = Ref::volume(&saved.spec.key);
        (self.access().reads(&volume) && self.whole.volumes.get(&volume).is_none()).then_some(saved)
    }

    pub fn causes(&self) -> Vec<Cause<'_>> {
        causes::group(&self.findings)
    }

    /// The findings about an object first, then those that mention it.
    pub fn findings_touching(&self, object: &Ref) -> Vec<&Finding> {
        let mut found: Vec<_> =
            self.findings.worst_first().filter(|finding| finding.touches().any(|it| it == object)).collect();
        found.sort_by_key(|finding| finding.subject != *object);
        found
    }
}

impl Deref for View {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.report
    }
}

/// The worst of the plugins, the volumes and the findings. A gap in the facts rules out anything better than unknown.
fn verdict(report: &Report) -> Health {
    if report.stale {
        return Health::Unknown;
    }
    let best = if report.facts.gaps.is_empty() { Health::Healthy } else { Health::Unknown };
    let objects = report.plugins.iter().map(Row::health).chain(report.volumes.iter().map(Row::health));
    objects.chain(report.findings.iter().map(Row::health)).fold(best, Health::min)
}
