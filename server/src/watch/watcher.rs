//! The watcher keeps the mirror of Nomad current, and hands its facts to the publisher.
//!
//! It works in cycles of a minute: subscribe to events, read every list that has moved, and then
//! follow the signals. Starting afresh so often bounds the harm of a missed signal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use domain::survey::Survey;
use domain::{Facts, Memory, NodeId, Report, STALE_AFTER};
use futures::StreamExt;
use futures::stream::SelectAll;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::PollSender;

use super::changes::Changes;
use super::index_tracker::{IndexTracker, Update};
use super::mirror::{self, Mirror, Progress};
use super::publisher::Publisher;
use super::signals;
use crate::nomad::{Client, Error};
use crate::store::{self, Owner, Store};

const TICK: Duration = Duration::from_millis(250);
const CYCLE: Duration = Duration::from_secs(60);
/// Once in this many cycles, every list is read whether or not its index has moved.
const CYCLES_PER_FULL_READ: usize = 10;
const MAX_QUEUED_SIGNALS: usize = 4096;
const MAX_PAUSE: Duration = Duration::from_millis(150);
const MAX_REREADS: usize = 3;

pub struct Watcher {
    pub nomad: Client,
    pub publisher: Arc<Publisher>,
    /// False if the operator has turned off all questions to the storage providers.
    pub asks_providers: bool,
    mirror: Mutex<Mirror>,
    progress: Progress,
    /// The data folder that the publisher's memory came from.
    store: Option<Store>,
    /// A dashboard in another process receives the probes' reports, and leaves them in the data
    /// folder.
    is_beside_server: bool,
    /// The data folder is another cluster's, so the publisher runs without its memory.
    is_without_stored_memory: AtomicBool,
}

impl Watcher {
    pub fn new(nomad: Client, publisher: Publisher, store: Option<Store>) -> Self {
        let progress = Progress::default();
        Self {
            mirror: Mutex::new(Mirror::new(nomad.clone(), progress.clone())),
            nomad,
            publisher: Arc::new(publisher),
            asks_providers: true,
            progress,
            store,
            is_beside_server: false,
            is_without_stored_memory: AtomicBool::new(false),
        }
    }

    /// For a command: takes the probes' reports from the data folder at each read.
    pub fn beside_server(self) -> Self {
        Self {
            is_beside_server: true,
            ..self
        }
    }

    /// What the first read is reading now, in words.
    pub fn progress(&self) -> String {
        self.progress.lock().unwrap().clone()
    }

    /// Each node's values for those variables of constraints. It waits for a read that is under way.
    pub async fn node_attributes(
        &self,
        variables: &BTreeSet<&String>,
    ) -> Result<BTreeMap<NodeId, BTreeMap<String, String>>, Error> {
        let mirror = tokio::time::timeout(STALE_AFTER.unsigned_abs(), self.mirror.lock()).await;
        let mirror = mirror.map_err(|_| Error::Timeout)?;
        Ok(mirror::node_attributes(&mirror, variables))
    }

    /// Follows Nomad, and never returns. The publisher's ticks come from a task of their own, so a
    /// call that hangs cannot keep an old report looking fresh.
    pub async fn run(self: Arc<Self>) {
        let (publisher, progress) = (self.publisher.clone(), self.progress.clone());
        let ticks = tokio::spawn(async move {
            loop {
                sleep(TICK).await;
                publisher.note_progress(&progress.lock().unwrap());
                publisher.tick();
            }
        });
        tokio::select! {
            () = self.follow() => {}
            _ = ticks => {}
        }
    }

