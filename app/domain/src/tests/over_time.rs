//! Tests of history, alerts and mutes, with a scene that changes from second to second.

use jiff::SignedDuration;

use super::watch::{ROOT, Watch, at};
use crate::alerts::Status;
use crate::history::Condition;
use crate::testing::*;
use crate::view::{EntryKind, Strip};

#[test]
fn a_cause_is_alerted_once_without_its_effects_and_a_flap_neither_opens_nor_clears_it() {
    let mut watch = Watch::new();
    watch.set("a0", false, 69);
    watch.set("a0", true, 200);
    assert_eq!(watch.sent, []);

    watch.set("a0", false, 300);
    assert!(
        watch
            .report
            .findings
            .get("consumer-without-plugin:a2")
            .is_some()
    );
    watch.set("a0", true, 359);
    watch.set("a0", false, 600);
    watch.set("a0", true, 900);
    assert_eq!(
        watch.sent,
        [
            (265, Status::Open, ROOT.into()),
            (665, Status::Cleared, ROOT.into())
        ]
    );
}

#[test]
fn what_cannot_be_seen_has_not_cleared() {
    let mut watch = Watch::new();
    watch.set("a0", false, 100);
    watch.scene.facts.gaps = [Source::Plugins, Source::Volumes]
        .map(|it| Gap {
            scope: Scope::List(it),
            reason: "403".into(),
        })
        .into();
    watch.scene.facts.volumes.clear();
    watch.until(500);
    assert!(watch.report.findings.is_empty());
    assert_eq!(
        watch.sent,
        [
            (75, Status::Open, ROOT.into()),
            (165, Status::Open, "nomad-unreadable".into())
        ]
    );
    for object in [Ref::plugin(PLUGIN), volume("db")] {
        let timeline = watch
            .view()
            .timeline(&object, watch.spans_of(&object), &[], at(500));
        let latest = timeline
            .iter()
            .find(|it| it.kind == EntryKind::Health)
            .unwrap();
        assert_eq!(latest.tone, Health::Unknown.into(), "{object}");
        for span in watch.spans_of(&object) {
            if matches!(
                span.condition,
                Condition::Claim { .. }
                    | Condition::Finding { .. }
                    | Condition::Outage {
                        found_at: Some(_),
                        ..
                    }
            ) {
                assert!(span.until < Some(at(100)), "it ended in the gap: {span:?}");
            }
        }
    }
}

#[test]
fn a_mute_covers_effects_until_it_expires() {
    let mut watch = Watch::new();
    watch.set("a0", false, 71);
    watch.mute(200);
    watch.until(200);
    let view = watch.view();
    assert_eq!(
        (view.summary.health, view.summary.muted_findings),
        (Health::Healthy, 2)
    );
    assert_eq!(
        view.summary.headline(),
        "Storage is healthy, but for what is muted"
    );
    assert_eq!(
        view.volumes.iter().next().unwrap().health,
        Health::Down,
        "the volume itself never reads healthy"
    );
    watch.until(210);
    assert_eq!(watch.view().summary.health, Health::Down);
    assert_eq!(watch.sent, [(205, Status::Open, ROOT.into())]);
}

#[test]
fn a_muted_finding_is_alerted_again_when_it_gets_worse() {
    let mut watch = Watch::new();
    watch.set("a1", false, 100);
    watch.mute(999);
    watch.until(110);
    assert_eq!(watch.view().summary.health, Health::Healthy);
    watch.set("a0", false, 111);
    assert_eq!(
        (watch.view().summary.health, watch.memory.mutes.len()),
        (Health::Down, 0)
    );
    watch.until(300);
    assert_eq!(
        watch.sent,
        [
            (75, Status::Open, ROOT.into()),
            (115, Status::Open, ROOT.into())
        ]
    );
}

#[test]
fn a_timeline_and_a_strip_show_unwatched_time_as_unknown() {
    let mut watch = Watch::new();
    watch.until(25);
    watch.set("a1", false, 90);
    watch.set("a1", true, 101);
    watch.second = 150;
    watch.until(171);
    let plugin = Ref::plugin(PLUGIN);
    assert_eq!(
        watch.timeline(&plugin),
        [
            "First seen as healthy.",
            "Changed to degraded.",
            "node-plugin-down",
            "node-plugin-down on disk has cleared.",
            "Changed to healthy.",
            "csiwatch was not watching for 50 s.",
        ]
    );
    let strip = Strip::of(
        &watch.spans_of(&plugin),
        at(170),
        SignedDuration::from_secs(200),
        10,
    );
    use Health::*;
    assert_eq!(
        strip.steps,
        [
            Unknown, Unknown, Degraded, Degraded, Degraded, Degraded, Unknown, Unknown, Unknown,
            Healthy
        ]
    );
    assert_eq!(
        [Healthy, Degraded, Unknown].map(|health| strip.totals[&health].as_secs()),
        [55, 65, 80]
    );
}

