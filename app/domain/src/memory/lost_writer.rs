//! What is remembered of an allocation whose use of a disk its claim no longer accounts for.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::facts::{DiskName, Process};
use crate::names::{AllocationId, Key, Kind, PluginId, Ref};
use crate::text::Sentence;

/// An allocation that may still use a disk, though no live claim shows that. It is stored, so its
/// field names must not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostWriter {
    pub volume: Key,
    /// The plugin, the external ID and the context name the disk. They are blank while the disk is
    /// unknown.
    pub plugin: PluginId,
    pub external_id: String,
    pub context: BTreeMap<String, String>,
    pub writer: HolderIdentity,
    /// When its claim was first found gone. While it still has a claim, this is when csiwatch began
    /// to follow it.
    pub released_at: Timestamp,
    /// csiwatch never saw its claim, and so cannot have seen anyone vouch for it either.
    pub is_inferred: bool,
    /// Its node was out of contact at some time, so its reports may come late.
    pub was_cut_off: bool,
    /// A controller took the disk from its node.
    pub is_detached: bool,
    /// Its node, or the probe there, says now that a task of it runs.
    pub runs: bool,
    /// A process of it that the probe sees now.
    #[serde(default)]
    pub process: Option<Process>,
    /// A probe saw it run after the report of its exit was due.
    #[serde(default)]
    pub was_seen_running: bool,
    /// The probe that saw it run has looked again, and has not found it.
    #[serde(default)]
    pub was_missed: bool,
    /// It certainly ran until then.
    pub ran_until: Option<Timestamp>,
    /// It had certainly stopped by then.
    pub stopped_by: Option<Timestamp>,
    /// The first other writer that got the disk after it, and the volume through which that writer
    /// has the disk.
    pub successor: Option<(Key, HolderIdentity)>,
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
    /// One of the unmounts on its node may be the reaper's, which proves no exit.
    #[serde(default)]
    pub reaper_may_have_unmounted: bool,
    /// Its node's unmounts up to this time were those of other allocations.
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
    pub(crate) fn new(volume: &Key, writer: HolderIdentity, released_at: Timestamp) -> Self {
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

    pub(crate) fn allocation_id(&self) -> AllocationId {
        (&self.writer.allocation).into()
    }

    /// Whether it has the disk for writing, and no controller has taken the disk away.
    pub(crate) fn can_write(&self) -> bool {
        !self.is_reader && !self.is_detached
    }

    /// Whether its node or a probe shows a task or a mount of it now.
    pub(crate) fn is_still_seen(&self) -> bool {
        self.runs || self.is_left_mounted
    }

    /// Whether it is known to have run after that time, which undoes any proof from before.
    pub(crate) fn ran_after(&self, at: Timestamp) -> bool {
        self.ran_until > Some(at)
    }

    pub(crate) fn note_ran_until(&mut self, at: Timestamp) {
        self.ran_until = self.ran_until.max(Some(at));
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

    /// From when to when both it and its successor certainly ran. The end is `None` while they
    /// still do.
    pub fn overlap(&self) -> Option<(Timestamp, Option<Timestamp>)> {
        let from = self.succeeded_at()?;
        if self.runs {
            Some((from, None))
        } else if self.ran_after(from) {
            Some((from, self.ran_until))
        } else {
            None
        }
    }
}

/// Enough of an allocation that has a disk to name it after Nomad has forgotten it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HolderIdentity {
    /// For a mount that belongs to no allocation, this is the mount's node.
    pub allocation: Ref,
    pub job: Option<Ref>,
    pub node: Option<Ref>,
    pub address: Option<String>,
    /// When it got the disk, at the earliest.
    pub since: Option<Timestamp>,
}

impl HolderIdentity {
    /// The allocation, and its job and node where they are known.
    pub fn parties(&self) -> impl Iterator<Item = &Ref> {
        std::iter::once(&self.allocation)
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
