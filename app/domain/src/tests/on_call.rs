//! Tests of alerts and incidents: what someone knows who reads only the webhook, and what is on record afterwards.

use std::collections::BTreeMap;

use super::watch::{ROOT, Watch, at};
use crate::alerts::{Alert, Event, Status, Topic};
use crate::diagnosis::causes;
use crate::testing::*;
use crate::view::markdown;

/// The event and severity of each alert so far.
fn events(watch: &Watch) -> String {
    joined(
        watch
            .messages
            .iter()
            .map(|it| format!("{} {}", it.event.unwrap(), it.severity)),
    )
}

/// What a receiver holds that knows only `open` and `cleared`: the last alert under each `finding`, until one clears it.
fn open_at_receiver(messages: &[Alert]) -> BTreeMap<&str, &Alert> {
    let mut open = BTreeMap::new();
    for message in messages {
        let earlier = match message.status {
            Status::Open => open.insert(&*message.finding, message),
            Status::Cleared => open.remove(&*message.finding),
        };
        let is_first = message.event == Some(Event::Opened);
        assert!(
            earlier.map_or(is_first, |it| it.incident == message.incident && !is_first),
            "{earlier:?} and then {message:?}"
        );
    }
    open
}

#[test]
fn whoever_reads_only_the_webhook_knows_the_present_state() {
    let changes: [fn(&mut Watch, i64); 14] = [
        |w, at| _ = w.scene.fail("a0", at),
        |w, at| _ = w.scene.set("a0", Run, Running, at),
        |w, at| _ = w.scene.fail("a1", at),
        |w, at| _ = w.scene.set("a1", Run, Running, at),
        |w, at| _ = w.scene.fail("a3", at),
        |w, at| _ = w.scene.set("a3", Run, Running, at),
        |w, at| _ = w.scene.end("a2", at),
        |w, at| _ = w.scene.set("a2", Run, Running, at),
        |w, at| _ = w.scene.crash("n1", at),
        |w, _| w.scene.facts = Scene::with_controller().facts,
        |w, _| w.away_since = Some(w.second),
        |w, _| w.away_since = None,
        |w, _| w.memory.mutes.clear(),
        |w, _| {
            let findings = &w.report.findings;
            if let Some(worst) = causes::roots(findings).iter().find(|it| it.is_problem()) {
                let mute = diagnosis::mutes::new_mute(
                    findings,
                    worst.root,
                    "known".into(),
                    "us".into(),
                    at(99_999),
                );
                w.memory
                    .mutes
                    .insert(worst.root.trouble_id.to_string(), mute);
            }
        },
    ];
    let steps = proptest::collection::vec(
        (0..changes.len(), proptest::sample::select(vec![5, 70, 280])),
        7,
    );
    for_each(30, steps, |script| {
        let mut watch = Watch::new();
        watch.scene = Scene::with_controller();
        for (change, seconds) in script {
            let seconds_ago = 1_000 - watch.second;
            changes[change](&mut watch, seconds_ago);
            for _ in 0..seconds / 5 {
                watch.second += 4;
                watch.until(watch.second + 1);
            }
            // That is long enough for every grace period and every wait before an alert to pass.
            if seconds > 200 {
                assert_receiver_is_current(&watch);
            }
        }
    });
}

fn assert_receiver_is_current(watch: &Watch) {
    let mut open = open_at_receiver(&watch.messages);
    assert_eq!(
        open.remove("nomad-unreadable").is_some(),
        watch.report.stale,
        "{}",
        events(watch)
    );
    if watch.report.stale {
        return;
    }
    let causes = causes::roots(&watch.report.findings);
    let causes_of = |alert: &Alert| {
        &watch
            .alerts
            .incidents()
            .find(|it| Some(&it.id) == alert.incident.as_ref())
            .unwrap()
            .causes
    };
    for problem in causes.iter().filter(|it| it.is_problem()) {
        let is_alerted = |it: &&Alert| {
            causes_of(it).contains(&problem.root.id.to_string())
                && it.severity <= problem.severity()
        };
        assert!(
            open.values().any(is_alerted),
            "{} is not told: {open:?}",
            problem.root.id
        );
    }
    for alert in open.values() {
        let own: Vec<_> = causes
            .iter()
            .filter(|it| causes_of(alert).contains(&it.root.id.to_string()))
            .collect();
        let worst = own.iter().map(|it| it.severity()).min();
        assert!(
            worst.is_some_and(|it| it <= alert.severity || own.iter().any(|it| !it.is_problem())),
            "{alert:?} is no longer so"
        );
    }
    let is_known = |id: &String| watch.report.findings.iter().any(|it| it.trouble_id == *id);
    assert!(
        watch.memory.mutes.keys().all(is_known),
        "a mute outlives its finding"
    );
}

