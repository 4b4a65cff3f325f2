use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, mpsc};

use anyhow::{Context, bail};
use domain::Key;
use futures::FutureExt;
use jiff::SignedDuration;
use secrecy::SecretString;

use super::probe::ProbeSecret;
use super::source::{self, Grace, Source};
use super::web::{self, Web};
use crate::actions::{Actions, Backend, Permit};
use crate::alerts::{Desk, Format, Notifier, Webhook};
use crate::auth::{Auth, Sessions};
use crate::http::Site;
use crate::probe::{Identities, Inbox};
use crate::recording;
use crate::store::{self, DataFolder, Store};
use crate::tasks::Essential;
use crate::watch::{self, Keeper, LogReader, Publisher, Watcher};

/// Made from a real Nomad by `end2end/record-demo`.
const DEMO: &[u8] = include_bytes!("../../demo.json");
const DEMO_LOGS: &[u8] = include_bytes!("../../demo-logs.json");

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
    /// Post to this URL when an incident opens, changes and clears
    #[arg(
        long,
        env = "CSIWATCH_WEBHOOK",
        hide_env_values = true,
        value_name = "URL"
    )]
    webhook: Option<SecretString>,
    /// The shape of the webhook's messages [default: slack for hooks.slack.com, and otherwise json]
    #[arg(long, env = "CSIWATCH_WEBHOOK_FORMAT", value_name = "FORMAT")]
    webhook_format: Option<Format>,
    /// Add metrics for each volume's use and I/O, which makes several series a volume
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

#[derive(clap::Args)]
pub struct Demo {
    #[command(flatten)]
    web: Web,
    #[command(flatten)]
    grace: Grace,
}

/// Elsewhere a bare number is seconds. Here it is meant as days, and would erase the history.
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

impl Demo {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (snapshot, logs) = (
            recording::read(DEMO, self.grace.period())?,
            serde_json::from_slice(DEMO_LOGS)?,
        );
        self.web
            .show_recording(snapshot, logs, &self.grace)
            .await
            .map(|()| ExitCode::SUCCESS)
    }
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let grace = self.source.grace.period();
        if let Some(path) = &self.source.from {
            return self
                .web
                .show_recording(
                    recording::open(path, grace)?,
                    Vec::new(),
                    &self.source.grace,
                )
                .await
                .map(|()| ExitCode::SUCCESS);
        }
        let nomad = self.source.connection.client()?;
        let (inbox, thresholds) = (
            Inbox::new(self.probe_secret.read()?),
            self.source.disks.thresholds()?,
        );
        let (listener, hosts) = self.web.bind().await?;
        let site_url = hosts.origin(&listener.local_addr()?.to_string()) + &self.web.base_path()?;
        let webhook = self
            .webhook
            .as_ref()
            .map(|url| Webhook::new(url, self.webhook_format, site_url))
            .transpose()?;
        let folder = self
            .data_dir
            .clone()
            .map_or_else(|| source::default_data_dir(&nomad), Ok)?;
        let store = self
            .open_store(&folder, listener.local_addr()?)
            .await
            .with_context(|| source::unusable(&folder))?;
        // Without the list of those who signed out, no earlier cookie may be trusted.
        let sign_ins = |folder: &DataFolder| folder.cookie_key().ok().zip(folder.signed_out().ok());
        let (memory, sign_ins) = store
            .with(move |folder| (folder.memory(), sign_ins(folder)))
            .await;
        let survey = store.with(DataFolder::survey).await;
        let trouble = memory.as_ref().err().or(survey.as_ref().err());
        let lacks_past = trouble
            .inspect(|error| tracing::warn!("Starting without memory: {error}"))
            .is_some();
        let memory = match memory {
            Ok(memory) => memory,
            Err(_) => store.with(DataFolder::stand_in_memory).await,
        };
        let mut survey = survey.unwrap_or_default();
        survey.thresholds = thresholds;
        // Without the secret the probes that had it were given up, and have not fallen silent.
        survey
            .hosts
            .retain(|_, host| inbox.secret().is_some() || host.probe_allocation.is_some());
        let watcher = Arc::new(Watcher::new(
            nomad,
            Publisher::new(memory, survey, grace),
            Some(store.clone()),
        ));
        let keeper = Keeper::new(
            store.clone().into_folder(),
            watcher.publisher.clone(),
            self.retention,
            lacks_past,
        );
        let exposed = !hosts.listens_on_loopback || hosts.public_url.is_some();
        let permit = match () {
            () if self.read_only => Permit::Never,
            () if exposed && !self.allow_actions => Permit::WithAcls,
            () => Permit::Always,
        };
        let mutes = if self.allow_mutes {
            Permit::Always
        } else {
            permit
        };
        let actions = Actions::new(Backend::Live {
            watcher: watcher.clone(),
            store: store.clone(),
            actions: permit,
            mutes,
            knows_only_nomad: false,
        });
        tracing::info!(
            "Watching Nomad at {}, with data in {}",
            watcher.nomad.address(),
            folder.display()
        );

        let (key, signed_out) =
            sign_ins.unwrap_or_else(|| (cookie::Key::generate(), Default::default()));
        let is_https = hosts
            .public_url
            .as_ref()
            .is_some_and(|url| url.scheme() == "https");
        let sessions = Sessions::new(
            key,
            signed_out,
            listener.local_addr()?.port(),
            &self.web.base_path()?,
            is_https,
        );
        let link = (!exposed && watcher.nomad.has_token())
            .then(|| format!("/sign-in?code={}", sessions.issue_link()));
        let desk = Desk::new(watcher.publisher.clone(), webhook, Vec::new());
        let site = Site {
            desk: desk.clone(),
            source: app::Source::Live {
                address: watcher.nomad.address(),
            },
            auth: Some(Auth::new(watcher.nomad.clone(), sessions)),
            store: Some(store.clone()),
            nomad: Some(watcher.nomad.clone()),
            public_status: self.public_status,
            volume_metrics: self.volume_metrics,
            inbox,
            identities: Some(Identities::new(
                watcher.nomad.clone(),
                self.probe_job.clone(),
            )),
            ..self.web.site(watcher.publisher.clone(), actions, hosts)?
        };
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
            watch::follow_providers(watcher.clone(), self.source.disks.provider_interval),
        );
        let interval = self.source.disks.provider_interval;
        essential.spawn(
            "finder of deleted disks",
            watch::follow_departures(watcher.clone(), store.clone(), interval),
        );
        // It is read before the keeper starts, which notes a new watch.
        let last_look = store
            .with(|folder| folder.last_watched_at())
            .await
            .unwrap_or_default();
        essential.spawn(
            "notifier",
            Notifier::new(desk, store.clone(), last_look).run(),
        );
        // The keeper, and the loop that follows Nomad, each stay on one thread. The allocator holds freed memory for
        // each thread, so on the pool they would leave the size of a report behind on every one.
        let (running, stop) = mpsc::channel();
        essential.spawn_blocking("keeper of the data folder", || keeper.run(stop));
        tokio::select! {
            served = tokio::spawn(web::serve(listener, site, link)) => served??,
            _ = AssertUnwindSafe(watcher.run()).catch_unwind() => bail!("the watcher stopped"),
            failure = essential.failure() => return Err(failure),
        }
        drop(running);
        essential.end().await;
        Ok(ExitCode::SUCCESS)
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
            store.with(DataFolder::adopt).await?;
        }
        Ok(store)
    }
}
