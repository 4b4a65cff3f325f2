//! A report as a viewer gets it. Pages, JSON and `check` accept nothing else.

mod access;
mod board;
mod cut;
mod focus;
pub mod markdown;
mod search;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

pub use access::{Access, Rights};
pub use board::{Board, Counts, Line};
use cut::Cutter;
pub use focus::Focus;
use jiff::Timestamp;
pub use search::Hit;
use serde::Serialize;
use strum::IntoEnumIterator;
use utoipa::ToSchema;

use crate::causes::{self, Cause};
use crate::finding::{Finding, Remedy, Severity, mutes};
use crate::history::{self, Entry, Span};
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

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Summary {
    pub health: Health,
    pub stale: bool,
    pub plugins: Tally,
    pub volumes: Tally,
    pub jobs: Tally,
    pub allocations: Tally,
    pub nodes: Tally,
    /// Those that are not muted, by severity.
    #[schema(value_type = BTreeMap<String, usize>)]
    pub findings: BTreeMap<Severity, usize>,
    pub muted_findings: usize,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Tally {
    pub total: usize,
    #[serde(flatten)]
    #[schema(value_type = BTreeMap<String, usize>)]
    pub by_health: BTreeMap<Health, usize>,
}

impl Summary {
    pub fn headline(&self) -> &'static str {
        Self::headline_for(self.health, self.muted_findings > 0)
    }

    pub fn headline_for(verdict: Health, has_mutes: bool) -> &'static str {
        match verdict {
            Health::Down => "Some storage is down",
            Health::Unknown => "Storage health is unknown",
            Health::Degraded => "Some storage is degraded",
            _ if has_mutes => "Storage is healthy, but for what is muted",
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
        let unmuted = || report.findings.iter().filter(|finding| finding.muted.is_none());
        let of_severity = |severity| (severity, unmuted().filter(|finding| finding.severity == severity).count());
        let summary = Summary {
            // A viewer who may read no storage has verified nothing.
            health: if access.reads_any_storage() { verdict(&report, |_| true) } else { Health::Unknown },
            stale: report.stale,
            plugins: Tally::of(&report.plugins),
            volumes: Tally::of(&report.volumes),
            jobs: Tally::of(&report.jobs),
            allocations: Tally::of(&report.allocations),
            nodes: Tally::of(&report.nodes),
            findings: Severity::iter().map(of_severity).collect(),
            muted_findings: report.findings.len() - unmuted().count(),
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

    /// Of an object that the viewer may read. `spans` are those that concern it, and `runs` have been through [`Self::run`].
    pub fn timeline(&self, object: &Ref, mut spans: Vec<Span>, runs: &[Run], now: Timestamp) -> Table<Entry> {
        spans.retain(|span| self.access().reads(object) && self.cutter.may_recall(&span.condition));
        let mut entries = history::timeline(object, &spans, runs, self.stale.then_some(now));
        entries.iter_mut().for_each(|entry| entry.text = self.cutter.sentence(&entry.text));
        entries.into_iter().collect()
    }

    /// Whether the viewer sees all that a mute of this finding would cover.
    pub fn sees_effects_of(&self, finding: &Finding) -> bool {
        causes::with_effects(&self.whole.findings, &finding.thread).iter().all(|it| self.findings.get(&it.id).is_some())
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

    pub fn gap_sentences(&self) -> Vec<String> {
        self.facts.gaps.iter().map(|gap| gap.sentence().to_string()).collect()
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

/// The worst of the chosen plugins and volumes, and of the findings that touch them. A gap in the facts rules out
/// anything better than unknown.
fn verdict(report: &Report, is_chosen: impl Fn(&Ref) -> bool) -> Health {
    if report.stale {
        return Health::Unknown;
    }
    let best = if report.facts.gaps.is_empty() { Health::Healthy } else { Health::Unknown };
    let objects = mutes::unexcused(report).filter(|(object, _)| is_chosen(object)).map(|(_, health)| health);
    let findings = report.findings.iter().filter(|it| it.muted.is_none() && it.touches().any(&is_chosen));
    objects.chain(findings.map(Row::health)).fold(best, Health::min)
}
