//! Finds and removes the processes and mounts of a lab, and hands out ports. Nomad's tasks outlive
//! their agent and keep their mounts, so ending the agents is not enough.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Signal, kill_process};

/// Every agent and task carries this variable, set to `LAB_FOLDER/NODE_NAME`. Nothing else is ever
/// signalled.
pub const MARKER: &str = "CSIWATCH_LAB";

/// The processes whose environment has all of these entries. An entry that ends in `/` is a prefix.
pub fn marked(entries: &[String]) -> Vec<Pid> {
    let Ok(folders) = fs::read_dir("/proc") else {
        return Vec::new();
    };
    folders
        .flatten()
        .filter_map(|folder| Pid::from_raw(folder.file_name().to_str()?.parse().ok()?))
        .filter(|pid| {
            let environment = proc_file(*pid, "environ");
            entries.iter().all(|entry| has_entry(&environment, entry))
        })
        .collect()
}

fn has_entry(environment: &str, wanted: &str) -> bool {
    let is_prefix = wanted.ends_with('/');
    environment
        .split('\0')
        .any(|entry| entry == wanted || (is_prefix && entry.starts_with(wanted)))
}

/// The text of `/proc/PID/NAME`, which is empty once the process has gone.
pub fn proc_file(pid: Pid, name: &str) -> String {
    let bytes = fs::read(format!("/proc/{}/{name}", pid.as_raw_nonzero())).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub fn kill_marked(entries: &[String]) {
    for pid in marked(entries) {
        let _ = kill_process(pid, Signal::KILL);
    }
}

/// `kill -9` of a child, which may have exited already.
pub fn kill_and_wait(child: &mut Child) {
    if child.kill().is_ok() {
        let _ = child.wait();
    }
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

/// A port below the ephemeral range, so that no outgoing connection takes it before its owner binds
/// it. Ports are handed out in turn from a random start, so no two tests of one process get the
/// same one.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicUsize> =
        LazyLock::new(|| AtomicUsize::new(uuid::Uuid::new_v4().as_u128() as u16 as usize));
    loop {
        let port = 20_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 12_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}
