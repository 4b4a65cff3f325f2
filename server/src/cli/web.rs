//! The flags and the start-up that `serve` and `demo` share.

use std::mem::take;
use std::sync::Arc;

use anyhow::{Context, ensure};
use domain::snapshot::Snapshot;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

use super::source::Grace;
use super::web_url::web_url;
use crate::actions::{Actions, Backend};
use crate::alerts::Alerting;
use crate::clock;
use crate::http::{self, Hosts, Site, listener};
use crate::probe::Inbox;
use crate::watch::{Publisher, RecordedLog};

#[derive(clap::Args)]
pub struct Web {
    /// The address to listen on
    #[arg(
        long,
        env = "CSIWATCH_LISTEN",
        default_value = "127.0.0.1:4680",
        value_name = "HOST:PORT"
    )]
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

/// Turns the flag into the source list of a content security policy.
fn frame_ancestors(text: &str) -> Result<String, String> {
    let mut sources = Vec::new();
    for source in text.split([' ', ',']) {
        match source {
            "" => {}
            "self" => sources.push("'self'"),
            "none" => sources.push("'none'"),
            other => sources.push(other),
        }
    }
    let is_safe = |c: char| c.is_ascii_graphic() && c != ';';
    if sources.is_empty() || !sources.concat().chars().all(is_safe) {
        return Err("expected origins such as https://wiki.example.com, or self, none or *".into());
    }
    // The dashboard frames the status page itself, for the preview on its embed page.
    if !sources
        .iter()
        .any(|it| matches!(*it, "*" | "'self'" | "'none'"))
    {
        sources.push("'self'");
    }
    Ok(sources.join(" "))
}

impl Web {
    /// Starts the log, and opens the listening socket.
    pub async fn bind(&self) -> anyhow::Result<(TcpListener, Hosts)> {
        tracing_subscriber::fmt()
            .with_target(false)
            .with_writer(std::io::stderr)
            .init();
        let listener = TcpListener::bind(&self.listen).await.with_context(|| {
            format!(
                "cannot listen on {}; give another --listen HOST:PORT",
                self.listen
            )
        })?;
        let hosts = Hosts {
            listens_on_loopback: listener.local_addr()?.ip().is_loopback(),
            public_url: self.public_url.clone(),
        };
        Ok((listener, hosts))
    }

    /// The path prefix, which is empty or starts with a slash, and never ends with one.
    pub fn base_path(&self) -> anyhow::Result<String> {
        let path = self
            .base_path
            .as_deref()
            .or(self.public_url.as_ref().map(Url::path))
            .unwrap_or_default();
        let is_plain = path
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "/-_.~".contains(c));
        ensure!(
            is_plain,
            "the base path {path:?} may hold only letters, digits and / - _ . ~"
        );
        Ok(path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .flat_map(|segment| ["/", segment])
            .collect())
    }

    /// A site that has no data folder and no Nomad, as for a recording. `serve` fills in the rest.
    pub fn site(
        &self,
        publisher: Arc<Publisher>,
        actions: Arc<Actions>,
        hosts: Hosts,
    ) -> anyhow::Result<Site> {
        Ok(Site {
            source: app::Source::Recording { logs: Vec::new() },
            store: None,
            recorded_history: Vec::new(),
            recorded_logs: Vec::new(),
            alerts: Alerting::new(publisher.clone(), Vec::new(), Vec::new()),
            auth: None,
            nomad: None,
            watcher: None,
            public_status: false,
            inbox: Inbox::new(None, clock::global()),
            identities: None,
            volume_metrics: false,
            base_path: self.base_path()?,
            frame_ancestors: self.frame_ancestors.clone(),
            clock: clock::global(),
            probe_reports: Default::default(),
            publisher,
            actions,
            hosts,
        })
    }

    pub async fn show_recording(
        &self,
        mut snapshot: Snapshot,
        logs: Vec<RecordedLog>,
        grace: &Grace,
    ) -> anyhow::Result<()> {
        let (listener, hosts) = self.bind().await?;
        snapshot.extend_last_watch();
        let history = take(&mut snapshot.history);
        let incidents = take(&mut snapshot.incidents);
        let grace = grace.for_snapshot(&snapshot);
        let publisher = Arc::new(Publisher::of_recording(snapshot, grace));
        publisher.show_recorded_logs(&logs);
        let actions = Actions::new(Backend::Recording(publisher.clone()));
        let site = Site {
            source: app::Source::Recording {
                logs: logs.iter().map(|log| log.allocation.clone()).collect(),
            },
            recorded_history: history,
            recorded_logs: logs,
            alerts: Alerting::new(publisher.clone(), Vec::new(), incidents),
            ..self.site(publisher, actions, hosts)?
        };
        serve(listener, site, None).await
    }
}

/// Serves until SIGINT or SIGTERM. `link` is the route that the start-up line points at.
pub async fn serve(listener: TcpListener, site: Site, link: Option<String>) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Leptos spawns its tasks through this executor.
    let _ = any_spawner::Executor::init_tokio();
    println!(
        "csiwatch is at http://{}{}{}",
        listener.local_addr()?,
        site.base_path,
        link.unwrap_or_default()
    );
    tokio::select! {
        () = listener::serve(listener, http::router(Arc::new(site)), listener::LIMITS) => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(())
}
