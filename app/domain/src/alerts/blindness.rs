//! Silence must not read as calm, so it is an incident when Nomad cannot be read.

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
pub(super) struct Blindness {
    pub open: Option<(Incident, Alert)>,
    differs: Option<Difference>,
    /// csiwatch was stopped while it was open, and has not seen since that it goes on.
    pub last_seen: Option<Timestamp>,
}

/// It is better or worse than was told.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Difference {
    since: Timestamp,
    is_worse: bool,
    /// When it is told. A Nomad that answers now and then puts that off, but only a whole grace period calls it off.
    due: Timestamp,
    paused_at: Option<Timestamp>,
}

/// How blind csiwatch is, and why. One object that cannot be read is no outage.
fn of(report: &Report, outage: Option<&str>) -> Option<(Severity, Sentence)> {
    let gap = report
        .facts
        .gaps
        .iter()
        .find(|it| matches!(it.scope, Scope::List(_) | Scope::Namespace(_)));
    match (outage, gap) {
        (Some(why), _) => Some((
            Severity::Critical,
            say!(
                "Storage health is unknown, and no alert can open or clear. {}",
                why
            ),
        )),
        (_, Some(gap)) => Some((
            Severity::Warning,
            say!("Some trouble would raise no alert. {}", gap.sentence()),
        )),
        _ => None,
    }
}

impl Blindness {
    pub fn is_waiting(&self) -> bool {
        self.differs.is_some()
    }

    /// The message that is due, and the incident if that has ended it.
    pub fn follow(
        &mut self,
        (report, outage): (&Report, Option<&str>),
        (now, grace): (Timestamp, SignedDuration),
        is_taken: impl Fn(&str) -> bool,
    ) -> Option<(Alert, Option<Incident>)> {
        let (present, earlier) = (of(report, outage), self.differs.take());
        let rank = |severity: Option<Severity>| severity.unwrap_or(Severity::Info);
        let (is, told) = (
            rank(present.as_ref().map(|it| it.0)),
            rank(self.open.as_ref().map(|it| it.1.severity)),
        );
        if present.is_some() {
            self.last_seen = None;
        }
        // A first read that is under way tells nothing either way.
        if is == told || report.stale && outage.is_none() {
            let paused = earlier.map(|it| Difference {
                paused_at: it.paused_at.or(Some(now)),
                ..it
            });
            self.differs = paused.filter(|it| {
                it.is_worse
                    && it
                        .paused_at
                        .is_some_and(|at| now.duration_since(at) < grace)
            });
            return None;
        }
        let later = |at: Timestamp, by| at.saturating_add(by).unwrap_or(Timestamp::MAX);
        let (since, due) = match earlier.filter(|it| it.is_worse == (is < told)) {
            Some(it) => (
                it.since,
                later(it.due, now.duration_since(it.paused_at.unwrap_or(now))),
            ),
            None => (now, later(now, grace.saturating_add(SETTLING))),
        };
        if now < due {
            self.differs = Some(Difference {
                since,
                is_worse: is < told,
                due,
                paused_at: None,
            });
            return None;
        }
        let Some((severity, why)) = present else {
            let (mut incident, last) = self.open.take()?;
            let not_before = self.last_seen.take().map(|at| at.max(last.at).min(since));
            return Some((incident.end(&last, since, not_before, now), Some(incident)));
        };
        let mut news = Alert::of_own(
            OwnTopic::NomadUnreadable,
            severity,
            why.to_string(),
            since,
            now,
        );
        let mut incident = match self.open.take() {
            None => Incident::opened_by(&mut news, is_taken),
            Some((mut incident, last)) => {
                news = last.followed_by(
                    if is < told {
                        Event::Worsened
                    } else {
                        Event::Eased
                    },
                    news,
                );
                incident.note_message(&news);
                incident
            }
        };
        if incident.found.len() < 2 {
            incident.note_words(why, since);
        }
        self.open = Some((incident, news.clone()));
        Some((news, None))
    }
}
