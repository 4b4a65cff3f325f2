//! The calls that can hang. A thread cannot be freed from such a call, but most end when their process is killed, so a
//! short-lived helper process makes them.

use std::ffi::CString;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, SeekFrom, StatxFlags, Uid};
use rustix::io::Errno;
use rustix::mount::{OpenTreeFlags, open_tree};
use serde::{Deserialize, Serialize};

use super::kernel::device_number;

/// The helper's one argument, and its name in the list of processes.
pub const HELPER: &str = "csiwatch-check";
/// Calls are made in turn. When one takes longer than this, another thread goes on with the rest.
const TURN: Duration = Duration::from_millis(5);
pub const BLOCK_BYTES: usize = 4_096;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Call {
    /// `by_copy` asks through a private copy of the mount, so that a call which hangs does not keep the mount itself busy.
    OpenFolder {
        path: String,
        by_copy: bool,
    },
    ReadDevice {
        name: String,
        number: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub outcome: Outcome,
    pub space: Option<Space>,
    /// The folder is root's, and lets nobody else write.
    pub is_roots_alone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Works,
    Refused,
    /// No name leads to its folder any more.
    Unlinked,
    Failed(i32),
    /// The probe lacks what it takes to ask.
    NotAsked,
}

/// As `df` counts: what is used, and that with what is left to anyone but root.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Space {
    pub bytes: (u64, u64),
    pub inodes: (u64, u64),
}

/// Reads a list of calls, and prints a line with each one's position and reply as soon as it has that.
pub fn run_helper() -> ExitCode {
    name_thread(HELPER);
    let Ok(calls) = serde_json::from_reader::<_, Vec<Call>>(io::stdin().lock()) else {
        return ExitCode::FAILURE;
    };
    let (next, (finished, all_taken)) = (AtomicUsize::new(0), mpsc::channel());
    let work = || {
        loop {
            let position = next.fetch_add(1, Ordering::SeqCst);
            let Some(call) = calls.get(position) else {
                return finished.send(());
            };
            // A thread that outlives the kill thereby tells which call it is stuck in.
            name_thread(&position.to_string());
            let line = serde_json::json!((position, call.make()));
            let _ = writeln!(io::stdout(), "{line}");
        }
    };
    std::thread::scope(|threads| {
        let mut taken_before = 0;
        threads.spawn(work);
        while all_taken.recv_timeout(TURN).is_err() {
            let taken = next.load(Ordering::SeqCst);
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

/// It takes Linux 5.2 and `CAP_SYS_ADMIN`.
pub fn copy_mount(path: &str) -> Result<OwnedFd, Errno> {
    open_tree(
        CWD,
        path,
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC,
    )
}

impl Call {
    fn make(&self) -> Reply {
        let mut reply = Reply {
            outcome: Outcome::NotAsked,
            space: None,
            is_roots_alone: false,
        };
        reply.outcome = match self {
            Self::OpenFolder { path, by_copy } => match open_folder(path, *by_copy, &mut reply) {
                Ok(outcome) => outcome,
                Err(Errno::ACCESS | Errno::PERM) => Outcome::Refused,
                Err(error) => Outcome::Failed(error.raw_os_error()),
            },
            Self::ReadDevice { name, number } => match read_device(name, number) {
                Ok(outcome) => outcome,
                Err(
                    error @ (Errno::IO
                    | Errno::NXIO
                    | Errno::NODEV
                    | Errno::NOLINK
                    | Errno::TIMEDOUT),
                ) => Outcome::Failed(error.raw_os_error()),
                // Any other error is about the probe, as with a disk that another host has reserved.
                Err(_) => Outcome::NotAsked,
            },
        };
        reply
    }
}

/// What it learns on the way goes into `reply`, also where it then fails.
fn open_folder(path: &str, by_copy: bool, reply: &mut Reply) -> Result<Outcome, Errno> {
    let opened = if by_copy {
        copy_mount(path)
    } else {
        rustix::fs::open(path, OFlags::PATH, Mode::empty())
    };
    // Reaching a mount asks nothing of its file system, so this fails only when it has just been unmounted.
    let Ok(mount) = opened else {
        return Ok(Outcome::NotAsked);
    };
    let figures = rustix::fs::fstatvfs(&mount)?;
    let in_bytes = |blocks: u64| blocks.saturating_mul(figures.f_frsize);
    let (used, free) = (
        in_bytes(figures.f_blocks.saturating_sub(figures.f_bfree)),
        in_bytes(figures.f_bavail),
    );
    if used > 0 || free > 0 {
        let inodes = (
            figures.f_files.saturating_sub(figures.f_ffree),
            figures.f_files,
        );
        reply.space = Some(Space {
            bytes: (used, used.saturating_add(free)),
            inodes,
        });
    }
    // A client of a server would otherwise answer from its cache.
    let from_server = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
    let (owner, links) = match rustix::fs::statx(&mount, "", from_server, StatxFlags::BASIC_STATS) {
        Ok(folder) => {
            // An access list shows in the group's bits, so it is not overlooked.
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
        entered => entered.map(|()| {
            if links == 0 {
                Outcome::Unlinked
            } else {
                Outcome::Works
            }
        }),
    }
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

/// Root is a stranger to an NFS server that squashes it, and a database closes its folder to strangers. That is no fault.
fn enter_as(owner: u32, mount: &OwnedFd) -> Result<Outcome, Errno> {
    // A thread that has become another user stays so, and must end with this call.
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

/// Reads one block past every cache of this host. It is the last, because reading the first would have the kernel write a
/// changed superblock out early. The device is not opened exclusively, which would make a plugin's mount fail.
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
    let mut buffer = [0u8; 2 * BLOCK_BYTES];
    let aligned = buffer.as_ptr().align_offset(BLOCK_BYTES);
    rustix::io::pread(
        &device,
        &mut buffer[aligned..][..BLOCK_BYTES],
        (blocks - 1) * BLOCK_BYTES as u64,
    )?;
    Ok(Outcome::Works)
}
