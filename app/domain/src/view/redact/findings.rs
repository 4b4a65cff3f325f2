//! Redacts findings, with their evidence, remedies and mutes, and the planned work that mutes them.

use super::redactor::{Redactor, WITHHELD};
use crate::diagnosis::{Evidence, Finding, Flag, Remedy, causes, rule_for};
use crate::memory::{Foretold, Maintenance, Muted};
use crate::names::Kind;
use crate::report::Report;
use crate::table::{Sharing, Table};

/// Thousands of effects can share their cause's evidence and remedies. This redacts each shared list
/// once, so that the copies share it too.
struct SharedLists {
    evidence: Sharing<Evidence>,
    remedies: Sharing<Remedy>,
}

pub(super) fn findings(redactor: &Redactor, whole: &Report) -> Table<Finding> {
    let mut shared = SharedLists {
        evidence: Sharing::new(),
        remedies: Sharing::new(),
    };
    whole
        .findings
        .copy_with(|it| finding(redactor, whole, it, &mut shared))
}

fn is_visible(redactor: &Redactor, finding: &Finding) -> bool {
    // This finding counts the volumes on a node, so it would reveal how many are hidden.
    let counts_hidden_volumes = rule_for(finding.code).has(Flag::CountsVolumes)
        && finding
            .related
            .iter()
            .any(|it| it.kind == Kind::Volume && !redactor.access.reads(it));
    redactor.access.reads(&finding.subject) && !counts_hidden_volumes
}

fn finding(
    redactor: &Redactor,
    whole: &Report,
    it: &Finding,
    shared: &mut SharedLists,
) -> Option<Finding> {
    if !is_visible(redactor, it) {
        return None;
    }
    let nearest_visible_cause = causes::chain(&whole.findings, it)
        .skip(1)
        .find(|cause| is_visible(redactor, cause));
    Some(Finding {
        code: it.code,
        severity: it.severity,
        since: it.since,
        claims: it.claims,
        log: None,
        failure_domains: it.failure_domains.clone(),
        id: it.id.clone(),
        trouble_id: it.trouble_id.clone(),
        subject: it.subject.clone(),
        // Cloning an unchanged summary or list shares it with the original.
        summary: if redactor.may_say(&it.summary) {
            it.summary.clone()
        } else {
            redactor.sentence(&it.summary).into()
        },
        caused_by: nearest_visible_cause.map(|cause| cause.id.clone()),
        related: if it.related.iter().all(|object| redactor.may_name(object)) {
            it.related.clone()
        } else {
            redactor.nameable(&it.related).into()
        },
        evidence: shared.evidence.map(&it.evidence, |list| {
            list.iter()
                .filter_map(|item| evidence(redactor, item))
                .collect()
        }),
        remedies: shared
            .remedies
            .map(&it.remedies, |list| redactor.steps(list)),
        muted: it
            .muted
            .as_deref()
            .map(|mute| muted(redactor, whole, mute).into()),
    })
}

/// The planned work on what the viewer may read.
pub(super) fn maintenance(redactor: &Redactor, whole: &Report) -> Vec<Maintenance> {
    let mut visible = Vec::new();
    for it in whole
        .maintenance
        .iter()
        .filter(|it| redactor.access.reads(&it.subject))
    {
        visible.push(Maintenance {
            id: it.id.clone(),
            subject: it.subject.clone(),
            start: it.start,
            until: it.until,
            reason: it.reason.clone(),
            by: it.by.clone(),
            // Pages ask only whether the work is a drain. Its jobs and plugins may be hidden.
            foretold: it.foretold.as_ref().map(|_| Foretold::default()),
        });
    }
    visible
}

/// A finding can be muted through its cause, or by work on another object. If that is hidden, so
/// are the mute's words.
fn muted(redactor: &Redactor, whole: &Report, it: &Muted) -> Muted {
    let is_shown = match &it.maintenance {
        Some(id) => whole
            .maintenance
            .iter()
            .any(|work| work.id == *id && redactor.access.reads(&work.subject)),
        None => whole
            .findings
            .get(it.finding.as_str())
            .is_some_and(|finding| is_visible(redactor, finding)),
    };
    let or_withheld = |text: &str| if is_shown { text } else { WITHHELD }.to_owned();
    Muted {
        finding: or_withheld(&it.finding),
        reason: or_withheld(&it.reason),
        by: or_withheld(&it.by),
        until: it.until,
        severity: it.severity,
        maintenance: it.maintenance.as_deref().map(or_withheld),
    }
}

fn evidence(redactor: &Redactor, it: &Evidence) -> Option<Evidence> {
    if !redactor.may_show_evidence(&it.text, &it.sources) {
        return None;
    }
    Some(Evidence {
        at: it.at,
        from_log: it.from_log,
        text: it.text.clone(),
        quote: it.quote.clone(),
        sources: it.sources.clone(),
        about: Vec::new(),
    })
}
