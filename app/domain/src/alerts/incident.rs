//! The record of one incident, from its first alert to its last, as it is stored and served.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::alert::{Alert, Event, Topic};
use crate::code::Severity;
use crate::diagnosis::causes::Cause;
use crate::diagnosis::{Finding, rule_for};
use crate::names::{Name, Ref};
use crate::table::{HashSet, Identified};
use crate::text::{Sentence, exact, span};

const MAX_AFFECTED: usize = 300;
const MAX_EVIDENCE: usize = 8;
/// Past this many, a cause is recorded only if it is the first of its code, or the first in its
/// namespace.
const MAX_RECORDED_CAUSES: usize = 20;
const MAX_MESSAGES: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Incident {
    pub id: String,
    /// The ID of the incident's first cause. `code` and `subject` are that cause's too.
    pub finding: String,
    pub code: Topic,
    /// `null` when it is about the whole cluster.
    pub subject: Option<Ref>,
    /// The subjects of its other causes of that code, up to 300.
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
    /// The root causes that it has had, in their order. A list has only the first, without
    /// evidence.
    pub found: Vec<IncidentFinding>,
    /// Its first effect in each namespace. A team that may read none of the causes knows the
    /// incident by this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(ignore)]
    pub effects: Vec<IncidentFinding>,
    /// What followed from the incident at its peak.
    pub impact: Option<String>,
    /// The first 300 objects that it affected. Lists leave this out, as they do `turns` and
    /// `notes`.
    pub affected: Vec<Ref>,
    /// The alerts that were raised for it.
    pub turns: Vec<IncidentAlert>,
    pub notes: Vec<IncidentNote>,
}

/// A finding as an incident records it, so that it can still be read after it has cleared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Found)]
pub struct IncidentFinding {
    pub since: Timestamp,
    pub code: Topic,
    pub subject: Option<Ref>,
    pub summary: Sentence,
    pub evidence: Vec<IncidentEvidence>,
    /// A crash loop's finding has a new ID each time. This stays the same, so it is recorded once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub(crate) trouble_id: Option<Name>,
}

impl IncidentFinding {
    fn of(finding: &Finding, summary: Sentence) -> Self {
        let evidence = finding
            .evidence
            .iter()
            .take(MAX_EVIDENCE)
            .cloned()
            .map(|it| IncidentEvidence {
                text: it.text,
                quote: it.quote,
                sources: it.sources,
            });
        Self {
            since: finding.since,
            code: Topic::Finding(finding.code),
            subject: Some(finding.subject.clone()),
            summary,
            evidence: evidence.collect(),
            trouble_id: Some(finding.trouble_id.clone()),
        }
    }

    fn is_of(&self, finding: &Finding) -> bool {
        let has_same_id = self.code == Topic::Finding(finding.code)
            && self.subject.as_ref() == Some(&finding.subject);
        has_same_id || self.trouble_id.as_ref() == Some(&finding.trouble_id)
    }

