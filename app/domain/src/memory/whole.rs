//! The memory as a whole: what each report passes on to the next, and how long each part is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::data_home::DataHome;
use super::lost_writer::LostWriter;
use super::maintenance::Maintenance;
use super::mute::{EndedMute, Mute};
use super::records::{Holder, PluginMemory, StuckAllocation, UnprovenRelease, VolumeMemory};
use crate::clock::Clock;
use crate::facts::{Allocation, Facts, NodeEvent, Source, unmounted_since};
use crate::names::{AllocationId, Key, Name, NodeId, PluginId, Ref};

const EVENTS_PER_NODE: usize = 60;
/// How long the page of a node or a volume notes a stuck allocation or a release without proof.
const NOTE_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// A report has been derived with this memory, so it knows when each state was first seen.
    pub(crate) has_looked: bool,
    /// The volumes that have claims, with their holders.
    pub(crate) volumes: BTreeMap<Key, Arc<VolumeMemory>>,
    pub(crate) plugins: BTreeMap<PluginId, PluginMemory>,
    pub(crate) node_events: BTreeMap<NodeId, Vec<NodeEvent>>,
    /// These outlive their volume, so that they are still there when it is restored.
    pub(crate) unproven_releases: BTreeMap<Key, Vec<UnprovenRelease>>,
    /// The allocations that would not stop, and were never seen to exit.
    pub(crate) stuck: BTreeMap<AllocationId, StuckAllocation>,
    pub(crate) lost_writers: Vec<LostWriter>,
    /// Where each job's data on host volumes is.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) data_homes: BTreeMap<Key, Arc<[DataHome]>>,
    /// When an operator last vouched that an allocation had stopped. The key can also be a node's
    /// ID, for all writers on that node, or a plugin's, for the writers that a damaged memory
    /// forgot. A job's new copy of its data is accepted under `DataCopy::acceptance_of`.
    pub vouched: BTreeMap<AllocationId, Timestamp>,
    /// For each allocation that Nomad had lost, when a probe first saw that it was gone.
    pub(crate) seen_gone: BTreeMap<AllocationId, Timestamp>,
    /// Since when each volume has had no claim.
    pub(crate) unclaimed: BTreeMap<Key, Timestamp>,
    /// When each passing state was first seen. The [`Clock`] reads and writes this.
    pub(crate) first_seen: BTreeMap<Name, Timestamp>,
    /// The mutes, by the `trouble_id` of their findings.
    pub mutes: BTreeMap<String, Mute>,
    pub ended_mutes: Vec<EndedMute>,
    /// The planned work that goes on or is still to come, by its ID.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub maintenance: BTreeMap<String, Maintenance>,
    /// When a part of a stored memory that may have named writers could not be read.
    pub(crate) forgot_writers_at: Option<Timestamp>,
    /// This is never stored, so it is `None` whenever Nomad may have changed unseen since the last
    /// read.
    #[serde(skip)]
    pub(crate) last_look: Option<LastLook>,
}

/// Enough about the volumes to tell at the next read whether any was written to, which wakes
/// Nomad's reaper.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LastLook {
    pub newest_write: u64,
    pub volumes: usize,
}

impl LastLook {
    /// `None` when the volumes or the plugins could not be read.
    pub fn at(facts: &Facts) -> Option<Self> {
        if facts.lacks(&[Source::Volumes, Source::Plugins]) {
            return None;
        }
        let writes = facts.volumes.values().map(|volume| volume.modify_index);
        Some(Self {
            newest_write: writes.max().unwrap_or(0),
            volumes: facts.volumes.len(),
        })
    }
}

impl Memory {
    /// The memory to use when there was one, and none of it can be read.
    pub fn forgotten(now: Timestamp) -> Self {
        Self {
            forgot_writers_at: Some(now),
            ..Self::default()
        }
    }

    /// What is remembered of the allocation, if it has a claim on that volume.
    pub(crate) fn holder(&self, volume: &Key, allocation: &AllocationId) -> Option<&Holder> {
        Some(self.volumes.get(volume)?.holders.get(allocation)?)
    }

    /// The node's events, oldest first.
    pub(crate) fn events_of(&self, node: &NodeId) -> &[NodeEvent] {
        self.node_events.get(node).map_or(&[], Vec::as_slice)
    }

