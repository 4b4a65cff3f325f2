//! Indexes that keep a question about one object from costing a look at all. Each is made when it is first asked, and
//! holds for as long as its table has the same rows.

use std::sync::OnceLock;

use super::allocation::AllocationReport;
use super::claim::{ClaimReport, ClaimState};
use super::node::NodeReport;
use super::volume::VolumeReport;
use crate::names::Ref;
use crate::table::{Identified, Lookup, Table};

#[derive(Debug, Default)]
pub struct Joins {
    volumes: Lookup,
    external_ids: Lookup,
    allocations: Lookup,
    unsettled: OnceLock<Vec<usize>>,
    with_strays: OnceLock<Vec<usize>>,
}

impl Joins {
    pub(super) fn volumes_naming<'a>(&'a self, all: &'a Table<VolumeReport>, object: &Ref) -> Vec<&'a VolumeReport> {
        let names = |it: &'a VolumeReport| {
            let holders = it.claims.iter().flat_map(|claim| claim.job.iter().chain(&claim.node));
            [&it.plugin].into_iter().chain(holders).chain(it.mounts.iter().map(|mount| &mount.node))
        };
        self.volumes.find(all.len(), |position| all.at(position), names, object)
    }

    pub(super) fn volumes_on_disk<'a>(&'a self, all: &'a Table<VolumeReport>, id: &str) -> Vec<&'a VolumeReport> {
        self.external_ids.find(all.len(), |position| all.at(position), |it| [&*it.spec().external_id], id)
    }

    pub(super) fn allocations_naming<'a>(
        &'a self,
        all: &'a Table<AllocationReport>,
        object: &Ref,
    ) -> Vec<&'a AllocationReport> {
        let names = |it: &'a AllocationReport| [&it.job, &it.node].into_iter().chain(&it.volumes);
        self.allocations.find(all.len(), |position| all.at(position), names, object)
    }

    pub(super) fn unsettled_claims<'a>(
        &'a self,
        all: &'a Table<VolumeReport>,
    ) -> impl Iterator<Item = (&'a VolumeReport, &'a ClaimReport)> {
        let of = |volume: &'a VolumeReport| volume.with_claims().filter(|(_, claim)| claim.state != ClaimState::Live);
        chosen(&self.unsettled, all, move |volume| of(volume).next().is_some()).flat_map(of)
    }

    pub(super) fn nodes_with_strays<'a>(&'a self, all: &'a Table<NodeReport>) -> impl Iterator<Item = &'a NodeReport> {
        chosen(&self.with_strays, all, |node| !node.strays.is_empty())
    }
}

fn chosen<'a, T: Identified>(
    positions: &'a OnceLock<Vec<usize>>,
    all: &'a Table<T>,
    is_chosen: impl Fn(&'a T) -> bool,
) -> impl Iterator<Item = &'a T> {
    let positions = positions.get_or_init(|| (0..all.len()).filter(|position| is_chosen(all.at(*position))).collect());
    positions.iter().map(|position| all.at(*position))
}
