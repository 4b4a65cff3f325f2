//! What every request shares.

use std::sync::Arc;

use app::Source;
use axum::response::Redirect;
use domain::history::Span;

use super::{Hosts, Problem};
use crate::actions::Actions;
use crate::auth::Auth;
use crate::store::{self, Store};
use crate::watch::Publisher;

pub struct Site {
    pub publisher: Arc<Publisher>,
    pub source: Source,
    pub actions: Arc<Actions>,
    pub store: Option<Arc<Store>>,
    /// Empty for a live cluster, whose history is in the store.
    pub recorded_history: Vec<Span>,
    /// `None` for a recording.
    pub auth: Option<Arc<Auth>>,
    pub hosts: Hosts,
    /// Without a slash at its end.
    pub base_path: String,
    pub public_status: bool,
    /// Who may frame the status page, as a content security policy spells it.
    pub frame_ancestors: String,
}

impl Site {
    /// What a read of the data folder gives, or nothing when there is none.
    pub(super) fn stored<T: Default>(
        &self,
        read: impl FnOnce(&Store) -> Result<T, store::Error>,
    ) -> Result<T, Problem> {
        Ok(self.store.as_deref().filter(|store| !store.is_foreign()).map(read).transpose()?.unwrap_or_default())
    }

    pub(super) fn redirect(&self, route: &str) -> Redirect {
        Redirect::to(&format!("{}{route}", self.base_path))
    }
}
