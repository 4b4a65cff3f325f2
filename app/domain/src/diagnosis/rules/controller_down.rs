//! `controller-down`: fewer of a plugin's controllers work than should.

use jiff::Timestamp;

use super::shared::{
    instance_evidence, node_down_cause, plugin_log_source, restore_plugin, unhealthy_instances,
};
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::rule::{Flag, Impact, Rule};
use crate::facts::Role;
use crate::health::Health;
use crate::names::Ref;
use crate::state::{Instance, PluginReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::ControllerDown,
    title: "Plugin {} is short of controllers",
    needs: Rule::PLUGIN_FACTS,
    caused_by: &[Code::NodeDown, Code::PluginNeverHealthy, Code::PluginGhost],
    impact: Some(Impact::PluginLacksInstances),
    flags: &[
        Flag::QuotesAnError,
        Flag::BlamesJobUpdates,
        Flag::SparesData,
    ],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .plugins()
        .filter(|plugin| plugin.controllers.health < Health::Healthy)
        .filter_map(|plugin| finding(context, plugin))
        .collect()
}

fn finding(context: &Context, plugin: &PluginReport) -> Option<Finding> {
    let unhealthy: Vec<_> = unhealthy_instances(plugin, Role::Controller).collect();
    let since = context.overdue(RULE.code, &plugin.this, began_by(plugin, &unhealthy))?;
    let cause = context
        .earlier_finding(&[Code::PluginNeverHealthy, Code::PluginGhost], &plugin.this)
        .or(node_down_cause(
            context,
            unhealthy.iter().map(|it| it.node()),
        ));
    let severity = Severity::critical_if(plugin.controllers.is_down());
    Some(
        RULE.finding(severity, &plugin.this, since, summary(plugin))
            .because(cause)
            .evidence([count_evidence(context, plugin)])
            .evidence(unhealthy.into_iter().map(instance_evidence))
            .log(plugin_log_source(context, plugin, Role::Controller))
            .remedies(restore_plugin(context, plugin, Role::Controller, None)),
    )
}

/// A time by which the controllers had fallen short, if Nomad gives one.
fn began_by(plugin: &PluginReport, unhealthy: &[&Instance]) -> Option<Timestamp> {
    if plugin.controllers.is_out_of_use {
        return None;
    }
    // The instances' own times come first, because a node that is cut off or a health check that fails changes no allocation.
    let first_failure = unhealthy
        .iter()
        .filter(|it| it.expected)
        .filter_map(|it| it.since)
        .min();
    first_failure.or(plugin.controllers.changed_at)
}

fn summary(plugin: &PluginReport) -> Sentence {
    let controllers = &plugin.controllers;
    let loss = if controllers.essential {
        "No volume of it can be attached or detached, though tasks that have theirs can go on."
    } else {
        "Mounts and releases go on. Only creating, deleting, growing and snapshotting volumes are lost."
    };
    if controllers.healthy == 0 {
        return say!("The controller of {} is down. {}", &plugin.this, loss);
    }
    if controllers.is_out_of_use {
        let text = "The controller of {} runs on {}, which is ineligible, and this version of Nomad never calls it there. {}";
        return say!(text, &plugin.this, nodes_of(controllers.serving()), loss);
    }
    let text = "Only {} of {} controllers of {} work";
    let shortage = say!(
        text,
        controllers.healthy,
        controllers.expected,
        &plugin.this
    );
    if controllers.on_standby().next().is_none() {
        return shortage.then(".");
    }
    let text = "{}: some share {}, and Nomad keeps one for a node.";
    say!(text, shortage, nodes_of(controllers.on_standby()))
}

fn nodes_of<'a>(instances: impl Iterator<Item = &'a Instance>) -> Sentence {
    Sentence::list(Ref::by_name(instances.map(Instance::node)))
}

fn count_evidence(context: &Context, plugin: &PluginReport) -> Evidence {
    let (healthy, expected) = (plugin.controllers.healthy, plugin.controllers.expected);
    Evidence::new(if expected > 0 {
        say!(
            "{} of {} expected controllers are healthy.",
            healthy,
            expected
        )
    } else if context.index.is_from_archive() {
        say!("It needs a controller, and none is registered.")
    } else {
        say!("It needs a controller, and no job is meant to run one.")
    })
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_when_fewer_controllers_work_than_should() {
        let unneeded = |s: &mut Scene| {
            s.fail("a3", 60).plugin().controller_required = false;
            s.plugin().detail.as_mut().unwrap().controllers.clear();
        };
        cases!(s = Scene::with_controller(), describe_findings(&s, Code::ControllerDown);
            "well": () => "",
            "a restart": s.fail("a3", 59) => "",
            "down": s.fail("a3", 60)
                => "critical disk | for 60 s | controller of disk is down | 0 of 1 expected \
                    | place controller again | steps [evaluate-job]",
            "a short probe failure": s.fail_probe(Role::Controller, "n1", 59) => "",
            "a failing probe": s.fail_probe(Role::Controller, "n1", 60)
                => "critical disk | failing its probe. probe-words | [replace-allocation a3] | steps [replace-allocation]",
            "one of two": s.scale("controller", 2) => "warning disk | Only 1 of 2 | evidence [1]",
            "two on one node": s.scale("controller", 2).and_place("controller", "n1") => "warning disk | some share n1 | distinct_hosts | steps [snippet]",
            "mounts do not need it": s.fail("a3", 60).plugin().controller_required = false => "warning disk | Mounts and releases go on",
            "nor is there one": s.with(unneeded).exit("a2", 99) => "critical disk",
            "but there was": s.seen(99).with(unneeded).exit("a2", 99) => "warning disk",
            "its events say so": s.event("a3", "Plugin became healthy", 500).with(unneeded).exit("a2", 99) => "warning disk",
            "on an ineligible node": s.make_ineligible("n1") => "",
            "where an old Nomad skips it": s.version("1.3.14").make_ineligible("n1") => "critical disk | runs on n1, which is ineligible | [enable-node n1] \
                    | steps [enable-node]",
            "only just": s.version("1.3.14").seen(99).make_ineligible("n1").seen(59) => "",
            "another is eligible": s.version("1.3.14").make_ineligible("n1").scale("controller", 2).and_place("controller", "n0") => "",
            "scaled to nothing": s.scale("controller", 0).end("a3", 99) => "critical disk | [nomad job scale -namespace default controller main 1]",
            "a restart loop": s.event("a3", "Terminated", 70).event("a3", "Started", 5).fail_probe(Role::Controller, "n1", 5).set("a3", Run, Running, 5) => "critical disk | for 70 s",
            "crashed": s.event("a3", "Started", 500).event("a3", "Terminated: Exit Code: 1", 99).fail("a3", 99)
                => "critical disk | Exit Code: 1 | alloc logs -stderr -namespace default a3 app \
                    | alloc logs -stdout -namespace default a3 app | [evaluate-job controller | steps [alloc logs, alloc logs, evaluate-job]",
            "ignored": s.set("a3", Run, Pending, 99) => "critical disk | n1 has not picked its instance up",
            "picked up": s.event("a3", "Received", 99).set("a3", Run, Pending, 99) => "critical disk | steps [evaluate-job]",
            "stopped": s.stop_job("controller").end("a3", 99)
                => "critical disk | no job is meant to run one | controller is stopped | steps [job run]",
            "purged": s.purge("controller").collect("a3") => "critical disk | No job runs a controller instance",
            "in an archive": s.purge("controller").collect("a3").gap(Scope::Archive)
                => "critical disk | none is registered | The archive does not show its job",
        );
    }
}
