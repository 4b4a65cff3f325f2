//! The loop that keeps the mirror current.
//!
//! It works in rounds of a minute: subscribe, read every list that has moved, then follow signals. Starting afresh so often
//! bounds the harm of any signal that was missed.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use domain::facts::Source;
use futures::StreamExt;
use futures::stream::select_all;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::PollSender;

use super::Watcher;
use super::changes::Changes;
use super::signals::{self, Signal};
use crate::nomad::{Client, Error};

const ROUND: Duration = Duration::from_secs(60);
/// Every so many rounds, lists are read whether or not their index has moved.
const THOROUGH: usize = 10;
/// Lets a burst of changes arrive, so that it is read once.
const SHORT_REST: Duration = Duration::from_millis(100);
const MOST_SIGNALS: usize = 4096;
const MOST_PAUSE: Duration = Duration::from_millis(150);
const LONG_REST: Duration = Duration::from_secs(1);

impl Watcher {
    pub(super) async fn follow(&self, nomad: &Client) {
        let policy =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_delay(Duration::from_secs(4));
        let policy = policy.with_jitter().without_max_times();
        let mut delays = policy.build();
        let mut was_unbroken = false;
        for number in 0.. {
            let began = tokio::time::Instant::now();
            let result = self.round(nomad, was_unbroken && number % THOROUGH != 0).await;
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
        let changes = if trusts_indexes { self.mirror.lock().await.what_moved().await } else { Changes::unwatched() };
        self.read(changes).await?;
        let mut seen = self.indexes().await;
        // Of the lists that the token may read, one that is watched anyway, or else a quiet one.
        let pulse = [Source::Volumes, Source::Plugins].into_iter().find(|it| seen.contains_key(it));
        let pulse = pulse.or(seen.keys().next().copied());
        let wakers = seen.iter().filter_map(|(source, index)| {
            let rest = match source {
                Source::Volumes | Source::Plugins => SHORT_REST,
                // With events, this matters for what they miss, such as a deleted allocation.
                Source::Allocations => LONG_REST,
                _ if events.is_none() || pulse == Some(*source) => LONG_REST,
                _ => return None,
            };
            Some(signals::index(nomad.clone(), *source, *index, pulse == Some(*source), rest))
        });
        let signals = select_all(wakers.collect::<Vec<_>>().into_iter().chain(events)).take_until(sleep(ROUND));
        // A task of its own reads them. Read only between refreshes, events would queue up in the socket, and the
        // index would seem to move without them.
        let (sender, mut queue) = mpsc::channel(MOST_SIGNALS);
        let mut reader = JoinSet::new();
        reader.spawn(signals.map(Ok).forward(PollSender::new(sender)));

        let (mut batch, mut allocation_events) = (Vec::new(), 0);
        while queue.recv_many(&mut batch, MOST_SIGNALS).await > 0 {
            let (mut changes, mut confirmed) = (Changes::default(), None);
            // Events first, because they explain the indexes.
            batch.sort_by_key(|signal| !matches!(signal, Ok(Signal::Events(_))));
            for signal in batch.drain(..) {
                match signal? {
                    Signal::Cut => return Ok(false),
                    Signal::Events(events) => {
                        if events.events.iter().any(|event| event.topic == "Allocation") {
                            allocation_events = events.index;
                        }
                        events.events.into_iter().for_each(|event| changes.note(event));
                    }
                    Signal::Index { source, index, at } => {
                        // An index can also go backwards, after a restore.
                        let moved = seen.insert(source, index) != Some(index);
                        let explained = source == Source::Allocations && index <= allocation_events;
                        changes.lists.extend((moved && !explained).then_some(source));
                        if moved && !explained && source == Source::Allocations {
                            // A stream can stay open and report nothing, so its other topics are in doubt too.
                            changes.lists.extend([Source::Nodes, Source::Jobs, Source::Evaluations]);
                        }
                        confirmed = confirmed.or((pulse == Some(source)).then_some(at));
                    }
                }
            }
            let began = tokio::time::Instant::now();
            self.catch_up(changes, confirmed).await?;
            // On a large and busy cluster, deriving would otherwise take a whole core.
            sleep(began.elapsed().min(MOST_PAUSE)).await;
        }
        Ok(has_events)
    }
}
