//! `force-deregister-volume`: saves a volume's spec, and removes the volume from Nomad with its
//! dead claims. It is stricter than Nomad, which also deregisters a volume under a holder that is
//! stopping and still runs.

use super::placement::{self, TargetVolume};
use crate::plans::blocker::Blocker;
use crate::plans::plan::Plan;
use crate::plans::runs::{Outcome, Review};
use crate::plans::steps::{Call, Goal, Step};
use crate::report::Report;

pub fn plan(plan: &mut Plan, report: &Report) {
    let Some((volume, _)) = plan.target_volume(report) else {
        return;
    };
    for claim in volume.claims.iter().filter(|claim| !claim.state.is_dead()) {
        plan.block(Blocker::ClaimInUse {
            volume: &volume.this,
            claim,
        });
    }
    let what_is_lost = if volume.spec().has_mount_flags {
        "It has mount flags, and may have secrets"
    } else {
        "It may have secrets"
    };
    plan.warn(
        "secrets-lost",
        format!("{what_is_lost}. Nomad never returns secrets or mount flags, so have them at hand to restore it."),
    );
    if !volume.claims.is_empty() {
        plan.warn(
            "nothing-detached",
            "The claims are dropped, and nothing is unmounted or detached. The data stays as it is.",
        );
    }
    plan.summary = Some(say!(
        "Nomad forgets {}. The disk and its data stay, and csiwatch can restore it.",
        &volume.this
    ));
    plan.steps.push(
        Step::new("Save its spec and holders, then deregister it")
            .saving(&volume.this)
            .calling(Call::Deregister {
                volume: volume.this.clone(),
                force: true,
            })
            .until(Goal::VolumeAbsent(volume.this.clone()), 10),
    );
    placement::place_waiting_jobs(plan, report, TargetVolume::Gone);
}

pub fn review(review: &mut Review) -> Outcome {
    let is_listed = review.report.volumes.get(review.target).is_some();
    review.expect_absent(is_listed)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_allowed_only_when_nothing_may_still_use_the_volume() {
        cases!(s = Scene::usual(), s.planned(&Intent::new(Action::ForceDeregisterVolume, volume("db")));
            "unclaimed": s.exit("a2", 5)
                => "allowed, warns secrets-lost | It may have secrets | deregister -force -namespace default db] saves",
            "mount flags": s.exit("a2", 5).volume("db").spec.has_mount_flags = true
                => "allowed, warns secrets-lost | It has mount flags",
            "dead": s.end("a2", 60) => "allowed, warns secrets-lost, warns nothing-detached",
            "lost": s.crash("n0", 5) => "allowed, asks holder-has-stopped, warns secrets-lost, warns nothing-detached",
            "just ended": s.end("a2", 59) => "claim-in-use",
            "running": () => "claim-in-use | [stop-job db]",
            "stuck": s.signal("a2", 99) => "claim-in-use | was told to stop and has not",
            "out of reach": s.node_down("n0", 99) => "claim-in-use",
            "a task is left": s.fail_with_live_task("a2", 99) => "claim-in-use",
            "running without its claim": s.event("a2", "Started", 500).fail_with_live_task("a2", 99).release("a2") => "still-runs",
            "another runs without its claim":
                s.exit("a2", 5).writer("web", "n0").event("a3", "Started", 500).release("a3")
                => "allowed, warns secrets-lost",
            "unread": s.exit("a2", 5).hide_claims("db") => "unreadable",
            "absent": s.deregister("db") => "target-absent",
        );
    }
}
