//! Follows each allocation whose use of a disk its claim no longer accounts for, until there is
//! proof that it has stopped.
//!
//! Only four things are proof: its node reported the exit, its host released the device, a
//! controller took the disk away, or a person vouched for it. Time is no proof, and neither is
//! silence, a purge, a garbage collection or a deregistration.
//!
//! [`follow_all`] records what the present facts show of each writer. `writer_verdict.rs` then
//! decides what that proves.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::hosts::OnHost;
use super::index::Index;
use super::volume_writes::VolumeWrites;
use super::{detaches, unmounts};
use crate::facts::{Allocation, ClientStatus, Source};
use crate::memory::{LostWriter, Memory};
use crate::names::AllocationId;
use crate::table::{HashMap, HashSet};

/// A client that is in contact releases its claim first. The server hears of the exit and the
/// unmount within this time.
pub(super) const REPORT_LAG: SignedDuration = SignedDuration::from_secs(15);

/// Updates each writer with what Nomad and the probes say of it now.
pub(super) fn follow_all(
    index: &Index,
    writers: &mut [LostWriter],
    earlier: &Memory,
    memory: &mut Memory,
) {
    let on_hosts: Vec<_> = writers
        .iter()
        .map(|writer| seen_on_host(index, writer, earlier))
        .collect();
    let writes = VolumeWrites::since(earlier.last_look, index.facts);
    let volumes_of_jobs: HashSet<_> = writers
        .iter()
        .map(|it| (it.writer.job.clone(), it.volume.clone()))
        .collect();
    for (writer, on_host) in writers.iter_mut().zip(&on_hosts) {
        // The allocations of a purged job release their claims together. If those writes counted as
        // waking the reaper, only the first allocation could ever be cleared.
        let job = writer.writer.job.clone();
        let may_reaper_have_woken = |before_index| {
            writes.may_have_woken_reaper(
                |volume| volumes_of_jobs.contains(&(job.clone(), volume.clone())),
                before_index,
            )
        };
        follow_claim(index, writer, may_reaper_have_woken, earlier, memory);
        if !is_allocation_unreadable(index, writer) {
            follow_task(index, writer, memory, on_host);
        }
    }
    memory.seen_gone = first_seen_gone_by_probes(index, writers, &on_hosts, earlier);
    apply_stops_to_all_volumes(writers, &memory.seen_gone);
}

/// An allocation that cannot be read has not vanished.
fn is_allocation_unreadable(index: &Index, writer: &LostWriter) -> bool {
    let allocation = &writer.writer.allocation;
    index.allocation(allocation).is_none() && index.facts.may_hide(allocation)
}

/// An allocation that has stopped has stopped for all of its volumes, whichever of them gave the
/// proof.
fn apply_stops_to_all_volumes(
    writers: &mut [LostWriter],
    seen_gone: &BTreeMap<AllocationId, Timestamp>,
) {
    let mut stopped = HashMap::default();
    for writer in writers.iter() {
        if let Some(at) = writer.stopped_by {
            stopped.insert(writer.allocation_id(), at);
        }
    }
    for writer in writers {
        let id = writer.allocation_id();
        if writer.stopped_by.is_none()
            && let Some(&at) = stopped.get(&id)
            && !writer.runs
            && !writer.ran_after(at)
        {
            writer.stopped_by = Some(at);
        }
        if let Some(&gone_at) = seen_gone.get(&id) {
            writer.stopped_by = Some(writer.stopped_by.map_or(gone_at, |at| at.min(gone_at)));
        }
    }
}

/// What the probe on the writer's node shows of it.
fn seen_on_host(index: &Index, writer: &LostWriter, earlier: &Memory) -> OnHost {
    let Some(node) = &writer.writer.node else {
        return OnHost::Unseen;
    };
    let id = writer.allocation_id();
    let mut lost_at = writer.released_at;
    if let Some(doubted_at) = writer.doubted_at {
        lost_at = lost_at.min(doubted_at);
    }
    if let Some(ended_at) = index.allocation(&id).and_then(|it| index.ended_at(it)) {
        lost_at = lost_at.min(ended_at);
    }
    if let Some(&gone_at) = earlier.seen_gone.get(&id) {
        lost_at = lost_at.min(gone_at);
    }
    index
        .hosts
        .seen_on_host(&node.into(), &writer.volume, &id, lost_at)
}

