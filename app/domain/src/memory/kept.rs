//! The memory as a whole, and how long each part of it is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::lost_writer::LostWriter;
use super::mute::{EndedMute, Mute};
use super::records::{PluginMemory, StuckAllocation, UnprovenRelease, VolumeMemory};
use crate::clock::Clock;
use crate::facts::{Allocation, Facts, NodeEvent, Source, unmounted_since};
use crate::names::Name;
use crate::names::{AllocationId, Key, NodeId, PluginId, Ref};

const EVENTS_PER_NODE: usize = 60;
const NOTE_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub(crate) has_looked: bool,
    pub(crate) volumes: BTreeMap<Key, Arc<VolumeMemory>>,
    pub(crate) plugins: BTreeMap<PluginId, PluginMemory>,
    pub(crate) node_events: BTreeMap<NodeId, Vec<NodeEvent>>,
    /// These outlive their volume, so that they are there when it is restored.
    pub(crate) unproven_releases: BTreeMap<Key, Vec<UnprovenRelease>>,
    /// By allocation.
    pub(crate) stuck: BTreeMap<AllocationId, StuckAllocation>,
    pub(crate) lost_writers: Vec<LostWriter>,
    /// When an operator last vouched that an allocation had stopped, or all on a node, or all that a plugin had lost.
    pub vouched: BTreeMap<AllocationId, Timestamp>,
    /// By allocation, when a probe first saw that a holder which Nomad had lost was gone.
    pub(crate) seen_gone: BTreeMap<AllocationId, Timestamp>,
    /// Since when each volume has had no claim.
    pub(crate) unclaimed: BTreeMap<Key, Timestamp>,
    pub(crate) first_seen: BTreeMap<Name, Timestamp>,
    /// By the finding's `trouble_id`.
    pub mutes: BTreeMap<String, Mute>,
    pub ended_mutes: Vec<EndedMute>,
    /// When a part of a stored memory that may have named writers could not be read.
    pub(crate) forgot_writers_at: Option<Timestamp>,
    /// It is never stored, so it is `None` whenever Nomad may have changed unseen since the look before.
    #[serde(skip)]
    pub(crate) last_look: Option<LastLook>,
}

/// Enough of the volumes to tell at the next look whether any was written to, which wakes Nomad's reaper.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LastLook {
    pub newest_write: u64,
    pub volumes: usize,
}

impl Memory {
    /// Only a server stores a memory.
    pub fn is_a_servers(&self) -> bool {
        self.has_looked || self.forgot_writers_at.is_some()
    }

    /// For a command that will not be there to see a state outlast the grace period.
    pub fn for_one_look(self) -> Self {
        Self {
            has_looked: false,
            ..self
        }
    }

    /// With what only an earlier run can know: its doubts, its mutes, and the holders whose claims have gone since.
    pub fn with_earlier(mut self, earlier: &Self) -> Self {
        fn fill<K: Ord + Clone, V: Clone>(own: &mut BTreeMap<K, V>, earlier: &BTreeMap<K, V>) {
            earlier
                .iter()
                .for_each(|(key, it)| _ = own.entry(key.clone()).or_insert_with(|| it.clone()));
        }
        fn join<K: Ord + Clone, V: Clone + PartialEq>(
            own: &mut BTreeMap<K, Vec<V>>,
            earlier: &BTreeMap<K, Vec<V>>,
        ) {
            for (key, list) in earlier {
                let own = own.entry(key.clone()).or_default();
                own.retain(|it| !list.contains(it));
                own.splice(..0, list.iter().cloned());
            }
        }
        // An empty memory is that of a new database, which does not bring back what the old one held.
        self.forgot_writers_at = earlier
            .forgot_writers_at
            .or(self.forgot_writers_at.filter(|_| !earlier.has_looked));
        self.last_look = None;
        fill(&mut self.mutes, &earlier.mutes);
        self.ended_mutes.extend(earlier.ended_mutes.iter().cloned());
        fill(&mut self.stuck, &earlier.stuck);
        join(&mut self.unproven_releases, &earlier.unproven_releases);
        join(&mut self.node_events, &earlier.node_events);
        self.node_events
            .values_mut()
            .for_each(|events| events.sort());
        for (key, volume) in &earlier.volumes {
            let own = Arc::make_mut(
                self.volumes
                    .entry(key.clone())
                    .or_insert_with(|| volume.clone()),
            );
            // The holders of another disk that had this ID are no holders of the present one.
            if own.external_id != volume.external_id {
                own.clone_from(volume);
            }
            own.registration = own.registration.take().or(volume.registration.clone());
            fill(&mut own.holders, &volume.holders);
        }
        let is_the_same = |one: &LostWriter, other: &LostWriter| {
            (&one.volume, &one.writer.allocation) == (&other.volume, &other.writer.allocation)
        };
        self.lost_writers
            .retain(|own| !earlier.lost_writers.iter().any(|it| is_the_same(it, own)));
        self.lost_writers
            .extend(earlier.lost_writers.iter().cloned());
        self
    }

