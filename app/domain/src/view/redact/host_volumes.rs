//! Redacts a host volume. Its node tells of it to anyone who may read nodes, but not of who uses it,
//! so each user needs the right to its own job.

use std::sync::Arc;

use super::redactor::Redactor;
use crate::state::{Disk, DiskUser, HostVolumeReport, StickyClaimReport};

pub(super) fn host_volume(redactor: &Redactor, it: &HostVolumeReport) -> HostVolumeReport {
    HostVolumeReport {
        kind: it.kind,
        read_only: it.read_only,
        health: it.health,
        fault: it.fault,
        state: it.state,
        capacity_bytes: it.capacity_bytes,
        verified: it.verified,
        is_needed: it.is_needed,
        can_hold_data: it.can_hold_data,
        has_recorded_errors: it.has_recorded_errors,
        this: it.this.clone(),
        path: it.path.clone(),
        plugin: it.plugin.clone(),
        usage: it.usage.clone(),
        io: it.io.clone(),
        node: it.node.clone().filter(|node| redactor.may_name(node)),
        allocations: redactor.readable(&it.allocations),
        jobs: redactor.readable(&it.jobs),
        disk: disk(redactor, &it.disk),
        sticky_claims: it
            .sticky_claims
            .iter()
            .filter_map(|it| sticky_claim(redactor, it))
            .collect(),
    }
}

fn sticky_claim(redactor: &Redactor, it: &StickyClaimReport) -> Option<StickyClaimReport> {
    if !redactor.access.reads_sticky_claims_of(&it.job) {
        return None;
    }
    Some(StickyClaimReport {
        state: it.state,
        id: it.id.clone(),
        job: it.job.clone(),
        group: it.group.clone(),
        allocation: it.allocation.clone(),
    })
}

fn disk(redactor: &Redactor, it: &Arc<Disk>) -> Arc<Disk> {
    let is_visible = |user: &DiskUser| {
        user.job
            .as_ref()
            .is_some_and(|job| redactor.access.reads(job))
    };
    if it.users().all(is_visible) {
        return it.clone();
    }
    let mut disk = Disk::clone(it);
    disk.writers.retain(is_visible);
    disk.readers.retain(is_visible);
    disk.into()
}
