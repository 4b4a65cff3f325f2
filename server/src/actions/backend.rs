use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use domain::plans::{Intent, Run};

use super::refusal::Refusal;
use crate::store::{self, Store};
use crate::watch::{Publisher, Watcher};

pub enum Backend {
    Live {
        watcher: Arc<Watcher>,
        store: Store,
        actions: Permit,
        /// It also covers notes and test messages, which send nothing to Nomad either.
        mutes: Permit,
        /// It has neither a server's memory nor its probes.
        knows_only_nomad: bool,
    },
    /// Plans can be viewed but not applied.
    Recording(Arc<Publisher>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Permit {
    Always,
    /// Other machines can reach csiwatch, and nobody said that all of them may.
    WithAcls,
    Never,
}

pub struct Actions {
    pub(super) backend: Backend,
    /// Until they are in the audit log.
    pub(super) planned: Mutex<HashMap<String, (Intent, Run)>>,
}

impl Actions {
    pub fn new(backend: Backend) -> Arc<Self> {
        Arc::new(Self {
            backend,
            planned: Mutex::default(),
        })
    }

    /// Why no plan can be made, if none can.
    pub fn why_off(&self) -> Option<String> {
        self.live()
            .err()
            .filter(|_| !matches!(self.backend, Backend::Recording(_)))
            .map(|refusal| refusal.to_string())
    }

    pub fn why_no_mutes(&self) -> Option<String> {
        self.for_mutes().err().map(|refusal| refusal.to_string())
    }

    pub(super) fn live(&self) -> Result<(&Arc<Watcher>, &Store), Refusal> {
        match &self.backend {
            Backend::Live {
                watcher,
                store,
                actions,
                ..
            } => admit(watcher, store, *actions, "Actions", "--allow-actions"),
            Backend::Recording(_) => Err(Refusal::Off(
                "This is a recording, so a plan can be viewed but not applied.".into(),
            )),
        }
    }

    pub(super) fn for_mutes(&self) -> Result<(&Arc<Watcher>, &Store), Refusal> {
        match &self.backend {
            Backend::Live {
                watcher,
                store,
                mutes,
                ..
            } => admit(
                watcher,
                store,
                *mutes,
                "Mutes, notes and test messages",
                "--allow-mutes",
            ),
            Backend::Recording(_) => {
                Err(Refusal::Off("A recording takes no mutes or notes.".into()))
            }
        }
    }
}

fn admit<'a>(
    watcher: &'a Arc<Watcher>,
    store: &'a Store,
    permit: Permit,
    what: &str,
    flag: &str,
) -> Result<(&'a Arc<Watcher>, &'a Store), Refusal> {
    let why = match permit {
        Permit::Never => "csiwatch runs with --read-only".into(),
        _ if store.is_foreign() => store::Error::Foreign.to_string(),
        _ if !store.is_ready() => {
            format!(
                "csiwatch cannot use the data folder: {}",
                store.trouble().unwrap_or(store::Error::Unread.to_string())
            )
        }
        Permit::WithAcls if watcher.publisher.latest().has_acls != Some(true) => {
            format!(
                "other machines can reach csiwatch and Nomad has no ACLs. {flag} opens them to all of those"
            )
        }
        _ => return Ok((watcher, store)),
    };
    Err(Refusal::Off(format!("{what} are off, because {why}.")))
}
