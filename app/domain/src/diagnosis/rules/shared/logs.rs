//! Picks the log that may explain a plugin's failure, and words the steps that read it.

use super::evidence::unhealthy_instances;
use super::task_settings::setting_to_change;
use crate::diagnosis::context::Context;
use crate::diagnosis::log_source::{Log, LogSource};
use crate::diagnosis::remedy::Remedy;
use crate::facts::{Allocation, Role};
use crate::names::Ref;
use crate::state::{Instance, PluginReport};
use crate::text::Sentence;

const MOST_LOGS: usize = 3;

/// The log of one unhealthy instance. One is enough, because instances that fail together mostly say the same.
pub fn plugin_log_source(
    context: &Context,
    plugin: &PluginReport,
    role: Role,
) -> Option<LogSource> {
    let alloc = unhealthy_instances(plugin, role).find_map(|it| attempt_with_a_log(context, it))?;
    let event = alloc.most_useful_event()?;
    Some(LogSource {
        allocation: alloc.to_ref(),
        log: Log::Task {
            name: event.task.clone(),
            failed_at: event.at,
        },
    })
}

/// The allocation whose log may explain the instance's failure. There is none if a task event explains the failure, or if
/// the node cannot be reached.
pub fn attempt_with_a_log<'a>(context: &'a Context, instance: &Instance) -> Option<&'a Allocation> {
    if setting_to_change(context, instance).is_some() {
        return None;
    }
    let newest = context.index.allocation(instance.allocation.as_ref()?)?;
    // In a crash loop the newest allocation has not started yet, and the one before it has the log.
    let depth = if newest.has_ended() { 1 } else { 2 };
    context
        .index
        .attempts(newest)
        .take(depth)
        .find(|it| it.started_at().is_some())
        .filter(|it| context.index.node_is_ready(&it.node))
}

/// The steps that read the logs of the instances which handle that node's calls.
pub fn read_plugin_logs(
    context: &Context,
    plugin: &PluginReport,
    role: Role,
    node: &Ref,
) -> Vec<Remedy> {
    let (name, instances): (_, Vec<_>) = match role {
        Role::Controller => (
            "controller",
            plugin.controllers.serving().take(MOST_LOGS).collect(),
        ),
        Role::Node => ("node plugin", plugin.nodes.on(node).take(1).collect()),
    };
    let mut steps = Vec::new();
    for alloc in instances.iter().filter_map(|it| it.allocation.as_ref()) {
        let text = say!("Read the log of the {}, {}.", name, alloc);
        steps.extend(read_log(context, text, alloc));
    }
    steps
}

/// The steps that read an allocation's standard error and its standard output.
pub fn read_log(context: &Context, text: Sentence, allocation: &Ref) -> [Remedy; 2] {
    let mut stderr = Remedy::nomad(text, "alloc logs -stderr", allocation);
    stderr.opens_log = true;
    let text = "Some drivers write their errors to standard output.";
    let stdout = Remedy::nomad(text, "alloc logs -stdout", allocation);
    match context
        .index
        .allocation(allocation)
        .and_then(Allocation::most_useful_event)
    {
        Some(event) => [stderr, stdout].map(|step| step.with_argument(&event.task)),
        None => [stderr, stdout],
    }
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::Log;
    use crate::testing::*;

    #[test]
    fn a_finding_points_at_the_log_of_the_last_attempt_that_ran() {
        let outline = |s: &Scene| {
            let report = s.report();
            let source = report
                .findings
                .get("node-plugin-down:disk")
                .unwrap()
                .log
                .clone();
            source.map_or("none".into(), |source| match source.log {
                Log::Task { failed_at, .. } => {
                    format!(
                        "{} {}",
                        source.allocation,
                        ago(0).duration_since(failed_at).as_secs()
                    )
                }
                Log::Leader { .. } => "leader".into(),
            })
        };
        let crash = |s: &mut Scene| {
            _ = s
                .event("a1", "Started", 500)
                .event("a1", "Terminated", 99)
                .event("a1", "Not Restarting", 98)
                .fail("a1", 98)
        };
        cases!(s = Scene::usual(), outline(&s);
            "crashed": s.with(crash) => "a1 99",
            "it never ran": s.fail("a1", 99) => "none",
            "the next is starting": s.with(crash).replace("a1", "n1").set("a3", Run, Pending, 99) => "a1 99",
            "the next could not start": s.with(crash).replace("a1", "n1").fail("a3", 99) => "none",
            "a failing probe": s.event("a1", "Started", 500).event("a1", "Plugin became healthy", 400).event("a1", "Signaling", 99).fail_probe(Role::Node, "n1", 99)
                => "a1 400",
            "its node is cut off": s.event("a1", "Started", 500).status("n1", NodeStatus::Disconnected, 99) => "none",
        );
    }
}
