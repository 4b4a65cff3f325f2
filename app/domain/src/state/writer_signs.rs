//! Finds the allocations to follow as lost writers. Any one sign is enough: a claim whose holder is
//! not seen to run, a claim that went without an exit, a task that has a volume without a claim, or
//! a mount.

use jiff::Timestamp;

use super::claim::{self, Claimed};
use super::detaches;
use super::index::Index;
use crate::facts::{AccessMode, Allocation, Host, Mount, NodeEventKind, Source, Volume};
use crate::memory::{Holder, HolderIdentity, LostWriter, Memory, VolumeMemory};
use crate::names::{AllocationId, Key, Ref};
use crate::table::HashSet;

/// A writer for each sign in the present facts, the signs from claims first. One allocation can
/// give several.
pub(super) fn find(
    index: &Index,
    volumes: &[Claimed],
    earlier: &Memory,
    memory: &Memory,
) -> Vec<LostWriter> {
    let mut found = holders_not_seen_running(index, volumes, earlier);
    found.extend(holders_whose_claim_went(index, earlier, memory));
    found.extend(tasks_without_a_claim(index, volumes, earlier, memory));
    found.extend(mounts_without_a_task(index, memory));

    found
}

/// The holders that still have their claim, and are seen neither to run nor to have exited.
fn holders_not_seen_running(
    index: &Index,
    volumes: &[Claimed],
    earlier: &Memory,
) -> Vec<LostWriter> {
    let mut found = Vec::new();
    for Claimed {
        volume,
        claims,
        remembered,
        ..
    } in volumes
    {
        let Some(remembered) = remembered else {
            continue;
        };
        for claim in claims.iter().filter(|claim| !claim.is_seen_running()) {
            let id = AllocationId::from(&claim.allocation);
            // A holder that merely cannot be read is not lost. Its claim makes it a writer in
            // doubt.
            let is_unreadable = claim.holder_exists
                && (index.allocation(&id).is_none() || index.lacks(&[Source::Nodes]));
            if !is_unreadable
                && let Some(holder) = remembered.holders.get(&id)
                && !holder.has_exited()
            {
                let mut writer =
                    of_holder(index, &volume.spec.key, remembered, &id, holder, earlier);
                writer.doubted_at = Some(claim.since);
                found.push(writer);
            }
        }
    }
    found
}

/// The holders that had a claim at the last read and have none now, with no sign of their exit.
fn holders_whose_claim_went(index: &Index, earlier: &Memory, memory: &Memory) -> Vec<LostWriter> {
    let mut found = Vec::new();
    for (key, before) in &earlier.volumes {
        let same_disk_now = memory
            .volumes
            .get(key)
            .filter(|now| now.external_id == before.external_id);
        for (id, holder) in &before.holders {
            let is_held = same_disk_now.is_some_and(|now| now.holders.contains_key(id));
            if is_held || holder.has_exited() {
                continue;
            }
            let writer = of_holder(index, key, before, id, holder, earlier);
            if !was_collected_after_its_exit(index, &writer, holder, memory) {
                found.push(writer);
            }
        }
    }
    found
}

/// Whether an allocation exited and was garbage-collected while csiwatch was not looking.
///
/// Unless its job is purged, Nomad deletes an allocation only after its exit or its loss. If the
/// node never had to rejoin, an unmount shows that it was an exit. Where Nomad has dropped the
/// events of that time, the node's unbroken contact has to be enough.
fn was_collected_after_its_exit(
    index: &Index,
    writer: &LostWriter,
    holder: &Holder,
    memory: &Memory,
) -> bool {
    let HolderIdentity {
        allocation,
        job,
        node,
        since,
        ..
    } = &writer.writer;
    let node = node.as_ref().and_then(|node| index.node(node));
    let job = job
        .as_ref()
        .and_then(|job| index.facts.jobs.get(&job.key()));
    let (Some(node), Some(job)) = (node, job) else {
        return false;
    };
    let is_gone = index.allocation(allocation).is_none() && !index.facts.may_hide(allocation);
    let job_was_purged = holder
        .create_index
        .is_some_and(|own| job.create_index > own);
    let was_always_ready = node.is_ready() && node.joined_at <= *since;
    let known_until = writer.unmounts_count_after.max(*since);
    let has_unmounted = memory
        .events_of(&node.id)
        .iter()
        .any(|event| event.is_unmount_of(&writer.volume.id) && Some(event.at) > known_until);
    let has_dropped_events = node.events_since > known_until;
    is_gone
        && !job_was_purged
        && !holder.abandoned
        && was_always_ready
        && (has_unmounted || has_dropped_events)
}

