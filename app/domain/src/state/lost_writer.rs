//! Nomad frees the claim of a holder that it has lost, and gives the disk to another node. Unless a controller
//! detached it, the first may still write. This follows each such writer until it is known to have stopped.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::claim::{ClaimReport, Claimed};
use super::hosts::OnHost;
use super::index::Index;
use crate::facts::{Allocation, ClaimMode, ClientStatus, NodeEvent, NodeEventKind, VolumeSpec};
use crate::memory::{Exclusive, Holder, LostWriter, Memory, Tenant, VolumeMemory};
use crate::names::{AllocationId, Key, Ref};
use crate::table::{HashSet, Lookup};

/// A client that is in contact releases its claim first, and reports the exit and the unmount within this time.
const REPORT_LAG: SignedDuration = SignedDuration::from_secs(15);
/// How far the clocks of two hosts may differ without that deciding which came first.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(1);

/// Returns those for which neither a controller nor an operator answers. The memory keeps the others too.
pub(super) fn derive(index: &Index, volumes: &[Claimed], earlier: &Memory, memory: &mut Memory) -> Vec<LostWriter> {
    let mut writers = earlier.lost_writers.clone();
    let identity = |it: &LostWriter| (it.volume.clone(), it.writer.allocation.clone());
    let mut known: HashSet<_> = writers.iter().map(identity).collect();
    writers.extend(released(index, earlier, memory).chain(inferred(index)).filter(|it| known.insert(identity(it))));
    let by_disk = Lookup::default();
    let on_disk = |id: &str| by_disk.find(volumes.len(), |at| &volumes[at], |it| [&*it.volume.spec.external_id], id);
    let sight = |it: &LostWriter| {
        let (node, allocation) = (it.writer.node.as_ref()?.into(), (&it.writer.allocation).into());
        let lost_at = index.allocation(&allocation).and_then(|alloc| index.ended_at(alloc));
        let lost_at =
            lost_at.into_iter().chain(earlier.seen_gone.get(&allocation).copied()).fold(it.released_at, Timestamp::min);
        Some(index.hosts.sight(&node, &it.volume, &allocation, lost_at))
    };
    let sights: Vec<_> = writers.iter().map(|it| sight(it).unwrap_or_default()).collect();
    let of_claims = volumes.iter().flat_map(|it| &it.claims).filter(|it| it.state.is_dead());
    let of_claims = of_claims.map(|it| (&it.allocation, it.node.as_ref(), &it.on_host));
    let of_writers =
        writers.iter().zip(&sights).map(|(it, sight)| (&it.writer.allocation, it.writer.node.as_ref(), sight));
    memory.seen_gone = seen_gone(index, earlier, of_claims.chain(of_writers));
    let mut sights = sights.into_iter();
    writers.retain_mut(|writer| {
        writer.follow(index, earlier, memory, sights.next().unwrap_or_default());
        if writer.successor.is_none() && !writer.is_detached {
            writer.successor = writer.find_successor(index, &on_disk(&writer.external_id));
        }
        // While Nomad has its record, that can still show that it ran on.
        let is_closed = writer.is_answered_for(memory) && index.allocation(&writer.writer.allocation).is_none();
        !is_closed && !writer.stopped_in_time()
    });
    let is_due = |it: &LostWriter| it.was_cut_off || index.clock.has_passed(it.released_at, REPORT_LAG);
    let open = writers.iter().filter(|it| !it.is_answered_for(memory) && is_due(it)).cloned().collect();
    memory.lost_writers = writers;
    open
}

/// For each allocation, the first look that found it gone, unless it has been seen since.
fn seen_gone<'a>(
    index: &Index,
    earlier: &Memory,
    sights: impl Iterator<Item = (&'a Ref, Option<&'a Ref>, &'a OnHost)>,
) -> BTreeMap<AllocationId, Timestamp> {
    let (mut gone, mut present) = (BTreeMap::new(), HashSet::default());
    for (allocation, node, sight) in sights {
        let (id, looked_at) =
            (AllocationId::from(allocation), node.and_then(|it| index.hosts.get(it)).map(|it| it.heard_at));
        match sight {
            OnHost::InUse(_) | OnHost::Mounted => _ = present.insert(id),
            OnHost::Gone | OnHost::Unseen => {
                let at = earlier.seen_gone.get(&id).copied().or(looked_at.filter(|_| *sight == OnHost::Gone));
                gone.extend(at.map(|at| (id, at)));
            }
        }
    }
    gone.retain(|id, _| !present.contains(id));
    gone
}

