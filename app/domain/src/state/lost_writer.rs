//! Follows each allocation whose use of a disk its claim no longer accounts for, until there is proof that it has stopped.
//!
//! Only four things are proof: its node reported the exit, its host released the device, a controller took the disk
//! away, or a person gave their word. Time is none, and nor is silence, a purge, a collection or a deregistration.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::hosts::OnHost;
use super::index::Index;
use super::unmounts;
use super::volume_writes::VolumeWrites;
use crate::facts::{Allocation, ClientStatus, Source};
use crate::memory::{LostWriter, Memory};
use crate::names::AllocationId;
use crate::table::{HashMap, HashSet};

/// A client that is in contact releases its claim first, and reports the exit and the unmount within this time.
pub(super) const REPORT_LAG: SignedDuration = SignedDuration::from_secs(15);
const READ_LAG: SignedDuration = SignedDuration::from_secs(5);
/// How far the clocks of two hosts may differ without that deciding which came first.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(1);

/// Takes in what Nomad and the probes say of each now.
pub(super) fn follow_all(
    index: &Index,
    writers: &mut [LostWriter],
    earlier: &Memory,
    memory: &mut Memory,
) {
    let sights: Vec<_> = writers
        .iter()
        .map(|writer| sight(index, writer, earlier))
        .collect();
    let writes = VolumeWrites::since(earlier.last_look, index.facts);
    // The allocations of a purged job release their claims together. Otherwise only the first would ever be cleared.
    let of_jobs: HashSet<_> = writers
        .iter()
        .map(|it| (it.writer.job.clone(), it.volume.clone()))
        .collect();
    for (writer, sight) in writers.iter_mut().zip(&sights) {
        let job = writer.writer.job.clone();
        let has_reaper_woken = |before| {
            writes
                .may_have_woken_reaper(|key| of_jobs.contains(&(job.clone(), key.clone())), before)
        };
        follow_claim(index, writer, has_reaper_woken, earlier, memory);
        // An allocation that cannot be read has not vanished.
        if index.allocation(&writer.writer.allocation).is_some()
            || !index.facts.may_hide(&writer.writer.allocation)
        {
            follow_task(index, writer, memory, sight);
        }
    }
    memory.seen_gone = seen_gone(index, writers, &sights, earlier);
    // An allocation that has stopped has stopped for all of its volumes.
    let stopped: HashMap<_, _> = writers
        .iter()
        .filter_map(|it| Some((it.writer.allocation.clone(), it.stopped_by?)))
        .collect();
    for writer in writers {
        let seen_gone_at = memory
            .seen_gone
            .get(&(&writer.writer.allocation).into())
            .copied();
        let by_another = stopped
            .get(&writer.writer.allocation)
            .filter(|at| !writer.runs && writer.ran_until <= Some(**at));
        writer.stopped_by = writer
            .stopped_by
            .or(by_another.copied())
            .into_iter()
            .chain(seen_gone_at)
            .min();
    }
}

fn sight(index: &Index, writer: &LostWriter, earlier: &Memory) -> OnHost {
    let Some(node) = &writer.writer.node else {
        return OnHost::Unseen;
    };
    let allocation = (&writer.writer.allocation).into();
    let ended_at = index
        .allocation(&allocation)
        .and_then(|alloc| index.ended_at(alloc));
    let known = [
        writer.doubted_at,
        ended_at,
        earlier.seen_gone.get(&allocation).copied(),
    ];
    let lost_at = known
        .into_iter()
        .flatten()
        .fold(writer.released_at, Timestamp::min);
    index
        .hosts
        .sight(&node.into(), &writer.volume, &allocation, lost_at)
}

/// For each allocation, the first look of a probe that found it gone, unless it has been seen since.
fn seen_gone(
    index: &Index,
    writers: &[LostWriter],
    sights: &[OnHost],
    earlier: &Memory,
) -> BTreeMap<AllocationId, Timestamp> {
    let (mut gone, mut present) = (BTreeMap::new(), HashSet::default());
    for (writer, sight) in writers.iter().zip(sights) {
        let id = AllocationId::from(&writer.writer.allocation);
        let host = writer
            .writer
            .node
            .as_ref()
            .and_then(|node| index.hosts.get(node));
        if writer.runs
            || is_wanted(index, writer)
            || matches!(sight, OnHost::Mounted | OnHost::KeptIdle)
        {
            present.insert(id);
        } else if let Some(at) = earlier.seen_gone.get(&id) {
            gone.insert(id, *at);
        } else if let (Some(host), OnHost::Gone) = (host, sight) {
            gone.insert(id, host.heard_at);
        }
    }
    gone.retain(|id, _| !present.contains(id));
    gone
}

