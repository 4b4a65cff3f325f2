//! Logs. Drivers log whole requests, so all that leaves here is masked.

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
/// The reaper tries at least once a second.
const LISTEN: Duration = Duration::from_secs(4);

#[derive(Deserialize)]
struct ReaperLine {
    namespace: String,
    volume_id: String,
    error: String,
}

impl Client {
    pub async fn log_tail(
        &self,
        allocation: &Ref,
        task: &str,
        stream: Stream,
    ) -> Result<String, Error> {
        let tail = self
            .text(&log_path(allocation, task, stream, TAIL_BYTES))
            .await?;
        let masked = tokio::task::spawn_blocking(move || {
            // A line that is cut may start in the middle of a secret, past the name that would mask it.
            if tail.len() < TAIL_BYTES {
                return redact::log(&tail);
            }
            match tail.split_once('\n') {
                Some((_, whole_lines)) if !whole_lines.trim().is_empty() => {
                    redact::log(whole_lines)
                }
                _ => TOO_LONG.into(),
            }
        });
        Ok(masked.await.expect("masking does not panic"))
    }

    /// Listens to the leader until it has said why it cannot release each of these. Every other line is dropped unread.
    pub async fn release_errors(
        &self,
        volumes: &BTreeSet<&Key>,
    ) -> Result<BTreeMap<Key, String>, Error> {
        let mut errors = BTreeMap::new();
        let listen = async {
            let mut lines = pin!(
                self.lines(
                    "/v1/agent/monitor?server_id=leader&log_level=error&log_json=true&plain=true"
                )
                .await?
            );
            while let Some(line) = lines.try_next().await? {
                let Ok(ReaperLine {
                    namespace,
                    volume_id,
                    error,
                }) = serde_json::from_str(&line)
                else {
                    continue;
                };
                let volume = Key::new(namespace, volume_id);
                if volumes.contains(&volume) {
                    errors.entry(volume).or_insert_with(|| {
                        redact::log(&error.split_whitespace().collect::<Vec<_>>().join(" "))
                    });
                }
                if errors.len() == volumes.len() {
                    break;
                }
            }
            Ok(())
        };
        timeout(LISTEN, listen)
            .await
            .unwrap_or(Ok(()))
            .map(|()| errors)
    }
}
