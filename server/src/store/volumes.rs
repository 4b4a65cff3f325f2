//! The specs of deregistered volumes. They are never removed.

use domain::Key;
use domain::plans::SavedVolume;

use super::{Error, Store};

impl Store {
    pub fn save_volume(&self, saved: &SavedVolume) -> Result<(), Error> {
        let row = [saved.spec.key.clone().into(), serde_json::to_string(saved)?];
        self.execute("INSERT INTO saved_volumes (volume, entry) VALUES (?1, ?2)", row).map(drop)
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
