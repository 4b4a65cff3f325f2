//! The loop that keeps the mirror current.
//!
//! It works in rounds of a minute: subscribe, read every list that has moved, then follow signals. Starting afresh so often
//! bounds the harm of any signal that was missed.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use futures::stream::select_all;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::PollSender;

use super::changes::Changes;
use super::round::Round;
use super::signals;
use super::watcher::Watcher;
use crate::nomad::{Client, Error};

const TICK: Duration = Duration::from_millis(250);
const ROUND: Duration = Duration::from_secs(60);
/// Every so many rounds, lists are read whether or not their index has moved.
const THOROUGH: usize = 10;
const MOST_SIGNALS: usize = 4096;
const MOST_PAUSE: Duration = Duration::from_millis(150);

impl Watcher {
    /// Never returns. The ticks go on whatever Nomad does, so a call that hangs cannot keep an old view looking fresh.
    pub async fn run(self: Arc<Self>) {
        let (publisher, progress) = (self.publisher.clone(), self.progress.clone());
        let ticks = tokio::spawn(async move {
            loop {
                tokio::time::sleep(TICK).await;
                publisher.note_progress(&progress.lock().unwrap());
                publisher.tick();
            }
        });
        tokio::select! {
            () = self.follow(&self.nomad) => {}
            _ = ticks => {}
        }
    }

    async fn follow(&self, nomad: &Client) {
        let policy = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .with_max_delay(Duration::from_secs(4));
        let policy = policy.with_jitter().without_max_times();
        let mut delays = policy.build();
        let mut was_unbroken = false;
        for number in 0.. {
            let began = tokio::time::Instant::now();
            let result = self
                .round(nomad, was_unbroken && number % THOROUGH != 0)
                .await;
            was_unbroken = matches!(result, Ok(true));
            if began.elapsed() > ROUND / 2 {
                delays = policy.build();
            }
            if let Err(error) = &result {
                self.publisher.report_trouble(nomad, error);
            }
            if result.is_err() || began.elapsed() < ROUND {
                sleep(delays.next().unwrap_or(ROUND)).await;
            }
        }
    }

    /// Returns whether the event stream ran through all of it.
    async fn round(&self, nomad: &Client, trusts_indexes: bool) -> Result<bool, Error> {
        let events = signals::events(nomad).await;
        let has_events = events.is_some();
        let changes = if trusts_indexes {
            self.mirror.lock().await.what_moved().await
        } else {
            Changes::unwatched()
        };
        self.read(changes).await?;
        let mut round = Round::new(self.indexes().await);
        let wakers = round
            .lists_to_watch(has_events)
            .map(|(source, index, is_pulse, rest)| {
                signals::index(nomad.clone(), source, index, is_pulse, rest)
            });
        let signals = select_all(wakers.collect::<Vec<_>>().into_iter().chain(events))
            .take_until(sleep(ROUND));
        // A task of its own reads them. Read only between refreshes, events would queue up in the socket, and the
        // index would seem to move without them.
        let (sender, mut queue) = mpsc::channel(MOST_SIGNALS);
        let mut reader = JoinSet::new();
        reader.spawn(signals.map(Ok).forward(PollSender::new(sender)));

        let mut batch = Vec::new();
        while queue.recv_many(&mut batch, MOST_SIGNALS).await > 0 {
            let Some((changes, confirmed)) = round.take_in(std::mem::take(&mut batch))? else {
                return Ok(false);
            };
            let began = tokio::time::Instant::now();
            self.catch_up(changes, confirmed).await?;
            // On a large and busy cluster, deriving would otherwise take a whole core.
            sleep(began.elapsed().min(MOST_PAUSE)).await;
        }
        Ok(has_events)
    }
}
