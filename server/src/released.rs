//! Tests that what each release stored still opens whole. `lab sample` wrote each folder of
//! `server/released` with the binary of that commit.

use std::path::PathBuf;
use std::sync::Arc;

use domain::{Key, Memory, Ref};
use jiff::SignedDuration;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::recording;
use crate::store::{DataFolder, audit, history, memory, volumes, vouched};

const RELEASES: [&str; 2] = ["eb5cf4d", "cce312b"];
const GRACE: SignedDuration = SignedDuration::from_secs(1);

fn sample(release: &str, file: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "released", release, file]
        .iter()
        .collect()
}

/// Whether all that `old` says is in `new`, which may say more.
fn is_kept(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().all(|(name, value)| is_kept(value, &new[name])),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(a, b)| is_kept(a, b))
        }
        _ => old == new,
    }
}

#[test]
fn a_database_opens_with_every_entry_as_it_was() {
    for release in RELEASES {
        check_database(release);
    }
}

fn check_database(release: &str) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("csiwatch.db");
    std::fs::copy(sample(release, "csiwatch.db"), &path).unwrap();
    let stored = |rows: &str| -> Value {
        let query = format!("SELECT json_group_array(json(entry)) FROM {rows}");
        let entries: String = Connection::open(&path)
            .unwrap()
            .query_row(&query, [], |row| row.get(0))
            .unwrap();
        serde_json::from_str(&entries).unwrap()
    };
    let mut before = [
        "audit",
        "saved_volumes",
        "memory",
        "alerts",
        "spans WHERE until IS NULL",
    ]
    .map(stored);

    // The migration turns each open alert of format 2 into an incident, which keeps that alert.
    let alerts = before[3][0]["alerts"].as_object_mut().unwrap();
    if let Some(Value::Object(open)) = alerts.remove("open") {
        let ongoing = open.values().map(|sent| json!({"told": sent["alert"]}));
        alerts.insert("ongoing".into(), ongoing.collect());
    }

    let store = DataFolder::open(folder.path()).unwrap();
    let after = [
        json!(audit::runs(&store).unwrap()),
        json!(volumes::saved_volumes(&store, 9).unwrap()),
        json!([memory::load(&store).unwrap()]),
        json!([store.alerts::<crate::alerts::State>().unwrap()]),
        json!(history::open_spans(&store).unwrap()),
    ];
    for (old, new) in before.iter().zip(&after) {
        assert!(old[0].is_object() && is_kept(old, new), "{old}\n{new}");
    }
    let mut alerts = store.alerts::<crate::alerts::State>().unwrap().alerts;
    let mut step = |second| {
        let at = jiff::Timestamp::from_second(second).unwrap();
        alerts.step(&domain::Report::default(), None, at, SignedDuration::ZERO)
    };
    let cleared = [step(2_000_000_000), step(2_000_000_005)].concat();
    assert!(
        cleared
            .iter()
            .any(|it| it.finding == "volume-missing:default:search"),
        "what it told is cleared: {cleared:?}"
    );
    let deregistered = Ref::volume(&Key::new("default", "old[0]"));
    assert_eq!(audit::runs_on(&store, &deregistered, 9).unwrap().len(), 1);
    let detached = Ref::volume(&Key::new("default", "data"));
    assert!(
        history::spans_of(&store, &detached, 9)
            .unwrap()
            .iter()
            .any(|span| span.condition.objects().contains(&detached))
    );
    assert_eq!(
        vouched::load(&store).unwrap().len(),
        1,
        "the holder that its detach vouched for"
    );
}

#[test]
fn a_snapshot_opens_whole_and_gives_its_findings() {
    for path in RELEASES.map(|release| sample(release, "snapshot.json")) {
        let snapshot = recording::open(&path, GRACE).unwrap();
        assert!(is_kept(
            &serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap(),
            &json!(snapshot)
        ));
        assert_ne!(snapshot.memory, Memory::default());
        let now = snapshot.facts.observed_at;
        let (report, _) = domain::derive(Arc::new(snapshot.facts), &snapshot.memory, now, GRACE);
        assert!(
            report
                .findings
                .get("volume-missing:default:search")
                .unwrap()
                .muted
                .is_some()
        );
    }
}

/// Nomad had collected the writer's allocation, so only the memory knows of it.
#[test]
fn a_lost_writer_of_cce312b_is_still_in_doubt() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(
        sample("cce312b", "csiwatch.db"),
        folder.path().join("csiwatch.db"),
    )
    .unwrap();
    let snapshot = recording::open(&sample("cce312b", "snapshot.json"), GRACE).unwrap();
    let (facts, ledger) = (
        Arc::new(snapshot.facts),
        Ref::volume(&Key::new("default", "ledger")),
    );
    let store = DataFolder::open(folder.path()).unwrap();
    for memory in [snapshot.memory, memory::load(&store).unwrap()] {
        let (report, _) = domain::derive(facts.clone(), &memory, facts.observed_at, GRACE);
        let volume = json!(report.volumes.get(&ledger).unwrap());
        let states: Vec<_> = volume["writers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["state"])
            .collect();
        assert_eq!(
            json!([volume["health"], states]),
            json!(["down", ["in-doubt", "running"]])
        );
        assert!(
            report
                .findings
                .get("two-writers-possible:default:ledger")
                .is_some()
        );
    }
}
