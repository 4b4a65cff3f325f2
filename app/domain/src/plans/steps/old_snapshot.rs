//! Removing a volume snapshot: the goal that it is gone, and the guard that `--keep` must pass first.

use jiff::Timestamp;

use super::progress::Progress::{self, Met, Waiting};
use crate::facts::{DiskSnapshots, SourceDisk};
use crate::report::Report;
use crate::text::{Sentence, count};

#[derive(Clone, Debug)]
pub struct OldSnapshot {
    pub disk: SourceDisk,
    pub id: String,
}

impl OldSnapshot {
    /// Nomad answers 200 for an ID that the provider does not know, so only the list tells.
    pub(super) fn progress(&self, report: &Report) -> Progress {
        let snapshots = self.with_siblings(report);
        if !snapshots.is_from_provider() {
            return Waiting(snapshots.reason.unwrap_or_default().into());
        }
        if snapshots.get(&self.id).is_some() {
            return Waiting(say!(
                "The provider still lists volume snapshot {}.",
                &self.id
            ));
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

    fn with_siblings(&self, report: &Report) -> DiskSnapshots {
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
    pub(crate) taken_at: Option<Timestamp>,
    pub(crate) keep: usize,
    /// The name of the snapshot that this action takes.
    pub(crate) new_name: String,
}

impl Rotation {
    pub(super) fn objection(&self, report: &Report) -> Option<Sentence> {
        let OldSnapshot { disk, id } = &self.old;
        let snapshots = self.old.with_siblings(report);
        let spared = |why: Sentence| Some(why.then(" Nothing more was removed."));
        if !snapshots.is_from_provider() {
            return spared(snapshots.reason.unwrap_or_default().into());
        }
        if snapshots.get(id).is_some_and(|it| !it.rotates) {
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
        if !new.is_some_and(|new| snapshots.rotating().any(|it| new.is(&it.snapshot))) {
            return spared("The provider does not list the new volume snapshot as ready.".into());
        }
        let newer = snapshots
            .rotating()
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
