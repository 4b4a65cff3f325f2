//! Finds the unhealthy objects for which a viewer sees no finding.

use crate::access::Access;
use crate::code::Severity;
use crate::diagnosis::FindingCoverage;
use crate::names::Ref;
use crate::report::Report;
use crate::table::HashSet;

/// The unhealthy objects that no visible finding explains.
#[derive(Debug, Default)]
pub struct Unexplained {
    /// These have no finding yet, because they have been unhealthy for less than the grace period.
    pub within_grace: Vec<Ref>,
    /// These have a finding, but the viewer may not read it.
    pub with_hidden_cause: Vec<Ref>,
    /// The rights that would show the hidden findings, as one phrase.
    pub(super) missing_rights: String,
}

impl Unexplained {
    pub(super) fn of(visible: &Report, whole: &Report, access: &Access) -> Self {
        let objects = without_finding(visible);
        if *access == Access::Everything || objects.is_empty() {
            return Self {
                within_grace: objects,
                ..Self::default()
            };
        }
        let without_any_finding: HashSet<_> = without_finding(whole).into_iter().collect();
        let (within_grace, with_hidden_cause) = objects
            .into_iter()
            .partition(|object| without_any_finding.contains(object));
        let subjects = whole
            .findings
            .iter()
            .filter(|finding| finding.severity != Severity::Info)
            .map(|finding| &finding.subject);
        let missing_rights = access
            .rights_to_read(subjects)
            .unwrap_or("csi-read-volume in another namespace".into());
        Self {
            within_grace,
            with_hidden_cause,
            missing_rights,
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Ref> {
        self.within_grace.iter().chain(&self.with_hidden_cause)
    }
}

fn without_finding(report: &Report) -> Vec<Ref> {
    let coverage = FindingCoverage::new(report, report.findings.iter());
    coverage.uncovered().into_iter().cloned().collect()
}