/// The writers whose claims went since the last look.
fn released<'a>(index: &'a Index, earlier: &'a Memory, now: &Memory) -> impl Iterator<Item = LostWriter> + use<'a> {
    let mut gone = Vec::new();
    for (key, before) in &earlier.volumes {
        let is_held = |id| now.volumes.get(key).is_some_and(|volume| volume.holders.contains_key(id));
        let writers = before.holders.iter().filter(|(id, it)| !it.is_reader && !it.has_exited() && !is_held(*id));
        gone.extend(writers.map(|(id, holder)| (key, before, id, holder)));
    }
    gone.into_iter().filter_map(|(key, before, id, holder)| {
        let is_in_contact = holder.node.as_ref().is_some_and(|node| index.node_is_ready(node));
        // Last seen well, on a node that is well, and since collected: it ended while csiwatch was not looking.
        let is_ordinary = is_in_contact && !holder.abandoned && index.allocation(id).is_none();
        LostWriter::of(index, key, before, id, holder).filter(|_| !is_ordinary)
    })
}

/// The writers that Nomad's records show by themselves: started, never seen to exit, and without their claim.
fn inferred(index: &Index) -> impl Iterator<Item = LostWriter> {
    let is_adrift = |alloc: &&Allocation| {
        (alloc.client.is_terminal() || !alloc.is_wanted()) && !alloc.has_exited() && alloc.started_at().is_some()
    };
    index.facts.allocations.values().map(AsRef::as_ref).filter(is_adrift).flat_map(move |alloc| {
        alloc.volumes().filter(|(_, request)| !request.read_only).filter_map(move |(key, _)| {
            let volume = index.facts.volumes.get(&key)?;
            volume.claims.as_ref().filter(|claims| claims.iter().all(|claim| claim.allocation != alloc.id))?;
            let (external_id, exclusive) = (volume.spec.external_id.clone(), Some(Exclusive::of(index, volume)?));
            let before = VolumeMemory { external_id, exclusive, ..VolumeMemory::default() };
            let writer = LostWriter::of(index, &key, &before, &alloc.id, &Holder::of(index, alloc, None))?;
            let released_at = index.stop(alloc).map_or(writer.released_at, |stop| stop.since);
            Some(LostWriter { is_inferred: true, released_at, ..writer })
        })
    })
}

impl LostWriter {
    /// `None` for a volume that admits many writers.
    fn of(index: &Index, key: &Key, before: &VolumeMemory, allocation: &AllocationId, holder: &Holder) -> Option<Self> {
        let (exclusive, volume) = (before.exclusive.as_ref()?, index.facts.volumes.get(key));
        // Deregistering detaches nothing, and nor can Nomad detach from a node that it has forgotten.
        let is_detached = exclusive.is_detached_on_release
            && index.detaches(&exclusive.plugin) == Some(true)
            && volume.is_some_and(|volume| volume.create_index == exclusive.create_index)
            && holder.node.as_ref().is_none_or(|node| index.node(node).is_some());
        Some(Self {
            volume: key.clone(),
            plugin: exclusive.plugin.clone(),
            external_id: before.external_id.clone(),
            context: exclusive.context.clone(),
            writer: Tenant {
                allocation: Ref::allocation(&key.namespace, allocation),
                job: holder.job.as_ref().map(|job| Ref::job(&Key::new(&key.namespace, job))),
                node: holder.node.clone(),
                address: holder.address.clone(),
                since: holder.created_at,
            },
            released_at: index.clock.now,
            is_inferred: false,
            was_cut_off: holder.status == ClientStatus::Lost,
            runs: false,
            process: None,
            was_seen_running: false,
            ran_until: None,
            stopped_by: None,
            successor: None,
            is_detached,
        })
    }

