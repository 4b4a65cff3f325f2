//! The helper process, which makes the system calls that can hang on a broken mount or disk. A
//! thread cannot be freed from such a call, but most of them end when their process is killed. So a
//! short-lived process makes them, and the probe kills it if it hangs.

use std::ffi::CString;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use domain::facts::Reading;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, SeekFrom, StatVfs, StatxFlags, Uid};
use rustix::io::Errno;
use rustix::mount::{OpenTreeFlags, open_tree};
use serde::{Deserialize, Serialize};

use super::kernel::device_number;

/// The helper's only argument, and its name in the list of processes.
pub const HELPER: &str = "csiwatch-check";
/// One thread makes the calls in turn. When a call takes longer than this, another thread is
/// started for the rest.
const SLOW_CALL: Duration = Duration::from_millis(5);
pub const BLOCK_BYTES: usize = 4_096;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Call {
    /// Opens a mount's root folder. With `via_copy` it goes through a private copy of the mount, so
    /// that a call which hangs does not keep the mount itself busy.
    OpenFolder { path: String, via_copy: bool },
    /// Reads one block of `/dev/NAME`, which must have the device number `number`.
    ReadDevice { name: String, number: String },
    /// Looks up the path of a host volume, which can also be a link, a file or a socket.
    StatPath { path: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub outcome: Outcome,
    pub space: Option<Space>,
    /// Root owns the folder, and nobody else may write to it.
    pub is_roots_alone: bool,
    pub location: Option<Location>,
}

/// Where a path leads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub mount_id: i32,
    /// The path without symbolic links.
    pub real_path: String,
    pub inode: Option<u64>,
    pub is_folder: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Works,
    /// Permission was denied.
    Refused,
    /// The folder has been deleted: its link count is 0.
    Unlinked,
    /// The call failed with this `errno`.
    Failed(i32),
    /// The probe could not make the call, so it says nothing about the mount.
    NotAsked,
}

impl Outcome {
    fn of_error(error: Errno) -> Self {
        match error {
            Errno::ACCESS | Errno::PERM => Self::Refused,
            _ => Self::Failed(error.raw_os_error()),
        }
    }

    fn of_opening_a_device(error: Errno) -> Self {
        match error {
            Errno::IO | Errno::NXIO | Errno::NODEV | Errno::NOLINK | Errno::TIMEDOUT => {
                Self::Failed(error.raw_os_error())
            }
            // The probe may lack the device's file, or the right to open it.
            _ => Self::NotAsked,
        }
    }

    /// The kernel has an error of its own for a bad sector, a lost target and many more, so every
    /// error counts against the device unless it is known not to.
    fn of_reading_a_device(error: Errno) -> Self {
        match error {
            // Another host has reserved the disk, which is normal for a standby.
            Errno::BADE => Self::Refused,
            Errno::INVAL | Errno::NOMEM | Errno::INTR | Errno::AGAIN => Self::NotAsked,
            _ => Self::Failed(error.raw_os_error()),
        }
    }
}

/// A file system's use, as `df` counts it. The total leaves out what is reserved for root.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Space {
    pub bytes_used: u64,
    pub bytes_total: u64,
    pub inodes_used: u64,
    pub inodes_total: u64,
}

impl Space {
    /// A reading that has these figures, and does not say what they are of.
    pub fn to_reading(self) -> Reading {
        Reading {
            bytes_used: self.bytes_used,
            bytes_total: self.bytes_total,
            inodes: match self.inodes_total {
                0 => None,
                total => Some((self.inodes_used, total)),
            },
            inodes_share: self.inodes_used as f32 / self.inodes_total.max(1) as f32,
            ..Reading::default()
        }
    }

    /// `None` for a file system that reports no size.
    fn of(stats: &StatVfs) -> Option<Self> {
        let used_blocks = stats.f_blocks.saturating_sub(stats.f_bfree);
        let used = used_blocks.saturating_mul(stats.f_frsize);
        let free = stats.f_bavail.saturating_mul(stats.f_frsize);
        if used == 0 && free == 0 {
            return None;
        }
        Some(Self {
            bytes_used: used,
            bytes_total: used.saturating_add(free),
            inodes_used: stats.f_files.saturating_sub(stats.f_ffree),
            inodes_total: stats.f_files,
        })
    }
}

