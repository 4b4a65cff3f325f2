//! Indexes that keep a question about one object from costing a look at all. Each is made when it is first asked, and
//! holds for as long as its table has the same rows.

use std::sync::{Arc, OnceLock};

use super::claim::{ClaimReport, ClaimState};
use super::disk::Disk;
use super::volume::VolumeReport;
use crate::names::Ref;
use crate::table::{Lookup, Table};

#[derive(Debug, Default)]
pub struct Joins {
    volumes: Lookup,
    disks: Lookup,
    disk_ids: Lookup,
    unsettled: OnceLock<Vec<usize>>,
    unsettled_disks: OnceLock<Vec<usize>>,
}

impl Joins {
    pub(super) fn volumes_naming<'a>(
        &'a self,
        all: &'a Table<VolumeReport>,
        object: &Ref,
    ) -> Vec<&'a VolumeReport> {
        let names = |it: &'a VolumeReport| {
            let holders = it
                .claims
                .iter()
                .flat_map(|claim| claim.job.iter().chain(&claim.node));
            [&it.plugin]
                .into_iter()
                .chain(holders)
                .chain(it.mounts.iter().map(|mount| &mount.node))
        };
        self.volumes
            .find(all.len(), |position| all.at(position), names, object)
    }

    pub(super) fn disks_naming<'a>(&'a self, all: &'a [Arc<Disk>], object: &Ref) -> Vec<&'a Disk> {
        self.disks
            .find(all.len(), |position| &*all[position], Disk::parties, object)
    }

    pub(super) fn disks_with_id<'a>(&'a self, all: &'a [Arc<Disk>], id: &str) -> Vec<&'a Disk> {
        self.disk_ids.find(
            all.len(),
            |position| &*all[position],
            |disk| [&*disk.name.id],
            id,
        )
    }

    /// Those for which a job waits, or which have a writer in doubt or a user whose node is unknown.
    pub(super) fn unsettled_disks<'a>(
        &'a self,
        all: &'a [Arc<Disk>],
    ) -> impl Iterator<Item = &'a Disk> {
        let is_unsettled = |disk: &Disk| {
            !disk.waiting.is_empty()
                || disk.doubts().next().is_some()
                || disk.users().any(|user| user.node.is_none())
        };
        let positions = self.unsettled_disks.get_or_init(|| {
            (0..all.len())
                .filter(|it| is_unsettled(&all[*it]))
                .collect()
        });
        positions.iter().map(|position| &*all[*position])
    }

    pub(super) fn unsettled_claims<'a>(
        &'a self,
        all: &'a Table<VolumeReport>,
    ) -> impl Iterator<Item = (&'a VolumeReport, &'a ClaimReport)> {
        let of = |volume: &'a VolumeReport| {
            volume
                .with_claims()
                .filter(|(_, claim)| claim.state != ClaimState::Live)
        };
        let is_unsettled = |position: &usize| of(all.at(*position)).next().is_some();
        let positions = self
            .unsettled
            .get_or_init(|| (0..all.len()).filter(is_unsettled).collect());
        positions
            .iter()
            .map(|position| all.at(*position))
            .flat_map(of)
    }
}
