//! What a rule may look at.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use jiff::Timestamp;

use super::finding::Finding;
use crate::code::Code;
use crate::facts::Fingerprint;
use crate::health::Health;
use crate::names::{Name, Ref};
use crate::state::{Index, PluginReport, State, VolumeReport};
use crate::table::{HashMap, Hashing, Shared};

pub(super) struct Context<'a> {
    pub state: &'a State,
    pub index: &'a Index<'a>,
    /// The findings of the rules before this one.
    pub found: Found,
    /// By plugin. Made when the first mount has failed.
    pub peers: OnceCell<HashMap<&'a Ref, Peers<'a>>>,
}

/// By code, and by subject.
pub(super) type Found = BTreeMap<Code, IndexMap<Ref, Shared<Finding>, Hashing>>;

/// What a plugin has to hold a failed mount against.
#[derive(Default)]
pub(super) struct Peers<'a> {
    /// Some of its volumes, those in use first.
    pub volumes: Vec<&'a VolumeReport>,
    /// Some nodes on which its mounts work.
    pub working: Vec<(&'a Ref, &'a Fingerprint)>,
    /// Its nodes, by what they call themselves to the driver.
    pub called: HashMap<&'a Name, Vec<&'a Ref>>,
}

impl<'a> Context<'a> {
    /// The first of these codes that has been raised on the subject.
    pub fn earlier(&self, codes: &[Code], subject: &Ref) -> Option<&Finding> {
        codes
            .iter()
            .find_map(|code| self.found.get(code)?.get(subject))
            .map(|it| &**it)
    }

    /// See [`crate::clock::Clock::overdue`].
    pub fn overdue(
        &self,
        code: Code,
        subject: &Ref,
        at_latest: Option<Timestamp>,
    ) -> Option<Timestamp> {
        self.index
            .clock
            .overdue(Finding::id_of(code, subject), at_latest)
    }

    /// Those about which enough is known to judge them.
    pub fn plugins(&self) -> impl Iterator<Item = &'a PluginReport> + use<'a> {
        self.state
            .plugins
            .iter()
            .filter(|plugin| plugin.health != Health::Unknown)
    }

    pub fn plugin_of(&self, volume: &VolumeReport) -> Option<&'a PluginReport> {
        self.state
            .plugins
            .get(&volume.plugin)
            .filter(|plugin| plugin.health != Health::Unknown)
    }
}
