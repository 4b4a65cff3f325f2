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
        for group in job
            .groups()
            .iter()
            .filter(|group| !group.volumes.is_empty())
        {
            let is_placed = |alloc: &&Allocation| {
                let is_alive =
                    matches!(alloc.client, ClientStatus::Pending | ClientStatus::Running);
                alloc.group_name == group.name
                    && alloc.is_wanted()
                    && is_alive
                    && index.node_is_ready(&alloc.node)
            };
            let placed: Vec<_> = index
                .allocations_of(&job.key)
                .iter()
                .copied()
                .filter(is_placed)
                .collect();
            for alloc in placed.iter().filter(|alloc| !alloc.may_have_mounted()) {
                waiting.extend(pending(alloc, memory));
            }
            waiting.extend(unplaced(index, job, group, &placed));
        }
    }
    waiting
}

fn pending(alloc: &Allocation, memory: &Memory) -> Vec<WaitingWriter> {
    let is_held = |key: &Key| {
        memory
            .volumes
            .get(key)
            .is_some_and(|it| it.holders.contains_key(&alloc.id))
    };
    let wanted = alloc
        .volumes()
        .filter(|(key, request)| !request.read_only && !is_held(key));
    wanted
        .map(|(key, request)| WaitingWriter {
            job: Ref::job(&alloc.job),
            volume: Ref::volume(&key),
            pending: Some(alloc.to_ref()),
            count: 1,
            asks_to_share: request.access_mode == AccessMode::MultiNodeMultiWriter,
        })
        .collect()
}

fn unplaced(index: &Index, job: &Job, group: &Group, placed: &[&Allocation]) -> Vec<WaitingWriter> {
    let mut missing = index.wanted(job, group).saturating_sub(placed.len());
    // Nomad counts nothing for a node on which a system job's allocation was stopped, or which is not eligible yet.
    if job.kind.runs_per_node() && group.count > 0 && job.wants_to_run() {
        missing = missing.max(1);
    }
    let mut waiting = Vec::new();
    for request in group.volumes.iter().filter(|request| !request.read_only) {
        // An allocation of an earlier version runs on while its update cannot be placed, and the update may bring this volume.
        let (mut count, mut in_use) = (missing, BTreeSet::new());
        for alloc in placed {
            let is_it = |own: &VolumeRequest| {
                own.source == request.source && own.per_alloc == request.per_alloc && !own.read_only
            };
            match alloc.volumes().find(|(_, own)| is_it(own)) {
                Some((key, _)) => _ = in_use.insert(key.id),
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
