//! The mutes in force that a viewer may see, whether or not their findings are present now.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::report_view::View;
use crate::code::{Code, Severity};
use crate::memory::{Maintenance, Memory, Mute};
use crate::names::Ref;
use crate::report::Report;

#[derive(Debug, Serialize, ToSchema)]
pub struct ListedMute {
    /// The ID by which it is lifted.
    pub finding: String,
    /// `null` for maintenance, which covers several codes.
    pub code: Option<Code>,
    pub subject: Ref,
    pub severity: Severity,
    pub reason: String,
    pub by: String,
    /// Only maintenance has one, and it may be in the future.
    pub start: Option<Timestamp>,
    pub until: Timestamp,
    /// It covers a finding now. Otherwise a finding's own mute ends, unless that finding comes back
    /// within the grace period.
    pub is_present: bool,
}

impl ListedMute {
    /// The visible mutes, with the first to expire first.
    pub fn all(view: &View, memory: &Memory) -> Vec<Self> {
        let mut all: Vec<_> = visible_mutes(view, memory)
            .map(|(trouble_id, mute)| Self::new(view, trouble_id, mute))
            .collect();
        for work in memory.maintenance.values() {
            if view.access().reads(&work.subject) {
                all.push(Self::of_maintenance(view, work));
            }
        }
        all.sort_by_key(|mute| mute.until);
        all
    }

    fn of_maintenance(view: &View, work: &Maintenance) -> Self {
        Self {
            finding: work.id.clone(),
            code: None,
            subject: work.subject.clone(),
            severity: Severity::Critical,
            reason: work.reason.clone(),
            by: work.by.clone(),
            start: Some(work.start),
            until: work.until,
            is_present: view.muted_by(work).next().is_some(),
        }
    }

    fn new(view: &View, trouble_id: &str, mute: &Mute) -> Self {
        let muted = &mute.muted;
        // The same trouble may now be reported under another finding's ID than when it was muted.
        let present = view
            .findings
            .get(muted.finding.as_str())
            .or_else(|| view.findings.iter().find(|it| it.trouble_id == trouble_id));
        Self {
            finding: match present {
                Some(finding) => finding.id.to_string(),
                None => muted.finding.clone(),
            },
            code: Some(mute.code),
            start: None,
            subject: mute.subject.clone(),
            severity: muted.severity,
            reason: muted.reason.clone(),
            by: muted.by.clone(),
            until: muted.until,
            is_present: present.is_some(),
        }
    }
}

/// The mutes, each with its `trouble_id`. A mute is hidden if its subject or its finding is.
pub fn visible_mutes<'a>(
    view: &View,
    memory: &'a Memory,
) -> impl Iterator<Item = (&'a String, &'a Mute)> {
    memory.mutes.iter().filter(move |(trouble_id, mute)| {
        view.access().reads(&mute.subject)
            && (has_finding(&view.visible, trouble_id) || !has_finding(&view.whole, trouble_id))
    })
}

fn has_finding(report: &Report, trouble_id: &str) -> bool {
    report.findings.iter().any(|it| it.trouble_id == trouble_id)
}