#[test]
fn a_volume_is_drawn_healthy_only_until_the_last_read_of_nomad() {
    let mut watch = Watch::new();
    watch.until(50);
    watch.away_since = Some(50);
    watch.until(100);
    let chart = crate::view::TimelineChart::of(
        &watch.view(),
        &volume("db"),
        watch.spans_of(&volume("db")),
        &[],
        at(100),
        None,
    );
    let bars: Vec<_> = chart
        .health
        .iter()
        .map(|it| (it.label.as_str(), it.from, it.to))
        .collect();
    assert_eq!(bars, [("healthy", at(0), at(50))]);
}

#[test]
fn a_plugin_that_flaps_stores_as_much_under_many_volumes_as_under_one() {
    let stored = |volumes: usize| {
        let mut watch = Watch::new();
        for number in 1..volumes {
            watch.scene.writer(&format!("db{number}"), "n0");
        }
        watch.until(20);
        let before = watch.spans.len();
        watch.set("a0", false, 100);
        watch.set("a1", false, 200);
        watch.set("a0", true, 210);
        watch.set("a1", true, 220);
        let expected = "First seen as healthy., Changed to down., consumer-without-plugin, volume-without-plugin, \
            volume-without-plugin on db has cleared., consumer-without-plugin on a2 has cleared., Changed to healthy.";
        let mut entries = watch.timeline(&volume("db"))[1..].to_vec();
        entries[4..6].sort_by(|a, b| b.cmp(a));
        assert_eq!(joined(entries), expected);
        watch.spans.len() - before
    };
    assert_eq!(stored(1), stored(8));
}

#[test]
fn a_timeline_that_is_put_together_from_outages_has_each_health_that_was_shown() {
    let changes: [fn(&mut Scene, i64); 9] = [
        |s, at| _ = s.fail("a0", at),
        |s, at| _ = s.set("a0", Run, Running, at),
        |s, at| _ = s.fail("a1", at),
        |s, at| _ = s.set("a1", Run, Running, at),
        |s, at| _ = s.fail("a3", at),
        |s, at| _ = s.set("a3", Run, Running, at),
        |s, at| _ = s.lose("a2", at),
        |s, _| _ = s.hide_plugin_detail(),
        |s, _| s.facts = Scene::with_controller().facts,
    ];
    for_each(
        60,
        proptest::collection::vec(0..changes.len(), 8),
        |script| {
            let (mut watch, mut shown) = (Watch::new(), Vec::new());
            watch.scene = Scene::with_controller();
            for change in script {
                changes[change](&mut watch.scene, 1_000 - watch.second);
                for _ in 0..2 {
                    watch.second += 9;
                    watch.until(watch.second + 1);
                    shown.push((at(watch.second - 1), watch.report.clone()));
                }
            }
            for object in [volume("db"), node("n0"), node("n1")] {
                let timeline =
                    watch
                        .view()
                        .timeline(&object, watch.spans_of(&object), &[], at(watch.second));
                for (at, report) in &shown {
                    let tone = timeline
                        .iter()
                        .find(|it| it.kind == EntryKind::Health && it.at <= *at)
                        .map(|it| it.tone);
                    assert_eq!(
                        tone,
                        report.find(&object).map(|(_, health)| health.into()),
                        "{object} at {at}"
                    );
                }
            }
        },
    );
}

#[test]
fn a_claim_is_on_the_timelines_of_its_volume_and_its_node() {
    let mut watch = Watch::new();
    watch.scene.claims("db").clear();
    watch.scene.volume("db").modify_index = 99;
    watch.until(20);
    let (on_volume, on_node) = (
        watch.timeline(&Ref::volume(&key("db"))),
        watch.timeline(&Ref::node("n0", "")),
    );
    assert_eq!(
        on_volume,
        [
            "A write claim was taken by allocation a2 of db on n0.",
            "First seen as healthy.",
            "The claim of allocation a2 of db on n0 is gone."
        ]
    );
    assert_eq!(
        on_node[2],
        "The claim on db of allocation a2 of db on n0 is gone."
    );
}

