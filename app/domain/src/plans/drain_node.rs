//! Nomad's drain never waits for claims. This one moves the controllers, then the consumers, and stops the
//! plugins only when nothing needs them. Every state in between is safe, so an interrupted drain is continued
//! by planning it again.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Action, Blocker, CLAIM_FACTS, Call, Goal, Guard, Plan, Step, Work};
use crate::facts::{Allocation, JobKind, Node, NodeStatus, Role};
use crate::finding::Remedy;
use crate::report::{AllocationReport, NodeReport, PluginReport};
use crate::{Ref, Report, Sentence};

const CONTROLLER_SECONDS: i64 = 180;
/// A client reports an unmount within seconds, so after this long no report is coming.
const REPORT_DUE: SignedDuration = SignedDuration::from_mins(2);
const RESTART_SECONDS: i64 = 90;

pub fn plan(plan: &mut Plan, report: &Report, deadline: SignedDuration) {
    plan.require(report, CLAIM_FACTS);
    let Some(node) = report.nodes.get(&plan.target) else { return plan.block(Blocker::TargetAbsent) };
    if node.status != NodeStatus::Ready {
        return plan.block(Blocker::NodeNotReady);
    }
    let (this, seconds) = (|| node.this.clone(), deadline.as_secs());
    check_node_plugins(plan, report, node);
    let excused = excuse_doubtful_unmounts(plan, report, node);
    plan.premises.extend(report.claims_on(node).map(|(_, claim)| claim.allocation.id.to_string()));

    let close = Step::new("Mark it ineligible, so that nothing new is placed on it");
    // Nomad refuses to change the eligibility of a draining node, and halting the drain has the same effect.
    plan.steps.push(match node.drain {
        Some(_) => close.calling(Call::CancelDrain(this())).until(Goal::NotDraining(this()), 10),
        None => close
            .calling(Call::SetEligible { node: this(), eligible: false })
            .until(Goal::Eligible { node: this(), eligible: false }, 10),
    });
    move_controllers(plan, report, node);

    let resume = || {
        Remedy::action(
            "The plugins still run. Once the cause is fixed, continue the drain.",
            Action::DrainNode,
            &node.this,
        )
    };
    let halt = |work: &mut Work| work.retreat = Some((Call::CancelDrain(this()), Goal::NotDraining(this())));
    let drain = Step::new("Move the consumers, and everything else but system jobs")
        .calling(Call::Drain { node: this(), spare_system_jobs: true });
    plan.steps.push(drain.until(Goal::ConsumersLeft(this()), seconds).with(halt).or_try(resume()));
    let mut moving = Vec::new();
    for alloc in report
        .allocations
        .pick(&node.allocations)
        .into_iter()
        .filter(|it| !it.volumes.is_empty() && !it.facts.client.has_ended())
    {
        if alloc.facts.job_kind.runs_per_node() {
            plan.affected.push(say!(
                "{} is a system job that uses {}. It stops here, and is not replaced.",
                &alloc.job,
                Sentence::list(&alloc.volumes)
            ));
            let stop = Step::new(say!("Stop system job {} on this node", &alloc.job))
                .calling(Call::StopAllocation(alloc.this.clone()));
            plan.steps.push(
                stop.until(Goal::AllocationsEnded(vec![alloc.this.clone()]), seconds).with(halt).or_try(resume()),
            );
        } else if announce_move(plan, report, alloc) && !moving.contains(&alloc.job) {
            moving.push(alloc.job.clone());
        }
    }

    let clear = Goal::NodeClear { node: this(), excused: excused.clone() };
    plan.steps.push(
        Step::new("Wait until every claim on it is released and every volume unmounted")
            .until(clear, seconds)
            .with(halt)
            .or_try(resume()),
    );
    let finish = Step::new("Stop the plugins and the other system jobs")
        .guarded(Guard::PluginsUnneeded { node: this(), excused });
    plan.steps.push(
        finish
            .calling(Call::Drain { node: this(), spare_system_jobs: false })
            .until(Goal::PluginsStopped(this()), seconds)
            .or_try(resume()),
    );
    if !moving.is_empty() {
        let watch = Step::new(say!("Watch {} start elsewhere", Sentence::list(&moving)));
        plan.steps.push(watch.until(Goal::JobsRunning(moving), RESTART_SECONDS).optional());
    }
}

