//! Reads what the kernel says in `/sys` about a file system and its device. Reading there reaches
//! no disk and no server, so it cannot hang.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{major, minor};
use serde::{Deserialize, Serialize};

use super::mount_table::MountEntry;

/// Whether a file system still exists in the kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Liveness {
    Alive,
    Released,
    /// The kernel keeps no record that tells, for example for this type of file system.
    NotReported,
}

/// Formats a device number as `major:minor`.
pub fn device_number(device: u64) -> String {
    format!("{}:{}", major(device), minor(device))
}

fn read_number(file: PathBuf) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// A folder in `/sys` that exists for as long as anything holds one file system, even after `umount
/// -l`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(PathBuf, u64)", into = "(PathBuf, u64)")]
pub struct SysfsEntry {
    folder: PathBuf,
    /// The kernel reuses the folder's name and the device number for a later file system, but not
    /// the folder's inode number.
    inode: u64,
}

impl From<(PathBuf, u64)> for SysfsEntry {
    fn from((folder, inode): (PathBuf, u64)) -> Self {
        Self { folder, inode }
    }
}

impl From<SysfsEntry> for (PathBuf, u64) {
    fn from(entry: SysfsEntry) -> Self {
        (entry.folder, entry.inode)
    }
}

impl SysfsEntry {
    /// Finds the folder of a mounted file system. It must be called while the file system is
    /// mounted, so that a type which has no such folder is never taken for released.
    pub fn find(entry: &MountEntry, disk: Option<&BlockDevice>) -> Option<Self> {
        if let Some(disk) = disk {
            return Self::on_disk(disk);
        }
        let fs_type = &*entry.fs_type;
        if matches!(fs_type, "fuse" | "nfs" | "nfs4") || fs_type.starts_with("fuse.") {
            return Self::at(Path::new("/sys/class/bdi").join(&entry.subtree.device));
        }
        None
    }

    /// Finds the folder of the file system that is alive on that disk, in whichever namespace it
    /// was mounted.
    pub fn on_disk(disk: &BlockDevice) -> Option<Self> {
        let name = disk.name()?;
        for parent in ["/sys/fs/ext4", "/sys/fs/xfs"] {
            if let Some(found) = Self::at(Path::new(parent).join(&name)) {
                return Some(found);
            }
        }
        // btrfs names its folder after the file system's UUID, and lists the devices inside it.
        let btrfs = fs::read_dir("/sys/fs/btrfs")
            .ok()?
            .flatten()
            .map(|it| it.path())
            .find(|folder| folder.join("devices").join(&name).exists())?;
        Self::at(btrfs)
    }

    fn at(folder: PathBuf) -> Option<Self> {
        let inode = folder.metadata().ok()?.ino();
        Some(Self { folder, inode })
    }

    pub fn liveness(&self) -> Liveness {
        // The path may have come back from the dashboard in a bookmark, and the dashboard must not
        // be able to steer the probe elsewhere.
        if !self.folder.starts_with("/sys") {
            return Liveness::NotReported;
        }
        match self.folder.metadata() {
            Ok(folder) if folder.ino() == self.inode => Liveness::Alive,
            // The folder is now that of a later file system.
            Ok(_) => Liveness::Released,
            // A missing folder proves nothing if its parent is missing too, as when `/sys` is
            // hidden.
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && self.folder.parent().is_some_and(Path::exists) =>
            {
                Liveness::Released
            }
            Err(_) => Liveness::NotReported,
        }
    }

    /// How many errors the file system has on record. Only ext4 counts them, and it keeps the count
    /// on the disk until `fsck` clears it.
    pub fn errors(&self) -> u32 {
        if !self.folder.starts_with("/sys/fs/ext4") {
            return 0;
        }
        read_number(self.folder.join("errors_count")).unwrap_or(0) as u32
    }

    /// In seconds since 1970.
    pub fn last_error_at(&self) -> Option<u64> {
        read_number(self.folder.join("last_error_time"))
    }
}

/// One attachment of a block device. The next disk can get the same device number, but not the same
/// `inode` and `sequence`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "BlockDeviceFields", into = "BlockDeviceFields")]
pub struct BlockDevice {
    /// `major:minor`
    number: String,
    /// The inode number of the device's folder in `/sys`.
    inode: u64,
    /// The kernel's `diskseq`, which it has from Linux 5.15.
    sequence: Option<u64>,
}

type BlockDeviceFields = (String, u64, Option<u64>);

impl From<BlockDeviceFields> for BlockDevice {
    fn from((number, inode, sequence): BlockDeviceFields) -> Self {
        Self {
            number,
            inode,
            sequence,
        }
    }
}

impl From<BlockDevice> for BlockDeviceFields {
    fn from(device: BlockDevice) -> Self {
        (device.number, device.inode, device.sequence)
    }
}

impl BlockDevice {
    /// The device that a mounted file system is on, or with `is_raw` the device that is itself
    /// mounted as a block volume.
    pub fn under(entry: &MountEntry, is_raw: bool) -> Option<Self> {
        if is_raw {
            Self::of_device_file(&entry.point)
        } else if entry.fs_type == "btrfs" {
            // btrfs makes up a device number of its own, so go by the source of the mount.
            Self::of_device_file(&entry.source)
        } else {
            Self::with_number(entry.subtree.device.clone())
        }
    }

    fn of_device_file(path: &str) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        if !file.file_type().is_block_device() {
            return None;
        }
        Self::with_number(device_number(file.rdev()))
    }

    fn with_number(number: String) -> Option<Self> {
        let folder = Path::new("/sys/dev/block").join(&number);
        // A partition has the sequence number of its disk.
        let sequence =
            read_number(folder.join("diskseq")).or_else(|| read_number(folder.join("../diskseq")));
        let inode = folder.metadata().ok()?.ino();
        Some(Self {
            number,
            inode,
            sequence,
        })
    }

    pub fn number(&self) -> &str {
        &self.number
    }

    fn folder(&self) -> PathBuf {
        Path::new("/sys/dev/block").join(&self.number)
    }

    /// The device's name in `/dev`.
    pub fn name(&self) -> Option<String> {
        let target = fs::read_link(self.folder()).ok()?;
        Some(target.file_name()?.to_str()?.into())
    }

    /// Whether the device number still belongs to this very attachment.
    pub fn is_attached(&self) -> bool {
        Self::with_number(self.number.clone()).as_ref() == Some(self)
    }

    /// A device that has vanished can stay listed with a size of 0, while its file system still
    /// answers from memory.
    pub fn has_vanished(&self) -> bool {
        read_number(self.folder().join("size")).is_none_or(|sectors| sectors == 0)
    }

    pub fn in_flight(&self) -> InFlight {
        let text = fs::read_to_string(self.folder().join("inflight")).unwrap_or_default();
        let mut counts = text
            .split_whitespace()
            .map(|count| count.parse().unwrap_or(0));
        InFlight {
            reads: counts.next().unwrap_or(0),
            writes: counts.next().unwrap_or(0),
        }
    }
}

/// The requests that a device has been given and has not completed.
#[derive(Default)]
pub struct InFlight {
    pub reads: u64,
    pub writes: u64,
}