/// For each allocation, the time of the first probe report that found it gone from every disk that
/// it can write to. Any sign of the allocation, on any of its volumes, cancels that.
fn first_seen_gone_by_probes(
    index: &Index,
    writers: &[LostWriter],
    on_hosts: &[OnHost],
    earlier: &Memory,
) -> BTreeMap<AllocationId, Timestamp> {
    let mut gone = BTreeMap::new();
    let mut unproven = HashSet::default();
    for (writer, on_host) in writers.iter().zip(on_hosts) {
        let id = writer.allocation_id();
        if writer.runs
            || index.wants_writer_to_run(writer)
            || matches!(on_host, OnHost::Mounted | OnHost::KeptIdle)
        {
            unproven.insert(id);
        } else if let Some(at) = earlier.seen_gone.get(&id) {
            gone.insert(id, *at);
        } else if *on_host == OnHost::Gone
            && let Some(host) = index.host_of(writer)
        {
            gone.insert(id, host.heard_at);
        } else if writer.can_write() {
            // That the kernel has released one disk says nothing of what holds another.
            unproven.insert(id);
        }
    }
    gone.retain(|id, _| !unproven.contains(id));
    gone
}

/// Records when the writer's claim goes, and what Nomad did about the disk then.
/// `may_reaper_have_woken` takes the Raft index before which a write to a volume matters.
fn follow_claim(
    index: &Index,
    writer: &mut LostWriter,
    may_reaper_have_woken: impl Fn(Option<u64>) -> bool,
    earlier: &Memory,
    memory: &Memory,
) {
    let holder = memory
        .volumes
        .get(&writer.volume)
        .filter(|volume| volume.external_id == writer.external_id)
        .and_then(|volume| volume.holders.get(&writer.allocation_id()));
    if writer.writer.node.is_none()
        && let Some(holder) = holder
    {
        writer.writer.node = holder.node.clone();
        writer.writer.address = holder.address.clone();
    }
    let had_claim = writer.has_claim;
    // A claim that cannot be read has not gone.
    writer.has_claim =
        holder.is_some() || had_claim && !index.facts.shows_claims_of(&writer.volume);
    if !had_claim {
        if writer.is_detached && !detaches::is_final(index, writer) {
            writer.is_detached = detaches::had_controller_to_detach(index, writer, true);
        }
        return;
    }
    // The reaper makes a node that is in contact unmount, whether or not the task there has ended.
    let may_have_been_in_contact =
        index.is_node_in_contact(writer) || earlier.last_look.is_none() && !writer.was_cut_off;
    if may_have_been_in_contact {
        writer.reaper_may_have_unmounted |= may_reaper_have_woken(index_of_release(index, writer))
            || earlier.stuck.contains_key(&writer.allocation_id())
            || unmounts::is_too_late_for_its_client(index, writer);
    }
    if !writer.has_claim {
        writer.released_at = index.clock.now;
        writer.is_detached = detaches::release_detached_the_disk(index, writer, earlier, memory);
    }
}

/// The Raft index of the last write to the writer's volume, once its claim there has gone.
fn index_of_release(index: &Index, writer: &LostWriter) -> Option<u64> {
    let volume = index.facts.volumes.get(&writer.volume)?;
    if writer.has_claim || volume.spec.external_id != writer.external_id {
        return None;
    }
    Some(volume.modify_index)
}

/// What was known of a writer's task before the present facts.
#[derive(Clone, Copy)]
struct Previously {
    ran: bool,
    had_process: bool,
}

