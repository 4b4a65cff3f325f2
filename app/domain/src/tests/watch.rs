//! A scene that is watched second by second.

use jiff::SignedDuration;

use crate::alerts::{Alert, Alerts, Status};
use crate::history::{Ledger, Span};
use crate::testing::*;

pub const ROOT: &str = "node-plugin-down:disk";

/// Instances `a0` on n0 and `a1` on n1, and `a2` writing to `db` on n0.
pub struct Watch {
    pub scene: Scene,
    pub memory: Memory,
    pub report: Report,
    ledger: Ledger,
    pub spans: Vec<Span>,
    pub alerts: Alerts,
    /// Each with the second at which it was due.
    pub sent: Vec<(i64, Status, String)>,
    pub messages: Vec<Alert>,
    pub second: i64,
    /// Nomad has not answered since then.
    pub away_since: Option<i64>,
}

pub fn at(second: i64) -> jiff::Timestamp {
    ago(1_000 - second)
}

impl Watch {
    pub fn new() -> Self {
        let scene = Scene::usual();
        let (memory, report, spans, alerts, sent, messages, second, away_since) =
            Default::default();
        let ledger = Ledger::new(Vec::new(), SignedDuration::from_secs(12));
        let mut watch = Self {
            scene,
            memory,
            report,
            ledger,
            spans,
            alerts,
            sent,
            messages,
            second,
            away_since,
        };
        watch.until(10);
        watch
    }

    pub fn until(&mut self, end: i64) {
        for second in self.second..end {
            let observed_at = at(self.away_since.unwrap_or(second));
            let facts = Facts {
                observed_at,
                ..self.scene.facts.clone()
            };
            (self.report, self.memory) = derive(facts.into(), &self.memory, at(second), GRACE);
            for span in self.ledger.record(&self.report, at(second)) {
                self.spans.retain(|it| it.identity() != span.identity());
                self.spans.push(span);
            }
            // As if it were restarted every second.
            self.alerts = serde_json::from_value(serde_json::json!(self.alerts)).unwrap();
            let due = self.alerts.step(
                &self.report,
                self.report.stale.then_some("It is away."),
                at(second),
                GRACE,
            );
            self.messages.extend(due.clone());
            self.sent.extend(
                due.into_iter()
                    .map(|alert| (second, alert.status, alert.finding)),
            );
        }
        self.second = end;
    }

    pub fn set(&mut self, alloc: &str, runs: bool, until: i64) {
        self.scene.set(
            alloc,
            Run,
            if runs { Running } else { Failed },
            1_000 - self.second,
        );
        self.until(until);
    }

    pub fn mute(&mut self, until: i64) {
        let findings = &self.report.findings;
        let mute = crate::diagnosis::mutes::cover(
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

    pub fn timeline(&self, object: &Ref) -> Vec<String> {
        let entries = self
            .view()
            .timeline(object, self.spans_of(object), &[], at(self.second));
        // The scene leaves Nomad's own counts at zero.
        let telling = entries
            .iter()
            .rev()
            .filter(|entry| !entry.text.text().contains("drift"));
        telling
            .map(|entry| entry.text.text().split(':').next().unwrap().into())
            .collect()
    }
}
