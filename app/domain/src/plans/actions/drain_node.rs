//! `drain-node`. Nomad's own drain never waits for claims. This one moves the controllers, then the
//! consumers, and stops the plugins only when nothing needs them. Every state in between is safe,
//! so planning it again continues an interrupted drain.

use jiff::SignedDuration;

use super::enable_node::set_eligible;
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::{Allocation, JobKind, Node, NodeStatus, Role};
use crate::names::Ref;
use crate::plans::blocker::Blocker;
use crate::plans::intent::Intent;
use crate::plans::node_needs::{self, NodeNeeds, VouchedUnmounts};
use crate::plans::plan::Plan;
use crate::plans::quiet::DEFAULT_QUIET;
use crate::plans::runs::{Outcome, Review, StepState};
use crate::plans::steps::{Call, Goal, Guard, Progress, Step};
use crate::report::Report;
use crate::state::{AllocationReport, Instance, NodeReport, PluginReport, VolumeReport};
use crate::text::Sentence;

const DEFAULT_DEADLINE: SignedDuration = SignedDuration::from_mins(10);
const CONTROLLER_SECONDS: i64 = 180;
/// A client reports an unmount within seconds, so after this long no report is coming.
const UNMOUNT_REPORT_DUE: SignedDuration = SignedDuration::from_mins(2);
const RESTART_SECONDS: i64 = 90;

/// The deadline limits each wait by itself: for the consumers, for the claims, and for the plugins.
pub fn plan(plan: &mut Plan, report: &Report, intent: &Intent) {
    plan.block_on_gaps(report.gaps_affecting(&plan.target.clone()));
    let Some(node) = report.nodes.get(&plan.target) else {
        return plan.block(Blocker::TargetAbsent);
    };
    if node.status != NodeStatus::Ready {
        return plan.block(Blocker::NodeNotReady);
    }
    require_plugins_to_outlast_consumers(plan, report, node);
    require_releasable_claims(plan, report, node);
    cite_mounts(plan, report, node);
    let vouched = ask_about_doubtful_unmounts(plan, report, node);
    for (_, claim) in report.claims_on(node) {
        plan.premises.insert(claim.allocation.id.to_string());
    }
    plan.summary = Some(say!(
        "{} takes no new work, its consumers leave, and its plugins stop once every volume is unmounted.",
        &node.this
    ));

    let seconds = intent.deadline.unwrap_or(DEFAULT_DEADLINE).as_secs();
    plan.steps.push(mark_ineligible(node));
    for hosted in &node.plugins {
        if hosted.role == Role::Controller
            && hosted.instance.is_serving()
            && let Some(plugin) = report.plugins.get(&hosted.plugin)
        {
            plan_for_controller(plan, report, node, plugin, &hosted.instance);
        }
    }
    let moving_jobs = move_consumers(plan, report, node, seconds);
    foretell_last_node_plugins(plan, report, node);
    plan.keep_quiet(intent.quiet().ok().flatten().unwrap_or(DEFAULT_QUIET));
    plan.steps
        .push(wait_until_clear(&node.this, vouched.clone(), seconds));
    // Until the plugins are told to stop, a cancel can still hold the drain back.
    for step in &mut plan.steps {
        step.work.prepares = true;
    }
    plan.steps.push(stop_plugins(&node.this, vouched, seconds));
    if !moving_jobs.is_empty() {
        let text = say!("Watch {} start elsewhere", Sentence::list(&moving_jobs));
        let goal = Goal::JobsRunning(moving_jobs);
        plan.steps
            .push(Step::new(text).until(goal, RESTART_SECONDS).optional());
    }
}

/// Only a system job is spared while the consumers are drained.
fn require_plugins_to_outlast_consumers(plan: &mut Plan, report: &Report, node: &NodeReport) {
    for hosted in &node.plugins {
        if hosted.role == Role::Node
            && hosted.instance.running
            && !hosted.instance.per_node
            && let Some(job) = &hosted.instance.job
            && node_needs::is_in_use(report, &hosted.plugin, |used_on| *used_on == node.this)
        {
            plan.block(Blocker::NodePluginNotSystem {
                plugin: &hosted.plugin,
                job,
            });
        }
    }
}