    /// Takes in what its node has reported.
    fn follow(&mut self, index: &Index, earlier: &Memory, memory: &Memory, sight: OnHost) {
        let Tenant { allocation, node, .. } = &self.writer;
        let is_in_contact = node.as_ref().is_some_and(|node| index.node_is_ready(node));
        let alloc = index.allocation(allocation);
        self.was_cut_off |= !is_in_contact || alloc.is_some_and(|alloc| alloc.client == ClientStatus::Lost);
        // In an ordinary release, the probe's last look is only a moment older than the exit.
        let is_exit_due = self.was_cut_off || index.clock.has_passed(self.released_at, REPORT_LAG);
        // The host knows better than a client, which may repeat what it knew before a reboot.
        let is_said_to_run = is_in_contact && alloc.is_some_and(has_running_task) && sight != OnHost::Gone;
        let process = match sight {
            OnHost::InUse(process) if is_exit_due => Some(process),
            _ => None,
        };
        let had_process = std::mem::replace(&mut self.process, process).is_some();
        self.was_seen_running |= self.process.is_some();
        let ran = std::mem::replace(&mut self.runs, is_said_to_run || self.process.is_some());
        if had_process && self.process.is_none() {
            let last_look = node.as_ref().and_then(|it| index.hosts.get(it)).map_or(index.clock.now, |it| it.heard_at);
            self.ran_until = self.ran_until.max(Some(last_look.min(index.clock.now)));
        }
        match alloc {
            _ if self.process.is_some() => self.stopped_by = None,
            Some(alloc) if alloc.has_exited() => {
                let exited_at = exited_at(alloc);
                self.stopped_by = Some(exited_at);
                self.ran_until = self.ran_until.max((ran || was_killed(alloc)).then_some(exited_at));
            }
            Some(_) if ran && !self.runs && !had_process => self.ran_until = Some(index.clock.now),
            Some(_) => {}
            // A client ends a purged allocation and then unmounts, unless the allocation is one that would not end.
            None if self.stopped_by.is_none() && !earlier.stuck.contains_key(&allocation.into()) => {
                self.stopped_by = self.unmounted_at(index, memory);
            }
            None => {}
        }
        let seen_gone_at = memory.seen_gone.get(&allocation.into()).copied().filter(|_| !self.runs);
        self.stopped_by = self.stopped_by.into_iter().chain(seen_gone_at).min();
    }

    /// The allocation that it replaced unmounts after it was made, but before it mounts.
    fn unmounted_at(&self, index: &Index, memory: &Memory) -> Option<Timestamp> {
        let node = self.writer.node.as_ref()?.into();
        let is_its = |it: &&NodeEvent| it.volume.as_deref() == Some(&self.volume.id) && it.error.is_none();
        let first = |kind, from| {
            let mut events = memory.node_events.get(&node).into_iter().flatten().filter(is_its);
            events.find(|it| it.kind == kind && Some(it.at) >= from).map(|it| it.at)
        };
        let mounted_at = first(NodeEventKind::Mount, self.writer.since).or(self.writer.since);
        first(NodeEventKind::Unmount, mounted_at).filter(|_| !index.has_namesake_on(&self.volume, &node))
    }

    fn find_successor(&self, index: &Index, volumes: &[&Claimed]) -> Option<(Key, Tenant)> {
        let has_the_disk = |spec: &VolumeSpec| {
            (&spec.plugin, &spec.external_id) == (&self.plugin, &self.external_id)
                && (spec.key == self.volume || spec.disk().is_some_and(|(.., context)| *context == self.context))
        };
        let is_elsewhere = |claim: &&ClaimReport| {
            let is_another = claim.allocation != self.writer.allocation && claim.mode == ClaimMode::Write;
            is_another && (claim.node.is_none() || claim.node != self.writer.node)
        };
        volumes.iter().filter(|it| has_the_disk(&it.volume.spec)).find_map(|Claimed { volume, claims, .. }| {
            let claim = claims.iter().find(is_elsewhere)?;
            let started_at = index.allocation(&claim.allocation).and_then(Allocation::started_at);
            let address =
                claim.node.as_ref().and_then(|node| index.node(node)?.address.clone()).or(claim.address.clone());
            let since = started_at.map_or(index.clock.now, |at| at.min(index.clock.now));
            Some((volume.spec.key.clone(), Tenant { since: Some(since), address, ..claim.tenant() }))
        })
    }

    /// When the successor got the disk.
    pub fn succeeded_at(&self) -> Option<Timestamp> {
        self.successor.as_ref()?.1.since
    }

