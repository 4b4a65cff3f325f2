//! What the notifier shares with requests.

use std::sync::{Arc, Mutex};

use domain::alerts::{Alert, Incident};
use domain::exact;
use jiff::Timestamp;

use super::webhook::{Failure, Webhook};
use crate::clock;
use crate::watch::Publisher;

pub struct Desk {
    pub(super) publisher: Arc<Publisher>,
    pub(super) webhook: Option<Webhook>,
    /// They are served from here, so that an alert's link works while the data folder does not.
    incidents: Mutex<Arc<[Incident]>>,
    /// Since when no message has got through, and why the last did not.
    failure: Mutex<Option<(Timestamp, String)>>,
    /// What the notifier is to queue.
    pub(super) owed: Mutex<Vec<Alert>>,
}

impl Desk {
    pub fn new(
        publisher: Arc<Publisher>,
        webhook: Option<Webhook>,
        incidents: Vec<Incident>,
    ) -> Arc<Self> {
        let (failure, owed) = Default::default();
        Arc::new(Self {
            publisher,
            webhook,
            incidents: Mutex::new(incidents.into()),
            failure,
            owed,
        })
    }

    /// Those that are open or not filed yet, or all of a recording's.
    pub fn incidents(&self) -> Arc<[Incident]> {
        self.incidents.lock().unwrap().clone()
    }

    pub(super) fn show<'a>(&self, incidents: impl Iterator<Item = &'a Incident>) {
        let incidents: Vec<_> = incidents.collect();
        if !self.incidents().iter().eq(incidents.iter().copied()) {
            *self.incidents.lock().unwrap() = incidents.into_iter().cloned().collect();
            self.publisher.announce_change();
        }
    }

    pub fn has_webhook(&self) -> bool {
        self.webhook.is_some()
    }

    pub fn trouble(&self) -> Option<String> {
        let (since, why) = self.failure.lock().unwrap().clone()?;
        Some(format!(
            "No message has got through since {}: {why}",
            exact(since)
        ))
    }

    /// It passes the queue, so that its sender learns what came of it. Its `cleared` follows even if they have left.
    pub async fn send_test(self: &Arc<Self>, by: &str) -> Result<(), String> {
        let (desk, [opened, cleared]) = (self.clone(), Alert::test(by, clock::now()));
        let sending = tokio::spawn(async move {
            desk.send(&opened).await.map_err(|failure| failure.why)?;
            if desk.send(&cleared).await.is_err() {
                desk.owed.lock().unwrap().push(cleared);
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
        let mut failure = self.failure.lock().unwrap();
        let since = failure
            .as_ref()
            .map_or_else(clock::now, |(since, _)| *since);
        let present = sent.as_ref().err().map(|it| (since, it.why.clone()));
        if std::mem::replace(&mut *failure, present) != *failure {
            self.publisher.announce_change();
        }
        sent
    }
}
