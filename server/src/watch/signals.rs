//! The two ways in which the watcher learns that something changed, both cheap for Nomad: the event
//! stream, and blocking queries that ask only for a list's index.

use std::time::{Duration, Instant};

use domain::facts::Source;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::time::{sleep, timeout};

use crate::nomad::{AT_ONCE, Client, Error, list_path, wire};

/// Never `CSIVolume` or `*`: on Nomad 1.10.0 to 1.11.0, subscribing to them erases the volumes'
/// secrets.
const EVENTS: &str =
    "/v1/event/stream?namespace=*&topic=Allocation&topic=Evaluation&topic=Job&topic=Node";
/// Without an index, Nomad first replays its last hundred events. Given one beyond them all, it
/// starts at the last.
const FROM_NOW: u64 = 1 << 52;
const NAMESPACES: &str = "/v1/namespaces?prefix=";
const OPEN_TIMEOUT: Duration = Duration::from_secs(2);
/// Nomad sends an empty line on the event stream every 30 seconds.
const READ_TIMEOUT: Duration = Duration::from_secs(35);
const HEARTBEAT_WAIT: Duration = Duration::from_secs(5);
const LONG_WAIT: Duration = Duration::from_secs(120);

pub enum Signal {
    Events(wire::Events),
    /// The event stream ended, so events may have been missed.
    StreamEnded,
    /// A list had this index at that time.
    Index {
        source: Source,
        index: u64,
        at: Instant,
    },
}

pub type Signals = BoxStream<'static, Result<Signal, Error>>;

/// Subscribes to Nomad's events after that index, or else from now. `None` when Nomad, or a proxy in
/// front of it, does not give the stream.
pub async fn events(nomad: &Client, after: Option<u64>) -> Option<Signals> {
    let namespaces_index = nomad.wait_for_change(NAMESPACES, 0, AT_ONCE).await.ok()?;
    let index = after.map_or(FROM_NOW, |index| index.saturating_add(1));
    let path = format!("{EVENTS}&index={index}");
    let Ok(Ok(lines)) = timeout(OPEN_TIMEOUT, nomad.lines(&path)).await else {
        return None;
    };
    let events = stream::unfold(lines.boxed(), async |mut lines| {
        let Ok(Some(Ok(line))) = timeout(READ_TIMEOUT, lines.next()).await else {
            return None;
        };
        let json = if line.is_empty() { "{}" } else { &line };
        Some((Signal::Events(serde_json::from_str(json).ok()?), lines))
    });
    // Nomad expands `namespace=*` when the stream opens, and never reports on a namespace that is
    // made later. So the stream is ended when the namespaces change.
    let nomad = nomad.clone();
    let namespaces_changed = async move {
        nomad
            .wait_for_change(NAMESPACES, namespaces_index, LONG_WAIT)
            .await
    };
    let signals = events
        .take_until(namespaces_changed)
        .chain(stream::iter([Signal::StreamEnded]));
    Some(signals.map(Ok).boxed())
}

/// A list to follow with blocking queries.
#[derive(Clone, Copy)]
pub struct WatchedList {
    pub source: Source,
    /// The index that is known already.
    pub index: u64,
    /// The heartbeat's query also returns at once, and then every five seconds. Its answers are the
    /// proof that the report is still fresh.
    pub is_heartbeat: bool,
    /// The least time between two of its signals.
    pub pause: Duration,
}

/// Signals a list's index whenever it moves.
pub fn index(nomad: Client, list: WatchedList) -> Signals {
    let (first_wait, later_wait) = if list.is_heartbeat {
        (AT_ONCE, HEARTBEAT_WAIT)
    } else {
        (LONG_WAIT, LONG_WAIT)
    };
    let source = list.source;
    let query = move |(known, wait)| {
        let nomad = nomad.clone();
        async move {
            let index = nomad
                .wait_for_change(list_path(source), known, wait)
                .await?;
            let signal = Signal::Index {
                source,
                index,
                at: Instant::now(),
            };
            // It also pauses when nothing moved, in case a proxy answers without blocking.
            sleep(list.pause).await;
            Ok::<_, Error>(Some((signal, (index, later_wait))))
        }
    };
    stream::try_unfold((list.index, first_wait), query)
        .into_stream()
        .boxed()
}