fn check_node_plugins(plan: &mut Plan, report: &Report, node: &NodeReport) {
    for hosted in node.plugins.iter().filter(|hosted| hosted.role == Role::Node && hosted.instance.running) {
        if let Some(job) = hosted.instance.job.as_ref().filter(|_| !hosted.instance.per_node) {
            plan.block(Blocker::NodePluginNotSystem { plugin: &hosted.plugin, job });
        }
    }
    for volume in with_claims_on_unknown_nodes(report, node) {
        plan.block(Blocker::ClaimOnUnknownNode { volume });
    }
    for plugin in report.claims_on(node).filter_map(|(volume, _)| report.plugins.get(&volume.plugin)) {
        if !plugin.nodes.serves(&node.this) {
            plan.block(Blocker::NodePluginDown { plugin: &plugin.this, node: &node.this });
        }
        if plugin.controllers.is_down() {
            plan.block(Blocker::ControllerDown { plugin: &plugin.this });
        }
    }
}

/// For each volume, the time up to which the operator has vouched for its doubtful unmounts.
pub type Excused = BTreeMap<Ref, Timestamp>;

/// Nothing in Nomad reports an unmount by hand, so only the operator can vouch for one.
fn excuse_doubtful_unmounts(plan: &mut Plan, report: &Report, node: &NodeReport) -> Excused {
    let failed =
        node.failed_unmounts.iter().filter(|it| !node.volumes.contains(&it.volume)).map(|it| (&it.volume, it.last_at));
    let overdue =
        node.unreported_unmounts.iter().filter(|it| report.facts.observed_at.duration_since(it.exited_at) > REPORT_DUE);
    let mut excused = Excused::new();
    for (volume, at) in overdue.map(|it| (&it.volume, it.exited_at)).chain(failed) {
        plan.require_sight_of(volume);
        plan.premises.insert(format!("doubtful unmount {} {at}", volume.path()));
        excused.entry(volume.clone()).and_modify(|latest| *latest = at.max(*latest)).or_insert(at);
    }
    if !excused.is_empty() {
        let text = "I have checked that {} is no longer mounted on {}. Nomad's unmount failed, or was never reported.";
        plan.ask("unmounted-by-hand", say!(text, Sentence::list(excused.keys()), &node.this));
    }
    excused
}

fn move_controllers(plan: &mut Plan, report: &Report, node: &NodeReport) {
    for hosted in node.plugins.iter().filter(|hosted| hosted.role == Role::Controller && hosted.instance.is_serving()) {
        let alloc = hosted.instance.allocation.as_ref().and_then(|alloc| report.allocations.get(alloc));
        let Some((plugin, alloc)) = report.plugins.get(&hosted.plugin).zip(alloc) else { continue };
        let others = other_controllers(report, plugin, &node.this);
        // A second controller on one node would not be counted.
        let is_free = |candidate: &Node| {
            !others.contains(&&candidate.to_ref()) && fits(report, &alloc.facts, candidate) == Some(true)
        };
        if hosted.instance.per_node || !destinations(report, alloc).any(is_free) {
            if others.is_empty() {
                plan.block(Blocker::ControllerCannotMove { plugin: &plugin.this });
            } else {
                plan.affected.push(say!(
                    "Its controller of {} stops. The one on {} carries on.",
                    &plugin.this,
                    Sentence::list(others)
                ));
            }
            continue;
        }
        plan.affected.push(say!("The controller of {} moves first.", &plugin.this));
        let moved =
            Goal::ControllerMoved { plugin: plugin.this.clone(), from: node.this.clone(), elsewhere: others.len() + 1 };
        let mut step = Step::new(say!("Move the controller of {}, and see it healthy", &plugin.this))
            .calling(Call::StopAllocation(alloc.this.clone()))
            .until(moved, CONTROLLER_SECONDS)
            .or_try(Remedy::advice(say!("See why {} does not start on another node.", &alloc.job)));
        if others.is_empty() {
            plan.warn(
                "controller-gap",
                say!(
                    "{} has no controller while its only one moves. Attaching and detaching wait meanwhile.",
                    &plugin.this
                ),
            );
            // If it starts nowhere else, it must be able to come back.
            let (node, eligible) = (node.this.clone(), true);
            step.work.retreat =
                Some((Call::SetEligible { node: node.clone(), eligible }, Goal::Eligible { node, eligible }));
        }
        plan.steps.push(step);
    }
}

