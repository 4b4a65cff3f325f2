//! Sends the domain's alerts to a webhook, in order and at least once.

mod message;
mod webhook;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use domain::alerts::{Alert, Alerts};
use jiff::{SignedDuration, Timestamp};
pub use message::Format;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
pub use webhook::Webhook;

use crate::store::Store;
use crate::telemetry::{self, Delivery};
use crate::watch::Publisher;

const TICK: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(60);
const GIVE_UP: SignedDuration = SignedDuration::from_hours(24);

/// Stored as one value, so that an alert is never marked as told without being queued.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct State {
    alerts: Alerts,
    outbox: VecDeque<Alert>,
}

pub struct Notifier {
    webhook: Webhook,
    publisher: Arc<Publisher>,
    /// Without one, or on a full disk, alerts still go out, and a restart repeats them.
    store: Option<Arc<Store>>,
    state: State,
    saved: State,
}

impl Notifier {
    pub fn new(webhook: Webhook, publisher: Arc<Publisher>, store: Option<Arc<Store>>) -> Self {
        Self { webhook, publisher, store, state: State::default(), saved: State::default() }
    }

    pub async fn run(mut self) {
        self.state = self.store.iter().find_map(|store| store.alerts().ok()).unwrap_or_default();
        let policy = ExponentialBuilder::new().with_max_delay(LONGEST_DELAY).with_jitter().without_max_times();
        let (mut delays, mut retry_at) = (policy.build(), Instant::now());
        loop {
            let report = self.publisher.latest().report;
            // What was told of another cluster must not be cleared by this one.
            if self.store.take_if(|store| store.is_foreign()).is_some() {
                self.state.alerts = Alerts::default();
            }
            self.state.outbox.extend(self.state.alerts.step(&report, Timestamp::now(), self.publisher.grace));
            drop(report);
            self.save();
            while retry_at <= Instant::now() && !self.state.outbox.is_empty() {
                if self.deliver_oldest().await {
                    delays = policy.build();
                } else {
                    retry_at = Instant::now() + delays.next().unwrap_or(LONGEST_DELAY);
                }
            }
            sleep(TICK).await;
        }
    }

    /// Returns whether it has left the outbox.
    async fn deliver_oldest(&mut self) -> bool {
        let Some(alert) = self.state.outbox.front() else { return true };
        let region = self.publisher.latest().report.facts.cluster.region.clone();
        let outcome = match self.webhook.send(alert, region.as_deref()).await {
            Ok(()) => Delivery::Delivered,
            Err(failure) if failure.is_final || Timestamp::now().duration_since(alert.at) > GIVE_UP => {
                tracing::error!("The alert on {:?} is dropped: {}.", alert.finding, failure.why);
                Delivery::Dropped
            }
            Err(failure) => {
                tracing::warn!("The alert on {:?} will be sent again: {}.", alert.finding, failure.why);
                Delivery::Failed
            }
        };
        outcome.count(1);
        if outcome != Delivery::Failed {
            self.state.outbox.pop_front();
            self.save();
        }
        outcome != Delivery::Failed
    }

    fn save(&mut self) {
        telemetry::UNDELIVERED.set(self.state.outbox.len() as i64);
        if self.state != self.saved && self.store.as_ref().is_some_and(|store| store.save_alerts(&self.state).is_ok()) {
            self.saved = self.state.clone();
        }
    }
}
