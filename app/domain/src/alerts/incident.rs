//! The record of one outage, from its first message to its last.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::alert::{Alert, Event, Topic};
use crate::code::Severity;
use crate::diagnosis::Finding;
use crate::diagnosis::causes::Cause;
use crate::names::{Name, Ref};
use crate::table::{HashSet, Identified};
use crate::text::{Sentence, exact, span};

const MOST_AFFECTED: usize = 300;
const MOST_CLUES: usize = 8;
/// Past these, a cause is explained only if it is the first of its code or of its namespace.
const MOST_FOUND: usize = 20;
const MOST_TURNS: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Incident {
    pub id: String,
    /// That of its first cause, like `code` and `subject`.
    pub finding: String,
    pub code: Topic,
    /// `null` when it is about the whole cluster.
    pub subject: Option<Ref>,
    /// The subjects of the causes of that code that it has had besides, up to 300.
    pub likewise: Vec<Ref>,
    /// The worst that it has been.
    pub severity: Severity,
    pub since: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// Where csiwatch could not see it end, it ended between this time and `ended_at`.
    #[serde(default)]
    pub ended_not_before: Option<Timestamp>,
    /// The findings that are its root causes now.
    pub causes: Vec<String>,
    /// The root causes that it has had, in their order. A list has only the first, without evidence.
    pub found: Vec<Found>,
    /// Its first effect in each namespace. A team that may read none of the causes knows the incident by this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(ignore)]
    pub effects: Vec<Found>,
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
    /// So that a crash loop, whose finding has a new ID each time, is explained once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub(crate) trouble_id: Option<Name>,
}

impl Found {
    fn of(finding: &Finding, summary: Sentence) -> Self {
        let clues = finding.evidence.iter().take(MOST_CLUES).cloned();
        Self {
            since: finding.since,
            code: Topic::Finding(finding.code),
            subject: Some(finding.subject.clone()),
            summary,
            evidence: clues
                .map(|it| Clue {
                    text: it.text,
                    quote: it.quote,
                    sources: it.sources,
                })
                .collect(),
            trouble_id: Some(finding.trouble_id.clone()),
        }
    }

    fn is_of(&self, finding: &Finding) -> bool {
        self.trouble_id.as_ref() == Some(&finding.trouble_id)
            || self.code == Topic::Finding(finding.code)
                && self.subject.as_ref() == Some(&finding.subject)
    }

    /// Whether whoever may read the one may read the other.
    fn has_readers_of(&self, object: &Ref) -> bool {
        self.subject
            .as_ref()
            .is_some_and(|it| it.kind == object.kind && it.namespace == object.namespace)
    }

    fn in_brief(&self) -> Self {
        Self {
            evidence: Vec::new(),
            ..self.clone()
        }
    }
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
    /// `null` when there was no webhook, and in the records of versions that did not keep this.
    #[serde(default)]
    pub delivery: Option<Delivery>,
}

/// What has become of a message.
#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    #[strum(to_string = "not delivered yet")]
    Waiting,
    #[strum(to_string = "delivered")]
    Delivered,
    #[strum(to_string = "dropped, so nobody got it")]
    Dropped,
}

/// What a person has added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Remark {
    pub at: Timestamp,
    pub by: String,
    pub text: String,
    /// Only who may read all of these sees the note. `null` in one that is about all of its incident.
    #[serde(default)]
    pub about: Option<Vec<Ref>>,
}

