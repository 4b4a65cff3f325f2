//! How the watcher learns that something changed, at almost no cost to Nomad.

use std::time::{Duration, Instant};

use domain::facts::Source;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::time::{sleep, timeout};

use crate::nomad::{AT_ONCE, Client, Error, list_path, wire};

/// Never `CSIVolume` or `*`: on Nomad 1.10.0 to 1.11.0, subscribing to them erases the volumes' secrets.
const EVENTS: &str =
    "/v1/event/stream?namespace=*&topic=Allocation&topic=Evaluation&topic=Job&topic=Node";
/// Without an index, Nomad first replays its last hundred events. Given one beyond them all, it starts at the last.
const FROM_NOW: u64 = 1 << 52;
const NAMESPACES: &str = "/v1/namespaces?prefix=";
const OPENING: Duration = Duration::from_secs(2);
/// Nomad sends a heartbeat every 30 seconds.
const SILENCE: Duration = Duration::from_secs(35);
const PULSE: Duration = Duration::from_secs(5);
const LONG_WAIT: Duration = Duration::from_secs(120);

pub enum Signal {
    Events(wire::Events),
    /// The event stream ended, so events may have been missed.
    Cut,
    /// A list had this index at that time.
    Index {
        source: Source,
        index: u64,
        at: Instant,
    },
}

pub type Signals = BoxStream<'static, Result<Signal, Error>>;

/// `None` when Nomad, or a proxy in front of it, does not give the stream.
pub async fn events(nomad: &Client) -> Option<Signals> {
    let namespaces = nomad.wait_for_change(NAMESPACES, 0, AT_ONCE).await.ok()?;
    let lines = timeout(OPENING, nomad.lines(&format!("{EVENTS}&index={FROM_NOW}")))
        .await
        .ok()?
        .ok()?
        .boxed();
    let parsed = stream::unfold(lines, async |mut lines| {
        let line = timeout(SILENCE, lines.next()).await.ok()??.ok()?;
        Some((
            Signal::Events(serde_json::from_str(if line.is_empty() { "{}" } else { &line }).ok()?),
            lines,
        ))
    });
    // Nomad expands `namespace=*` when the stream opens, so it never reports on a namespace made later.
    let nomad = nomad.clone();
    let outgrown = async move {
        nomad
            .wait_for_change(NAMESPACES, namespaces, LONG_WAIT)
            .await
    };
    Some(
        parsed
            .take_until(outgrown)
            .chain(stream::iter([Signal::Cut]))
            .map(Ok)
            .boxed(),
    )
}

/// Reports a list's index whenever it moves, but no sooner than `rest` after the last time.
/// As the pulse it also reports at once, and then every five seconds, which is what keeps the view fresh.
pub fn index(nomad: Client, source: Source, known: u64, is_pulse: bool, rest: Duration) -> Signals {
    let first_wait = if is_pulse { AT_ONCE } else { LONG_WAIT };
    let wake = move |(known, wait)| {
        let nomad = nomad.clone();
        async move {
            let index = nomad
                .wait_for_change(list_path(source), known, wait)
                .await?;
            let at = Instant::now();
            // Also when nothing moved, in case a proxy answers without blocking.
            sleep(rest).await;
            Ok::<_, Error>(Some((
                Signal::Index { source, index, at },
                (index, if is_pulse { PULSE } else { LONG_WAIT }),
            )))
        }
    };
    stream::try_unfold((known, first_wait), wake)
        .into_stream()
        .boxed()
}
