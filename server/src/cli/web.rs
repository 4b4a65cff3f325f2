//! The flags and the start-up that every way of serving the dashboard shares.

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
use crate::alerts::Desk;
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

fn frame_ancestors(text: &str) -> Result<String, String> {
    let quoted = |source: &str| {
        if ["self", "none"].contains(&source) {
            format!("'{source}'")
        } else {
            source.into()
        }
    };
    let mut sources: Vec<_> = text
        .split([' ', ','])
        .filter(|source| !source.is_empty())
        .map(quoted)
        .collect();
    let is_valid = !sources.is_empty()
        && sources
            .concat()
            .chars()
            .all(|c| c.is_ascii_graphic() && c != ';');
    // For the dashboard's own preview.
    sources.extend(
        sources
            .iter()
            .all(|it| !["*", "'self'", "'none'"].contains(&&**it))
            .then(|| "'self'".into()),
    );
    is_valid
        .then(|| sources.join(" "))
        .ok_or("expected origins such as https://wiki.example.com, or self, none or *".into())
}

impl Web {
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

    /// As it is for a recording.
    pub fn site(
        &self,
        publisher: Arc<Publisher>,
        actions: Arc<Actions>,
        hosts: Hosts,
    ) -> anyhow::Result<Site> {
        let (base_path, frame_ancestors) = (self.base_path()?, self.frame_ancestors.clone());
        Ok(Site {
            source: app::Source::Recording { logs: Vec::new() },
            store: None,
            recorded_history: Vec::new(),
            recorded_logs: Vec::new(),
            desk: Desk::new(publisher.clone(), None, Vec::new()),
            auth: None,
            nomad: None,
            public_status: false,
            inbox: Inbox::new(None),
            identities: None,
            volume_metrics: false,
            base_path,
            frame_ancestors,
            publisher,
            actions,
            hosts,
        })
    }

    pub async fn show_recording(
        self,
        mut snapshot: Snapshot,
        logs: Vec<RecordedLog>,
        grace: &Grace,
    ) -> anyhow::Result<()> {
        let (listener, hosts) = self.bind().await?;
        let (history, incidents, grace) = (
            take(&mut snapshot.history),
            take(&mut snapshot.incidents),
            grace.of(&snapshot),
        );
        let publisher = Arc::new(Publisher::of_recording(snapshot, grace));
        publisher.quote(&logs);
        let source = app::Source::Recording {
            logs: logs.iter().map(|log| log.allocation.clone()).collect(),
        };
        let (actions, desk) = (
            Actions::new(Backend::Recording(publisher.clone())),
            Desk::new(publisher.clone(), None, incidents),
        );
        serve(
            listener,
            Site {
                source,
                recorded_history: history,
                recorded_logs: logs,
                desk,
                ..self.site(publisher, actions, hosts)?
            },
            None,
        )
        .await
    }
}

/// Until SIGINT or SIGTERM. `link` is the route that the start-up line points at.
pub async fn serve(listener: TcpListener, site: Site, link: Option<String>) -> anyhow::Result<()> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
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
