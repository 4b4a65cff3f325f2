//! Reads the log that a finding points at, once for each failure. What it reads lives only as long as the finding.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use domain::Name;
use domain::Report;
use domain::diagnosis::{Log, LogSource};
use domain::view::{Excerpt, Excerpts, Stream};
use futures::future::try_join_all;
use strum::IntoEnumIterator;
use tokio::time::sleep;

use super::publisher::Publisher;
use crate::nomad::{Client, Error};

/// For a log that could not be read, and for the leader's, whose error can change while the release keeps failing.
const READ_AGAIN: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(500);

pub struct LogReader {
    nomad: Client,
    /// By the ID of the finding, with the time at which it is due again, if it ever is.
    read: BTreeMap<Name, (Excerpt, Option<Instant>)>,
}

impl LogReader {
    pub fn new(nomad: Client) -> Self {
        Self {
            nomad,
            read: BTreeMap::new(),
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

    pub async fn catch_up(&mut self, report: &Report) -> Excerpts {
        self.read.retain(|id, _| {
            report
                .findings
                .get(id)
                .is_some_and(|finding| finding.log.is_some())
        });
        let again = Some(Instant::now() + READ_AGAIN);
        let mut releases = Vec::new();
        for (id, source) in report
            .findings
            .iter()
            .filter_map(|finding| Some((&finding.id, finding.log.as_deref()?)))
        {
            let is_current = |(excerpt, due): &&(Excerpt, Option<Instant>)| {
                excerpt.source == *source && due.is_none_or(|due| Instant::now() < due)
            };
            if self.read.get(id).filter(is_current).is_some() {
                continue;
            }
            let read = match (&source.log, self.read.values().find(is_current)) {
                (_, Some(same)) => same.clone(),
                (Log::Task { name, .. }, None) => match self.of_task(source, name).await {
                    Ok(excerpt) => (excerpt, None),
                    Err(error) => (
                        unread(
                            source,
                            &error,
                            "read-logs, which `csiwatch policy --logs` gives",
                        ),
                        again,
                    ),
                },
                (Log::Leader { volume }, None) => {
                    releases.push((id, source, volume));
                    continue;
                }
            };
            self.read.insert(id.clone(), read);
        }
        if !releases.is_empty() {
            let heard = self
                .nomad
                .release_errors(
                    &releases
                        .iter()
                        .map(|(.., volume)| *volume)
                        .collect::<BTreeSet<_>>(),
                )
                .await;
            for (id, source, volume) in releases {
                let excerpt = match heard.as_ref().map(|errors| errors.get(volume)) {
                    Ok(Some(error)) => Excerpt::of_leader(source.clone(), error),
                    Ok(None) => Excerpt::unread(
                        source.clone(),
                        "it said nothing of this volume while csiwatch listened",
                    ),
                    Err(error) => unread(
                        source,
                        error,
                        "the agent policy read, which `csiwatch policy --leader-log` gives",
                    ),
                };
                self.read.insert(id.clone(), (excerpt, again));
            }
        }
        self.read
            .iter()
            .map(|(id, (excerpt, _))| (id.clone(), excerpt.clone()))
            .collect()
    }

    async fn of_task(&self, source: &LogSource, task: &str) -> Result<Excerpt, Error> {
        let tails = try_join_all(
            Stream::iter().map(|stream| self.nomad.log_tail(&source.allocation, task, stream)),
        )
        .await?;
        let (source, streams) = (
            source.clone(),
            Stream::iter().zip(tails).collect::<Vec<_>>(),
        );
        Ok(tokio::task::block_in_place(|| {
            Excerpt::of_task(source, &streams)
        }))
    }
}

fn unread(source: &LogSource, error: &Error, right: &'static str) -> Excerpt {
    let lacks = Error::Lacks(right);
    Excerpt::unread(
        source.clone(),
        &if error.is_forbidden() { &lacks } else { error }.to_string(),
    )
}