    /// Whether it is known to have stopped before any other node got the disk.
    fn stopped_in_time(&self) -> bool {
        // A client that stayed in contact releases a claim only after the exit, whatever its clock says.
        let margin = if self.was_cut_off { CLOCK_SLACK } else { -REPORT_LAG };
        self.stopped_by.is_some_and(|at| self.succeeded_at().is_none_or(|next| next.duration_since(at) >= margin))
    }

    /// An operator's word holds until the writer is seen to have run after it. A probe's does not excuse a known overlap.
    fn is_answered_for(&self, memory: &Memory) -> bool {
        let id = (&self.writer.allocation).into();
        let is_seen_gone = memory.seen_gone.contains_key(&id) && !self.runs && self.overlap().is_none();
        let vouched_at = memory.vouched.get(&id).copied();
        self.is_detached || is_seen_gone || vouched_at.is_some() && !self.runs && self.ran_until <= vouched_at
    }

    /// From when to when both certainly ran. The end is `None` while they still do.
    pub fn overlap(&self) -> Option<(Timestamp, Option<Timestamp>)> {
        let from = self.succeeded_at()?;
        if self.runs { Some((from, None)) } else { self.ran_until.filter(|to| *to > from).map(|to| (from, Some(to))) }
    }

    pub fn concerns(&self, volume: &Key) -> bool {
        self.volume == *volume || self.successor.as_ref().is_some_and(|(key, _)| key == volume)
    }
}

fn has_running_task(alloc: &Allocation) -> bool {
    alloc.client == ClientStatus::Running || alloc.lingers()
}

fn exited_at(alloc: &Allocation) -> Timestamp {
    let by_event = alloc.last_event("Terminated").or(alloc.events.last()).map(|event| event.at);
    alloc.bounded(by_event.max(alloc.finished_at).unwrap_or(alloc.modified_at))
}

