//! What is remembered of an allocation whose use of a disk its claim no longer accounts for.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::facts::{DiskName, Process};
use crate::names::{Key, Kind, PluginId, Ref};
use crate::text::Sentence;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostWriter {
    pub volume: Key,
    /// Blank while its disk is unknown.
    pub plugin: PluginId,
    pub external_id: String,
    pub context: BTreeMap<String, String>,
    pub writer: Tenant,
    /// When its claim was first missed. While it has one, when csiwatch began to follow it.
    pub released_at: Timestamp,
    /// csiwatch never saw its claim, and so cannot have seen anyone vouch for it either.
    pub is_inferred: bool,
    /// Its node was out of contact, so that nothing it reports is prompt.
    pub was_cut_off: bool,
    /// A controller took the disk from its node.
    pub is_detached: bool,
    /// Its node, or the probe there, says now that a task of it runs.
    pub runs: bool,
    /// What that probe sees of it now.
    #[serde(default)]
    pub process: Option<Process>,
    /// A probe saw it run after the report of its exit was due.
    #[serde(default)]
    pub was_seen_running: bool,
    /// The probe that saw it has looked again, and has not.
    #[serde(default)]
    pub was_missed: bool,
    /// It certainly ran until then.
    pub ran_until: Option<Timestamp>,
    /// It had certainly stopped by then.
    pub stopped_by: Option<Timestamp>,
    /// The first other writer since, and the volume through which that one has the disk.
    pub successor: Option<(Key, Tenant)>,
    #[serde(default)]
    pub has_claim: bool,
    #[serde(default)]
    pub is_reader: bool,
    /// Its volume allowed many writers.
    #[serde(default)]
    pub is_shared: bool,
    /// Since when nothing has said that it runs.
    #[serde(default)]
    pub doubted_at: Option<Timestamp>,
    /// A probe sees its mount, which Nomad will not remove.
    #[serde(default)]
    pub is_left_mounted: bool,
    /// One unmount on its node may be the reaper's, which proves no exit.
    #[serde(default)]
    pub reaper_may_have_unmounted: bool,
    /// Its node's unmounts up to then were of other allocations.
    #[serde(default)]
    pub unmounts_count_after: Option<Timestamp>,
    /// How many other allocations had its volume on its node. Their unmounts look like its own.
    #[serde(default)]
    pub neighbours: usize,
    /// How long its tasks may take to end.
    #[serde(default)]
    pub stop_time: Option<SignedDuration>,
}

impl LostWriter {
    pub(crate) fn new(volume: &Key, writer: Tenant, released_at: Timestamp) -> Self {
        Self {
            volume: volume.clone(),
            plugin: PluginId::default(),
            external_id: String::new(),
            context: BTreeMap::new(),
            writer,
            released_at,
            is_inferred: false,
            was_cut_off: false,
            is_detached: false,
            runs: false,
            process: None,
            was_seen_running: false,
            was_missed: false,
            ran_until: None,
            stopped_by: None,
            successor: None,
            has_claim: false,
            is_reader: false,
            is_shared: true,
            doubted_at: None,
            is_left_mounted: false,
            reaper_may_have_unmounted: false,
            unmounts_count_after: None,
            neighbours: 0,
            stop_time: None,
        }
    }

    pub fn disk(&self) -> DiskName {
        let name = DiskName::new(
            &self.plugin,
            &self.external_id,
            &self.volume.id,
            &self.context,
        );
        if name.is_unknown() {
            DiskName::unknown(&self.volume)
        } else {
            name
        }
    }

    /// When the successor got the disk.
    pub fn succeeded_at(&self) -> Option<Timestamp> {
        self.successor.as_ref()?.1.since
    }

    /// From when to when both certainly ran. The end is `None` while they still do.
    pub fn overlap(&self) -> Option<(Timestamp, Option<Timestamp>)> {
        let from = self.succeeded_at()?;
        if self.runs {
            Some((from, None))
        } else {
            self.ran_until
                .filter(|to| *to > from)
                .map(|to| (from, Some(to)))
        }
    }
}

/// An allocation with a disk, as it can be named after Nomad has forgotten it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tenant {
    /// For a mount that belongs to no allocation, its node.
    pub allocation: Ref,
    pub job: Option<Ref>,
    pub node: Option<Ref>,
    pub address: Option<String>,
    /// When it got the disk, at the earliest.
    pub since: Option<Timestamp>,
}

impl Tenant {
    pub fn parties(&self) -> impl Iterator<Item = &Ref> {
        [&self.allocation]
            .into_iter()
            .chain(&self.job)
            .chain(&self.node)
    }

    /// "allocation 8cafab90 of postgres on app-1"
    pub fn describe(&self) -> Sentence {
        let place = self
            .node
            .as_ref()
            .map_or("(node unknown)".into(), |node| say!("on {}", node));
        say!("{} {}", self.name(), place)
    }

    /// "allocation 8cafab90 of postgres"
    pub fn name(&self) -> Sentence {
        match (self.allocation.kind, &self.job) {
            (Kind::Node, _) => "a mount of no allocation".into(),
            (_, Some(job)) => say!("allocation {} of {}", &self.allocation, job),
            (_, None) => say!("allocation {}", &self.allocation),
        }
    }

    /// "app-1 (10.0.0.7)"
    pub fn host(&self) -> Sentence {
        match (&self.node, &self.address) {
            (Some(node), Some(address)) => {
                say!("{} ({})", node, Sentence::detail_of(node, address))
            }
            (Some(node), None) => node.into(),
            (None, _) => "a host (node unknown)".into(),
        }
    }
}
