use super::{Blocker, Call, Goal, Plan, Step, step};
use crate::facts::Source;
use crate::finding::Remedy;
use crate::report::{ClaimState, NodeReport, PluginReport};
use crate::{Ref, Report, Sentence};

/// A client retries a failed unmount, or a refused claim, up to a minute later.
const SECONDS: i64 = 90;

pub fn plan(plan: &mut Plan, report: &Report, follow: bool) {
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
    if follow {
        plan.steps.extend(watch_recovery(report, node));
    }
}

/// After a drain that stranded claims, the point of enabling the node is that they get released. Whether that
/// happens is up to the node, so none of these steps can fail the action.
fn watch_recovery(report: &Report, node: &NodeReport) -> Vec<Step> {
    let can_return = |plugin: &PluginReport| {
        !plugin.nodes.serves(&node.this) && report.jobs.pick(&plugin.jobs).iter().any(|job| job.status != "stopped")
    };
    let stranded = || report.claims_on(node).filter(|(it, _)| report.plugins.get(&it.plugin).is_some_and(can_return));
    // A dead claim stays until a detach, and a live one is meant to stay.
    let leaving = || stranded().filter(|(_, claim)| matches!(claim.state, ClaimState::Stuck | ClaimState::Releasing));
    let plugins = listed(stranded().map(|(volume, _)| &volume.plugin));
    let holders = listed(leaving().map(|(_, claim)| &claim.allocation));
    let volumes = listed(leaving().map(|(volume, _)| &volume.this));
    let waiting = step::waiting_for(report, &volumes);

    let watch = |text, goal, named: &[Ref]| {
        let advice = Remedy::advice(say!("See what holds up {}.", Sentence::list(named)));
        (!named.is_empty()).then(|| Step::new(text).until(goal, SECONDS).optional().or_try(advice))
    };
    let serve = Goal::PluginsServe { plugins: plugins.clone(), node: node.this.clone() };
    let release = say!("Watch {} be released", Sentence::list(&volumes));
    watch(say!("Watch {} start on it", Sentence::list(&plugins)), serve, &plugins)
        .into_iter()
        .chain(watch(release, Goal::HoldersLetGo(holders.clone()), &holders))
        .chain(step::evaluate(&waiting))
        .chain(watch(say!("Watch {} start", Sentence::list(&waiting)), Goal::JobsRunning(waiting.clone()), &waiting))
        .collect()
}

fn listed<'a>(objects: impl Iterator<Item = &'a Ref>) -> Vec<Ref> {
    Ref::by_name(objects).into_iter().cloned().collect()
}
