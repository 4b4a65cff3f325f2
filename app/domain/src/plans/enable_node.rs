use super::{Blocker, Call, Goal, Plan, Step};
use crate::Report;
use crate::facts::Source;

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
}
