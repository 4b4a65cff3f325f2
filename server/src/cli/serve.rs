use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use domain::snapshot::Snapshot;
use jiff::SignedDuration;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

use super::source::{self, Grace, Source};
use crate::actions::{Actions, Backend};
use crate::auth::{Auth, Sessions};
use crate::http::{self, Hosts, Limited, Site};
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
    /// Use the data folder although none of the servers and nodes that it knows is left
    #[arg(long, env = "CSIWATCH_ADOPT_DATA_DIR", value_parser = clap::builder::BoolishValueParser::new())]
    adopt_data_dir: bool,
    /// With ACLs on, serve /status without sign-in
    #[arg(long, env = "CSIWATCH_PUBLIC_STATUS", value_parser = clap::builder::BoolishValueParser::new())]
    public_status: bool,
    /// With ACLs off, allow actions although --listen or --public-url lets other machines reach csiwatch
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
    /// The path prefix behind a proxy [default: the path of --public-url]
    #[arg(long, env = "CSIWATCH_BASE_PATH", value_name = "PATH")]
    base_path: Option<String>,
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
        let mut keeper = store.map(|store| Keeper::new(store, watcher.publisher.clone()));
        let keep = async {
            loop {
                keeper.iter_mut().for_each(Keeper::keep);
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            served = serve(listener, site, link) => served?,
            () = keep => {}
            // Serving on without a watcher would show an old view as fresh.
            _ = tokio::spawn(watcher.run()) => bail!("the watcher stopped"),
        }
        keeper.iter_mut().for_each(Keeper::keep);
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

    fn base_path(&self) -> anyhow::Result<String> {
        let path = self.base_path.as_deref().or(self.public_url.as_ref().map(Url::path)).unwrap_or_default();
        let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.~".contains(c));
        ensure!(is_plain, "the base path {path:?} may hold only letters, digits and / - _ . ~");
        Ok(path.split('/').filter(|segment| !segment.is_empty()).flat_map(|segment| ["/", segment]).collect())
    }

    /// As it is for a recording.
    fn site(&self, publisher: Arc<Publisher>, actions: Arc<Actions>, hosts: Hosts) -> anyhow::Result<Site> {
        let (base_path, frame_ancestors) = (self.base_path()?, self.frame_ancestors.clone());
        Ok(Site {
            source: app::Source::Recording,
            store: None,
            auth: None,
            public_status: false,
            base_path,
            frame_ancestors,
            publisher,
            actions,
            hosts,
        })
    }

    async fn show_recording(self, snapshot: Snapshot, grace: SignedDuration) -> anyhow::Result<ExitCode> {
        let (listener, hosts) = self.bind().await?;
        let publisher = Arc::new(Publisher::of_recording(snapshot, grace));
        let actions = Actions::new(Backend::Recording(publisher.clone()));
        serve(listener, self.site(publisher, actions, hosts)?, None).await.map(|()| ExitCode::SUCCESS)
    }
}

/// Until SIGINT or SIGTERM. `link` is the route that the start-up line points at.
async fn serve(listener: TcpListener, site: Site, link: Option<String>) -> anyhow::Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let _ = any_spawner::Executor::init_tokio();
    println!("csiwatch is at http://{}{}{}", listener.local_addr()?, site.base_path, link.unwrap_or_default());
    let service = http::router(Arc::new(site)).into_make_service_with_connect_info::<SocketAddr>();
    let listener = axum::serve::ListenerExt::tap_io(Limited::new(listener), |connection| {
        drop(connection.stream.set_nodelay(true))
    });
    tokio::select! {
        served = axum::serve(listener, service) => served?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(())
}
