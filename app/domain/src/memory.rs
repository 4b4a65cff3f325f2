//! What Nomad forgets and csiwatch needs later. It is stored in the database and in snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::clock::Clock;
use crate::facts::{Allocation, ClientStatus, Facts, Mode, NodeEvent, Role, Source, unmounted_since};
use crate::{Id, Key, Mute, Ref};

const EVENTS_PER_NODE: usize = 60;
const NOTE_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub(crate) has_looked: bool,
    pub(crate) volumes: BTreeMap<Key, Arc<VolumeMemory>>,
    pub(crate) plugins: BTreeMap<Id, PluginMemory>,
    pub(crate) node_events: BTreeMap<Id, Vec<NodeEvent>>,
    /// These outlive their volume, so that they are there when it is restored.
    pub(crate) unproven_releases: BTreeMap<Key, Vec<UnprovenRelease>>,
    /// By allocation.
    pub(crate) stuck: BTreeMap<Id, StuckAllocation>,
    pub(crate) first_seen: BTreeMap<String, Timestamp>,
    /// By the finding's thread.
    pub mutes: BTreeMap<String, Mute>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct VolumeMemory {
    pub external_id: String,
    /// By allocation. Boxed, because a map with one entry has room for eleven.
    pub holders: BTreeMap<Id, Box<Holder>>,
    pub retries: Option<Retries>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub job: Option<Id>,
    pub node: Option<Ref>,
    pub status: ClientStatus,
    pub created_at: Option<Timestamp>,
    /// When it ended, or else when it was seen to vanish.
    pub gone_at: Option<Timestamp>,
    /// Its own client can no longer be trusted to unmount.
    pub abandoned: bool,
}

/// Writes to a volume that changed none of its claims: the only sign of Nomad's reaper failing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retries {
    pub modify_index: u64,
    pub count: usize,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PluginMemory {
    pub mode: Mode,
    pub has_registered: bool,
    pub seats: BTreeSet<Seat>,
}

/// A node on which a version of a system job was meant to run an instance.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub role: Role,
    pub node: Id,
    pub job: Key,
    pub job_create_index: u64,
    pub job_version: u64,
}

/// An allocation that would not stop. A purge deletes its record, and not its tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StuckAllocation {
    pub job: Key,
    pub node: Id,
    pub vanished_at: Option<Timestamp>,
}

/// A claim that went without proof of an unmount. The disk may still be attached to the old node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UnprovenRelease {
    pub allocation: String,
    pub node: Option<Ref>,
    pub external_id: String,
    pub claimed_at: Option<Timestamp>,
    pub released_at: Timestamp,
}

impl Memory {
    /// For a command that will not be there to see a state outlast the grace period.
    pub fn for_one_look(self) -> Self {
        Self { has_looked: false, ..self }
    }

    /// Every node's events: those that Nomad still has, and those it has dropped.
    pub(crate) fn merged_events(&self, facts: &Facts) -> BTreeMap<Id, Vec<NodeEvent>> {
        if facts.lacks(&[Source::Nodes]) {
            return self.node_events.clone();
        }
        let merged = facts.nodes.values().map(|node| {
            let all: BTreeSet<_> = self.node_events.get(&node.id).into_iter().flatten().chain(&node.events).collect();
            let too_old = all.len().saturating_sub(EVENTS_PER_NODE);
            (node.id.clone(), all.into_iter().skip(too_old).cloned().collect::<Vec<_>>())
        });
        merged.filter(|(_, events)| !events.is_empty()).collect()
    }

    /// Notes the allocations that are stuck, and keeps those of `earlier` that were never seen to exit.
    pub(crate) fn note_stuck<'a>(
        &mut self,
        stuck: impl Iterator<Item = &'a Allocation>,
        earlier: &Self,
        facts: &Facts,
        clock: &Clock,
    ) {
        for (id, known) in &earlier.stuck {
            let vanished_at = match facts.allocations.get(id) {
                Some(alloc) if alloc.client.has_exited() => continue,
                // Its node may be cut off, which ends nothing.
                Some(_) => None,
                None if facts.may_hide(&Ref::allocation(&known.job.namespace, id.clone())) => known.vanished_at,
                None => known.vanished_at.or(Some(clock.now)),
            };
            if !vanished_at.is_some_and(|at| clock.has_passed(at, NOTE_LIFETIME)) {
                self.stuck.insert(id.clone(), StuckAllocation { vanished_at, ..known.clone() });
            }
        }
        self.stuck.extend(stuck.map(|alloc| {
            (alloc.id.clone(), StuckAllocation { job: alloc.job.clone(), node: alloc.node.clone(), vanished_at: None })
        }));
    }

    /// Notes each abandoned claim that `earlier` had and this memory has not.
    pub(crate) fn note_releases(&mut self, earlier: &Self, clock: &Clock) {
        let mut notes = earlier.unproven_releases.clone();
        for (key, volume) in &earlier.volumes {
            let still_held = |id: &Id| self.volumes.get(key).is_some_and(|now| now.holders.contains_key(id));
            for (id, holder) in volume.holders.iter().filter(|(id, holder)| holder.abandoned && !still_held(id)) {
                notes.entry(key.clone()).or_default().push(UnprovenRelease {
                    allocation: id.to_string(),
                    node: holder.node.clone(),
                    external_id: volume.external_id.clone(),
                    claimed_at: holder.created_at,
                    released_at: clock.now,
                });
            }
        }
        // The proof can arrive after the claim has gone, so old notes are judged again.
        notes.retain(|key, notes| {
            notes.retain(|note| {
                let events = note.node.as_ref().and_then(|node| self.node_events.get(&node.id));
                let proven =
                    events.zip(note.claimed_at).is_some_and(|(events, at)| unmounted_since(events, &key.id, at));
                !proven && !clock.has_passed(note.released_at, NOTE_LIFETIME)
            });
            !notes.is_empty()
        });
        self.unproven_releases = notes;
    }
}
