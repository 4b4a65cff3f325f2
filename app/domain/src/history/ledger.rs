//! Turns a series of reports into spans.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Condition, Span};
use crate::{Health, Ref, Report};

/// How often a quiet watch is reported as still going on. A crash loses this much of it.
const HEARTBEAT: SignedDuration = SignedDuration::from_secs(10);

pub struct Ledger {
    /// By key.
    open: BTreeMap<String, Span>,
    watch: Option<Watch>,
    /// A longer pause between two reports counts as not watching.
    patience: SignedDuration,
}

struct Watch {
    since: Timestamp,
    until: Timestamp,
    reported_until: Timestamp,
}

impl Ledger {
    /// `open` are the spans that held when the last ledger ended.
    pub fn new(open: Vec<Span>, patience: SignedDuration) -> Self {
        Self { open: open.into_iter().map(|span| (span.condition.key(), span)).collect(), watch: None, patience }
    }

    /// The spans that began or ended with this report. Each replaces an earlier one of its key and start.
    pub fn record(&mut self, report: &Report, now: Timestamp) -> Vec<Span> {
        // An outage is one gap in the watch, and not a change to every object.
        if report.stale {
            return self.end_watch().into_iter().collect();
        }
        let mut earlier = std::mem::take(&mut self.open);
        let mut changed = Vec::new();
        for (condition, since) in conditions(report) {
            let key = condition.key();
            let span = earlier.remove(&key).unwrap_or_else(|| {
                let span = Span { condition, since: since.map_or(now, |since| since.min(now)), until: None };
                changed.push(span.clone());
                span
            });
            self.open.insert(key, span);
        }
        for (key, span) in earlier {
            match span.condition {
                // What cannot be seen now is not gone.
                Condition::Claim { ref volume, .. } if !report.facts.shows_claims_of(&volume.key()) => {
                    self.open.insert(key, span);
                }
                Condition::Finding { code, ref subject, .. } if report.cannot_tell(code, subject) => {
                    self.open.insert(key, span);
                }
                _ => changed.push(Span { until: Some(now), ..span }),
            }
        }
        changed.extend(self.extend_watch(now, !changed.is_empty()));
        changed
    }

    /// For a report that is the same as the last one, which is cheaper than [`Self::record`].
    pub fn confirm(&mut self, now: Timestamp) -> Vec<Span> {
        if self.watch.is_some() { self.extend_watch(now, false) } else { Vec::new() }
    }

    pub fn end_watch(&mut self) -> Option<Span> {
        self.watch.take().map(|watch| watch.span())
    }

    fn extend_watch(&mut self, now: Timestamp, at_once: bool) -> Vec<Span> {
        let broken = self.watch.take_if(|watch| now.duration_since(watch.until).abs() > self.patience);
        let watch = self.watch.get_or_insert(Watch { since: now, until: now, reported_until: Timestamp::UNIX_EPOCH });
        watch.until = now;
        let is_due = at_once || now.duration_since(watch.reported_until) >= HEARTBEAT;
        if is_due {
            watch.reported_until = now;
        }
        broken.map(|watch| watch.span()).into_iter().chain(is_due.then(|| watch.span())).collect()
    }
}

impl Watch {
    fn span(&self) -> Span {
        Span { condition: Condition::Watched, since: self.since, until: Some(self.until) }
    }
}

/// Each with its start, where Nomad knows one.
fn conditions(report: &Report) -> impl Iterator<Item = (Condition, Option<Timestamp>)> {
    let health = |object: &Ref, health: Health| (Condition::Health { object: object.clone(), health }, None);
    let plugins = report.plugins.iter().map(move |it| health(&it.this, it.health));
    let volumes = report.volumes.iter().map(move |it| health(&it.this, it.health));
    let nodes = report.nodes.iter().map(move |it| health(&it.this, it.health));
    let claims = report.claims().map(|(volume, claim)| {
        let condition = Condition::Claim {
            volume: volume.this.clone(),
            mode: claim.mode,
            allocation: claim.allocation.clone(),
            job: claim.job.clone(),
            node: claim.node.clone(),
        };
        let placed_at = report.facts.allocations.get(&claim.allocation.id).map(|holder| holder.created_at);
        (condition, placed_at)
    });
    let findings = report.findings.iter().map(|it| {
        let (subject, summary) = (it.subject.clone(), it.summary.clone());
        (Condition::Finding { code: it.code, severity: it.severity, subject, summary }, None)
    });
    plugins.chain(volumes).chain(nodes).chain(claims).chain(findings)
}