impl Reply {
    pub const NOT_ASKED: Self = Self {
        outcome: Outcome::NotAsked,
        space: None,
        is_roots_alone: false,
        location: None,
    };
}

/// The helper's `main`. It reads a list of calls from standard input. As soon as a call returns, it
/// prints a line with the call's position in the list and its reply.
pub fn run_helper() -> ExitCode {
    name_thread(HELPER);
    let Ok(calls) = serde_json::from_reader::<_, Vec<Call>>(io::stdin().lock()) else {
        return ExitCode::FAILURE;
    };
    let next = AtomicUsize::new(0);
    let (finished, all_taken) = mpsc::channel();
    let work = || {
        loop {
            let position = next.fetch_add(1, Ordering::SeqCst);
            let Some(call) = calls.get(position) else {
                return finished.send(());
            };
            // The probe reads the threads' names in `/proc` to learn which calls are stuck, even
            // after it has killed this process.
            name_thread(&position.to_string());
            let line = serde_json::json!((position, call.make()));
            let _ = writeln!(io::stdout(), "{line}");
        }
    };
    std::thread::scope(|threads| {
        let mut taken_before = 0;
        threads.spawn(work);
        while all_taken.recv_timeout(SLOW_CALL).is_err() {
            let taken = next.load(Ordering::SeqCst);
            // No thread has begun a new call since the last check, so all of them are held up.
            if taken == taken_before {
                threads.spawn(work);
            }
            taken_before = taken;
        }
    });
    ExitCode::SUCCESS
}

fn name_thread(name: &str) {
    let _ = rustix::thread::set_name(&CString::new(name).unwrap_or_default());
}

/// Makes a private copy of a mount. It needs Linux 5.2 and `CAP_SYS_ADMIN`.
pub fn copy_mount(path: &str) -> Result<OwnedFd, Errno> {
    open_tree(
        CWD,
        path,
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC,
    )
}

impl Call {
    fn make(&self) -> Reply {
        let mut reply = Reply::NOT_ASKED;
        reply.outcome = match self {
            Self::OpenFolder { path, via_copy } => {
                open_folder(path, *via_copy, &mut reply).unwrap_or_else(Outcome::of_error)
            }
            Self::StatPath { path } => {
                stat_path(path, &mut reply).unwrap_or_else(Outcome::of_error)
            }
            Self::ReadDevice { name, number } => {
                read_device(name, number).unwrap_or_else(Outcome::of_opening_a_device)
            }
        };
        reply
    }
}

/// Writes the folder's size and ownership into `reply` as it learns them, so that they are kept if
/// a later step fails.
fn open_folder(path: &str, via_copy: bool, reply: &mut Reply) -> Result<Outcome, Errno> {
    let opened = if via_copy {
        copy_mount(path)
    } else {
        rustix::fs::open(path, OFlags::PATH, Mode::empty())
    };
    // Neither way of opening calls into the file system, so this fails only if it has just been
    // unmounted.
    let Ok(mount) = opened else {
        return Ok(Outcome::NotAsked);
    };
    reply.space = Space::of(&rustix::fs::fstatvfs(&mount)?);
    // Without `FORCE_SYNC`, a network file system would answer from its cache.
    let from_server = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
    let (owner, links) = match rustix::fs::statx(&mount, "", from_server, StatxFlags::BASIC_STATS) {
        Ok(folder) => {
            // The group's bits also show the mask of an access control list, so such a list is not
            // overlooked.
            let others_write =
                Mode::from_raw_mode(folder.stx_mode.into()).intersects(Mode::WGRP | Mode::WOTH);
            reply.is_roots_alone = folder.stx_uid == 0 && !others_write;
            (folder.stx_uid, folder.stx_nlink)
        }
        Err(Errno::NOSYS) => (0, 1),
        Err(error) => return Err(error),
    };
    match enter(&mount) {
        Err(Errno::ACCESS | Errno::PERM) if owner != 0 => enter_as(owner, &mount),
        Err(error) => Err(error),
        Ok(()) if links == 0 => Ok(Outcome::Unlinked),
        Ok(()) => Ok(Outcome::Works),
    }
}

