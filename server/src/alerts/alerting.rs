//! The state of alerting that the notifier shares with request handlers: the open incidents, the
//! webhook, and whether it works.

use std::sync::{Arc, Mutex};

use domain::alerts::{Alert, Incident};
use domain::exact;
use jiff::Timestamp;

use super::webhook::{Failure, Webhook};
use crate::clock;
use crate::watch::Publisher;

pub struct Alerting {
    pub(super) publisher: Arc<Publisher>,
    pub(super) webhook: Option<Webhook>,
    /// Open incidents are served from memory, so that an alert's link works while the data folder
    /// does not.
    incidents: Mutex<Arc<[Incident]>>,
    /// While the webhook fails: the time of the first failure, and the reason for the latest.
    failure: Mutex<Option<(Timestamp, String)>>,
    /// The `cleared` messages of test alerts that could not be sent. The notifier moves them to its
    /// outbox and retries, so that no test alert stays open at the receiver.
    pub(super) to_queue: Mutex<Vec<Alert>>,
}

impl Alerting {
    pub fn new(
        publisher: Arc<Publisher>,
        webhook: Option<Webhook>,
        incidents: Vec<Incident>,
    ) -> Arc<Self> {
        Arc::new(Self {
            publisher,
            webhook,
            incidents: Mutex::new(incidents.into()),
            failure: Mutex::default(),
            to_queue: Mutex::default(),
        })
    }

    /// The incidents that are open or not stored yet. For a recording, all of its incidents.
    pub fn incidents(&self) -> Arc<[Incident]> {
        self.incidents.lock().unwrap().clone()
    }

    pub(super) fn set_incidents<'a>(&self, incidents: impl Iterator<Item = &'a Incident>) {
        let incidents: Vec<_> = incidents.collect();
        if !self.incidents().iter().eq(incidents.iter().copied()) {
            *self.incidents.lock().unwrap() = incidents.into_iter().cloned().collect();
            self.publisher.announce_change();
        }
    }

    pub fn has_webhook(&self) -> bool {
        self.webhook.is_some()
    }

    /// A sentence for the pages while the webhook fails.
    pub fn trouble(&self) -> Option<String> {
        let (since, why) = self.failure.lock().unwrap().clone()?;
        Some(format!(
            "No message has got through since {}: {why}",
            exact(since)
        ))
    }

    /// Sends a test alert and then its `cleared` message. Both skip the outbox, so that the caller
    /// learns the outcome. A task of its own sends them, in case the caller disconnects in between.
    pub async fn send_test(self: &Arc<Self>, by: &str) -> Result<(), String> {
        let this = self.clone();
        let [opened, cleared] = Alert::test(by, clock::now());
        let sending = tokio::spawn(async move {
            this.send(&opened).await.map_err(|failure| failure.why)?;
            if this.send(&cleared).await.is_err() {
                this.to_queue.lock().unwrap().push(cleared);
            }
            Ok(())
        });
        sending.await.map_err(|error| error.to_string())?
    }

    pub(super) async fn send(&self, alert: &Alert) -> Result<(), Failure> {
        let webhook = self.webhook.as_ref().ok_or(Failure {
            why: "there is no --webhook".into(),
            is_final: false,
        })?;
        let region = self.publisher.latest().report.facts.cluster.region.clone();
        let sent = webhook.send(alert, region.as_deref()).await;
        self.note_outcome(&sent);
        sent
    }

    /// Records whether the webhook works, and has open pages redrawn if that has changed.
    fn note_outcome(&self, sent: &Result<(), Failure>) {
        let mut failure = self.failure.lock().unwrap();
        let updated = match (sent, &*failure) {
            (Ok(()), _) => None,
            (Err(new), Some((since, _))) => Some((*since, new.why.clone())),
            (Err(new), None) => Some((clock::now(), new.why.clone())),
        };
        if *failure != updated {
            *failure = updated;
            self.publisher.announce_change();
        }
    }
}
