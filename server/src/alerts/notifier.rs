//! The task that turns reports into alerts, stores them in an outbox, and delivers them.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use domain::Report;
use domain::alerts::{self, Alert, Alerts, Status};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

use super::alerting::Alerting;
use crate::clock;
use crate::store::{self, DataFolder, Store};
use crate::telemetry::{self, Delivery};
use crate::watch::Published;

const TICK: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
/// An alert that has waited this long is dropped if the outbox has a later one about the same
/// incident.
const SUPERSEDED_AFTER: SignedDuration = SignedDuration::from_hours(24);

/// This is stored as one value, so that an alert is never marked as raised without being queued.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub alerts: Alerts,
    outbox: VecDeque<Alert>,
}

pub struct Notifier {
    alerting: Arc<Alerting>,
    /// While the store cannot be written, alerts still go out, and a restart repeats them.
    store: Store,
    /// Whether the data folder was another cluster's at the last step.
    is_store_foreign: bool,
    has_read_store: bool,
    state: State,
    /// The state as the data folder has it.
    saved: State,
    stepped_report: Weak<Report>,
    /// When the run before this one last read Nomad.
    last_read: Timestamp,
}

impl State {
    /// Drops and returns the outdated alerts that have a later alert about the same incident.
    fn drop_superseded(&mut self, is_outdated: impl Fn(&Alert) -> bool) -> Vec<Alert> {
        let (mut dropped, mut kept) = (Vec::new(), VecDeque::<Alert>::new());
        while let Some(alert) = self.outbox.pop_back() {
            if is_outdated(&alert) && kept.iter().any(|later| later.finding == alert.finding) {
                dropped.push(alert);
            } else {
                kept.push_front(alert);
            }
        }
        self.outbox = kept;
        dropped
    }
}

impl Notifier {
    pub fn new(alerting: Arc<Alerting>, store: Store, last_read: Option<Timestamp>) -> Self {
        Self {
            alerting,
            store,
            is_store_foreign: false,
            has_read_store: false,
            state: State::default(),
            saved: State::default(),
            stepped_report: Weak::new(),
            last_read: last_read.unwrap_or_default(),
        }
    }

    pub async fn run(mut self) {
        let policy = ExponentialBuilder::new()
            .with_max_delay(MAX_RETRY_DELAY)
            .with_jitter()
            .without_max_times();
        let (mut delays, mut retry_at) = (policy.build(), Instant::now());
        loop {
            self.restore().await;
            self.step();
            self.tidy_outbox().await;
            self.save().await;
            while self.alerting.has_webhook()
                && retry_at <= Instant::now()
                && !self.state.outbox.is_empty()
            {
                if self.deliver_oldest().await {
                    delays = policy.build();
                } else {
                    retry_at = Instant::now() + delays.next().unwrap_or(MAX_RETRY_DELAY);
                }
            }
            sleep(TICK).await;
        }
    }

    /// Queues the alerts that the latest report makes due.
    fn step(&mut self) {
        let (latest, now) = (self.alerting.publisher.latest(), clock::now());
        let State { alerts, outbox } = &mut self.state;
        let is_foreign = self.store.is_foreign();
        if self.is_store_foreign != is_foreign {
            // The alerts of one cluster must not be cleared by the reports of another.
            self.is_store_foreign = is_foreign;
            *alerts = Alerts::default();
            self.has_read_store = false;
            // The folder's own cluster is back. Its open alerts are restored first, so that they
            // are not raised again.
            if !is_foreign {
                return;
            }
        }
        outbox.extend(self.alerting.to_queue.lock().unwrap().drain(..));

        let report = &latest.report;
        let is_new = !self.stepped_report.ptr_eq(&Arc::downgrade(report));
        if !is_new && !report.stale && !alerts.is_waiting(now) {
            return;
        }
        self.stepped_report = Arc::downgrade(report);
        let grace = self.alerting.publisher.grace;
        for alert in block_in_place(|| alerts.step(report, outage(&latest), now, grace)) {
            if self.alerting.has_webhook() {
                alerts.note_delivery(&alert, alerts::Delivery::Waiting);
            }
            outbox.push_back(alert);
        }
    }

    async fn tidy_outbox(&mut self) {
        if self.alerting.has_webhook() {
            let now = clock::now();
            for alert in self
                .state
                .drop_superseded(|it| now.duration_since(it.at) > SUPERSEDED_AFTER)
            {
                Delivery::Dropped.count(1);
                self.note_delivery(alert, alerts::Delivery::Dropped).await;
            }
        } else {
            // Keep only what is open, for a webhook that is added later.
            self.state.drop_superseded(|_| true);
            self.state.outbox.retain(|it| it.status == Status::Open);
        }
    }

