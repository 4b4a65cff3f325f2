//! Turns a series of reports into spans.

use jiff::{SignedDuration, Timestamp};

use super::outages::Outages;
use super::reasons;
use super::span::{Condition, Span};
use crate::code::Code;
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::report::Report;
use crate::table::HashMap;
use crate::text::Sentence;

/// How often a quiet watch is reported as still going on. A crash loses this much of it.
const HEARTBEAT: SignedDuration = SignedDuration::from_secs(10);

pub struct Ledger {
    /// By key.
    open: HashMap<String, Open>,
    watch: Option<Watch>,
    /// While Nomad cannot be read.
    unreadable: Option<Span>,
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
            open: open
                .into_iter()
                .map(|span| (span.condition.key(), Open::of(span)))
                .collect(),
            watch: None,
            unreadable: None,
            patience,
        }
    }

    /// The spans that began or ended with this report.
    pub fn record(&mut self, report: &Report, now: Timestamp) -> Vec<Span> {
        // An outage is one gap in the watch, and not a change to every object.
        if report.stale {
            // The watch went on until the facts proved old, but they verify nothing past the last look.
            let until_last_look = |watch: Watch| {
                Watch {
                    until: watch.until.min(report.judged_at).max(watch.since),
                    ..watch
                }
                .span()
            };
            let watched = self.watch.take().map(until_last_look);
            if let Some(since) = watched.as_ref().and_then(|it| it.until) {
                self.unreadable = Some(Span {
                    condition: Condition::Unreadable,
                    since,
                    until: Some(since),
                });
            }
            return watched.into_iter().chain(self.confirm(now)).collect();
        }
        let mut changed: Vec<_> = self
            .unreadable
            .take()
            .map(|it| Span {
                until: Some(now),
                ..it
            })
            .into_iter()
            .collect();
        let mut hidden = Vec::new();
        for open in self.open.values_mut() {
            open.is_seen = false;
            if let Condition::Health { object, plugin, .. } = &open.span.condition
                && report.facts.may_hide(object)
                && report.find(object).is_none()
            {
                hidden.push(Condition::health(object, Health::Unknown, plugin.as_ref()));
            }
        }
        let outages = Outages::of(report);
        let healths = self.healths(report, &outages);
        let conditions = outages
            .conditions(now)
            .chain(healths)
            .chain(claims_and_findings(report));
        for mut condition in conditions.chain(hidden) {
            let key = condition.key();
            if let Some(open) = self
                .open
                .get_mut(&key)
                .filter(|open| says_more(&condition, &open.span.condition))
            {
                open.span.condition = condition.clone();
                changed.push(Span::clone(&open.span));
            }
            let open = self.open.entry(key).or_insert_with(|| {
                if let Condition::Health {
                    object,
                    health,
                    reason,
                    ..
                } = &mut condition
                {
                    *reason = reasons::of(report, object, *health);
                }
                let span = Span {
                    condition,
                    since: now,
                    until: None,
                };
                changed.push(span.clone());
                Open::of(span)
            });
            open.is_seen = true;
        }
        // What cannot be seen now is not gone.
        let is_hidden = |condition: &Condition| match condition {
            Condition::Claim { volume, .. } => !report.facts.shows_claims_of(&volume.key()),
            Condition::Finding { code, subject, .. } => report.cannot_tell(*code, subject),
            Condition::Outage {
                plugin, found_at, ..
            } => found_at.is_some() && report.cannot_tell(Code::ConsumerWithoutPlugin, plugin),
            Condition::Watched | Condition::Unreadable | Condition::Health { .. } => false,
        };
        let ended = self
            .open
            .extract_if(|_, open| !open.is_seen && !is_hidden(&open.span.condition));
        changed.extend(ended.map(|(_, open)| Span {
            until: Some(now),
            ..*open.span
        }));
        changed.extend(self.extend_watch(now, !changed.is_empty()));
        changed
    }

    /// One that is on record as healthy stays so while outages alone explain that it is not.
    fn healths(&self, report: &Report, outages: &Outages) -> Vec<Condition> {
        let on_record =
            |object: &Ref, health, plugin: Option<&Ref>, is_explained: &dyn Fn() -> bool| {
                let of = |health| Condition::health(object, health, plugin);
                let was_healthy = |healthy: &Condition| {
                    self.open
                        .get(&healthy.key())
                        .is_some_and(|it| it.span.condition == *healthy)
                };
                let stays = health != Health::Healthy
                    && is_explained()
                    && was_healthy(&of(Health::Healthy));
                of(if stays { Health::Healthy } else { health })
            };
        let plugins = report
            .plugins
            .iter()
            .map(|it| on_record(&it.this, it.health, None, &|| false));
        let volumes = report.volumes.iter().map(|it| {
            on_record(&it.this, it.health, Some(&it.plugin), &|| {
                outages.explain_volume(it)
            })
        });
        let nodes = report
            .nodes
            .iter()
            .map(|it| on_record(&it.this, it.health, None, &|| outages.explain_node(it)));
        plugins.chain(volumes).chain(nodes).collect()
    }

    /// For a report that is the same as the last one, which is cheaper than [`Self::record`].
    pub fn confirm(&mut self, now: Timestamp) -> Vec<Span> {
        match &mut self.unreadable {
            Some(span)
                if span
                    .until
                    .is_some_and(|until| now.duration_since(until) >= HEARTBEAT) =>
            {
                span.until = Some(now);
                vec![span.clone()]
            }
            None if self.watch.is_some() => self.extend_watch(now, false),
            _ => Vec::new(),
        }
    }

    pub fn end_watch(&mut self) -> Option<Span> {
        self.watch.take().map(|watch| watch.span())
    }

    fn extend_watch(&mut self, now: Timestamp, at_once: bool) -> Vec<Span> {
        let broken = self
            .watch
            .take_if(|watch| now.duration_since(watch.until).abs() > self.patience);
        let watch = self.watch.get_or_insert(Watch {
            since: now,
            until: now,
            reported_until: Timestamp::UNIX_EPOCH,
        });
        watch.until = now;
        let is_due = at_once || now.duration_since(watch.reported_until) >= HEARTBEAT;
        if is_due {
            watch.reported_until = now;
        }
        broken
            .map(|watch| watch.span())
            .into_iter()
            .chain(is_due.then(|| watch.span()))
            .collect()
    }
}

