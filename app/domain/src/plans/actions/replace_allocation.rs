//! `replace-allocation`: stops an allocation, and waits for its successor. Restarting an allocation
//! mounts nothing again, so a broken mount takes a new allocation.

use super::placement;
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::{JobKind, MountState, Role, Source};
use crate::names::Ref;
use crate::plans::blocker::Blocker;
use crate::plans::plan::Plan;
use crate::plans::runs::{Outcome, Review};
use crate::plans::steps::{Call, Goal, Startup, Step};
use crate::report::Report;
use crate::state::{AllocationReport, Instance, JobReport, Phase, PluginReport, VolumeReport};
use crate::text::Sentence;

pub fn plan(plan: &mut Plan, report: &Report) {
    let Some(alloc) = report.allocations.get(&plan.target) else {
        plan.block_on_gaps(report.facts.gaps_in(&[Source::Allocations]));
        return plan.block(Blocker::TargetAbsent);
    };
    let job = match report.jobs.get(&alloc.job) {
        Some(job) if !job.status.is_over() => job,
        _ => return plan.block(Blocker::JobStopped { job: &alloc.job }),
    };
    match alloc.phase {
        Phase::Pending | Phase::Running => {}
        Phase::Stopping | Phase::Stuck => return plan.block(Blocker::AlreadyStopping),
        Phase::Unreachable => return plan.block(Blocker::OutOfReach { node: &alloc.node }),
        Phase::Complete | Phase::Failed | Phase::Lost => {
            return plan.block(Blocker::HasEnded { job: &job.this });
        }
    }
    plan.block_on_gaps(report.gaps_affecting(&alloc.this));
    plan.block_on_gaps(report.gaps_affecting(&job.this));
    check_successor_can_be_placed(plan, report, alloc, job);
    placement::require_no_dead_claim(plan, report, &alloc.volumes);
    for volume in &alloc.volumes {
        check_volume(plan, report, alloc, volume);
    }
    for plugin in report.plugins.pick(&alloc.plugins) {
        check_plugin(plan, report, alloc, plugin);
    }

    let place = if job.job_kind.runs_per_node() {
        "on the same node"
    } else {
        "on a node of Nomad's choice"
    };
    let summary = "Allocation {} of {} on {} stops, and a new one starts {}.";
    plan.summary = Some(say!(summary, &alloc.this, &job.this, &alloc.node, place));
    plan.steps.push(stop(alloc, job));
    plan.steps.push(start_successor(report, alloc, job));
}

fn stop(alloc: &AllocationReport, job: &JobReport) -> Step {
    let goal = Goal::AllocationsEnded(vec![alloc.this.clone()]);
    let step = Step::new("Stop it, and wait for it to end")
        .calling(Call::StopAllocation(alloc.this.clone()))
        .until(goal, alloc.seconds_to_stop());
    if !job.job_kind.runs_per_node() {
        return step;
    }
    let advice = say!("Once it has ended, have Nomad place {}.", &job.this);
    step.or_try(Remedy::action(advice, Action::EvaluateJob, &job.this))
}

fn start_successor(report: &Report, alloc: &AllocationReport, job: &JobReport) -> Step {
    let is_up = if alloc.plugins.is_empty() {
        "runs"
    } else {
        "is healthy"
    };
    // Nomad replaces a system allocation only when its job is next evaluated.
    let step = if job.job_kind.runs_per_node() {
        let text = "Have Nomad place {}, and wait until the new one {}";
        Step::new(say!(text, &job.this, is_up)).calling(Call::EvaluateJob(job.this.clone()))
    } else {
        Step::new(format!("Wait until the new one {is_up}"))
    };
    let startup = Startup::of(report, job, Some(&alloc.facts));
    placement::until_started(step, &job.this, startup)
}

fn check_successor_can_be_placed(
    plan: &mut Plan,
    report: &Report,
    alloc: &AllocationReport,
    job: &JobReport,
) {
    if job.job_kind == JobKind::Sysbatch {
        plan.block(Blocker::NotRetried { job: &job.this });
    }
    let node = report.facts.node(&alloc.node);
    let takes_work = node.is_some_and(|node| node.takes_work());
    if job.job_kind.runs_per_node() {
        plan.require_routable(&job.this);
        if !takes_work {
            plan.block(Blocker::NodeIneligible { node: &alloc.node });
        }
    } else if !takes_work {
        let text = "{} is ineligible, so it runs again only if another node can take it.";
        plan.warn("must-move", say!(text, &alloc.node));
    }
    let mut nodes = report.facts.nodes.values().filter(|node| node.takes_work());
    if !alloc.host_volumes.is_empty()
        && !nodes.any(|node| report.has_host_volumes_for(&alloc.facts, node))
    {
        let text = "No node that takes work can give it {}, so {} stays down.";
        plan.warn(
            "nowhere-to-go",
            say!(text, Sentence::list(&alloc.host_volumes), &job.this),
        );
    }
}

