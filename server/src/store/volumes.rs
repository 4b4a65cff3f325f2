//! The specs of deregistered volumes. They are never removed.

use domain::plans::SavedVolume;
use domain::{Facts, Key};

use super::{Error, Store};

impl Store {
    pub fn save_volume(&self, saved: &SavedVolume) -> Result<(), Error> {
        let row = [saved.spec.key.clone().into(), serde_json::to_string(saved)?];
        self.execute("INSERT INTO saved_volumes (volume, entry) VALUES (?1, ?2)", row).map(drop)
    }

    pub fn mark_outdated_saves(&self, facts: &Facts) -> Result<(), Error> {
        let mark = "UPDATE saved_volumes SET entry = json_set(entry, '$.outdated', json('true')) WHERE volume = ?1 AND entry ->> 'saved_at' = ?2";
        for saved in self.saved_volumes()?.into_iter().filter(|saved| !saved.outdated && saved.is_overtaken_by(facts)) {
            self.execute(mark, [saved.spec.key.into(), saved.saved_at.to_string()])?;
        }
        Ok(())
    }

    pub fn saved_volume(&self, key: &Key) -> Result<Option<SavedVolume>, Error> {
        let query = "SELECT entry FROM saved_volumes WHERE volume = ?1 ORDER BY id DESC LIMIT 1";
        Ok(self.entries(query, [String::from(key.clone())])?.pop())
    }

    /// The latest of each volume, newest first.
    pub fn saved_volumes(&self) -> Result<Vec<SavedVolume>, Error> {
        self.entries("SELECT entry FROM saved_volumes WHERE id IN (SELECT max(id) FROM saved_volumes GROUP BY volume) ORDER BY id DESC", [])
    }
}
