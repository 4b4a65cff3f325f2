//! Finds the volumes that a process holds through an open file, its working folder or a mapped
//! file.

use std::collections::HashSet;
use std::fs;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, StatxFlags};

use super::mount_table::{MountTable, PROC_SELF, Subtree};
use super::namespace::Namespace;
use super::scan_targets::ScanTargets;

/// A search that is not thorough reads at most this many of a process's file descriptors.
const MAX_QUICK_DESCRIPTORS: usize = 200;

#[derive(PartialEq, Eq, Hash)]
pub struct OpenFile {
    pub volume: Subtree,
    /// The mount through which the file is open. `None` if the file is the volume's raw device.
    pub mount_id: Option<i32>,
}

pub struct OpenFileSearch<'a> {
    pub targets: &'a ScanTargets,
    pub table: &'a MountTable,
    pub namespace: &'a Namespace,
    /// A search that is not thorough skips files by their paths, and so misses the files of a mount
    /// that is no longer in the table.
    pub is_thorough: bool,
}

impl OpenFileSearch<'_> {
    /// `process` is the process's folder in `/proc`.
    pub fn in_process(&self, process: &Path) -> Vec<OpenFile> {
        let mut found = HashSet::new();
        let limit = if self.is_thorough {
            usize::MAX
        } else {
            MAX_QUICK_DESCRIPTORS
        };
        let descriptors: Vec<_> = match fs::read_dir(process.join("fd")) {
            Ok(descriptors) => descriptors.flatten().take(limit).collect(),
            Err(_) => Vec::new(),
        };
        for descriptor in descriptors {
            let fdinfo = process.join("fdinfo").join(descriptor.file_name());
            if let Some(file) = self.follow_link(&descriptor.path(), Some(&fdinfo)) {
                found.insert(file);
            }
        }
        let mut other_links = vec![process.join("cwd")];
        if self.is_thorough {
            other_links.extend([process.join("root"), process.join("exe")]);
            other_links.extend(self.mapped_files(process));
        }
        for link in other_links {
            if let Some(file) = self.follow_link(&link, None) {
                found.insert(file);
            }
        }
        found.into_iter().collect()
    }

    /// One link in `/proc` for each file that the process has mapped from a volume's device.
    fn mapped_files(&self, process: &Path) -> Vec<PathBuf> {
        let maps = fs::read(process.join("maps")).unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        let mut seen_inodes = HashSet::new();
        let mut links = Vec::new();
        for mapping in maps.lines().filter_map(Mapping::parse) {
            if self.targets.has_device(&mapping.device) && seen_inodes.insert(mapping.inode) {
                let Mapping { start, end, .. } = mapping;
                links.push(process.join(format!("map_files/{start:x}-{end:x}")));
            }
        }
        links
    }

    /// Finds the volume that a link in `/proc` leads into. Only a file descriptor has an `fdinfo`.
    fn follow_link(&self, link: &Path, fdinfo: Option<&Path>) -> Option<OpenFile> {
        // The link of a socket or a pipe is not a path.
        let path = fs::read_link(link).ok().filter(|path| path.is_absolute())?;
        if let Some(fdinfo) = fdinfo
            && let Some(volume) = self.device_open_for_writing(link, &path, fdinfo)
        {
            return Some(OpenFile {
                volume,
                mount_id: None,
            });
        }
        if !self.is_thorough && !self.targets.is_below_a_mount_point(&path) {
            return None;
        }
        let id = mount_id(link, fdinfo)?;
        if self.targets.foreign_mounts.contains(&id) {
            return None;
        }
        let mount = self
            .table
            .with_id(id)
            .cloned()
            .or_else(|| self.namespace.mount_with_id(id));
        let volume = match mount {
            Some(mount) if self.targets.has_expected_fs_type(&mount) => {
                self.targets.volume_of(&mount.locate(&path))?
            }
            Some(_) => return None,
            None => self.volume_of_detached_mount(link, id)?,
        };
        Some(OpenFile {
            volume,
            mount_id: Some(id),
        })
    }

    /// Finds the volume of a file whose mount is in no table, as after `umount -l`.
    fn volume_of_detached_mount(&self, link: &Path, mount_id: i32) -> Option<Subtree> {
        let by_mount_id = self.targets.detached.get(&mount_id);
        // A file system that has failed does not tell its device, and then the mount ID must do.
        let Some(file) = cached_attributes(link) else {
            return by_mount_id.cloned();
        };
        let device = format!("{}:{}", file.stx_dev_major, file.stx_dev_minor);
        // The kernel reuses mount IDs, so the device must agree too. But btrfs gives its files
        // device numbers of its own making, which all have major 0.
        if let Some(volume) = by_mount_id
            && (device == volume.device || device.starts_with("0:") && self.is_btrfs(volume))
        {
            return Some(volume.clone());
        }
        let root = "/".into();
        self.targets.volume_of(&Subtree { device, root })
    }

    /// No other type of file system is on a block device and yet has a device number of major 0.
    fn is_btrfs(&self, volume: &Subtree) -> bool {
        volume.device.starts_with("0:") && self.targets.disks.values().any(|it| it == volume)
    }

    /// If the descriptor is a volume's block device and is open for writing, returns that volume.
    /// Tools that only read devices do no harm.
    fn device_open_for_writing(&self, link: &Path, path: &Path, fdinfo: &Path) -> Option<Subtree> {
        let is_no_disk = ["/dev/null", "/dev/pts", "/dev/shm"]
            .iter()
            .any(|common| path.starts_with(common));
        if !path.starts_with("/dev") || is_no_disk || self.targets.disks.is_empty() {
            return None;
        }
        let file = cached_attributes(link)?;
        if !FileType::from_raw_mode(file.stx_mode.into()).is_block_device() {
            return None;
        }
        let device = format!("{}:{}", file.stx_rdev_major, file.stx_rdev_minor);
        let volume = self.targets.disks.get(&device)?;
        let flags = u32::from_str_radix(&fdinfo_field(fdinfo, "flags:")?, 8).ok()?;
        if !OFlags::from_bits_retain(flags).intersects(OFlags::WRONLY | OFlags::RDWR) {
            return None;
        }
        Some(volume.clone())
    }
}