    /// Notes in the alert's incident what became of the alert. An incident that has ended is
    /// already in the data folder by the time its last alert is sent.
    async fn note_delivery(&mut self, alert: Alert, delivery: alerts::Delivery) {
        let Some(id) = alert.incident.clone() else {
            return;
        };
        if self.state.alerts.note_delivery(&alert, delivery) {
            return;
        }
        let amend = move |folder: &DataFolder| {
            let Some(mut incident) = store::incidents::incident(folder, &id)? else {
                return Ok(());
            };
            incident.note_delivery(&alert, delivery);
            store::incidents::file_incident(folder, &incident)
        };
        // If the folder fails, the record goes on saying that the alert is not delivered yet.
        if self.store.with(amend).await.is_ok() {
            self.alerting.publisher.announce_change();
        }
    }

    /// Reads the state that the last run stored. Until that has worked, nothing is saved over it.
    async fn restore(&mut self) {
        if self.has_read_store || self.is_store_foreign {
            return;
        }
        let State { alerts, mut outbox } = match self.store.with(DataFolder::alerts).await {
            Ok(stored) => stored,
            Err(store::Error::Entry(_)) => State::default(),
            Err(_) => return,
        };
        self.state.alerts.restore(alerts, self.last_read);
        // The alerts that this run stored itself are still in its outbox, or have been sent.
        outbox.retain(|stored| !self.saved.outbox.contains(stored));
        outbox.append(&mut self.state.outbox);
        self.state.outbox = outbox;
        self.has_read_store = true;
        self.stepped_report = Weak::new();
    }

    /// Returns false if the alert stays in the outbox, to be sent again.
    async fn deliver_oldest(&mut self) -> bool {
        let Some(alert) = self.state.outbox.front() else {
            return true;
        };
        let outcome = match self.alerting.send(alert).await {
            Ok(()) => Delivery::Delivered,
            Err(failure) if failure.is_final => {
                tracing::error!(
                    "The alert on {:?} is dropped: {}.",
                    alert.finding,
                    failure.why
                );
                Delivery::Dropped
            }
            Err(failure) => {
                tracing::warn!(
                    "The alert on {:?} will be sent again: {}.",
                    alert.finding,
                    failure.why
                );
                Delivery::Failed
            }
        };
        outcome.count(1);
        let delivery = match outcome {
            Delivery::Delivered => alerts::Delivery::Delivered,
            Delivery::Dropped => alerts::Delivery::Dropped,
            Delivery::Failed => return false,
        };
        if let Some(alert) = self.state.outbox.pop_front() {
            self.note_delivery(alert, delivery).await;
        }
        self.save().await;
        true
    }

    /// Stores the state and the incidents that have changed, and shows them to requests.
    async fn save(&mut self) {
        telemetry::UNDELIVERED.set(if self.alerting.has_webhook() {
            self.state.outbox.len() as i64
        } else {
            0
        });
        if self.has_read_store && self.state != self.saved {
            self.write_to_store().await;
        }
        self.alerting.set_incidents(self.state.alerts.incidents());
    }

    async fn write_to_store(&mut self) {
        let changed: Vec<_> = self
            .state
            .alerts
            .incidents()
            .filter(|it| self.saved.alerts.incidents().all(|saved| saved != *it))
            .cloned()
            .collect();
        let mut state = self.state.clone();
        state.alerts.ended.clear();
        let write = move |folder: &DataFolder| {
            if !folder.is_ready() {
                return Err(store::Error::Unread);
            }
            for incident in &changed {
                store::incidents::file_incident(folder, incident)?;
            }
            folder.save_alerts(&state)?;
            Ok(state)
        };
        if let Ok(saved) = self.store.with(write).await {
            self.state.alerts.ended.clear();
            self.saved = saved;
        }
    }
}

/// Why Nomad cannot be read. `None` while the report is fresh, and during a first read that has met
/// no error.
fn outage(latest: &Published) -> Option<&str> {
    if !latest.report.stale {
        return None;
    }
    match &latest.trouble {
        Some(trouble) => Some(&trouble.what),
        None if latest.observed_at.is_some() => Some("Nomad does not answer."),
        None => None,
    }
}
