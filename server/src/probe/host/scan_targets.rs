//! The volumes that a scan of the processes looks for, indexed for the questions that it asks.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use domain::Name;

use super::mount_table::{MountEntry, Subtree};
use super::stale_folders::Folder;

#[derive(Clone, Default, PartialEq)]
pub struct ScanTargets {
    /// For each device, the folders of its file system that are volumes.
    roots: HashMap<String, HashSet<String>>,
    /// The type of each device's file system. Once a file system is gone, its device number can go
    /// to a container's `/proc` or overlay, which the type tells apart.
    fs_types: HashMap<String, Name>,
    /// For each block device that a volume has to itself, that volume, by the device number.
    pub disks: HashMap<String, Subtree>,
    /// The paths at which the host has any of the volumes mounted.
    pub mount_points: HashSet<String>,
    /// The mounts that are no longer in the host's table, by their mount ID.
    pub detached: HashMap<i32, Subtree>,
    /// The IDs of the mounts that belong to another Nomad client on this host.
    pub foreign_mounts: HashSet<i32>,
    /// The stale folders of host volumes, by their device.
    pub stale_folders: HashMap<String, HashSet<Folder>>,
}

impl ScanTargets {
    pub fn add(&mut self, volume: &Subtree, fs_type: &Name) {
        self.fs_types
            .entry(volume.device.clone())
            .or_insert_with(|| fs_type.clone());
        self.roots
            .entry(volume.device.clone())
            .or_default()
            .insert(volume.root.clone());
    }

    pub fn add_stale(&mut self, folder: &Folder) {
        self.stale_folders
            .entry(folder.subtree.device.clone())
            .or_default()
            .insert(folder.clone());
    }

    pub fn is_empty(&self) -> bool {
        self.roots.is_empty() && self.disks.is_empty()
    }

    pub fn has_expected_fs_type(&self, mount: &MountEntry) -> bool {
        self.fs_types
            .get(&mount.subtree.device)
            .is_some_and(|fs_type| *fs_type == mount.fs_type)
    }

    pub fn has_device(&self, device: &str) -> bool {
        self.roots.contains_key(device)
    }

    pub fn devices(&self) -> impl Iterator<Item = &str> {
        self.roots.keys().map(String::as_str)
    }

    /// The innermost volume that contains this subtree.
    pub fn volume_of(&self, subtree: &Subtree) -> Option<Subtree> {
        let roots = self.roots.get(&subtree.device)?;
        let root = Path::new(&subtree.root)
            .ancestors()
            .find_map(|above| roots.get(above.to_str()?))?;
        Some(Subtree {
            device: subtree.device.clone(),
            root: root.clone(),
        })
    }

    pub fn is_below_a_mount_point(&self, path: &Path) -> bool {
        path.ancestors()
            .filter_map(Path::to_str)
            .any(|above| self.mount_points.contains(above))
    }
}
