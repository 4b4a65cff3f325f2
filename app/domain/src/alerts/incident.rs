//! The record of one outage, from its first message to its last.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::alert::{Alert, Event, Topic};
use crate::code::Severity;
use crate::diagnosis::Finding;
use crate::diagnosis::causes::Cause;
use crate::names::Ref;
use crate::table::{HashSet, Identified};
use crate::text::Sentence;

const MOST_AFFECTED: usize = 300;
const MOST_CLUES: usize = 8;
const MOST_TURNS: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Incident {
    pub id: String,
    /// That of its first cause, like `code` and `subject`.
    pub finding: String,
    pub code: Topic,
    /// `null` when it is about the whole cluster.
    pub subject: Option<Ref>,
    /// The subjects of the causes of that code that began with it, up to 300.
    pub likewise: Vec<Ref>,
    /// The worst that it has been.
    pub severity: Severity,
    pub since: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// The findings that are its root causes now.
    pub causes: Vec<String>,
    /// One for each kind of root cause that it has had, in their order. A list has only the first, without evidence.
    pub found: Vec<Found>,
    /// What followed from it when that was most.
    pub impact: Option<String>,
    /// The first 300. Left out of lists, like `turns` and `notes`.
    pub affected: Vec<Ref>,
    /// Its messages.
    pub turns: Vec<Turn>,
    pub notes: Vec<Remark>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Found {
    pub since: Timestamp,
    pub code: Topic,
    pub subject: Option<Ref>,
    pub summary: Sentence,
    pub evidence: Vec<Clue>,
}

/// A finding's evidence, as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Clue {
    #[serde(flatten)]
    pub text: Sentence,
    pub quote: Option<String>,
    /// Only who may read them all sees it.
    pub sources: Vec<Ref>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Turn {
    pub at: Timestamp,
    pub event: Event,
    pub severity: Severity,
}

/// What a person has added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Remark {
    pub at: Timestamp,
    pub by: String,
    pub text: String,
}

impl Incident {
    /// Gives the message the incident's ID.
    pub(super) fn opened_by(first: &mut Alert, is_taken: impl Fn(&str) -> bool) -> Self {
        let moment = first.at.strftime("%Y%m%d-%H%M%S").to_string();
        let ids = [moment.clone()].into_iter().chain((2..).map(|number| format!("{moment}-{number}")));
        first.incident = ids.into_iter().find(|id| !is_taken(id));
        let (likewise, ended_at, causes, found, affected, turns, notes) = Default::default();
        let Alert { incident, finding, code, subject, severity, since, impact, .. } = first.clone();
        let id = incident.unwrap_or_default();
        let mut incident = Self {
            id,
            finding,
            code,
            subject,
            likewise,
            severity,
            since,
            impact,
            ended_at,
            causes,
            found,
            affected,
            turns,
            notes,
        };
        incident.note_message(first);
        incident
    }

    pub(super) fn note_message(&mut self, alert: &Alert) {
        self.severity = self.severity.min(alert.severity);
        if self.turns.len() == MOST_TURNS {
            self.turns.remove(1);
        }
        self.turns.push(Turn { at: alert.at, event: alert.event.unwrap_or(Event::Opened), severity: alert.severity });
    }

    /// For what has no finding behind it.
    pub(super) fn note_words(&mut self, summary: Sentence, since: Timestamp) {
        let (code, subject) = (self.code, self.subject.clone());
        self.found.push(Found { since, code, subject, summary, evidence: Vec::new() });
    }

    pub(super) fn note_alike(&mut self, first: &Cause) {
        self.likewise = first.alike.iter().take(MOST_AFFECTED).map(|it| it.subject.clone()).collect();
    }

    pub(super) fn note_cause(&mut self, cause: &Cause) {
        let root = cause.root;
        let found = || {
            let clues = root.evidence.iter().take(MOST_CLUES).cloned();
            Found {
                since: root.since,
                code: Topic::Finding(root.code),
                subject: Some(root.subject.clone()),
                summary: cause.summary(),
                evidence: clues.map(|it| Clue { text: it.text, quote: it.quote, sources: it.sources }).collect(),
            }
        };
        match self.found.iter_mut().find(|it| it.code == Topic::Finding(root.code)) {
            // What is learnt of two writers afterwards is what the record is opened for.
            Some(known) if root.code.is_urgent() => *known = found(),
            Some(_) => {}
            None => self.found.push(found()),
        }
        // The roots come first with all that is theirs, because their repair must find room.
        let objects = cause.roots().map(|it| &it.subject).chain(cause.findings().flat_map(objects_of));
        let mut known: HashSet<_> = self.affected.iter().collect();
        let room = MOST_AFFECTED.saturating_sub(known.len());
        let more: Vec<_> = objects.filter(|it| known.insert(*it)).take(room).cloned().collect();
        self.affected.extend(more);
    }

    /// As a list has it.
    pub fn in_brief(&self) -> Self {
        let found = self.found.iter().take(1).map(|it| Found { evidence: Vec::new(), ..it.clone() }).collect();
        Self { found, affected: Vec::new(), turns: Vec::new(), notes: Vec::new(), ..self.clone() }
    }
}

/// What an action on it would be aimed at, and what it names.
fn objects_of(finding: &Finding) -> impl Iterator<Item = &Ref> {
    let targets = finding.remedies.iter().filter(|it| it.action.is_some()).flat_map(|it| &it.target);
    [&finding.subject].into_iter().chain(targets).chain(finding.touches())
}

impl Identified for Incident {
    type Id = String;

    fn id(&self) -> &String {
        &self.id
    }
}
