//! An action taken by this process. It shares the audit log and its locks with a server on the same data folder.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use domain::facts::Cluster;
use domain::plans::Run;
use domain::survey::Survey;
use domain::{Access, Memory};
use futures::FutureExt;
use jiff::SignedDuration;

use super::doer::Doer;
use crate::actions::{Actions, Actor, Backend, Confirmation, Order, Permit, Refusal};
use crate::cli::{progress, source};
use crate::nomad::{Client, Identity};
use crate::store::{self, DataFolder, Store};
use crate::tasks::Essential;
use crate::watch::{Publisher, Watcher};

pub struct Here {
    actions: Arc<Actions>,
    actor: Actor,
    watcher: Arc<Watcher>,
    store: Store,
    essential: Essential,
}

impl Here {
    /// `handed_over` is what a dashboard remembered when it began the action that this process is to finish.
    pub async fn open(
        nomad: Client,
        data_dir: Option<&Path>,
        grace: SignedDuration,
        handed_over: Option<Memory>,
    ) -> anyhow::Result<Self> {
        let (path, is_named) = (
            data_dir.map_or_else(|| source::default_data_dir(&nomad), |it| Ok(it.into()))?,
            data_dir.is_some(),
        );
        let store = Store::open(&path, DataFolder::open)
            .await
            .with_context(|| source::unusable(&path))?;
        let read = move |folder: &DataFolder| {
            let memory = folder.memory()?;
            Ok::<_, store::Error>((source::is_a_dashboards(folder, &memory, is_named)?, memory))
        };
        let (is_a_dashboards, stored) = store
            .with(read)
            .await
            .with_context(|| source::unusable(&path))?;
        let knows_only_nomad = !is_a_dashboards && handed_over.is_none();
        if let Some(memory) = &handed_over {
            let vouched = memory.vouched.clone();
            store
                .with(move |folder| folder.add_vouchings(&vouched))
                .await?;
        }
        let memory = handed_over.filter(Memory::is_a_servers).unwrap_or(stored);
        let publisher = Publisher::new(memory, Survey::default(), grace);
        let watcher = Arc::new(Watcher::new(nomad, publisher, Some(store.clone())).beside_server());
        let identity = watcher
            .nomad
            .identity()
            .await
            .map_err(|error| source::unreachable(&watcher.nomad, error))?;
        let (actions, mutes) = (Permit::Always, Permit::Never);
        let backend = Backend::Live {
            watcher: watcher.clone(),
            store: store.clone(),
            actions,
            mutes,
            knows_only_nomad,
        };
        Ok(Self {
            actions: Actions::new(backend),
            actor: actor(identity),
            watcher,
            store,
            essential: Essential::default(),
        })
    }
}

impl Doer for Here {
    async fn plan(&mut self, order: Order) -> anyhow::Result<(Run, Cluster)> {
        match progress::of_first_read(&self.watcher, self.actions.plan(order, &self.actor)).await {
            Ok(run) => Ok((
                run,
                self.watcher.publisher.latest().report.facts.cluster.clone(),
            )),
            Err(Refusal::Nomad(error)) => Err(source::unreachable(&self.watcher.nomad, error)),
            Err(other) => Err(other.into()),
        }
    }

    async fn apply(&mut self, run: &Run, confirmation: Confirmation) -> anyhow::Result<()> {
        self.essential.spawn("watcher", self.watcher.clone().run());
        Ok(self
            .actions
            .apply(&run.id, confirmation, &self.actor)
            .await
            .map(drop)?)
    }

    async fn follow(&mut self, run: &Run) -> anyhow::Result<Option<Run>> {
        if let Some(failure) = self.essential.failure().now_or_never() {
            return Err(failure);
        }
        let id = run.id.clone();
        Ok(self
            .store
            .with(move |folder| folder.mark_interrupted().and_then(|_| folder.run(&id)))
            .await?)
    }

    async fn cancel(&mut self, run: &Run) -> bool {
        self.actions
            .cancel(run, Default::default(), &self.actor)
            .await
            .is_ok()
    }
}

pub fn user() -> Option<String> {
    ["SUDO_USER", "USER", "LOGNAME"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok())
}

fn actor(identity: Identity) -> Actor {
    let (token, accessor) = match identity {
        Identity::Token { name, accessor, .. } => (
            format!(", with token {name:?} (accessor {accessor})"),
            Some(accessor),
        ),
        _ => Default::default(),
    };
    let name = format!(
        "{} in a terminal{token}",
        user().unwrap_or("an unnamed user".into())
    );
    // It reads and writes with the one token, so it sees nothing that the token could not.
    Actor {
        name,
        accessor,
        nomad: None,
        access: Access::Everything,
    }
}
