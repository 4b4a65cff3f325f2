//! Restarting an allocation mounts nothing again. Only a new one does.

use super::blocker::Blocker;
use super::call::{self, Call};
use super::goal::Goal;
use super::placing;
use super::plan::Plan;
use super::startup::{self, Startup};
use super::step::Step;
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::{JobKind, MountState, Role, Source};
use crate::names::Ref;
use crate::report::Report;
use crate::state::{AllocationReport, Instance, MountReport, Phase, PluginReport};
use crate::text::Sentence;

pub fn plan(plan: &mut Plan, report: &Report) {
    let Some(alloc) = report.allocations.get(&plan.target) else {
        plan.require(report.facts.gaps_in(&[Source::Allocations]));
        return plan.block(Blocker::TargetAbsent);
    };
    let Some(job) = report
        .jobs
        .get(&alloc.job)
        .filter(|job| !job.status.is_over())
    else {
        return plan.block(Blocker::JobStopped { job: &alloc.job });
    };
    match alloc.phase {
        Phase::Pending | Phase::Running => {}
        Phase::Stopping | Phase::Stuck => return plan.block(Blocker::AlreadyStopping),
        Phase::Unreachable => return plan.block(Blocker::OutOfReach { node: &alloc.node }),
        Phase::Complete | Phase::Failed | Phase::Lost => {
            return plan.block(Blocker::HasEnded { job: &job.this });
        }
    }
    plan.require(
        report
            .doubts_about(&alloc.this)
            .chain(report.doubts_about(&job.this)),
    );
    if job.job_kind == JobKind::Sysbatch {
        plan.block(Blocker::NotRetried { job: &job.this });
    }
    let per_node = job.job_kind.runs_per_node();
    if per_node && !call::is_routable(&job.this) {
        plan.block(Blocker::UnsafeId);
    }
    match report
        .facts
        .node(&alloc.node)
        .is_some_and(|node| node.takes_work())
    {
        true => {}
        false if per_node => plan.block(Blocker::NodeIneligible { node: &alloc.node }),
        false => plan.warn(
            "must-move",
            say!(
                "{} is ineligible, so it runs again only if another node can take it.",
                &alloc.node
            ),
        ),
    }
    check_volumes(plan, report, alloc);
    for plugin in report.plugins.pick(&alloc.plugins) {
        check_plugin(plan, report, alloc, plugin);
    }

    let place = if per_node {
        "on the same node"
    } else {
        "on a node of Nomad's choice"
    };
    let summary = "Allocation {} of {} on {} stops, and a new one starts {}.";
    plan.summary = Some(say!(summary, &alloc.this, &job.this, &alloc.node, place));
    let evaluate = || {
        Remedy::action(
            say!("Once it has ended, have Nomad place {}.", &job.this),
            Action::EvaluateJob,
            &job.this,
        )
    };
    plan.steps.push(
        Step::new("Stop it, and wait for it to end")
            .calling(Call::StopAllocation(alloc.this.clone()))
            .until(
                Goal::AllocationsEnded(vec![alloc.this.clone()]),
                alloc.seconds_to_stop(),
            )
            .with(|work| work.advice.extend(per_node.then(evaluate))),
    );
    let until = if alloc.plugins.is_empty() {
        "runs"
    } else {
        "is healthy"
    };
    // Nomad replaces a system allocation only when its job is next evaluated.
    let next = match per_node {
        true => Step::new(say!(
            "Have Nomad place {}, and wait until the new one {}",
            &job.this,
            until
        ))
        .calling(Call::EvaluateJob(job.this.clone())),
        false => Step::new(format!("Wait until the new one {until}")),
    };
    plan.steps.push(
        next.until(
            Goal::Started(Startup::of(report, job, Some(&alloc.facts))),
            startup::SECONDS,
        )
        .or_try(startup::if_it_fails(&job.this)),
    );
}