/// Records whether the writer runs, until when it certainly ran, and by when it had certainly
/// stopped.
fn follow_task(index: &Index, writer: &mut LostWriter, memory: &Memory, on_host: &OnHost) {
    let previously = Previously {
        ran: writer.runs,
        had_process: writer.process.is_some(),
    };
    let alloc = index.allocation(&writer.writer.allocation);
    let is_in_contact = index.is_node_in_contact(writer);
    writer.was_cut_off |= !is_in_contact && !index.lacks(&[Source::Nodes])
        || alloc.is_some_and(|alloc| alloc.client == ClientStatus::Lost);

    follow_process(index, writer, on_host, previously);
    writer.runs = writer.process.is_some() || client_says_it_runs(index, writer, on_host);
    // An allocation that will not stop does not unmount, so the next unmount is the reaper's.
    if let Some(stop) = alloc.and_then(|alloc| index.stop(alloc)) {
        writer.reaper_may_have_unmounted |= stop.stuck;
    }
    if writer.runs {
        writer.stopped_by = None;
    } else {
        look_for_proof_of_stop(index, writer, memory, previously);
    }

    // After a reported exit, a mount that nothing uses is no writer.
    let is_mounted =
        *on_host == OnHost::Mounted || *on_host == OnHost::KeptIdle && writer.stopped_by.is_none();
    let nomad_will_unmount = is_in_contact && writer.has_claim;
    writer.is_left_mounted = is_mounted && !nomad_will_unmount;
    writer.doubted_at = in_doubt_since(index, writer, previously);
}

/// Records whether a probe sees a process of the writer, and when it stopped seeing one.
fn follow_process(
    index: &Index,
    writer: &mut LostWriter,
    on_host: &OnHost,
    previously: Previously,
) {
    let now = index.clock.now;
    let host = index.host_of(writer);
    if let OnHost::InUse(process) = on_host {
        writer.process = Some(process.clone());
        writer.was_missed = false;
        if let Some(host) = host {
            // In an ordinary release, the probe's last report is a moment older than the exit and
            // still has the process.
            let exit_is_due = writer
                .released_at
                .saturating_add(REPORT_LAG)
                .unwrap_or(Timestamp::MAX);
            writer.was_seen_running |=
                writer.was_cut_off || index.hosts.has_looked_since(host, exit_is_due);
        }
        return;
    }
    writer.process = None;
    if previously.had_process && writer.was_seen_running {
        writer.was_missed = host.is_some_and(|host| host.is_fresh(now));
        writer.note_ran_until(host.map_or(now, |host| host.heard_at.min(now)));
    }
}

/// Whether the writer's client reports a running task, and can be believed.
fn client_says_it_runs(index: &Index, writer: &LostWriter, on_host: &OnHost) -> bool {
    let Some(alloc) = index.allocation(&writer.writer.allocation) else {
        return false;
    };
    // A client that has come back reports an allocation as pending until it has looked for the
    // tasks.
    let is_restoring = writer.was_cut_off && alloc.client == ClientStatus::Pending;
    // A probe knows better than a client, which may repeat what it knew before a reboot.
    let is_disproved = *on_host == OnHost::Gone && !index.wants_writer_to_run(writer);
    index.is_node_in_contact(writer)
        && !alloc.has_ended()
        && alloc.client != ClientStatus::Unknown
        && !is_restoring
        && !is_disproved
}

