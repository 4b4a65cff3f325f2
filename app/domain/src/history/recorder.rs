//! Turns a series of reports into spans.

use jiff::{SignedDuration, Timestamp};

use super::outages::{self, Outages};
use super::reasons;
use super::span::{Condition, Span};
use crate::code::Code;
use crate::diagnosis::{Finding, rule_for};
use crate::facts::{ClaimMode, Source};
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::report::Report;
use crate::table::HashMap;
use crate::text::Sentence;

/// How often the span of the watch is extended while nothing changes. A crash loses this much of
/// it.
const HEARTBEAT: SignedDuration = SignedDuration::from_secs(10);

/// Compares each report with the spans that are open, and says which spans to store.
pub struct SpanRecorder {
    /// By [`Condition::key`].
    open: HashMap<String, OpenSpan>,
    /// Set while Nomad is being read.
    watch: Option<Watch>,
    /// Set while Nomad cannot be read.
    unreadable: Option<Span>,
    /// A longer pause between two reports counts as not watching.
    max_pause: SignedDuration,
}

struct OpenSpan {
    span: Box<Span>,
    /// Whether its condition holds in the report that is being recorded.
    still_holds: bool,
}

impl OpenSpan {
    fn new(span: Span) -> Self {
        Self {
            span: span.into(),
            still_holds: true,
        }
    }
}

/// An unbroken time in which Nomad was being read.
struct Watch {
    since: Timestamp,
    until: Timestamp,
    /// The end that was last handed out to be stored.
    stored_until: Timestamp,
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

impl SpanRecorder {
    /// `open` are the spans that had not ended when csiwatch last stopped.
    pub fn new(open: Vec<Span>, max_pause: SignedDuration) -> Self {
        let open = open
            .into_iter()
            .map(|span| (span.condition.key(), OpenSpan::new(span)));
        Self {
            open: open.collect(),
            watch: None,
            unreadable: None,
            max_pause,
        }
    }

    /// Returns the spans that began, changed or ended with this report.
    pub fn record(&mut self, report: &Report, now: Timestamp) -> Vec<Span> {
        if report.stale {
            return self.record_stale(report, now);
        }
        let mut changed = Vec::new();
        if let Some(unreadable) = self.unreadable.take() {
            changed.push(Span {
                until: Some(now),
                ..unreadable
            });
        }
        for open in self.open.values_mut() {
            open.still_holds = false;
        }
        let outages = Outages::of(report);
        let conditions = outages
            .conditions(now)
            .chain(self.healths(report, &outages))
            .chain(claims(report))
            .chain(uses_of_host_volumes(report))
            .chain(sizes(report))
            .chain(findings(report))
            .chain(self.healths_of_hidden_objects(report));
        for condition in conditions {
            if let Some(span) = self.note_condition(condition, report, now) {
                changed.push(span);
            }
        }
        let ended = self.open.extract_if(|_, open| {
            !open.still_holds && !may_be_hidden(&open.span.condition, report)
        });
        changed.extend(ended.map(|(_, open)| Span {
            until: Some(now),
            ..*open.span
        }));
        changed.extend(self.extend_watch(now, !changed.is_empty()));
        changed
    }

    /// An outage of Nomad is stored as one gap in the watch, and not as a change to every object.
    fn record_stale(&mut self, report: &Report, now: Timestamp) -> Vec<Span> {
        let mut changed = Vec::new();
        if let Some(mut watch) = self.watch.take() {
            // The watch was extended until the facts proved stale, but they verify nothing past the
            // last read.
            watch.until = watch.until.min(report.judged_at).max(watch.since);
            self.unreadable = Some(Span {
                condition: Condition::Unreadable,
                since: watch.until,
                until: Some(watch.until),
            });
            changed.push(watch.span());
        }
        changed.extend(self.record_unchanged(now));
        changed
    }

    /// Notes that a condition holds. Returns its span if that is new or has changed.
    fn note_condition(
        &mut self,
        mut condition: Condition,
        report: &Report,
        now: Timestamp,
    ) -> Option<Span> {
        let key = condition.key();
        if let Some(open) = self.open.get_mut(&key) {
            open.still_holds = true;
            if !says_more(&condition, &open.span.condition) {
                return None;
            }
            open.span.condition = condition;
            return Some(Span::clone(&open.span));
        }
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
        self.open.insert(key, OpenSpan::new(span.clone()));
        Some(span)
    }

    /// An object that is on record as healthy stays so while plugin outages alone explain why it is
    /// not. The outages are laid over its timeline when that is read.
    fn healths(&self, report: &Report, outages: &Outages) -> Vec<Condition> {
        let mut healths = Vec::new();
        for plugin in report.plugins.iter() {
            healths.push(Condition::health(&plugin.this, plugin.health, None));
        }
        for volume in report.volumes.iter() {
            let plugin = Some(&volume.plugin);
            let stays_healthy = volume.health != Health::Healthy
                && outages.explain_volume(volume)
                && self.is_recorded_healthy(&volume.this, plugin);
            let health = if stays_healthy {
                Health::Healthy
            } else {
                volume.health
            };
            healths.push(Condition::health(&volume.this, health, plugin));
        }
        for volume in report.host_volumes.iter() {
            healths.push(Condition::health(&volume.this, volume.health, None));
        }
        for node in report.nodes.iter() {
            let stays_healthy = node.health != Health::Healthy
                && outages.explain_node(node)
                && self.is_recorded_healthy(&node.this, None);
            let health = if stays_healthy {
                Health::Healthy
            } else {
                node.health
            };
            healths.push(Condition::health(&node.this, health, None));
        }
        healths
    }

