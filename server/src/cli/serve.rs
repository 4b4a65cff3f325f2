use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, mpsc};

use anyhow::{Context, bail};
use futures::FutureExt;
use jiff::SignedDuration;
use secrecy::SecretString;

use super::source::{self, Grace, Source};
use super::web::{self, Web};
use crate::actions::{Actions, Backend};
use crate::alerts::{Format, Notifier, Webhook};
use crate::auth::{Auth, Sessions};
use crate::http::Site;
use crate::recording;
use crate::store::{self, Store};
use crate::watch::{Keeper, Publisher, Watcher};

/// Made from a real Nomad by `end2end/record-demo`.
const DEMO: &[u8] = include_bytes!("../../demo.json");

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
    /// How long to keep history. The audit log and saved specs are kept for ever
    #[arg(long, env = "CSIWATCH_RETENTION", default_value = "30d", value_parser = domain::parse_duration, value_name = "DURATION")]
    retention: SignedDuration,
    /// Post to this URL when a root cause opens, and when it clears
    #[arg(long, env = "CSIWATCH_WEBHOOK", hide_env_values = true, value_name = "URL")]
    webhook: Option<SecretString>,
    /// The shape of the webhook's messages [default: slack for hooks.slack.com, and otherwise json]
    #[arg(long, env = "CSIWATCH_WEBHOOK_FORMAT", value_name = "FORMAT")]
    webhook_format: Option<Format>,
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

impl Demo {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let grace = self.grace.grace;
        self.web.show_recording(recording::read(DEMO, grace)?, grace).await.map(|()| ExitCode::SUCCESS)
    }
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let grace = self.source.grace.grace;
        if let Some(path) = &self.source.from {
            return self.web.show_recording(recording::open(path, grace)?, grace).await.map(|()| ExitCode::SUCCESS);
        }
        let nomad = self.source.connection.client()?;
        let (listener, hosts) = self.web.bind().await?;
        let site_url = hosts.origin(&listener.local_addr()?.to_string()) + &self.web.base_path()?;
        let webhook = self.webhook.as_ref().map(|url| Webhook::new(url, self.webhook_format, site_url)).transpose()?;
        let folder = self.data_dir.clone().map_or_else(|| source::default_data_dir(&nomad), Ok)?;
        let opened = self.open_store(&folder)?;
        let store = opened.clone().inspect_err(|why| tracing::warn!("Actions are off, because {why}.")).ok();
        let memory = store.iter().find_map(|store| {
            store.memory().inspect_err(|error| tracing::warn!("Starting without memory: {error}")).ok()
        });
        let watcher = Arc::new(Watcher::new(nomad, Publisher::new(memory.unwrap_or_default(), grace), store.clone()));
        let exposed = !hosts.listens_on_loopback || hosts.public_url.is_some();
        let actions = Actions::new(match opened {
            _ if self.read_only => Backend::Off("Actions are off, because csiwatch runs with --read-only.".into()),
            Err(why) => Backend::Off(format!("Actions are off, because {why}.")),
            Ok(store) => Backend::Live { watcher: watcher.clone(), store, needs_acls: exposed && !self.allow_actions },
        });
        tracing::info!("Watching Nomad at {}, with data in {}", watcher.nomad.address(), folder.display());

        let key = store.iter().find_map(|store| store.cookie_key().ok()).unwrap_or_else(cookie::Key::generate);
        let is_https = hosts.public_url.as_ref().is_some_and(|url| url.scheme() == "https");
        let sessions = Sessions::new(key, listener.local_addr()?.port(), &self.web.base_path()?, is_https);
        let link = (!exposed && watcher.nomad.has_token()).then(|| format!("/sign-in?code={}", sessions.issue_link()));
        let site = Site {
            source: app::Source::Live { address: watcher.nomad.address() },
            auth: Some(Auth::new(watcher.nomad.clone(), sessions)),
            store: store.clone(),
            public_status: self.public_status,
            ..self.web.site(watcher.publisher.clone(), actions, hosts)?
        };
        if let Some(webhook) = webhook {
            tokio::spawn(Notifier::new(webhook, watcher.publisher.clone(), store.clone()).run());
        }
        // The keeper, and the loop that follows Nomad, each stay on one thread. The allocator holds freed memory for
        // each thread, so on the pool they would leave the size of a report behind on every one.
        let (running, stop) = mpsc::channel();
        let keeper = store.map(|store| Keeper::new(store, watcher.publisher.clone(), self.retention));
        let keeper = keeper.map(|keeper| tokio::task::spawn_blocking(|| keeper.run(stop)));
        tokio::select! {
            served = tokio::spawn(web::serve(listener, site, link)) => served??,
            // Serving on without a watcher would show an old view as fresh.
            _ = AssertUnwindSafe(watcher.run()).catch_unwind() => bail!("the watcher stopped"),
        }
        drop(running);
        futures::future::try_join_all(keeper).await?;
        Ok(ExitCode::SUCCESS)
    }

    /// The inner error turns actions off. Only a database from a newer csiwatch stops the dashboard.
    fn open_store(&self, folder: &Path) -> anyhow::Result<Result<Arc<Store>, String>> {
        match Store::open(folder)
            .and_then(|store| if self.adopt_data_dir { store.adopt().map(|()| store) } else { Ok(store) })
        {
            Err(error @ store::Error::TooNew(_)) => Err(error).context(source::unusable(folder)),
            opened => {
                Ok(opened.map(Arc::new).map_err(|error| format!("csiwatch {}: {error}", source::unusable(folder))))
            }
        }
    }
}
