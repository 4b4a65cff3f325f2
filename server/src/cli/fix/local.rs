//! Takes an action in this process, which shares the audit log and its locks with a server on the
//! same data folder.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use domain::facts::{Cluster, Source, Volume};
use domain::plans::{Intent, Run};
use domain::{Access, Memory};
use futures::FutureExt;
use jiff::SignedDuration;

use super::executor::{Executor, ListedVolume};
use crate::actions::{Actions, Actor, Backend, Confirmation, Permit, Refusal};
use crate::cli::progress;
use crate::cli::source::{self, FolderKnowledge};
use crate::nomad::{Client, Identity};
use crate::store::{self, DataFolder, Store};
use crate::tasks::Essential;
use crate::watch::{Publisher, Watcher};

pub struct Local {
    actions: Arc<Actions>,
    actor: Actor,
    watcher: Arc<Watcher>,
    store: Store,
    essential: Essential,
    is_watching: bool,
}

/// What the dashboard knew when it began a drain. The drain may stop the dashboard itself, and this
/// process then goes on with that.
pub struct Handover {
    pub memory: Memory,
    pub node_has_probe: bool,
}

impl Local {
    /// `handed_over` is what a dashboard knew when it began the action that this process is
    /// to finish.
    pub async fn open(
        nomad: Client,
        data_dir: Option<&Path>,
        grace: SignedDuration,
        handed_over: Option<Handover>,
    ) -> anyhow::Result<Self> {
        let path = match data_dir {
            Some(path) => path.to_owned(),
            None => source::default_data_dir(&nomad)?,
        };
        let store = Store::open(&path, DataFolder::open)
            .await
            .with_context(|| source::unusable(&path))?;
        let knowledge = FolderKnowledge::read(store.clone())
            .await
            .with_context(|| source::unusable(&path))?;
        let mut knows_only_nomad = !knowledge.has_live_dashboard(&nomad).await?;
        let (mut memory, survey) = (knowledge.memory, knowledge.survey);
        if let Some(handed_over) = handed_over {
            // A probe reports only to a dashboard, so what it sees from now on is lost.
            if !handed_over.node_has_probe {
                knows_only_nomad = false;
            }
            memory = handed_over.memory;
            let vouched = memory.vouched.clone();
            store
                .with(move |folder| store::vouched::add_all(folder, &vouched))
                .await?;
        }
        let publisher = Publisher::new(memory, survey, grace);
        let watcher = Arc::new(Watcher::new(nomad, publisher, Some(store.clone())).beside_server());
        let identity = watcher
            .nomad
            .identity()
            .await
            .map_err(|error| source::unreachable(&watcher.nomad, error))?;

        let backend = Backend::Live {
            watcher: watcher.clone(),
            store: store.clone(),
            actions: Permit::Always,
            mutes: Permit::Never,
            knows_only_nomad,
        };
        Ok(Self {
            actions: Actions::new(backend),
            actor: actor(identity),
            watcher,
            store,
            essential: Essential::default(),
            is_watching: false,
        })
    }
}

impl Executor for Local {
    async fn volumes(&mut self) -> anyhow::Result<Vec<ListedVolume>> {
        let read = progress::of_first_read(&self.watcher, self.watcher.read_afresh()).await;
        let report = read.map_err(|error| source::unreachable(&self.watcher.nomad, error))?;
        anyhow::ensure!(
            !report.facts.lacks(&[Source::Volumes]),
            "the list of volumes cannot be read"
        );
        let listed = |volume: &Arc<Volume>| ListedVolume {
            namespace: volume.spec.key.namespace.to_string(),
            id: volume.spec.key.id.to_string(),
            plugin: volume.spec.plugin.to_string(),
            external_id: volume.spec.external_id.clone(),
        };
        Ok(report.facts.volumes.values().map(listed).collect())
    }

    async fn plan(&mut self, intent: Intent) -> anyhow::Result<(Run, Cluster)> {
        let planning = self.actions.plan(intent, &self.actor);
        match progress::of_first_read(&self.watcher, planning).await {
            Ok(run) => {
                let report = self.watcher.publisher.latest().report;
                Ok((run, report.facts.cluster.clone()))
            }
            Err(Refusal::Nomad(error)) => Err(source::unreachable(&self.watcher.nomad, error)),
            Err(other) => Err(other.into()),
        }
    }

    async fn apply(&mut self, run: &Run, confirmation: Confirmation) -> anyhow::Result<()> {
        if !self.is_watching {
            self.essential.spawn("watcher", self.watcher.clone().run());
            self.is_watching = true;
        }
        self.actions
            .apply(&run.id, confirmation, &self.actor)
            .await?;
        Ok(())
    }

    async fn poll(&mut self, run: &Run) -> anyhow::Result<Option<Run>> {
        if let Some(failure) = self.essential.failure().now_or_never() {
            return Err(failure);
        }
        let id = run.id.clone();
        self.store.with(store::audit::mark_interrupted).await?;
        Ok(self
            .store
            .with(move |folder| store::audit::run(folder, &id))
            .await?)
    }

    async fn cancel(&mut self, run: &Run) -> bool {
        self.actions
            .cancel(run, Default::default(), &self.actor)
            .await
            .is_ok()
    }
}

/// The login name of whoever runs this command, also under `sudo`.
pub fn user_name() -> Option<String> {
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
        _ => (String::new(), None),
    };
    let name = format!(
        "{} in a terminal{token}",
        user_name().unwrap_or("an unnamed user".into())
    );
    // This process reads and writes with the same token, so its report has nothing that the token
    // may not read.
    Actor {
        name,
        accessor,
        nomad: None,
        access: Access::Everything,
    }
}
