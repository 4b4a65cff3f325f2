//! The jobs that Nomad would start as writers as soon as it can.

use std::collections::BTreeSet;

use super::disk::WaitingWriter;
use super::index::Index;
use crate::facts::{AccessMode, Allocation, ClientStatus, Group, Job, VolumeRequest};
use crate::memory::Memory;
use crate::names::{Key, Ref};

pub(super) fn derive(index: &Index, memory: &Memory) -> Vec<WaitingWriter> {
    let mut waiting = Vec::new();
    for job in index.facts.jobs.values().filter(|job| index.is_due(job)) {
        for group in job.groups().iter().filter(|it| !it.volumes.is_empty()) {
            let mut placed = index.allocations_of(&job.key).to_vec();
            placed.retain(|alloc| alloc.group_name == group.name && fills_its_slot(index, alloc));
            for alloc in placed.iter().filter(|alloc| !alloc.may_have_mounted()) {
                waiting.extend(pending(alloc, memory));
            }
            waiting.extend(unplaced(index, job, group, &placed));
        }
    }
    waiting
}

/// Whether Nomad has no reason to place another allocation in its stead.
fn fills_its_slot(index: &Index, alloc: &Allocation) -> bool {
    let is_alive = matches!(alloc.client, ClientStatus::Pending | ClientStatus::Running);
    alloc.is_wanted() && is_alive && index.node_is_ready(&alloc.node)
}

/// The write claims that a placed allocation has yet to take.
fn pending(alloc: &Allocation, memory: &Memory) -> Vec<WaitingWriter> {
    alloc
        .volumes()
        .filter(|(key, request)| !request.read_only && memory.holder(key, &alloc.id).is_none())
        .map(|(key, request)| WaitingWriter {
            job: Ref::job(&alloc.job),
            volume: Ref::volume(&key),
            pending: Some(alloc.to_ref()),
            count: 1,
            asks_to_share: request.access_mode == AccessMode::MultiNodeMultiWriter,
        })
        .collect()
}

/// The write claims of the allocations that Nomad has yet to place for the group.
fn unplaced(index: &Index, job: &Job, group: &Group, placed: &[&Allocation]) -> Vec<WaitingWriter> {
    let mut missing = index.wanted(job, group).saturating_sub(placed.len());
    // Nomad counts nothing for a node on which a system job's allocation was stopped, or which is
    // not eligible yet.
    if job.kind.runs_per_node() && group.count > 0 && job.wants_to_run() {
        missing = missing.max(1);
    }
    let mut waiting = Vec::new();
    for request in group.volumes.iter().filter(|request| !request.read_only) {
        // An allocation of an earlier version runs on while its update cannot be placed, and the
        // update may bring this volume.
        let mut count = missing;
        let mut in_use = BTreeSet::new();
        for alloc in placed {
            let is_same_request = |own: &VolumeRequest| {
                own.source == request.source && own.per_alloc == request.per_alloc && !own.read_only
            };
            match alloc.volumes().find(|(_, own)| is_same_request(own)) {
                Some((key, _)) => {
                    in_use.insert(key.id);
                }
                None => count += 1,
            }
        }
        if count == 0 {
            continue;
        }
        for id in request
            .ids(group.count)
            .filter(|id| !request.per_alloc || !in_use.contains(id))
        {
            waiting.push(WaitingWriter {
                job: Ref::job(&job.key),
                volume: Ref::volume(&Key::new(&job.key.namespace, id)),
                pending: None,
                count: if request.per_alloc { 1 } else { count },
                asks_to_share: request.access_mode == AccessMode::MultiNodeMultiWriter,
            });
        }
    }
    waiting
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn an_update_that_is_not_placed_waits_for_the_volume_that_it_brings() {
        let waiting = |s: &Scene| {
            let report = s.report();
            joined(
                report
                    .disks()
                    .flat_map(|disk| &disk.waiting)
                    .map(|it| format!("{} for {}", it.job, it.volume)),
            )
        };
        cases!(s = Scene::usual().writer("web", "n1"), waiting(&s);
            "no update": () => "",
            "another volume": s.group("web").volumes[0].source = "db".into() => "web for db",
        );
    }
}
