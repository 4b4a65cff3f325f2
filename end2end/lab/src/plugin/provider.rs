//! The storage provider behind a test plugin. Its disks and snapshots are image files. The plugin's
//! controller calls it, and so do tests, as an operator would in the provider's own console.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::mounts::run;
use super::requests::{self, Request};
use super::wire::{ALREADY_EXISTS, FAILED_PRECONDITION, Failure, NOT_FOUND, OUT_OF_RANGE};

pub const MIB: u64 = 1 << 20;

/// What a controller can offer besides attaching. The numbers are those of the CSI specification.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Capability {
    Create = 1,
    ListDisks = 3,
    Snapshot = 5,
    ListSnapshots = 6,
    Expand = 9,
}

impl Capability {
    pub const ALL: [Self; 5] = [
        Self::Create,
        Self::ListDisks,
        Self::Snapshot,
        Self::ListSnapshots,
        Self::Expand,
    ];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub id: String,
    pub name: String,
    pub disk: String,
    pub size: u64,
    pub created: Timestamp,
    pub is_ready: bool,
}

#[derive(Clone)]
pub struct Provider {
    /// The folder that all test plugins share.
    folder: PathBuf,
    plugin: String,
}

impl Provider {
    pub(crate) fn new(folder: &Path, plugin: &str) -> Self {
        Self {
            folder: folder.into(),
            plugin: plugin.into(),
        }
    }

    /// Call this before the plugin starts, or Nomad takes half a minute to notice.
    pub fn offer(&self, capabilities: &[Capability]) -> Result<()> {
        let list = serde_json::to_vec(capabilities)?;
        Ok(fs::write(self.file("capabilities"), list)?)
    }

    pub(super) fn capabilities(&self) -> Vec<Capability> {
        read_json(&self.file("capabilities")).unwrap_or_default()
    }

    /// The calls of that method which have reached the plugin, whether or not they have ended.
    pub fn requests(&self, method: &str) -> Vec<Request> {
        requests::read(&self.file(requests::LOG), method)
    }

    /// The ID and the size of each disk, in the order of their IDs.
    pub fn disks(&self) -> Vec<(String, u64)> {
        let mut disks = Vec::new();
        for entry in self.entries("disks") {
            let id = entry.file_name().to_string_lossy().into_owned();
            if let Ok(size) = self.size(&id) {
                disks.push((id, size));
            }
        }
        disks.sort();
        disks
    }

    pub fn size(&self, disk: &str) -> Result<u64> {
        match fs::metadata(self.image(disk)?) {
            Ok(image) => Ok(image.len()),
            Err(_) => bail!(Failure(NOT_FOUND, format!("no disk {disk}"))),
        }
    }

    /// Makes an empty disk, and returns its ID. One name gives one disk.
    pub fn create_disk(&self, name: &str, bytes: u64) -> Result<String> {
        self.create_disk_from(name, bytes, "")
    }

    /// Likewise, with the content of a snapshot unless `source` is empty. As real drivers do, this
    /// answers a name that is taken with the old disk, and restores nothing.
    pub(super) fn create_disk_from(&self, name: &str, bytes: u64, source: &str) -> Result<String> {
        let disk = format!("ext-{}", crate::escape(name));
        if let Ok(size) = self.size(&disk) {
            if size < bytes {
                bail!(Failure(ALREADY_EXISTS, format!("{disk} is smaller")));
            }
            return Ok(disk);
        }
        let image = self.image(&disk)?;
        if source.is_empty() {
            File::create(&image)?;
        } else {
            let Some(snapshot) = self.snapshots().into_iter().find(|it| it.id == source) else {
                bail!(Failure(NOT_FOUND, format!("no snapshot {source}")));
            };
            if !snapshot.is_ready {
                bail!(Failure(
                    FAILED_PRECONDITION,
                    format!("{source} is not ready")
                ));
            }
            if bytes != 0 && bytes < snapshot.size {
                bail!(Failure(OUT_OF_RANGE, format!("{source} is larger")));
            }
            copy(&self.inside("snapshot-images", source)?, &image)?;
        }
        self.grow(&disk, bytes)?;
        Ok(disk)
    }