    fn is_recorded_healthy(&self, object: &Ref, plugin: Option<&Ref>) -> bool {
        let healthy = Condition::health(object, Health::Healthy, plugin);
        self.open
            .get(&healthy.key())
            .is_some_and(|open| open.span.condition == healthy)
    }

    /// An object that is missing from the report because of a gap is unknown, and not gone.
    fn healths_of_hidden_objects(&self, report: &Report) -> Vec<Condition> {
        let mut healths = Vec::new();
        for open in self.open.values() {
            if let Condition::Health { object, plugin, .. } = &open.span.condition
                && report.facts.may_hide(object)
                && report.find(object).is_none()
            {
                healths.push(Condition::health(object, Health::Unknown, plugin.as_ref()));
            }
        }
        healths
    }

    /// A cheaper [`Self::record`], for when the report is the same as the last one.
    pub fn record_unchanged(&mut self, now: Timestamp) -> Vec<Span> {
        if let Some(span) = &mut self.unreadable {
            if span
                .until
                .is_some_and(|until| now.duration_since(until) >= HEARTBEAT)
            {
                span.until = Some(now);
                return vec![span.clone()];
            }
        } else if self.watch.is_some() {
            return self.extend_watch(now, false);
        }
        Vec::new()
    }

    /// Returns the last span of the watch, to be stored when csiwatch stops.
    pub fn end_watch(&mut self) -> Option<Span> {
        self.watch.take().map(|watch| watch.span())
    }

    fn extend_watch(&mut self, now: Timestamp, store_at_once: bool) -> Vec<Span> {
        let mut changed = Vec::new();
        if let Some(broken) = self
            .watch
            .take_if(|watch| now.duration_since(watch.until).abs() > self.max_pause)
        {
            changed.push(broken.span());
        }
        let watch = self.watch.get_or_insert(Watch {
            since: now,
            until: now,
            stored_until: Timestamp::UNIX_EPOCH,
        });
        watch.until = now;
        if store_at_once || now.duration_since(watch.stored_until) >= HEARTBEAT {
            watch.stored_until = now;
            changed.push(watch.span());
        }
        changed
    }
}

/// Whether a condition that the report lacks may still hold behind a gap in the facts.
fn may_be_hidden(condition: &Condition, report: &Report) -> bool {
    match condition {
        Condition::Claim {
            volume, allocation, ..
        } if volume.kind == Kind::HostVolume => {
            report.facts.may_hide(allocation) || report.facts.lacks(&[Source::Nodes, Source::Jobs])
        }
        Condition::Claim { volume, .. } | Condition::Size { volume, .. } => {
            !report.facts.shows_claims_of(&volume.key())
        }
        Condition::Finding { code, subject, .. } => report.cannot_tell(*code, subject),
        Condition::Outage {
            plugin, found_at, ..
        } => found_at.is_some() && report.cannot_tell(Code::ConsumerWithoutPlugin, plugin),
        Condition::Watched | Condition::Unreadable | Condition::Health { .. } => false,
    }
}

/// Whether the present form of a condition should replace the one that is stored.
fn says_more(present: &Condition, stored: &Condition) -> bool {
    match (present, stored) {
        // After two writers shared a disk, the reader wants the last that was learnt of them.
        (Condition::Finding { code, .. }, _) => rule_for(*code).is_urgent() && present != stored,
        (
            Condition::Outage {
                found_at: Some(_), ..
            },
            Condition::Outage { found_at: None, .. },
        ) => true,
        _ => false,
    }
}

fn claims(report: &Report) -> impl Iterator<Item = Condition> {
    report.claims().map(|(volume, claim)| Condition::Claim {
        volume: volume.this.clone(),
        mode: claim.mode,
        allocation: claim.allocation.clone(),
        job: claim.job.clone(),
        node: claim.node.clone(),
        placed_at: report
            .facts
            .allocation(&claim.allocation)
            .map(|holder| holder.created_at),
    })
}

fn uses_of_host_volumes(report: &Report) -> Vec<Condition> {
    let mut uses = Vec::new();
    for volume in report.host_volumes.iter() {
        let writers = volume.disk.writers.iter().map(|it| (it, ClaimMode::Write));
        let readers = volume.disk.readers.iter().map(|it| (it, ClaimMode::Read));
        for (user, mode) in writers.chain(readers) {
            let Some(allocation) = &user.allocation else {
                continue;
            };
            uses.push(Condition::Claim {
                volume: volume.this.clone(),
                mode,
                allocation: allocation.clone(),
                job: user.job.clone(),
                node: user.node.clone(),
                placed_at: report.facts.allocation(allocation).map(|it| it.created_at),
            });
        }
    }
    uses
}

/// Nomad's list of volumes has no sizes, so a volume whose detail is unread is left out.
fn sizes(report: &Report) -> impl Iterator<Item = Condition> {
    let read = report.volumes.iter().filter(|volume| volume.claims_known);
    read.filter_map(|volume| {
        Some(Condition::Size {
            volume: volume.this.clone(),
            create_index: volume.facts.create_index,
            bytes: volume.disk_size()?,
        })
    })
}

fn findings(report: &Report) -> impl Iterator<Item = Condition> {
    report
        .findings
        .iter()
        .filter(|it| !rule_for(it.code).is_advice() && !outages::replace_findings_of(it.code))
        .map(finding)
}

fn finding(finding: &Finding) -> Condition {
    // Plugins are left out: hundreds of volumes can relate to one, whose own finding says it all.
    let related = finding
        .related
        .iter()
        .filter(|it| matches!(it.kind, Kind::Volume | Kind::HostVolume | Kind::Node));
    Condition::Finding {
        code: finding.code,
        severity: finding.severity,
        subject: finding.subject.clone(),
        summary: Sentence::clone(&finding.summary),
        related: related.cloned().collect(),
    }
}
