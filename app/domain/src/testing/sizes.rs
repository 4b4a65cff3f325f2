//! Gives a scene's volumes their sizes, all in MiB.

use std::sync::Arc;

use super::scene::{Scene, ago, key};
use crate::facts::{FileSystem, ProviderWord, Role, is_far_smaller};

impl Scene {
    /// The scene with a controller that can create and grow disks. Volume `db` has 1 GiB.
    pub fn growable() -> Self {
        let mut scene = Self::with_controller();
        let driver = &mut scene.fingerprint(Role::Controller, "n1").driver;
        (driver.grows_disks, driver.creates_disks) = (true, true);
        scene.size("db", 1_024);
        scene
    }

    pub fn size(&mut self, volume: &str, size: i64) -> &mut Self {
        self.volume(volume).spec.capacity = size << 20;
        self
    }

    pub fn size_at_provider(&mut self, volume: &str, size: u64) -> &mut Self {
        let word = ProviderWord {
            external_id: format!("ext-{volume}"),
            asked_at: ago(0),
            capacity_bytes: Some(size << 20),
            ..ProviderWord::default()
        };
        Arc::make_mut(&mut self.facts.disks.provider).insert(key(volume), word.into());
        self
    }

    /// The file system was measured at `size`, while its disk had `disk`.
    pub fn file_system(&mut self, volume: &str, size: u64, disk: u64) -> &mut Self {
        let (bytes, disk) = (size << 20, disk << 20);
        let measured = FileSystem {
            bytes,
            disk_bytes: Some(disk),
            is_shared: false,
            has_stayed_small: is_far_smaller(bytes, disk),
        };
        Arc::make_mut(&mut self.facts.disks.file_systems).insert(key(volume), measured);
        self
    }

    /// The volume is a folder of a larger file system.
    pub fn folder(&mut self, volume: &str) -> &mut Self {
        let measured = FileSystem {
            bytes: 1 << 40,
            is_shared: true,
            ..FileSystem::default()
        };
        Arc::make_mut(&mut self.facts.disks.file_systems).insert(key(volume), measured);
        self
    }
}