#[test]
fn a_mute_ends_before_its_alert_clears_and_the_next_outage_is_alerted() {
    let mut watch = Watch::new();
    watch.set("a0", false, 100);
    watch.mute(28_800);
    watch.set("a0", true, 159);
    assert!(!crate::view::ListedMute::all(&watch.view(), &watch.memory)[0].is_present);
    watch.until(166);
    watch.set("a0", false, 300);
    assert_eq!(
        events(&watch),
        "opened critical, cleared critical, opened critical"
    );
    let endings = watch
        .memory
        .ended_mutes
        .iter()
        .map(|it| plans::Run::of_ended_mute(it).outcome.unwrap());
    assert_eq!(
        joined(endings),
        "node-plugin-down on disk is no longer muted: it has cleared."
    );
}

#[test]
fn a_change_of_severity_is_alerted_under_the_same_key_and_a_repair_in_progress_is_not() {
    let mut watch = Watch::new();
    watch.set("a1", false, 100);
    watch.set("a0", false, 200);
    watch.set("a0", true, 300);
    assert_eq!(
        events(&watch),
        "opened warning, worsened critical, eased warning"
    );
    watch.set("a0", false, 400);
    watch.set("a0", true, 430);
    watch.set("a1", true, 500);
    assert_eq!(
        events(&watch),
        "opened warning, worsened critical, eased warning, worsened critical, cleared critical"
    );
    assert!(
        watch
            .messages
            .iter()
            .all(|it| it.finding == ROOT && it.incident == watch.messages[0].incident)
    );
    let last = watch.messages.last().unwrap();
    assert_eq!(
        (&*last.summary, &last.impact),
        ("node-plugin-down on disk has cleared, after 7 min.", &None)
    );
}

#[test]
fn a_claim_that_stays_is_one_incident_whatever_its_cause_is_called() {
    let mut watch = Watch::new();
    watch.scene = Scene::with_controller();
    watch.scene.end("a2", 990);
    watch.until(100);
    watch.scene.collect("a2");
    watch.until(200);
    watch.set("a3", false, 300);
    watch.set("a3", true, 400);
    watch.scene.release("a2").and_place("db", "n0");
    watch.until(500);
    assert_eq!(
        events(&watch),
        "opened critical, changed critical, changed critical, cleared critical"
    );
    assert_eq!(
        watch.messages[1].cause.as_deref(),
        Some("controller-down:disk")
    );
    let [incident] = &watch.alerts.ended[..] else {
        panic!("{:?}", watch.alerts.ended)
    };
    assert_eq!(
        joined(incident.found.iter().map(|it| it.code)),
        "claim-stale, claim-orphaned, controller-down"
    );
    assert_eq!((incident.since, incident.ended_at), (at(10), Some(at(400))));
    let exported = markdown::incident(&watch.view(), incident, &[]);
    for words in [
        "db is held by a dead claim",
        "after 6 min",
        "**controller-down**",
        "- 1 volume: db",
        "cleared, critical",
    ] {
        assert!(exported.contains(words), "{words}: {exported}");
    }
}

#[test]
fn a_larger_cause_behind_the_alerted_one_is_alerted() {
    let mut watch = Watch::new();
    watch.scene = Scene::with_controller();
    for number in 0..6 {
        watch.scene.writer(&format!("w{number}"), "n0");
    }
    watch.scene.end("a2", 990);
    watch.until(100);
    watch.set("a3", false, 200);
    assert_eq!(events(&watch), "opened critical, changed critical");
    assert_eq!(
        watch.messages[1].cause.as_deref(),
        Some("controller-down:disk")
    );
}

#[test]
fn a_second_double_write_is_alerted_while_the_first_still_waits_for_a_check() {
    let mut watch = Watch::new();
    let summaries = |watch: &Watch| -> Vec<String> {
        let messages = watch.messages.iter();
        messages
            .filter(|it| it.code == Topic::Finding(Code::TwoWritersPossible))
            .map(|it| format!("{} {}", it.event.unwrap(), it.summary))
            .collect()
    };
    let lose = |watch: &mut Watch, writer: &str, node: &str, next_node: &str| {
        let start = watch.second;
        watch.scene.event(writer, "Started", 1_000 - start);
        watch.until(start + 10);
        watch.scene.crash(node, 990 - start);
        watch.until(start + 20);
        watch.scene.release(writer);
        watch.until(start + 30);
        watch.scene.place("db", next_node);
        watch.until(start + 40);
    };

    lose(&mut watch, "a2", "n0", "n1");
    let scene = &mut watch.scene;
    scene.status("n0", NodeStatus::Ready, 950).signal("a2", 950);
    watch.until(70);
    watch.scene.event("a2", "Terminated", 930).end("a2", 930);
    watch.until(200);
    // An ordinary deploy is no news.
    watch.scene.exit("a3", 800).release("a3").place("db", "n1");
    watch.until(300);
    watch.scene.collect("a3");
    watch.until(400);
    assert_eq!(summaries(&watch).len(), 1, "{:?}", summaries(&watch));

    lose(&mut watch, "a4", "n1", "n0");
    let sent = summaries(&watch);
    let expected = "changed Two nodes may be writing to db. Nomad gave it to allocation a5 ";
    assert!(sent.len() == 2 && sent[1].starts_with(expected), "{sent:?}");
    watch.until(900);
    assert_eq!(summaries(&watch), sent);

    // An incident that was stored without the writers that it named is not alerted again.
    let stored = serde_json::to_string(&watch.alerts).unwrap();
    let without = stored.replace("alerted_parties", "unknown");
    assert_ne!(without, stored);
    watch.alerts = serde_json::from_str(&without).unwrap();
    watch.until(950);
    assert_eq!(summaries(&watch), sent);
}

