//! The task that turns reports into alerts, stores them in each webhook's queue, and delivers them.

use std::sync::{Arc, Weak};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use domain::Report;
use domain::alerts::{self, Alert, Alerts};
use domain::view::TeamAlert;
use jiff::{SignedDuration, Timestamp};
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::alerting::Alerting;
use super::alertmanager::{Feed, REPEAT_EVERY};
use super::message::Format;
use super::state::State;
use super::webhook::{Failure, Webhook};
use crate::clock;
use crate::store::{self, DataFolder, Store};
use crate::telemetry::{self, Delivery};
use crate::watch::Published;

const TICK: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY_BEFORE_JITTER: Duration = Duration::from_secs(60);
/// An alert that has waited this long is dropped if its queue has a later one about the same
/// incident.
const SUPERSEDED_AFTER: SignedDuration = SignedDuration::from_hours(24);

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
    /// One for each webhook, in their order.
    schedules: Vec<Schedule>,
    /// The posts that are under way. Each is a task, so that a receiver that hangs delays no other.
    posts: JoinSet<Post>,
}

/// When a webhook is posted to.
struct Schedule {
    is_posting: bool,
    retry_delays: ExponentialBackoff,
    retry_at: Instant,
    /// When its feed is due, if it is an Alertmanager.
    feed_at: Instant,
}

/// A post that has ended.
struct Post {
    webhook: usize,
    /// The alerts of the queue that it stood for.
    alerts: Vec<Alert>,
    made_at: Timestamp,
    sent: Result<(), Failure>,
}

fn retry_delays() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_max_delay(MAX_RETRY_DELAY_BEFORE_JITTER)
        .with_jitter()
        .without_max_times()
        .build()
}

impl Notifier {
    pub fn new(alerting: Arc<Alerting>, store: Store, last_read: Option<Timestamp>) -> Self {
        let schedule = |_| Schedule {
            is_posting: false,
            retry_delays: retry_delays(),
            retry_at: Instant::now(),
            feed_at: Instant::now(),
        };
        Self {
            state: State::new(alerting.webhooks.iter().map(Webhook::fingerprint)),
            schedules: (0..alerting.webhooks.len()).map(schedule).collect(),
            posts: JoinSet::new(),
            alerting,
            store,
            is_store_foreign: false,
            has_read_store: false,
            saved: State::default(),
            stepped_report: Weak::new(),
            last_read: last_read.unwrap_or_default(),
        }
    }

    pub async fn run(mut self) {
        loop {
            self.restore().await;
            self.step();
            self.tidy_queues().await;
            self.save().await;
            self.deliver_until(Instant::now() + TICK).await;
        }
    }

    /// Queues the alerts that the latest report makes due.
    fn step(&mut self) {
        let (latest, now) = (self.alerting.publisher.latest(), clock::now());
        let State { alerts, queues, .. } = &mut self.state;
        let is_foreign = self.store.is_foreign();
        if self.is_store_foreign != is_foreign {
            // The alerts of one cluster must not be cleared by the reports of another.
            self.is_store_foreign = is_foreign;
            *alerts = Alerts::default();
            for queue in queues.iter_mut() {
                queue.feed = Feed::default();
            }
            self.has_read_store = false;
            // The folder's own cluster is back. Its open alerts are restored first, so that they
            // are not raised again.
            if !is_foreign {
                return;
            }
        }
        for (webhook, alert) in self.alerting.to_queue.lock().unwrap().drain(..) {
            queues[webhook].waiting.push_back(alert);
        }

        let report = &latest.report;
        let is_new = !self.stepped_report.ptr_eq(&Arc::downgrade(report));
        if !is_new && !report.stale && !alerts.is_waiting(now) {
            return;
        }
        self.stepped_report = Arc::downgrade(report);
        let grace = self.alerting.publisher.grace;
        for alert in block_in_place(|| alerts.step(report, outage(&latest), now, grace)) {
            for queue in queues.iter_mut() {
                alerts.note_delivery(&alert, alerts::Delivery::Waiting);
                queue.waiting.push_back(alert.clone());
            }
        }
        block_in_place(|| self.update_feeds(report, now));
    }

    fn update_feeds(&mut self, report: &Report, now: Timestamp) {
        let State { alerts, queues, .. } = &mut self.state;
        let mut firing = None;
        for (webhook, queue) in queues.iter_mut().enumerate() {
            if self.alerting.webhooks[webhook].format != Format::Alertmanager {
                queue.feed = Feed::default();
                continue;
            }
            let region = report
                .facts
                .cluster
                .region
                .as_deref()
                .or(queue.feed.region());
            let firing = firing.get_or_insert_with(|| TeamAlert::all(alerts, report, region));
            if queue.feed.set_firing(firing, now) {
                self.schedules[webhook].feed_at = Instant::now();
            }
        }
    }