fn check_volumes(plan: &mut Plan, report: &Report, alloc: &AllocationReport) {
    placing::require_no_dead_claim(plan, report, &alloc.volumes);
    for wanted in &alloc.volumes {
        let Some((volume, plugin)) = report
            .volumes
            .get(wanted)
            .and_then(|it| Some((it, report.plugins.get(&it.plugin)?)))
        else {
            plan.block(Blocker::VolumeAbsent { volume: wanted });
            continue;
        };
        plan.affected
            .push(say!("{} is unmounted, and mounted afresh.", wanted));
        let is_mounted = volume.claim_of(&alloc.this).is_some();
        let is_missing =
            |it: &MountReport| it.state == MountState::Missing && it.processes().is_empty();
        let lacks_mount = volume
            .mounts
            .iter()
            .any(|it| it.allocation.as_ref() == Some(&alloc.this) && is_missing(it));
        if !is_mounted && alloc.phase == Phase::Running || lacks_mount {
            let text = "It has no {} {}, and may have written to the local disk of {}. I have copied what I need of that.";
            plan.ask(
                "local-data",
                say!(
                    text,
                    if lacks_mount { "mount of" } else { "claim on" },
                    wanted,
                    &alloc.node
                ),
            );
        }
        if is_mounted && !plugin.nodes.serves(&alloc.node) {
            plan.block(Blocker::NodePluginDown {
                plugin: &plugin.this,
                node: &alloc.node,
            });
        }
        if plugin.controllers.is_down() {
            plan.block(Blocker::ControllerDown {
                plugin: &plugin.this,
            });
        }
        if let Some(other) = volume
            .claims
            .iter()
            .find(|claim| claim.allocation != alloc.this && claim.is_on(&alloc.node))
        {
            let text = "{} stays staged for {}, so a new allocation there may get the same mount.";
            plan.warn("shared-mount", say!(text, wanted, other.holder()));
        }
    }
}