/// Sets `stopped_by` for a writer that nothing shows running, if its node has reported the exit.
fn look_for_proof_of_stop(
    index: &Index,
    writer: &mut LostWriter,
    memory: &Memory,
    previously: Previously,
) {
    // A task that a probe saw outlive its allocation has not stopped just because Nomad says so.
    let outlived_allocation = writer.was_seen_running && previously.had_process;
    let client_said_it_ran = previously.ran && !previously.had_process;
    match index.allocation(&writer.writer.allocation) {
        Some(alloc) if alloc.has_exited() => {
            let exited_at = exited_at(alloc);
            if probe_lost_it_with_its_exit(writer, alloc) {
                writer.note_ran_until(exited_at);
                writer.stopped_by = writer.ran_until;
            } else if outlived_allocation {
                writer.stopped_by = None;
            } else if !writer.ran_after(alloc.modified_at) {
                writer.stopped_by = Some(exited_at);
                if previously.ran || was_killed(alloc) {
                    writer.note_ran_until(exited_at);
                }
            }
        }
        None if outlived_allocation => writer.stopped_by = None,
        _ if client_said_it_ran => writer.ran_until = Some(index.clock.now),
        None if writer.stopped_by.is_none() => {
            if let Some(at) = unmounts::unmount_that_proves_exit(index, writer, memory)
                && !writer.ran_after(at)
            {
                writer.stopped_by = Some(at);
            }
        }
        _ => {}
    }
}

/// A probe looks every few seconds, so it finds a task gone a moment after the client has reported
/// the exit.
fn probe_lost_it_with_its_exit(writer: &LostWriter, alloc: &Allocation) -> bool {
    writer.was_missed && writer.ran_until <= alloc.modified_at.checked_add(REPORT_LAG).ok()
}

/// Since when nothing has said that the writer runs. `None` while it does run.
fn in_doubt_since(index: &Index, writer: &LostWriter, previously: Previously) -> Option<Timestamp> {
    if writer.runs {
        None
    } else if writer.doubted_at.is_some() {
        writer.doubted_at
    } else if previously.ran {
        Some(index.clock.now)
    } else {
        let alloc = index.allocation(&writer.writer.allocation);
        let ended_at = alloc.and_then(|alloc| index.ended_at(alloc));
        Some(ended_at.unwrap_or(writer.released_at))
    }
}

/// When the allocation's last task ended.
fn exited_at(alloc: &Allocation) -> Timestamp {
    let by_event = alloc
        .last_event("Terminated")
        .or(alloc.events.last())
        .map(|event| event.at);
    alloc.bounded(by_event.max(alloc.finished_at).unwrap_or(alloc.modified_at))
}