pub(super) fn is_wanted(index: &Index, writer: &LostWriter) -> bool {
    index
        .allocation(&writer.writer.allocation)
        .is_some_and(|alloc| alloc.is_wanted() && !alloc.client.is_terminal())
}

fn is_in_contact(index: &Index, writer: &LostWriter) -> bool {
    writer
        .writer
        .node
        .as_ref()
        .is_some_and(|node| index.node_is_ready(node))
}

/// Notes when its claim goes, and what Nomad did about the disk then.
fn follow_claim(
    index: &Index,
    writer: &mut LostWriter,
    has_reaper_woken: impl Fn(Option<u64>) -> bool,
    earlier: &Memory,
    memory: &Memory,
) {
    let volume = index
        .facts
        .volumes
        .get(&writer.volume)
        .filter(|it| it.spec.external_id == writer.external_id);
    let holders = memory
        .volumes
        .get(&writer.volume)
        .filter(|it| it.external_id == writer.external_id);
    let holder = holders.and_then(|it| it.holders.get(&(&writer.writer.allocation).into()));
    if let Some(holder) = holder.filter(|_| writer.writer.node.is_none()) {
        (writer.writer.node, writer.writer.address) = (holder.node.clone(), holder.address.clone());
    }
    let had_claim = writer.has_claim;
    writer.has_claim =
        holder.is_some() || had_claim && !index.facts.shows_claims_of(&writer.volume);
    if !had_claim {
        if writer.is_detached && !is_detach_settled(index, writer) {
            writer.is_detached = has_had_a_controller(index, writer, true);
        }
        return;
    }
    // The reaper has a node that is in contact unmount, whether or not the task there has ended.
    if is_in_contact(index, writer) || earlier.last_look.is_none() && !writer.was_cut_off {
        let own_write = volume
            .filter(|_| !writer.has_claim)
            .map(|it| it.modify_index);
        writer.reaper_may_have_unmounted |= has_reaper_woken(own_write)
            || earlier
                .stuck
                .contains_key(&(&writer.writer.allocation).into())
            || unmounts::is_too_late_for_its_client(index, writer);
    }
    if !writer.has_claim {
        writer.released_at = index.clock.now;
        writer.is_detached = was_detached(index, writer, earlier, memory);
    }
}

/// Nodes and plugins are read before volumes, so that Nomad had lost the node or the controller can show a look later.
fn is_detach_settled(index: &Index, writer: &LostWriter) -> bool {
    index.clock.has_passed(writer.released_at, READ_LAG)
}

/// Whether the release of its claim must have had a controller take the disk from its node.
fn was_detached(index: &Index, writer: &LostWriter, earlier: &Memory, memory: &Memory) -> bool {
    let (Some(before), Some(volume)) = (
        earlier.volumes.get(&writer.volume),
        index.facts.volumes.get(&writer.volume),
    ) else {
        // Deregistering detaches nothing.
        return false;
    };
    let would_detach = before
        .registration
        .as_ref()
        .is_some_and(|it| it.is_detached_on_release && it.create_index == volume.create_index);
    // Nomad leaves the disk attached for another holder on the same node.
    let mut remaining = memory
        .volumes
        .get(&writer.volume)
        .into_iter()
        .flat_map(|it| &it.holders);
    let is_shared =
        remaining.any(|(id, it)| it.node == writer.writer.node && before.holders.contains_key(id));
    would_detach && !is_shared && has_had_a_controller(index, writer, earlier.last_look.is_some())
}

/// Nomad frees a claim without detaching while it lists no controller, and when it has forgotten the node.
pub(super) fn has_had_a_controller(index: &Index, writer: &LostWriter, was_watching: bool) -> bool {
    let controllers = index
        .facts
        .plugins
        .get(&writer.plugin)
        .and_then(|it| it.detail.as_ref());
    let mut placed = controllers
        .into_iter()
        .flat_map(|it| it.controllers.values());
    let lost_at = index
        .allocation(&writer.writer.allocation)
        .map(|it| it.modified_at)
        .or(writer.doubted_at);
    let is_old_enough = |alloc: &Allocation| {
        lost_at
            .or(writer.writer.since)
            .is_some_and(|at| alloc.created_at <= at)
    };
    index.facts.detaches(&writer.plugin) == Some(true)
        && !is_wanted(index, writer)
        && writer
            .writer
            .node
            .as_ref()
            .is_some_and(|node| index.node(node).is_some())
        && (was_watching
            || placed.any(|it| index.allocation(&it.allocation).is_some_and(is_old_enough)))
}