fn require_releasable_claims(plan: &mut Plan, report: &Report, node: &NodeReport) {
    for volume in node_needs::volumes_claimed_on_unknown_nodes(report, node) {
        plan.block(Blocker::ClaimOnUnknownNode { volume });
    }
    for (volume, _) in report.claims_on(node) {
        let Some(plugin) = report.plugins.get(&volume.plugin) else {
            continue;
        };
        if !plugin.nodes.serves(&node.this) {
            plan.block(Blocker::NodePluginDown {
                plugin: &plugin.this,
                node: &node.this,
            });
        }
        // Nomad may not call a healthy controller on this node, but will call it once the drain has
        // moved it.
        let has_controller_here = plugin
            .controllers
            .serving()
            .any(|instance| *instance.node() == node.this);
        if plugin.controllers.is_down() && !has_controller_here {
            plan.block(Blocker::ControllerDown {
                plugin: &plugin.this,
            });
        }
    }
}

/// Tells the operator which volumes the node's probe sees mounted.
fn cite_mounts(plan: &mut Plan, report: &Report, node: &NodeReport) {
    let mut mounted = report.volumes_naming(&node.this);
    mounted.retain(|volume| {
        volume
            .mounts
            .iter()
            .any(|mount| mount.node == node.this && mount.facts.is_some())
    });
    let names = if mounted.is_empty() {
        "no volume".into()
    } else {
        Sentence::list(mounted.iter().map(|volume| &volume.this))
    };
    plan.cite_probe(report, &node.this, say!("{} mounted", names));
}

/// Asks the operator to vouch for unmounts that failed or were never reported. Nomad does not learn
/// of an unmount by hand.
fn ask_about_doubtful_unmounts(
    plan: &mut Plan,
    report: &Report,
    node: &NodeReport,
) -> VouchedUnmounts {
    let mut doubtful = Vec::new();
    for unmount in &node.unreported_unmounts {
        if report.facts.observed_at.duration_since(unmount.exited_at) > UNMOUNT_REPORT_DUE {
            doubtful.push((&unmount.volume, unmount.exited_at));
        }
    }
    for failure in &node.failed_unmounts {
        // While a volume is still claimed here, Nomad will try its unmount again.
        if !node.volumes.contains(&failure.volume) {
            doubtful.push((&failure.volume, failure.last_at));
        }
    }
    let mut vouched = VouchedUnmounts::new();
    for (volume, at) in doubtful {
        plan.require_access_to(volume);
        plan.premises
            .insert(format!("doubtful unmount {} {at}", volume.stored_key()));
        let latest = vouched.entry(volume.clone()).or_insert(at);
        *latest = at.max(*latest);
    }
    if !vouched.is_empty() {
        let text = "I have checked that {} is no longer mounted on {}. Nomad's unmount failed, or was never reported.";
        plan.ask(
            "unmounted-by-hand",
            say!(text, Sentence::all(vouched.keys()), &node.this),
        );
    }
    vouched
}

fn mark_ineligible(node: &NodeReport) -> Step {
    // Nomad refuses to change the eligibility of a draining node, and halting its drain leaves it
    // ineligible too.
    let (call, goal) = match node.drain {
        Some(_) => halt_drain(&node.this),
        None => set_eligible(&node.this, false),
    };
    Step::new("Mark it ineligible, so that nothing new is placed on it")
        .calling(call)
        .until(goal, 10)
}

fn halt_drain(node: &Ref) -> (Call, Goal) {
    (
        Call::CancelDrain(node.clone()),
        Goal::NotDraining(node.clone()),
    )
}