    async fn tidy_queues(&mut self) {
        let now = clock::now();
        let mut dropped = Vec::new();
        for queue in &mut self.state.queues {
            dropped
                .extend(queue.drop_superseded(|it| now.duration_since(it.at) > SUPERSEDED_AFTER));
        }
        for alert in dropped {
            Delivery::Dropped.count(1);
            self.note_dropped(alert).await;
        }
    }

    /// An alert is on record as dropped only when no webhook can still take it.
    async fn note_dropped(&mut self, alert: Alert) {
        if !self.state.is_queued(&alert) {
            self.note_delivery(alert, alerts::Delivery::Dropped).await;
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
        let stored: State = match self.store.with(DataFolder::alerts).await {
            Ok(stored) => stored,
            Err(store::Error::Entry(_)) => State::default(),
            Err(_) => return,
        };
        self.state.restore(stored, &self.saved, self.last_read);
        self.has_read_store = true;
        self.stepped_report = Weak::new();
    }

    /// Posts what is due until the deadline. A post that has not ended by then goes on.
    async fn deliver_until(&mut self, deadline: Instant) {
        while Instant::now() < deadline {
            for webhook in 0..self.schedules.len() {
                self.post_if_due(webhook);
            }
            match timeout_at(deadline, self.posts.join_next()).await {
                Ok(Some(post)) => self.finish(post.expect("a post does not panic")).await,
                _ => sleep_until(deadline).await,
            }
        }
    }

    fn post_if_due(&mut self, webhook: usize) {
        let (schedule, queue) = (&mut self.schedules[webhook], &self.state.queues[webhook]);
        let (now, made_at) = (Instant::now(), clock::now());
        if schedule.is_posting || now < schedule.retry_at {
            return;
        }
        let Webhook { format, site, .. } = &self.alerting.webhooks[webhook];
        let (body, alerts) = if *format == Format::Alertmanager {
            if queue.waiting.is_empty() && (queue.feed.is_empty() || now < schedule.feed_at) {
                return;
            }
            schedule.feed_at = now + REPEAT_EVERY;
            // The feed is the present state, so it stands for every alert that waits.
            (queue.feed.body(site, made_at), queue.waiting.clone().into())
        } else if let Some(oldest) = queue.waiting.front() {
            (self.alerting.message(webhook, oldest), vec![oldest.clone()])
        } else {
            return;
        };
        schedule.is_posting = true;
        let alerting = self.alerting.clone();
        self.posts.spawn(async move {
            let sent = alerting.post(webhook, &body).await;
            Post {
                webhook,
                alerts,
                made_at,
                sent,
            }
        });
    }

    /// Takes the post's alerts out of their queue, unless they are to be sent again.
    async fn finish(&mut self, post: Post) {
        let schedule = &mut self.schedules[post.webhook];
        let queue = &mut self.state.queues[post.webhook];
        schedule.is_posting = false;
        let what = match post.alerts.first() {
            Some(alert) => format!("The alert on {:?}", alert.finding),
            None => "The list of firing alerts".into(),
        };
        match &post.sent {
            Ok(()) => queue.feed.note_posted(post.made_at),
            Err(failure) if failure.is_final => {
                tracing::error!("{what} is dropped: {}.", failure.why)
            }
            Err(failure) => {
                tracing::warn!("{what} will be sent again: {}.", failure.why);
                Delivery::Failed.count(1);
                let delay = schedule
                    .retry_delays
                    .next()
                    .unwrap_or(MAX_RETRY_DELAY_BEFORE_JITTER);
                schedule.retry_at = Instant::now() + delay;
                schedule.feed_at = schedule.retry_at;
                return;
            }
        }
        schedule.retry_delays = retry_delays();
        queue.waiting.retain(|it| !post.alerts.contains(it));
        for alert in post.alerts {
            if post.sent.is_ok() {
                Delivery::Delivered.count(1);
                self.note_delivery(alert, alerts::Delivery::Delivered).await;
            } else {
                Delivery::Dropped.count(1);
                self.note_dropped(alert).await;
            }
        }
        self.save().await;
    }

    /// Stores the state and the incidents that have changed, and shows them to requests.
    async fn save(&mut self) {
        let waiting: usize = self.state.queues.iter().map(|it| it.waiting.len()).sum();
        telemetry::UNDELIVERED.set(waiting as i64);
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