/// Notes whether it runs, until when it certainly ran, and by when it had certainly stopped.
fn follow_task(index: &Index, writer: &mut LostWriter, memory: &Memory, sight: &OnHost) {
    let now = index.clock.now;
    let alloc = index.allocation(&writer.writer.allocation);
    let is_in_contact = is_in_contact(index, writer);
    writer.was_cut_off |= !is_in_contact && !index.lacks(&[Source::Nodes])
        || alloc.is_some_and(|alloc| alloc.client == ClientStatus::Lost);

    let host = writer
        .writer
        .node
        .as_ref()
        .and_then(|node| index.hosts.get(node));
    let process = if let OnHost::InUse(process) = sight {
        Some(process.clone())
    } else {
        None
    };
    let had_process = std::mem::replace(&mut writer.process, process).is_some();
    // In an ordinary release, the probe's last look is only a moment older than the exit.
    let exit_is_due = writer
        .released_at
        .saturating_add(REPORT_LAG)
        .unwrap_or(Timestamp::MAX);
    if let Some(host) = host.filter(|_| writer.process.is_some()) {
        writer.was_seen_running |=
            writer.was_cut_off || index.hosts.has_looked_since(host, exit_is_due);
    }
    writer.was_missed &= writer.process.is_none();
    if had_process && writer.process.is_none() && writer.was_seen_running {
        writer.was_missed = host.is_some_and(|host| host.is_fresh(now));
        writer.ran_until = writer
            .ran_until
            .max(Some(host.map_or(now, |it| it.heard_at.min(now))));
    }

    // The host knows better than a client, which may repeat what it knew before a reboot.
    // One that is back reports an allocation as pending until it has looked for the tasks.
    let is_restoring =
        |alloc: &Allocation| writer.was_cut_off && alloc.client == ClientStatus::Pending;
    let is_said_to_run = is_in_contact
        && alloc.is_some_and(|alloc| {
            !alloc.has_ended() && alloc.client != ClientStatus::Unknown && !is_restoring(alloc)
        })
        && (*sight != OnHost::Gone || is_wanted(index, writer));
    let ran = std::mem::replace(&mut writer.runs, is_said_to_run || writer.process.is_some());
    // The next unmount is not from an allocation that will not stop.
    writer.reaper_may_have_unmounted |= alloc
        .and_then(|alloc| index.stop(alloc))
        .is_some_and(|stop| stop.stuck);
    match alloc {
        _ if writer.runs => writer.stopped_by = None,
        // The probe looks every few seconds, so it misses a task a moment after the client has reported its exit.
        Some(alloc)
            if alloc.has_exited()
                && writer.was_missed
                && writer.ran_until <= alloc.modified_at.checked_add(REPORT_LAG).ok() =>
        {
            writer.ran_until = writer.ran_until.max(Some(exited_at(alloc)));
            writer.stopped_by = writer.ran_until;
        }
        // A task that a probe saw outlive its allocation is not over because Nomad says so.
        _ if writer.was_seen_running && had_process && alloc.is_none_or(Allocation::has_exited) => {
            writer.stopped_by = None
        }
        Some(alloc) if alloc.has_exited() && writer.ran_until <= Some(alloc.modified_at) => {
            let exited_at = exited_at(alloc);
            writer.stopped_by = Some(exited_at);
            if ran || was_killed(alloc) {
                writer.ran_until = writer.ran_until.max(Some(exited_at));
            }
        }
        Some(alloc) if ran && !had_process && !alloc.has_exited() => writer.ran_until = Some(now),
        Some(_) => {}
        None if ran && !had_process => writer.ran_until = Some(now),
        None if writer.stopped_by.is_none() => {
            writer.stopped_by = unmounts::own_unmount(index, writer, memory)
                .filter(|at| writer.ran_until <= Some(*at));
        }
        None => {}
    }
    // After an exit that was reported, a mount that nothing uses is no writer.
    let is_mounted =
        *sight == OnHost::Mounted || *sight == OnHost::KeptIdle && writer.stopped_by.is_none();
    writer.is_left_mounted = is_mounted && !(is_in_contact && writer.has_claim);
    writer.doubted_at = match writer.doubted_at {
        _ if writer.runs => None,
        None if !ran => Some(
            alloc
                .and_then(|alloc| index.ended_at(alloc))
                .unwrap_or(writer.released_at),
        ),
        at => at.or(Some(now)),
    };
}

