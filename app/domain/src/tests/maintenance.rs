//! Tests of planned work: what a drain and a mute set in advance keep quiet, and what still alerts.

use strum::IntoEnumIterator;

use super::watch::{ROOT, Watch, at};
use crate::alerts::Status;
use crate::diagnosis::{Flag, causes, rule_for};
use crate::testing::*;
use crate::view::StatusPage;

const MISSING: &str = "CSI plugin disk is missing from client n1";

fn window(subject: Ref, start: jiff::Timestamp, until: jiff::Timestamp) -> Maintenance {
    Maintenance {
        id: subject.stored_key(),
        subject,
        start,
        until,
        reason: "firmware".into(),
        by: "us".into(),
        foretold: None,
    }
}

impl Scene {
    fn remember(&mut self, work: Maintenance) -> &mut Self {
        self.memory.maintenance.insert(work.id.clone(), work);
        self
    }

    fn work_on(&mut self, subject: Ref) -> &mut Self {
        self.remember(window(subject, ago(900), ago(-900)))
    }

    /// Plans a drain of the scene as it is, as if that had been applied at that time.
    fn announce(&mut self, intent: &Intent, seconds_ago: i64) -> &mut Self {
        let plan = self.plan(intent);
        assert!(plan.allowed, "{}", outline_plan(&plan));
        let run = plans::Run::new("drain".into(), plan, "us".into(), None, ago(seconds_ago));
        if let Some(work) = run.maintenance(ago(seconds_ago)) {
            self.remember(work);
        }
        self
    }

    /// What a drain of n0 does to the usual scene while n1 cannot take `db`.
    fn empty_n0(&mut self) -> &mut Self {
        self.end("a2", 500)
            .release("a2")
            .collect("a2")
            .end("a0", 500)
            .drained("n0", 500);
        self.refuse("db", MISSING, 500)
    }
}

fn drain_with_quiet(id: &str, quiet: &str) -> Intent {
    Intent {
        quiet: Some(quiet.into()),
        ..drain(id)
    }
}

/// The codes of the root causes that alert, and of the findings that are muted.
fn outline(scene: &Scene) -> String {
    let report = scene.report();
    let or_nothing = |mut codes: Vec<Code>| {
        codes.sort();
        codes.dedup();
        if codes.is_empty() {
            "nothing".into()
        } else {
            joined(codes)
        }
    };
    let roots = causes::roots(&report.findings);
    let alerting = roots
        .iter()
        .filter(|it| it.is_problem())
        .map(|it| it.root.code);
    let muted = report
        .findings
        .iter()
        .filter(|it| it.muted.is_some())
        .map(|it| it.code);
    let verdict = scene.view(&Access::Everything).summary.health;
    format!(
        "alerts {}; mutes {} | verdict {verdict}, {} planned",
        or_nothing(alerting.collect()),
        or_nothing(muted.collect()),
        report.maintenance.len()
    )
}

#[test]
fn a_drain_mutes_a_job_with_nowhere_to_go_until_the_node_is_enabled() {
    let mut pinned = Scene::usual();
    pinned.make_ineligible("n1");
    cases!(s = pinned, outline(&s);
        "unannounced": s.empty_n0() => "alerts placement-blocked; mutes nothing",
        "announced": s.announce(&drain("n0"), 600).empty_n0()
            => "alerts nothing; mutes placement-blocked | verdict healthy, 1 planned",
        "an hour later": s.announce(&drain("n0"), 3_600).empty_n0() => "alerts placement-blocked; mutes nothing | 0 planned",
        "a longer quiet": s.announce(&drain_with_quiet("n0", "2h"), 3_600).empty_n0() => "alerts nothing; mutes placement-blocked",
        "no quiet": s.announce(&drain_with_quiet("n0", "0"), 600).empty_n0() => "alerts placement-blocked; mutes nothing | 0 planned",
        "it never began": s.announce(&drain("n0"), 600) => "alerts nothing; mutes nothing | 0 planned",
        "just enabled": s.announce(&drain("n0"), 600).make_ineligible("n0").seen(500).with(|s| s.node("n0").eligible = true).seen(59)
            => "alerts nothing; mutes nothing | 1 planned",
        "enabled": s.announce(&drain("n0"), 600).make_ineligible("n0").seen(500).with(|s| s.node("n0").eligible = true).seen(60)
            => "alerts nothing; mutes nothing | 0 planned",
        "another job": s.announce(&drain("n0"), 600).empty_n0().consumer("web", AccessMode::SingleNodeWriter).refuse("web", MISSING, 500)
            => "alerts placement-blocked; mutes placement-blocked | verdict down",
        "the plugin fails elsewhere": s.announce(&drain("n0"), 600).empty_n0().fail("a1", 500)
            => "alerts node-plugin-down; mutes nothing",
        "its volume goes": s.announce(&drain("n0"), 600).empty_n0().deregister("db") => "alerts volume-missing; mutes nothing",
        "the node goes down": s.announce(&drain("n0"), 600).empty_n0().node_down("n0", 400)
            => "alerts placement-blocked; mutes nothing",
        "it reboots as planned": s.announce(&drain("n0"), 600).empty_n0().node_down("n0", 400).work_on(node("n0"))
            => "alerts nothing; mutes placement-blocked",
        "unread claims": s.announce(&drain("n0"), 600).empty_n0().writer("web", "n1").hide_claims("web")
            => "alerts nothing; mutes placement-blocked | verdict unknown",
    );
    cases!(s = Scene::usual(), outline(&s);
        "it was to move": s.announce(&drain("n0"), 600).make_ineligible("n1").empty_n0()
            => "alerts placement-blocked; mutes nothing | 0 planned",
    );
}