/// Says where a consumer can go, and returns whether there is such a place.
fn announce_move(plan: &mut Plan, report: &Report, alloc: &AllocationReport) -> bool {
    let can_mount = |candidate: &Node| {
        report.volumes.pick(&alloc.volumes).iter().all(|volume| {
            let mut instances =
                report.plugins.get(&volume.plugin).into_iter().flat_map(|plugin| plugin.nodes.serving());
            instances
                .any(|it| it.node().id == candidate.id && report.facts.cluster.reaches(&it.topology, volume.spec()))
        })
    };
    let has_a_place =
        destinations(report, alloc).any(|node| fits(report, &alloc.facts, node) != Some(false) && can_mount(node));
    let what = say!("{} (allocation {}, with {})", &alloc.job, &alloc.this, Sentence::list(&alloc.volumes));
    if alloc.facts.job_kind == JobKind::Batch {
        plan.warn("batch-must-finish", say!("{} is a batch job. The drain waits for it to finish.", what));
        return false;
    } else if has_a_place {
        plan.affected.push(say!("{} moves to another node.", what));
    } else {
        plan.warn("nowhere-to-go", say!("{} has nowhere to go. It stays down until a node can take it.", what));
    }
    has_a_place
}

fn destinations<'a>(report: &'a Report, alloc: &'a AllocationReport) -> impl Iterator<Item = &'a Node> {
    report.facts.nodes.values().map(|node| &**node).filter(|node| node.takes_work() && node.id != alloc.node.id)
}

fn fits(report: &Report, alloc: &Allocation, node: &Node) -> Option<bool> {
    let job = report.facts.jobs.get(&alloc.job)?;
    let group = job.groups().iter().find(|group| group.name == alloc.group_name)?;
    report.facts.admits(job, group, node, Some(&alloc.node))
}

/// The other nodes with a healthy controller. One that is ineligible may be in a drain of its own.
pub fn other_controllers<'a>(report: &Report, plugin: &'a PluginReport, than: &Ref) -> Vec<&'a Ref> {
    let nodes = plugin.controllers.serving().map(|instance| instance.node());
    nodes
        .filter(|node| *node != than && report.facts.nodes.get(&node.id).is_some_and(|node| node.takes_work()))
        .collect()
}

fn with_claims_on_unknown_nodes<'a>(report: &'a Report, node: &'a NodeReport) -> impl Iterator<Item = &'a Ref> {
    let runs_here = |plugin: &Ref| {
        node.plugins.iter().any(|it| it.plugin == *plugin && it.role == Role::Node && it.instance.running)
    };
    report
        .claims()
        .filter(move |(volume, claim)| claim.node.is_none() && runs_here(&volume.plugin))
        .map(|(volume, _)| &volume.this)
}

/// Why the node's node plugins must keep running, if they must.
pub fn still_needed(report: &Report, node: &NodeReport, excused: &Excused) -> Option<Sentence> {
    let claims = report.claims_on(node).map(|(volume, claim)| volume.still_claimed_by(claim));
    let failures = node.failed_unmounts.iter().filter(|failure| Some(&failure.last_at) > excused.get(&failure.volume));
    let failures = failures.map(|failure| say!("Unmounting {} failed.", &failure.volume));
    let unknown =
        with_claims_on_unknown_nodes(report, node).map(|volume| say!("{} has a claim whose node is unknown.", volume));
    let unreported = node.unreported_unmounts.iter().filter(|it| Some(&it.exited_at) > excused.get(&it.volume));
    let unreported = unreported.map(|it| say!("The node has not reported that it unmounted {}.", &it.volume));
    claims.chain(failures).chain(unreported).chain(unknown).take(10).reduce(|so_far, more| so_far.then(" ").then(more))
}

pub fn lone_controller(report: &Report, node: &NodeReport) -> Option<Sentence> {
    let here = node.plugins.iter().filter(|hosted| hosted.role == Role::Controller && hosted.instance.is_serving());
    let mut plugins = here.filter_map(|hosted| report.plugins.get(&hosted.plugin));
    let plugin = plugins.find(|plugin| other_controllers(report, plugin, &node.this).is_empty())?;
    Some(say!("It runs the last healthy controller of {}.", &plugin.this))
}

impl NodeReport {
    /// Why it is not safe to reboot this node, or to drain it with Nomad's own drain. `None` when it is.
    pub(crate) fn reason_to_stay_up(&self, report: &Report) -> Option<Sentence> {
        let gap = report.facts.gaps_in(CLAIM_FACTS).next();
        match gap {
            _ if report.stale => Some(say!("Nomad cannot be read, so csiwatch cannot tell.")),
            Some(gap) => Some(say!("csiwatch cannot tell. {}", gap.sentence())),
            None => still_needed(report, self, &Excused::new()).or_else(|| lone_controller(report, self)),
        }
    }
}
