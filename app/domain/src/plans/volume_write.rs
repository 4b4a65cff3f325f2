//! What every plan that writes to a volume has to settle.

use super::blocker::Blocker;
use super::guard::Guard;
use super::plan::Plan;
use super::{call, reaper};
use crate::names::Ref;
use crate::report::Report;
use crate::state::{PluginReport, VolumeReport};

/// The volume that a plan is about, if Nomad has it and can be asked about it safely.
pub fn target<'a>(plan: &mut Plan, report: &'a Report) -> Option<(&'a VolumeReport, &'a PluginReport)> {
    if !call::is_routable(&plan.target) {
        plan.block(Blocker::UnsafeId);
    }
    let Some(volume) = report.volumes.get(&plan.target) else {
        plan.block(Blocker::TargetAbsent);
        return None;
    };
    plan.premises.insert(format!("volume {} {}", volume.facts.create_index, volume.spec().external_id));
    plan.affected.extend(volume.jobs.iter().map(|job| say!("Job {} uses it.", job)));
    Some((volume, report.plugins.get(&volume.plugin)?))
}

/// Adds what waking the reaper means to the plan, and returns the guard for each call that wakes it.
pub fn answer_for_reaper(plan: &mut Plan, report: &Report) -> Guard {
    let target = plan.target.clone();
    plan.require(reaper::doubts(report, &target));
    plan.block_all(reaper::hazards(report));
    for (volume, _) in reaper::reach(report).filter(|(_, claim)| !claim.holder_exited) {
        plan.require_sight_of(&volume.this);
    }
    if !plan.is_only_tried {
        list_what_it_frees(plan, report, &target);
    }
    Guard::Reaper { volume: target, accepted: plan.vouches_for.iter().cloned().collect() }
}

fn list_what_it_frees(plan: &mut Plan, report: &Report, target: &Ref) {
    let mut unseen = Vec::new();
    for (volume, claim) in reaper::reach(report) {
        plan.premises.insert(format!("{} {} {}", volume.this.stored_key(), claim.allocation.id, claim.holder_exited));
        let also = if volume.this == *target { "Frees" } else { "Also frees" };
        plan.affected.push(say!(
            "{} the claim on {} of {}, which {}.",
            also,
            &volume.this,
            claim.holder(),
            claim.condition()
        ));
        plan.cite_sighting(report, volume, claim);
        unseen.extend((!claim.holder_exited).then(|| claim.tenant()));
    }
    plan.ask_whether_stopped(unseen);
}