/// Moves a healthy controller to another node if it can go there, and otherwise checks that it may
/// stop.
fn plan_for_controller(
    plan: &mut Plan,
    report: &Report,
    node: &NodeReport,
    plugin: &PluginReport,
    controller: &Instance,
) {
    let Some(alloc) = controller
        .allocation
        .as_ref()
        .and_then(|id| report.allocations.get(id))
    else {
        return;
    };
    let others = node_needs::other_controllers(report, plugin, &node.this);
    // Nomad counts one controller for each node, so a node that has one already is no destination.
    let is_destination = |candidate: &Node| {
        !others.contains(&&candidate.to_ref())
            && fits(report, &alloc.facts, candidate) == Some(true)
    };
    if !controller.per_node && other_nodes(report, alloc).any(is_destination) {
        return move_controller(plan, node, &plugin.this, alloc, others.len());
    }
    if !others.is_empty() {
        let text = "Its controller of {} stops. The one on {} carries on.";
        plan.affected
            .push(say!(text, &plugin.this, Sentence::list(others)));
        return;
    }
    // A system job runs until this node's own claims are released, so only the claims on other
    // nodes would lose it.
    let would_lose_it = |used_on: &Ref| !controller.per_node || *used_on != node.this;
    if node_needs::is_in_use(report, &plugin.this, would_lose_it) {
        plan.block(Blocker::ControllerCannotMove {
            plugin: &plugin.this,
        });
    } else {
        let text = "{} runs nowhere else, so none of its volumes can be attached until this node is enabled again.";
        plan.warn("plugin-stops", say!(text, &plugin.this));
        plan.foretold.stopped_controllers.push(plugin.this.clone());
    }
}

/// `elsewhere` is the number of other nodes that have a healthy controller of the plugin now.
fn move_controller(
    plan: &mut Plan,
    node: &NodeReport,
    plugin: &Ref,
    alloc: &AllocationReport,
    elsewhere: usize,
) {
    plan.affected
        .push(say!("The controller of {} moves first.", plugin));
    let goal = Goal::ControllerMoved {
        plugin: plugin.clone(),
        from: node.this.clone(),
        elsewhere: elsewhere + 1,
    };
    let advice = say!("See why {} does not start on another node.", &alloc.job);
    let mut step = Step::new(say!(
        "Move the controller of {}, and see it healthy",
        plugin
    ))
    .calling(Call::StopAllocation(alloc.this.clone()))
    .until(goal, CONTROLLER_SECONDS)
    .or_try(Remedy::advice(advice));
    if elsewhere == 0 {
        let text = "{} has no controller while its only one moves. Attaching and detaching wait meanwhile.";
        plan.warn("controller-gap", say!(text, plugin));
        plan.foretold.moving_controllers.push(plugin.clone());
        plan.foretold.time_to_move += SignedDuration::from_secs(CONTROLLER_SECONDS);
        // If the only controller starts nowhere else, it must be able to come back to this node.
        if node.eligible {
            let (call, goal) = set_eligible(&node.this, true);
            step = step.or_roll_back(call, goal);
        } else {
            let advice = say!("Or let it start on {} again.", &node.this);
            step = step.or_try(Remedy::action(advice, Action::EnableNode, &node.this));
        }
    }
    plan.steps.push(step);
}

/// Adds the steps that end every consumer on the node, and returns the jobs that should start on
/// another node.
fn move_consumers(plan: &mut Plan, report: &Report, node: &NodeReport, seconds: i64) -> Vec<Ref> {
    let drain = Step::new("Move the consumers, and everything else but system jobs")
        .calling(Call::Drain {
            node: node.this.clone(),
            spare_system_jobs: true,
        })
        .until(Goal::ConsumersLeft(node.this.clone()), seconds);
    plan.steps.push(or_pause(drain, &node.this));
    let mut moving_jobs = Vec::new();
    for alloc in report.allocations.pick(&node.allocations) {
        if alloc.volumes.is_empty() && alloc.host_volumes.is_empty() || alloc.facts.has_ended() {
            continue;
        }
        if alloc.facts.job_kind.runs_per_node() {
            // A host volume needs no plugin, so its system job can stop with the others.
            if !alloc.volumes.is_empty() {
                stop_system_consumer(plan, &node.this, alloc, seconds);
                foretell_loss(plan, report, alloc);
            }
        } else if !plan.first_blocker_only {
            let will_move = describe_move(plan, report, alloc);
            if will_move && !moving_jobs.contains(&alloc.job) {
                moving_jobs.push(alloc.job.clone());
            }
        }
    }
    moving_jobs
}

