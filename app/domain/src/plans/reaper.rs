//! Any write to any volume wakes Nomad's reaper, which then frees claims in the whole region.

use super::blocker::Blocker;
use super::mounted;
use crate::facts::{DesiredStatus, Gap, Scope};
use crate::names::Ref;
use crate::report::Report;
use crate::state::{ClaimReport, ClaimState, VolumeReport};

/// The claims that the reaper would take. A holder that has just exited is left out: it is being released anyway,
/// and busy clusters always have some.
pub fn reach(report: &Report) -> impl Iterator<Item = (&VolumeReport, &ClaimReport)> {
    let takes_stopping = report.facts.cluster.reaps_stopping_holders();
    let is_stopping = |claim: &ClaimReport| {
        report.facts.allocation(&claim.allocation).is_none_or(|it| it.desired != DesiredStatus::Run)
    };
    report.unsettled_claims().filter(move |(_, claim)| {
        let is_taken =
            !claim.holder_exists || claim.holder_status.is_terminal() || takes_stopping && is_stopping(claim);
        is_taken && (claim.state.is_dead() || !claim.holder_exited)
    })
}

/// The gaps that could hide a claim of the volume, or any that the reaper would take.
pub fn doubts<'a>(report: &'a Report, volume: &'a Ref) -> impl Iterator<Item = &'a Gap> {
    let may_hide_dead_claim = |gap: &&Gap| match &gap.scope {
        Scope::Object(unread) => report.volumes.get(unread).is_some_and(VolumeReport::may_hide_dead_claim),
        _ => false,
    };
    report.doubts_about(volume).chain(report.facts.gaps.iter().filter(may_hide_dead_claim))
}

/// Each way in which waking the reaper would take a disk from a task that is known to run.
pub fn hazards(report: &Report) -> impl Iterator<Item = Blocker<'_>> {
    let to_holders = reach(report).flat_map(|(volume, claim)| {
        let is_stopping = (!claim.state.is_dead()).then_some(Blocker::ReaperWouldUnmount { volume, claim });
        is_stopping.into_iter().chain(mounted::under_claim(report, volume, claim))
    });
    let may_detach =
        |volume: &VolumeReport| report.plugins.get(&volume.plugin).is_none_or(|it| it.detaches != Some(false));
    let detached = reach(report).filter(move |(volume, _)| may_detach(volume));
    to_holders.chain(detached.flat_map(|(volume, claim)| cut_off(report, volume, claim)))
}

/// A controller takes the disk from the whole node. Only a live claim on the same volume there holds Nomad back.
fn cut_off<'a>(
    report: &'a Report,
    volume: &'a VolumeReport,
    claim: &'a ClaimReport,
) -> impl Iterator<Item = Blocker<'a>> {
    let twins =
        report.volumes_on_disk(&volume.spec().external_id).into_iter().filter(|it| it.is_same_device_as(volume));
    twins.flat_map(|twin| report.users_of(&twin.this)).filter_map(move |(used, user)| {
        let is_spared = volume.claims.iter().any(|it| it.state == ClaimState::Live && it.is_on(&user.node));
        let shares_node = claim.node.is_none() || claim.is_on(&user.node);
        (shares_node && !is_spared && user.this != claim.allocation).then_some(Blocker::DetachWouldCutOff {
            volume,
            used,
            user,
        })
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_write_answers_for_every_claim_that_nomad_would_free_with_it() {
        cases!(s = Scene::usual().end("a2", 99).writer("web", "n1"), s.planned(&detach("db"));
            "running": s.version("1.6.3") => "allowed | !Also frees",
            "stopping": s.signal("a3", 5) => "allowed | !Also frees",
            "stopping on an old Nomad": s.version("1.6.3").signal("a3", 5)
                => "reaper-would-unmount | unmount web under allocation a3",
            "failed with a task left": s.linger("a3", 5) => "reaper-would-unmount",
            "just exited": s.end("a3", 5) => "allowed | !Also frees",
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
        cases!(s = Scene::usual().end("a2", 99).writer("covert", "n1"), s.planned_by(&default_only(), &detach("db"));
            "dead": s.end("covert3", 99) => "allowed | may not read | !covert",
            "lost": s.lose("covert3", 99) => "hidden-risk | !covert",
        );
    }

    #[test]
    fn a_controller_must_not_take_the_disk_from_a_node_that_uses_it() {
        cases!(s = Scene::with_controller().end("a2", 99), s.planned(&detach("db"));
            "another disk": s.writer("web", "n0") => "allowed",
            "another ID": s.twin("twin").and("twin", "n0")
                => "detach-would-cut-off | uses it as twin | [stop-job twin]",
            "on another node": s.twin("twin").and("twin", "n1") => "allowed",
            "from an unknown node": s.twin("twin").and("twin", "n1").collect("a2") => "detach-would-cut-off",
            "it does not detach":
                s.twin("twin").and("twin", "n0").fingerprint(Role::Controller, "n1").attaches = Some(false)
                => "allowed",
            "it may detach": s.twin("twin").and("twin", "n0").fingerprint(Role::Controller, "n1").attaches = None
                => "detach-would-cut-off",
            "without its claim": s.twin("twin").and("twin", "n0").release("a4").event("a4", "Started", 500)
                => "detach-would-cut-off",
            "not yet mounted": s.twin("twin").and("twin", "n0").release("a4") => "allowed",
            "it has exited": s.twin("twin").and("twin", "n0").end("a4", 5) => "allowed",
            "no external IDs":
                s.twin("twin").and("twin", "n0").with(|s| ["db", "twin"].into_iter().for_each(|id| s.volume(id).spec.external_id.clear()))
                => "allowed",
            "a stopping holder": s.share("db").and("db", "n0").signal("a4", 5)
                => "detach-would-cut-off | Wait for a4 to end",
            "a live one holds Nomad back": s.share("db").and("db", "n0").and("db", "n0").signal("a4", 5) => "allowed",
            "not from another node": s.share("db").and("db", "n0").and("db", "n1").signal("a4", 5)
                => "detach-would-cut-off",
            "it is its own user": s.linger("a2", 5).node_down("n0", 1)
                => "allowed, asks holder-has-stopped, warns no-unmount",
        );
    }
}
