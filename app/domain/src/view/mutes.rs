//! The mutes that hold, whether or not their finding shows now.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::seen::View;
use crate::code::{Code, Severity};
use crate::memory::{Memory, Mute, Muted};
use crate::names::Ref;
use crate::report::Report;

#[derive(Debug, Serialize, ToSchema)]
pub struct ListedMute {
    /// The ID by which it is lifted.
    pub finding: String,
    pub code: Code,
    pub subject: Ref,
    pub severity: Severity,
    pub reason: String,
    pub by: String,
    pub until: Timestamp,
    /// Otherwise its finding has gone, and it ends unless that comes back within the grace period.
    pub is_present: bool,
}

impl View {
    /// By `trouble_id`. One whose finding is hidden from the viewer is hidden too.
    pub fn mutes_in_sight<'a>(
        &self,
        memory: &'a Memory,
    ) -> impl Iterator<Item = (&'a String, &'a Mute)> {
        let has = |report: &Report, trouble_id: &String| {
            report
                .findings
                .iter()
                .any(|it| it.trouble_id == *trouble_id)
        };
        let is_shown =
            move |trouble_id| has(&self.cut, trouble_id) || !has(&self.whole, trouble_id);
        memory.mutes.iter().filter(move |(trouble_id, it)| {
            self.access().reads(&it.subject) && is_shown(*trouble_id)
        })
    }

    /// The first to expire comes first.
    pub fn mutes(&self, memory: &Memory) -> Vec<ListedMute> {
        let listed = |(
            trouble_id,
            Mute {
                muted,
                code,
                subject,
                ..
            },
        ): (&String, &Mute)| {
            let Muted {
                finding,
                reason,
                by,
                until,
                severity,
            } = muted.clone();
            let present = self
                .findings
                .get(&*finding)
                .or_else(|| self.findings.iter().find(|it| it.trouble_id == *trouble_id));
            let (finding, is_present) = (
                present.map_or(finding, |it| it.id.to_string()),
                present.is_some(),
            );
            ListedMute {
                finding,
                code: *code,
                subject: subject.clone(),
                severity,
                reason,
                by,
                until,
                is_present,
            }
        };
        let mut all: Vec<_> = self.mutes_in_sight(memory).map(listed).collect();
        all.sort_by_key(|it| it.until);
        all
    }
}