/// Notes that the allocation stops, and that nothing takes its place.
fn foretell_loss(plan: &mut Plan, report: &Report, alloc: &AllocationReport) {
    if let Some(job) = report.jobs.get(&alloc.job) {
        plan.foretold.strand(&job.this, job.running);
    }
}

/// Tells the operator of each plugin that no other node can mount volumes of.
fn foretell_last_node_plugins(plan: &mut Plan, report: &Report, node: &NodeReport) {
    for hosted in &node.plugins {
        if hosted.role == Role::Node
            && hosted.instance.is_serving()
            && let Some(plugin) = report.plugins.get(&hosted.plugin)
            && plugin.nodes.serving().all(|it| *it.node() == node.this)
        {
            let text = "The last node instance of {} stops here. Until another runs, none of its volumes can be mounted.";
            plan.affected.push(say!(text, &plugin.this));
            plan.foretold.stopped_node_plugins.push(plugin.this.clone());
        }
    }
}

fn stop_system_consumer(plan: &mut Plan, node: &Ref, alloc: &AllocationReport, seconds: i64) {
    let text = "{} is a system job that uses {}. It stops here, and is not replaced.";
    plan.affected
        .push(say!(text, &alloc.job, Sentence::list(&alloc.volumes)));
    let stop = Step::new(say!("Stop system job {} on this node", &alloc.job))
        .calling(Call::StopAllocation(alloc.this.clone()))
        .until(Goal::AllocationsEnded(vec![alloc.this.clone()]), seconds);
    plan.steps.push(or_pause(stop, node));
}

fn wait_until_clear(node: &Ref, vouched: VouchedUnmounts, seconds: i64) -> Step {
    let goal = Goal::NodeClear {
        node: node.clone(),
        vouched,
    };
    let wait = Step::new("Wait until every claim on it is released and every volume unmounted");
    or_pause(wait.until(goal, seconds), node)
}

/// If the step fails, Nomad's drain is halted while the plugins still run, and the operator can
/// continue it later.
fn or_pause(step: Step, node: &Ref) -> Step {
    let (halt, halted) = halt_drain(node);
    let advice = "The plugins still run. Once the cause is fixed, continue the drain.";
    step.or_roll_back(halt, halted)
        .or_try(Remedy::action(advice, Action::DrainNode, node))
}

fn stop_plugins(node: &Ref, vouched: VouchedUnmounts, seconds: i64) -> Step {
    let (halt, halted) = halt_drain(node);
    let advice = "See what still runs there, and plan the rest of the drain.";
    Step::new("Stop the plugins and the other system jobs")
        .guarded(Guard::PluginsUnneeded {
            node: node.clone(),
            vouched,
        })
        .calling(Call::Drain {
            node: node.clone(),
            spare_system_jobs: false,
        })
        .until(Goal::PluginsStopped(node.clone()), seconds)
        .or_roll_back(halt, halted)
        .or_try(Remedy::action(advice, Action::DrainNode, node))
}

/// Tells the operator what becomes of a consumer, and returns whether it moves to another node.
fn describe_move(plan: &mut Plan, report: &Report, alloc: &AllocationReport) -> bool {
    let consumer = say!(
        "{} (allocation {}, with {})",
        &alloc.job,
        &alloc.this,
        Sentence::list(alloc.volumes.iter().chain(&alloc.host_volumes))
    );
    if alloc.facts.job_kind == JobKind::Batch {
        let text = "{} is a batch job. The drain waits for it to finish.";
        plan.warn("batch-must-finish", say!(text, consumer));
        return false;
    }
    if !has_somewhere_to_go(report, alloc) {
        let text = "{} has nowhere to go. It stays down until a node can take it.";
        plan.warn("nowhere-to-go", say!(text, consumer));
        foretell_loss(plan, report, alloc);
        return false;
    }
    plan.affected
        .push(say!("{} moves to another node.", consumer));
    true
}

