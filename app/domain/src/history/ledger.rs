//! Turns a series of reports into spans.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::{Condition, Span};
use crate::{Health, Ref, Report};

/// How often a quiet watch is reported as still going on. A crash loses this much of it.
const HEARTBEAT: SignedDuration = SignedDuration::from_secs(10);

pub struct Ledger {
    /// By key.
    open: HashMap<String, Open>,
    watch: Option<Watch>,
    /// A longer pause between two reports counts as not watching.
    patience: SignedDuration,
}

struct Open {
    span: Box<Span>,
    is_seen: bool,
}

struct Watch {
    since: Timestamp,
    until: Timestamp,
    reported_until: Timestamp,
}

impl Ledger {
    /// `open` are the spans that held when the last ledger ended.
    pub fn new(open: Vec<Span>, patience: SignedDuration) -> Self {
        Self {
            open: open.into_iter().map(|span| (span.condition.key(), Open::of(span))).collect(),
            watch: None,
            patience,
        }
    }

    /// The spans that began or ended with this report.
    pub fn record(&mut self, report: &Report, now: Timestamp) -> Vec<Span> {
        // An outage is one gap in the watch, and not a change to every object.
        if report.stale {
            return self.end_watch().into_iter().collect();
        }
        let mut changed = Vec::new();
        let mut hidden = Vec::new();
        for open in self.open.values_mut() {
            open.is_seen = false;
            if let Condition::Health { object, .. } = &open.span.condition
                && report.facts.may_hide(object)
                && report.find(object).is_none()
            {
                hidden.push((Condition::Health { object: object.clone(), health: Health::Unknown }, None));
            }
        }
        for (condition, since) in conditions(report).chain(hidden) {
            let open = self.open.entry(condition.key()).or_insert_with(|| {
                let span = Span { condition, since: since.map_or(now, |since| since.min(now)), until: None };
                changed.push(span.clone());
                Open::of(span)
            });
            open.is_seen = true;
        }
        // What cannot be seen now is not gone.
        let is_hidden = |condition: &Condition| match condition {
            Condition::Claim { volume, .. } => !report.facts.shows_claims_of(&volume.key()),
            Condition::Finding { code, subject, .. } => report.cannot_tell(*code, subject),
            Condition::Watched | Condition::Health { .. } => false,
        };
        let ended = self.open.extract_if(|_, open| !open.is_seen && !is_hidden(&open.span.condition));
        changed.extend(ended.map(|(_, open)| Span { until: Some(now), ..*open.span }));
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

impl Open {
    fn of(span: Span) -> Self {
        Self { span: span.into(), is_seen: false }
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
