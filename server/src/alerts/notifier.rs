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

use super::desk::Desk;
use crate::clock;
use crate::store::{self, DataFolder, Store};
use crate::telemetry::{self, Delivery};

const TICK: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(60);
/// After this long, a message is dropped if a later one says more of its incident.
const OUTDATED: SignedDuration = SignedDuration::from_hours(24);

/// Stored as one value, so that an alert is never marked as told without being queued.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub alerts: Alerts,
    outbox: VecDeque<Alert>,
}

pub struct Notifier {
    desk: Arc<Desk>,
    /// While it cannot be written, alerts still go out, and a restart repeats them.
    store: Store,
    is_store_foreign: bool,
    has_read_store: bool,
    state: State,
    saved: State,
    seen: Weak<Report>,
    /// When the run before this one last saw the cluster.
    last_look: Timestamp,
}

impl State {
    /// Returns those that it has dropped.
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
    pub fn new(desk: Arc<Desk>, store: Store, last_look: Option<Timestamp>) -> Self {
        let (has_read_store, state, saved, seen) = Default::default();
        Self {
            desk,
            store,
            is_store_foreign: false,
            has_read_store,
            state,
            saved,
            seen,
            last_look: last_look.unwrap_or_default(),
        }
    }

    pub async fn run(mut self) {
        let policy = ExponentialBuilder::new()
            .with_max_delay(LONGEST_DELAY)
            .with_jitter()
            .without_max_times();
        let (mut delays, mut retry_at) = (policy.build(), Instant::now());
        loop {
            self.recall().await;
            self.step();
            self.tidy_outbox().await;
            self.save().await;
            while self.desk.has_webhook()
                && retry_at <= Instant::now()
                && !self.state.outbox.is_empty()
            {
                if self.deliver_oldest().await {
                    delays = policy.build();
                } else {
                    retry_at = Instant::now() + delays.next().unwrap_or(LONGEST_DELAY);
                }
            }
            sleep(TICK).await;
        }
    }

    fn step(&mut self) {
        let (publisher, now) = (&self.desk.publisher, clock::now());
        let (latest, State { alerts, outbox }) = (publisher.latest(), &mut self.state);
        // What was told of another cluster must not be cleared by this one.
        let is_foreign = self.store.is_foreign();
        if std::mem::replace(&mut self.is_store_foreign, is_foreign) != is_foreign {
            (*alerts, self.has_read_store) = (Alerts::default(), false);
            // What is open in this cluster was told before, and is read back first.
            if !is_foreign {
                return;
            }
        }
        outbox.extend(self.desk.owed.lock().unwrap().drain(..));
        let report = &latest.report;
        let is_seen = std::mem::replace(&mut self.seen, Arc::downgrade(report)).ptr_eq(&self.seen);
        if !is_seen || report.stale || alerts.is_waiting(now) {
            let silence = latest.observed_at.map(|_| "Nomad does not answer.");
            let outage = latest
                .trouble
                .as_ref()
                .map(|it| &*it.what)
                .or(silence)
                .filter(|_| report.stale);
            for alert in block_in_place(|| alerts.step(report, outage, now, publisher.grace)) {
                if self.desk.has_webhook() {
                    alerts.note_delivery(&alert, alerts::Delivery::Waiting);
                }
                outbox.push_back(alert);
            }
        }
    }

    async fn tidy_outbox(&mut self) {
        if self.desk.has_webhook() {
            let now = clock::now();
            for alert in self
                .state
                .drop_superseded(|it| now.duration_since(it.at) > OUTDATED)
            {
                Delivery::Dropped.count(1);
                self.note_delivery(alert, alerts::Delivery::Dropped).await;
            }
        } else {
            // A webhook that is added later is told what is open then.
            self.state.drop_superseded(|_| true);
            self.state.outbox.retain(|it| it.status == Status::Open);
        }
    }

    /// The incident of a last message is filed before that message is sent.
    async fn note_delivery(&mut self, alert: Alert, delivery: alerts::Delivery) {
        let Some(id) = alert.incident.clone() else {
            return;
        };
        if self.state.alerts.note_delivery(&alert, delivery) {
            return;
        }
        let amend = move |folder: &DataFolder| {
            let Some(mut incident) = folder.incident(&id)? else {
                return Ok(());
            };
            incident.note_delivery(&alert, delivery);
            folder.file_incident(&incident)
        };
        // Should the folder fail, the record goes on saying that the message is not known to be delivered.
        if self.store.with(amend).await.is_ok() {
            self.desk.publisher.announce_change();
        }
    }

    /// Until that has worked, nothing is saved over it.
    async fn recall(&mut self) {
        if self.has_read_store || self.is_store_foreign {
            return;
        }
        let State { alerts, mut outbox } = match self.store.with(DataFolder::alerts).await {
            Ok(stored) => stored,
            Err(store::Error::Entry(_)) => State::default(),
            Err(_) => return,
        };
        self.state.alerts.recall(alerts, self.last_look);
        outbox.retain(|stored| !self.saved.outbox.contains(stored));
        outbox.append(&mut self.state.outbox);
        (self.state.outbox, self.has_read_store, self.seen) = (outbox, true, Weak::new());
    }

    /// Returns whether it has left the outbox.
    async fn deliver_oldest(&mut self) -> bool {
        let Some(alert) = self.state.outbox.front() else {
            return true;
        };
        let outcome = match self.desk.send(alert).await {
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

    async fn save(&mut self) {
        telemetry::UNDELIVERED.set(if self.desk.has_webhook() {
            self.state.outbox.len() as i64
        } else {
            0
        });
        if self.has_read_store && self.state != self.saved {
            let changed = self
                .state
                .alerts
                .incidents()
                .filter(|it| self.saved.alerts.incidents().all(|saved| saved != *it));
            let (changed, mut state): (Vec<_>, _) =
                (changed.cloned().collect(), self.state.clone());
            state.alerts.ended.clear();
            let write = move |folder: &DataFolder| {
                folder
                    .is_ready()
                    .then_some(())
                    .ok_or(store::Error::Unread)?;
                changed.iter().try_for_each(|it| folder.file_incident(it))?;
                folder.save_alerts(&state).map(|()| state)
            };
            if let Ok(saved) = self.store.with(write).await {
                self.state.alerts.ended.clear();
                self.saved = saved;
            }
        }
        self.desk.show(self.state.alerts.incidents());
    }
}