fn has_somewhere_to_go(report: &Report, alloc: &AllocationReport) -> bool {
    let volumes = report.volumes.pick(&alloc.volumes);
    other_nodes(report, alloc).any(|node| {
        fits(report, &alloc.facts, node) != Some(false)
            && report.has_host_volumes_for(&alloc.facts, node)
            && volumes.iter().all(|volume| can_mount(report, node, volume))
    })
}

/// Whether the node has a healthy instance of the volume's plugin, in a topology that reaches the
/// volume.
fn can_mount(report: &Report, node: &Node, volume: &VolumeReport) -> bool {
    let Some(plugin) = report.plugins.get(&volume.plugin) else {
        return false;
    };
    let cluster = &report.facts.cluster;
    plugin
        .nodes
        .on(&node.to_ref())
        .any(|instance| instance.is_serving() && cluster.reaches(&instance.topology, volume.spec()))
}

/// The nodes that take work, but for the allocation's own.
fn other_nodes<'a>(
    report: &'a Report,
    alloc: &'a AllocationReport,
) -> impl Iterator<Item = &'a Node> {
    report
        .facts
        .nodes
        .values()
        .map(|node| &**node)
        .filter(|node| node.takes_work() && alloc.node != node.id)
}

/// Whether the constraints of the allocation's job admit the node. `None` if csiwatch cannot tell.
fn fits(report: &Report, alloc: &Allocation, node: &Node) -> Option<bool> {
    let job = report.facts.jobs.get(&alloc.job)?;
    let group = job.group(&alloc.group_name)?;
    report.facts.admits(job, group, node, Some(&alloc.node))
}

