//! The root causes in one report, indexed for the incidents that follow them.

use jiff::{SignedDuration, Timestamp};

use crate::code::Severity;
use crate::diagnosis::Finding;
use crate::diagnosis::causes::{self, Cause};
use crate::names::Name;
use crate::report::Report;
use crate::table::HashMap;

pub(super) struct Problems<'a> {
    pub report: &'a Report,
    /// The root causes that are worse than information, muted or not, worst first.
    pub causes: Vec<Cause<'a>>,
    /// Those causes and their effects, by `trouble_id`.
    pub findings: HashMap<&'a Name, &'a Finding>,
    pub now: Timestamp,
    pub grace: SignedDuration,
}

impl<'a> Problems<'a> {
    pub fn of(report: &'a Report, now: Timestamp, grace: SignedDuration) -> Self {
        let mut causes = Vec::new();
        if report
            .findings
            .iter()
            .any(|it| it.severity != Severity::Info)
        {
            causes = causes::roots(&report.findings);
            causes.retain(|it| it.severity() != Severity::Info);
        }
        let findings = causes
            .iter()
            .flat_map(Cause::findings)
            .map(|it| (&it.trouble_id, it))
            .collect();
        Self {
            report,
            causes,
            findings,
            now,
            grace,
        }
    }
}