    /// Whether a server has stored this memory. A command stores none.
    pub fn is_from_a_server(&self) -> bool {
        self.has_looked || self.forgot_writers_at.is_some()
    }

    /// For a command that reads once, and so cannot wait for a state to outlast the grace period.
    pub fn for_single_read(self) -> Self {
        Self {
            has_looked: false,
            ..self
        }
    }

    /// Merges the stored memory into that of a server which started before it could read its database.
    pub fn merge_stored(mut self, stored: &Self) -> Self {
        // Every field is named, so that a new field does not compile until it is merged.
        let Self {
            volumes,
            plugins,
            node_events,
            unproven_releases,
            stuck,
            lost_writers,
            data_homes,
            mutes,
            ended_mutes,
            maintenance,
            forgot_writers_at,
            // These have a table of their own, which the server reads by itself.
            vouched: _,
            // This run knows best what is so now, and without these csiwatch only doubts more.
            has_looked: _,
            seen_gone: _,
            first_seen: _,
            unclaimed: _,
            last_look: _,
        } = stored;
        // An empty memory comes from a new database. It does not bring back the forgotten writers,
        // so the doubt stays.
        if stored.is_from_a_server() {
            self.forgot_writers_at = *forgot_writers_at;
        }
        self.last_look = None;
        add_missing(&mut self.mutes, mutes);
        add_missing(&mut self.maintenance, maintenance);
        self.ended_mutes.extend_from_slice(ended_mutes);
        add_missing(&mut self.stuck, stuck);
        // The stored home wins, because this run may have taken a job's new, empty volume for its home.
        self.data_homes.extend(data_homes.clone());
        for (id, plugin) in plugins {
            let own = self
                .plugins
                .entry(id.clone())
                .or_insert_with(|| plugin.clone());
            own.has_registered |= plugin.has_registered;
            own.has_had_controller |= plugin.has_had_controller;
            own.system_placements
                .extend(plugin.system_placements.clone());
        }
        prepend_lists(&mut self.unproven_releases, unproven_releases);
        prepend_lists(&mut self.node_events, node_events);
        for events in self.node_events.values_mut() {
            events.sort();
        }
        for (key, volume) in volumes {
            let own = self
                .volumes
                .entry(key.clone())
                .or_insert_with(|| volume.clone());
            let own = Arc::make_mut(own);
            // The volume's ID has named another disk since. The two disks' holders must not mix, so
            // keep only the stored disk's. The next report finds their claims gone, and reads the
            // present holders from Nomad.
            if own.external_id != volume.external_id {
                own.clone_from(volume);
            }
            if own.registration.is_none() {
                own.registration = volume.registration.clone();
            }
            add_missing(&mut own.holders, &volume.holders);
        }
        // Where both memories have a writer, the stored record wins, because it reaches further back.
        self.lost_writers.retain(|own| {
            !lost_writers
                .iter()
                .any(|it| it.volume == own.volume && it.writer.allocation == own.writer.allocation)
        });
        self.lost_writers.extend_from_slice(lost_writers);
        self
    }

