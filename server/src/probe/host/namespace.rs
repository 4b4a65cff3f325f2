//! Reads a process's mount namespace: which volumes are mounted in it, and which allocation it
//! belongs to.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use domain::AllocationId;
use domain::facts::MountPath;

use super::cgroups::allocation_in;
use super::mount_table::{self, MountEntry, MountTable, PROC_SELF, RawLine, Subtree};
use super::scan_targets::ScanTargets;
use super::stale_folders::Folder;

/// The host's own PID namespace, to which the kernel gives a fixed number.
const HOST_PID_NAMESPACE: &str = "pid:[4026531836]";

/// A mount namespace, and the root folder from which a process sees it. A mount table shows only
/// what is below its reader's root, so processes have the same table if they agree in both.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct NamespaceKey {
    pub namespace: PathBuf,
    root: PathBuf,
}

impl NamespaceKey {
    fn read(process: &Path) -> io::Result<Self> {
        Ok(Self {
            namespace: fs::read_link(process.join("ns/mnt"))?,
            root: fs::read_link(process.join("root"))?,
        })
    }

    /// Returns the process's key, and the folder in `/proc` from which to read the process.
    pub fn of(process: PathBuf) -> io::Result<(Self, PathBuf)> {
        let error = match Self::read(&process) {
            Ok(key) => return Ok((key, process)),
            Err(error) => error,
        };
        if !has_exited(&error) {
            // The process's table can still be read. It gets a key of its own, so that it shares
            // the table with no other process.
            let key = Self {
                namespace: process.clone(),
                root: PathBuf::new(),
            };
            return Ok((key, process));
        }
        // The main thread can have exited while other threads hang on a disk.
        for thread in fs::read_dir(process.join("task"))?.flatten() {
            if let Ok(key) = Self::read(&thread.path()) {
                return Ok((key, thread.path()));
            }
        }
        Err(error)
    }
}

/// Whether the error means that the process ended while it was being read.
pub fn has_exited(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput)
        || error.raw_os_error() == Some(rustix::io::Errno::SRCH.raw_os_error())
}

/// What the processes with one [`NamespaceKey`] have mounted.
#[derive(Default)]
pub struct Namespace {
    pub allocation: Option<AllocationId>,
    /// The volumes that were mounted for these processes to use.
    pub volumes: Vec<Subtree>,
    /// The devices of former mounts of which the namespace has any mount at all. Such a mount keeps
    /// the file system alive, even if nothing uses it.
    pub kept_devices: Vec<String>,
    /// The stale folders of host volumes that are mounted in the namespace.
    pub stale_folders: Vec<Folder>,
    table_text: String,
}

impl Namespace {
    pub fn read(process: &Path, targets: &ScanTargets, host: &MountTable) -> io::Result<Self> {
        let text = mount_table::read(process)?;
        // Mounts at Nomad's own paths are skipped. A plugin has Nomad's folders, and an exporter
        // has all of the host's, but neither uses the volumes that are mounted there.
        let entries = mount_table::parse(&text, |line| {
            line.point == "/alloc"
                || targets.has_device(line.device) && !MountPath::is_like(line.point)
        })?;
        // Every task driver that isolates a task mounts its allocation's shared folder at `/alloc`.
        let allocation = entries
            .iter()
            .find(|it| it.point == "/alloc")
            .and_then(|it| allocation_in(&it.subtree.root));
        let mut volumes = Vec::new();
        for entry in &entries {
            if targets.has_expected_fs_type(entry)
                && !is_copy_of_host_mount(entry, allocation.is_some(), &text, host)
                && let Some(volume) = targets.volume_of(&entry.subtree)
            {
                volumes.push(volume);
            }
        }
        Ok(Self {
            allocation,
            volumes,
            kept_devices: kept_devices(&text, targets),
            stale_folders: stale_folders(&text, targets)?,
            table_text: text,
        })
    }

    pub fn mount_with_id(&self, id: i32) -> Option<MountEntry> {
        let id = id.to_string();
        mount_table::parse(&self.table_text, |line| line.id == id)
            .ok()?
            .pop()
    }
}