fn exited_at(alloc: &Allocation) -> Timestamp {
    let by_event = alloc
        .last_event("Terminated")
        .or(alloc.events.last())
        .map(|event| event.at);
    alloc.bounded(by_event.max(alloc.finished_at).unwrap_or(alloc.modified_at))
}

/// An agent that comes back signals a task that it finds running, and says so when it finds none.
fn was_killed(alloc: &Allocation) -> bool {
    let at = |kind| alloc.last_event(kind).map(|event| event.at);
    at("Failed Restoring Task").is_none()
        && at("Killing").is_some()
        && at("Killing") <= at("Terminated")
}

/// How it stands with a followed writer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    /// It may be writing now.
    Writer,
    /// It runs or reads, but cannot write.
    Reader,
    /// It has stopped, but perhaps only after the next writer began.
    StoppedLate,
    /// It needs no attention. It is still followed, because Nomad's record of it can yet show that it ran on.
    AnsweredFor,
    Over,
}

pub(super) fn verdict(index: &Index, writer: &LostWriter, memory: &Memory) -> Verdict {
    let id = AllocationId::from(&writer.writer.allocation);
    let is_there = writer.runs || writer.is_left_mounted;
    // A person's word holds until the writer is seen to have run after it.
    let is_vouched_for = memory
        .vouched
        .get(&id)
        .is_some_and(|at| writer.ran_until <= Some(*at));
    let is_vouched_for = is_vouched_for && !is_there && !is_wanted(index, writer);
    let has_stopped = writer.stopped_by.is_some() && !is_there;
    // A probe's word does not excuse a known overlap.
    let is_excused =
        is_vouched_for || memory.seen_gone.contains_key(&id) && writer.overlap().is_none();
    let cannot_write = writer.is_reader || writer.is_detached;
    if has_stopped && stopped_in_time(writer) {
        Verdict::Over
    } else if cannot_write && (writer.runs || writer.has_claim && !has_stopped && !is_excused) {
        Verdict::Reader
    } else if cannot_write || is_excused {
        let may_be_undone = writer.is_detached && !is_detach_settled(index, writer);
        if index.allocation(&id).is_some() || writer.has_claim || may_be_undone {
            Verdict::AnsweredFor
        } else {
            Verdict::Over
        }
    } else if has_stopped {
        Verdict::StoppedLate
    } else {
        Verdict::Writer
    }
}

fn stopped_in_time(writer: &LostWriter) -> bool {
    // A client that stayed in contact releases a claim only after the exit, whatever its clock says.
    let margin = if writer.was_cut_off {
        CLOCK_SLACK
    } else {
        -REPORT_LAG
    };
    let next = writer.succeeded_at();
    writer
        .stopped_by
        .is_some_and(|at| next.is_none_or(|next| next.duration_since(at) >= margin))
}

