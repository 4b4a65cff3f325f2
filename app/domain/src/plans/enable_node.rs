use std::collections::BTreeSet;

use super::{Blocker, Call, Goal, Plan, Step, step};
use crate::Report;
use crate::facts::Source;
use crate::finding::Remedy;
use crate::report::{ClaimState, NodeReport};

const PLUGIN_SECONDS: i64 = 90;
/// A client retries a failed unmount up to a minute later.
const RELEASE_SECONDS: i64 = 90;

pub fn plan(plan: &mut Plan, report: &Report) {
    let Some(node) = report.nodes.get(&plan.target) else {
        plan.require(report, &[Source::Nodes]);
        return plan.block(Blocker::TargetAbsent);
    };
    let this = || node.this.clone();
    if node.eligible {
        plan.block(Blocker::NothingToDo("is already eligible"));
    }
    if node.drain.is_some() {
        plan.steps
            .push(Step::new("Halt its drain").calling(Call::CancelDrain(this())).until(Goal::NotDraining(this()), 10));
    }
    plan.affected.push(say!(
        "System jobs, node plugins among them, start on {} again, and other jobs may be placed there.",
        &node.this
    ));
    let enable = Step::new("Mark it eligible").calling(Call::SetEligible { node: this(), eligible: true });
    plan.steps.push(enable.until(Goal::Eligible { node: this(), eligible: true }, 10));
    plan.steps.extend(watch_recovery(report, node));
}

/// After a drain that stranded claims, the point of enabling the node is that they get released.
fn watch_recovery(report: &Report, node: &NodeReport) -> Vec<Step> {
    let stranded: Vec<_> = report
        .claims_on(node)
        .filter(|(volume, _)| report.plugins.get(&volume.plugin).is_some_and(|it| !it.nodes.serves(&node.this)))
        .collect();
    let mut steps = Vec::new();
    for plugin in stranded.iter().map(|(volume, _)| &volume.plugin).collect::<BTreeSet<_>>() {
        let serves = Goal::PluginServes { plugin: plugin.clone(), node: node.this.clone() };
        let advice = Remedy::advice(say!("The page of {} shows what became of its instance.", plugin));
        steps.push(
            Step::new(say!("Watch {} start on it", plugin)).until(serves, PLUGIN_SECONDS).optional().or_try(advice),
        );
    }
    // A dead claim stays until a detach, and a live one is meant to stay.
    let is_leaving = |state| matches!(state, ClaimState::Stuck | ClaimState::Releasing);
    for (volume, claim) in stranded.iter().filter(|(_, claim)| is_leaving(claim.state)) {
        let gone = Goal::ClaimsGone { volume: volume.this.clone(), holders: vec![claim.allocation.clone()] };
        let advice = Remedy::advice(say!("If {} stays stuck, its page says how to end it.", &claim.allocation));
        let watch = Step::new(say!("Watch {} be unmounted and released", &volume.this));
        steps.push(watch.until(gone, RELEASE_SECONDS).optional().or_try(advice));
        steps.extend(step::place_waiting_jobs(report, &volume.this));
    }
    steps
}
