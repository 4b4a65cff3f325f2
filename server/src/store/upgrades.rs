//! Rewrites the JSON that older releases stored into today's shape, so that the domain knows only
//! one.
//!
//! These functions work on plain JSON and not on the domain's types, because a migration must give
//! the same result however those types change later.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

/// Upgrades the text of a snapshot file. A file that is current or damaged is returned as it is, so
/// that the parser's errors name the right line.
pub fn upgrade_snapshot(text: &str) -> Cow<'_, str> {
    let json = text.trim_start_matches('\u{feff}');
    if has_span_to_upgrade(json)
        && let Ok(mut snapshot) = serde_json::from_str::<Value>(json)
        && let Some(Value::Array(history)) = snapshot.get_mut("history")
    {
        for span in history {
            add_related_objects_to_span(span);
        }
        return snapshot.to_string().into();
    }
    text.into()
}

/// Reads only two fields of each span. A snapshot can be tens of megabytes, and a `Value` of it
/// many times that.
fn has_span_to_upgrade(snapshot: &str) -> bool {
    #[derive(Deserialize)]
    struct Snapshot {
        history: Vec<Span>,
    }
    #[derive(Deserialize)]
    struct Span {
        kind: String,
        related: Option<IgnoredAny>,
    }
    let Ok(Snapshot { history }) = serde_json::from_str(snapshot) else {
        return false;
    };
    history
        .iter()
        .any(|span| span.kind == "finding" && span.related.is_none())
}

/// In database format 2 and the snapshots of its time, a finding's span has no `related`. It was
/// shown on the timelines of the volumes and nodes that its summary links to. Returns whether the
/// span changed.
pub(super) fn add_related_objects_to_span(span: &mut Value) -> bool {
    if span["kind"] != "finding" || !span["related"].is_null() {
        return false;
    }
    let mut related = Vec::new();
    if let Some(links) = span["summary"]["links"].as_array() {
        for link in links {
            if link["kind"] == "volume" || link["kind"] == "node" {
                related.push(json!({
                    "kind": link["kind"],
                    "namespace": link["namespace"],
                    "id": link["id"],
                    "name": link["name"],
                }));
            }
        }
    }
    span["related"] = related.into();
    true
}

/// Up to database format 3, a writer counted as stopped once a probe found no mount and no process
/// of it. That is no proof, so this puts such a writer back in doubt. Returns whether the memory
/// changed.
pub(super) fn drop_proofs_by_absence(memory: &mut Value) -> bool {
    let Some(Value::Object(seen_gone)) = memory.get_mut("seen_gone") else {
        return false;
    };
    let seen_gone = std::mem::take(seen_gone);
    if let Some(Value::Array(writers)) = memory.get_mut("lost_writers") {
        for writer in writers {
            let allocation = writer["writer"]["allocation"]["id"].as_str();
            if seen_gone.get(allocation.unwrap_or_default()) == Some(&writer["stopped_by"]) {
                writer["stopped_by"] = Value::Null;
            }
        }
    }
    !seen_gone.is_empty()
}

/// Database format 2 has no incidents: it keeps each alert that was sent under `open`. This gives
/// each of those an incident, so that its receiver is still told when it clears. Returns whether
/// the entry changed.
pub(super) fn add_incidents_to_open_alerts(entry: &mut Value) -> bool {
    let Some(Value::Object(alerts)) = entry.get_mut("alerts") else {
        return false;
    };
    let Some(Value::Object(open)) = alerts.remove("open") else {
        return false;
    };
    let mut ongoing = match alerts.remove("ongoing") {
        Some(Value::Array(ongoing)) => ongoing,
        _ => Vec::new(),
    };
    for (trouble_id, sent) in open {
        let alert = &sent["alert"];
        // Only a finding's alert has a subject, and only such an alert can have an incident.
        if alert["subject"].is_object()
            && let Ok(sent_at) = Timestamp::deserialize(&alert["at"])
        {
            let id = unused_incident_id(sent_at, &ongoing);
            ongoing.push(ongoing_incident(
                &id,
                &trouble_id,
                alert,
                sent["muted"] == true,
            ));
        }
    }
    alerts.insert("ongoing".into(), ongoing.into());
    true
}

/// An incident's ID is the second of its first alert, with a number added if that ID is taken.
fn unused_incident_id(sent_at: Timestamp, ongoing: &[Value]) -> String {
    let second = sent_at.strftime("%Y%m%d-%H%M%S").to_string();
    let mut id = second.clone();
    let mut number = 1;
    while ongoing.iter().any(|other| other["incident"]["id"] == id) {
        number += 1;
        id = format!("{second}-{number}");
    }
    id
}