impl Incident {
    /// Gives the message the incident's ID.
    pub(super) fn opened_by(first: &mut Alert, is_taken: impl Fn(&str) -> bool) -> Self {
        let moment = first.at.strftime("%Y%m%d-%H%M%S").to_string();
        let ids = [moment.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{moment}-{number}")));
        first.incident = ids.into_iter().find(|id| !is_taken(id));
        let (likewise, ended_at, ended_not_before, causes, found, effects, affected, turns, notes) =
            Default::default();
        let Alert {
            incident,
            finding,
            code,
            subject,
            severity,
            since,
            impact,
            ..
        } = first.clone();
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
            ended_not_before,
            causes,
            found,
            effects,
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
        let event = alert.event.unwrap_or(Event::Opened);
        self.turns.push(Turn {
            at: alert.at,
            event,
            severity: alert.severity,
            delivery: None,
        });
    }

    pub fn note_delivery(&mut self, alert: &Alert, delivery: Delivery) {
        for turn in self.turns.iter_mut().filter(|turn| turn.at == alert.at) {
            turn.delivery = Some(delivery);
        }
    }

    /// Ends it, and returns the message that says so. `last` is the message before.
    pub(super) fn end(
        &mut self,
        last: &Alert,
        at: Timestamp,
        not_before: Option<Timestamp>,
        now: Timestamp,
    ) -> Alert {
        (self.ended_at, self.ended_not_before, self.causes) = (Some(at), not_before, Vec::new());
        let cleared = last.cleared(&self.lasted(now), now);
        self.note_message(&cleared);
        cleared
    }

    /// "7 min", or "at most 7 min"
    pub fn lasted(&self, now: Timestamp) -> String {
        let lasted = span(self.ended_at.unwrap_or(now).duration_since(self.since));
        if self.ended_not_before.is_some() {
            format!("at most {lasted}")
        } else {
            lasted
        }
    }

    /// It completes "It ended …".
    pub fn ending(&self) -> Option<String> {
        let at = self.ended_at?;
        Some(match self.ended_not_before {
            Some(from) => format!(
                "between {} and {}, while csiwatch could not see it",
                exact(from),
                exact(at)
            ),
            None => format!("at {}, after {}", exact(at), self.lasted(at)),
        })
    }

    /// For what has no finding behind it.
    pub(super) fn note_words(&mut self, summary: Sentence, since: Timestamp) {
        let (code, subject) = (self.code, self.subject.clone());
        self.found.push(Found {
            since,
            code,
            subject,
            summary,
            evidence: Vec::new(),
            trouble_id: None,
        });
    }

    pub(super) fn note_cause(&mut self, cause: &Cause) {
        self.note_root(cause.root, || cause.summary());
        for alike in &cause.alike {
            self.note_root(alike, || Sentence::clone(&alike.summary));
        }
        for effect in cause
            .effects
            .iter()
            .filter(|it| it.subject.namespace.is_some())
        {
            if self
                .effects
                .iter()
                .all(|it| !it.has_readers_of(&effect.subject))
            {
                self.effects
                    .push(Found::of(effect, Sentence::clone(&effect.summary)));
            }
        }
        // The roots come first with all that is theirs, because their repair must find room.
        let objects = cause
            .roots()
            .map(|it| &it.subject)
            .chain(cause.findings().flat_map(objects_of));
        let mut known: HashSet<_> = self.affected.iter().collect();
        let room = MOST_AFFECTED.saturating_sub(known.len());
        let more: Vec<_> = objects
            .filter(|it| known.insert(*it))
            .take(room)
            .cloned()
            .collect();
        self.affected.extend(more);
        // Who reads a note goes by the namespaces here, so none may be left out for want of room.
        for first in self
            .found
            .iter()
            .chain(&self.effects)
            .flat_map(|it| &it.subject)
        {
            if self
                .affected
                .iter()
                .all(|it| it.namespace != first.namespace)
            {
                self.affected.push(first.clone());
            }
        }
    }

    fn note_root(&mut self, root: &Finding, summary: impl FnOnce() -> Sentence) {
        let code = Topic::Finding(root.code);
        let has_room = self.likewise.len() < MOST_AFFECTED;
        if let Some(known) = self.found.iter_mut().find(|it| it.is_of(root)) {
            // What is learnt of two writers afterwards is what the record is opened for.
            if root.code.is_urgent() {
                *known = Found::of(root, summary());
            }
            return;
        }
        let is_first = self
            .found
            .iter()
            .all(|it| it.code != code || !it.has_readers_of(&root.subject));
        if is_first || self.found.len() < MOST_FOUND {
            self.found.push(Found::of(root, summary()));
        }
        let is_another = code == self.code && self.subject.as_ref() != Some(&root.subject);
        if is_another && (has_room || is_first) && !self.likewise.contains(&root.subject) {
            self.likewise.push(root.subject.clone());
        }
    }

    /// Whether it is or was one of its root causes.
    pub fn has_had(&self, finding: &str) -> bool {
        let alike = self.likewise.iter().map(|subject| (self.code, subject));
        let found = self
            .found
            .iter()
            .filter_map(|it| Some((it.code, it.subject.as_ref()?)));
        let is_it = |(code, subject)| matches!(code, Topic::Finding(code) if Finding::id_of(code, subject) == finding);
        self.finding == finding
            || self.causes.iter().any(|id| id == finding)
            || alike.chain(found).any(is_it)
    }

    /// What a note on it may speak of: one object for each right that it takes to read its causes, and one in each
    /// other namespace that it has hurt.
    pub fn scope(&self) -> Vec<Ref> {
        let mut scope = BTreeMap::new();
        for cause in self
            .subject
            .iter()
            .chain(&self.likewise)
            .chain(self.found.iter().flat_map(|it| &it.subject))
        {
            scope.entry((&cause.namespace, cause.kind)).or_insert(cause);
        }
        for hurt in self.affected.iter().filter(|it| it.namespace.is_some()) {
            if scope
                .keys()
                .all(|(namespace, _)| **namespace != hurt.namespace)
            {
                scope.insert((&hurt.namespace, hurt.kind), hurt);
            }
        }
        scope.into_values().cloned().collect()
    }

    /// As a list has it, with the first that was found for each kind of reader.
    pub fn in_brief(&self) -> Self {
        let mut found = Vec::<Found>::new();
        for it in &self.found {
            let is_new =
                |subject: &Ref| found.iter().all(|earlier| !earlier.has_readers_of(subject));
            if found.is_empty() || it.subject.as_ref().is_some_and(is_new) {
                found.push(it.in_brief());
            }
        }
        let (effects, (affected, turns, notes)) = (
            self.effects.iter().map(Found::in_brief).collect(),
            Default::default(),
        );
        Self {
            found,
            effects,
            affected,
            turns,
            notes,
            ..self.clone()
        }
    }
}

/// What an action on it would be aimed at, and what it names.
fn objects_of(finding: &Finding) -> impl Iterator<Item = &Ref> {
    let targets = finding
        .remedies
        .iter()
        .filter(|it| it.action.is_some())
        .flat_map(|it| &it.target);
    [&finding.subject]
        .into_iter()
        .chain(targets)
        .chain(finding.touches())
}

impl Identified for Incident {
    type Id = String;

    fn id(&self) -> &String {
        &self.id
    }
}