#[test]
fn a_node_that_dies_under_many_volumes_is_one_message() {
    let mut watch = Watch::new();
    for job in ["a", "b", "c"] {
        watch.scene.consumer(job, AccessMode::SingleNodeWriter);
        watch.scene.place(job, "n1");
    }
    (
        watch.scene.node("n1").status,
        watch.scene.node("n1").status_since,
    ) = (NodeStatus::Down, Some(at(10)));
    watch.until(200);
    assert_eq!(watch.sent, [(90, Status::Open, "node-down:n1".into())]);
}

/// Twelve nodes, each with a writer. The plugin survives on a thirteenth.
fn rack() -> (Watch, Vec<String>) {
    let names: Vec<_> = (0..12).map(|number| format!("r{number:02}")).collect();
    let mut watch = Watch::new();
    watch.scene = Scene::new(
        &names
            .iter()
            .map(String::as_str)
            .chain(["spare"])
            .collect::<Vec<_>>(),
    );
    watch
        .scene
        .plugin_job("nodes", JobKind::System, Serves::Node)
        .and_place("nodes", "spare");
    for name in &names {
        watch.scene.and_place("nodes", name).writer(name, name);
    }
    watch.until(11);
    (watch, names)
}

fn crash_in_turn(watch: &mut Watch, nodes: &[String], seconds_apart: i64) {
    for node in nodes {
        watch.scene.crash(node, 1_000 - watch.second);
        watch.until(watch.second + seconds_apart);
    }
}

fn repair(watch: &mut Watch, nodes: &[String]) {
    for node in nodes {
        let holder = watch.scene.claims(node)[0].allocation.to_string();
        watch
            .scene
            .exit(&holder, 1_000 - watch.second)
            .stop_job(node);
    }
}

#[test]
fn nodes_that_die_over_a_minute_open_once_and_clear_once_with_the_last() {
    let (mut watch, nodes) = rack();
    crash_in_turn(&mut watch, &nodes, 5);
    watch.until(100);
    assert_eq!(watch.view().summary.root_causes, 1);
    repair(&mut watch, &nodes[..11]);
    watch.until(180);
    repair(&mut watch, &nodes[11..]);
    watch.until(260);
    assert_eq!(
        watch.sent,
        [
            (86, Status::Open, "node-down:r00".into()),
            (245, Status::Cleared, "node-down:r00".into())
        ]
    );
}

#[test]
fn an_outage_that_keeps_growing_is_alerted_all_the_same() {
    let (mut watch, nodes) = rack();
    crash_in_turn(&mut watch, &nodes, 10);
    watch.until(200);
    assert_eq!(
        watch.sent,
        [
            (101, Status::Open, "node-down:r00".into()),
            (186, Status::Open, "node-down:r00".into())
        ]
    );
    assert!(
        watch.messages[1].summary.starts_with("12 nodes are down"),
        "{}",
        watch.messages[1].summary
    );
}

#[test]
fn second_writers_are_alerted_at_once_and_then_twice_a_minute() {
    let (mut watch, nodes) = rack();
    for node in &nodes[..6] {
        let holder = watch.scene.claims(node)[0].allocation.to_string();
        watch
            .scene
            .crash(node, 1_000 - watch.second)
            .release(&holder)
            .and_place(node, "spare");
        watch.until(watch.second + 2);
    }
    watch.until(100);
    assert_eq!(
        watch
            .sent
            .iter()
            .map(|(second, ..)| *second)
            .collect::<Vec<_>>(),
        [11, 13, 71]
    );
}

#[test]
fn a_monolith_that_dies_is_one_message_and_a_short_disconnect_none() {
    let mut watch = Watch::new();
    watch.scene = Scene::new(&["n0"]);
    watch
        .scene
        .plugin_job("both", JobKind::System, Serves::Monolith);
    watch.scene.place("both", "n0");
    (
        watch.scene.node("n0").status,
        watch.scene.node("n0").status_since,
    ) = (NodeStatus::Disconnected, Some(at(10)));
    watch.until(69);
    assert!(watch.report.findings.is_empty());
    watch.until(200);
    assert_eq!(watch.sent, [(90, Status::Open, "node-down:n0".into())]);
}

