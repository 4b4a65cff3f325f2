//! Finds the writer that got a disk after a lost writer, on any node and under any volume ID. If
//! the lost writer had not stopped by then, the disk had two writers.

use jiff::Timestamp;

use super::claim::Claimed;
use super::index::Index;
use crate::facts::{Allocation, ClaimMode};
use crate::memory::{HolderIdentity, LostWriter};
use crate::names::Key;

/// Records the first successor of each lost writer that has none yet. `volumes` and `lost` are
/// those of one disk.
pub(super) fn record(index: &Index, volumes: &[&Claimed], lost: &mut [LostWriter]) {
    if lost.is_empty() {
        return;
    }
    let candidates = present_writers(index, volumes, lost);
    for writer in lost {
        if writer.successor.is_some() || !writer.can_write() {
            continue;
        }
        let started_at = started_at(index, &writer.writer).or(writer.writer.since);
        let successor = candidates.iter().find(|(_, other)| {
            other.allocation != writer.writer.allocation && got_disk_at(index, other) > started_at
        });
        if let Some((volume, other)) = successor {
            writer.successor = Some((volume.clone(), dated_to_its_start(index, other)));
        }
    }
}

/// The holders of write claims and the lost writers that run, each with its volume.
fn present_writers(
    index: &Index,
    volumes: &[&Claimed],
    lost: &[LostWriter],
) -> Vec<(Key, HolderIdentity)> {
    let mut writers = Vec::new();
    for Claimed { volume, claims, .. } in volumes {
        for claim in claims.iter().filter(|claim| claim.mode == ClaimMode::Write) {
            let mut identity = claim.identity();
            identity.since = index.allocation(&claim.allocation).map(|it| it.created_at);
            if let Some(address) = claim.node.as_ref().and_then(|node| index.address_of(node)) {
                identity.address = Some(address);
            }
            writers.push((volume.spec.key.clone(), identity));
        }
    }
    for writer in lost.iter().filter(|it| it.runs && it.can_write()) {
        writers.push((writer.volume.clone(), writer.writer.clone()));
    }
    writers
}

fn started_at(index: &Index, writer: &HolderIdentity) -> Option<Timestamp> {
    index
        .allocation(&writer.allocation)
        .and_then(Allocation::started_at)
}

/// An allocation that has yet to start gets the disk later than any other.
fn got_disk_at(index: &Index, writer: &HolderIdentity) -> Option<Timestamp> {
    match index.allocation(&writer.allocation) {
        Some(alloc) if !alloc.has_ended() => Some(alloc.started_at().unwrap_or(Timestamp::MAX)),
        _ => started_at(index, writer).or(writer.since),
    }
}

fn dated_to_its_start(index: &Index, writer: &HolderIdentity) -> HolderIdentity {
    let now = index.clock.now;
    let since = started_at(index, writer).map_or(now, |at| at.min(now));
    HolderIdentity {
        since: Some(since),
        ..writer.clone()
    }
}