    /// Those of the plugins for whose disks nobody has vouched since writers were forgotten, each with that time.
    pub(crate) fn forgotten_writers<'a>(
        &self,
        plugins: impl Iterator<Item = &'a Ref>,
    ) -> BTreeMap<Ref, Timestamp> {
        let Some(forgot_at) = self.forgot_writers_at else {
            return BTreeMap::new();
        };
        let is_open = |plugin: &&Ref| {
            self.vouched
                .get(&plugin.id.as_str().into())
                .is_none_or(|at| *at < forgot_at)
        };
        plugins
            .filter(is_open)
            .map(|plugin| (plugin.clone(), forgot_at))
            .collect()
    }

    /// Every node's events: those that Nomad still has, and those it has dropped.
    pub(crate) fn merged_events(&self, facts: &Facts) -> BTreeMap<NodeId, Vec<NodeEvent>> {
        if facts.lacks(&[Source::Nodes]) {
            return self.node_events.clone();
        }
        let merged = facts.nodes.values().map(|node| {
            let all: BTreeSet<_> = self
                .node_events
                .get(&node.id)
                .into_iter()
                .flatten()
                .chain(&node.events)
                .collect();
            let too_old = all.len().saturating_sub(EVENTS_PER_NODE);
            (
                node.id.clone(),
                all.into_iter().skip(too_old).cloned().collect::<Vec<_>>(),
            )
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
                Some(alloc) if alloc.has_exited() => continue,
                // Its node may be cut off, which ends nothing.
                Some(_) => None,
                None if facts.may_hide(&Ref::allocation(&known.job.namespace, id.clone())) => {
                    known.vanished_at
                }
                None => known.vanished_at.or(Some(clock.now)),
            };
            if !vanished_at.is_some_and(|at| clock.has_passed(at, NOTE_LIFETIME)) {
                self.stuck.insert(
                    id.clone(),
                    StuckAllocation {
                        vanished_at,
                        ..known.clone()
                    },
                );
            }
        }
        self.stuck.extend(stuck.map(|alloc| {
            (
                alloc.id.clone(),
                StuckAllocation {
                    job: alloc.job.clone(),
                    node: alloc.node.clone(),
                    vanished_at: None,
                },
            )
        }));
    }

    /// Notes the volumes without a claim. What cannot be seen now stays as it was.
    pub(crate) fn note_unclaimed(&mut self, earlier: &Self, facts: &Facts, now: Timestamp) {
        let unseen = earlier
            .unclaimed
            .iter()
            .filter(|(key, _)| !facts.shows_claims_of(key))
            .map(|(key, at)| (key.clone(), *at));
        let unclaimed = facts
            .volumes
            .iter()
            .filter(|(_, it)| it.claims.as_ref().is_some_and(Vec::is_empty))
            .map(|(key, it)| {
                (
                    key.clone(),
                    earlier
                        .unclaimed
                        .get(key)
                        .copied()
                        .or(it.untouched_since)
                        .map_or(now, |at| at.min(now)),
                )
            });
        self.unclaimed = unseen.chain(unclaimed).collect();
    }

    /// Notes each abandoned claim that `earlier` had and this memory has not.
    pub(crate) fn note_releases(&mut self, earlier: &Self, clock: &Clock) {
        let mut notes = earlier.unproven_releases.clone();
        for (key, volume) in &earlier.volumes {
            let still_held = |id: &AllocationId| {
                self.volumes
                    .get(key)
                    .is_some_and(|now| now.holders.contains_key(id))
            };
            for (id, holder) in volume
                .holders
                .iter()
                .filter(|(id, holder)| holder.abandoned && !still_held(id))
            {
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
                let events = note
                    .node
                    .as_ref()
                    .and_then(|node| self.node_events.get(&node.into()));
                let proven = events
                    .zip(note.claimed_at)
                    .is_some_and(|(events, at)| unmounted_since(events, &key.id, at));
                !proven && !clock.has_passed(note.released_at, NOTE_LIFETIME)
            });
            !notes.is_empty()
        });
        self.unproven_releases = notes;
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_memory_that_is_read_late_still_raises_its_doubts() {
        let lost_writers = |stored: &mut Scene| {
            let (earlier, mut now) = (stored.memory.clone(), stored.clone());
            now.memory = Memory::default();
            now.release("a2").collect("a2").seen(9);
            assert_eq!(now.writers("db"), "");
            now.memory = now
                .memory
                .clone()
                .with_earlier(&earlier)
                .with_earlier(&earlier);
            now.writers("db")
        };
        let mut scene = Scene::usual();
        assert_eq!(
            lost_writers(scene.seen(200)),
            "a2 in doubt",
            "it was well, and nothing reported its exit"
        );
        assert_eq!(
            lost_writers(scene.crash("n0", 99).seen(99)),
            "a2 in doubt",
            "it still had its claim"
        );
        assert_eq!(
            lost_writers(scene.release("a2").seen(80)),
            "a2 in doubt",
            "it was in doubt already"
        );
    }
}
