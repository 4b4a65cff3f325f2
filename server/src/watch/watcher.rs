use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use domain::facts::Source;
use domain::survey::Survey;
use domain::{Facts, Memory, Report};
use tokio::sync::Mutex;

use super::changes::Changes;
use super::mirror::{Mirror, Progress};
use super::publisher::Publisher;
use crate::nomad::{Client, Error};
use crate::store::{self, DataFolder, Owner, Store};

const MOST_REREADS: usize = 3;

pub struct Watcher {
    pub nomad: Client,
    pub publisher: Arc<Publisher>,
    pub(super) mirror: Mutex<Mirror>,
    pub(super) progress: Progress,
    /// Where the publisher's memory came from.
    store: Option<Store>,
    /// Another process hears the probes, and leaves their reports there.
    is_beside_server: bool,
    has_put_memory_aside: AtomicBool,
}

impl Watcher {
    pub fn new(nomad: Client, publisher: Publisher, store: Option<Store>) -> Self {
        let progress = Progress::default();
        let mirror = Mutex::new(Mirror::new(nomad.clone(), progress.clone()));
        let (publisher, has_put_memory_aside) = (Arc::new(publisher), false.into());
        Self {
            publisher,
            mirror,
            progress,
            nomad,
            store,
            is_beside_server: false,
            has_put_memory_aside,
        }
    }

    pub fn beside_server(self) -> Self {
        Self {
            is_beside_server: true,
            ..self
        }
    }

    /// Reads every list now. What guards and read-backs rely on comes from here.
    pub async fn read_afresh(&self) -> Result<Arc<Report>, Error> {
        let mut report = self.read(Changes::everything()).await?;
        // A first read can take so long that its start is stale by its end. The next one fetches only what has moved.
        for _ in 0..MOST_REREADS {
            if report.stale {
                report = self.read(Changes::everything()).await?;
            }
        }
        Ok(report)
    }

    pub(super) async fn read(&self, changes: Changes) -> Result<Arc<Report>, Error> {
        let mut mirror = self.mirror.lock().await;
        if self.publisher.latest().observed_at.is_some() {
            let refreshed = mirror.refresh(changes).await;
            return self
                .publish(self.facts_after(refreshed, &mirror).await?, &mirror)
                .await;
        }
        loop {
            let refreshed = mirror.read_on().await;
            let facts = self.facts_after(refreshed, &mirror).await?;
            if mirror.is_whole {
                return self.publish(facts, &mirror).await;
            }
            self.publisher.preview(Arc::unwrap_or_clone(facts));
        }
    }

    /// What the first read is at.
    pub fn progress(&self) -> String {
        self.progress.lock().unwrap().clone()
    }

    async fn facts_after(
        &self,
        refreshed: Result<(), Error>,
        mirror: &Mirror,
    ) -> Result<Arc<Facts>, Error> {
        self.publisher.note_acls(mirror.has_acls);
        refreshed?;
        let facts = Arc::new(mirror.facts());
        if let Some(store) = &self.store {
            let (facts, met) = (facts.clone(), mirror.meeting());
            let owner = store.with(move |folder| {
                let owner = folder.meet_cluster(met);
                // Tried again at each read, and a folder that cannot be written refuses every restore anyway.
                let _ = folder.mark_outdated_saves(&facts);
                owner
            });
            self.follow_owner(store, owner.await).await?;
        }
        Ok(facts)
    }

    /// What is remembered of one cluster must not be held against another, and is back when that cluster is.
    async fn follow_owner(&self, store: &Store, owner: Option<Owner>) -> Result<(), Error> {
        match (owner, self.has_put_memory_aside.load(Ordering::SeqCst)) {
            (Some(Owner::Another), false) => self
                .publisher
                .start_over(Memory::default(), Survey::default()),
            (Some(Owner::ThisCluster), true) => {
                let (memory, survey) = store
                    .with(|folder| Ok((folder.memory()?, folder.survey()?)))
                    .await
                    .map_err(unread)?;
                self.publisher.start_over(memory, survey);
            }
            _ => return Ok(()),
        }
        self.has_put_memory_aside
            .store(owner == Some(Owner::Another), Ordering::SeqCst);
        Ok(())
    }

    pub(super) async fn catch_up(
        &self,
        mut changes: Changes,
        confirmed: Option<Instant>,
    ) -> Result<(), Error> {
        let mut mirror = self.mirror.lock().await;
        if confirmed.is_some() && mirror.is_incomplete() {
            changes = Changes {
                announced: changes.announced,
                ..Changes::everything()
            };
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
            self.publish(mirror.facts().into(), &mirror).await?;
        }
        Ok(())
    }

    async fn publish(&self, facts: Arc<Facts>, mirror: &Mirror) -> Result<Arc<Report>, Error> {
        // Read after the facts: whoever freed a claim in them had vouched for its holder before.
        let vouched = match &self.store {
            Some(store) => store.with(DataFolder::vouchings).await.ok(),
            None => None,
        };
        if let Some(store) = self
            .store
            .as_ref()
            .filter(|store| self.is_beside_server && !store.is_foreign())
        {
            let hosts = store.with(DataFolder::hosts).await.map_err(unread)?;
            self.publisher.survey(|survey| {
                hosts
                    .into_iter()
                    .for_each(|(host, heard_at)| survey.recall(host, heard_at))
            });
        }
        Ok(self
            .publisher
            .publish(Arc::unwrap_or_clone(facts), mirror.confirmed_at, vouched))
    }

    pub(super) async fn indexes(&self) -> BTreeMap<Source, u64> {
        self.mirror.lock().await.indexes.clone()
    }
}

fn unread(error: store::Error) -> Error {
    Error::Folder(error.to_string())
}