/// A line of `/proc/PID/maps`.
struct Mapping<'a> {
    start: u64,
    end: u64,
    /// `major:minor`, in decimal as the mount table has it.
    device: String,
    inode: &'a str,
}

impl<'a> Mapping<'a> {
    /// The line starts with `START-END PERMISSIONS OFFSET MAJOR:MINOR INODE`.
    fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split_whitespace();
        let (start, end) = hex_pair(fields.next()?, '-')?;
        let (major, minor) = hex_pair(fields.nth(2)?, ':')?;
        Some(Self {
            start,
            end,
            device: format!("{major}:{minor}"),
            inode: fields.next()?,
        })
    }
}

fn hex_pair(text: &str, separator: char) -> Option<(u64, u64)> {
    let (first, second) = text.split_once(separator)?;
    Some((
        u64::from_str_radix(first, 16).ok()?,
        u64::from_str_radix(second, 16).ok()?,
    ))
}

/// The ID of the mount that a link in `/proc` leads into. This makes no call into that file system,
/// so it does not hang on a mount that does.
fn mount_id(link: &Path, fdinfo: Option<&Path>) -> Option<i32> {
    let id = match fdinfo {
        Some(fdinfo) => fdinfo_field(fdinfo, "mnt_id:")?,
        // Open the link, to get a descriptor whose `fdinfo` has the ID.
        None => {
            let own = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
            let fdinfo = Path::new(PROC_SELF).join(format!("fdinfo/{}", own.as_raw_fd()));
            fdinfo_field(&fdinfo, "mnt_id:")?
        }
    };
    id.parse().ok()
}

fn fdinfo_field(fdinfo: &Path, name: &str) -> Option<String> {
    let text = fs::read_to_string(fdinfo).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    Some(value.trim().into())
}

/// A file's type and device numbers. It asks for no other attribute, and only from the cache, so it
/// reaches no file server.
fn cached_attributes(link: &Path) -> Option<rustix::fs::Statx> {
    rustix::fs::statx(CWD, link, AtFlags::STATX_DONT_SYNC, StatxFlags::empty()).ok()
}
