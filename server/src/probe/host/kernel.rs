//! What the kernel says in `/sys` of a file system and of its device. Reading there asks no disk and no server.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{major, minor};
use serde::{Deserialize, Serialize};

use super::table::Entry;

/// A folder in `/sys` that exists for as long as anything holds one file system, also after `umount -l`, and its inode
/// number. Names and device numbers are used again, and that number is not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registration(PathBuf, u64);

/// A block device's `major:minor`, and the two numbers that differ for the next disk that gets the same one: the inode
/// number of its folder, and from Linux 5.15 its sequence number.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BlockDevice(String, u64, Option<u64>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Word {
    Alive,
    Released,
    /// The kernel keeps no such record for this kind of file system.
    Silent,
}

pub fn device_number(device: u64) -> String {
    format!("{}:{}", major(device), minor(device))
}

fn read_number(file: PathBuf) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

impl Registration {
    /// It is looked for while the file system is mounted, so a kind that has none is never taken for released.
    pub fn find(entry: &Entry, disk: Option<&BlockDevice>) -> Option<Self> {
        let kind = &*entry.fs_type;
        match disk {
            Some(disk) => Self::on(disk),
            None if kind == "fuse"
                || kind.starts_with("fuse.")
                || kind == "nfs"
                || kind == "nfs4" =>
            {
                Self::at(Path::new("/sys/class/bdi").join(&entry.files.device))
            }
            None => None,
        }
    }

    /// That of the file system which is alive on the disk, in whichever namespace it was mounted.
    pub fn on(disk: &BlockDevice) -> Option<Self> {
        let name = disk.name()?;
        let btrfs = || {
            let mut all = fs::read_dir("/sys/fs/btrfs")
                .ok()?
                .flatten()
                .map(|it| it.path());
            Self::at(all.find(|folder| folder.join("devices").join(&name).exists())?)
        };
        ["/sys/fs/ext4", "/sys/fs/xfs"]
            .iter()
            .find_map(|kind| Self::at(Path::new(kind).join(&name)))
            .or_else(btrfs)
    }

    fn at(folder: PathBuf) -> Option<Self> {
        let inode = folder.metadata().ok()?.ino();
        Some(Self(folder, inode))
    }

    pub fn word(&self) -> Word {
        // It may have come back from the dashboard, which must not steer the probe elsewhere.
        if !self.0.starts_with("/sys") {
            return Word::Silent;
        }
        match self.0.metadata() {
            Ok(folder) if folder.ino() == self.1 => Word::Alive,
            Ok(_) => Word::Released,
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && self.0.parent().is_some_and(Path::exists) =>
            {
                Word::Released
            }
            Err(_) => Word::Silent,
        }
    }

    /// Only ext4 counts them. The count is kept on the disk until `fsck` clears it.
    pub fn errors(&self) -> u32 {
        if !self.0.starts_with("/sys/fs/ext4") {
            return 0;
        }
        read_number(self.0.join("errors_count")).unwrap_or(0) as u32
    }

    /// In seconds since 1970.
    pub fn last_error_at(&self) -> Option<u64> {
        read_number(self.0.join("last_error_time"))
    }
}

impl BlockDevice {
    /// The one that a file system is on, or that a raw volume is.
    pub fn under(entry: &Entry, is_raw: bool) -> Option<Self> {
        let of_file = |path: &str| {
            let file = fs::metadata(path).ok()?;
            file.file_type()
                .is_block_device()
                .then(|| device_number(file.rdev()))
        };
        if is_raw {
            Self::with_number(of_file(&entry.point)?)
        } else if entry.fs_type == "btrfs" {
            // It numbers itself as if it had no device.
            Self::with_number(of_file(&entry.source)?)
        } else {
            Self::with_number(entry.files.device.clone())
        }
    }

    fn with_number(number: String) -> Option<Self> {
        let folder = Path::new("/sys/dev/block").join(&number);
        // A partition has the sequence number of its disk.
        let sequence =
            read_number(folder.join("diskseq")).or_else(|| read_number(folder.join("../diskseq")));
        Some(Self(number, folder.metadata().ok()?.ino(), sequence))
    }

    pub fn number(&self) -> &str {
        &self.0
    }

    fn folder(&self) -> PathBuf {
        Path::new("/sys/dev/block").join(&self.0)
    }

    /// As in `/dev`.
    pub fn name(&self) -> Option<String> {
        Some(
            fs::read_link(self.folder())
                .ok()?
                .file_name()?
                .to_str()?
                .into(),
        )
    }

    pub fn is_attached(&self) -> bool {
        Self::with_number(self.0.clone()).as_ref() == Some(self)
    }

    /// A device that has vanished can keep its place with a size of 0, while its file system answers from memory.
    pub fn has_vanished(&self) -> bool {
        read_number(self.folder().join("size")).is_none_or(|sectors| sectors == 0)
    }

    /// The reads and the writes that it has been given and has not completed.
    pub fn in_flight(&self) -> [u64; 2] {
        let text = fs::read_to_string(self.folder().join("inflight")).unwrap_or_default();
        let mut counts = text
            .split_whitespace()
            .map(|count| count.parse().unwrap_or(0));
        [(); 2].map(|()| counts.next().unwrap_or(0))
    }
}
