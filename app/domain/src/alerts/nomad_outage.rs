//! Raises the `nomad-unreadable` alert. While csiwatch cannot read Nomad it sends no other alerts,
//! and that silence must not be taken for health.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::alert::{Alert, Event, OwnTopic, SETTLING};
use super::incident::Incident;
use crate::code::Severity;
use crate::facts::Scope;
use crate::report::Report;
use crate::text::Sentence;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct NomadOutage {
    /// The open incident, and its last alert.
    pub open: Option<(Incident, Alert)>,
    #[serde(rename = "differs")]
    pending: Option<PendingChange>,
    /// When csiwatch was stopped with the incident open, if it has not seen since that the outage
    /// goes on.
    last_seen: Option<Timestamp>,
}

/// The outage is better or worse than the last alert said, and has not been so for long enough to
/// send another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct PendingChange {
    since: Timestamp,
    is_worse: bool,
    /// When it is alerted. A Nomad that answers now and then puts that off, and only one that
    /// answers for a whole grace period calls it off.
    due: Timestamp,
    paused_at: Option<Timestamp>,
}

impl NomadOutage {
    pub fn is_waiting(&self) -> bool {
        self.pending.is_some()
    }

    /// The state after a restart. `last_read` is when the run before last read Nomad.
    pub fn resumed(self, last_read: Timestamp) -> Self {
        let last_seen = if self.open.is_some() {
            Some(last_read)
        } else {
            None
        };
        Self { last_seen, ..self }
    }

    /// Returns the alert that is due, with the incident if that alert ends it. `taken_ids` are
    /// those of the other incidents.
    pub fn step(
        &mut self,
        report: &Report,
        outage: Option<&str>,
        now: Timestamp,
        grace: SignedDuration,
        taken_ids: &[String],
    ) -> Option<(Alert, Option<Incident>)> {
        let trouble = what_is_unreadable(report, outage);
        if trouble.is_some() {
            self.last_seen = None;
        }
        // `Info` stands for no outage. A severity that compares as less is worse.
        let present = trouble
            .as_ref()
            .map_or(Severity::Info, |(severity, _)| *severity);
        let alerted = self
            .open
            .as_ref()
            .map_or(Severity::Info, |(_, alert)| alert.severity);
        let is_first_read = report.stale && outage.is_none();
        if present == alerted || is_first_read {
            self.pause(now, grace);
            return None;
        }

        let change = self.take_pending(present < alerted, now, grace);
        if now < change.due {
            self.pending = Some(change);
            return None;
        }
        if let Some((severity, why)) = trouble {
            return Some((self.alert(severity, why, change, now, taken_ids), None));
        }
        let (mut incident, last) = self.open.take()?;
        let not_before = self
            .last_seen
            .take()
            .map(|at| at.max(last.at).min(change.since));
        let cleared = incident.end(&last, change.since, not_before, now);
        Some((cleared, Some(incident)))
    }

    /// Stops the wait of a change for the worse, and drops the change after a grace period. A
    /// change for the better is dropped at once.
    fn pause(&mut self, now: Timestamp, grace: SignedDuration) {
        let Some(change) = &mut self.pending else {
            return;
        };
        let paused_at = *change.paused_at.get_or_insert(now);
        if !change.is_worse || now.duration_since(paused_at) >= grace {
            self.pending = None;
        }
    }

    /// The pending change in that direction, put off by the time for which it was paused, or else a
    /// new one.
    fn take_pending(
        &mut self,
        is_worse: bool,
        now: Timestamp,
        grace: SignedDuration,
    ) -> PendingChange {
        let (since, due) = match self.pending.take() {
            Some(change) if change.is_worse == is_worse => {
                let paused_for = now.duration_since(change.paused_at.unwrap_or(now));
                (change.since, change.due.saturating_add(paused_for))
            }
            _ => (now, now.saturating_add(grace.saturating_add(SETTLING))),
        };
        PendingChange {
            since,
            is_worse,
            due: due.unwrap_or(Timestamp::MAX),
            paused_at: None,
        }
    }

    /// Opens the incident, or alerts its new severity.
    fn alert(
        &mut self,
        severity: Severity,
        why: Sentence,
        change: PendingChange,
        now: Timestamp,
        taken_ids: &[String],
    ) -> Alert {
        let mut alert = Alert::of_own(
            OwnTopic::NomadUnreadable,
            severity,
            why.to_string(),
            change.since,
            now,
        );
        let mut incident = match self.open.take() {
            None => Incident::opened_by(&mut alert, |id| taken_ids.iter().any(|it| it == id)),
            Some((mut incident, last)) => {
                let event = if change.is_worse {
                    Event::Worsened
                } else {
                    Event::Eased
                };
                alert = last.followed_by(event, alert);
                incident.note_message(&alert);
                incident
            }
        };
        // Only the first two explanations are recorded, however often the severity changes.
        if incident.found.len() < 2 {
            incident.note_cause_without_finding(why, change.since);
        }
        self.open = Some((incident, alert.clone()));
        alert
    }
}

/// The severity and the summary of the outage, if there is one. A single object that cannot be read
/// is no outage, but a list or a namespace is.
fn what_is_unreadable(report: &Report, outage: Option<&str>) -> Option<(Severity, Sentence)> {
    if let Some(why) = outage {
        let summary = say!(
            "Storage health is unknown, and no alert can open or clear. {}",
            why
        );
        return Some((Severity::Critical, summary));
    }
    let gap = report
        .facts
        .gaps
        .iter()
        .find(|it| matches!(it.scope, Scope::List(_) | Scope::Namespace(_)))?;
    let summary = say!("Some trouble would raise no alert. {}", gap.sentence());
    Some((Severity::Warning, summary))
}
