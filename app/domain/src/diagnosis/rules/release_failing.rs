use super::shared::claim_evidence;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::diagnosis::log_source::{Log, LogSource};
use crate::state::{PluginReport, VolumeReport};

pub fn check(context: &Context) -> Vec<Finding> {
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
    let retries = Evidence::new(
        "The volume is written again and again while its claims stay the same.".into(),
    )
    .at(since);
    let plugin = context.plugin_of(volume);
    let controllers = plugin
        .into_iter()
        .flat_map(|plugin| plugin.controllers.serving())
        .filter_map(|instance| instance.allocation.as_ref());
    let logs = controllers.flat_map(|alloc| {
        context.read_log(
            say!(
                "Read the log of the controller, {}. The claim goes within seconds of a fix.",
                alloc
            ),
            alloc,
        )
    });
    let speaker = plugin
        .into_iter()
        .flat_map(PluginReport::instances)
        .find_map(|(_, it)| it.allocation.clone());
    let log = speaker.map(|allocation| LogSource {
        allocation,
        log: Log::Leader {
            volume: volume.this.key(),
        },
    });
    let server_log = Remedy::command(
        "Follow the error in the leader's log.",
        "nomad monitor -server-id leader -log-level error".into(),
    );
    let severity = Severity::critical_if(dead.iter().any(|claim| volume.is_shut_by(claim)));
    let finding = Finding::new(Code::ReleaseFailing, severity, &volume.this, since, summary)
        .related([&volume.plugin])
        .log(log)
        .because(plugin.and_then(|plugin| context.why_down(plugin)))
        .evidence(
            [retries]
                .into_iter()
                .chain(dead.iter().map(|claim| claim_evidence(claim))),
        );
    Some(
        finding
            .remedies(logs.chain([server_log]))
            .remedies(context.release(volume, &dead)),
    )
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