fn check_plugin(plan: &mut Plan, report: &Report, alloc: &AllocationReport, plugin: &PluginReport) {
    let is_own = |it: &Instance| it.allocation.as_ref() == Some(&alloc.this);
    let own = |role| plugin.role(role).instances.iter().find(|it| is_own(it));
    plan.affected.push(say!("It runs plugin {}.", &plugin.this));
    if own(Role::Controller).is_some_and(Instance::is_serving)
        && plugin.controllers.serving().all(is_own)
    {
        let text = "{} has no controller until the new one is healthy. Attaching and detaching wait meanwhile.";
        plan.warn("controller-gap", say!(text, &plugin.this));
    }
    // Under a working instance, the guard for disks keeps the mounts alive.
    if own(Role::Node).is_none_or(Instance::is_serving) {
        return;
    }
    let mut here = report.users_of(&alloc.node);
    here.extend(report.users_on_unknown_nodes());
    here.retain(|(disk, user)| plugin.this == disk.name.plugin && !user.is_only_a_mount());
    let mounted: Vec<_> = here
        .into_iter()
        .flat_map(|(_, user)| &user.volume)
        .collect();
    for volume in &mounted {
        plan.require_sight_of(volume);
        plan.premises.insert(volume.stored_key());
    }
    if !mounted.is_empty() {
        let text = "I have checked that {} does not mount through FUSE, or that its mounts of {} on {} are dead already. \
                    A FUSE mount dies with the instance, under whatever writes to it.";
        plan.ask(
            "mounts-may-die",
            say!(
                text,
                &plugin.this,
                Sentence::all(Ref::by_name(mounted)),
                &alloc.node
            ),
        );
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn replace(id: &str) -> Intent {
        Intent::ReplaceAllocation(alloc(id))
    }

    #[test]
    fn a_consumer_is_replaced_only_where_it_can_unmount_and_mount_again() {
        cases!(s = Scene::with_controller(), s.planned(&replace("a2"));
            "running": ()
                => "allowed | a2 of db on n0 stops | mounted afresh | [nomad alloc stop -namespace default a2] in 25 s \
                    | the new one runs [] in 180 s | !job eval | !evaluate-job",
            "a system job": s.make("db", JobKind::System) => "allowed | the same node | [evaluate-job db] | job eval",
            "a sysbatch job": s.make("db", JobKind::Sysbatch) => "not-retried",
            "stopping": s.signal("a2", 5) => "already-stopping",
            "failed": s.fail("a2", 5) => "has-ended | [evaluate-job db]",
            "out of reach": s.node_down("n0", 5) => "out-of-reach",
            "its job is stopped": s.stop_job("db") => "job-stopped",
            "collected": s.collect("a2") => "target-absent",
            "unread": s.hide(Source::Allocations) => "unreadable, target-absent",
            "unread claims": s.hide_claims("db") => "unreadable",
            "no node plugin": s.fail("a0", 5) => "node-plugin-down",
            "none, and nothing mounted": s.fail("a0", 5).release("a2").set("a2", Run, Pending, 5).share("db").and("db", "n1")
                => "allowed",
            "no controller": s.fail("a3", 5) => "controller-down",
            "no volume": s.deregister("db") => "volume-absent",
            "without its claim": s.event("a2", "Started", 500).release("a2") => "allowed, asks local-data",
            "a broken mount": s.probe("n0", 1).mount("a2").state = MountState::Failing => "allowed",
            "without its mount": s.probe("n0", 1).clear_host("n0") => "allowed, asks local-data | no mount of db",
            "which its task still has": s.probe("n0", 1).unmount_on_host("a2") => "allowed",
            "another runs without one": s.asker("web", "db").and("web", "n1").event("a4", "Started", 500).release("a4") => "still-runs",
            "ineligible": s.close("n0") => "allowed, warns must-move",
            "another holder there": s.share("db").and("db", "n0") => "allowed, warns shared-mount",
            "one elsewhere": s.share("db").and("db", "n1") => "allowed",
        );
        cases!(s = Scene::usual().share("db").asker("db/scale", "db").and("db/scale", "n1"), s.planned(&replace("a3"));
            "its job is not called": () => "allowed",
            "its job's ID is a route": s.make("db/scale", JobKind::System) => "unsafe-id",
        );
    }

    #[test]
    fn an_instance_is_not_replaced_under_mounts_that_may_die_with_it() {
        let sick = |s: &mut Scene| _ = s.fail_probe(Role::Node, "n0", 5);
        cases!(s = Scene::usual(), s.planned(&replace("a0"));
            "working": () => "mounts-may-die | db on n0 | [drain-node n0]",
            "the writer has no claim": s.event("a2", "Started", 500).release("a2") => "mounts-may-die",
            "sick": s.with(sick) => "allowed, asks mounts-may-die | mounts of db on n0 | the new one is healthy",
            "the holder has exited": s.end("a2", 99) => "allowed",
            "it was lost": s.lose("a2", 99) => "allowed, asks holder-has-stopped",
            "it vanished": s.collect("a2") => "allowed, asks holder-has-stopped",
            "a writer elsewhere": s.exit("a2", 5).and("db", "n1") => "allowed",
            "another plugin's": s.volume("db").spec.plugin = "other".into() => "allowed",
            "ineligible": s.exit("a2", 5).close("n0") => "node-ineligible | [enable-node n0]",
        );
        cases!(s = Scene::usual().with(sick), s.planned_by(&default_only(), &replace("a0"));
            "a hidden writer": s.writer("covert", "n0") => "hidden-risk | !covert",
        );
        cases!(s = Scene::with_controller().writer("web", "n1"), s.planned(&replace("a3"));
            "the only controller": () => "allowed, warns controller-gap",
            "a sick one": s.fail_probe(Role::Controller, "n1", 5) => "allowed",
            "one of two": s.and("controller", "n0") => "allowed",
        );
        let before = Scene::usual().with(sick).clone();
        let after = before.clone().writer("web", "n0").plan(&replace("a0"));
        assert!(
            before.plan(&replace("a0")).difference(&after).is_some(),
            "it is another mount to vouch for"
        );
    }
}
