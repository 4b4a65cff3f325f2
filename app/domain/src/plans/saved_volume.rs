//! What csiwatch keeps of a volume that has left Nomad, so that it can be restored.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::facts::{Facts, Volume, VolumeSpec};
use crate::names::{Key, Ref, is_placeholder_id};
use crate::text::Sentence;

/// A volume as it was just before it left Nomad. Its context and parameters are whole if csiwatch
/// deregistered it, and masked if someone else did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedVolume {
    pub spec: VolumeSpec,
    /// Who held a claim, and where.
    pub holders: Vec<Sentence>,
    pub saved_at: Timestamp,
    pub region: Option<String>,
    pub create_index: u64,
    /// The volume was in Nomad again after this save, so whoever removed it last did so without
    /// saving it.
    pub outdated: bool,
    /// Someone else removed the volume, and this is what csiwatch last saw of it.
    #[serde(default)]
    pub unannounced: bool,
    /// Someone else removed the volume, and a part of its spec was masked or could not be read.
    #[serde(default)]
    pub incomplete: bool,
    #[serde(default)]
    pub disk: DiskFate,
    /// The allocation that had the volume last, and that allocation's job, as far as Nomad still
    /// knew.
    #[serde(default)]
    pub last_holder: Vec<Ref>,
}

/// Nomad does not say whether a volume was deregistered, which keeps its disk, or deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DiskFate {
    #[default]
    Unknown,
    Kept,
    Deleted,
}

impl SavedVolume {
    /// What to keep of a volume that has left Nomad. `None` for a placeholder, and where `latest`,
    /// csiwatch's own save, already has the same spec without masks.
    pub fn of_departed(
        last_seen: &Volume,
        latest: Option<&Self>,
        region: Option<String>,
        now: Timestamp,
    ) -> Option<Self> {
        let is_saved =
            latest.is_some_and(|it| !it.unannounced && it.spec.masked() == last_seen.spec);
        if is_saved || is_placeholder_id(&last_seen.spec.key.id) {
            return None;
        }
        let incomplete = last_seen.spec.has_masked_values() || last_seen.claims.is_none();
        Some(Self {
            spec: last_seen.spec.clone(),
            holders: Vec::new(),
            saved_at: now,
            create_index: last_seen.create_index,
            outdated: false,
            unannounced: true,
            incomplete,
            disk: DiskFate::Unknown,
            last_holder: Vec::new(),
            region,
        })
    }

    /// For each volume that any allocation has asked for, what `last_holder` would be.
    pub fn last_holders(facts: &Facts) -> BTreeMap<Key, Vec<Ref>> {
        let mut holders: Vec<_> = facts
            .allocations
            .values()
            .filter(|alloc| alloc.may_have_mounted())
            .collect();
        holders.sort_by_key(|alloc| alloc.create_index);
        let mut last_holders = BTreeMap::new();
        for alloc in holders {
            for (key, _) in alloc.volumes() {
                last_holders.insert(key, vec![alloc.to_ref(), Ref::job(&alloc.job)]);
            }
        }
        last_holders
    }

    /// csiwatch never deletes a volume, so the disk of a volume that csiwatch removed is always
    /// kept.
    pub fn fate(&self) -> DiskFate {
        if self.unannounced {
            self.disk
        } else {
            DiskFate::Kept
        }
    }

    /// Whether the volume is back in Nomad, which makes this save outdated. A volume is also listed
    /// for a few seconds between its save and its deregistration, so the same registration counts
    /// only after a minute.
    pub fn is_overtaken_by(&self, facts: &Facts) -> bool {
        let Some(volume) = facts.volumes.get(&self.spec.key) else {
            return false;
        };
        let is_registered_anew = volume.create_index != self.create_index;
        let has_stayed =
            facts.observed_at.duration_since(self.saved_at) > SignedDuration::from_mins(1);
        facts.is_one_disk(&volume.spec, &self.spec.masked()) && (is_registered_anew || has_stayed)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_volume_that_someone_else_removed_is_kept_as_last_seen() {
        let mut whole = Scene::usual().volume("db").clone();
        whole.spec.context = topology("password=x");
        let outline = |(volume, latest): &(Volume, Option<super::SavedVolume>)| {
            super::SavedVolume::of_departed(volume, latest.as_ref(), None, ago(0))
                .map_or("nothing", |it| {
                    if it.incomplete { "incomplete" } else { "whole" }
                })
                .to_owned()
        };
        let masked = Volume {
            spec: whole.spec.masked(),
            ..whole.clone()
        };
        cases!(it = (Scene::usual().volume("db").clone(), None), outline(&it);
            "plain": () => "whole",
            "with a secret": it.0 = masked.clone() => "incomplete",
            "unread": it.0.claims = None => "incomplete",
            "csiwatch saved it": it = (masked.clone(), Some(saved(whole.spec.clone()))) => "nothing",
            "in an earlier form": it.1 = Some(saved(whole.spec.clone())) => "whole",
            "a placeholder": it.0.spec.key = key("csiwatch-wake-1") => "nothing",
        );
    }

    #[test]
    fn a_save_is_overtaken_once_the_volume_is_back() {
        let save = |age| super::SavedVolume {
            saved_at: ago(age),
            create_index: 0,
            ..saved(Scene::usual().volume("db").spec.clone())
        };
        let mut scene = Scene::usual();
        assert_eq!(
            [60, 61].map(|age| save(age).is_overtaken_by(&scene.facts)),
            [false, true]
        );
        scene.volume("db").create_index = 9;
        assert!(save(1).is_overtaken_by(&scene.facts));
        assert!(!save(999).is_overtaken_by(&scene.deregister("db").facts));
    }
}
