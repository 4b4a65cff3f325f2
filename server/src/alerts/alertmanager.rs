//! What one Alertmanager is told. It keeps nothing over a restart and ends an alert that is not
//! repeated, so every post has all alerts that fire, and those that have just ended.

use domain::alerts::Alert;
use domain::view::{TeamAlert, incident_path};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const API_PATH: &str = "/api/v2/alerts";
pub const REPEAT_EVERY: std::time::Duration = std::time::Duration::from_secs(15);
/// A firing alert lasts this long without another post, so that it outlives a restart of csiwatch.
const LEASE: SignedDuration = SignedDuration::from_mins(15);
/// Alertmanager's documentation asks clients to repeat a resolved alert for this long.
const REPEAT_RESOLVED_FOR: SignedDuration = SignedDuration::from_mins(5);
/// A resolved alert that cannot be delivered is given up after this long.
const KEEP_RESOLVED_FOR: SignedDuration = SignedDuration::from_hours(24);
/// By default Alertmanager waits 30 seconds, and tells nobody of an alert that has ended by then.
const TEST_LASTS: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Feed {
    firing: Vec<TeamAlert>,
    /// Each with the time at which it ended.
    resolved: Vec<(TeamAlert, Timestamp)>,
}

impl Feed {
    pub fn is_empty(&self) -> bool {
        self.firing.is_empty() && self.resolved.is_empty()
    }

    /// The region in the labels so far. After a restart it stands in until Nomad names one.
    pub fn region(&self) -> Option<&str> {
        self.firing
            .iter()
            .find_map(|it| it.labels.region.as_deref())
    }

    /// Resolves the alerts that are not among these, and returns whether any has begun or ended.
    pub fn set_firing(&mut self, firing: &[TeamAlert], now: Timestamp) -> bool {
        let is_firing = |alert: &TeamAlert| firing.iter().any(|it| it.labels == alert.labels);
        let earlier = std::mem::replace(&mut self.firing, firing.to_vec());
        let mut has_changed = earlier.len() != firing.len();
        self.resolved
            .retain(|(alert, at)| !is_firing(alert) && now.duration_since(*at) < KEEP_RESOLVED_FOR);
        for alert in earlier {
            if !is_firing(&alert) {
                self.resolved.push((alert, now));
                has_changed = true;
            }
        }
        has_changed
    }

    /// Takes in what an earlier run told the receiver. The next [`Self::set_firing`] sorts it out.
    pub fn restore(&mut self, earlier: Self) {
        self.firing.extend(earlier.firing);
        self.resolved.extend(earlier.resolved);
    }

    /// Notes that the receiver took the body that was made at that time.
    pub fn note_posted(&mut self, made_at: Timestamp) {
        self.resolved
            .retain(|(_, at)| made_at.duration_since(*at) < REPEAT_RESOLVED_FOR);
    }

    pub fn body(&self, site: &str, now: Timestamp) -> Value {
        let resolved = self.resolved.iter().map(|(it, at)| entry(it, site, *at));
        let firing = self.firing.iter().map(|it| entry(it, site, now + LEASE));
        resolved.chain(firing).collect()
    }
}

/// The body of a test alert, which ends by itself.
pub fn test_body(alert: &Alert, region: Option<&str>, site: &str) -> Value {
    let ends_at = alert.since + TEST_LASTS;
    json!([entry(
        &TeamAlert::for_platform(alert, region),
        site,
        ends_at
    )])
}

fn entry(alert: &TeamAlert, site: &str, ends_at: Timestamp) -> Value {
    let route = match &alert.labels.incident {
        Some(id) => incident_path(id),
        None => "/alerts".into(),
    };
    let mut annotations = json!({"summary": alert.summary});
    if let Some(description) = &alert.description {
        annotations["description"] = json!(description);
    }
    json!({
        "labels": alert.labels,
        "annotations": annotations,
        // Alertmanager refuses an alert that ends before it starts, as it could if a clock is set back.
        "startsAt": alert.since.min(ends_at),
        "endsAt": ends_at,
        "generatorURL": format!("{site}{route}"),
    })
}

#[cfg(test)]
mod tests {
    use domain::Severity;

    use super::*;

    fn at(minute: i64) -> Timestamp {
        Timestamp::from_second(60 * minute).unwrap()
    }

    fn alert(severity: Severity) -> TeamAlert {
        let [opened, _] = Alert::test("us", at(0));
        TeamAlert::for_platform(&Alert { severity, ..opened }, Some("eu"))
    }

    /// The severity of each alert in a post at that minute, and the minute at which it ends.
    fn posted(feed: &Feed, minute: i64) -> String {
        let describe = |it: &Value| {
            let ends_at: Timestamp = it["endsAt"].as_str().unwrap().parse().unwrap();
            let severity = it["labels"]["severity"].as_str().unwrap();
            format!("{severity} {}", ends_at.as_second() / 60)
        };
        let body = feed.body("", at(minute));
        Vec::from_iter(body.as_array().unwrap().iter().map(describe)).join(", ")
    }

    #[test]
    fn an_alert_is_renewed_while_it_fires_and_repeated_for_five_minutes_once_resolved() {
        let mut feed = Feed::default();
        assert!(feed.set_firing(&[alert(Severity::Warning)], at(1)));
        assert!(!feed.set_firing(&[alert(Severity::Warning)], at(2)));
        assert_eq!(posted(&feed, 2), "warning 17");

        assert!(feed.set_firing(&[alert(Severity::Critical)], at(3)));
        feed.note_posted(at(7));
        assert_eq!(posted(&feed, 7), "warning 3, critical 22");

        assert!(feed.set_firing(&[alert(Severity::Warning)], at(8)));
        assert_eq!(posted(&feed, 8), "critical 8, warning 23");
        feed.set_firing(&[], at(60));
        assert_eq!(posted(&feed, 60), "critical 8, warning 60");
        feed.note_posted(at(65));
        assert!(feed.is_empty());
    }
}