/// An agent that comes back signals a task that it finds running, and says so when it finds none.
fn was_killed(alloc: &Allocation) -> bool {
    let at = |kind| alloc.last_event(kind).map(|event| event.at);
    at("Failed Restoring Task").is_none() && at("Killing").is_some() && at("Killing") <= at("Terminated")
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn outline(scene: &Scene) -> String {
        joined(scene.report().lost_writers.iter().map(|it| &it.writer.allocation))
    }

    #[test]
    fn a_claim_that_goes_before_its_holder_was_seen_to_stop_leaves_a_lost_writer() {
        cases!(s = Scene::usual().seen(200), outline(&s);
            "still claimed": s.crash("n0", 99).seen(99) => "",
            "lost": s.crash("n0", 99).seen(99).release("a2") => "a2",
            "lost on a node that is back": s.lose("a2", 99).seen(99).release("a2") => "a2",
            "lost between two looks": s.crash("n0", 99).release("a2") => "a2",
            "collected with its node down": s.crash("n0", 99).release("a2").collect("a2") => "a2",
            "collected after it was lost": s.lose("a2", 99).seen(99).release("a2").collect("a2") => "a2",
            "collected while all was well": s.release("a2").collect("a2").seen(99) => "",
            "it had exited": s.end("a2", 99).seen(99).node_down("n0", 50).release("a2").collect("a2") => "",
            "a reader": s.with(|s| s.claims("db")[0].mode = ClaimMode::Read).crash("n0", 99).seen(99).release("a2")
                => "",
            "one of many writers": s.share("db").crash("n0", 99).seen(99).release("a2") => "",
            "its exit may yet be reported": s.signal("a2", 99).seen(99).release("a2").seen(14) => "",
            "it was not": s.signal("a2", 99).seen(99).release("a2").seen(15) => "a2",
            "its node fell silent meanwhile": s.signal("a2", 99).seen(99).release("a2").seen(5).node_down("n0", 1)
                => "a2",
            "a slow clock, in contact":
                s.signal("a2", 99).seen(99).release("a2").and("db", "n1").seen(50).event("a2", "Terminated", 35).end("a2", 30)
                => "",
            "it outlasted the next by more":
                s.signal("a2", 99).seen(99).release("a2").and("db", "n1").seen(50).event("a2", "Terminated", 34).end("a2", 30)
                => "a2",
        );
    }

    #[test]
    fn nomads_records_show_one_without_a_memory() {
        cases!(s = Scene::usual().event("a2", "Started", 500).release("a2"), outline(&s);
            "lost": s.crash("n0", 1) => "a2",
            "stopping": s.signal("a2", 15) => "a2",
            "just told to stop": s.signal("a2", 14) => "",
            "a task is left": s.linger("a2", 15) => "a2",
            "meant to run": s.seen(99) => "",
            "exited": s.end("a2", 99) => "",
            "never started": s.crash("n0", 1).alloc("a2").events.clear() => "",
            "unread claims": s.crash("n0", 1).hide_claims("db") => "",
            "one of many writers": s.crash("n0", 1).share("db") => "",
        );
    }

    #[test]
    fn a_controller_answers_for_it_only_if_it_surely_detached_the_disk() {
        cases!(s = Scene::with_controller().crash("n0", 99).seen(99), outline(&s);
            "detached": s.release("a2") => "",
            "it does not detach":
                s.with(|s| s.fingerprint(Role::Controller, "n1").attaches = Some(false)).seen(98).release("a2")
                => "a2",
            "it did not then":
                s.with(|s| s.fingerprint(Role::Controller, "n1").attaches = None).seen(98).release("a2").fingerprint(Role::Controller, "n1").attaches = Some(true)
                => "a2",
            "it may not now": s.release("a2").hide_plugin_detail() => "a2",
            "only one of two does":
                s.and("controller", "n0").with(|s| s.fingerprint(Role::Controller, "n1").attaches = Some(false)).seen(98).release("a2")
                => "a2",
            "deregistered": s.deregister("db") => "a2",
            "registered anew": s.release("a2").volume("db").create_index = 9 => "a2",
            "Nomad forgot the node": s.release("a2").facts.nodes.remove(&"n0".into()) => "a2",
            "only out of sight": s.hide(Source::Volumes) => "",
        );
    }

    #[test]
    fn it_is_followed_until_it_is_known_to_have_stopped() {
        let back = |s: &mut Scene| _ = s.status("n0", NodeStatus::Ready, 60).signal("a2", 60).seen(60);
        cases!(s = Scene::with_lost_writer(), outline(&s);
            "its exit is reported": s.end("a2", 5) => "",
            "purged, and unmounted": s.collect("a2").unmount("n0", "db", 5) => "",
            "the unmount failed": s.collect("a2").unmount("n0", "db: busy", 5) => "a2",
            "another's unmount": s.collect("a2").unmount("n0", "web", 5) => "a2",
            "its predecessor's": s.collect("a2").unmount("n0", "db", 300).node_event("n0", NodeEventKind::Mount, "db", 299) => "a2",
            "its own after that": s.collect("a2").node_event("n0", NodeEventKind::Mount, "db", 299).unmount("n0", "db", 5) => "",
            "or a namesake's": s.collect("a2").unmount("n0", "db", 5).asker("covert", "db").and("covert", "n0") => "a2",
            "a namesake elsewhere": s.collect("a2").unmount("n0", "db", 5).asker("covert", "db").and("covert", "n1") => "",
            "an earlier one": s.collect("a2").unmount("n0", "db", 9_001) => "a2",
            "it would not stop": s.with(back).signal("a2", 999).seen(50).collect("a2").unmount("n0", "db", 5) => "a2",
            "vouched for after it ran": s.with(back).crash("n0", 50).seen(50).vouch("a2", 50) => "",
            "vouched for before": s.vouch("a2", 70).seen(70).with(back).crash("n0", 50) => "a2",
            "a task is left after the word": s.vouch("a2", 70).seen(70).with(back).linger("a2", 5) => "a2",
            "under another context":
                s.twin("twin").and("twin", "n1").with(|s| s.volume("twin").spec.context = topology("a=b")).seen(80).exit("a2", 5)
                => "",
            "its context has changed":
                s.and("db", "n1").with(|s| s.volume("db").spec.context = topology("a=b")).seen(80).exit("a2", 5)
                => "a2",
        );
    }

    #[test]
    fn a_task_that_its_agent_killed_on_its_return_had_run_until_then() {
        let overlap = |s: &Scene| {
            format!(
                "{:?}",
                s.report().lost_writers[0].overlap().and_then(|(_, to)| to).map(|to| ago(0).duration_since(to))
            )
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
            "never signalled": s.event("a2", "Terminated", 40) => "None",
        );
    }
}
