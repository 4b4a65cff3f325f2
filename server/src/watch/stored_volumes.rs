//! Stores each volume as it was last seen, and saves its spec when it leaves Nomad. Because the
//! volumes are stored, that also works for one that left while csiwatch was not running.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use domain::facts::Volume;
use domain::plans::SavedVolume;
use domain::{Facts, Key, Ref};
use jiff::Timestamp;

use crate::store::{self, Batch, DataFolder, Error, Topic};

pub struct StoredVolumes {
    /// The volumes as the data folder has them.
    volumes: BTreeMap<Key, Arc<Volume>>,
    /// The facts with which they were last compared.
    compared_with: Weak<Facts>,
}

impl StoredVolumes {
    pub fn load(folder: &DataFolder) -> Result<Self, Error> {
        Ok(Self {
            volumes: store::latest::load(folder, Topic::Volume)?,
            compared_with: Weak::new(),
        })
    }

    /// Brings the data folder up to date with the facts. Returns whether a volume has left Nomad.
    pub fn update(
        &mut self,
        folder: &DataFolder,
        facts: &Arc<Facts>,
        now: Timestamp,
    ) -> Result<bool, Error> {
        if self.compared_with.ptr_eq(&Arc::downgrade(facts)) {
            return Ok(false);
        }
        let mut batch = Batch::default();
        let mut kept = Vec::with_capacity(facts.volumes.len());
        let mut departed = Vec::new();
        for (key, volume) in &facts.volumes {
            let mut to_store = volume;
            let mut is_stored = false;
            if let Some(stored) = self.volumes.get(key) {
                if names_another_disk(facts, stored, volume) {
                    departed.push(stored);
                } else if stored.create_index == volume.create_index {
                    // While a volume's detail cannot be read, the stored spec is the fuller one.
                    if has_detail(stored) && !has_detail(volume) {
                        to_store = stored;
                    }
                    is_stored = Arc::ptr_eq(stored, to_store)
                        || stored.spec == to_store.spec
                            && has_detail(stored) == has_detail(to_store);
                }
            }
            if !is_stored {
                batch.put(Topic::Volume, String::from(key.clone()), to_store);
            }
            kept.push((key.clone(), to_store.clone()));
        }
        for (key, stored) in &self.volumes {
            if facts.volumes.contains_key(key) {
                continue;
            }
            if facts.may_hide(&Ref::volume(key)) {
                kept.push((key.clone(), stored.clone()));
            } else {
                departed.push(stored);
                batch.remove(Topic::Volume, String::from(key.clone()));
            }
        }

        let has_departures = !departed.is_empty();
        if has_departures {
            save_specs(folder, facts, &departed, now)?;
        }
        store::latest::save(folder, &batch)?;
        self.volumes = kept.into_iter().collect();
        self.compared_with = Arc::downgrade(facts);
        Ok(has_departures)
    }
}

/// Whether the ID has been registered again for another disk, so that the stored disk has left
/// Nomad.
fn names_another_disk(facts: &Facts, stored: &Arc<Volume>, present: &Arc<Volume>) -> bool {
    !Arc::ptr_eq(stored, present)
        && stored.spec != present.spec
        && !facts.is_one_disk(&stored.spec, &present.spec)
}

fn has_detail(volume: &Volume) -> bool {
    volume.claims.is_some()
}

fn save_specs(
    folder: &DataFolder,
    facts: &Facts,
    departed: &[&Arc<Volume>],
    now: Timestamp,
) -> Result<(), Error> {
    let mut holders = SavedVolume::last_holders(facts);
    for volume in departed {
        let last_holder = holders.remove(&volume.spec.key).unwrap_or_default();
        let latest = store::volumes::saved_volume(folder, &volume.spec.key)?;
        let region = facts.cluster.region.clone();
        if let Some(saved) = SavedVolume::of_departed(volume, latest.as_ref(), region, now) {
            store::volumes::save_volume(
                folder,
                &SavedVolume {
                    last_holder,
                    ..saved
                },
            )?;
        }
    }
    Ok(())
}