    /// Grows the disk, but not its file system, and returns its size. A disk never shrinks.
    pub fn grow(&self, disk: &str, bytes: u64) -> Result<u64> {
        let size = self.size(disk)?.max(bytes);
        let image = File::options().write(true).open(self.image(disk)?)?;
        image.set_len(size)?;
        Ok(size)
    }

    /// From now on a grow is complete at the provider, as it is for a share or a raw device.
    pub fn skip_node_step(&self) -> Result<()> {
        Ok(fs::write(self.file("skips-node-step"), "")?)
    }

    pub(super) fn needs_node_step(&self) -> bool {
        !self.file("skips-node-step").exists()
    }

    /// Its snapshots stay. A disk that does not exist counts as deleted.
    pub fn delete_disk(&self, disk: &str) -> Result<()> {
        remove(&self.image(disk)?)
    }

    /// The snapshots of all disks, oldest first.
    pub fn snapshots(&self) -> Vec<Snapshot> {
        let mut snapshots: Vec<Snapshot> = Vec::new();
        for entry in self.entries("snapshots") {
            snapshots.extend(read_json(&entry.path()));
        }
        snapshots.sort_by_key(|it| it.created);
        snapshots
    }

    /// A name that is taken gives the old snapshot.
    pub fn take_snapshot(&self, disk: &str, name: &str) -> Result<Snapshot> {
        if let Some(old) = self.snapshots().into_iter().find(|it| it.name == name) {
            if old.disk != disk {
                bail!(Failure(
                    ALREADY_EXISTS,
                    format!("{name} is of another disk")
                ));
            }
            return Ok(old);
        }
        let snapshot = Snapshot {
            id: format!("snap-{}", &uuid::Uuid::new_v4().to_string()[..8]),
            name: name.into(),
            disk: disk.into(),
            size: self.size(disk)?,
            created: Timestamp::now(),
            is_ready: !self.file("holds-snapshots").exists(),
        };
        let image = self.inside("snapshot-images", &snapshot.id)?;
        copy(&self.image(disk)?, &image)?;
        self.record(&snapshot)?;
        Ok(snapshot)
    }

    /// A snapshot that does not exist counts as deleted.
    pub fn delete_snapshot(&self, id: &str) -> Result<()> {
        remove(&self.inside("snapshots", id)?)?;
        remove(&self.inside("snapshot-images", id)?)
    }

    /// From now on, a new snapshot is not ready.
    pub fn hold_snapshots(&self) -> Result<()> {
        Ok(fs::write(self.file("holds-snapshots"), "")?)
    }

    /// Makes every snapshot ready, now and from now on.
    pub fn release_snapshots(&self) -> Result<()> {
        remove(&self.file("holds-snapshots"))?;
        for mut snapshot in self.snapshots() {
            snapshot.is_ready = true;
            self.record(&snapshot)?;
        }
        Ok(())
    }

    fn record(&self, snapshot: &Snapshot) -> Result<()> {
        // The record is moved into its folder, so that no list meets it half written.
        let draft = self.file(&snapshot.id);
        fs::write(&draft, serde_json::to_vec(snapshot)?)?;
        Ok(fs::rename(draft, self.inside("snapshots", &snapshot.id)?)?)
    }

    /// Where a disk's data is, or would be.
    pub(super) fn image(&self, disk: &str) -> Result<PathBuf> {
        self.inside("disks", disk)
    }

    /// The file `PLUGIN.SUFFIX`.
    pub(super) fn file(&self, suffix: &str) -> PathBuf {
        self.folder.join(format!("{}.{suffix}", self.plugin))
    }

    /// A file in the folder `PLUGIN.SUFFIX`. An ID is escaped, so it cannot name a file elsewhere.
    fn inside(&self, suffix: &str, id: &str) -> Result<PathBuf> {
        let folder = self.file(suffix);
        fs::create_dir_all(&folder)?;
        Ok(folder.join(id.replace('/', "%2F")))
    }

    fn entries(&self, suffix: &str) -> Vec<fs::DirEntry> {
        match fs::read_dir(self.file(suffix)) {
            Ok(entries) => entries.flatten().collect(),
            Err(_) => Vec::new(),
        }
    }
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    run(Command::new("cp").arg("--sparse=always").args([from, to]))
}

fn remove(path: &Path) -> Result<()> {
    if path.exists() {
        fs::remove_file(path)?;
    }
    Ok(())
}
