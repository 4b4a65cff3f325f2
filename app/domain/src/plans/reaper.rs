//! Any write to any volume wakes Nomad's reaper, which then frees claims in the whole region. Every plan
//! that writes to a volume has to answer for all of them.

use super::{Action, Blocker, CLAIM_FACTS, Guard, Plan};
use crate::facts::DesiredStatus;
use crate::report::{ClaimReport, VolumeReport};
use crate::{Report, Sentence};

const HOLDER_HAS_STOPPED: &str = "holder-has-stopped";

/// The claims that the reaper would take.
pub fn reach(report: &Report) -> impl Iterator<Item = (&VolumeReport, &ClaimReport)> {
    let takes_stopping = report.facts.cluster.reaps_stopping_holders();
    let is_stopping = |claim: &ClaimReport| {
        report.facts.allocations.get(&claim.allocation.id).is_none_or(|it| it.desired != DesiredStatus::Run)
    };
    report.claims().filter(move |(_, claim)| !claim.has_consumer() || takes_stopping && is_stopping(claim))
}

/// Whether nobody has seen its holder's tasks exit.
pub fn is_risky(claim: &ClaimReport) -> bool {
    !claim.holder_status.has_exited()
}

/// Purged while it ran, or still stopping: its node is up, and would unmount under a running task.
pub fn is_active(claim: &ClaimReport) -> bool {
    !claim.state.is_dead() && !claim.holder_status.has_ended()
}

/// Adds what waking the reaper means to the plan, and returns the guard for the call that wakes it.
pub fn answer_for(plan: &mut Plan, report: &Report) -> Guard {
    plan.require(report, CLAIM_FACTS);
    let mut risky = Vec::new();
    // A holder that has just exited is being released anyway, and busy clusters always have some.
    for (volume, claim) in reach(report).filter(|(_, claim)| claim.state.is_dead() || is_risky(claim)) {
        plan.premises.insert(format!("{} {} {}", volume.this.path(), claim.allocation.id, is_risky(claim)));
        let also = if volume.this == plan.target { "Frees" } else { "Also frees" };
        plan.affected.push(say!(
            "{} the claim on {} of {}, which {}.",
            also,
            &volume.this,
            claim.holder(),
            claim.condition()
        ));
        if is_active(claim) {
            if plan.action == Action::DetachVolume {
                plan.block(Blocker::ReaperWouldUnmount { volume: &volume.this, claim });
            } else {
                let text = say!(
                    "This makes Nomad release claims, and it will unmount {} under {}. That may be writing.",
                    &volume.this,
                    claim.holder()
                );
                plan.warn("reaper-unmounts", text);
            }
        }
        if is_risky(claim) {
            plan.require_sight_of(&volume.this);
            risky.push(claim);
        }
    }
    if !risky.is_empty() {
        let holders = Sentence::list(risky.iter().map(|claim| claim.holder()));
        let text = say!(
            "I have checked that the host is off or the task is gone, for {}. Two writers would corrupt the disk.",
            holders
        );
        plan.ask(HOLDER_HAS_STOPPED, text);
    }
    Guard::Reaper { accepted: risky.iter().map(|claim| claim.allocation.clone()).collect() }
}
