//! Redacts an incident, with what was found during it and the notes on it.

use super::redactor::{Redactor, only_if};
use crate::access::Access;
use crate::alerts::{Incident, IncidentEvidence, IncidentFinding, IncidentNote, Topic};
use crate::diagnosis::{Finding, Flag, rule_for};
use crate::names::Ref;

/// Returns `None` if the viewer may read neither a cause of the incident nor an effect.
/// `visible_roots` turns the IDs of root causes into those of the findings that the viewer sees in
/// their place.
pub fn incident(
    redactor: &Redactor,
    it: Incident,
    visible_roots: impl Fn(&[String]) -> Vec<String>,
) -> Option<Incident> {
    let notes = notes(redactor, &it);
    let mut likewise = it.likewise;
    likewise.retain(|subject| may_know_of(redactor, it.code, Some(subject)));
    let mut found = all_found(redactor, it.found);
    // An incident is named after its first cause. If that is hidden, it is named after another
    // cause, or else after an effect that the viewer may read.
    let (code, subject) = if may_know_of(redactor, it.code, it.subject.as_ref()) {
        (it.code, it.subject)
    } else if !likewise.is_empty() {
        (it.code, Some(likewise.remove(0)))
    } else {
        if found.is_empty() {
            found = all_found(redactor, it.effects);
        }
        let first = found.first()?;
        (first.code, first.subject.clone())
    };
    let finding = match (code, &subject) {
        (Topic::Finding(code), Some(subject)) => Finding::id_of(code, subject).to_string(),
        _ => it.finding,
    };
    Some(Incident {
        id: it.id,
        finding,
        code,
        subject,
        likewise,
        severity: it.severity,
        since: it.since,
        ended_at: it.ended_at,
        ended_not_before: it.ended_not_before,
        causes: visible_roots(&it.causes),
        found,
        effects: Vec::new(),
        // The impact counts objects of every namespace.
        impact: only_if(redactor.access == Access::Everything, &it.impact),
        affected: redactor.readable(&it.affected),
        turns: it.turns,
        notes,
    })
}

fn may_know_of(redactor: &Redactor, code: Topic, subject: Option<&Ref>) -> bool {
    match (code, subject) {
        // This finding counts the volumes on a node, and some of those may have been hidden.
        (Topic::Finding(code), _) if rule_for(code).has(Flag::CountsVolumes) => {
            redactor.access == Access::Everything
        }
        (_, Some(subject)) => redactor.access.reads(subject),
        (_, None) => redactor.access != Access::nothing(),
    }
}

fn all_found(redactor: &Redactor, all: Vec<IncidentFinding>) -> Vec<IncidentFinding> {
    all.into_iter()
        .filter(|it| may_know_of(redactor, it.code, it.subject.as_ref()))
        .map(|it| IncidentFinding {
            since: it.since,
            code: it.code,
            subject: it.subject,
            summary: redactor.sentence(&it.summary),
            evidence: it
                .evidence
                .into_iter()
                .filter_map(|it| clue(redactor, it))
                .collect(),
            trouble_id: None,
        })
        .collect()
}

fn clue(redactor: &Redactor, it: IncidentEvidence) -> Option<IncidentEvidence> {
    if !redactor.may_show_evidence(&it.text, &it.sources) {
        return None;
    }
    Some(IncidentEvidence {
        text: it.text,
        quote: it.quote,
        sources: it.sources,
    })
}

/// A note is free text, so it is shown only to those who may read every object that it is about.
/// A note that does not record its objects is about the whole incident.
fn notes(redactor: &Redactor, incident: &Incident) -> Vec<IncidentNote> {
    if incident.notes.is_empty() {
        return Vec::new();
    }
    let whole_scope = incident.scope();
    let is_visible = |note: &&IncidentNote| {
        let objects = note.about.as_ref().unwrap_or(&whole_scope);
        objects.iter().all(|it| redactor.access.reads(it))
    };
    incident.notes.iter().filter(is_visible).cloned().collect()
}