/// Whether the client had to kill the task, which shows that it ran until then. A client that comes
/// back signals a task that it finds running, and says so when it finds none.
fn was_killed(alloc: &Allocation) -> bool {
    let at = |kind| alloc.last_event(kind).map(|event| event.at);
    at("Failed Restoring Task").is_none()
        && at("Killing").is_some()
        && at("Killing") <= at("Terminated")
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_lone_unmount_counts_once_the_client_has_had_the_time_to_kill_the_task() {
        let purged = |s: &mut Scene, at| {
            _ = s
                .seen(200)
                .collect("a2")
                .purge("db")
                .release("a2")
                .unmount("n0", "db", at)
                .seen(at)
        };
        let outline = |s: &Scene| format!("{} {}", outline(s), s.health(&volume("db")));
        cases!(s = Scene::usual(), outline(&s);
            "too soon": s.with(|s| purged(s, 9)) => "a2 in doubt healthy",
            "in time": s.with(|s| purged(s, 10)) => " healthy",
            "a second one shows the exit": s.with(|s| purged(s, 9)).unmount("n0", "db", 5) => " healthy",
            "a task that may take long raises nothing meanwhile":
                s.with(|s| std::sync::Arc::make_mut(s.alloc("a2").group.as_mut().unwrap()).stop_time = Some(jiff::SignedDuration::from_secs(50))).with(|s| purged(s, 40))
                => "a2 in doubt healthy",
            "another allocation of its job released first":
                s.with(|s| {
                    s.writer("web", "n1").alloc("a3").job = key("db");
                    s.seen(200).collect("a2").collect("a3").purge("db").purge("web").seen(21);
                    s.release("a3").unmount("n1", "web", 20).volume("web").modify_index = 50;
                    s.release("a2").unmount("n0", "db", 20).volume("db").modify_index = 51;
                    s.seen(20);
                })
                => " healthy",
            "its node was lost since": s.with(|s| purged(s, 20)).node_down("n0", 15) => "a2 in doubt healthy",
        );
    }

    /// The writers of every disk, and then those that may have stopped too late.
    fn outline(scene: &Scene) -> String {
        let report = scene.report();
        let writers = report
            .disks()
            .flat_map(|disk| &disk.writers)
            .map(|it| format!("{} {}", it.vouch_target().unwrap(), it.state));
        let late = report
            .disks()
            .flat_map(|disk| &disk.overlaps)
            .filter(|it| it.stopped_by.is_some());
        joined(writers.chain(late.map(|it| format!("{} late", it.writer.allocation))))
    }

    #[test]
    fn a_holder_is_a_writer_until_there_is_proof_that_it_stopped() {
        cases!(s = Scene::usual().seen(200), outline(&s);
            "it runs": () => "a2 running",
            "it has exited": s.end("a2", 1) => "",
            "its node is cut off": s.node_down("n0", 1) => "a2 in doubt",
            "and back": s.node_down("n0", 50).seen(50).status("n0", NodeStatus::Ready, 1) => "a2 running",
            "lost, with its claim": s.crash("n0", 99).seen(99) => "a2 in doubt",
            "without": s.crash("n0", 99).seen(99).release("a2") => "a2 in doubt",
            "lost on a node that is back": s.lose("a2", 99).seen(99).release("a2") => "a2 in doubt",
            "lost between two looks": s.crash("n0", 99).release("a2") => "a2 in doubt",
            "collected with its node down": s.crash("n0", 99).release("a2").collect("a2") => "a2 in doubt",
            "purged": s.release("a2").collect("a2").purge("db") => "a2 in doubt",
            "a year ago": s.release("a2").collect("a2").purge("db").seen(31_000_000) => "a2 in doubt",
            "deregistered": s.crash("n0", 99).deregister("db") => "a2 in doubt",
            "it had exited": s.end("a2", 99).seen(99).node_down("n0", 50).release("a2").collect("a2") => "",
            "a reader": s.with(|s| s.claims("db")[0].mode = ClaimMode::Read).crash("n0", 99).seen(99).release("a2") => "",
            "one of many writers": s.share("db").crash("n0", 99).seen(99).release("a2") => "a2 in doubt",
            "its exit is on its way": s.signal("a2", 99).seen(99).release("a2") => "a2 running",
            "its claim was erased": s.release("a2") => "a2 running",
            "allocations cannot be read": s.hide(Source::Allocations) => "a2 in doubt",
            "and then can": s.with(|s| s.memory = s.clone().hide(Source::Allocations).seen(9).memory.clone()) => "a2 running",
            "a slow clock, in contact":
                s.signal("a2", 99).seen(99).release("a2").and_place("db", "n1").seen(50).event("a2", "Terminated", 35).end("a2", 30)
                => "a3 running",
            "it outlasted the next by more":
                s.signal("a2", 99).seen(99).release("a2").and_place("db", "n1").seen(50).event("a2", "Terminated", 34).end("a2", 30)
                => "a3 running, a2 late",
        );
    }

    #[test]
    fn a_writer_that_was_collected_unseen_has_stopped_only_if_its_node_shows_that() {
        cases!(s = Scene::usual().seen(200).release("a2").collect("a2"), outline(&s);
            "nothing does": s.away() => "a2 in doubt",
            "an unmount": s.away().unmount("n0", "db", 99) => "",
            "which may be the reaper's, after a purge": s.away().unmount("n0", "db", 99).purge("db") => "a2 in doubt",
            "or a purge and a new job": s.away().unmount("n0", "db", 99).job("db").create_index = 9 => "a2 in doubt",
            "its events were dropped": s.away().node("n0").events_since = Some(ago(99)) => "",
            "and it was down meanwhile": s.away().with(|s| s.node("n0").joined_at = Some(ago(150))).unmount("n0", "db", 99)
                => "a2 in doubt",
        );
    }

    #[test]
    fn a_purged_writer_has_stopped_once_its_own_client_has_unmounted() {
        let wake_reaper = |s: &mut Scene| s.volume("web").modify_index += 1;
        let released = |s: &mut Scene| s.release("a2").volume("db").modify_index += 5;
        let purged = Scene::usual()
            .writer("web", "n1")
            .exit("a3", 300)
            .seen(99)
            .collect("a2")
            .purge("db")
            .seen(15)
            .clone();
        cases!(s = purged, outline(&s);
            "no unmount": s.with(released) => "a2 in doubt",
            "an unmount": s.with(released).unmount("n0", "db", 5) => "",
            "it failed": s.with(released).unmount("n0", "db: busy", 5) => "a2 in doubt",
            "another volume's": s.with(released).unmount("n0", "web", 5) => "a2 in doubt",
            "its claim is still there": s.unmount("n0", "db", 5) => "a2 in doubt",
            "the reaper was woken": s.with(wake_reaper).with(released).unmount("n0", "db", 5) => "a2 in doubt",
            "and then its client unmounted too": s.with(wake_reaper).with(released).unmount("n0", "db", 9).unmount("n0", "db", 5) => "",
            "or the next allocation did":
                s.with(wake_reaper).with(released).unmount("n0", "db", 9).node_event("n0", NodeEventKind::Mount, "db", 8).unmount("n0", "db", 5)
                => "a2 in doubt",
            "the reaper was woken afterwards": s.with(released).with(|s| s.volume("web").modify_index = 9).unmount("n0", "db", 5) => "",
            "csiwatch was away": s.away().with(released).unmount("n0", "db", 5) => "a2 in doubt",
            "it took longer than a task may": s.with(|s| s.memory.lost_writers[0].doubted_at = Some(ago(21))).with(released).unmount("n0", "db", 5)
                => "a2 in doubt",
        );
        cases!(s = Scene::usual().share("db").and_place("db", "n0").seen(99).collect("a2").collect("a3").purge("db").release("a2").release("a3").seen(20), outline(&s);
            "one of two on a node": s.unmount("n0", "db", 5) => "a2 in doubt, a3 in doubt",
            "both": s.unmount("n0", "db", 5).unmount("n0", "db", 4) => "",
        );
    }

    #[test]
    fn nomads_records_show_a_lost_writer_without_a_memory() {
        cases!(s = Scene::usual().event("a2", "Started", 500).release("a2"), outline(&s);
            "lost": s.crash("n0", 1) => "a2 in doubt",
            "stopping": s.signal("a2", 1) => "a2 running",
            "a task is left": s.fail_with_live_task("a2", 15) => "a2 running",
            "exited": s.end("a2", 99) => "",
            "never started": s.crash("n0", 1).alloc("a2").events.clear() => "",
            "its start is among the dropped events":
                s.crash("n0", 1).with(|s| s.alloc("a2").events.clear()).with(|s| (0..10).for_each(|_| _ = s.event("a2", "Signaling", 9)))
                => "a2 in doubt",
            "unread claims": s.crash("n0", 1).hide_claims("db") => "a2 in doubt",
            "no volume": s.crash("n0", 1).deregister("db") => "a2 in doubt",
        );
    }

    #[test]
    fn a_controller_clears_a_writer_only_if_it_surely_detached_the_disk() {
        cases!(s = Scene::with_controller().crash("n0", 99).seen(99), outline(&s);
            "detached": s.release("a2") => "",
            "it does not detach":
                s.with(|s| s.fingerprint(Role::Controller, "n1").attaches = Some(false)).seen(98).release("a2")
                => "a2 in doubt",
            "it did not then":
                s.with(|s| s.fingerprint(Role::Controller, "n1").attaches = None).seen(98).release("a2").fingerprint(Role::Controller, "n1").attaches = Some(true)
                => "a2 in doubt",
            "it may not now": s.release("a2").hide_plugin_detail() => "a2 in doubt",
            "only one of two does":
                s.and_place("controller", "n0").with(|s| s.fingerprint(Role::Controller, "n1").attaches = Some(false)).seen(98).release("a2")
                => "a2 in doubt",
            "csiwatch was away": s.away().release("a2") => "",
            "and the controller is new": s.away().release("a2").alloc("a3").created_at = ago(50) => "a2 in doubt",
            "deregistered": s.deregister("db") => "a2 in doubt",
            "registered anew": s.release("a2").volume("db").create_index = 9 => "a2 in doubt",
            "which shows only at the next look": s.collect("a2").release("a2").seen(4).facts.nodes.remove(&"n0".into()) => "a2 in doubt",
            "long after the detach": s.collect("a2").release("a2").seen(9).facts.nodes.remove(&"n0".into()) => "",
            "Nomad forgot the node": s.release("a2").facts.nodes.remove(&"n0".into()) => "a2 in doubt",
        );
        cases!(s = Scene::with_controller().share("db").event("a2", "Started", 500).lose("a2", 99), outline(&s);
            "a holder on another node": s.seen(99).and_place("db", "n1").release("a2") => "a4 running",
            "one on its node keeps the disk there": s.and_place("db", "n0").seen(99).release("a2") => "a4 running, a2 in doubt",
            "also if it is first seen with the release": s.seen(99).and_place("db", "n0").release("a2") => "a4 running, a2 in doubt",
            "or without a memory": s.and_place("db", "n0").release("a2") => "a4 running, a2 in doubt",
            "it came after the release": s.seen(99).release("a2").seen(50).and_place("db", "n0") => "a4 running",
        );
    }

    #[test]
    fn a_writer_is_followed_until_it_is_known_to_have_stopped() {
        let back = |s: &mut Scene| {
            _ = s
                .status("n0", NodeStatus::Ready, 60)
                .signal("a2", 60)
                .seen(60)
        };
        cases!(s = Scene::with_lost_writer(), outline(&s);
            "its exit is reported": s.end("a2", 5) => "",
            "collected, and unmounted": s.status("n0", NodeStatus::Ready, 9).collect("a2").unmount("n0", "db", 5) => "",
            "its predecessor's unmount": s.status("n0", NodeStatus::Ready, 9).collect("a2").unmount("n0", "db", 300).node_event("n0", NodeEventKind::Mount, "db", 299) => "a2 in doubt",
            "its own after that": s.status("n0", NodeStatus::Ready, 9).collect("a2").node_event("n0", NodeEventKind::Mount, "db", 299).unmount("n0", "db", 5) => "",
            "or a namesake's": s.status("n0", NodeStatus::Ready, 9).collect("a2").unmount("n0", "db", 5).job_asking_for("covert", "db").and_place("covert", "n0").release("covert3").end("covert3", 5) => "a2 in doubt",
            "an earlier one": s.status("n0", NodeStatus::Ready, 9).collect("a2").unmount("n0", "db", 9_001) => "a2 in doubt",
            "it would not stop": s.with(back).signal("a2", 999).seen(50).collect("a2").unmount("n0", "db", 5) => "a2 in doubt",
            "vouched for after it ran": s.with(back).crash("n0", 50).seen(50).vouch("a2", 50) => "",
            "vouched for before": s.vouch("a2", 70).seen(70).with(back).crash("n0", 50) => "a2 in doubt",
            "and then purged": s.vouch("a2", 70).seen(70).with(back).collect("a2") => "a2 in doubt",
            "a task is left after the word": s.vouch("a2", 70).seen(70).with(back).fail_with_live_task("a2", 5) => "a2 running",
        );
    }

    #[test]
    fn the_release_of_one_disk_proves_nothing_of_another() {
        let mut lost = Scene::usual();
        lost.consumer("logs", AccessMode::SingleNodeWriter);
        let second = lost.group("logs").volumes[0].clone();
        lost.job_asking_for("both", "db")
            .exit("a2", 300)
            .collect("a2");
        lost.group("both").volumes.push(second);
        lost.and_place("both", "n0").probe("n0", 99).seen(99);
        lost.crash("n0", 90).clear_host("n0").report_again("n0", 1);
        let release_of_logs = |s: &mut Scene, release| {
            for former in &mut s.host("n0").former_mounts {
                if former.mount.of.volume == "logs" {
                    former.release = release;
                }
            }
        };
        cases!(s = lost, outline(&s);
            "both are released": () => "",
            "the kernel does not tell of one": release_of_logs(&mut s, Release::Unknown) => "a3 in doubt, a3 in doubt",
        );
    }

    #[test]
    fn a_reported_exit_holds_unless_a_probe_saw_the_task_after_it() {
        let unsure = |s: &mut Scene| {
            _ = s
                .release_on_host("a2", Release::Unknown)
                .report_again("n0", 1)
        };
        let mut running = Scene::usual();
        running
            .probe("n0", 99)
            .seen(99)
            .crash("n0", 90)
            .report_again("n0", 80)
            .seen(80)
            .release("a2")
            .report_again("n0", 22)
            .seen(22);
        cases!(s = running.status("n0", NodeStatus::Ready, 21).end("a2", 20), outline(&s);
            "it went with its exit": s.seen(20).with(unsure).report_again("n0", 17) => "",
            "the probe last saw it after that, and fell silent": s.end("a2", 40).report_again("n0", 31) => "a2 in doubt",
            "it outlived that": s.report_again("n0", 10).seen(10).with(unsure) => "a2 in doubt",
        );
    }

    #[test]
    fn a_later_task_on_its_node_is_not_taken_for_a_writer_that_has_exited() {
        let mut later = Scene::with_lost_writer();
        later
            .and_place("db", "n1")
            .seen(80)
            .vouch("a2", 75)
            .status("n0", NodeStatus::Ready, 70)
            .end("a2", 70)
            .seen(70);
        later
            .end("a3", 60)
            .release("a3")
            .seen(60)
            .and_place("db", "n0")
            .probe("n0", 50)
            .seen(50);
        cases!(s = later.end("a4", 20).report_again("n0", 19).seen(19).release("a4"), outline(&s);
            "it ends": s.release_on_host("a4", Release::Confirmed).report_again("n0", 1) => "",
            "it outlives its allocation": s.report_again("n0", 1) => "a4 running",
        );
    }

    #[test]
    fn a_task_that_its_agent_killed_on_its_return_had_run_until_then() {
        let overlap = |s: &Scene| {
            let until = s
                .report()
                .disks()
                .flat_map(|it| &it.overlaps)
                .next()
                .unwrap()
                .overlap()
                .and_then(|(_, to)| to);
            format!("{:?}", until.map(|to| ago(0).duration_since(to)))
        };
        cases!(s = Scene::with_lost_writer().and_place("db", "n1").seen(80).end("a2", 30), overlap(&s);
            "killed": s.event("a2", "Killing", 41).event("a2", "Terminated", 40) => "Some(40s)",
            "its last task ended later":
                s.event("a2", "Killing", 41).event("a2", "Terminated", 40).alloc("a2").finished_at = Some(ago(35))
                => "Some(35s)",
            "a clock that is ahead": s.event("a2", "Killing", 11).event("a2", "Terminated", 10) => "Some(30s)",
            "in the same second": s.event("a2", "Killing", 80).event("a2", "Terminated", 80) => "None",
            "not found":
                s.event("a2", "Failed Restoring Task", 42).event("a2", "Killing", 41).event("a2", "Terminated", 40)
                => "None",
            "found dead": s.event("a2", "Terminated", 41).event("a2", "Killing", 40) => "None",
            "pending while its agent looked for it":
                s.status("n0", NodeStatus::Ready, 60).set("a2", Stop, Pending, 50).seen(50).event("a2", "Terminated", 40).end("a2", 30) => "None",
            "never signalled": s.event("a2", "Terminated", 40) => "None",
        );
    }
}
