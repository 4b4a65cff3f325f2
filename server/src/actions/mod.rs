//! The one way in which csiwatch writes to Nomad: plan, confirm, read afresh and plan again, audit, apply,
//! read back. The browser, the API and `csiwatch fix` all come through here.

mod actor;
mod applying;
mod mutes;
mod planning;
mod refusal;
mod runner;
mod secrets;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub use actor::Actor;
pub use applying::Confirmation;
use domain::plans::{Intent, Run};
pub use planning::Request;
pub use refusal::Refusal;
pub use secrets::Unsaved;

use crate::store::{self, Store};
use crate::watch::{Publisher, Watcher};

pub enum Backend {
    /// `needs_acls` when other machines can reach csiwatch, and nobody said that all of them may act.
    Live { watcher: Arc<Watcher>, store: Arc<Store>, needs_acls: bool },
    /// Plans can be viewed but not applied.
    Recording(Arc<Publisher>),
    /// Says why.
    Off(String),
}

pub struct Actions {
    backend: Backend,
    /// Until they are in the audit log.
    planned: Mutex<HashMap<String, (Intent, Run)>>,
}

impl Actions {
    pub fn new(backend: Backend) -> Arc<Self> {
        Arc::new(Self { backend, planned: Mutex::default() })
    }

    /// Why no plan can be made, if none can.
    pub fn why_off(&self) -> Option<String> {
        self.live().err().filter(|_| !matches!(self.backend, Backend::Recording(_))).map(|refusal| refusal.to_string())
    }

    pub fn why_no_mutes(&self) -> Option<String> {
        let recording = matches!(self.backend, Backend::Recording(_)).then(|| "A recording cannot be muted.".into());
        recording.or(self.why_off())
    }

    fn live(&self) -> Result<(&Arc<Watcher>, &Arc<Store>), Refusal> {
        match &self.backend {
            Backend::Live { store, .. } if store.is_foreign() => Err(Refusal::Off(format!("Actions are off, because {}.", store::Error::Foreign))),
            Backend::Live { watcher, needs_acls: true, .. } if watcher.publisher.latest().has_acls != Some(true) => Err(Refusal::Off(
                "Actions are off, because other machines can reach csiwatch and Nomad has no ACLs. --allow-actions lets all of them act.".into(),
            )),
            Backend::Live { watcher, store, .. } => Ok((watcher, store)),
            Backend::Recording(_) => {
                Err(Refusal::Off("This is a recording, so a plan can be viewed but not applied.".into()))
            }
            Backend::Off(why) => Err(Refusal::Off(why.clone())),
        }
    }
}