/// Whether the namespace has this mount only because it was given a copy of the host's mounts. The
/// path of such a copy ends with the path that the mount has on the host.
fn is_copy_of_host_mount(
    entry: &MountEntry,
    is_of_an_allocation: bool,
    table_text: &str,
    host: &MountTable,
) -> bool {
    for original in host.on_device(&entry.subtree.device) {
        if original.subtree != entry.subtree {
            continue;
        }
        let Some(prefix) = entry.point.strip_suffix(&original.point) else {
            continue;
        };
        // An allocation may have asked for the volume at just such a path. So its mount is a copy
        // only if the host's root is mounted at the prefix.
        if !is_of_an_allocation || has_hosts_root_at(prefix, table_text, host) {
            return true;
        }
    }
    false
}

fn has_hosts_root_at(point: &str, table_text: &str, host: &MountTable) -> bool {
    let mount = mount_table::parse(table_text, |line| line.point == point)
        .unwrap_or_default()
        .pop();
    mount.is_some_and(|it| Some(it.subtree) == host.locate(Path::new("/")))
}

fn kept_devices(table_text: &str, targets: &ScanTargets) -> Vec<String> {
    if targets.detached.is_empty() {
        return Vec::new();
    }
    let mounted: HashSet<_> = table_text
        .lines()
        .map(|line| RawLine::split(line).device)
        .collect();
    targets
        .detached
        .values()
        .map(|it| &it.device)
        .filter(|device| mounted.contains(device.as_str()))
        .cloned()
        .collect()
}

fn stale_folders(table_text: &str, targets: &ScanTargets) -> io::Result<Vec<Folder>> {
    let by_device = &targets.stale_folders;
    if by_device.is_empty() {
        return Ok(Vec::new());
    }
    let entries = mount_table::parse(table_text, |line| {
        by_device.contains_key(line.device) && !MountPath::is_like(line.point)
    })?;
    let mut stale = Vec::new();
    for entry in entries {
        let id = entry.id;
        let folder = Folder::shown_by(entry);
        // With propagation, a later mount covers the old folder in the task as it does on the host.
        if by_device[&folder.subtree.device].contains(&folder)
            && !mount_table::is_covered(table_text, id)
        {
            stale.push(folder);
        }
    }
    Ok(stale)
}

/// Whether the probe sees the same processes and mounts as the Nomad client. A probe in a container
/// does only if the client is in that container too, and a state folder that was mounted into the
/// container shows that it is not.
pub fn shares_clients_view(state_folder: &Path) -> io::Result<bool> {
    let own = mounts_above(state_folder, PROC_SELF);
    let of_init = mounts_above(state_folder, "/proc/1");
    let pid_namespace = fs::read_link(Path::new(PROC_SELF).join("ns/pid"))?;
    let is_in_container = pid_namespace != Path::new(HOST_PID_NAMESPACE);
    let is_mounted_in = own.iter().any(|entry| entry.point != "/");
    Ok(root_of(&own) == root_of(&of_init) && !(is_in_container && is_mounted_in))
}

/// The mounts in that process's table that are at or above `folder`.
fn mounts_above(folder: &Path, process: &str) -> Vec<MountEntry> {
    let mut entries = mount_table::read(Path::new(process))
        .and_then(|text| mount_table::parse(&text, |_| true))
        .unwrap_or_default();
    entries.retain(|entry| folder.starts_with(&entry.point));
    entries
}

fn root_of(entries: &[MountEntry]) -> Option<&Subtree> {
    Some(&entries.iter().rfind(|entry| entry.point == "/")?.subtree)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exporter_has_the_root_of_the_host_and_a_task_has_not() {
        let host = MountTable::parse("1 0 8:0 / / rw - ext4 /dev/a rw").unwrap();
        let table = "5 4 8:0 / /host rw - ext4 /dev/a rw\n6 4 8:0 /srv /data rw - ext4 /dev/a rw";
        assert_eq!(
            ["/host", "/data", ""].map(|point| has_hosts_root_at(point, table, &host)),
            [true, false, false]
        );
    }
}
