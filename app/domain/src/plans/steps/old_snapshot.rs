//! Removing a volume snapshot: the goal that it is gone, and the guard that `--keep` must pass first.

use jiff::Timestamp;

use super::progress::Progress::{self, Met, Waiting};
use crate::facts::{DiskSnapshots, Registration, SourceDisk, VolumeSpec};
use crate::names::NodeId;
use crate::report::Report;
use crate::text::{Sentence, count};

#[derive(Clone, Debug)]
pub struct OldSnapshot {
    pub disk: SourceDisk,
    pub id: String,
    /// The host whose own controller listed it, if that is known.
    pub listed_by: Option<NodeId>,
}

impl OldSnapshot {
    pub(crate) fn listed(report: &Report, spec: &VolumeSpec, id: &str) -> Self {
        let list = report.facts.disks.snapshots.list(&spec.plugin);
        Self {
            disk: SourceDisk::of(spec),
            id: id.into(),
            listed_by: list.and_then(|it| it.only_host.clone()),
        }
    }

    /// Nomad answers 200 for an ID that the provider does not know, so only the list tells.
    pub(super) fn progress(&self, report: &Report) -> Progress {
        let snapshots = self.snapshots_of_its_disk(report);
        if !snapshots.is_from_provider() {
            return Waiting(snapshots.reason.unwrap_or_default().into());
        }
        if snapshots.get(&self.id).is_some() {
            return Waiting(say!(
                "The provider still lists volume snapshot {}.",
                &self.id
            ));
        }
        if !snapshots.is_known() && !self.is_missed_by_its_lister(report) {
            let text = "csiwatch cannot tell whether volume snapshot {} is gone. {}";
            return Waiting(say!(text, &self.id, snapshots.reason.unwrap_or_default()));
        }
        let gone = say!("Volume snapshot {} is gone.", &self.id);
        match snapshots.ready().next() {
            Some(newest) => {
                let left = count(snapshots.items.len(), "volume snapshot");
                Met(gone.then(say!(
                    " The disk has {} left. The newest is {}.",
                    left,
                    &newest.snapshot.id
                )))
            }
            None => Met(gone),
        }
    }

    /// Whether the list is from whoever listed the snapshot before, and lacks it under any source.
    fn is_missed_by_its_lister(&self, report: &Report) -> bool {
        let Some(list) = report.facts.disks.snapshots.list(&self.disk.plugin) else {
            return false;
        };
        let is_same_host = self.listed_by.is_some() && list.only_host == self.listed_by;
        let mut listed = list.by_disk.values().flatten();
        (is_same_host || !list.is_from_one_host) && listed.all(|it| it.id != self.id)
    }

    fn snapshots_of_its_disk(&self, report: &Report) -> DiskSnapshots {
        report
            .facts
            .snapshots_of_disk(&self.disk.plugin, &self.disk.external_id)
    }
}

/// A snapshot that `--keep` is to remove. Others may delete snapshots while the new one gets ready,
/// so this is judged again on a new list just before each call.
#[derive(Clone, Debug)]
pub struct Rotation {
    pub(crate) old: OldSnapshot,
    pub(crate) volume: Registration,
    pub(crate) taken_at: Option<Timestamp>,
    pub(crate) keep: usize,
    /// The name of the snapshot that this action takes.
    pub(crate) new_name: String,
}

impl Rotation {
    pub(super) fn objection(&self, report: &Report) -> Option<Sentence> {
        let OldSnapshot { disk, id, .. } = &self.old;
        let snapshots = self.old.snapshots_of_its_disk(report);
        let spared = |why: Sentence| Some(why.then(" Nothing more was removed."));
        if !snapshots.is_from_provider() {
            return spared(snapshots.reason.unwrap_or_default().into());
        }
        // The call names only the ID, which the provider may have given to any other snapshot since.
        let is_ours_or_gone = match snapshots.get(id) {
            Some(listed) => listed.rotates,
            None => self.old.is_missed_by_its_lister(report),
        };
        if !is_ours_or_gone {
            return spared(say!(
                "{} is no longer the volume snapshot that csiwatch took.",
                id
            ));
        }
        let records = report
            .facts
            .disks
            .snapshots
            .taken(&disk.plugin, &disk.external_id);
        let new = records.iter().find(|it| it.name == self.new_name);
        if !new.is_some_and(|new| {
            snapshots
                .rotating(&self.volume)
                .any(|it| new.is(&it.snapshot))
        }) {
            return spared("The provider does not list the new volume snapshot as ready.".into());
        }
        let newer = snapshots
            .rotating(&self.volume)
            .filter(|it| it.taken_at > self.taken_at)
            .count();
        if newer < self.keep {
            return spared(say!(
                "Without {}, only {} of the {} to keep would be left.",
                id,
                newer,
                self.keep
            ));
        }
        None
    }
}