#[test]
fn a_drain_mutes_a_job_that_stays_with_its_host_volume() {
    let mut pinned = Scene::with_host_volumes();
    pinned.node("n1").host_volumes.clear();
    let empty = |s: &mut Scene| {
        s.end("a0", 500).drained("n0", 500).refuse_host("pg", 500);
    };
    cases!(s = pinned, outline(&s);
        "unannounced": s.with(empty) => "alerts host-volume-unavailable; mutes nothing",
        "announced": s.announce(&drain("n0"), 600).with(empty) => "alerts nothing; mutes host-volume-unavailable | verdict healthy",
        "the node goes down": s.announce(&drain("n0"), 600).with(empty).node_down("n0", 400) => "alerts node-down; mutes nothing",
        "its volume goes": s.announce(&drain("n0"), 600).with(empty).node("n0").host_volumes.clear()
            => "alerts host-volume-unavailable; mutes nothing",
        "as planned": s.announce(&drain("n0"), 600).with(empty).node_down("n0", 400).work_on(node("n0"))
            => "alerts nothing; mutes node-down, host-volume-unavailable | verdict healthy",
        "work on the node alone": s.with(empty).work_on(node("n0")) => "alerts nothing; mutes host-volume-unavailable",
        "work on another node": s.with(empty).work_on(node("n1")) => "alerts host-volume-unavailable; mutes nothing",
    );
}

#[test]
fn work_on_a_node_does_not_hide_that_a_job_has_lost_its_other_allocations() {
    let mut scene = Scene::new(&["n0", "n1"]);
    scene
        .unlist_plugin()
        .offer("n0", "data[0]")
        .offer("n1", "data[1]")
        .host_job("pg", "data");
    scene.group("pg").count = 2;
    scene.group("pg").host_volumes[0].per_alloc = true;
    for index in 0..2 {
        let id = scene.place("pg", &format!("n{index}"));
        scene.alloc(&id).name = format!("pg.main[{index}]").into();
        scene.event(&id, "Started", 8_000);
    }
    scene.announce(&drain("n0"), 600).work_on(node("n0"));
    scene
        .end("a0", 500)
        .drained("n0", 500)
        .refuse_host("pg", 500);
    cases!(s = scene, outline(&s);
        "the other runs": () => "alerts nothing; mutes host-volume-unavailable",
        "the other fails": s.fail("a1", 400) => "alerts host-volume-unavailable; mutes nothing",
    );
}

#[test]
fn a_drain_mutes_the_plugin_that_it_stops_and_the_gap_while_a_controller_moves() {
    let mut alone = Scene::new(&["n0", "n1"]);
    alone
        .plugin_job("both", JobKind::System, Serves::Monolith)
        .and_place("both", "n0")
        .make_ineligible("n1")
        .writer("db", "n0");
    let empty = |s: &mut Scene| {
        s.end("a1", 500)
            .release("a1")
            .collect("a1")
            .end("a0", 500)
            .drained("n0", 500)
            .refuse("db", MISSING, 500);
    };
    cases!(s = alone, outline(&s);
        "announced": s.announce(&drain("n0"), 600).with(empty)
            => "alerts nothing; mutes controller-down, node-plugin-down, volume-without-plugin, placement-blocked | verdict healthy",
    );
    cases!(s = Scene::with_controller(), outline(&s);
        "on its way": s.announce(&drain("n1"), 100).make_ineligible("n1").end("a3", 90)
            => "alerts nothing; mutes controller-down, volume-without-plugin",
        "it never arrives": s.announce(&drain("n1"), 180).make_ineligible("n1").end("a3", 170) => "alerts controller-down; mutes nothing",
        "it fails after its move":
            s.announce(&drain("n1"), 170).make_ineligible("n1").end("a3", 160).and_place("controller", "n0").seen(150).fail("a4", 100)
            => "alerts controller-down; mutes nothing",
    );
}

