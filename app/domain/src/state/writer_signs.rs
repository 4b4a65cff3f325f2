//! Any sign makes an allocation a writer to follow: a claim that has lost its holder, a claim that went, a task that has
//! a volume without one, or a mount.

use std::sync::Arc;

use jiff::Timestamp;

use super::claim::Claimed;
use super::index::Index;
use super::lost_writer;
use crate::facts::{AccessMode, Allocation, Host, Mount, NodeEventKind, Source, Volume};
use crate::memory::{Holder, LostWriter, Memory, Registration, Tenant, VolumeMemory};
use crate::names::{AllocationId, Key, Ref};
use crate::table::HashSet;

/// Those that were followed before, and those of which there is a new sign.
pub(super) fn gather(
    index: &Index,
    volumes: &[Claimed],
    earlier: &Memory,
    memory: &Memory,
) -> Vec<LostWriter> {
    let mut writers = earlier.lost_writers.clone();
    let identity = |it: &LostWriter| (it.volume.id.clone(), it.writer.allocation.clone());
    let mut known: HashSet<_> = writers.iter().map(identity).collect();
    let signs = [
        holders_out_of_sight(index, volumes, earlier),
        holders_without_their_claim(index, earlier, memory),
        tasks_without_a_claim(index, volumes, memory, earlier),
        mounts_without_a_task(index, memory),
    ];
    writers.extend(
        signs
            .into_iter()
            .flatten()
            .filter(|it| known.insert(identity(it))),
    );
    // A writer whose volume was gone before csiwatch saw it may have had the disk that its ID names now.
    for writer in writers.iter_mut().filter(|it| it.disk().is_unknown()) {
        if let Some(volume) = index.facts.volumes.get(&writer.volume) {
            *writer = on_volume(writer.clone(), volume);
        }
    }
    writers
}

fn holders_out_of_sight(index: &Index, volumes: &[Claimed], earlier: &Memory) -> Vec<LostWriter> {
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
            let is_hidden = claim.holder_exists
                && (index.allocation(&id).is_none() || index.lacks(&[Source::Nodes]));
            if let Some(holder) = remembered
                .holders
                .get(&id)
                .filter(|it| !it.has_exited() && !is_hidden)
            {
                let writer = of_holder(index, &volume.spec.key, remembered, &id, holder, earlier);
                found.push(LostWriter {
                    doubted_at: Some(claim.since),
                    ..writer
                });
            }
        }
    }
    found
}

