//! One watcher reads Nomad and publishes an immutable report. Requests read the latest one, so a viewer
//! causes no call to Nomad.

mod changes;
mod follow;
mod keeper;
mod mirror;
mod publisher;
mod signals;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use changes::Changes;
use domain::Report;
use domain::facts::Source;
use jiff::Timestamp;
pub use keeper::Keeper;
use mirror::{Mirror, Progress};
pub use publisher::{Published, Publisher};
use tokio::sync::Mutex;

use crate::nomad::{Client, Error};
use crate::store::Store;

const TICK: Duration = Duration::from_millis(250);

pub struct Watcher {
    pub nomad: Client,
    pub publisher: Arc<Publisher>,
    mirror: Mutex<Mirror>,
    progress: Progress,
    /// Where the publisher's memory came from.
    store: Option<Arc<Store>>,
}

impl Watcher {
    pub fn new(nomad: Client, publisher: Publisher, store: Option<Arc<Store>>) -> Self {
        let progress = Progress::default();
        let mirror = Mutex::new(Mirror::new(nomad.clone(), progress.clone()));
        Self { publisher: Arc::new(publisher), mirror, progress, nomad, store }
    }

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

    /// Reads every list now. What guards and read-backs rely on comes from here.
    pub async fn read_afresh(&self) -> Result<Arc<Report>, Error> {
        self.read(Changes::everything()).await
    }

    async fn read(&self, changes: Changes) -> Result<Arc<Report>, Error> {
        let mut mirror = self.mirror.lock().await;
        let refreshed = mirror.refresh(changes).await;
        self.publisher.note_acls(mirror.has_acls);
        refreshed?;
        let facts = mirror.facts();
        if self
            .store
            .as_ref()
            .is_some_and(|store| store.meet_cluster(facts.cluster.region.as_deref(), mirror.member_ids()))
        {
            self.publisher.forget();
        }
        // Tried again at each read, and a folder that cannot be written refuses every restore anyway.
        let _ = self.store.as_ref().map(|store| store.mark_outdated_saves(&facts));
        Ok(self.publisher.publish(facts))
    }

    async fn catch_up(&self, mut changes: Changes, confirmed: Option<Timestamp>) -> Result<(), Error> {
        let mut mirror = self.mirror.lock().await;
        if confirmed.is_some() && mirror.is_incomplete() {
            changes = Changes::everything();
        }
        let changed = changes != Changes::default();
        if changed {
            mirror.refresh(changes).await?;
        }
        if let Some(at) = confirmed {
            mirror.confirm(at);
            self.publisher.confirm(at);
        }
        if changed {
            self.publisher.publish(mirror.facts());
        }
        Ok(())
    }

    async fn indexes(&self) -> BTreeMap<Source, u64> {
        self.mirror.lock().await.indexes.clone()
    }
}