/// Checks that a volume of the allocation can be unmounted, and mounted again.
fn check_volume(plan: &mut Plan, report: &Report, alloc: &AllocationReport, id: &Ref) {
    let Some(volume) = report.volumes.get(id) else {
        return plan.block(Blocker::VolumeAbsent { volume: id });
    };
    let Some(plugin) = report.plugins.get(&volume.plugin) else {
        return plan.block(Blocker::VolumeAbsent { volume: id });
    };
    plan.affected
        .push(say!("{} is unmounted, and mounted afresh.", id));
    let has_claim = volume.claim_of(&alloc.this).is_some();
    let text = "It has no {} {}, and may have written to the local disk of {}. I have copied what I need of that.";
    if lacks_its_mount(volume, alloc) {
        plan.ask("local-data", say!(text, "mount of", id, &alloc.node));
    } else if !has_claim && alloc.phase == Phase::Running {
        plan.ask("local-data", say!(text, "claim on", id, &alloc.node));
    }
    if has_claim && !plugin.nodes.serves(&alloc.node) {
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
    let neighbour = volume
        .claims
        .iter()
        .find(|claim| claim.allocation != alloc.this && claim.is_on(&alloc.node));
    if let Some(neighbour) = neighbour {
        let text = "{} stays staged for {}, so a new allocation there may get the same mount.";
        plan.warn("shared-mount", say!(text, id, neighbour.holder()));
    }
}

/// Whether a probe sees that the allocation's mount is missing, and that no process keeps the
/// volume either.
fn lacks_its_mount(volume: &VolumeReport, alloc: &AllocationReport) -> bool {
    volume.mounts.iter().any(|mount| {
        mount.allocation.as_ref() == Some(&alloc.this)
            && mount.state == MountState::Missing
            && mount.processes().is_empty()
    })
}

/// Checks what depends on the plugin instances that the allocation runs.
fn check_plugin(plan: &mut Plan, report: &Report, alloc: &AllocationReport, plugin: &PluginReport) {
    plan.affected.push(say!("It runs plugin {}.", &plugin.this));
    let is_only_controller = own_instance(alloc, plugin, Role::Controller)
        .is_some_and(Instance::is_serving)
        && plugin
            .controllers
            .serving()
            .all(|instance| is_run_by(instance, alloc));
    if is_only_controller {
        let text = "{} has no controller until the new one is healthy. Attaching and detaching wait meanwhile.";
        plan.warn("controller-gap", say!(text, &plugin.this));
    }
    // The guard for disks protects the mounts of a node instance that works. Only a person can
    // judge those of a sick one.
    if own_instance(alloc, plugin, Role::Node).is_some_and(|instance| !instance.is_serving()) {
        ask_whether_mounts_may_die(plan, report, &plugin.this, &alloc.node);
    }
}

fn own_instance<'a>(
    alloc: &AllocationReport,
    plugin: &'a PluginReport,
    role: Role,
) -> Option<&'a Instance> {
    plugin
        .role(role)
        .instances
        .iter()
        .find(|instance| is_run_by(instance, alloc))
}

fn is_run_by(instance: &Instance, alloc: &AllocationReport) -> bool {
    instance.allocation.as_ref() == Some(&alloc.this)
}

fn ask_whether_mounts_may_die(plan: &mut Plan, report: &Report, plugin: &Ref, node: &Ref) {
    let mut users = report.users_of(node);
    users.extend(report.users_on_unknown_nodes());
    users.retain(|(disk, user)| *plugin == disk.name.plugin && !user.is_only_a_mount());
    let mounted: Vec<_> = users
        .into_iter()
        .filter_map(|(_, user)| user.volume.as_ref())
        .collect();
    if mounted.is_empty() {
        return;
    }
    for volume in &mounted {
        plan.require_access_to(volume);
        plan.premises.insert(volume.stored_key());
    }
    let text = "I have checked that {} does not mount through FUSE, or that its mounts of {} on {} are dead already. \
                A FUSE mount dies with the instance, under whatever writes to it.";
    let volumes = Sentence::all(Ref::by_name(mounted));
    plan.ask("mounts-may-die", say!(text, plugin, volumes, node));
}

