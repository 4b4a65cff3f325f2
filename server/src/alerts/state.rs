//! What the notifier stores: the incidents, and what each webhook has yet to be told.

use std::collections::VecDeque;

use domain::alerts::{Alert, Alerts};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::alertmanager::Feed;

/// This is stored as one value, so that an alert is never marked as raised without being queued.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub alerts: Alerts,
    /// One for each webhook, in their order.
    pub(super) queues: Vec<Queue>,
    /// The only queue of a release that took one webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    outbox: Option<VecDeque<Alert>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Queue {
    /// The fingerprint of its webhook.
    webhook: String,
    pub waiting: VecDeque<Alert>,
    /// Only an Alertmanager has one.
    #[serde(skip_serializing_if = "Feed::is_empty")]
    pub feed: Feed,
}

impl State {
    pub(super) fn new(fingerprints: impl Iterator<Item = String>) -> Self {
        let queue = |webhook| Queue {
            webhook,
            ..Queue::default()
        };
        Self {
            queues: fingerprints.map(queue).collect(),
            ..Self::default()
        }
    }

    /// Takes in the state of the data folder. `saved` is what this run has stored there itself.
    pub(super) fn restore(&mut self, stored: Self, saved: &Self, last_read: Timestamp) {
        let mut earlier = stored.queues;
        if let Some(waiting) = stored.outbox {
            earlier.push(Queue {
                waiting,
                ..Queue::default()
            });
        }
        let (mut known, mut orphaned): (VecDeque<_>, VecDeque<_>) = earlier
            .into_iter()
            .partition(|old| self.queues.iter().any(|it| it.webhook == old.webhook));
        for queue in &mut self.queues {
            // A webhook whose URL was corrected takes over its old queue. One that was added starts
            // with the alerts that are open.
            let old = match known.iter().position(|it| it.webhook == queue.webhook) {
                Some(position) => known.remove(position),
                None => orphaned.pop_front(),
            };
            let mut old = old.unwrap_or_else(|| Queue {
                waiting: stored.alerts.firing().map(|(it, _)| it.clone()).collect(),
                ..Queue::default()
            });
            // The alerts that this run stored itself are still in its queue, or have been sent.
            old.waiting.retain(|alert| !saved.is_queued(alert));
            old.waiting.append(&mut queue.waiting);
            queue.waiting = old.waiting;
            queue.feed.restore(old.feed);
        }
        self.alerts.restore(stored.alerts, last_read);
    }

    /// Whether any webhook still waits for the alert.
    pub(super) fn is_queued(&self, alert: &Alert) -> bool {
        self.queues.iter().any(|it| it.waiting.contains(alert))
    }
}

impl Queue {
    /// Drops and returns the outdated alerts that have a later alert about the same incident.
    pub fn drop_superseded(&mut self, is_outdated: impl Fn(&Alert) -> bool) -> Vec<Alert> {
        let (mut dropped, mut kept) = (Vec::new(), VecDeque::<Alert>::new());
        while let Some(alert) = self.waiting.pop_back() {
            if is_outdated(&alert) && kept.iter().any(|later| later.finding == alert.finding) {
                dropped.push(alert);
            } else {
                kept.push_front(alert);
            }
        }
        self.waiting = kept;
        dropped
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// How many alerts wait for each of these webhooks after a start on that stored state.
    fn waiting(stored: &Value, webhooks: &[&str]) -> Vec<usize> {
        let mut state = State::new(webhooks.iter().map(|it| (*it).to_owned()));
        let stored = State::deserialize(stored).unwrap();
        state.restore(stored, &State::default(), Timestamp::default());
        state.queues.iter().map(|it| it.waiting.len()).collect()
    }

    #[test]
    fn a_queue_stays_with_its_webhook_when_the_flags_change() {
        let [opened, cleared] = Alert::test("us", Timestamp::default());
        let stored = json!({"queues": [
            {"webhook": "a", "waiting": [opened, cleared]},
            {"webhook": "b", "waiting": [cleared]},
        ]});
        assert_eq!(waiting(&stored, &["b", "a"]), [1, 2]);
        assert_eq!(waiting(&stored, &["b"]), [1]);
        assert_eq!(waiting(&stored, &["corrected", "a"]), [1, 2]);
        assert_eq!(waiting(&stored, &["added", "a", "b"]), [0, 2, 1]);
        assert_eq!(waiting(&json!({"outbox": [opened]}), &["a", "b"]), [1, 0]);
    }
}
