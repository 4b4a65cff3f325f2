//! When to tell someone: once when a root cause opens, and once when it clears.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::causes::{self, Cause};
use crate::finding::{Code, Severity};
use crate::{Health, Ref, Report};

/// An effect can show a moment before its cause, or outlast it by one.
const SETTLING: SignedDuration = SignedDuration::from_secs(5);

/// What has been said, and what is about to be. It is stored, so that a restart repeats nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alerts {
    /// By a finding's thread, since when it has been a root cause that nobody was told of.
    rising: BTreeMap<String, Timestamp>,
    open: BTreeMap<String, Open>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Open {
    alert: Alert,
    /// It was muted after it was told, so it is news again when it comes back.
    muted: bool,
    gone_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub status: Status,
    pub at: Timestamp,
    pub finding: String,
    pub code: Code,
    /// The worst of the cause and its effects.
    pub severity: Severity,
    pub subject: Ref,
    pub summary: String,
    pub impact: Option<String>,
    pub since: Timestamp,
    /// Other findings of its code that opened or cleared with it.
    pub likewise: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Open,
    Cleared,
}

impl Alerts {
    /// What to send now. Old data opens nothing and clears nothing.
    pub fn step(&mut self, report: &Report, now: Timestamp, grace: SignedDuration) -> Vec<Alert> {
        if report.stale {
            self.rising.clear();
            self.open.values_mut().for_each(|open| open.gone_since = None);
            return Vec::new();
        }
        let mut due = self.clear(report, now, grace);
        let is_news = |cause: &Cause| {
            let is_told = self.open.get(&cause.root.thread).is_some_and(|open| !open.muted);
            cause.is_problem() && !is_told
        };
        let mut threads = BTreeSet::new();
        let mut news = causes::roots(&report.findings);
        news.retain(|cause| is_news(cause) && threads.insert(&cause.root.thread));
        self.rising.retain(|thread, _| threads.contains(thread));
        for cause in news {
            let root = cause.root;
            let rose_at = *self.rising.entry(root.thread.clone()).or_insert(now);
            // A few rules apply no grace of their own.
            if now.duration_since(rose_at) >= SETTLING && now.duration_since(root.since) >= grace {
                let alert = Alert::open(&cause, now);
                self.rising.remove(&root.thread);
                self.open.insert(root.thread.clone(), Open { alert: alert.clone(), muted: false, gone_since: None });
                due.push(alert);
            }
        }
        fold_alike(due)
    }

    fn clear(&mut self, report: &Report, now: Timestamp, grace: SignedDuration) -> Vec<Alert> {
        let current: BTreeMap<_, _> = report.findings.iter().map(|finding| (&finding.thread, finding)).collect();
        let has_cleared = |thread: &String, open: &mut Open| {
            let (finding, subject) = (current.get(thread), &open.alert.subject);
            open.muted |= finding.is_some_and(|finding| finding.muted.is_some());
            if finding.is_some() || report.cannot_tell(open.alert.code, subject) {
                open.gone_since = None;
                return false;
            }
            // If it has broken again, its finding needs another grace period to come back.
            let is_ill = report.find(subject).is_some_and(|(_, health)| health < Health::Healthy);
            let calm = if is_ill { grace.saturating_mul(2) } else { grace }.saturating_add(SETTLING);
            now.duration_since(*open.gone_since.get_or_insert(now)) >= calm
        };
        let mut cleared = Vec::new();
        self.open.retain(|thread, open| {
            let is_over = has_cleared(thread, open);
            cleared.extend(is_over.then(|| Alert { status: Status::Cleared, at: now, ..open.alert.clone() }));
            !is_over
        });
        cleared
    }
}

/// Three or more of one code at one moment are one event, such as a node that died under its volumes.
fn fold_alike(mut due: Vec<Alert>) -> Vec<Alert> {
    due.sort_by_key(|alert| (alert.status == Status::Open, alert.code, alert.severity));
    let folded = due.chunk_by(|a, b| (a.status, a.code) == (b.status, b.code)).flat_map(|alike| match alike {
        [first, rest @ ..] if rest.len() > 1 => {
            vec![Alert { likewise: rest.iter().map(|it| it.finding.clone()).collect(), ..first.clone() }]
        }
        few => few.to_vec(),
    });
    folded.collect()
}

impl Alert {
    fn open(cause: &Cause, at: Timestamp) -> Self {
        let root = cause.root;
        Self {
            status: Status::Open,
            finding: root.id.clone(),
            code: root.code,
            severity: cause.severity(),
            subject: root.subject.clone(),
            summary: root.summary.to_string(),
            impact: cause.impact(),
            since: root.since,
            likewise: Vec::new(),
            at,
        }
    }
}
