//! The goal of taking a volume snapshot: the provider has made a new one of this disk, and it is ready.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::progress::Progress::{self, Met, Missed, Waiting};
use crate::facts::{Registration, SnapshotList, SourceDisk, TakenSnapshot, VolumeSnapshot};
use crate::report::Report;
use crate::text::Sentence;

/// How long a provider's list may lag behind its own answer.
const LISTED_WITHIN: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug)]
pub struct NewSnapshot {
    pub(crate) disk: SourceDisk,
    pub(crate) volume: Registration,
    pub(crate) name: String,
    pub(crate) rotates: bool,
    /// The IDs of the snapshots that the disk had before.
    pub(crate) earlier: BTreeSet<String>,
    /// Otherwise only repeating the call tells when the snapshot is ready, as the CSI specification has it.
    pub(crate) can_be_listed: bool,
    pub(crate) answer: Answer,
}

/// What the provider has answered to the call. Its list has no names, so nothing else says which
/// snapshot is ours.
#[derive(Clone, Debug)]
pub(crate) enum Answer {
    None,
    Taken(TakenSnapshot),
    /// It is not a new snapshot of this disk, and so must never be recorded as csiwatch's own.
    Wrong(Sentence),
}

impl NewSnapshot {
    /// `source` is blank if the provider does not name it.
    pub(super) fn receive(&mut self, source: &str, snapshot: &VolumeSnapshot, at: Timestamp) {
        let id = &snapshot.id;
        self.answer = match &self.answer {
            Answer::Wrong(_) => return,
            _ if !source.is_empty() && source != self.disk.external_id => Answer::Wrong(say!(
                "The provider answered with a snapshot of another disk than {}.",
                &self.disk.external_id
            )),
            _ if self.earlier.contains(id) => Answer::Wrong(say!(
                "The provider answered with {}, which the disk had before. It took no new one.",
                id
            )),
            Answer::Taken(first) if first.snapshot.id != *id => Answer::Wrong(say!(
                "The provider took both {} and {} under one name.",
                &first.snapshot.id,
                id
            )),
            Answer::Taken(first) => Answer::Taken(TakenSnapshot {
                snapshot: snapshot.clone(),
                ..first.clone()
            }),
            Answer::None => Answer::Taken(TakenSnapshot {
                disk: self.disk.clone(),
                volume: Some(self.volume.clone()),
                name: self.name.clone(),
                snapshot: snapshot.clone(),
                taken_at: at,
                rotates: self.rotates,
            }),
        };
    }

    pub(super) fn needs_another_answer(&self) -> bool {
        match &self.answer {
            Answer::None => true,
            Answer::Taken(taken) => !self.can_be_listed && !taken.snapshot.ready,
            Answer::Wrong(_) => false,
        }
    }

    /// What to store. It has the list's description once there is one, because later lists are
    /// compared with it.
    pub fn record(&self, report: &Report) -> Option<TakenSnapshot> {
        let Answer::Taken(taken) = &self.answer else {
            return None;
        };
        let list = report.facts.disks.snapshots.list(&self.disk.plugin);
        let snapshot = list
            .and_then(|list| self.find(list, taken))
            .unwrap_or(&taken.snapshot);
        Some(TakenSnapshot {
            snapshot: snapshot.clone(),
            ..taken.clone()
        })
    }

    pub(super) fn progress(&self, report: &Report) -> Progress {
        let taken = match &self.answer {
            Answer::Taken(taken) => taken,
            Answer::Wrong(why) => return Missed(why.clone()),
            Answer::None => {
                let text = "The provider may have taken one named {} all the same. csiwatch will never remove that.";
                return Missed(say!(text, &self.name));
            }
        };
        let id = &taken.snapshot.id;
        let ready = Met(say!("Volume snapshot {} is ready.", id));
        let not_ready = say!("Volume snapshot {} is not ready yet.", id);
        let list = match report.facts.disks.snapshots.list(&self.disk.plugin) {
            Some(list) if self.can_be_listed => list,
            _ if taken.snapshot.ready => return ready,
            _ => return Missed(not_ready),
        };
        match (self.find(list, taken), &list.error) {
            (Some(listed), _) if listed.ready => ready,
            (_, Some(_)) if taken.snapshot.ready => ready,
            (_, Some(error)) => {
                Waiting(not_ready.then(say!(" The provider's list cannot be read: {}.", error)))
            }
            (Some(_), None) => Waiting(not_ready),
            (None, None) if list.asked_at.duration_since(taken.taken_at) > LISTED_WITHIN => {
                Missed(say!(
                    "The provider answered with volume snapshot {}, and does not list it.",
                    id
                ))
            }
            (None, None) => Waiting(say!(
                "The provider does not list volume snapshot {} yet.",
                id
            )),
        }
    }

    /// A provider may leave the source out of its list, so this also looks among those that have none.
    fn find<'a>(
        &self,
        list: &'a SnapshotList,
        taken: &TakenSnapshot,
    ) -> Option<&'a VolumeSnapshot> {
        let without_source = list.by_disk.get("").into_iter().flatten();
        let mut listed = list
            .of_disk(&self.disk.external_id)
            .iter()
            .chain(without_source);
        listed.find(|it| it.id == taken.snapshot.id)
    }
}
