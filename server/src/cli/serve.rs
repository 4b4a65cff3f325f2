//! `csiwatch serve`: starts the watcher, the background tasks and the web server.

use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, mpsc};

use anyhow::{Context, bail};
use domain::survey::{Survey, Thresholds};
use domain::{Key, Memory};
use futures::FutureExt;
use jiff::SignedDuration;

use super::probe::ProbeSecret;
use super::source::{self, Source};
use super::web::{self, Web};
use crate::actions::{Actions, Backend, Permit};
use crate::alerts::{Alerting, Notifier, WebhookFlags};
use crate::auth::{Auth, Sessions};
use crate::clock::{self, Clock};
use crate::http::{Hosts, Site};
use crate::probe::{Identities, Inbox};
use crate::store::{self, DataFolder, Store};
use crate::tasks::Essential;
use crate::watch::{self, FolderSync, LogReader, Publisher, Watcher};

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    web: Web,
    /// Where to keep the audit log, saved specs and history [default: a folder for this cluster in ~/.local/share/csiwatch]
    #[arg(long, env = "CSIWATCH_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// Turn actions off
    #[arg(long, env = "CSIWATCH_READ_ONLY", value_parser = clap::builder::BoolishValueParser::new())]
    read_only: bool,
    /// Use the data folder although none of the servers and nodes that it knows is left
    #[arg(long, env = "CSIWATCH_ADOPT_DATA_DIR", value_parser = clap::builder::BoolishValueParser::new())]
    adopt_data_dir: bool,
    /// With ACLs on, serve /status and the badges, to anyone
    #[arg(long, env = "CSIWATCH_PUBLIC_STATUS", value_parser = clap::builder::BoolishValueParser::new())]
    public_status: bool,
    /// With ACLs off, allow actions although --listen or --public-url lets other machines reach csiwatch
    #[arg(long, env = "CSIWATCH_ALLOW_ACTIONS", value_parser = clap::builder::BoolishValueParser::new())]
    allow_actions: bool,
    /// Allow mutes, notes and test messages where actions are off
    #[arg(long, env = "CSIWATCH_ALLOW_MUTES", value_parser = clap::builder::BoolishValueParser::new())]
    allow_mutes: bool,
    /// How long to keep history. The audit log, incidents, and the specs of the volumes that csiwatch deregistered, are kept for ever
    #[arg(long, env = "CSIWATCH_RETENTION", default_value = "30d", value_parser = retention, value_name = "DURATION")]
    retention: SignedDuration,
    #[command(flatten)]
    webhooks: WebhookFlags,
    /// Add metrics for each volume's use, I/O and snapshots, which makes several series a volume
    #[arg(long, env = "CSIWATCH_VOLUME_METRICS", value_parser = clap::builder::BoolishValueParser::new())]
    volume_metrics: bool,
    /// The job whose workload identities may report as probes, each for its own node
    #[arg(long, env = "CSIWATCH_PROBE_JOB", default_value = "default/csiwatch-probe", value_parser = job, value_name = "NAMESPACE/JOB")]
    probe_job: Key,
    #[command(flatten)]
    probe_secret: ProbeSecret,
    #[command(flatten)]
    source: Source,
}

/// In other durations a bare number means seconds. Here the operator would mean days, and taking it
/// as seconds would erase the history, so it is refused.
fn retention(text: &str) -> Result<SignedDuration, String> {
    match text.trim().parse::<u32>() {
        Ok(number @ 1..) => Err(format!("give it a unit, such as {number}d for days")),
        _ => Ok(domain::parse_duration(text)?),
    }
}

