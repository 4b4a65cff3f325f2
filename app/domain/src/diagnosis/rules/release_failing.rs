//! `release-failing`: Nomad keeps trying to release a volume's dead claims, and the controller keeps failing to detach the disk.

use super::shared::{claim_evidence, plugin_down_cause, read_log, release_claims};
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::log_source::{Log, LogSource};
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::Source;
use crate::state::{PluginReport, VolumeReport};

pub const RULE: Rule = Rule {
    code: Code::ReleaseFailing,
    title: "Nomad fails to release {}",
    needs: &[Source::Volumes],
    caused_by: &[Code::ControllerDown, Code::NodePluginDown],
    impact: None,
    flags: &[
        Flag::NeedsFrequentReads,
        Flag::QuotesAnError,
        Flag::StuckClaim,
        Flag::SparesData,
    ],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .volumes
        .iter()
        .filter_map(|volume| finding(context, volume))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    let since = volume.release_failing_since?;
    let dead: Vec<_> = volume.dead_claims().collect();
    let summary = say!(
        "Nomad keeps trying to release {}, and the controller of {} keeps failing to detach it. Detach cannot help.",
        &volume.this,
        &volume.plugin,
    );
    let severity = Severity::critical_if(dead.iter().any(|claim| volume.is_locked_by(claim)));
    let retries = "The volume is written again and again while its claims stay the same.";
    let mut finding = RULE
        .finding(severity, &volume.this, since, summary)
        .related([&volume.plugin])
        .evidence([Evidence::new(retries.into()).at(since)])
        .evidence(dead.iter().map(|claim| claim_evidence(claim)));
    if let Some(plugin) = context.plugin_of(volume) {
        finding = finding
            .because(plugin_down_cause(context, plugin))
            .log(leader_log(plugin, volume))
            .remedies(read_controller_logs(context, plugin));
    }
    let monitor = Remedy::command(
        "Follow the error in the leader's log.",
        "nomad monitor -server-id leader -log-level error".into(),
    );
    Some(
        finding
            .remedies([monitor])
            .remedies(release_claims(context, volume, &dead)),
    )
}

/// The leader's log quotes the plugin, so a viewer needs the right to read the logs of one of the plugin's allocations.
fn leader_log(plugin: &PluginReport, volume: &VolumeReport) -> Option<LogSource> {
    let allocation = plugin
        .instances()
        .find_map(|(_, it)| it.allocation.clone())?;
    let volume = volume.this.key();
    Some(LogSource {
        allocation,
        log: Log::Leader { volume },
    })
}

fn read_controller_logs(context: &Context, plugin: &PluginReport) -> Vec<Remedy> {
    let mut steps = Vec::new();
    for alloc in plugin
        .controllers
        .serving()
        .filter_map(|it| it.allocation.as_ref())
    {
        let text = "Read the log of the controller, {}. The claim goes within seconds of a fix.";
        steps.extend(read_log(context, say!(text, alloc), alloc));
    }
    steps
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_takes_three_writes_over_two_seconds_and_ends_with_them() {
        cases!(s = Scene::with_controller().end("a2", 99), s.findings(Code::ReleaseFailing);
            "two": s.retry_release("db", &[9, 8, 4]) => "",
            "three": s.retry_release("db", &[6, 5, 4, 3])
                => "critical db | for 5 s | alloc logs -stderr -namespace default a3 | nomad monitor | ![detach-volume",
            "a burst": s.retry_release("db", &[6, 5, 5, 4]) => "",
            "a pause": s.retry_release("db", &[17, 16, 15, 14]) => "critical db",
            "silence": s.retry_release("db", &[18, 17, 16, 15]) => "",
            "far apart": s.retry_release("db", &[39, 38, 20, 3]) => "",
            "a live holder": s.set("a2", Run, Running, 99).retry_release("db", &[6, 5, 4, 3]) => "",
            "many writers": s.share("db").retry_release("db", &[6, 5, 4, 3]) => "warning db",
            "no controller": s.fail("a3", 99).retry_release("db", &[6, 5, 4, 3]) => "critical db from controller-down",
        );
    }
}
