use super::Context;
use super::shared::claim_evidence;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::VolumeReport;

pub fn check(context: &Context) -> Vec<Finding> {
    context.report.volumes.iter().filter_map(|volume| finding(context, volume)).collect()
}

fn finding(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    let since = volume.release_failing_since?;
    let dead: Vec<_> = volume.dead_claims().collect();
    let summary = say!(
        "Nomad keeps trying to release {}, and the controller of {} keeps failing to detach it. Detach cannot help.",
        &volume.this,
        &volume.plugin,
    );
    let retries =
        Evidence::new("The volume is written again and again while its claims stay the same.".into()).at(since);
    let plugin = context.plugin_of(volume);
    let controllers = plugin
        .into_iter()
        .flat_map(|plugin| plugin.controllers.serving())
        .filter_map(|instance| instance.allocation.as_ref());
    let logs = controllers.map(|alloc| {
        let text = say!("Read the log of the controller, {}. The claim goes within seconds of a fix.", alloc);
        Remedy::nomad(text, "alloc logs -stderr", alloc)
    });
    let server_log = Remedy::command(
        "The error itself is only in the leader's log.",
        "nomad monitor -server-id leader -log-level error".into(),
    );
    let severity = Severity::critical_if(dead.iter().any(|claim| volume.is_barred_by(claim)));
    let finding = Finding::new(Code::ReleaseFailing, severity, &volume.this, since, summary)
        .because(plugin.and_then(|plugin| context.why_down(plugin)))
        .evidence([retries].into_iter().chain(dead.iter().map(|claim| claim_evidence(claim))));
    Some(finding.remedies(logs.chain([server_log])).remedies(context.release(volume, &dead)))
}