pub fn review(review: &mut Review) -> Outcome {
    let (report, target) = (review.report, review.target);
    let Some(node) = report.nodes.get(target) else {
        return review.target_is_gone();
    };
    let mut steps = review.run.progress.iter();
    let had_begun = steps.any(|step| step.state == StepState::Done && !step.calls.is_empty());
    if had_begun && node.eligible {
        review.done(say!("The drain was given up: {} takes work again.", target));
        return Outcome::NotReached;
    }
    let (_, is_ineligible) = set_eligible(target, false);
    if review.expect(&is_ineligible) == Outcome::NotReached {
        return Outcome::NotReached;
    }

    let mut needs = Vec::new();
    match Goal::ConsumersLeft(target.clone()).progress(report) {
        Progress::Met(seen) | Progress::Settling(_, seen) => review.done(seen),
        Progress::Waiting(left) | Progress::Missed(left) => needs.push(left),
    }
    let plugins_stopped = Goal::PluginsStopped(target.clone());
    if !matches!(plugins_stopped.progress(report), Progress::Met(_)) {
        needs.extend(NodeNeeds::of(report, node, &VouchedUnmounts::new()).into_reasons());
    }
    if !needs.is_empty() {
        let text =
            "Drain {} again. Its plugins must keep running until all that is listed below is over.";
        review.offer_again(say!(text, target));
    } else if review.expect(&plugins_stopped) == Outcome::Reached {
        return Outcome::Reached;
    }
    let give_up = say!("Or give the drain up, and let {} take work again.", target);
    review.offer(Remedy::action(give_up, Action::EnableNode, target));
    for need in needs {
        review.wait_for(need);
    }
    Outcome::NotReached
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_stops_the_plugins_last_and_only_if_they_can_release_every_claim() {
        cases!(s = Scene::usual(), s.planned(&drain("n0"));
            "a consumer": ()
                => "allowed | db (allocation a2, with db) moves | eligibility -disable n0 \
                    | -ignore-system n0] prepares rolls back in 600 s | -no-deadline n0] guarded rolls back | Watch db start elsewhere",
            "two of one job": s.share("db").and_place("db", "n0") => "allowed | Watch db start",
            "nothing": s.exit("a2", 5).unmount("n0", "db", 4) => "allowed",
            "already draining": s.drain("n0", Drain::default()) => "allowed | -disable -keep-ineligible n0] prepares in 10 s",
            "down": s.node_down("n0", 5) => "node-not-ready",
            "absent": s.facts.nodes.remove(&"n0".into()) => "target-absent",
            "no node plugin": s.fail("a0", 5) => "node-plugin-down",
            "no system job": s.set_job_kind("nodes", JobKind::Service) => "node-plugin-not-system",
            "no system job, and it has failed": s.set_job_kind("nodes", JobKind::Service).fail("a0", 5) => "node-plugin-down",
            "no system job, and ended":
                s.exit("a2", 5).unmount("n0", "db", 4).set_job_kind("nodes", JobKind::Service).fail("a0", 5)
                => "allowed",
            "a claim on an unknown node": s.collect("a2") => "claim-on-unknown-node",
            "of a plugin that is not there": s.keep_off("nodes", "n0").collect("a2").end("a0", 99) => "allowed",
            "unread claims there": s.hide_claims("db") => "unreadable",
            "unread claims elsewhere": s.writer("web", "n1").hide_claims("web") => "allowed",
            "unread, and maybe dead": s.writer("web", "n1").end("a3", 99).hide_claims("web") => "unreadable",
        );
    }

    #[test]
    fn it_says_where_each_consumer_can_go() {
        let zoned = |s: &mut Scene| s.volume("db").spec.topologies = vec![topology("zone=a")];
        cases!(s = Scene::usual(), s.planned(&drain("n0"));
            "the other is ineligible": s.make_ineligible("n1") => "allowed, warns nowhere-to-go",
            "it has no plugin": s.fail("a1", 5) => "allowed, warns nowhere-to-go",
            "it is in another zone": s.with(zoned) => "allowed, warns nowhere-to-go",
            "it is in the zone": s.with(zoned).fingerprint(Role::Node, "n1").topology = topology("zone=a") => "allowed",
            "another datacenter": s.spec("db").datacenters = vec!["dc2".into()] => "allowed, warns nowhere-to-go",
            "a batch job": s.set_job_kind("db", JobKind::Batch) => "allowed, warns batch-must-finish",
            "a system job": s.set_job_kind("db", JobKind::System)
                => "allowed | is not replaced | alloc stop -namespace default a2] prepares rolls back",
        );
    }

    #[test]
    fn an_unmount_in_doubt_needs_a_persons_word() {
        cases!(s = Scene::usual(), s.planned(&drain("n0"));
            "failed": s.exit("a2", 99).unmount("n0", "db: busy", 90)
                => "allowed, asks unmounted-by-hand | db is no longer mounted on n0",
            "failed under its claim": s.unmount("n0", "db: busy", 90) => "allowed",
            "a report may still come": s.exit("a2", 120) => "allowed",
            "none came": s.exit("a2", 121) => "allowed, asks unmounted-by-hand",
        );
        let mut hidden = Scene::usual();
        hidden.writer("covert", "n0").exit("covert3", 500);
        assert_eq!(
            mismatch(
                "hidden",
                &hidden.planned_by(&default_only(), &drain("n0")),
                "hidden-risk | !covert"
            ),
            None
        );
    }

    #[test]
    fn a_plugin_that_runs_nowhere_else_stops_once_no_claim_needs_it() {
        let mut alone = Scene::new(&["n0", "n1"]);
        alone
            .plugin_job("both", JobKind::System, Serves::Monolith)
            .and_place("both", "n0")
            .make_ineligible("n1");
        cases!(s = alone, s.planned(&drain("n0"));
            "idle": () => "allowed, warns plugin-stops",
            "an idle service": s.set_job_kind("both", JobKind::Service) => "allowed, warns plugin-stops",
            "a claim there": s.writer("db", "n0") => "allowed, warns plugin-stops, warns nowhere-to-go",
            "a service with a claim": s.set_job_kind("both", JobKind::Service).writer("db", "n0")
                => "node-plugin-not-system, controller-cannot-move",
            "a claim elsewhere": s.writer("db", "n1") => "controller-cannot-move",
            "a task without its claim": s.writer("db", "n1").event("a1", "Started", 500).release("a1")
                => "controller-cannot-move",
            "the same there": s.writer("db", "n0").event("a1", "Started", 500).release("a1")
                => "allowed, warns plugin-stops, warns nowhere-to-go",
            "unread claims": s.writer("db", "n1").hide_claims("db") => "controller-cannot-move",
            "another plugin's": s.writer("db", "n1").volume("db").spec.plugin = "other".into() => "allowed, warns plugin-stops",
        );
    }

    #[test]
    fn a_controller_moves_first() {
        cases!(s = Scene::with_controller(), s.planned(&drain("n1"));
            "the only one": ()
                => "allowed, warns controller-gap | moves first | alloc stop -namespace default a3] prepares rolls back in 180 s",
            "it was ineligible": s.make_ineligible("n1") => "allowed, warns controller-gap | a3] prepares in 180 s | [enable-node n1]",
            "nowhere to go": s.make_ineligible("n0") => "controller-cannot-move",
            "it may not fit":
                s.group("controller").constraints = vec![Constraint { operator: "distinct_property".into(), ..Constraint::default() }]
                => "controller-cannot-move",
            "a system job": s.set_job_kind("controller", JobKind::System) => "controller-cannot-move",
            "another carries on": s.and_place("controller", "n0") => "allowed | The one on n0 carries on",
            "the other is being drained": s.and_place("controller", "n0").make_ineligible("n0") => "controller-cannot-move",
            "it is down": s.fail_probe(Role::Controller, "n1", 5) => "allowed",
            "Nomad shuns it there": s.version("1.3.14").make_ineligible("n1").writer("web", "n1") => "allowed, warns controller-gap",
            "it is down, and needed": s.fail("a3", 5).writer("web", "n1") => "controller-down",
        );
        let mut three = Scene::new(&["n0", "n1", "n2"]);
        three
            .plugin_job("controller", JobKind::Service, Serves::Controller)
            .and_place("controller", "n0")
            .and_place("controller", "n1");
        let step = three.plan(&drain("n1")).steps.remove(1).work;
        assert!(matches!(
            (step.goal, step.rollback),
            (
                Some(super::Goal::ControllerMoved { elsewhere: 2, .. }),
                None
            )
        ));
    }

    #[test]
    fn it_has_steps_only_for_what_must_stop_or_can_move() {
        cases!(s = Scene::usual(), outline_steps(&s.plan(&drain("n0")));
            "a consumer": () => "SetEligible n0, Drain n0, NodeClear, Drain n0, JobsRunning",
            "none": s.exit("a2", 5).unmount("n0", "db", 4) => "SetEligible n0, Drain n0, NodeClear, Drain n0",
            "it has nowhere to go": s.make_ineligible("n1") => "SetEligible n0, Drain n0, NodeClear, Drain n0",
            "a batch job": s.set_job_kind("db", JobKind::Batch) => "SetEligible n0, Drain n0, NodeClear, Drain n0",
            "a system job": s.set_job_kind("db", JobKind::System) => "SetEligible n0, Drain n0, StopAllocation a2, NodeClear, Drain n0",
        );
        cases!(s = Scene::with_controller(), outline_steps(&s.plan(&drain("n1")));
            "the only controller": () => "SetEligible n1, StopAllocation a3, Drain n1, NodeClear, Drain n1",
            "another carries on": s.and_place("controller", "n0") => "SetEligible n1, Drain n1, NodeClear, Drain n1",
            "it is down": s.fail_probe(Role::Controller, "n1", 5) => "SetEligible n1, Drain n1, NodeClear, Drain n1",
        );
    }
}