fn job(text: &str) -> Result<Key, &'static str> {
    match text.trim().split_once('/') {
        Some((namespace, id)) if !namespace.is_empty() && !id.is_empty() => {
            Ok(Key::new(namespace, id))
        }
        _ => Err("expected a namespace and a job, such as default/csiwatch-probe"),
    }
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match &self.source.from {
            Some(path) => {
                let grace = &self.source.grace;
                let snapshot = self.source.open_recording(path)?;
                self.web.show_recording(snapshot, Vec::new(), grace).await?;
            }
            None => self.serve_live().await?,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn serve_live(&self) -> anyhow::Result<()> {
        let clock = clock::global();
        let nomad = self.source.connection.client()?;
        let inbox = Inbox::new(self.probe_secret.read()?, clock.clone());
        let thresholds = self.source.disks.thresholds_over(Thresholds::default())?;
        let (listener, hosts) = self.web.bind().await?;
        let address = listener.local_addr()?;
        let site_url = hosts.origin(&address.to_string()) + &self.web.base_path()?;
        let webhooks = self.webhooks.webhooks(&site_url)?;
        let folder = match &self.data_dir {
            Some(folder) => folder.clone(),
            None => source::default_data_dir(&nomad)?,
        };
        let store = self
            .open_store(&folder, address)
            .await
            .with_context(|| source::unusable(&folder))?;

        let (memory, mut survey, lacks_past) = load_past(&store).await;
        survey.thresholds = thresholds;
        // If the secret has been taken away, the probes that used it were given up on purpose.
        // Forget them, so that they do not count as fallen silent.
        if inbox.secret().is_none() {
            survey
                .hosts
                .retain(|_, host| host.probe_allocation.is_some());
        }
        let publisher = Publisher::new(memory, survey, self.source.grace.period());
        let mut watcher = Watcher::new(nomad, publisher, Some(store.clone()));
        watcher.asks_providers = !self.source.disks.provider_interval.is_zero();
        let watcher = Arc::new(watcher);
        let folder_sync = FolderSync::new(
            store.clone().into_folder(),
            watcher.publisher.clone(),
            self.retention,
            lacks_past,
        );
        tracing::info!(
            "Watching Nomad at {}, with data in {}",
            watcher.nomad.address(),
            folder.display()
        );

        // Whether other machines can reach the dashboard.
        let is_exposed = !hosts.listens_on_loopback || hosts.public_url.is_some();
        let actions = self.actions(&watcher, &store, is_exposed);
        let sessions = self
            .sessions(&store, &clock, &hosts, address.port())
            .await?;
        let mut link = None;
        if !is_exposed && watcher.nomad.has_token() {
            link = Some(format!("/sign-in?code={}", sessions.issue_link()));
        }
        let alerts = Alerting::new(watcher.publisher.clone(), webhooks, Vec::new());
        let identities = Identities::new(watcher.nomad.clone(), self.probe_job.clone(), clock);
        let site = Site {
            alerts: alerts.clone(),
            source: app::Source::Live {
                address: watcher.nomad.address(),
            },
            auth: Some(Auth::new(watcher.nomad.clone(), sessions)),
            store: Some(store.clone()),
            nomad: Some(watcher.nomad.clone()),
            watcher: Some(watcher.clone()),
            public_status: self.public_status,
            volume_metrics: self.volume_metrics,
            inbox,
            identities: Some(identities),
            ..self.web.site(watcher.publisher.clone(), actions, hosts)?
        };

        let mut essential = self.spawn_readers(&watcher, &store);
        // Read this before the keeper starts, because the keeper records a new watch.
        let last_watched_at = store.with(store::history::last_watched_at).await;
        let notifier = Notifier::new(alerts, store, last_watched_at.unwrap_or_default());
        essential.spawn("notifier", notifier.run());
        // The keeper and the watcher each stay on one thread. The allocator holds freed memory for
        // each thread, so on tokio's pool they would leave a report's worth on every thread.
        let (keep_running, stop) = mpsc::channel();
        essential.spawn_blocking("keeper of the data folder", || folder_sync.run(stop));
        tokio::select! {
            served = tokio::spawn(web::serve(listener, site, link)) => served??,
            _ = AssertUnwindSafe(watcher.run()).catch_unwind() => bail!("the watcher stopped"),
            failure = essential.failure() => return Err(failure),
        }
        drop(keep_running);
        essential.end().await;
        Ok(())
    }

    fn actions(&self, watcher: &Arc<Watcher>, store: &Store, is_exposed: bool) -> Arc<Actions> {
        let permit = if self.read_only {
            Permit::Never
        } else if is_exposed && !self.allow_actions {
            Permit::WithAcls
        } else {
            Permit::Always
        };
        let mutes = if self.allow_mutes {
            Permit::Always
        } else {
            permit
        };
        Actions::new(Backend::Live {
            watcher: watcher.clone(),
            store: store.clone(),
            actions: permit,
            mutes,
            knows_only_nomad: false,
        })
    }

    async fn sessions(
        &self,
        store: &Store,
        clock: &Clock,
        hosts: &Hosts,
        port: u16,
    ) -> anyhow::Result<Sessions> {
        // The key is made second, so that it shows that the folder has had a working database.
        let read = |folder: &DataFolder| {
            let signed_out = store::sessions::signed_out(folder)?;
            Ok::<_, store::Error>((folder.cookie_key()?, signed_out))
        };
        let (key, signed_out) = match store.with(read).await {
            Ok(stored) => stored,
            // Without the list of sessions that were signed out, no earlier cookie may be trusted.
            // A new key makes them all unreadable.
            Err(_) => (cookie::Key::generate(), Default::default()),
        };
        let is_https = hosts
            .public_url
            .as_ref()
            .is_some_and(|url| url.scheme() == "https");
        let base_path = self.web.base_path()?;
        Ok(Sessions::new(
            key,
            clock.clone(),
            signed_out,
            port,
            &base_path,
            is_https,
        ))
    }

    /// Starts the tasks that read from Nomad what the watcher does not.
    fn spawn_readers(&self, watcher: &Arc<Watcher>, store: &Store) -> Essential {
        let interval = self.source.disks.provider_interval;
        let mut essential = Essential::default();
        essential.spawn(
            "reader of logs",
            LogReader::new(watcher.nomad.clone()).run(watcher.publisher.clone()),
        );
        essential.spawn(
            "reader of statistics",
            watch::follow_statistics(watcher.clone()),
        );
        essential.spawn(
            "reader of providers",
            watch::follow_providers(watcher.clone(), interval),
        );
        essential.spawn(
            "reader of volume snapshots",
            watch::follow_snapshots(watcher.clone(), store.clone(), interval),
        );
        essential.spawn(
            "finder of deleted disks",
            watch::follow_departures(watcher.clone(), store.clone(), interval),
        );
        essential
    }

    async fn open_store(&self, folder: &Path, address: SocketAddr) -> Result<Store, store::Error> {
        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let name = format!(
            "process {} on {host}, listening at {address}",
            std::process::id()
        );
        let store = Store::open(folder, |folder| DataFolder::serve(folder, name)).await?;
        if self.adopt_data_dir {
            store.with(store::ownership::adopt).await?;
        }
        Ok(store)
    }
}

/// Reads what the data folder remembers. The last value says that some of it could not be read, and
/// that csiwatch starts without it.
async fn load_past(store: &Store) -> (Memory, Survey, bool) {
    let memory = store.with(store::memory::load).await;
    let survey = store.with(store::latest::survey).await;
    let error = memory.as_ref().err().or(survey.as_ref().err());
    let lacks_past = error.is_some();
    if let Some(error) = error {
        tracing::warn!("Starting without memory: {error}");
    }
    let memory = match memory {
        Ok(memory) => memory,
        Err(_) => store.with(store::memory::fallback).await,
    };
    (memory, survey.unwrap_or_default(), lacks_past)
}
