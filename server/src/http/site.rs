//! What every request shares.

use std::sync::Arc;

use app::Source;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::Redirect;
use domain::history::Span;

use super::hosts::Hosts;
use super::problem::Problem;
use crate::actions::Actions;
use crate::alerts::Desk;
use crate::auth::Auth;
use crate::lanes::Lane;
use crate::nomad::Client;
use crate::probe::{Identities, Inbox};
use crate::store::{self, DataFolder, Store};
use crate::watch::{Publisher, RecordedLog};

pub struct Site {
    pub publisher: Arc<Publisher>,
    pub source: Source,
    pub actions: Arc<Actions>,
    pub store: Option<Store>,
    /// Empty for a live cluster, whose history is in the store.
    pub recorded_history: Vec<Span>,
    /// Only the demo has any.
    pub recorded_logs: Vec<RecordedLog>,
    pub desk: Arc<Desk>,
    /// `None` for a recording.
    pub auth: Option<Arc<Auth>>,
    /// With the watcher's token. `None` for a recording.
    pub nomad: Option<Client>,
    pub hosts: Hosts,
    /// Without a slash at its end.
    pub base_path: String,
    pub public_status: bool,
    pub volume_metrics: bool,
    pub inbox: Inbox,
    /// `None` for a recording.
    pub identities: Option<Identities>,
    /// Who may frame the status page, as a content security policy spells it.
    pub frame_ancestors: String,
}

impl Site {
    /// What a read of the data folder gives, or nothing when there is none.
    pub(super) async fn stored<T: Default + Send + 'static>(
        &self,
        read: impl FnOnce(&DataFolder) -> Result<T, store::Error> + Send + 'static,
    ) -> Result<T, Problem> {
        match self.own_store().cloned().map(Store::into_folder) {
            Some(folder) => Ok(Lane::Reads.run(async move { read(&folder) }).await?),
            None => Ok(T::default()),
        }
    }

    /// For a read that must not wait for the others, or make them wait.
    pub(super) async fn stored_apart<T: Default + Send + 'static>(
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

    /// Before Nomad has said whether it has ACLs, the view is blank, and the page says only that.
    pub(super) fn shows_status(&self) -> bool {
        self.public_status || self.publisher.latest().has_acls != Some(true)
    }

    /// The dashboard's, as other sites must spell it.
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