#[test]
fn a_mount_that_fails_at_every_retry_is_one_message() {
    let mut watch = Watch::new();
    watch.scene.facts.allocations.remove(&"a2".into());
    watch.scene.claims("db").clear();
    watch.memory = Memory::default();
    for end in [100, 200, 300] {
        let id = watch.scene.place("db", "n0");
        watch.scene.claims("db").clear();
        let alloc = watch.scene.alloc(&id);
        alloc.name = "db.main[0]".into();
        alloc.events = vec![TaskEvent {
            at: at(watch.second),
            task: "app".into(),
            kind: "Setup Failure".into(),
            message: "csi_hook".into(),
        }];
        watch.set(&id, false, end);
    }
    assert!(watch.report.findings.get("mount-failed:a5").is_some());
    assert_eq!(watch.sent, [(75, Status::Open, "mount-failed:a3".into())]);
}

#[test]
fn a_claim_is_dated_to_when_it_was_seen_and_to_a_range_where_nobody_watched() {
    let mut watch = Watch::new();
    watch
        .scene
        .exit("a2", 990)
        .and_place("db", "n1")
        .alloc("a3")
        .created_at = at(2);
    watch.until(20);
    watch
        .scene
        .exit("a3", 970)
        .and_place("db", "n0")
        .alloc("a4")
        .created_at = at(30);
    watch.second = 50;
    watch.until(51);
    let timeline = watch
        .view()
        .timeline(&volume("db"), watch.spans_of(&volume("db")), &[], at(51));
    let claims = timeline
        .iter()
        .rev()
        .filter(|it| matches!(it.kind, EntryKind::ClaimTaken | EntryKind::ClaimReleased));
    let second = |it: jiff::Timestamp| it.duration_since(at(0)).as_secs();
    let times: Vec<_> = claims
        .map(|it| {
            (
                it.kind == EntryKind::ClaimTaken,
                it.not_before.map(second),
                second(it.at),
            )
        })
        .collect();
    assert_eq!(
        times,
        [
            (true, Some(-8_000), 0),
            (false, None, 10),
            (true, None, 10),
            (false, Some(19), 50),
            (true, Some(30), 50)
        ]
    );
    let chart = crate::view::TimelineChart::of(
        &watch.view(),
        &volume("db"),
        watch.spans_of(&volume("db")),
        &[],
        at(51),
        None,
    );
    assert_eq!(
        chart
            .holders
            .iter()
            .map(|row| joined(row.iter().map(|it| &it.label)))
            .collect::<Vec<_>>(),
        ["db a2 on n0, db a3 on n1, db a4 on n0"]
    );
}

#[test]
fn a_holder_is_drawn_in_trouble_only_from_when_that_began() {
    let mut watch = Watch::new();
    watch.until(10);
    watch.scene.end("a2", 990);
    watch.until(200);
    let chart = crate::view::TimelineChart::of(
        &watch.view(),
        &volume("db"),
        watch.spans_of(&volume("db")),
        &[],
        at(200),
        None,
    );
    let bars = chart.holders[0].iter().map(|it| {
        format!(
            "{} until {}",
            it.label,
            it.to.duration_since(at(0)).as_secs()
        )
    });
    assert_eq!(
        joined(bars),
        "db a2 on n0 until 10, stale: db a2 on n0 until 200"
    );
}

#[test]
fn a_change_of_health_has_its_cause() {
    let mut watch = Watch::new();
    watch.set("a0", false, 20);
    watch.set("a0", true, 30);
    let timeline = watch
        .view()
        .timeline(&volume("db"), watch.spans_of(&volume("db")), &[], at(30));
    assert_eq!(
        joined(timeline.iter().rev().flat_map(|it| &it.cause)),
        "Because disk has no healthy instance on n0., That is over: disk has no healthy instance on n0."
    );
}

#[test]
fn a_change_of_size_is_on_the_timeline_but_a_gap_or_another_disk_is_not() {
    let mut watch = Watch::new();
    for (size, until) in [(1_024, 20), (2_048, 30)] {
        watch.scene.size("db", size);
        watch.until(until);
    }
    let read = watch.scene.clone();
    watch.scene.size("db", 0).hide_claims("db");
    watch.until(40);
    watch.scene = read;
    watch.until(50);
    watch.scene.size("db", 512).volume("db").create_index = 99;
    watch.until(60);
    let mut entries = watch.timeline(&volume("db"));
    entries.retain(|text| text.starts_with("Its disk"));
    assert_eq!(entries, ["Its disk grew from 1.0 GiB to 2.0 GiB."]);
}