    /// Runs one cycle after another, and backs off while they fail or end early.
    async fn follow(&self) {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .with_max_delay(Duration::from_secs(4))
            .with_jitter()
            .without_max_times();
        let mut delays = backoff.build();
        let mut had_all_events = false;
        let mut last_event = None;
        for number in 0.. {
            let began = Instant::now();
            let trusts_indexes = had_all_events && number % CYCLES_PER_FULL_READ != 0;
            let result = self.cycle(trusts_indexes, &mut last_event).await;
            had_all_events = matches!(result, Ok(true));
            if began.elapsed() > CYCLE / 2 {
                delays = backoff.build();
            }
            if let Err(error) = &result {
                self.publisher.report_trouble(&self.nomad, error);
            }
            if result.is_err() || began.elapsed() < CYCLE {
                sleep(delays.next().unwrap_or(CYCLE)).await;
            }
        }
    }

    /// Returns whether the event stream was open for the whole cycle. `last_event` is the index at
    /// which one cycle's stream hands over to the next, so that no event falls between the two.
    async fn cycle(
        &self,
        trusts_indexes: bool,
        last_event: &mut Option<u64>,
    ) -> Result<bool, Error> {
        if !trusts_indexes {
            *last_event = None;
        }
        let events = signals::events(&self.nomad, *last_event).await;
        let has_events = events.is_some();
        let changes = if trusts_indexes {
            mirror::moved_lists(&*self.mirror.lock().await).await
        } else {
            Changes::after_missed_events()
        };
        self.read(changes).await?;

        let mut tracker = IndexTracker::new(mirror::lists_to_follow(&*self.mirror.lock().await));
        let mut signals = SelectAll::new();
        for list in tracker.lists_to_watch(has_events) {
            signals.push(signals::index(self.nomad.clone(), list));
        }
        if let Some(events) = events {
            signals.push(events);
        }
        // A task of its own reads the signals, and ends when `reader` is dropped. If they were read
        // only between refreshes, events would queue up in the socket, and an index would seem to
        // move without them.
        let (sender, mut queue) = mpsc::channel(MAX_QUEUED_SIGNALS);
        let mut reader = JoinSet::new();
        reader.spawn(
            signals
                .take_until(sleep(CYCLE))
                .map(Ok)
                .forward(PollSender::new(sender)),
        );

        let mut batch = Vec::new();
        while queue.recv_many(&mut batch, MAX_QUEUED_SIGNALS).await > 0 {
            let Some(update) = tracker.apply(std::mem::take(&mut batch))? else {
                return Ok(false);
            };
            *last_event = tracker.last_event.or(*last_event);
            let began = Instant::now();
            self.catch_up(update).await?;
            // The first dynamic host volume or sticky job brings a list that the next cycle follows.
            let lists = mirror::lists_to_follow(&*self.mirror.lock().await);
            if lists
                .keys()
                .any(|it| it.is_optional() && !tracker.follows(*it))
            {
                return Ok(false);
            }
            // On a large and busy cluster, deriving would otherwise take a whole core.
            sleep(began.elapsed().min(MAX_PAUSE)).await;
        }
        Ok(has_events)
    }

    async fn catch_up(&self, update: Update) -> Result<(), Error> {
        let Update {
            mut changes,
            confirmed_at,
        } = update;
        let mut mirror = self.mirror.lock().await;
        // The heartbeat proves only that nothing has changed, so a failed read is made good before
        // it counts.
        if confirmed_at.is_some() && mirror.needs_retry() {
            changes = Changes {
                latest_event: changes.latest_event,
                // An event on a node moves no index, so reading the lists would not find it.
                nodes: changes.nodes,
                ..Changes::everything()
            };
        }
        let has_changes = changes != Changes::default();
        if has_changes {
            mirror::refresh(&mut mirror, changes).await?;
        }
        if let Some(at) = confirmed_at {
            mirror.confirm(at);
        }
        // The report that is out does not have these changes, so it must not be confirmed.
        if has_changes {
            self.publish(mirror::facts(&mirror), &mirror).await?;
        } else if let Some(at) = confirmed_at {
            self.publisher.confirm(at);
        }
        Ok(())
    }