/// Writes what it learns into `reply`, so that it is kept if a later step fails.
fn stat_path(path: &str, reply: &mut Reply) -> Result<Outcome, Errno> {
    // `PATH` gives a handle through which nothing can be read or written.
    let handle = rustix::fs::open(path, OFlags::PATH, Mode::empty())?;
    let Some(location) = locate(&handle) else {
        return Ok(Outcome::NotAsked);
    };
    let location = reply.location.insert(location);
    reply.space = Space::of(&rustix::fs::fstatvfs(&handle)?);
    let from_server = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
    match rustix::fs::statx(&handle, "", from_server, StatxFlags::BASIC_STATS) {
        Ok(file) => {
            location.inode = Some(file.stx_ino);
            location.is_folder = FileType::from_raw_mode(file.stx_mode.into()).is_dir();
        }
        Err(Errno::NOSYS) => {}
        Err(error) => return Err(error),
    }
    Ok(Outcome::Works)
}

fn locate(handle: &OwnedFd) -> Option<Location> {
    let number = handle.as_raw_fd();
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{number}")).ok()?;
    let mount_id = info.lines().find_map(|line| line.strip_prefix("mnt_id:"))?;
    let real_path = std::fs::read_link(format!("/proc/self/fd/{number}")).ok()?;
    Some(Location {
        mount_id: mount_id.trim().parse().ok()?,
        real_path: real_path.to_str()?.into(),
        inode: None,
        is_folder: false,
    })
}

fn enter(mount: impl AsFd) -> Result<(), Errno> {
    rustix::fs::openat(
        mount,
        ".",
        OFlags::RDONLY | OFlags::DIRECTORY,
        Mode::empty(),
    )
    .map(drop)
}

/// Enters the folder as its owner. An NFS server may squash root to nobody, and a database closes
/// its folder to other users. So it is no fault if root is refused.
fn enter_as(owner: u32, mount: &OwnedFd) -> Result<Outcome, Errno> {
    // A thread that has become another user cannot change back, so this call gets its own thread.
    let as_owner = || match rustix::thread::set_thread_uid(Uid::from_raw(owner)) {
        Ok(()) => enter(mount).map(|()| Outcome::Works),
        Err(_) => Ok(Outcome::NotAsked),
    };
    std::thread::scope(|threads| {
        threads
            .spawn(as_owner)
            .join()
            .unwrap_or(Ok(Outcome::NotAsked))
    })
}

/// Reads one block, bypassing this host's caches. It reads the last block, because reading the
/// first would make the kernel write a changed superblock out early. The device is not opened
/// exclusively, because that would make a plugin's mount fail.
fn read_device(name: &str, number: &str) -> Result<Outcome, Errno> {
    let device = rustix::fs::open(
        format!("/dev/{name}"),
        OFlags::RDONLY | OFlags::DIRECT,
        Mode::empty(),
    )?;
    let blocks = rustix::fs::seek(&device, SeekFrom::End(0))? / BLOCK_BYTES as u64;
    if blocks == 0 || device_number(rustix::fs::fstat(&device)?.st_rdev) != number {
        return Ok(Outcome::NotAsked);
    }
    // Direct I/O needs a buffer that is aligned to a block.
    let mut buffer = [0u8; 2 * BLOCK_BYTES];
    let aligned = buffer.as_ptr().align_offset(BLOCK_BYTES);
    let block = &mut buffer[aligned..][..BLOCK_BYTES];
    match rustix::io::pread(&device, block, (blocks - 1) * BLOCK_BYTES as u64) {
        Ok(_) => Ok(Outcome::Works),
        Err(error) => Ok(Outcome::of_reading_a_device(error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_of_a_read_counts_against_the_device_unless_it_is_known_not_to() {
        for error in [Errno::IO, Errno::NODATA, Errno::REMOTEIO, Errno::ILSEQ] {
            let failed = Outcome::Failed(error.raw_os_error());
            assert_eq!(Outcome::of_reading_a_device(error), failed);
        }
        assert_eq!(
            [Errno::BADE, Errno::INVAL].map(Outcome::of_reading_a_device),
            [Outcome::Refused, Outcome::NotAsked]
        );
    }
}
