//! What a scan of the processes looks for.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use domain::Name;

use super::table::{Entry, Files};

#[derive(Clone, Default, PartialEq)]
pub struct Wanted {
    /// By device, the folders of it that are volumes.
    roots: HashMap<String, HashSet<String>>,
    /// By device, its kind of file system. Once it has gone, its number can go to a container's `/proc` or overlay.
    kinds: HashMap<String, Name>,
    /// By the number of a block device, the volume that has all of it.
    pub disks: HashMap<String, Files>,
    /// Where the host has any of them mounted.
    pub points: HashSet<String>,
    /// By their IDs, the mounts that have left the host's table.
    pub detached: HashMap<i32, Files>,
    /// The mounts of other clients on this host.
    pub foreign_mounts: HashSet<i32>,
}

impl Wanted {
    pub fn add(&mut self, volume: &Files, fs_type: &Name) {
        self.kinds
            .entry(volume.device.clone())
            .or_insert_with(|| fs_type.clone());
        self.roots
            .entry(volume.device.clone())
            .or_default()
            .insert(volume.root.clone());
    }

    pub fn is_empty(&self) -> bool {
        self.roots.is_empty() && self.disks.is_empty()
    }

    pub fn is_of_its_kind(&self, mount: &Entry) -> bool {
        self.kinds
            .get(&mount.files.device)
            .is_some_and(|kind| *kind == mount.fs_type)
    }

    pub fn has_device(&self, device: &str) -> bool {
        self.roots.contains_key(device)
    }

    pub fn devices(&self) -> impl Iterator<Item = &str> {
        self.roots.keys().map(String::as_str)
    }

    /// The innermost volume that these files are in.
    pub fn volume_of(&self, files: &Files) -> Option<Files> {
        let roots = self.roots.get(&files.device)?;
        let root = Path::new(&files.root)
            .ancestors()
            .find_map(|above| roots.get(above.to_str()?))?;
        Some(Files {
            device: files.device.clone(),
            root: root.clone(),
        })
    }

    pub fn is_below_a_point(&self, path: &Path) -> bool {
        path.ancestors()
            .filter_map(Path::to_str)
            .any(|above| self.points.contains(above))
    }
}
