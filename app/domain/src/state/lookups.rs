//! Indexes that keep a question about one object from scanning all objects. Each is built when it
//! is first needed, and holds for as long as its table has the same rows.

use std::sync::{Arc, OnceLock};

use super::claim::{ClaimReport, ClaimState};
use super::disk::Disk;
use super::host_volume::HostVolumeReport;
use super::volume::VolumeReport;
use crate::names::Ref;
use crate::table::{Lookup, Table};

#[derive(Debug, Default)]
pub struct Lookups {
    volumes: Lookup,
    disks: Lookup,
    disk_ids: Lookup,
    host_volumes: Lookup,
    host_volume_names: Lookup,
    unsettled_volumes: OnceLock<Vec<usize>>,
    unsettled_disks: OnceLock<Vec<usize>>,
}

impl Lookups {
    pub(super) fn volumes_naming<'a>(
        &'a self,
        all: &'a Table<VolumeReport>,
        object: &Ref,
    ) -> Vec<&'a VolumeReport> {
        self.volumes.find(
            all.len(),
            |position| all.at(position),
            objects_named_by,
            object,
        )
    }

    pub(super) fn host_volumes_naming<'a>(
        &'a self,
        all: &'a Table<HostVolumeReport>,
        object: &Ref,
    ) -> Vec<&'a HostVolumeReport> {
        self.host_volumes.find(
            all.len(),
            |position| all.at(position),
            HostVolumeReport::parties,
            object,
        )
    }

    pub(super) fn host_volumes_named<'a>(
        &'a self,
        all: &'a Table<HostVolumeReport>,
        name: &str,
    ) -> Vec<&'a HostVolumeReport> {
        self.host_volume_names.find(
            all.len(),
            |position| all.at(position),
            |volume| [&*volume.this.name],
            name,
        )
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

    /// The disks for which a job waits, or which have a writer in doubt or a user whose node is
    /// unknown.
    pub(super) fn unsettled_disks<'a>(
        &'a self,
        all: &'a [Arc<Disk>],
    ) -> impl Iterator<Item = &'a Disk> {
        let positions = self.unsettled_disks.get_or_init(|| {
            (0..all.len())
                .filter(|position| is_unsettled(&all[*position]))
                .collect()
        });
        positions.iter().map(|position| &*all[*position])
    }

    /// The claims that are not live.
    pub(super) fn unsettled_claims<'a>(
        &'a self,
        all: &'a Table<VolumeReport>,
    ) -> impl Iterator<Item = (&'a VolumeReport, &'a ClaimReport)> {
        let positions = self.unsettled_volumes.get_or_init(|| {
            (0..all.len())
                .filter(|position| claims_not_live(all.at(*position)).next().is_some())
                .collect()
        });
        positions
            .iter()
            .flat_map(|position| claims_not_live(all.at(*position)))
    }
}

/// The volume's plugin, the jobs and nodes of its claims, and the nodes of its mounts.
fn objects_named_by(volume: &VolumeReport) -> impl Iterator<Item = &Ref> {
    let jobs = volume.claims.iter().filter_map(|claim| claim.job.as_ref());
    let nodes = volume.claims.iter().filter_map(|claim| claim.node.as_ref());
    let mounted_on = volume.mounts.iter().map(|mount| &mount.node);
    std::iter::once(&volume.plugin)
        .chain(jobs)
        .chain(nodes)
        .chain(mounted_on)
}

fn is_unsettled(disk: &Disk) -> bool {
    !disk.waiting.is_empty()
        || disk.doubts().next().is_some()
        || disk.users().any(|user| user.node.is_none())
}

fn claims_not_live(volume: &VolumeReport) -> impl Iterator<Item = (&VolumeReport, &ClaimReport)> {
    volume
        .with_claims()
        .filter(|(_, claim)| claim.state != ClaimState::Live)
}
