use super::Context;
use crate::finding::{Code, Evidence, Finding, Severity};
use crate::report::VolumeReport;

pub fn check(context: &Context) -> Vec<Finding> {
    context.report.volumes.iter().filter_map(|volume| finding(context, volume)).collect()
}

/// It waits for the plugin's own finding, which has applied the grace period.
fn finding(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    let plugin = context.plugin_of(volume)?;
    let cause = context.why_down(plugin)?;
    let state = if plugin.is_absent() { "is gone from Nomad" } else { "is down" };
    let summary =
        say!("Volume {} cannot be mounted or released, because its plugin {} {}.", &volume.this, &plugin.this, state);
    let severity = Severity::critical_if(!volume.claims.is_empty() || !volume.jobs.is_empty());
    let finding =
        Finding::new(Code::VolumeWithoutPlugin, severity, &volume.this, cause.since, summary).because(Some(cause));
    Some(finding.evidence([Evidence::new(cause.summary.clone()).at(cause.since)]).remedies(cause.remedies.clone()))
}