/// Whether the report that it has gone may still be on its way.
pub(super) fn may_be_leaving(index: &Index, writer: &LostWriter, memory: &Memory) -> bool {
    if writer.stopped_by.is_some() && writer.is_left_mounted {
        return true;
    }
    if writer.was_cut_off || writer.was_seen_running {
        return false;
    }
    let has_unmounted = || {
        unmounts::lone_unmount(index, writer, memory).is_some_and(|at| writer.ran_until <= Some(at))
    };
    let has_exited = index
        .allocation(&writer.writer.allocation)
        .map_or_else(has_unmounted, Allocation::has_exited);
    let waiting_since = match writer.has_claim {
        true => writer.doubted_at,
        false => Some(
            writer
                .succeeded_at()
                .map_or(writer.released_at, |at| at.min(writer.released_at)),
        ),
    };
    has_exited || !waiting_since.is_some_and(|at| index.clock.has_passed(at, REPORT_LAG))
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
            .map(|it| format!("{} {}", it.vouchee().unwrap(), it.state));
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
                s.signal("a2", 99).seen(99).release("a2").and("db", "n1").seen(50).event("a2", "Terminated", 35).end("a2", 30)
                => "a3 running",
            "it outlasted the next by more":
                s.signal("a2", 99).seen(99).release("a2").and("db", "n1").seen(50).event("a2", "Terminated", 34).end("a2", 30)
                => "a3 running, a2 late",
        );
    }

    #[test]
    fn one_that_was_collected_unseen_has_stopped_only_if_its_node_shows_that() {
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
    fn a_purged_one_has_stopped_once_its_own_client_has_unmounted() {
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
        cases!(s = Scene::usual().share("db").and("db", "n0").seen(99).collect("a2").collect("a3").purge("db").release("a2").release("a3").seen(20), outline(&s);
            "one of two on a node": s.unmount("n0", "db", 5) => "a2 in doubt, a3 in doubt",
            "both": s.unmount("n0", "db", 5).unmount("n0", "db", 4) => "",
        );
    }

    #[test]
    fn nomads_records_show_one_without_a_memory() {
        cases!(s = Scene::usual().event("a2", "Started", 500).release("a2"), outline(&s);
            "lost": s.crash("n0", 1) => "a2 in doubt",
            "stopping": s.signal("a2", 1) => "a2 running",
            "a task is left": s.linger("a2", 15) => "a2 running",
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
    fn a_controller_answers_for_it_only_if_it_surely_detached_the_disk() {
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
                s.and("controller", "n0").with(|s| s.fingerprint(Role::Controller, "n1").attaches = Some(false)).seen(98).release("a2")
                => "a2 in doubt",
            "csiwatch was away": s.away().release("a2") => "",
            "and the controller is new": s.away().release("a2").alloc("a3").created_at = ago(50) => "a2 in doubt",
            "deregistered": s.deregister("db") => "a2 in doubt",
            "registered anew": s.release("a2").volume("db").create_index = 9 => "a2 in doubt",
            "which shows only at the next look": s.collect("a2").release("a2").seen(4).facts.nodes.remove(&"n0".into()) => "a2 in doubt",
            "long after the detach": s.collect("a2").release("a2").seen(9).facts.nodes.remove(&"n0".into()) => "",
            "Nomad forgot the node": s.release("a2").facts.nodes.remove(&"n0".into()) => "a2 in doubt",
        );
    }

    #[test]
    fn it_is_followed_until_it_is_known_to_have_stopped() {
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
            "or a namesake's": s.status("n0", NodeStatus::Ready, 9).collect("a2").unmount("n0", "db", 5).asker("covert", "db").and("covert", "n0").release("covert3").end("covert3", 5) => "a2 in doubt",
            "an earlier one": s.status("n0", NodeStatus::Ready, 9).collect("a2").unmount("n0", "db", 9_001) => "a2 in doubt",
            "it would not stop": s.with(back).signal("a2", 999).seen(50).collect("a2").unmount("n0", "db", 5) => "a2 in doubt",
            "vouched for after it ran": s.with(back).crash("n0", 50).seen(50).vouch("a2", 50) => "",
            "vouched for before": s.vouch("a2", 70).seen(70).with(back).crash("n0", 50) => "a2 in doubt",
            "and then purged": s.vouch("a2", 70).seen(70).with(back).collect("a2") => "a2 in doubt",
            "a task is left after the word": s.vouch("a2", 70).seen(70).with(back).linger("a2", 5) => "a2 running",
        );
    }

    #[test]
    fn a_reported_exit_holds_unless_a_probe_saw_the_task_after_it() {
        let unsure = |s: &mut Scene| _ = s.release_on_host("a2", Release::Unknown).heard("n0", 1);
        let mut running = Scene::usual();
        running
            .probe("n0", 99)
            .seen(99)
            .crash("n0", 90)
            .heard("n0", 80)
            .seen(80)
            .release("a2")
            .heard("n0", 22)
            .seen(22);
        cases!(s = running.status("n0", NodeStatus::Ready, 21).end("a2", 20), outline(&s);
            "it went with its exit": s.seen(20).with(unsure).heard("n0", 17) => "",
            "the probe last saw it after that, and fell silent": s.end("a2", 40).heard("n0", 31) => "a2 in doubt",
            "it outlived that": s.heard("n0", 10).seen(10).with(unsure) => "a2 in doubt",
        );
    }

    #[test]
    fn a_later_task_on_its_node_is_not_taken_for_a_writer_that_has_exited() {
        let mut later = Scene::with_lost_writer();
        later
            .and("db", "n1")
            .seen(80)
            .vouch("a2", 75)
            .status("n0", NodeStatus::Ready, 70)
            .end("a2", 70)
            .seen(70);
        later
            .end("a3", 60)
            .release("a3")
            .seen(60)
            .and("db", "n0")
            .probe("n0", 50)
            .seen(50);
        cases!(s = later.end("a4", 20).heard("n0", 19).seen(19).release("a4"), outline(&s);
            "it ends": s.release_on_host("a4", Release::Confirmed).heard("n0", 1) => "",
            "it outlives its allocation": s.heard("n0", 1) => "a4 running",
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
        cases!(s = Scene::with_lost_writer().and("db", "n1").seen(80).end("a2", 30), overlap(&s);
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
