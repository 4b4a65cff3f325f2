//! What actions work on, a live cluster or a recording, and whether they are switched on.

use std::sync::Arc;

use super::refusal::Refusal;
use crate::store::{self, Store};
use crate::watch::{Publisher, Watcher};

pub enum Backend {
    Live {
        watcher: Arc<Watcher>,
        store: Store,
        actions: Permit,
        /// This also covers notes and test messages, which send nothing to Nomad either.
        mutes: Permit,
        /// This process has neither a dashboard's memory of lost writers nor its probes.
        knows_only_nomad: bool,
    },
    /// Plans can be viewed but not applied.
    Recording(Arc<Publisher>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Permit {
    Always,
    /// Only if Nomad has ACLs. Other machines can reach csiwatch, and nobody has said that all of
    /// them may act.
    WithAcls,
    Never,
}

/// The parts of a live backend, for a caller that is permitted to use them.
#[derive(Clone, Copy)]
pub(super) struct Live<'a> {
    pub watcher: &'a Arc<Watcher>,
    pub store: &'a Store,
}

impl Backend {
    pub(super) fn for_actions(&self) -> Result<Live<'_>, Refusal> {
        let Self::Live {
            watcher,
            store,
            actions,
            ..
        } = self
        else {
            let why = "This is a recording, so a plan can be viewed but not applied.";
            return Err(Refusal::Off(why.into()));
        };
        let live = Live { watcher, store };
        match live.why_off(*actions, "--allow-actions") {
            Some(why) => Err(Refusal::Off(format!("Actions are off, because {why}."))),
            None => Ok(live),
        }
    }

    pub(super) fn for_mutes(&self) -> Result<Live<'_>, Refusal> {
        let Self::Live {
            watcher,
            store,
            mutes,
            ..
        } = self
        else {
            return Err(Refusal::Off("A recording takes no mutes or notes.".into()));
        };
        let live = Live { watcher, store };
        match live.why_off(*mutes, "--allow-mutes") {
            Some(why) => Err(Refusal::Off(format!(
                "Mutes, notes and test messages are off, because {why}."
            ))),
            None => Ok(live),
        }
    }

    /// A plan can always be made on a recording, and on a live cluster only while actions are on.
    pub(super) fn allow_planning(&self) -> Result<(), Refusal> {
        if let Self::Live { .. } = self {
            self.for_actions()?;
        }
        Ok(())
    }

    pub(super) fn knows_only_nomad(&self) -> bool {
        match self {
            Self::Live {
                knows_only_nomad, ..
            } => *knows_only_nomad,
            Self::Recording(_) => false,
        }
    }
}

impl Live<'_> {
    /// `flag` is the one that would turn [`Permit::WithAcls`] into [`Permit::Always`].
    fn why_off(self, permit: Permit, flag: &str) -> Option<String> {
        if permit == Permit::Never {
            return Some("csiwatch runs with --read-only".into());
        }
        if self.store.is_foreign() {
            return Some(store::Error::Foreign.to_string());
        }
        if !self.store.is_ready() {
            let trouble = self.store.trouble();
            let trouble = trouble.unwrap_or_else(|| store::Error::Unread.to_string());
            return Some(format!("csiwatch cannot use the data folder: {trouble}"));
        }
        if permit == Permit::WithAcls && self.watcher.publisher.latest().has_acls != Some(true) {
            return Some(format!(
                "other machines can reach csiwatch and Nomad has no ACLs. {flag} opens them to all of those"
            ));
        }
        None
    }
}