    /// Those of `plugins` that nobody has vouched for since the memory lost writers, each with the
    /// time of that loss.
    pub(crate) fn forgotten_writers<'a>(
        &self,
        plugins: impl Iterator<Item = &'a Ref>,
    ) -> BTreeMap<Ref, Timestamp> {
        let Some(forgot_at) = self.forgot_writers_at else {
            return BTreeMap::new();
        };
        let is_unvouched = |plugin: &&Ref| {
            self.vouched
                .get(&plugin.id.as_str().into())
                .is_none_or(|at| *at < forgot_at)
        };
        plugins
            .filter(is_unvouched)
            .map(|plugin| (plugin.clone(), forgot_at))
            .collect()
    }

    /// Every node's events: those that Nomad still has, and those that it has dropped.
    pub(crate) fn merged_events(&self, facts: &Facts) -> BTreeMap<NodeId, Vec<NodeEvent>> {
        if facts.lacks(&[Source::Nodes]) {
            return self.node_events.clone();
        }
        let mut merged = BTreeMap::new();
        for node in facts.nodes.values() {
            let all: BTreeSet<_> = self
                .events_of(&node.id)
                .iter()
                .chain(&node.events)
                .collect();
            if !all.is_empty() {
                let too_old = all.len().saturating_sub(EVENTS_PER_NODE);
                let kept = all.into_iter().skip(too_old).cloned().collect();
                merged.insert(node.id.clone(), kept);
            }
        }
        merged
    }

    /// Notes the allocations that are stuck, and keeps those of `earlier` that were never seen to
    /// exit.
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
                // It may no longer read as stuck because its node is cut off, which ends nothing.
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
        for alloc in stuck {
            let record = StuckAllocation {
                job: alloc.job.clone(),
                node: alloc.node.clone(),
                vanished_at: None,
            };
            self.stuck.insert(alloc.id.clone(), record);
        }
    }

    /// Records since when each volume has had no claim. A volume that cannot be read keeps its
    /// earlier time.
    pub(crate) fn note_unclaimed(&mut self, earlier: &Self, facts: &Facts, now: Timestamp) {
        let mut unclaimed = Vec::new();
        for (key, since) in &earlier.unclaimed {
            if !facts.shows_claims_of(key) {
                unclaimed.push((key.clone(), *since));
            }
        }
        for (key, volume) in &facts.volumes {
            if volume.claims.as_ref().is_some_and(Vec::is_empty) {
                let known = earlier
                    .unclaimed
                    .get(key)
                    .copied()
                    .or(volume.untouched_since);
                unclaimed.push((key.clone(), known.map_or(now, |at| at.min(now))));
            }
        }
        self.unclaimed = unclaimed.into_iter().collect();
    }

    /// Records each claim that has gone since `earlier` when its client could not be trusted to
    /// unmount.
    pub(crate) fn note_releases(&mut self, earlier: &Self, clock: &Clock) {
        let mut releases = earlier.unproven_releases.clone();
        for (key, volume) in &earlier.volumes {
            for (id, holder) in &volume.holders {
                if holder.abandoned && self.holder(key, id).is_none() {
                    releases
                        .entry(key.clone())
                        .or_default()
                        .push(UnprovenRelease {
                            allocation: id.to_string(),
                            node: holder.node.clone(),
                            external_id: volume.external_id.clone(),
                            claimed_at: holder.created_at,
                            released_at: clock.now,
                        });
                }
            }
        }
        // The proof can arrive after the claim has gone, so old releases are judged again.
        for (key, of_volume) in &mut releases {
            of_volume.retain(|release| {
                !self.has_seen_unmount(key, release)
                    && !clock.has_passed(release.released_at, NOTE_LIFETIME)
            });
        }
        releases.retain(|_, of_volume| !of_volume.is_empty());
        self.unproven_releases = releases;
    }

    fn has_seen_unmount(&self, volume: &Key, release: &UnprovenRelease) -> bool {
        let (Some(node), Some(claimed_at)) = (&release.node, release.claimed_at) else {
            return false;
        };
        unmounted_since(self.events_of(&node.into()), &volume.id, claimed_at)
    }
}

/// Adds the entries of `earlier` whose keys `own` lacks.
fn add_missing<K: Ord + Clone, V: Clone>(own: &mut BTreeMap<K, V>, earlier: &BTreeMap<K, V>) {
    for (key, value) in earlier {
        own.entry(key.clone()).or_insert_with(|| value.clone());
    }
}

/// Puts each list of `earlier` before the list of the same key, without repeating an item.
fn prepend_lists<K: Ord + Clone, V: Clone + PartialEq>(
    own: &mut BTreeMap<K, Vec<V>>,
    earlier: &BTreeMap<K, Vec<V>>,
) {
    for (key, list) in earlier {
        let own = own.entry(key.clone()).or_default();
        own.retain(|item| !list.contains(item));
        own.splice(..0, list.iter().cloned());
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_memory_that_is_read_late_still_knows_where_a_plugin_should_run() {
        let mut scene = Scene::usual();
        scene.node("n1").eligible = false;
        let stored = scene.fail("a1", 200).seen(150).memory.clone();
        scene.collect("a1").memory = Memory::default();
        assert_eq!(scene.seen(9).health(&Ref::plugin("disk")), "healthy");
        scene.memory = scene.memory.clone().merge_stored(&stored);
        assert_eq!(scene.health(&Ref::plugin("disk")), "degraded");
    }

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
                .merge_stored(&earlier)
                .merge_stored(&earlier);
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
