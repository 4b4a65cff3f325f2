//! Keeps each volume's last spec, so that one which leaves Nomad can be found, even if csiwatch was not running then.

use std::collections::BTreeMap;
use std::sync::Arc;

use domain::facts::Volume;
use domain::plans::SavedVolume;
use domain::{Facts, Key, Ref};
use jiff::Timestamp;

use crate::store::{Batch, DataFolder, Error, Topic};

/// What the folder has.
pub struct Departures(BTreeMap<Key, Arc<Volume>>);

impl Departures {
    pub fn new(folder: &DataFolder) -> Result<Self, Error> {
        folder.latest(Topic::Volume).map(Self)
    }

    /// Returns whether a volume has left.
    pub fn keep(
        &mut self,
        folder: &DataFolder,
        facts: &Facts,
        now: Timestamp,
    ) -> Result<bool, Error> {
        let (mut batch, mut kept) = (Batch::default(), Vec::with_capacity(facts.volumes.len()));
        let mut left = Vec::new();
        for (key, volume) in &facts.volumes {
            // A disk has left too when its ID names another one now.
            let is_replaced = |known: &&Arc<Volume>| {
                known.spec != volume.spec && !facts.is_one_disk(&known.spec, &volume.spec)
            };
            let replaced = self
                .0
                .get(key)
                .filter(|known| !Arc::ptr_eq(known, volume))
                .filter(is_replaced);
            left.extend(replaced);
            let known = self
                .0
                .get(key)
                .filter(|known| known.create_index == volume.create_index && replaced.is_none());
            // While its detail cannot be read, only a part of its spec is known.
            let best = known
                .filter(|known| known.claims.is_some() && volume.claims.is_none())
                .unwrap_or(volume);
            if known.is_none_or(|known| {
                !Arc::ptr_eq(known, best)
                    && (&known.spec, known.claims.is_some()) != (&best.spec, best.claims.is_some())
            }) {
                batch.put(Topic::Volume, String::from(key.clone()), best);
            }
            kept.push((key.clone(), best.clone()));
        }
        let absent = self
            .0
            .iter()
            .filter(|(key, _)| !facts.volumes.contains_key(key));
        let (hidden, gone): (Vec<_>, Vec<_>) =
            absent.partition(|(key, _)| facts.may_hide(&Ref::volume(key)));
        for (key, volume) in gone {
            left.push(volume);
            batch.remove(Topic::Volume, String::from(key.clone()));
        }
        let mut holders = if left.is_empty() {
            BTreeMap::new()
        } else {
            SavedVolume::last_holders(facts)
        };
        for volume in &left {
            let last_holder = holders.remove(&volume.spec.key).unwrap_or_default();
            let latest = folder.saved_volume(&volume.spec.key)?;
            let departed = SavedVolume::of_departed(
                volume,
                latest.as_ref(),
                facts.cluster.region.clone(),
                now,
            );
            departed
                .map(|it| folder.save_volume(&SavedVolume { last_holder, ..it }))
                .transpose()?;
        }
        folder.store_latest(&batch)?;
        let has_left = !left.is_empty();
        self.0 = kept
            .into_iter()
            .chain(
                hidden
                    .into_iter()
                    .map(|(key, it)| (key.clone(), it.clone())),
            )
            .collect();
        Ok(has_left)
    }
}
