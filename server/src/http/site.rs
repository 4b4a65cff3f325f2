//! The server's state, which every request shares.

use std::sync::Arc;

use app::Source;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::Redirect;
use domain::history::Span;

use super::hosts::Hosts;
use super::problem::Problem;
use crate::actions::Actions;
use crate::alerts::Alerting;
use crate::auth::Auth;
use crate::clock::Clock;
use crate::nomad::Client;
use crate::probe::{Identities, Inbox};
use crate::store::{self, DataFolder, Store};
use crate::telemetry::ProbeReports;
use crate::thread_pool::ThreadPool;
use crate::watch::{Publisher, RecordedLog};

pub struct Site {
    pub publisher: Arc<Publisher>,
    pub clock: Clock,
    pub source: Source,
    pub actions: Arc<Actions>,
    pub store: Option<Store>,
    /// A recording's history. It is empty for a live cluster, whose history is in the store.
    pub recorded_history: Vec<Span>,
    /// A recording's plugin logs. Only the demo has any.
    pub recorded_logs: Vec<RecordedLog>,
    pub alerts: Arc<Alerting>,
    /// `None` for a recording.
    pub auth: Option<Arc<Auth>>,
    /// A client with csiwatch's own token. `None` for a recording.
    pub nomad: Option<Client>,
    /// `None` for a recording.
    pub watcher: Option<Arc<crate::watch::Watcher>>,
    pub hosts: Hosts,
    /// The path prefix behind a proxy, with no slash at its end.
    pub base_path: String,
    pub public_status: bool,
    pub volume_metrics: bool,
    pub inbox: Inbox,
    pub probe_reports: ProbeReports,
    /// `None` for a recording.
    pub identities: Option<Identities>,
    /// The origins that may frame the status page, in the syntax of a content security policy.
    pub frame_ancestors: String,
}

impl Site {
    /// Reads the data folder on [`ThreadPool::Reads`]. If there is no data folder, or it is another
    /// cluster's, this returns the default value.
    pub(super) async fn read_store<T: Default + Send + 'static>(
        &self,
        read: impl FnOnce(&DataFolder) -> Result<T, store::Error> + Send + 'static,
    ) -> Result<T, Problem> {
        let Some(store) = self.own_store() else {
            return Ok(T::default());
        };
        let folder = store.clone().into_folder();
        Ok(ThreadPool::Reads.run(async move { read(&folder) }).await?)
    }

    /// Like [`Self::read_store`], but on tokio's blocking pool. It is for a read that must not wait
    /// behind other reads, or that is so slow that they must not wait behind it.
    pub(super) async fn read_store_unqueued<T: Default + Send + 'static>(
        &self,
        read: impl FnOnce(&DataFolder) -> Result<T, store::Error> + Send + 'static,
    ) -> Result<T, Problem> {
        match self.own_store() {
            Some(store) => Ok(store.with(read).await?),
            None => Ok(T::default()),
        }
    }

    fn own_store(&self) -> Option<&Store> {
        self.store.as_ref().filter(|store| !store.is_foreign())
    }

    pub(super) fn folder_trouble(&self) -> Option<String> {
        self.store.as_ref()?.trouble()
    }

    /// Whether the status page and the badges are served. Until Nomad has said whether it has ACLs
    /// they are, because the view is blank then and they reveal nothing.
    pub(super) fn shows_status(&self) -> bool {
        self.public_status || self.publisher.latest().has_acls != Some(true)
    }

    /// The dashboard's URL, as another site would link to it.
    pub(super) fn url(&self, head: &Parts) -> String {
        let host = head
            .headers
            .get(header::HOST)
            .and_then(|host| host.to_str().ok())
            .unwrap_or("localhost");
        self.hosts.origin(host) + &self.base_path
    }

    pub(super) fn redirect(&self, route: &str) -> Redirect {
        Redirect::to(&format!("{}{route}", self.base_path))
    }
}

pub type State = axum::extract::State<Arc<Site>>;
