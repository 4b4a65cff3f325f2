//! Which volumes a process holds by an open file, a working folder or a mapped file.

use std::collections::HashSet;
use std::fs;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, StatxFlags};

use super::namespace::Namespace;
use super::table::{Files, OWN, Table};
use super::wanted::Wanted;

/// A quick look reads no more of a process's descriptors than these.
const MOST_WHEN_QUICK: usize = 200;

/// A volume, and the mount through which it is held. That is `None` for its raw device.
pub type OpenFile = (Files, Option<i32>);

pub struct Search<'a> {
    pub wanted: &'a Wanted,
    pub table: &'a Table,
    pub namespace: &'a Namespace,
    /// A quick search goes by the files' paths, and so misses a mount that has left the table.
    pub is_thorough: bool,
}

impl Search<'_> {
    pub fn of(&self, process: &Path) -> Vec<OpenFile> {
        let most = if self.is_thorough {
            usize::MAX
        } else {
            MOST_WHEN_QUICK
        };
        let descriptors = fs::read_dir(process.join("fd"))
            .into_iter()
            .flatten()
            .flatten()
            .take(most);
        let mut links: Vec<_> = descriptors
            .map(|it| (it.path(), Some(process.join("fdinfo").join(it.file_name()))))
            .collect();
        links.push((process.join("cwd"), None));
        if self.is_thorough {
            let others = [process.join("root"), process.join("exe")]
                .into_iter()
                .chain(self.mapped_files(process));
            links.extend(others.map(|link| (link, None)));
        }
        let found: HashSet<_> = links
            .iter()
            .filter_map(|(link, info)| self.follow(link, info.as_deref()))
            .collect();
        found.into_iter().collect()
    }

    /// One link for each file that is mapped from a volume's device.
    fn mapped_files(&self, process: &Path) -> Vec<PathBuf> {
        let (maps, mut seen) = (
            fs::read(process.join("maps")).unwrap_or_default(),
            HashSet::new(),
        );
        let hex_pair = |text: &str, between: char| {
            let (first, second) = text.split_once(between)?;
            Some((
                u64::from_str_radix(first, 16).ok()?,
                u64::from_str_radix(second, 16).ok()?,
            ))
        };
        let link = |line: &str| {
            let mut fields = line.split_whitespace();
            let ((start, end), (major, minor)) = (
                hex_pair(fields.next()?, '-')?,
                hex_pair(fields.nth(2)?, ':')?,
            );
            let is_new = self.wanted.has_device(&format!("{major}:{minor}"))
                && seen.insert(fields.next()?.to_owned());
            is_new.then(|| process.join(format!("map_files/{start:x}-{end:x}")))
        };
        String::from_utf8_lossy(&maps)
            .lines()
            .filter_map(link)
            .collect()
    }

    fn follow(&self, link: &Path, info: Option<&Path>) -> Option<OpenFile> {
        // Sockets and pipes have no path.
        let path = fs::read_link(link).ok().filter(|path| path.is_absolute())?;
        if let Some(volume) = info.and_then(|info| self.written_device(link, &path, info)) {
            return Some((volume, None));
        }
        if !self.is_thorough && !self.wanted.is_below_a_point(&path) {
            return None;
        }
        let id = mount_id(link, info).filter(|id| !self.wanted.foreign_mounts.contains(id))?;
        let volume = match self
            .table
            .with_id(id)
            .cloned()
            .or_else(|| self.namespace.mount_with_id(id))
        {
            Some(mount) if self.wanted.is_of_its_kind(&mount) => {
                self.wanted.volume_of(&mount.locate(&path))
            }
            Some(_) => None,
            None => self.on_detached_mount(link, id),
        };
        Some((volume?, Some(id)))
    }

    fn on_detached_mount(&self, link: &Path, id: i32) -> Option<Files> {
        let file = cached_attributes(link);
        let device = file.map(|it| format!("{}:{}", it.stx_dev_major, it.stx_dev_minor));
        // An ID is used again, so the device must agree where it can: a file system that has failed tells none, and btrfs
        // tells one of its own making.
        let may_be_on = |volume: &&Files| match &device {
            Some(device) => {
                *device == volume.device || device.starts_with("0:") && self.is_btrfs(volume)
            }
            None => true,
        };
        let by_id = self.wanted.detached.get(&id).filter(may_be_on).cloned();
        by_id.or_else(|| {
            self.wanted.volume_of(&Files {
                device: device?,
                root: "/".into(),
            })
        })
    }

    /// No other kind has a block device and yet a device number of major 0.
    fn is_btrfs(&self, volume: &Files) -> bool {
        volume.device.starts_with("0:")
            && self
                .wanted
                .disks
                .values()
                .any(|on_a_disk| on_a_disk == volume)
    }

    /// The volume whose block device that is, if it is open for writing. Tools that only read devices do no harm.
    fn written_device(&self, link: &Path, path: &Path, info: &Path) -> Option<Files> {
        let is_common = ["/dev/null", "/dev/pts", "/dev/shm"]
            .iter()
            .any(|common| path.starts_with(common));
        if !path.starts_with("/dev") || is_common || self.wanted.disks.is_empty() {
            return None;
        }
        let file = cached_attributes(link)
            .filter(|it| FileType::from_raw_mode(it.stx_mode.into()).is_block_device())?;
        let volume = self
            .wanted
            .disks
            .get(&format!("{}:{}", file.stx_rdev_major, file.stx_rdev_minor))?;
        let flags = OFlags::from_bits_retain(u32::from_str_radix(&field(info, "flags:")?, 8).ok()?);
        flags
            .intersects(OFlags::WRONLY | OFlags::RDWR)
            .then(|| volume.clone())
    }
}

/// It makes no call into the file system, so a mount that hangs does not hold it up.
fn mount_id(link: &Path, info: Option<&Path>) -> Option<i32> {
    if let Some(info) = info {
        return field(info, "mnt_id:")?.parse().ok();
    }
    let own = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    field(
        &Path::new(OWN).join(format!("fdinfo/{}", own.as_raw_fd())),
        "mnt_id:",
    )?
    .parse()
    .ok()
}

fn field(info: &Path, name: &str) -> Option<String> {
    Some(
        fs::read_to_string(info)
            .ok()?
            .lines()
            .find_map(|line| line.strip_prefix(name))?
            .trim()
            .into(),
    )
}

/// Asking for nothing, and only from the cache, reaches no server.
fn cached_attributes(link: &Path) -> Option<rustix::fs::Statx> {
    rustix::fs::statx(CWD, link, AtFlags::STATX_DONT_SYNC, StatxFlags::empty()).ok()
}
