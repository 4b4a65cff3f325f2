//! `enable-node`: makes a node eligible again, and can watch the claims that a drain stranded there
//! be released.

use super::placement;
use crate::diagnosis::Remedy;
use crate::facts::{JobStatus, Source};
use crate::names::Ref;
use crate::plans::blocker::Blocker;
use crate::plans::guards::EarlierSteps;
use crate::plans::plan::Plan;
use crate::plans::runs::{Outcome, Review};
use crate::plans::steps::{Call, Goal, Step};
use crate::report::Report;
use crate::state::{ClaimState, NodeReport, PluginReport};
use crate::text::Sentence;

/// A client retries a failed unmount, or a refused claim, up to a minute later.
const WATCH_SECONDS: i64 = 90;

pub fn plan(plan: &mut Plan, report: &Report, follow: bool) {
    let Some(node) = report.nodes.get(&plan.target) else {
        plan.block_on_gaps(report.facts.gaps_in(&[Source::Nodes]));
        return plan.block(Blocker::TargetAbsent);
    };
    if node.eligible {
        plan.block(Blocker::NothingToDo("is already eligible"));
    }
    plan.summary = Some(say!(
        "System jobs, node plugins among them, start on {} again, and other jobs may be placed there.",
        &node.this
    ));
    if report
        .facts
        .node(&node.this)
        .is_some_and(|facts| facts.is_drained())
    {
        let text = "It undoes a drain. If the node is still to be emptied, drain it with csiwatch afterwards.";
        plan.affected.push(text.into());
    }
    // Nomad refuses to change the eligibility of a draining node.
    if node.drain.is_some() {
        plan.steps.push(
            Step::new("Halt its drain")
                .calling(Call::CancelDrain(node.this.clone()))
                .until(Goal::NotDraining(node.this.clone()), 10)
                .preparing(),
        );
    }
    let (call, goal) = set_eligible(&node.this, true);
    plan.steps
        .push(Step::new("Mark it eligible").calling(call).until(goal, 10));
    if follow {
        watch_recovery(plan, report, node);
    }
}

/// The call that sets a node's eligibility, and the goal that reads it back.
pub fn set_eligible(node: &Ref, eligible: bool) -> (Call, Goal) {
    let call = Call::SetEligible {
        node: node.clone(),
        eligible,
    };
    let goal = Goal::Eligible {
        node: node.clone(),
        eligible,
    };
    (call, goal)
}

/// After a drain that stranded claims, the point of enabling the node is that they get released.
/// Whether that happens is up to the node, so all of these steps are optional.
fn watch_recovery(plan: &mut Plan, report: &Report, node: &NodeReport) {
    let (mut plugins, mut holders, mut volumes) = (Vec::new(), Vec::new(), Vec::new());
    for (volume, claim) in report.claims_on(node) {
        let plugin = report.plugins.get(&volume.plugin);
        if !plugin.is_some_and(|plugin| can_return_to(report, plugin, node)) {
            continue;
        }
        plugins.push(&volume.plugin);
        // A dead claim stays until a detach, and a live one is meant to stay.
        if matches!(claim.state, ClaimState::Stuck | ClaimState::Releasing) {
            holders.push(&claim.allocation);
            volumes.push(&volume.this);
        }
    }
    let (plugins, holders, volumes) = (by_name(plugins), by_name(holders), by_name(volumes));

    if !plugins.is_empty() {
        let text = say!("Watch {} start on it", Sentence::list(&plugins));
        let goal = Goal::PluginsHealthy {
            plugins: plugins.clone(),
            node: node.this.clone(),
        };
        plan.steps.push(watch(text, goal, &plugins));
    }
    if !holders.is_empty() {
        let text = say!("Watch {} be released", Sentence::list(&volumes));
        plan.steps.push(watch(
            text,
            Goal::HoldersReleased(holders.clone()),
            &holders,
        ));
    }
    let earlier = EarlierSteps::awaiting(&holders);
    let jobs = placement::jobs_to_place(plan, report, &earlier, |volume| volumes.contains(volume));
    if !jobs.is_empty() {
        plan.steps.extend(jobs.iter().map(placement::evaluate));
        plan.steps.push(placement::watch_start(
            &jobs,
            Goal::JobsRunning(jobs.clone()),
        ));
    }
}

/// Whether the plugin is missing from the node, and has a job that could start it there again.
fn can_return_to(report: &Report, plugin: &PluginReport, node: &NodeReport) -> bool {
    let jobs = report.jobs.pick(&plugin.jobs);
    !plugin.nodes.serves(&node.this) && jobs.iter().any(|job| job.status != JobStatus::Stopped)
}

fn watch(text: Sentence, goal: Goal, awaited: &[Ref]) -> Step {
    let advice = Remedy::advice(say!("See what holds up {}.", Sentence::list(awaited)));
    Step::new(text)
        .until(goal, WATCH_SECONDS)
        .optional()
        .or_try(advice)
}

fn by_name(objects: Vec<&Ref>) -> Vec<Ref> {
    Ref::by_name(objects).into_iter().cloned().collect()
}

pub fn review(review: &mut Review) -> Outcome {
    let (_, is_eligible) = set_eligible(review.target, true);
    review.expect(&is_eligible)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_makes_the_node_eligible_and_can_see_its_stranded_claims_through() {
        let mut stranded = Scene::usual();
        stranded.drained("n0", 99).end("a0", 99).signal("a2", 99);
        cases!(s = stranded, s.planned(&enable("n0", false));
            "drained": () => "allowed | eligibility -enable n0",
            "draining": s.drain("n0", Drain::default()) => "allowed | Halt its drain | It undoes a drain",
            "eligible": s.node("n0").eligible = true => "nothing-to-do",
            "absent": s.facts.nodes.clear() => "target-absent",
            "unread": s.hide(Source::Nodes) => "unreadable, target-absent",
        );
        cases!(s = stranded, s.planned(&enable("n0", true));
            "stuck": ()
                => "allowed | Watch disk start on it [] optional | Watch db be released | Have Nomad place db \
                    | Watch db start",
            "another holder is lost": s.and_place("db", "n1").lose("a3", 5) => "writer-in-doubt",
        );
        cases!(s = stranded, outline_steps(&s.plan(&enable("n0", false)));
            "drained": () => "SetEligible n0",
            "draining": s.drain("n0", Drain::default()) => "CancelDrain n0, SetEligible n0",
        );
        cases!(s = stranded, outline_steps(&s.plan(&enable("n0", true)));
            "live": s.set("a2", Run, Running, 99) => "SetEligible n0, PluginsHealthy",
            "another holder is out of reach": s.and_place("db", "n1").node_down("n1", 5) => "SetEligible n0, PluginsHealthy, HoldersReleased",
            "it has just vanished": s.and_place("db", "n1").seen(9).collect("a3").seen(5) => "SetEligible n0, PluginsHealthy, HoldersReleased",
            "it has exited": s.and_place("db", "n1").end("a3", 99) => "SetEligible n0, PluginsHealthy, HoldersReleased, EvaluateJob db, JobsRunning",
            "its plugin serves": s.and_place("nodes", "n0") => "SetEligible n0",
            "its plugin is stopped": s.stop_job("nodes") => "SetEligible n0",
        );
    }
}