/// The allocations that may have mounted a volume, have not exited, and have no claim on it.
/// Nomad's records show these, so they are found without a memory too.
fn tasks_without_a_claim(
    index: &Index,
    volumes: &[Claimed],
    earlier: &Memory,
    memory: &Memory,
) -> Vec<LostWriter> {
    let holders: HashSet<&str> = volumes
        .iter()
        .flat_map(|it| &it.claims)
        .map(|claim| &*claim.allocation.id)
        .collect();
    let mut found = Vec::new();
    for alloc in index.facts.allocations.values() {
        // Nearly every allocation asks for one volume and has a claim, so its volume need not be
        // looked up.
        let asks_for_one = alloc.group.as_ref().is_some_and(|it| it.volumes.len() == 1);
        let holds_its_only_volume = asks_for_one && holders.contains(alloc.id.as_str());
        if holds_its_only_volume || alloc.has_exited() || !alloc.may_have_mounted() {
            continue;
        }
        for (key, request) in alloc.volumes() {
            let volume = index.facts.volumes.get(&key);
            // A remembered claim accounts for nothing while the volume's claims cannot be read.
            if memory.holder(&key, &alloc.id).is_some()
                && volume.is_none_or(|it| it.claims.is_some())
            {
                continue;
            }
            let mut writer = of_task(index, &key, alloc);
            writer.is_reader = request.read_only;
            if writer.disk().is_unknown() {
                writer.is_shared = request.access_mode == AccessMode::MultiNodeMultiWriter;
            }
            writer.has_claim = !index.facts.shows_claims_of(&key);
            // A deregistration takes the claims away and detaches nothing.
            let is_same_registration =
                volume.is_some_and(|it| it.create_index <= alloc.create_index);
            writer.is_detached = !writer.has_claim
                && is_same_registration
                && !detaches::may_be_kept_attached(&writer, memory)
                && detaches::had_controller_to_detach(index, &writer, false);
            writer.unmounts_count_after = last_known_event(&writer, earlier);
            found.push(writer);
        }
    }
    found
}

/// The allocations that have ended or are gone from Nomad, and whose mount a probe still sees.
fn mounts_without_a_task(index: &Index, memory: &Memory) -> Vec<LostWriter> {
    let mut found = Vec::new();
    for (key, host, mount) in index.hosts.all_mounts() {
        let Some(id) = &mount.of.allocation else {
            continue;
        };
        if !host.is_fresh(index.clock.now) {
            continue;
        }
        let holder = memory.holder(&key, id);
        // An allocation that has not ended is known by its claim or its task. A probe can also
        // report a start before Nomad does.
        let mut writer = match (index.allocation(id), holder) {
            (Some(alloc), _) if !alloc.has_ended() => continue,
            (None, Some(holder)) if !holder.has_exited() => continue,
            (Some(alloc), _) => of_task(index, &key, alloc),
            (None, Some(_exited)) => {
                let mut writer = of_mount(index, &key, id, host, mount);
                writer.stopped_by = Some(writer.released_at);
                writer
            }
            (None, None) => of_mount(index, &key, id, host, mount),
        };
        writer.is_reader = !mount.writable;
        writer.has_claim = holder.is_some();
        found.push(writer);
    }
    found
}

/// A writer that is known by its claim.
fn of_holder(
    index: &Index,
    key: &Key,
    volume: &VolumeMemory,
    id: &AllocationId,
    holder: &Holder,
    earlier: &Memory,
) -> LostWriter {
    let mut writer = LostWriter::new(key, holder.identity(key, id), index.clock.now);
    writer.external_id = volume.external_id.clone();
    if let Some(registration) = &volume.registration {
        writer.plugin = registration.plugin.clone();
        writer.context = registration.context.clone();
        writer.is_shared = registration.is_shared;
    }
    writer.has_claim = true;
    writer.is_reader = holder.is_reader;
    writer.stop_time = holder.stop_time;
    writer.neighbours = volume
        .holders
        .iter()
        .filter(|(other, it)| *other != id && it.node == holder.node)
        .count();
    writer.unmounts_count_after = last_known_event(&writer, earlier);
    writer
}

/// A writer that is known by Nomad's record of its allocation.
pub(super) fn of_task(index: &Index, key: &Key, alloc: &Allocation) -> LostWriter {
    let holder = claim::remember_holder(index, alloc, None);
    let stopped_at = match index.stop(alloc) {
        Some(stop) => stop.since,
        None => index.ended_at(alloc).unwrap_or(index.clock.now),
    };
    let mut writer = without_a_seen_claim(index, key, holder.identity(key, &alloc.id), stopped_at);
    writer.stop_time = holder.stop_time;
    writer
}

/// A writer that is known only by a mount that a probe sees.
fn of_mount(index: &Index, key: &Key, id: &AllocationId, host: &Host, mount: &Mount) -> LostWriter {
    let node = &host.report.node;
    let identity = HolderIdentity {
        allocation: Ref::allocation(&key.namespace, id),
        job: None,
        node: Some(index.node_ref(node)),
        address: index.address_of(node),
        since: None,
    };
    without_a_seen_claim(index, key, identity, index.hosts.unexplained_since(mount))
}

/// csiwatch did not see how this writer's claim went, so the reaper may have taken it.
fn without_a_seen_claim(
    index: &Index,
    key: &Key,
    identity: HolderIdentity,
    released_at: Timestamp,
) -> LostWriter {
    let mut writer = LostWriter::new(key, identity, released_at);
    writer.is_inferred = true;
    writer.reaper_may_have_unmounted = true;
    if let Some(volume) = index.facts.volumes.get(key) {
        assign_disk(&mut writer, volume);
    }
    writer
}

/// Records that the writer has the disk which this volume names.
pub(super) fn assign_disk(writer: &mut LostWriter, volume: &Volume) {
    writer.plugin = volume.spec.plugin.clone();
    writer.external_id = volume.spec.external_id.clone();
    writer.context = volume.spec.context.clone();
    writer.is_shared = volume.allows_many_writers();
}

/// The time of the last mount or unmount of the writer's volume that its node had reported by the
/// previous read.
fn last_known_event(writer: &LostWriter, earlier: &Memory) -> Option<Timestamp> {
    let events = earlier.events_of(&writer.writer.node.as_ref()?.into());
    let last = events.iter().rfind(|event| {
        matches!(event.kind, NodeEventKind::Mount | NodeEventKind::Unmount)
            && event.volume.as_deref() == Some(&writer.volume.id)
    });
    last.map(|event| event.at)
}