    /// Whether a token that may read this finding's subject may also read that object.
    fn needs_same_right_as(&self, object: &Ref) -> bool {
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
#[schema(as = Clue)]
pub struct IncidentEvidence {
    #[serde(flatten)]
    pub text: Sentence,
    pub quote: Option<String>,
    /// The evidence is shown only to a viewer who may read all of these.
    pub sources: Vec<Ref>,
}

/// One alert of an incident.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Turn)]
pub struct IncidentAlert {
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

/// A note that a person has added to an incident.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Remark)]
pub struct IncidentNote {
    pub at: Timestamp,
    pub by: String,
    pub text: String,
    /// The note is shown only to a viewer who may read all of these. `null` in a note about the
    /// whole incident.
    #[serde(default)]
    pub about: Option<Vec<Ref>>,
}

impl Incident {
    /// Opens an incident, and writes its ID into its first alert. The ID is the time of that alert,
    /// with a number after it if that is taken.
    pub(super) fn opened_by(first: &mut Alert, is_taken: impl Fn(&str) -> bool) -> Self {
        let moment = first.at.strftime("%Y%m%d-%H%M%S").to_string();
        let mut id = moment.clone();
        let mut number = 1;
        while is_taken(&id) {
            number += 1;
            id = format!("{moment}-{number}");
        }
        first.incident = Some(id.clone());
        let mut incident = Self {
            id,
            finding: first.finding.clone(),
            code: first.code,
            subject: first.subject.clone(),
            likewise: Vec::new(),
            severity: first.severity,
            since: first.since,
            ended_at: None,
            ended_not_before: None,
            causes: Vec::new(),
            found: Vec::new(),
            effects: Vec::new(),
            impact: first.impact.clone(),
            affected: Vec::new(),
            turns: Vec::new(),
            notes: Vec::new(),
        };
        incident.note_message(first);
        incident
    }

    pub(super) fn note_message(&mut self, alert: &Alert) {
        self.severity = self.severity.min(alert.severity);
        if self.turns.len() == MAX_MESSAGES {
            // The alert that opened the incident is kept.
            self.turns.remove(1);
        }
        let event = alert.event.unwrap_or(Event::Opened);
        self.turns.push(IncidentAlert {
            at: alert.at,
            event,
            severity: alert.severity,
            delivery: None,
        });
    }

    /// An alert that one receiver took stays delivered, whatever the others do with it.
    pub fn note_delivery(&mut self, alert: &Alert, delivery: Delivery) {
        for turn in self.turns.iter_mut().filter(|turn| turn.at == alert.at) {
            if turn.delivery != Some(Delivery::Delivered) {
                turn.delivery = Some(delivery);
            }
        }
    }

    /// Ends the incident, and returns the alert that clears it. `last` is the alert before that.
    pub(super) fn end(
        &mut self,
        last: &Alert,
        at: Timestamp,
        not_before: Option<Timestamp>,
        now: Timestamp,
    ) -> Alert {
        self.ended_at = Some(at);
        self.ended_not_before = not_before;
        self.causes.clear();
        let summary = format!("{} has cleared, after {}.", last.name(), self.lasted(now));
        let cleared = last.cleared(summary, now);
        self.note_message(&cleared);
        cleared
    }

    /// How long the incident has lasted, such as "7 min" or "at most 7 min".
    pub fn lasted(&self, now: Timestamp) -> String {
        let lasted = span(self.ended_at.unwrap_or(now).duration_since(self.since));
        if self.ended_not_before.is_some() {
            format!("at most {lasted}")
        } else {
            lasted
        }
    }

    /// The words that complete "It ended …". `None` while the incident is open.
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

    pub(super) fn note_cause_without_finding(&mut self, summary: Sentence, since: Timestamp) {
        self.found.push(IncidentFinding {
            since,
            code: self.code,
            subject: self.subject.clone(),
            summary,
            evidence: Vec::new(),
            trouble_id: None,
        });
    }

    /// Records a cause, its first effect in each namespace, and the objects that it affects.
    pub(super) fn note_cause(&mut self, cause: &Cause) {
        self.note_root(cause.root, || cause.summary());
        for alike in &cause.alike {
            self.note_root(alike, || Sentence::clone(&alike.summary));
        }
        for effect in &cause.effects {
            let subject = &effect.subject;
            if subject.namespace.is_some()
                && !self
                    .effects
                    .iter()
                    .any(|it| it.needs_same_right_as(subject))
            {
                self.effects.push(IncidentFinding::of(
                    effect,
                    Sentence::clone(&effect.summary),
                ));
            }
        }
        self.note_affected(cause);
    }

    fn note_affected(&mut self, cause: &Cause) {
        // The root causes' objects come first, so that the targets of a repair always fit.
        let objects = cause
            .roots()
            .map(|it| &it.subject)
            .chain(cause.findings().flat_map(objects_of));
        let mut known: HashSet<_> = self.affected.iter().collect();
        let room = MAX_AFFECTED.saturating_sub(known.len());
        let new: Vec<_> = objects
            .filter(|it| known.insert(*it))
            .take(room)
            .cloned()
            .collect();
        self.affected.extend(new);
        // The namespaces in `affected` decide who may read a note, so each namespace gets an object
        // even when there is no room.
        for recorded in self.found.iter().chain(&self.effects) {
            if let Some(subject) = &recorded.subject
                && self
                    .affected
                    .iter()
                    .all(|it| it.namespace != subject.namespace)
            {
                self.affected.push(subject.clone());
            }
        }
    }

    fn note_root(&mut self, root: &Finding, summary: impl FnOnce() -> Sentence) {
        let code = Topic::Finding(root.code);
        let has_room = self.likewise.len() < MAX_AFFECTED;
        if let Some(known) = self.found.iter_mut().find(|it| it.is_of(root)) {
            // After two writers shared a disk, the reader wants the last that was learnt of them.
            if rule_for(root.code).is_urgent() {
                *known = IncidentFinding::of(root, summary());
            }
            return;
        }
        let is_first = self
            .found
            .iter()
            .all(|it| it.code != code || !it.needs_same_right_as(&root.subject));
        if is_first || self.found.len() < MAX_RECORDED_CAUSES {
            self.found.push(IncidentFinding::of(root, summary()));
        }
        let is_another = code == self.code && self.subject.as_ref() != Some(&root.subject);
        if is_another && (has_room || is_first) && !self.likewise.contains(&root.subject) {
            self.likewise.push(root.subject.clone());
        }
    }

    /// Whether the finding with that ID is or was one of the incident's root causes.
    pub fn has_had(&self, finding: &str) -> bool {
        let has_that_id = |topic: Topic, subject: &Ref| matches!(topic, Topic::Finding(code) if Finding::id_of(code, subject) == finding);
        self.finding == finding
            || self.causes.iter().any(|id| id == finding)
            || self
                .likewise
                .iter()
                .any(|subject| has_that_id(self.code, subject))
            || self.found.iter().any(|it| {
                it.subject
                    .as_ref()
                    .is_some_and(|subject| has_that_id(it.code, subject))
            })
    }

    /// The objects that a note on the incident may speak of: one for each right that it takes to
    /// read the causes, and one in each other namespace that is affected.
    pub fn scope(&self) -> Vec<Ref> {
        let mut scope = BTreeMap::new();
        let recorded = self.found.iter().filter_map(|it| it.subject.as_ref());
        for cause in self.subject.iter().chain(&self.likewise).chain(recorded) {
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

    /// The incident as a list shows it. Of its causes it keeps the first for each right to read, so
    /// that every viewer sees one.
    pub fn in_brief(&self) -> Self {
        let mut found = Vec::<IncidentFinding>::new();
        for cause in &self.found {
            let needs_other_right = cause
                .subject
                .as_ref()
                .is_some_and(|subject| !found.iter().any(|it| it.needs_same_right_as(subject)));
            if found.is_empty() || needs_other_right {
                found.push(cause.in_brief());
            }
        }
        Self {
            found,
            effects: self.effects.iter().map(IncidentFinding::in_brief).collect(),
            affected: Vec::new(),
            turns: Vec::new(),
            notes: Vec::new(),
            ..self.clone()
        }
    }
}

/// The finding's subject, the targets of its actions, and the objects that it names.
fn objects_of(finding: &Finding) -> impl Iterator<Item = &Ref> {
    let targets = finding
        .remedies
        .iter()
        .filter(|it| it.action.is_some())
        .flat_map(|it| &it.target);
    std::iter::once(&finding.subject)
        .chain(targets)
        .chain(finding.touches())
}

impl Identified for Incident {
    type Id = String;

    fn id(&self) -> &String {
        &self.id
    }
}