    /// Reads every list now. The guards of an action, and the checks after its calls, rely on this.
    pub async fn read_afresh(&self) -> Result<Arc<Report>, Error> {
        let mut report = self.read(Changes::everything()).await?;
        // A first read can take so long that its start is stale by its end. The next one fetches
        // only what has moved.
        for _ in 0..MAX_REREADS {
            if report.stale {
                report = self.read(Changes::everything()).await?;
            }
        }
        Ok(report)
    }

    /// Reads those changes and publishes the result. The first read takes everything, in passes,
    /// and publishes a preview after each but the last.
    async fn read(&self, changes: Changes) -> Result<Arc<Report>, Error> {
        let mut mirror = self.mirror.lock().await;
        if self.publisher.latest().observed_at.is_some() {
            let refreshed = mirror::refresh(&mut mirror, changes).await;
            let facts = self.facts_after(refreshed, &mirror).await?;
            return self.publish(facts, &mirror).await;
        }
        loop {
            let refreshed = mirror::continue_first_read(&mut mirror).await;
            let facts = self.facts_after(refreshed, &mirror).await?;
            if mirror.is_whole {
                return self.publish(facts, &mirror).await;
            }
            self.publisher.preview(facts);
        }
    }

    /// The facts after a refresh, once the data folder has been checked against the cluster that
    /// they are of.
    async fn facts_after(
        &self,
        refreshed: Result<(), Error>,
        mirror: &Mirror,
    ) -> Result<Facts, Error> {
        // Even a refresh that fails can have learnt whether ACLs are on.
        self.publisher.note_acls(mirror.has_acls);
        refreshed?;
        let facts = Arc::new(mirror::facts(mirror));
        if let Some(store) = &self.store {
            let (facts, members) = (facts.clone(), mirror.cluster_members());
            let owner = store.with(move |folder| {
                let owner = store::ownership::observe_cluster(folder, members);
                // A failure does no harm: this is tried again at each read, and a folder that
                // cannot be written refuses every restore.
                let _ = store::volumes::mark_outdated_saves(folder, &facts);
                owner
            });
            self.switch_memory(store, owner.await).await?;
        }
        Ok(Arc::unwrap_or_clone(facts))
    }

    /// What is remembered of one cluster must not be applied to another. So the memory is put aside
    /// while the data folder is another cluster's, and loaded again when its own cluster is back.
    async fn switch_memory(&self, store: &Store, owner: Option<Owner>) -> Result<(), Error> {
        match (owner, self.is_without_stored_memory.load(Ordering::SeqCst)) {
            (Some(Owner::Another), false) => {
                self.publisher
                    .start_over(Memory::default(), Survey::default());
                self.is_without_stored_memory.store(true, Ordering::SeqCst);
            }
            (Some(Owner::ThisCluster), true) => {
                let (memory, survey) = store
                    .with(|folder| {
                        Ok((store::memory::load(folder)?, store::latest::survey(folder)?))
                    })
                    .await
                    .map_err(folder_error)?;
                self.publisher.start_over(memory, survey);
                self.is_without_stored_memory.store(false, Ordering::SeqCst);
            }
            _ => {}
        }
        Ok(())
    }

    async fn publish(&self, facts: Facts, mirror: &Mirror) -> Result<Arc<Report>, Error> {
        let mut vouched = None;
        if let Some(store) = &self.store {
            // An operator vouches for a holder before its claim is freed. So these are read after
            // the facts, or the facts could show the claim as freed with nobody vouching.
            vouched = store.with(store::vouched::load).await.ok();
            if self.is_beside_server && !store.is_foreign() {
                let hosts = store
                    .with(store::latest::hosts)
                    .await
                    .map_err(folder_error)?;
                self.publisher.survey(|survey| {
                    for (host, heard_at) in hosts {
                        survey.restore_probe_report(host, heard_at);
                    }
                });
            }
        }
        Ok(self.publisher.publish(facts, mirror.confirmed_at, vouched))
    }
}

fn folder_error(error: store::Error) -> Error {
    Error::Folder(error.to_string())
}
