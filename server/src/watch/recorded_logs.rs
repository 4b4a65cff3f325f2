//! The plugins' logs that are recorded with the demo. A snapshot never holds logs, so they come in
//! a file of their own.

use domain::view::{Excerpt, Excerpts, Stream};
use domain::{AllocationId, Report};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct RecordedLog {
    pub allocation: AllocationId,
    pub stream: Stream,
    pub text: String,
}

/// An excerpt for each finding that points at one of these logs.
pub(super) fn excerpts(report: &Report, logs: &[RecordedLog]) -> Excerpts {
    let mut excerpts = Excerpts::default();
    for finding in report.findings.iter() {
        let Some(source) = finding.log.as_deref() else {
            continue;
        };
        let streams: Vec<_> = logs
            .iter()
            .filter(|it| source.allocation == it.allocation)
            .map(|it| (it.stream, it.text.clone()))
            .collect();
        if !streams.is_empty() {
            excerpts.insert(
                finding.id.clone(),
                Excerpt::of_task(source.clone(), &streams),
            );
        }
    }
    excerpts
}
