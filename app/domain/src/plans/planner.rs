//! The entry points: the plan for an intent, and what is left of a plan that was cut short.

use super::blocker::{Blocked, Blocker};
use super::intent::Intent;
use super::plan::Plan;
use super::runs::{RemainingWork, Review, Run};
use super::{actions, guards};
use crate::access::Access;
use crate::report::Report;
use crate::text::shell;

/// `access` is what the operator may read. Nobody can vouch for a volume outside it.
pub fn plan(report: &Report, intent: &Intent, access: &Access) -> Plan {
    let mut plan = blank_plan(report, intent, access);
    fill(&mut plan, report, intent);
    plan
}

/// The first blocker that the whole plan would have, for a button. Its cost does not grow with all
/// that the action would touch.
pub(crate) fn first_blocker(report: &Report, intent: &Intent, access: &Access) -> Option<Blocked> {
    let mut plan = blank_plan(report, intent, access);
    plan.first_blocker_only = true;
    fill(&mut plan, report, intent);
    plan.blockers.pop()
}

/// What is done and what is left of a run that was cut short. The audit log cannot say: a call
/// without an answer may have arrived, and Nomad and other people go on working. So this looks only
/// at what Nomad has now.
pub fn remaining_work(run: &Run, report: &Report) -> RemainingWork {
    let mut review = Review::new(run, report);
    if report.stale {
        review.wait_for("Nomad cannot be read, so csiwatch cannot tell what is left.".into());
    } else if let Some(gap) = report.gaps_affecting(&run.plan.target).next() {
        review.wait_for(say!(
            "csiwatch cannot tell what is left. {}",
            gap.sentence()
        ));
    } else {
        actions::review(&mut review);
    }
    review.finish()
}

fn blank_plan(report: &Report, intent: &Intent, access: &Access) -> Plan {
    let target = intent.target();
    // The report's own reference has the object's name as well as its ID.
    let named = report.find(&target).map_or(&target, |(named, _)| named);
    let mut plan = Plan::blank(intent.action, named, access);
    plan.options = intent.options();
    plan
}

fn fill(plan: &mut Plan, report: &Report, intent: &Intent) {
    if report.stale {
        plan.block(Blocker::Stale);
    } else {
        actions::plan(plan, report, intent);
    }
    guards::check_plan(plan, report);
    plan.allowed = plan.blockers.is_empty();
    if plan.allowed {
        actions::offer_snapshot_first(plan, report);
    } else {
        plan.summary = None;
        plan.steps.clear();
        plan.acknowledgements.clear();
        plan.vouches_for.clear();
    }
    name_region_in_commands(plan, report.facts.cluster.region_to_name());
}

fn name_region_in_commands(plan: &mut Plan, region: Option<&str>) {
    for blocked in &mut plan.blockers {
        shell::name_region(&mut blocked.lift.command, region);
    }
    for step in &mut plan.steps {
        shell::name_region(&mut step.command, region);
        for remedy in step.work.advice.iter_mut().chain(&mut step.work.afterwards) {
            shell::name_region(&mut remedy.command, region);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_command_names_its_region_in_a_federation() {
        cases!(s = Scene::usual().with(|s| s.facts.cluster.region = Some("eu".into())), s.planned(&Intent::new(Action::StopJob, job("db")));
            "alone": () => "allowed | [nomad job stop",
            "federated": s.facts.cluster.federated = true => "allowed | [NOMAD_REGION=eu nomad job stop",
        );
        assert_eq!(
            Action::StopJob.command(&job("db"), &Default::default(), Some("eu")),
            "NOMAD_REGION=eu csiwatch fix stop-job --namespace default db"
        );
    }
}
