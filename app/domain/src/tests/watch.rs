//! A test harness that steps a scene through time, and collects its reports, history and alerts.

use jiff::SignedDuration;

use crate::alerts::{Alert, Alerts, Status};
use crate::history::{Span, SpanRecorder};
use crate::testing::*;

/// The finding that the failure of a plugin instance raises.
pub const ROOT: &str = "node-plugin-down:disk";

/// It starts with the plugin's instances `a0` on n0 and `a1` on n1, and `a2` writing to `db` on n0.
pub struct Watch {
    pub scene: Scene,
    pub memory: Memory,
    pub report: Report,
    recorder: SpanRecorder,
    pub spans: Vec<Span>,
    pub alerts: Alerts,
    /// The second, status and finding of each alert.
    pub sent: Vec<(i64, Status, String)>,
    pub messages: Vec<Alert>,
    pub second: i64,
    /// The second since which Nomad has not answered.
    pub away_since: Option<i64>,
}

/// The time of that second of a test.
pub fn at(second: i64) -> jiff::Timestamp {
    ago(1_000 - second)
}

impl Watch {
    pub fn new() -> Self {
        let mut watch = Self {
            scene: Scene::usual(),
            memory: Memory::default(),
            report: Report::default(),
            recorder: SpanRecorder::new(Vec::new(), SignedDuration::from_secs(12)),
            spans: Vec::new(),
            alerts: Alerts::default(),
            sent: Vec::new(),
            messages: Vec::new(),
            second: 0,
            away_since: None,
        };
        watch.until(10);
        watch
    }

    /// Derives a report for each second up to `end`.
    pub fn until(&mut self, end: i64) {
        for second in self.second..end {
            let observed_at = at(self.away_since.unwrap_or(second));
            let facts = Facts {
                observed_at,
                ..self.scene.facts.clone()
            };
            (self.report, self.memory) = derive(facts.into(), &self.memory, at(second), GRACE);
            for span in self.recorder.record(&self.report, at(second)) {
                self.spans.retain(|it| it.identity() != span.identity());
                self.spans.push(span);
            }
            // The state is stored and read back, as if csiwatch were restarted every second.
            self.alerts = serde_json::from_value(serde_json::json!(self.alerts)).unwrap();
            let outage = if self.report.stale {
                Some("It is away.")
            } else {
                None
            };
            let due = self.alerts.step(&self.report, outage, at(second), GRACE);
            self.messages.extend(due.clone());
            self.sent.extend(
                due.into_iter()
                    .map(|alert| (second, alert.status, alert.finding)),
            );
        }
        self.second = end;
    }

    /// Starts or fails an allocation, and goes on to that second.
    pub fn set(&mut self, alloc: &str, runs: bool, until: i64) {
        self.scene.set(
            alloc,
            Run,
            if runs { Running } else { Failed },
            1_000 - self.second,
        );
        self.until(until);
    }

    /// Mutes [`ROOT`] until that second.
    pub fn mute(&mut self, until: i64) {
        let findings = &self.report.findings;
        let mute = crate::diagnosis::mutes::new_mute(
            findings,
            findings.get(ROOT).unwrap(),
            "known".into(),
            "us".into(),
            at(until),
        );
        self.memory.mutes.insert(ROOT.into(), mute);
    }

    pub fn view(&self) -> View {
        View::of(self.report.clone().into(), &Access::Everything)
    }

    pub fn spans_of(&self, object: &Ref) -> Vec<Span> {
        self.spans
            .iter()
            .filter(|span| span.concerns(object))
            .cloned()
            .collect()
    }

    /// The object's timeline, oldest first, with each entry cut at its first colon.
    pub fn timeline(&self, object: &Ref) -> Vec<String> {
        let entries = self
            .view()
            .timeline(object, self.spans_of(object), &[], at(self.second));
        // The scene leaves Nomad's own counts at zero.
        let without_drift = entries
            .iter()
            .rev()
            .filter(|entry| !entry.text.text().contains("drift"));
        without_drift
            .map(|entry| entry.text.text().split(':').next().unwrap().into())
            .collect()
    }
}
