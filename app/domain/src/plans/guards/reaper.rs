//! Any write to any volume wakes Nomad's reaper, which then frees claims in the whole region.

use crate::facts::{Bug, DesiredStatus, Gap, Scope};
use crate::plans::plan::Plan;
use crate::report::Report;
use crate::state::{ClaimReport, VolumeReport};

/// The claims that the reaper would free. A claim whose holder has just exited is left out: Nomad
/// is releasing it anyway, and a busy cluster always has some.
pub fn claims_it_would_free(
    report: &Report,
) -> impl Iterator<Item = (&VolumeReport, &ClaimReport)> {
    let reaps_stopping = report.facts.cluster.may_have(Bug::ReapsStoppingHolders);
    report.unsettled_claims().filter(move |(_, claim)| {
        let is_freed = !claim.holder_exists
            || claim.holder_status.is_terminal()
            || (reaps_stopping && may_be_stopping(report, claim));
        let has_just_exited = claim.holder_exited && !claim.state.is_dead();
        is_freed && !has_just_exited
    })
}

fn may_be_stopping(report: &Report, claim: &ClaimReport) -> bool {
    let holder = report.facts.allocation(&claim.allocation);
    holder.is_none_or(|holder| holder.desired != DesiredStatus::Run)
}

/// The gaps that could hide a claim that the reaper would take.
pub fn gaps_that_hide_claims(report: &Report) -> impl Iterator<Item = &Gap> {
    report.facts.gaps.iter().filter(|gap| match &gap.scope {
        Scope::Object(unread) => report
            .volumes
            .get(unread)
            .is_some_and(VolumeReport::may_hide_dead_claim),
        _ => false,
    })
}

/// Lists each claim that the reaper would free in the plan, and makes it one of the plan's
/// premises.
pub fn list_what_it_frees(plan: &mut Plan, report: &Report) {
    for (volume, claim) in claims_it_would_free(report) {
        plan.premises.insert(format!(
            "{} {} {}",
            volume.this.stored_key(),
            claim.allocation.id,
            claim.may_be_writing
        ));
        let frees = if volume.this == plan.target {
            "Frees"
        } else {
            "Also frees"
        };
        plan.affected.push(say!(
            "{} the claim on {} of {}, which {}.",
            frees,
            &volume.this,
            claim.holder(),
            claim.condition()
        ));
        plan.cite_release(report, volume, claim);
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_write_answers_for_every_claim_that_nomad_would_free_with_it() {
        cases!(s = Scene::usual().end("a2", 99).writer("web", "n1"), s.planned(&detach("db"));
            "stopping on an old Nomad": s.version("1.6.3").signal("a3", 5)
                => "reaper-would-unmount | unmount web under allocation a3",
            "failed with a task left": s.fail_with_live_task("a3", 5) => "reaper-would-unmount",
            "dead": s.end("a3", 99) => "allowed | Also frees the claim on web",
            "lost": s.lose("a3", 5) => "allowed, asks holder-has-stopped | allocation a3 of web",
            "just vanished": s.seen(9).collect("a3").seen(5) => "reaper-would-unmount",
            "out of sight": s.facts.allocations.remove(&"a3".into()) => "allowed",
            "out of sight on an old Nomad": s.version("1.6.3").facts.allocations.remove(&"a3".into())
                => "reaper-would-unmount",
            "unread, and all are live": s.hide_claims("web") => "allowed",
            "unread, and one may be dead": s.end("a3", 99).hide_claims("web") => "unreadable",
            "unread, and stopping": s.signal("a3", 5).hide_claims("web") => "unreadable",
            "unread, on a node that is down": s.node_down("n1", 5).hide_claims("web") => "unreadable",
            "an unread job": s.hide_spec("web") => "unreadable",
            "an unread namespace": s.gap(Scope::Namespace("other".into())) => "unreadable",
            "unread evaluations": s.hide(Source::Evaluations) => "allowed",
        );
        // The first line is about the job of the target, and each further line is about a claim
        // that is freed.
        cases!(s = Scene::usual().end("a2", 99).writer("web", "n1"), outline_affected(&s.plan(&detach("db")));
            "running": s.version("1.6.3") => "db, db",
            "stopping": s.signal("a3", 5) => "db, db",
            "just exited": s.end("a3", 5) => "db, db",
            "dead": s.end("a3", 99) => "db, db, web",
        );
        cases!(s = Scene::usual().end("a2", 99).writer("covert", "n1"), s.planned_by(&default_only(), &detach("db"));
            "dead": s.end("covert3", 99) => "allowed | may not read | !covert",
            "lost": s.lose("covert3", 99) => "hidden-risk | !covert",
        );
    }

    #[test]
    fn a_controller_must_not_take_the_disk_from_a_node_that_uses_it() {
        cases!(s = Scene::with_controller().end("a2", 99).stop_job("db"), s.planned(&detach("db"));
            "another disk": s.writer("web", "n0") => "allowed",
            "another ID": s.twin("twin").and_place("twin", "n0")
                => "detach-would-cut-off | uses it as twin | [stop-job twin]",
            "on another node": s.twin("twin").and_place("twin", "n1") => "allowed",
            "from an unknown node": s.twin("twin").and_place("twin", "n1").collect("a2") => "detach-would-cut-off",
            "it does not detach":
                s.twin("twin").and_place("twin", "n0").fingerprint(Role::Controller, "n1").attaches = Some(false)
                => "allowed",
            "it may detach": s.twin("twin").and_place("twin", "n0").fingerprint(Role::Controller, "n1").attaches = None
                => "detach-would-cut-off",
            "without its claim": s.twin("twin").and_place("twin", "n0").release("a4").event("a4", "Started", 500)
                => "detach-would-cut-off",
            "not yet mounted": s.twin("twin").and_place("twin", "n0").release("a4").wait("a4", 5) => "allowed",
            "it has exited": s.twin("twin").and_place("twin", "n0").end("a4", 5) => "allowed",
            "no external IDs":
                s.twin("twin").and_place("twin", "n0").with(|s| ["db", "twin"].into_iter().for_each(|id| s.volume(id).spec.external_id.clear()))
                => "allowed",
            "a stopping holder": s.share("db").and_place("db", "n0").signal("a4", 5)
                => "detach-would-cut-off | Wait for a4 to end",
            "a live one holds Nomad back": s.share("db").and_place("db", "n0").and_place("db", "n0").signal("a4", 5) => "allowed",
            "not from another node": s.share("db").and_place("db", "n0").and_place("db", "n1").signal("a4", 5)
                => "detach-would-cut-off",
            "it is its own user": s.fail_with_live_task("a2", 5).node_down("n0", 1)
                => "allowed, asks holder-has-stopped, warns no-unmount",
        );
    }
}