pub fn review(review: &mut Review) -> Outcome {
    let (report, target) = (review.report, review.target);
    if let Some(alloc) = report.facts.allocation(target)
        && !alloc.has_ended()
    {
        if alloc.is_wanted() {
            review.offer_again(say!("{} has not been told to stop.", target));
        } else {
            review.wait_for(say!("{} was told to stop, and has not ended yet.", target));
        }
        return Outcome::NotReached;
    }
    if let Some((_, user)) = report.users_of(target).first() {
        review.wait_for(user.still_there());
        return Outcome::NotReached;
    }
    review.done(say!("{} has ended.", target));
    Outcome::Reached
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn replace(id: &str) -> Intent {
        Intent::new(Action::ReplaceAllocation, alloc(id))
    }

    #[test]
    fn a_consumer_is_replaced_only_where_it_can_unmount_and_mount_again() {
        cases!(s = Scene::with_controller(), s.planned(&replace("a2"));
            "running": ()
                => "allowed | a2 of db on n0 stops | mounted afresh | [nomad alloc stop -namespace default a2] in 25 s \
                    | the new one runs [] in 180 s",
            "a system job": s.set_job_kind("db", JobKind::System) => "allowed | the same node | [evaluate-job db] | job eval",
            "a sysbatch job": s.set_job_kind("db", JobKind::Sysbatch) => "not-retried",
            "stopping": s.signal("a2", 5) => "already-stopping",
            "failed": s.fail("a2", 5) => "has-ended | [evaluate-job db]",
            "out of reach": s.node_down("n0", 5) => "out-of-reach",
            "its job is stopped": s.stop_job("db") => "job-stopped",
            "collected": s.collect("a2") => "target-absent",
            "unread": s.hide(Source::Allocations) => "unreadable, target-absent",
            "unread claims": s.hide_claims("db") => "unreadable",
            "no node plugin": s.fail("a0", 5) => "node-plugin-down",
            "none, and nothing mounted": s.fail("a0", 5).release("a2").set("a2", Run, Pending, 5).share("db").and_place("db", "n1")
                => "allowed",
            "no controller": s.fail("a3", 5) => "controller-down",
            "no volume": s.deregister("db") => "volume-absent",
            "without its claim": s.event("a2", "Started", 500).release("a2") => "allowed, asks local-data",
            "a broken mount": s.probe("n0", 1).mount("a2").state = MountState::Failing => "allowed",
            "without its mount": s.probe("n0", 1).clear_host("n0") => "allowed, asks local-data | no mount of db",
            "which its task still has": s.probe("n0", 1).unmount_on_host("a2") => "allowed",
            "another runs without one": s.job_asking_for("web", "db").and_place("web", "n1").event("a4", "Started", 500).release("a4") => "still-runs",
            "ineligible": s.make_ineligible("n0") => "allowed, warns must-move",
            "another holder there": s.share("db").and_place("db", "n0") => "allowed, warns shared-mount",
            "one elsewhere": s.share("db").and_place("db", "n1") => "allowed",
        );
        cases!(s = Scene::usual().share("db").job_asking_for("db/scale", "db").and_place("db/scale", "n1"), s.planned(&replace("a3"));
            "its job is not called": () => "allowed",
            "its job's ID is a route": s.set_job_kind("db/scale", JobKind::System) => "unsafe-id",
        );
    }

    #[test]
    fn the_room_that_it_frees_does_not_start_another_job_beside_a_writer() {
        let mut scene = Scene::usual();
        scene
            .writer("web", "n1")
            .twin("twin")
            .refuse("twin", "missing CSI Volume twin", 99);
        cases!(s = scene, s.planned(&replace("a3"));
            "it is blocked, and its volume is there now": () => "two-would-start | job twin",
            "it is stopped": s.stop_job("twin") => "allowed",
            "its disk is free": s.exit("a2", 5).stop_job("db") => "allowed",
            "no node takes it": s.keep_off("twin", "n0").keep_off("twin", "n1") => "allowed",
            "a claim holds it back": s.group("twin").volumes[0].source = "db".into() => "allowed",
        );
        assert_eq!(
            joined(scene.plan(&drain("n1")).blockers.iter().map(|it| &it.code)),
            "two-would-start"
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
            "a writer elsewhere": s.exit("a2", 5).and_place("db", "n1") => "allowed",
            "another plugin's": s.volume("db").spec.plugin = "other".into() => "allowed",
            "ineligible": s.exit("a2", 5).make_ineligible("n0") => "node-ineligible | [enable-node n0]",
        );
        cases!(s = Scene::usual().with(sick), s.planned_by(&default_only(), &replace("a0"));
            "a hidden writer": s.writer("covert", "n0") => "hidden-risk | !covert",
        );
        cases!(s = Scene::with_controller().writer("web", "n1"), s.planned(&replace("a3"));
            "the only controller": () => "allowed, warns controller-gap",
            "a sick one": s.fail_probe(Role::Controller, "n1", 5) => "allowed",
            "one of two": s.and_place("controller", "n0") => "allowed",
        );
        let before = Scene::usual().with(sick).clone();
        let after = before.clone().writer("web", "n0").plan(&replace("a0"));
        assert!(
            before.plan(&replace("a0")).difference(&after).is_some(),
            "it is another mount to vouch for"
        );
    }

    #[test]
    fn only_a_system_job_must_be_evaluated_to_get_its_successor() {
        cases!(s = Scene::usual(), outline_steps(&s.plan(&replace("a2")));
            "a service": () => "StopAllocation a2, Started",
            "a system job": s.set_job_kind("db", JobKind::System) => "StopAllocation a2, EvaluateJob db",
        );
    }
}