fn ongoing_incident(id: &str, trouble_id: &str, alert: &Value, was_muted: bool) -> Value {
    let mut told = alert.clone();
    told["incident"] = id.into();
    json!({
        "incident": {
            "id": id,
            "finding": alert["finding"],
            "code": alert["code"],
            "subject": alert["subject"],
            "severity": alert["severity"],
            "since": alert["since"],
            "impact": alert["impact"],
            "turns": [{"at": alert["at"], "event": "opened", "severity": alert["severity"]}],
            "likewise": [],
            "causes": [],
            "found": [],
            "affected": [],
            "notes": [],
        },
        "told": told,
        "roots": {
            trouble_id: {"code": alert["code"], "subject": alert["subject"], "seen_first": alert["at"]},
        },
        // Nothing says how many findings the alert stood for. The largest count keeps the upgrade
        // from sending an update that the trouble has spread.
        "named": [[trouble_id, stale_claim_id(&alert["subject"])], usize::MAX],
        "kin": [],
        "most_findings": 0,
        "was_muted": was_muted,
    })
}

/// An incident knows every kind of dead claim on an object by the ID of its `claim-stale` finding.
fn stale_claim_id(subject: &Value) -> String {
    let text = |field: &str| subject[field].as_str().unwrap_or_default();
    match text("kind") {
        "volume" | "job" => format!("claim-stale:{}:{}", text("namespace"), text("id")),
        _ => format!("claim-stale:{}", text("id")),
    }
}

#[cfg(test)]
mod tests {
    use domain::alerts::Alerts;
    use domain::history::Span;

    use super::*;

    fn object(kind: &str, id: &str) -> Value {
        json!({"kind": kind, "namespace": "default", "id": id, "name": id})
    }

    #[test]
    fn an_old_span_stays_on_the_timelines_of_the_volumes_and_nodes_in_its_summary() {
        let links = [("plugin", "disk"), ("job", "web"), ("node", "n0")].map(|(kind, id)| {
            let mut link = object(kind, id);
            (link["start"], link["end"]) = (0.into(), 1.into());
            link
        });
        let old = json!({"history": [{
            "kind": "finding",
            "code": "claim-stale",
            "severity": "critical",
            "subject": object("volume", "db"),
            "summary": {"text": "x", "links": links},
            "since": "2026-01-01T00:00:00Z",
        }]});
        let upgraded = upgrade_snapshot(&format!("\u{feff}{old}")).into_owned();
        let snapshot: Value = serde_json::from_str(&upgraded).unwrap();
        let span = Span::deserialize(&snapshot["history"][0]).unwrap();
        assert_eq!(json!(span)["related"], json!([object("node", "n0")]));
        for unchanged in [&upgraded[..], &upgraded[..40]] {
            assert!(matches!(upgrade_snapshot(unchanged), Cow::Borrowed(_)));
        }
    }

    #[test]
    fn only_a_stop_that_an_old_probe_inferred_is_dropped() {
        let memory = |seen_gone: Value, stops: [Value; 3]| {
            let writers = ["a1", "a2", "a3"].iter().zip(stops).map(|(id, at)| {
                json!({"writer": {"allocation": object("allocation", id)}, "stopped_by": at})
            });
            json!({"seen_gone": seen_gone, "lost_writers": Vec::from_iter(writers)})
        };
        let (early, late) = (json!("2026-01-01T00:00:00Z"), json!("2026-01-01T00:01:00Z"));
        let mut old = memory(
            json!({"a1": late, "a2": late}),
            [late.clone(), early.clone(), late.clone()],
        );
        assert!(drop_proofs_by_absence(&mut old));
        assert_eq!(old, memory(json!({}), [Value::Null, early, late]));
    }

    #[test]
    fn open_alerts_of_one_second_each_get_an_incident_of_their_own() {
        let sent = |volume: &str| {
            json!({"muted": false, "alert": {
                "status": "open",
                "at": "2026-01-02T03:04:05.6Z",
                "finding": format!("claim-orphaned:default:{volume}"),
                "code": "claim-orphaned",
                "severity": "critical",
                "subject": object("volume", volume),
                "summary": "x",
                "since": "2026-01-01T00:00:00Z",
                "likewise": [],
            }})
        };
        let mut entry = json!({"alerts": {"open": {"a": sent("db"), "b": sent("web")}}});
        assert!(add_incidents_to_open_alerts(&mut entry));
        assert!(!add_incidents_to_open_alerts(&mut entry));
        let alerts = Alerts::deserialize(&entry["alerts"]).unwrap();
        let ids: Vec<_> = alerts.incidents().map(|incident| &incident.id).collect();
        assert_eq!(ids, ["20260102-030405", "20260102-030405-2"]);
        assert_eq!(
            entry["alerts"]["ongoing"][0]["named"][0][1],
            "claim-stale:default:db"
        );
    }
}
