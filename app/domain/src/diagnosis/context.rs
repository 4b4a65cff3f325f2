//! What a rule may look at: the state, the facts through their index, and the findings of the rules that ran before it.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use jiff::Timestamp;

use super::finding::Finding;
use crate::code::Code;
use crate::facts::{Fingerprint, Job, PluginDetail};
use crate::health::Health;
use crate::names::{Name, Ref};
use crate::state::{Index, JobReport, PluginReport, State, VolumeReport};
use crate::table::{HashMap, Hashing, Shared};

pub(super) struct Context<'a> {
    pub state: &'a State,
    pub index: &'a Index<'a>,
    /// The findings of the rules before this one.
    pub found: FindingsByCode,
    /// The peers of each plugin. They are picked when the first failed mount needs them.
    pub peers: OnceCell<HashMap<&'a Ref, Peers<'a>>>,
}

/// For each code, its findings by their subject.
pub(super) type FindingsByCode = BTreeMap<Code, IndexMap<Ref, Shared<Finding>, Hashing>>;

/// The volumes and nodes of one plugin that a failed mount is compared with.
#[derive(Default)]
pub(super) struct Peers<'a> {
    /// Some of the plugin's volumes. Those that are in use come first.
    pub volumes: Vec<&'a VolumeReport>,
    /// Some nodes on which the plugin's mounts work.
    pub working_nodes: Vec<(&'a Ref, &'a Fingerprint)>,
    /// All of the plugin's nodes, by the node ID that each gives to the driver.
    pub nodes_by_driver_id: HashMap<&'a Name, Vec<&'a Ref>>,
}

impl<'a> Context<'a> {
    /// The finding on the subject that has the first of these codes, among the findings of the earlier rules.
    pub fn earlier_finding(&self, codes: &[Code], subject: &Ref) -> Option<&Finding> {
        codes
            .iter()
            .find_map(|code| self.found.get(code)?.get(subject))
            .map(|it| &**it)
    }

    /// When the condition began, once it has outlasted the grace period. `at_latest` is a time from Nomad by which it had
    /// begun. Call this only while the condition holds, because the call is what starts and keeps the timer.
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

    /// Like [`Self::overdue`], for a rule that has no grace period.
    pub fn since(&self, code: Code, subject: &Ref, at_latest: Option<Timestamp>) -> Timestamp {
        self.index
            .clock
            .since(Finding::id_of(code, subject), at_latest)
    }

    /// The plugins about which enough is known to judge them.
    pub fn plugins(&self) -> impl Iterator<Item = &'a PluginReport> + use<'a> {
        self.state
            .plugins
            .iter()
            .filter(|plugin| plugin.health != Health::Unknown)
    }

    /// The volume's plugin, if enough is known to judge it.
    pub fn plugin_of(&self, volume: &VolumeReport) -> Option<&'a PluginReport> {
        self.state
            .plugins
            .get(&volume.plugin)
            .filter(|plugin| plugin.health != Health::Unknown)
    }

    /// What Nomad said of the plugin's instances, if that could be read.
    pub fn plugin_detail(&self, plugin: &Ref) -> Option<&'a PluginDetail> {
        self.index
            .facts
            .plugins
            .get(&plugin.into())?
            .detail
            .as_ref()
    }

    /// The job that the facts suppose to have been submitted, if it has to do with storage.
    pub fn submitted_job(&self) -> Option<(&'a Job, &'a JobReport)> {
        let this = Ref::job(&self.index.facts.submission.as_ref()?.file.job.key);
        Some((self.job_facts(&this)?, self.state.jobs.get(&this)?))
    }

    /// What Nomad said of the job, unless it was purged.
    pub fn job_facts(&self, job: &Ref) -> Option<&'a Job> {
        self.index.facts.jobs.get(&job.key()).map(AsRef::as_ref)
    }
}
