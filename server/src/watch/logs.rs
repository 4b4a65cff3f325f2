//! Reads the log that a finding points at, once for each failure. An excerpt is kept only for as
//! long as its finding.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use domain::diagnosis::{Log, LogSource};
use domain::view::{Excerpt, Excerpts, Stream};
use domain::{Key, Name, Report};
use futures::future::try_join_all;
use strum::IntoEnumIterator;
use tokio::time::sleep;

use super::publisher::Publisher;
use crate::nomad::{self, Client, Error};

/// A log that could not be read is tried again after this long. So is the leader's log, whose error
/// can change while the release keeps failing.
const READ_AGAIN: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(500);

const RIGHT_FOR_TASKS: &str = "read-logs, which `csiwatch policy --logs` gives";
const RIGHT_FOR_LEADER: &str = "the agent policy read, which `csiwatch policy --leader-log` gives";

pub struct LogReader {
    nomad: Client,
    /// By the ID of the finding.
    cache: BTreeMap<Name, Cached>,
}

#[derive(Clone)]
struct Cached {
    excerpt: Excerpt,
    expires_at: Option<Instant>,
}

impl Cached {
    fn expiring(excerpt: Excerpt) -> Self {
        Self {
            excerpt,
            expires_at: Some(Instant::now() + READ_AGAIN),
        }
    }

    fn is_valid_for(&self, source: &LogSource) -> bool {
        self.excerpt.source == *source && self.expires_at.is_none_or(|at| Instant::now() < at)
    }
}

impl LogReader {
    pub fn new(nomad: Client) -> Self {
        Self {
            nomad,
            cache: BTreeMap::new(),
        }
    }

    pub async fn run(mut self, publisher: Arc<Publisher>) {
        loop {
            let report = publisher.latest().report;
            if !report.stale {
                publisher.set_excerpts(self.catch_up(&report).await);
            }
            drop(report);
            sleep(PAUSE).await;
        }
    }

    /// Reads the logs that are not cached, and returns an excerpt for each finding that points at a
    /// log.
    pub async fn catch_up(&mut self, report: &Report) -> Excerpts {
        self.cache.retain(|id, _| {
            report
                .findings
                .get(id)
                .is_some_and(|finding| finding.log.is_some())
        });
        let mut from_leader = Vec::new();
        for finding in report.findings.iter() {
            let Some(source) = finding.log.as_deref() else {
                continue;
            };
            if self
                .cache
                .get(&finding.id)
                .is_some_and(|it| it.is_valid_for(source))
            {
                continue;
            }
            // Several findings can point at one log.
            if let Some(shared) = self.cache.values().find(|it| it.is_valid_for(source)) {
                self.cache.insert(finding.id.clone(), shared.clone());
                continue;
            }
            match &source.log {
                Log::Task { name, .. } => {
                    let read = self.read_task_log(source, name).await;
                    self.cache.insert(finding.id.clone(), read);
                }
                Log::Leader { volume } => from_leader.push((&finding.id, source, volume)),
            }
        }
        if !from_leader.is_empty() {
            self.read_leader_log(from_leader).await;
        }
        self.cache
            .iter()
            .map(|(id, it)| (id.clone(), it.excerpt.clone()))
            .collect()
    }

    async fn read_task_log(&self, source: &LogSource, task: &str) -> Cached {
        let tails =
            Stream::iter().map(|stream| self.nomad.log_tail(&source.allocation, task, stream));
        match try_join_all(tails).await {
            Ok(tails) => {
                let streams: Vec<_> = Stream::iter().zip(tails).collect();
                let excerpt =
                    tokio::task::block_in_place(|| Excerpt::of_task(source.clone(), &streams));
                Cached {
                    excerpt,
                    expires_at: None,
                }
            }
            Err(error) => Cached::expiring(unread(source, &error, RIGHT_FOR_TASKS)),
        }
    }

    /// Listens to the leader once for all of these findings, each given with its log and its
    /// volume.
    async fn read_leader_log(&mut self, findings: Vec<(&Name, &LogSource, &Key)>) {
        let volumes: BTreeSet<_> = findings.iter().map(|(.., volume)| *volume).collect();
        let errors = nomad::release_errors(&self.nomad, &volumes).await;
        for (id, source, volume) in findings {
            let excerpt = match errors.as_ref().map(|errors| errors.get(volume)) {
                Ok(Some(error)) => Excerpt::of_leader(source.clone(), error),
                Ok(None) => Excerpt::unread(
                    source.clone(),
                    "it said nothing of this volume while csiwatch listened",
                ),
                Err(error) => unread(source, error, RIGHT_FOR_LEADER),
            };
            self.cache.insert(id.clone(), Cached::expiring(excerpt));
        }
    }
}

/// An excerpt that says why the log could not be read. `right` is what the token lacks if Nomad
/// forbade it.
fn unread(source: &LogSource, error: &Error, right: &'static str) -> Excerpt {
    let why = if error.is_forbidden() {
        Error::Lacks(right).to_string()
    } else {
        error.to_string()
    };
    Excerpt::unread(source.clone(), &why)
}