#[test]
fn an_outage_of_nomad_is_alerted_and_a_short_one_is_not() {
    let mut watch = Watch::new();
    for (away_until, back_until) in [(80, 160), (300, 400)] {
        watch.away_since = Some(watch.second);
        watch.until(away_until);
        watch.away_since = None;
        watch.until(back_until);
    }
    assert_eq!(
        watch.sent,
        [
            (238, Status::Open, "nomad-unreadable".into()),
            (365, Status::Cleared, "nomad-unreadable".into())
        ]
    );
}

#[test]
fn a_nomad_that_answers_only_now_and_then_is_alerted() {
    let mut watch = Watch::new();
    for _ in 0..4 {
        watch.away_since = Some(watch.second);
        watch.until(watch.second + 40);
    }
    assert_eq!(events(&watch), "opened critical");
}

#[test]
fn an_incident_of_causes_that_are_alike_shows_to_whoever_may_read_one() {
    let mut watch = Watch::new();
    watch
        .scene
        .writer("x", "n0")
        .writer("covert", "n0")
        .end("a2", 990)
        .end("a3", 990)
        .end("covert4", 990);
    watch.until(200);
    let [incident] = watch.alerts.incidents().collect::<Vec<_>>()[..] else {
        panic!("{}", events(&watch))
    };
    assert!(incident.finding.contains(COVERT), "{incident:?}");
    let seen = View::of(watch.report.clone().into(), &default_only())
        .incident(incident.clone())
        .unwrap();
    assert_eq!(
        (&*seen.finding, joined(&seen.likewise)),
        ("claim-stale:default:db", "x".into())
    );
    assert!(!serde_json::json!(seen).to_string().contains(COVERT));
}

#[test]
fn an_incident_is_redacted_like_its_findings() {
    let mut watch = Watch::new();
    watch.scene.writer("covert", "n0");
    watch.set("a0", false, 100);
    let incident = watch.alerts.incidents().next().unwrap();
    let seen = |access| {
        serde_json::json!(View::of(watch.report.clone().into(), &access).incident(incident.clone()))
            .to_string()
    };
    assert!(seen(Access::Everything).contains(COVERT) && seen(default_only()).contains(ROOT));
    assert!(!seen(default_only()).contains(COVERT) && seen(Access::nothing()) == "null");
}

#[test]
fn causes_that_keep_coming_are_one_incident_that_explains_each() {
    let mut watch = Watch::new();
    for number in 0..10 {
        watch.scene.writer(&format!("w{number}"), "n0");
    }
    for number in 0..10 {
        watch
            .scene
            .end(&format!("a{}", number + 3), 1_000 - watch.second);
        watch.until(watch.second + 20);
    }
    watch.until(500);
    assert_eq!(
        events(&watch),
        "opened critical, opened critical, changed critical, changed critical"
    );
    let last = watch.alerts.incidents().last().unwrap();
    assert_eq!((last.found.len(), watch.messages[3].likewise.len()), (9, 8));
    assert!(last.has_had("claim-stale:default:w9") && !last.has_had("claim-stale:default:db"));
}

#[test]
fn an_end_during_an_outage_of_nomad_is_not_given_a_time() {
    let mut watch = Watch::new();
    watch.set("a0", false, 100);
    watch.away_since = Some(100);
    watch.set("a0", true, 150);
    watch.away_since = None;
    watch.until(300);
    assert_eq!(
        (
            watch.alerts.ended[0].ended_not_before,
            watch.alerts.ended[0].ended_at
        ),
        (Some(at(100)), Some(at(150)))
    );
    assert!(
        watch.messages[1].summary.ends_with("after at most 2 min."),
        "{}",
        watch.messages[1].summary
    );
}

#[test]
fn a_note_that_does_not_say_what_it_is_about_is_for_those_who_see_all_of_its_incident() {
    let mut watch = Watch::new();
    watch
        .scene
        .writer("x", "n0")
        .writer("covert", "n0")
        .end("a2", 990)
        .end("a3", 990)
        .end("covert4", 990);
    watch.until(200);
    let mut incident = watch.alerts.incidents().next().unwrap().clone();
    incident.notes.push(crate::alerts::IncidentNote {
        at: at(0),
        by: "us".into(),
        text: "old".into(),
        about: None,
    });
    let notes = |access| {
        View::of(watch.report.clone().into(), &access)
            .incident(incident.clone())
            .unwrap()
            .notes
            .len()
    };
    assert_eq!([notes(Access::Everything), notes(default_only())], [1, 0]);
}
