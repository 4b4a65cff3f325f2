//! The state of a claim, as it follows from its holder and from time.

use crate::state::ClaimState;
use crate::testing::*;

/// Also returns the ID of the allocation that holds volume `db`.
fn database() -> (Scene, String) {
    let mut scene = Scene::new(&["n1"]);
    scene.plugin_job("nodes", JobKind::System, Serves::Node);
    scene.place("nodes", "n1");
    scene.consumer("db", AccessMode::SingleNodeWriter);
    let holder = scene.place("db", "n1");
    (scene, holder)
}

/// The claim's state, whether its holder may be writing, and the volume's health.
fn only_claim(report: &Report) -> (ClaimState, bool, Health) {
    let (volume, claim) = report.claims().next().unwrap();
    (claim.state, claim.may_be_writing, volume.health)
}

#[test]
fn a_claim_takes_its_state_from_its_holder() {
    use ClaimState::{Live, Releasing, Stale, Stuck, Unreachable};
    use ClientStatus::Unknown;
    use Health::{Degraded, Down, Healthy};
    for (desired, client, seconds_ago, expected) in [
        (Run, Running, 999, (Live, true, Healthy)),
        (Run, Failed, 59, (Releasing, true, Healthy)),
        (Run, Failed, 60, (Stale, false, Down)),
        (Stop, Complete, 60, (Stale, false, Down)),
        (Stop, Lost, 60, (Stale, true, Down)),
        (Run, Unknown, 1, (Unreachable, true, Degraded)),
        (Stop, Running, 64, (Releasing, true, Healthy)),
        (Stop, Running, 65, (Stuck, true, Degraded)),
    ] {
        let (mut scene, holder) = database();
        scene.set(&holder, desired, client, seconds_ago);
        assert_eq!(
            only_claim(&scene.report()),
            expected,
            "{desired}/{client} for {seconds_ago} s"
        );
    }
    let (mut scene, _) = database();
    scene.node("n1").status = NodeStatus::Disconnected;
    assert_eq!(only_claim(&scene.report()), (Unreachable, true, Down));
}

#[test]
fn a_holder_that_vanishes_may_be_writing_unless_it_was_seen_to_exit() {
    use ClaimState::{Orphaned, Releasing};
    for (last_seen, at_once, after_the_grace) in [
        (Running, Releasing, (Orphaned, true, Health::Down)),
        (Lost, Orphaned, (Orphaned, true, Health::Down)),
        (Failed, Orphaned, (Orphaned, false, Health::Down)),
    ] {
        let (mut scene, holder) = database();
        scene.set(&holder, Run, last_seen, 999);
        let (_, memory) = scene.look(&Memory::default(), 100);
        scene.collect(&holder);
        let (report, memory) = scene.look(&memory, 60);
        assert_eq!(only_claim(&report).0, at_once, "{last_seen}");
        assert_eq!(
            only_claim(&scene.look(&memory, 0).0),
            after_the_grace,
            "{last_seen}"
        );
        assert_eq!(
            only_claim(&scene.report()),
            (Orphaned, true, Health::Down),
            "never seen"
        );
    }
}

#[test]
fn a_holder_that_is_merely_out_of_sight_is_no_orphan() {
    let (mut scene, holder) = database();
    scene.facts.allocations.remove(&holder.as_str().into());
    assert_eq!(only_claim(&scene.report()).0, ClaimState::Unreachable);
}

#[test]
fn a_stop_is_timed_from_first_sight_while_its_modify_time_moves() {
    let (mut scene, holder) = database();
    scene.set(&holder, Stop, Running, 70);
    let (report, memory) = scene.look(&Memory::default(), 70);
    assert_eq!(report.changes_at, Some(ago(5)));
    scene.set(&holder, Stop, Running, 1);
    assert_eq!(only_claim(&scene.look(&memory, 0).0).0, ClaimState::Stuck);
}

#[test]
fn facts_older_than_twelve_seconds_verify_nothing() {
    let (scene, _) = database();
    for (age, expected) in [(12, Health::Healthy), (13, Health::Unknown)] {
        let (report, _) = crate::derive(
            scene.facts.clone().into(),
            &Memory::default(),
            ago(-age),
            GRACE,
        );
        let view = View::of(report.into(), &crate::Access::Everything);
        let summary = &view.summary;
        assert_eq!(summary.health, expected);
        for tally in [
            &summary.plugins,
            &summary.volumes,
            &summary.jobs,
            &summary.allocations,
            &summary.nodes,
        ] {
            assert_eq!(tally.by_health[&expected], tally.total, "after {age} s");
        }
    }
}
