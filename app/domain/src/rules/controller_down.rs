use super::Context;
use super::shared::{instance_evidence, unhealthy};
use crate::Health;
use crate::facts::Role;
use crate::finding::{Code, Evidence, Finding, Severity};
use crate::report::PluginReport;

pub fn check(context: &Context) -> Vec<Finding> {
    context
        .plugins()
        .filter(|plugin| plugin.controllers.health < Health::Healthy)
        .filter_map(|plugin| finding(context, plugin))
        .collect()
}

fn finding(context: &Context, plugin: &PluginReport) -> Option<Finding> {
    let controllers = &plugin.controllers;
    // A node that is cut off, or a probe that fails, changes no allocation.
    let fell_at = unhealthy(plugin, Role::Controller).filter(|it| it.expected).filter_map(|it| it.since).min();
    let since = context.overdue(Code::ControllerDown, &plugin.this, controllers.changed_at.max(fell_at))?;
    let summary = match controllers.healthy {
        0 => say!("The controller of {} is down. No volume of it can be attached or detached.", &plugin.this),
        healthy => say!(
            "Only {} of {} controllers of {} work. Attaching depends on the rest.",
            healthy,
            controllers.expected,
            &plugin.this
        ),
    };
    let counts = Evidence::new(match controllers.expected {
        0 if context.index.facts.is_from_archive() => say!("It needs a controller, and none is registered."),
        0 => say!("It needs a controller, and no job is meant to run one."),
        expected => say!("{} of {} expected controllers are healthy.", controllers.healthy, expected),
    });
    let finding =
        Finding::new(Code::ControllerDown, Severity::critical_if(controllers.is_down()), &plugin.this, since, summary)
            .because(context.earlier(&[Code::PluginNeverHealthy, Code::PluginGhost], &plugin.this))
            .evidence([counts].into_iter().chain(unhealthy(plugin, Role::Controller).map(instance_evidence)));
    Some(finding.remedies(context.revive(plugin, Role::Controller)))
}