#[test]
fn a_mute_set_in_advance_covers_outages_of_its_subject_in_its_time() {
    let disk = || Ref::plugin(PLUGIN);
    let mut broken = Scene::usual();
    broken.fail("a1", 500);
    cases!(s = broken, outline(&s);
        "the plugin": s.work_on(disk()) => "alerts nothing; mutes node-plugin-down | verdict healthy",
        "another plugin": s.work_on(Ref::plugin("other")) => "alerts node-plugin-down; mutes nothing",
        "not yet": s.remember(window(disk(), ago(-1), ago(-900))) => "alerts node-plugin-down; mutes nothing | 1 planned",
        "over": s.remember(window(disk(), ago(900), ago(0))) => "alerts node-plugin-down; mutes nothing | 0 planned",
        "the node": s.work_on(node("n1")) => "alerts nothing; mutes node-plugin-down",
        "another node": s.work_on(node("n0")) => "alerts node-plugin-down; mutes nothing",
        "one of two nodes": s.fail("a0", 500).work_on(node("n1")) => "alerts node-plugin-down; mutes nothing",
        "both nodes": s.fail("a0", 500).work_on(node("n0")).work_on(node("n1"))
            => "alerts nothing; mutes node-plugin-down, consumer-without-plugin, volume-without-plugin",
        "others cannot be placed": s.work_on(node("n1")).job("nodes").queued.insert("main".into(), 2)
            => "alerts node-plugin-down; mutes nothing",
        "a volume of it": s.fail("a0", 500).work_on(volume("db")) => "alerts node-plugin-down; mutes nothing",
        "stale facts": s.work_on(disk()).go_stale() => "alerts nothing; mutes node-plugin-down | verdict unknown",
    );
    cases!(s = Scene::usual(), outline(&s);
        "a job waits for the volume": s.make_ineligible("n1").empty_n0().work_on(volume("db")) => "alerts nothing; mutes placement-blocked",
        "for another": s.make_ineligible("n1").empty_n0().work_on(volume("web")) => "alerts placement-blocked; mutes nothing",
    );
}

#[test]
fn a_danger_to_data_alerts_even_if_its_cause_is_muted() {
    cases!(s = Scene::with_lost_writer(), outline(&s);
        "unplanned": () => "alerts node-down; mutes nothing",
        "a writer in doubt": s.work_on(node("n0")).work_on(volume("db")) => "alerts writer-in-doubt; mutes node-down | verdict degraded",
        "two writers": s.work_on(node("n0")).work_on(volume("db")).work_on(Ref::plugin(PLUGIN)).and_place("db", "n1")
            => "alerts two-writers-possible; mutes nothing | verdict down",
    );
    let spared = Code::iter().filter(|code| rule_for(*code).has(Flag::SparesData));
    assert_eq!(
        joined(spared),
        "node-down, plugin-never-healthy, plugin-ghost, controller-down, node-plugin-down, consumer-without-plugin, \
         alloc-stuck-stopping, volume-without-plugin, release-failing, volume-not-grown, volume-slow, probe-silent, \
         volume-missing, host-volume-unavailable, attach-limit, mount-failed, mount-stalled, placement-blocked, job-down"
    );
}

#[test]
fn trouble_that_outlasts_its_mute_alerts_and_the_end_is_logged() {
    let mut watch = Watch::new();
    let work = window(node("n1"), at(20), at(200));
    watch.memory.maintenance.insert(work.id.clone(), work);
    watch.until(30);
    watch.set("a1", false, 200);
    assert_eq!(watch.sent, []);
    watch.until(300);
    let sent: Vec<_> = watch
        .sent
        .iter()
        .map(|(_, status, finding)| (*status, finding.as_str()))
        .collect();
    assert_eq!(sent, [(Status::Open, ROOT)]);
    let outcomes = watch
        .memory
        .ended_mutes
        .iter()
        .filter_map(|it| plans::Run::of_ended_mute(it).outcome);
    assert_eq!(
        joined(outcomes),
        "Maintenance on n1 is no longer muted: its time ran out."
    );
}

#[test]
fn work_on_a_hidden_object_keeps_its_words_hidden() {
    let mut scene = Scene::usual();
    scene.fail("a1", 500).work_on(node("n1"));
    let view = scene.view(&Access::Only(Rights {
        plugins: true,
        ..Rights::default()
    }));
    let muted = view.findings.get(ROOT).unwrap().muted.as_deref().unwrap();
    assert_eq!(
        (&*muted.reason, view.maintenance().len()),
        ("(withheld)", 0)
    );
    assert!(crate::view::ListedMute::all(&view, &scene.memory).is_empty());
}

#[test]
fn the_status_page_of_a_plugin_has_only_the_work_that_concerns_it() {
    let shown = |s: &Scene| {
        StatusPage::of(&s.view(&Access::Everything), &[PLUGIN.into()])
            .maintenance
            .len()
            .to_string()
    };
    cases!(s = Scene::usual(), shown(&s);
        "the plugin": s.work_on(Ref::plugin(PLUGIN)) => "1",
        "its volume": s.work_on(volume("db")) => "1",
        "its node": s.work_on(node("n1")) => "1",
        "another plugin": s.work_on(Ref::plugin("other")) => "0",
    );
}

#[test]
fn a_quiet_that_is_no_duration_or_too_long_is_refused() {
    let report = Scene::usual().report();
    for quiet in ["soon", "31d", "-1h", ""] {
        let error = drain_with_quiet("n0", quiet)
            .resolve(&report, &Access::Everything)
            .unwrap_err();
        assert!(error.to_string().starts_with("quiet cannot be"), "{error}");
    }
}
