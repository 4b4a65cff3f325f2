//! Stricter than Nomad, which also deregisters a volume under a holder that is stopping and still runs.

use super::{Blocker, Call, Goal, Plan, Step, detach_volume, reaper};
use crate::Report;

pub fn plan(plan: &mut Plan, report: &Report) {
    let Some((volume, _)) = detach_volume::target(plan, report) else { return };
    for claim in volume.claims.iter().filter(|claim| !claim.state.is_dead()) {
        plan.block(Blocker::ClaimInUse { volume: &volume.this, claim });
    }
    reaper::answer_for(plan, report);
    let flags =
        if volume.spec().has_mount_flags { "It has mount flags, and may have secrets" } else { "It may have secrets" };
    plan.warn(
        "secrets-lost",
        format!("{flags}. Nomad never returns secrets or mount flags, so have them at hand to restore it."),
    );
    if !volume.claims.is_empty() {
        plan.warn(
            "nothing-detached",
            "The claims are dropped, and nothing is unmounted or detached. The data stays as it is.",
        );
    }
    let this = || volume.this.clone();
    plan.steps.push(
        Step::new("Save its spec and holders, then deregister it")
            .with(|work| work.save = Some(this()))
            .calling(Call::Deregister { volume: this(), force: true })
            .until(Goal::VolumeAbsent(this()), 10),
    );
}
