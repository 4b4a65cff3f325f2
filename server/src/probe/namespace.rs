//! Where a process stands: what its mount namespace has, and whose it is.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use domain::AllocationId;
use domain::facts::MountPath;

use super::table::{self, Entry, Files};

/// The kernel gives it a fixed number.
const FIRST_PID_NAMESPACE: &str = "pid:[4026531836]";

/// What the processes of one mount namespace see.
#[derive(Default)]
pub struct Namespace {
    pub allocation: Option<AllocationId>,
    /// Those on the devices that were asked about, but for the host's own mounts and for a plugin's view of them.
    pub files: Vec<Files>,
}

/// Whether it has the client's view of processes and mounts. In a container it has only if the client is in there too, which
/// a folder that was mounted into it speaks against.
pub fn is_beside_the_client(folder: &Path) -> io::Result<bool> {
    let above = |process: &str| {
        let entries = table::read(Path::new(process)).and_then(|it| table::parse(&it, |_| true)).unwrap_or_default();
        entries
            .into_iter()
            .filter(|it| folder.starts_with(&it.point))
            .map(|it| (it.point, it.files))
            .collect::<Vec<_>>()
    };
    let root = |all: &[(String, Files)]| all.iter().rfind(|(point, _)| point == "/").cloned();
    let (own, first) = (above(table::OWN), above("/proc/1"));
    let is_contained = fs::read_link(Path::new(table::OWN).join("ns/pid"))? != Path::new(FIRST_PID_NAMESPACE);
    Ok(root(&own) == root(&first) && !(is_contained && own.iter().any(|(point, _)| point != "/")))
}

/// A process that ends while it is read gives one of these.
pub fn has_exited(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput)
        || error.raw_os_error() == Some(rustix::io::Errno::SRCH.raw_os_error())
}

/// With the folder of a thread that is in it. The first thread can have exited while others hang on a disk.
pub fn namespace_of(process: PathBuf) -> io::Result<(PathBuf, PathBuf)> {
    let of = |folder: PathBuf| fs::read_link(folder.join("ns/mnt")).map(|id| (folder, id));
    of(process.clone()).or_else(|error| match has_exited(&error) {
        true => fs::read_dir(process.join("task"))?.flatten().find_map(|thread| of(thread.path()).ok()).ok_or(error),
        // Its table can still be read, only not shared with the others.
        false => Ok((process.clone(), process)),
    })
}

impl Namespace {
    pub fn read(process: &Path, devices: &HashSet<&str>, own: &[Entry]) -> io::Result<Self> {
        // A plugin has Nomad's folders.
        let mut entries = table::parse(&table::read(process)?, |line| {
            let (device, point) = table::place(line);
            point == "/alloc" || devices.contains(device) && !MountPath::is_like(point)
        })?;
        // Every driver that isolates a task mounts its allocation's shared folder there.
        let allocation = entries.iter().find(|it| it.point == "/alloc").and_then(|it| allocation_in(&it.files.root));
        // A service with a namespace of its own has a copy of each of the host's mounts.
        let is_a_copy = |it: &Entry| own.iter().any(|own| it.files == own.files && it.point == own.point);
        entries.retain(|it| devices.contains(&*it.files.device) && (allocation.is_some() || !is_a_copy(it)));
        Ok(Self { allocation, files: entries.into_iter().map(|it| it.files).collect() })
    }
}

/// For a task that has no namespace of its own.
pub fn allocation_by_cgroup(process: &Path) -> Option<AllocationId> {
    let groups = fs::read_to_string(process.join("cgroup")).ok()?;
    groups.lines().filter(|group| group.contains("nomad")).find_map(allocation_in)
}

/// The last name in the path that starts with a UUID.
fn allocation_in(path: &str) -> Option<AllocationId> {
    path.rsplit('/').filter_map(|name| name.get(..36)).find(|id| uuid::Uuid::try_parse(id).is_ok()).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "8cafab90-1111-2222-3333-444455556666";

    #[test]
    fn an_allocation_is_known_by_its_folder_or_its_cgroup() {
        for path in [
            "/opt/nomad/alloc/ID/alloc",
            "/ID/alloc",
            "0::/nomad.slice/share.slice/ID.web.scope",
            "5:freezer:/nomad/ID-web",
        ] {
            assert_eq!(allocation_in(&path.replace("ID", ID)), Some(ID.into()), "{path}");
        }
        assert_eq!(allocation_in("0::/system.slice/nomad.service"), None);
    }
}