fn holders_without_their_claim(
    index: &Index,
    earlier: &Memory,
    memory: &Memory,
) -> Vec<LostWriter> {
    let mut found = Vec::new();
    // Both maps have one order, so they are walked in step.
    let mut present = memory.volumes.iter().peekable();
    for (key, before) in &earlier.volumes {
        while present
            .next_if(|(other, now)| !Arc::ptr_eq(now, before) && *other < key)
            .is_some()
        {}
        let now = present
            .next_if(|(other, now)| Arc::ptr_eq(now, before) || *other == key)
            .map(|(_, now)| now);
        let now = now.filter(|now| now.external_id == before.external_id);
        for (id, holder) in &before.holders {
            let is_held = now.is_some_and(|now| now.holders.contains_key(id));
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

/// For an allocation that ended while csiwatch was not looking. Unless its job is purged, Nomad deletes an allocation
/// only after its exit or its loss. On a node that was not seen to come back, an unmount shows that it was the exit.
/// Where Nomad has dropped the events of that time, that has to do.
fn was_collected_after_its_exit(
    index: &Index,
    writer: &LostWriter,
    holder: &Holder,
    memory: &Memory,
) -> bool {
    let Tenant {
        allocation,
        job,
        node,
        since,
        ..
    } = &writer.writer;
    let node = node
        .as_ref()
        .and_then(|node| index.node(node))
        .filter(|node| node.is_ready());
    let job = job
        .as_ref()
        .and_then(|job| index.facts.jobs.get(&job.key()));
    let (Some(node), Some(job)) = (node, job) else {
        return false;
    };
    let is_collected = index.allocation(allocation).is_none()
        && !index.facts.may_hide(allocation)
        && holder
            .create_index
            .is_none_or(|own| job.create_index <= own);
    let known_until = writer.unmounts_count_after.max(*since);
    let mut events = memory.node_events.get(&node.id).into_iter().flatten();
    let has_unmounted =
        events.any(|it| it.is_unmount_of(&writer.volume.id) && Some(it.at) > known_until);
    let was_always_ready = node.joined_at <= *since;
    is_collected
        && !holder.abandoned
        && was_always_ready
        && (has_unmounted || node.events_since > known_until)
}

/// Nomad's records show these by themselves, so they are found without a memory too.
fn tasks_without_a_claim(
    index: &Index,
    volumes: &[Claimed],
    memory: &Memory,
    earlier: &Memory,
) -> Vec<LostWriter> {
    // Nearly every allocation has one volume and one claim, which spares looking its volume up.
    let claimants: HashSet<&str> = volumes
        .iter()
        .flat_map(|it| &it.claims)
        .map(|it| &*it.allocation.id)
        .collect();
    let is_plain = |alloc: &Allocation| {
        alloc
            .group
            .as_ref()
            .is_some_and(|group| group.volumes.len() == 1)
            && claimants.contains(alloc.id.as_str())
    };
    let mut found = Vec::new();
    for alloc in index
        .facts
        .allocations
        .values()
        .filter(|it| !is_plain(it) && !it.has_exited() && it.may_have_mounted())
    {
        for (key, request) in alloc.volumes() {
            let is_held = memory
                .volumes
                .get(&key)
                .is_some_and(|it| it.holders.contains_key(&alloc.id));
            // A claim that cannot be read now accounts for nothing.
            if is_held
                && index
                    .facts
                    .volumes
                    .get(&key)
                    .is_none_or(|it| it.claims.is_some())
            {
                continue;
            }
            let mut writer = of_task(index, &key, alloc);
            writer.is_reader = request.read_only;
            if writer.disk().is_unknown() {
                writer.is_shared = request.access_mode == AccessMode::MultiNodeMultiWriter;
            }
            writer.has_claim = !index.facts.shows_claims_of(&key);
            let is_same_registration = |volume: &Volume| volume.create_index <= alloc.create_index;
            writer.is_detached = !writer.has_claim
                && index
                    .facts
                    .volumes
                    .get(&key)
                    .is_some_and(|it| is_same_registration(it))
                && lost_writer::has_had_a_controller(index, &writer, false);
            writer.unmounts_count_after = last_event(&writer, earlier);
            found.push(writer);
        }
    }
    found
}

fn mounts_without_a_task(index: &Index, memory: &Memory) -> Vec<LostWriter> {
    let mut found = Vec::new();
    for (key, host, mount) in index
        .hosts
        .all_mounts()
        .filter(|(_, host, _)| host.is_fresh(index.clock.now))
    {
        let Some(id) = &mount.of.allocation else {
            continue;
        };
        let alloc = index.allocation(id);
        // One that has not ended is known by its claim or its task, and a probe can tell of a start before Nomad does.
        let is_held = memory
            .volumes
            .get(&key)
            .is_some_and(|it| it.holders.contains_key(id));
        if alloc.is_some_and(|it| !it.has_ended())
            || alloc.is_none() && is_held && !has_exited(memory, &key, id)
        {
            continue;
        }
        let mut writer = alloc.map_or_else(
            || of_mount(index, &key, id, host, mount),
            |it| of_task(index, &key, it),
        );
        (writer.is_reader, writer.has_claim) = (!mount.writable, is_held);
        if alloc.is_none() && has_exited(memory, &key, id) {
            writer.stopped_by = Some(writer.released_at);
        }
        found.push(writer);
    }
    found
}

fn has_exited(memory: &Memory, key: &Key, id: &AllocationId) -> bool {
    memory
        .volumes
        .get(key)
        .and_then(|it| it.holders.get(id))
        .is_some_and(|holder| holder.has_exited())
}

fn of_holder(
    index: &Index,
    key: &Key,
    volume: &VolumeMemory,
    id: &AllocationId,
    holder: &Holder,
    earlier: &Memory,
) -> LostWriter {
    let mut writer = LostWriter::new(key, holder.tenant(key, id), index.clock.now);
    writer.external_id.clone_from(&volume.external_id);
    if let Some(Registration {
        plugin,
        context,
        is_shared,
        ..
    }) = volume.registration.clone()
    {
        (writer.plugin, writer.context, writer.is_shared) = (plugin, context, is_shared);
    }
    (writer.has_claim, writer.is_reader, writer.stop_time) =
        (true, holder.is_reader, holder.stop_time);
    writer.neighbours = volume
        .holders
        .iter()
        .filter(|(other, it)| *other != id && it.node == holder.node)
        .count();
    writer.unmounts_count_after = last_event(&writer, earlier);
    writer
}

fn of_task(index: &Index, key: &Key, alloc: &Allocation) -> LostWriter {
    let holder = Holder::of(index, alloc, None);
    let stopped_at = index
        .stop(alloc)
        .map(|stop| stop.since)
        .or_else(|| index.ended_at(alloc));
    let writer = LostWriter::new(
        key,
        holder.tenant(key, &alloc.id),
        stopped_at.unwrap_or(index.clock.now),
    );
    inferred(
        index,
        LostWriter {
            stop_time: holder.stop_time,
            ..writer
        },
    )
}

fn of_mount(index: &Index, key: &Key, id: &AllocationId, host: &Host, mount: &Mount) -> LostWriter {
    let node = index.node(&host.report.node);
    let tenant = Tenant {
        allocation: Ref::allocation(&key.namespace, id),
        job: None,
        node: Some(node.map_or_else(|| Ref::node(&host.report.node, ""), |it| it.to_ref())),
        address: node.and_then(|it| it.address.clone()),
        since: None,
    };
    let since = index.clock.since(
        format!("unexplained/{}", mount.path),
        index.clock.assumed_start(),
    );
    inferred(index, LostWriter::new(key, tenant, since))
}

fn inferred(index: &Index, writer: LostWriter) -> LostWriter {
    let writer = LostWriter {
        is_inferred: true,
        reaper_may_have_unmounted: true,
        ..writer
    };
    match index.facts.volumes.get(&writer.volume) {
        Some(volume) => on_volume(writer, volume),
        None => writer,
    }
}

fn on_volume(writer: LostWriter, volume: &Volume) -> LostWriter {
    LostWriter {
        plugin: volume.spec.plugin.clone(),
        external_id: volume.spec.external_id.clone(),
        context: volume.spec.context.clone(),
        is_shared: volume.allows_many_writers(),
        ..writer
    }
}

/// The time of the last mount or unmount of its volume that its node had reported at the look before this one.
fn last_event(writer: &LostWriter, earlier: &Memory) -> Option<Timestamp> {
    let events = earlier
        .node_events
        .get(&writer.writer.node.as_ref()?.into())?;
    let mut own = events
        .iter()
        .filter(|it| matches!(it.kind, NodeEventKind::Mount | NodeEventKind::Unmount));
    own.rfind(|it| it.volume.as_deref() == Some(&writer.volume.id))
        .map(|it| it.at)
}