impl Open {
    fn of(span: Span) -> Self {
        Self {
            span: span.into(),
            is_seen: false,
        }
    }
}

impl Watch {
    fn span(&self) -> Span {
        Span {
            condition: Condition::Watched,
            since: self.since,
            until: Some(self.until),
        }
    }
}

fn says_more(now: &Condition, stored: &Condition) -> bool {
    match (now, stored) {
        // What is learnt of two writers afterwards is what the timeline is opened for.
        (Condition::Finding { code, .. }, _) => code.is_urgent() && now != stored,
        (
            Condition::Outage {
                found_at: Some(_), ..
            },
            Condition::Outage { found_at: None, .. },
        ) => true,
        _ => false,
    }
}

fn claims_and_findings(report: &Report) -> impl Iterator<Item = Condition> {
    let claims = report.claims().map(|(volume, claim)| Condition::Claim {
        volume: volume.this.clone(),
        mode: claim.mode,
        allocation: claim.allocation.clone(),
        job: claim.job.clone(),
        node: claim.node.clone(),
        placed_at: report
            .facts
            .allocation(&claim.allocation)
            .map(|holder| holder.created_at),
    });
    let findings = report
        .findings
        .iter()
        .filter(|it| !it.code.is_advice() && !Outages::stand_for(it.code))
        .map(|it| {
            let (subject, summary) = (it.subject.clone(), Sentence::clone(&it.summary));
            // Hundreds of volumes can relate to one plugin, whose own finding says it all.
            let related = it
                .related
                .iter()
                .filter(|it| matches!(it.kind, Kind::Volume | Kind::Node))
                .cloned()
                .collect();
            Condition::Finding {
                code: it.code,
                severity: it.severity,
                subject,
                summary,
                related: Some(related),
            }
        });
    claims.chain(findings)
}
