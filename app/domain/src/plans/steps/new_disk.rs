//! The goal of restoring a volume snapshot: the new volume is on a disk that did not exist before.
//! A provider that knows the volume's name answers 200 with the old disk, and restores nothing.

use std::collections::BTreeSet;

use super::progress::Progress::{self, Met, Missed, Waiting};
use crate::facts::VolumeSpec;
use crate::names::Ref;
use crate::report::Report;

#[derive(Clone, Debug)]
pub struct NewDisk {
    /// The spec that is sent.
    pub(crate) spec: VolumeSpec,
    /// The external IDs of all disks that were known before the call, under any plugin.
    pub(crate) earlier: BTreeSet<String>,
}

impl NewDisk {
    pub(crate) fn progress(&self, report: &Report) -> Progress {
        let volume = Ref::volume(&self.spec.key);
        let Some(made) = report.facts.volumes.get(&self.spec.key) else {
            return Waiting(say!("Nomad does not list {}.", &volume));
        };
        if let Some(gap) = report.facts.gaps.iter().find(|gap| gap.hides_volumes()) {
            return Waiting(gap.sentence());
        }
        let (disk, snapshot) = (&made.spec.external_id, &self.spec.snapshot_id);
        if made.spec.name != self.spec.name || made.spec.snapshot_id != *snapshot {
            return Missed(say!(
                "Nomad lists {}, but not as made from volume snapshot {}.",
                &volume,
                snapshot
            ));
        }
        let mut others = report
            .facts
            .volumes
            .values()
            .filter(|it| it.spec.key != self.spec.key);
        let has_twin = others.any(|it| it.spec.external_id == *disk);
        if disk.is_empty() || has_twin || self.earlier.contains(disk) {
            let text = "The provider gave {} a disk that is not new, so nothing was restored. Neither use nor delete that volume.";
            return Missed(say!(text, &volume));
        }
        Met(say!(
            "{} is on the new disk {}, made from volume snapshot {}.",
            &volume,
            disk,
            snapshot
        ))
    }
}
