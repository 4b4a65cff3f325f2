use super::shared::{instance_evidence, unhealthy};
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding};
use crate::facts::Role;
use crate::health::Health;
use crate::names::Ref;
use crate::state::{Instance, PluginReport};
use crate::text::Sentence;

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
    let fell_at = unhealthy(plugin, Role::Controller)
        .filter(|it| it.expected)
        .filter_map(|it| it.since)
        .min();
    let at_latest = if controllers.is_out_of_use {
        None
    } else {
        fell_at.or(controllers.changed_at)
    };
    let since = context.overdue(Code::ControllerDown, &plugin.this, at_latest)?;
    let loss = match controllers.essential {
        true => {
            "No volume of it can be attached or detached, though tasks that have theirs can go on."
        }
        false => {
            "Mounts and releases go on. Only creating, deleting, growing and snapshotting volumes are lost."
        }
    };
    let on = |instances: Vec<&Instance>| {
        Sentence::list(Ref::by_name(instances.into_iter().map(Instance::node)))
    };
    let summary = match controllers.healthy {
        0 => say!("The controller of {} is down. {}", &plugin.this, loss),
        _ if controllers.is_out_of_use => say!(
            "The controller of {} runs on {}, which is ineligible, and this version of Nomad never calls it there. {}",
            &plugin.this,
            on(controllers.serving().collect()),
            loss
        ),
        healthy => {
            let crowded: Vec<_> = controllers.crowded().collect();
            let why = if crowded.is_empty() {
                Sentence::default()
            } else {
                say!(
                    ": some share {}, and Nomad keeps one for a node",
                    on(crowded)
                )
            };
            say!(
                "Only {} of {} controllers of {} work{}.",
                healthy,
                controllers.expected,
                &plugin.this,
                why
            )
        }
    };
    let counts = Evidence::new(match controllers.expected {
        0 if context.index.is_from_archive() => {
            say!("It needs a controller, and none is registered.")
        }
        0 => say!("It needs a controller, and no job is meant to run one."),
        expected => say!(
            "{} of {} expected controllers are healthy.",
            controllers.healthy,
            expected
        ),
    });
    let finding = Finding::new(
        Code::ControllerDown,
        Severity::critical_if(controllers.is_down()),
        &plugin.this,
        since,
        summary,
    )
    .because(
        context
            .earlier(&[Code::PluginNeverHealthy, Code::PluginGhost], &plugin.this)
            .or(context.why_out(unhealthy(plugin, Role::Controller).map(Instance::node))),
    )
    .evidence(
        [counts]
            .into_iter()
            .chain(unhealthy(plugin, Role::Controller).map(instance_evidence)),
    );
    Some(
        finding
            .log(context.log_of(plugin, Role::Controller))
            .remedies(context.revive(plugin, Role::Controller, None)),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_when_fewer_controllers_work_than_should() {
        let unneeded = |s: &mut Scene| {
            s.fail("a3", 60).plugin().controller_required = false;
            s.plugin().detail.as_mut().unwrap().controllers.clear();
        };
        cases!(s = Scene::with_controller(), s.findings(Code::ControllerDown);
            "well": () => "",
            "a restart": s.fail("a3", 59) => "",
            "down": s.fail("a3", 60)
                => "critical disk | for 60 s | controller of disk is down | 0 of 1 expected \
                    | place controller again | !place nodes",
            "a short probe failure": s.fail_probe(Role::Controller, "n1", 59) => "",
            "a failing probe": s.fail_probe(Role::Controller, "n1", 60)
                => "critical disk | failing its probe. probe-words | [replace-allocation a3] | !evaluate-job",
            "one of two": s.scale("controller", 2) => "warning disk | Only 1 of 2 | !Allocation a3",
            "two on one node": s.scale("controller", 2).and("controller", "n1") => "warning disk | some share n1 | distinct_hosts | !job eval",
            "mounts do not need it": s.fail("a3", 60).plugin().controller_required = false => "warning disk | Mounts and releases go on",
            "nor is there one": s.with(unneeded).exit("a2", 99) => "critical disk",
            "but there was": s.seen(99).with(unneeded).exit("a2", 99) => "warning disk",
            "its events say so": s.event("a3", "Plugin became healthy", 500).with(unneeded).exit("a2", 99) => "warning disk",
            "on an ineligible node": s.close("n1") => "",
            "where an old Nomad skips it": s.version("1.3.14").close("n1") => "critical disk | runs on n1, which is ineligible | [enable-node n1] | !job eval",
            "only just": s.version("1.3.14").seen(99).close("n1").seen(59) => "",
            "another is eligible": s.version("1.3.14").close("n1").scale("controller", 2).and("controller", "n0") => "",
            "scaled to nothing": s.scale("controller", 0).end("a3", 99) => "critical disk | [nomad job scale -namespace default controller main 1]",
            "a restart loop": s.event("a3", "Terminated", 70).event("a3", "Started", 5).fail_probe(Role::Controller, "n1", 5).set("a3", Run, Running, 5) => "critical disk | for 70 s",
            "crashed": s.event("a3", "Started", 500).event("a3", "Terminated: Exit Code: 1", 99).fail("a3", 99)
                => "critical disk | Exit Code: 1 | alloc logs -stderr -namespace default a3 app \
                    | alloc logs -stdout -namespace default a3 app | [evaluate-job controller | !replace-allocation",
            "ignored": s.set("a3", Run, Pending, 99) => "critical disk | n1 has not picked its instance up",
            "picked up": s.event("a3", "Received", 99).set("a3", Run, Pending, 99) => "critical disk | !has not picked",
            "stopped": s.stop_job("controller").end("a3", 99)
                => "critical disk | no job is meant to run one | controller is stopped | !Read the log",
            "purged": s.purge("controller").collect("a3") => "critical disk | No job runs a controller instance",
            "in an archive": s.purge("controller").collect("a3").gap(Scope::Archive)
                => "critical disk | none is registered | The archive does not show its job",
        );
    }
}
