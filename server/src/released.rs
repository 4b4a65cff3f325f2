//! What a release stored opens whole. `lab sample` wrote each folder of `server/released` with that commit's binary.

use std::path::Path;
use std::sync::Arc;

use domain::{Key, Memory, Ref};
use jiff::SignedDuration;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::recording;
use crate::store::DataFolder;

const RELEASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/released/eb5cf4d");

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
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("csiwatch.db");
    std::fs::copy(Path::new(RELEASE).join("csiwatch.db"), &path).unwrap();
    let stored = |rows: &str| -> Value {
        let query = format!("SELECT json_group_array(json(entry)) FROM {rows}");
        let entries: String = Connection::open(&path).unwrap().query_row(&query, [], |row| row.get(0)).unwrap();
        serde_json::from_str(&entries).unwrap()
    };
    let before = ["audit", "saved_volumes", "memory", "alerts", "spans WHERE until IS NULL"].map(stored);

    let store = DataFolder::open(folder.path()).unwrap();
    let after = [
        json!(store.runs().unwrap()),
        json!(store.saved_volumes(9).unwrap()),
        json!([store.memory().unwrap()]),
        json!([store.alerts::<crate::alerts::State>().unwrap()]),
        json!(store.open_spans().unwrap()),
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
        cleared.iter().any(|it| it.finding == "volume-missing:default:search"),
        "what it told is cleared: {cleared:?}"
    );
    let deregistered = Ref::volume(&Key::new("default", "old[0]"));
    assert_eq!(store.runs_on(&deregistered, 9).unwrap().len(), 1);
    let detached = Ref::volume(&Key::new("default", "data"));
    assert!(store.spans_of(&detached, 9).unwrap().iter().any(|span| span.condition.objects().contains(&detached)));
    assert_eq!(store.vouchings().unwrap().len(), 1, "the holder that its detach vouched for");
}

#[test]
fn a_snapshot_opens_whole_and_gives_its_findings() {
    let (path, grace) = (Path::new(RELEASE).join("snapshot.json"), SignedDuration::from_secs(1));
    let snapshot = recording::open(&path, grace).unwrap();
    assert!(is_kept(&serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap(), &json!(snapshot)));
    assert_ne!(snapshot.memory, Memory::default());
    let now = snapshot.facts.observed_at;
    let (report, _) = domain::derive(Arc::new(snapshot.facts), &snapshot.memory, now, grace);
    assert!(report.findings.get("volume-missing:default:search").unwrap().muted.is_some());
}
