use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use domain::snapshot::Snapshot;
use jiff::SignedDuration;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

use super::source::{self, Grace, Source};
use crate::actions::{Actions, Backend};
use crate::http::{self, Hosts, Site};
use crate::store::{self, Store};
use crate::watch::{Keeper, Publisher, Watcher};

/// Made from a real Nomad by `end2end/record-demo`.
const DEMO: &str = include_str!("../../demo.json");

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    web: Web,
    /// Where to keep the audit log, saved specs and memory [default: a folder for this cluster in ~/.local/share/csiwatch]
    #[arg(long, env = "CSIWATCH_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// Turn actions off
    #[arg(long, env = "CSIWATCH_READ_ONLY", value_parser = clap::builder::BoolishValueParser::new())]
    read_only: bool,
    /// Allow actions although --listen or --public-url lets other machines reach csiwatch
    #[arg(long, env = "CSIWATCH_ALLOW_ACTIONS", value_parser = clap::builder::BoolishValueParser::new())]
    allow_actions: bool,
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

#[derive(clap::Args)]
struct Web {
    /// The address to listen on
    #[arg(long, env = "CSIWATCH_LISTEN", default_value = "127.0.0.1:4680", value_name = "HOST:PORT")]
    listen: String,
    /// The URL at which browsers reach csiwatch, when that is a host name
    #[arg(long, env = "CSIWATCH_PUBLIC_URL", value_name = "URL", value_parser = web_url)]
    public_url: Option<Url>,
    /// The origins that may frame /status, separated by spaces or commas
    #[arg(long, env = "CSIWATCH_FRAME_ANCESTORS", default_value = "*", value_name = "ORIGINS", value_parser = frame_ancestors)]
    frame_ancestors: String,
}

fn web_url(text: &str) -> Result<Url, String> {
    text.parse()
        .ok()
        .filter(|url: &Url| ["http", "https"].contains(&url.scheme()))
        .ok_or("expected a URL such as https://csi.example.com".into())
}

fn frame_ancestors(text: &str) -> Result<String, String> {
    let quoted = |source: &str| if ["self", "none"].contains(&source) { format!("'{source}'") } else { source.into() };
    let sources: Vec<_> = text.split([' ', ',']).filter(|source| !source.is_empty()).map(quoted).collect();
    let is_valid = !sources.is_empty() && sources.concat().chars().all(|c| c.is_ascii_graphic() && c != ';');
    is_valid
        .then(|| sources.join(" "))
        .ok_or("expected origins such as https://wiki.example.com, or self, none or *".into())
}

impl Demo {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.web.show_recording(Snapshot::parse(DEMO)?, self.grace.grace).await
    }
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let grace = self.source.grace.grace;
        if let Some(path) = &self.source.from {
            return self.web.show_recording(source::read_snapshot(path)?, grace).await;
        }
        let nomad = self.source.connection.client()?;
        let (listener, hosts) = self.web.bind().await?;
        let folder = self.data_dir.clone().map_or_else(|| source::default_data_dir(&nomad), Ok)?;
        let store = match Store::open(&folder) {
            Err(error @ store::Error::TooNew(_)) => return Err(error).context(source::unusable(&folder)),
            opened => opened.map(Arc::new).map_err(|error| format!("csiwatch {}: {error}", source::unusable(&folder))),
        };
        let memory = store.iter().find_map(|store| {
            store.memory().inspect_err(|error| tracing::warn!("Starting without memory: {error}")).ok()
        });
        let watcher = Arc::new(Watcher::new(nomad, Publisher::new(memory.unwrap_or_default(), grace)));
        let exposed = !hosts.listens_on_loopback || hosts.public_url.is_some();
        let actions = Actions::new(match &store {
            _ if self.read_only => Backend::Off("Actions are off, because csiwatch runs with --read-only.".into()),
            _ if exposed && !self.allow_actions => Backend::Off(
                "Actions are off, because other machines can reach csiwatch. --allow-actions lets all of them act."
                    .into(),
            ),
            Err(why) => Backend::Off(format!("Actions are off, because {why}.")),
            Ok(store) => Backend::Live { watcher: watcher.clone(), store: store.clone() },
        });
        tracing::info!("Watching Nomad at {}, with data in {}", watcher.nomad.address(), folder.display());
        actions.why_off().inspect(|why| tracing::warn!("{why}"));

        let (store, source) = (store.ok(), app::Source::Live { address: watcher.nomad.address() });
        let site = Site {
            publisher: watcher.publisher.clone(),
            frame_ancestors: self.web.frame_ancestors,
            store: store.clone(),
            source,
            actions,
            hosts,
        };
        let mut keeper = store.map(|store| Keeper::new(store, watcher.publisher.clone()));
        let keep = async {
            loop {
                keeper.iter_mut().for_each(Keeper::keep);
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            served = serve(listener, site) => served?,
            () = keep => {}
            // Serving on without a watcher would show an old view as fresh.
            _ = tokio::spawn(watcher.run()) => bail!("the watcher stopped"),
        }
        keeper.iter_mut().for_each(Keeper::keep);
        Ok(ExitCode::SUCCESS)
    }
}

impl Web {
    async fn bind(&self) -> anyhow::Result<(TcpListener, Hosts)> {
        tracing_subscriber::fmt().with_target(false).with_writer(std::io::stderr).init();
        let listener = TcpListener::bind(&self.listen)
            .await
            .with_context(|| format!("cannot listen on {}; give another --listen HOST:PORT", self.listen))?;
        let hosts = Hosts {
            listens_on_loopback: listener.local_addr()?.ip().is_loopback(),
            public_url: self.public_url.clone(),
        };
        Ok((listener, hosts))
    }

    async fn show_recording(self, snapshot: Snapshot, grace: SignedDuration) -> anyhow::Result<ExitCode> {
        let (listener, hosts) = self.bind().await?;
        let publisher = Arc::new(Publisher::of_recording(snapshot, grace));
        let actions = Actions::new(Backend::Recording(publisher.clone()));
        let site = Site {
            source: app::Source::Recording,
            store: None,
            frame_ancestors: self.frame_ancestors,
            publisher,
            actions,
            hosts,
        };
        serve(listener, site).await.map(|()| ExitCode::SUCCESS)
    }
}

/// Until SIGINT or SIGTERM.
async fn serve(listener: TcpListener, site: Site) -> anyhow::Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let _ = any_spawner::Executor::init_tokio();
    println!("csiwatch is at http://{}", listener.local_addr()?);
    let service = http::router(Arc::new(site)).into_make_service_with_connect_info::<SocketAddr>();
    let listener = axum::serve::ListenerExt::tap_io(listener, |connection| drop(connection.set_nodelay(true)));
    tokio::select! {
        served = axum::serve(listener, service) => served?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(())
}
