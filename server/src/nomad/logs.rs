//! Reads the logs of tasks and of Nomad's leader. Drivers log whole requests, secrets included, so
//! all text is masked before it leaves this file.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::Duration;

use domain::view::Stream;
use domain::{Key, Ref, redact};
use futures::TryStreamExt;
use serde::Deserialize;
use tokio::time::timeout;

use super::client::Client;
use super::error::Error;
use super::paths::log_path;

const TAIL_BYTES: usize = 64 << 10;
const TOO_LONG: &str = "[The last line is longer than 64 KiB. Its end cannot be masked, so read it with nomad alloc logs.]";
const LEADER_LOG: &str =
    "/v1/agent/monitor?server_id=leader&log_level=error&log_json=true&plain=true";
/// The leader tries to release a claim at least once a second, so this is long enough to hear it
/// fail.
const LISTEN_FOR: Duration = Duration::from_secs(4);

impl Client {
    /// The last 64 KiB of a task's log, masked.
    pub async fn log_tail(
        &self,
        allocation: &Ref,
        task: &str,
        stream: Stream,
    ) -> Result<String, Error> {
        let tail = self
            .text(&log_path(allocation, task, stream, TAIL_BYTES))
            .await?;
        let masked = tokio::task::spawn_blocking(move || mask_tail(&tail));
        Ok(masked.await.expect("masking does not panic"))
    }
}

fn mask_tail(tail: &str) -> String {
    if tail.len() < TAIL_BYTES {
        return redact::log(tail);
    }
    // The first line is cut. It may start in the middle of a secret, past the name by which that
    // would be masked, so it is dropped.
    match tail.split_once('\n') {
        Some((_, whole_lines)) if !whole_lines.trim().is_empty() => redact::log(whole_lines),
        _ => TOO_LONG.into(),
    }
}

/// The line that the leader logs when it cannot release a claim.
#[derive(Deserialize)]
struct ReleaseFailure {
    namespace: String,
    volume_id: String,
    error: String,
}

/// Listens to the leader's log until it has said why it cannot release each of these volumes, or
/// for a few seconds. Every other line is dropped.
pub async fn release_errors(
    nomad: &Client,
    volumes: &BTreeSet<&Key>,
) -> Result<BTreeMap<Key, String>, Error> {
    let mut errors = BTreeMap::new();
    let listen = async {
        let mut lines = pin!(nomad.lines(LEADER_LOG).await?);
        while let Some(line) = lines.try_next().await? {
            let Ok(failure) = serde_json::from_str::<ReleaseFailure>(&line) else {
                continue;
            };
            let volume = Key::new(failure.namespace, failure.volume_id);
            if volumes.contains(&volume) && !errors.contains_key(&volume) {
                let words: Vec<_> = failure.error.split_whitespace().collect();
                errors.insert(volume, redact::log(&words.join(" ")));
            }
            if errors.len() == volumes.len() {
                break;
            }
        }
        Ok(())
    };
    match timeout(LISTEN_FOR, listen).await {
        Ok(Err(error)) => Err(error),
        Ok(Ok(())) | Err(_) => Ok(errors),
    }
}
