//! The state of alerting that the notifier shares with request handlers: the open incidents, the
//! webhooks, and whether they work.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use domain::alerts::{Alert, Incident};
use domain::exact;
use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;

use super::webhook::{Failure, Webhook};
use crate::clock;
use crate::watch::Publisher;

pub struct Alerting {
    pub(super) publisher: Arc<Publisher>,
    /// Elsewhere a webhook is known by its position here.
    pub(super) webhooks: Vec<Webhook>,
    /// Open incidents are served from memory, so that an alert's link works while the data folder
    /// does not.
    incidents: Mutex<Arc<[Incident]>>,
    /// For each webhook that fails: the time of the first failure, and the reason for the latest.
    failures: Mutex<BTreeMap<usize, (Timestamp, String)>>,
    /// The `cleared` messages of test alerts that could not be sent. The notifier moves them to the
    /// webhook's queue and retries, so that no test alert stays open at the receiver.
    pub(super) to_queue: Mutex<Vec<(usize, Alert)>>,
}

impl Alerting {
    pub fn new(
        publisher: Arc<Publisher>,
        webhooks: Vec<Webhook>,
        incidents: Vec<Incident>,
    ) -> Arc<Self> {
        Arc::new(Self {
            publisher,
            webhooks,
            incidents: Mutex::new(incidents.into()),
            failures: Mutex::default(),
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
        !self.webhooks.is_empty()
    }

    pub(super) fn region(&self) -> Option<String> {
        self.publisher.latest().report.facts.cluster.region.clone()
    }

    /// A sentence for the pages about each webhook that fails.
    pub fn trouble(&self) -> Option<String> {
        let failures = self.failures.lock().unwrap();
        let sentences: Vec<_> = failures
            .values()
            .map(|(since, why)| {
                format!("No message has got through since {}: {why}", exact(*since))
            })
            .collect();
        (!sentences.is_empty()).then(|| sentences.join(". "))
    }

    /// Sends each webhook a test alert and then its `cleared` message. Both skip the queue, so that
    /// the caller learns the outcome. A task of its own sends them, in case the caller disconnects
    /// in between.
    pub async fn send_test(self: &Arc<Self>, by: &str) -> Result<(), String> {
        if !self.has_webhook() {
            return Err("there is no --webhook".into());
        }
        let this = self.clone();
        let alerts = Alert::test(by, clock::now());
        let sending = tokio::spawn(async move {
            let tests: Vec<_> = (0..this.webhooks.len())
                .map(|webhook| this.test(webhook, &alerts))
                .collect();
            join_all(tests).await
        });
        let outcomes = sending.await.map_err(|error| error.to_string())?;
        let reasons: Vec<_> = outcomes
            .into_iter()
            .filter_map(|it| Some(it.err()?.why))
            .collect();
        if reasons.is_empty() {
            Ok(())
        } else {
            Err(reasons.join("; "))
        }
    }

    async fn test(&self, webhook: usize, [opened, cleared]: &[Alert; 2]) -> Result<(), Failure> {
        self.post(webhook, &self.message(webhook, opened)).await?;
        if self
            .post(webhook, &self.message(webhook, cleared))
            .await
            .is_err()
        {
            self.to_queue
                .lock()
                .unwrap()
                .push((webhook, cleared.clone()));
        }
        Ok(())
    }

    pub(super) fn message(&self, webhook: usize, alert: &Alert) -> Value {
        let Webhook { format, site, .. } = &self.webhooks[webhook];
        format.message(alert, self.region().as_deref(), site)
    }

    pub(super) async fn post(&self, webhook: usize, body: &Value) -> Result<(), Failure> {
        let mut sent = self.webhooks[webhook].post(body).await;
        // Several webhooks can be on one host, and the rest of a URL is secret.
        if self.webhooks.len() > 1
            && let Err(failure) = &mut sent
        {
            failure.why = format!("webhook {} at {}", webhook + 1, failure.why);
        }
        self.note_outcome(webhook, &sent);
        sent
    }

    /// Records whether the webhook works, and has open pages redrawn if that has changed.
    fn note_outcome(&self, webhook: usize, sent: &Result<(), Failure>) {
        let mut failures = self.failures.lock().unwrap();
        let earlier = failures.remove(&webhook);
        if let Err(failure) = sent {
            let since = earlier
                .as_ref()
                .map_or_else(clock::now, |(since, _)| *since);
            failures.insert(webhook, (since, failure.why.clone()));
        }
        if failures.get(&webhook) != earlier.as_ref() {
            self.publisher.announce_change();
        }
    }
}
