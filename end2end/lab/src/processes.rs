//! What a lab leaves on the machine. Tasks outlive their agent and keep their mounts.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Signal, kill_process};

/// Every agent and task carries this variable, set to `LAB_FOLDER/NODE_NAME`. Nothing else is ever signalled.
pub const MARKER: &str = "CSIWATCH_LAB";

/// The processes whose environment has all of these entries. An entry ending in `/` is a prefix.
pub fn marked(entries: &[String]) -> Vec<Pid> {
    let is_marked = |process: &fs::DirEntry| {
        let environment = fs::read(process.path().join("environ")).unwrap_or_default();
        let environment = String::from_utf8_lossy(&environment);
        let has = |wanted: &String| {
            environment
                .split('\0')
                .any(|entry| entry == wanted || wanted.ends_with('/') && entry.starts_with(wanted))
        };
        entries.iter().all(has)
    };
    let processes = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter(is_marked);
    processes
        .filter_map(|process| Pid::from_raw(process.file_name().to_str()?.parse().ok()?))
        .collect()
}

pub fn kill_marked(entries: &[String]) {
    marked(entries)
        .into_iter()
        .for_each(|pid| _ = kill_process(pid, Signal::KILL));
}

/// The mount points at and below a folder, oldest first.
pub fn mounts_below(folder: &Path) -> Vec<PathBuf> {
    let mounts = fs::read_to_string("/proc/mounts").unwrap_or_default();
    let points = mounts
        .lines()
        .filter_map(|line| line.split(' ').nth(1))
        .map(|it| it.replace("\\040", " ").into());
    points
        .filter(|point: &PathBuf| point.starts_with(folder))
        .collect()
}

pub fn unmount_below(folder: &Path) {
    for point in mounts_below(folder).iter().rev() {
        let _ = Command::new("umount")
            .args(["--lazy", "--quiet"])
            .arg(point)
            .status();
    }
}

/// Below the ephemeral range, so that no outgoing connection takes it before its owner binds it. Handed out in
/// turn from a random start, so that no other test of this process does.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicUsize> =
        LazyLock::new(|| AtomicUsize::new(uuid::Uuid::new_v4().as_u128() as u16 as usize));
    let next = || 20_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 12_000) as u16;
    std::iter::repeat_with(next)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("endless")
}
