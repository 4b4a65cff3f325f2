//! Where a process stands: what its mount namespace has, and whose it is.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use domain::AllocationId;
use domain::facts::{Container, ContainerRuntime, MountPath};

use super::table::{self, Entry, Files, Table};
use super::wanted::Wanted;

/// The kernel gives it a fixed number.
const FIRST_PID_NAMESPACE: &str = "pid:[4026531836]";

/// What the processes of one mount namespace see, from one root. A table shows only what is below its reader's root.
#[derive(Default)]
pub struct Namespace {
    pub allocation: Option<AllocationId>,
    /// The volumes that were mounted for it.
    pub volumes: Vec<Files>,
    /// The devices of former mounts of which it has any mount at all. It keeps their file systems alive.
    pub kept_devices: Vec<String>,
    table: String,
}

/// Whether it has the client's view of processes and mounts. In a container it has only if the client is in there too, which
/// a folder that was mounted into it speaks against.
pub fn is_beside_the_client(folder: &Path) -> io::Result<bool> {
    let above = |process: &str| {
        let entries = table::read(Path::new(process))
            .and_then(|it| table::parse(&it, |_| true))
            .unwrap_or_default();
        entries
            .into_iter()
            .filter(|it| folder.starts_with(&it.point))
            .map(|it| (it.point, it.files))
            .collect::<Vec<_>>()
    };
    let root = |all: &[(String, Files)]| all.iter().rfind(|(point, _)| point == "/").cloned();
    let (own, first) = (above(table::OWN), above("/proc/1"));
    let is_contained =
        fs::read_link(Path::new(table::OWN).join("ns/pid"))? != Path::new(FIRST_PID_NAMESPACE);
    Ok(root(&own) == root(&first) && !(is_contained && own.iter().any(|(point, _)| point != "/")))
}

/// A process that ends while it is read gives one of these.
pub fn has_exited(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput)
        || error.raw_os_error() == Some(rustix::io::Errno::SRCH.raw_os_error())
}

/// With the folder of a thread that is in it. The first thread can have exited while others hang on a disk.
pub fn view_of(process: PathBuf) -> io::Result<(PathBuf, (PathBuf, PathBuf))> {
    let of = |folder: PathBuf| {
        let view = (
            fs::read_link(folder.join("ns/mnt"))?,
            fs::read_link(folder.join("root"))?,
        );
        io::Result::Ok((folder, view))
    };
    of(process.clone()).or_else(|error| match has_exited(&error) {
        true => fs::read_dir(process.join("task"))?
            .flatten()
            .find_map(|thread| of(thread.path()).ok())
            .ok_or(error),
        // Its table can still be read, only not shared with the others.
        false => Ok((process.clone(), (process, PathBuf::new()))),
    })
}

impl Namespace {
    pub fn read(process: &Path, wanted: &Wanted, host: &Table) -> io::Result<Self> {
        let text = table::read(process)?;
        // A plugin has Nomad's folders, and an exporter has all of the host's. Neither uses what is mounted there.
        let entries = table::parse(&text, |line| {
            let (_, device, point) = table::place(line);
            point == "/alloc" || wanted.has_device(device) && !MountPath::is_like(point)
        })?;
        // Every driver that isolates a task mounts its allocation's shared folder there.
        let allocation = entries
            .iter()
            .find(|it| it.point == "/alloc")
            .and_then(|it| allocation_in(&it.files.root));
        let is_a_copy = |entry: &Entry| {
            let originals = host
                .on_device(&entry.files.device)
                .filter(|it| it.files == entry.files);
            let mut prefixes = originals.filter_map(|it| entry.point.strip_suffix(&it.point));
            // An allocation may have asked for the volume at just that path, unless all of the host is above it.
            prefixes.any(|prefix| allocation.is_none() || has_hosts_root_at(prefix, &text, host))
        };
        let own = entries
            .iter()
            .filter(|it| wanted.is_of_its_kind(it) && !is_a_copy(it));
        let volumes = own.filter_map(|it| wanted.volume_of(&it.files)).collect();
        let kept_devices = if wanted.detached.is_empty() {
            Vec::new()
        } else {
            kept_devices(&text, wanted)
        };
        Ok(Self {
            allocation,
            volumes,
            kept_devices,
            table: text,
        })
    }

    pub fn mount_with_id(&self, id: i32) -> Option<Entry> {
        let id = id.to_string();
        table::parse(&self.table, |line| table::place(line).0 == id)
            .ok()?
            .pop()
    }
}

fn has_hosts_root_at(point: &str, table: &str, host: &Table) -> bool {
    let mount = table::parse(table, |line| table::place(line).2 == point)
        .unwrap_or_default()
        .pop();
    mount.is_some_and(|it| Some(it.files) == host.locate(Path::new("/")))
}

fn kept_devices(table: &str, wanted: &Wanted) -> Vec<String> {
    let mounted: HashSet<_> = table.lines().map(|line| table::place(line).1).collect();
    wanted
        .detached
        .values()
        .map(|it| &it.device)
        .filter(|device| mounted.contains(device.as_str()))
        .cloned()
        .collect()
}

/// A process's control groups, which tell whose it is where its namespace does not.
pub struct Cgroups(String);

impl Cgroups {
    pub fn read(process: &Path) -> Self {
        Self(fs::read_to_string(process.join("cgroup")).unwrap_or_default())
    }

    pub fn allocation(&self) -> Option<AllocationId> {
        self.0
            .lines()
            .filter(|group| group.contains("nomad"))
            .find_map(allocation_in)
    }

    /// A runtime names the group after the container's ID of 64 digits, with its own name before that.
    pub fn container(&self) -> Option<Container> {
        use ContainerRuntime::{Docker, Podman};
        [
            ("/docker/", Docker),
            ("/docker-", Docker),
            ("/libpod-", Podman),
        ]
        .into_iter()
        .find_map(|(mark, runtime)| {
            let mut ids = self.0.split(mark).skip(1).filter_map(|rest| rest.get(..64));
            let id = ids.find(|id| id.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
            Some(Container {
                runtime,
                id: id[..12].into(),
            })
        })
    }
}

/// The last name in the path that starts with a UUID.
fn allocation_in(path: &str) -> Option<AllocationId> {
    path.rsplit('/')
        .filter_map(|name| name.get(..36))
        .find(|id| uuid::Uuid::try_parse(id).is_ok())
        .map(Into::into)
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
            assert_eq!(
                allocation_in(&path.replace("ID", ID)),
                Some(ID.into()),
                "{path}"
            );
        }
        assert_eq!(allocation_in("0::/system.slice/nomad.service"), None);
    }

    #[test]
    fn an_exporter_has_the_root_of_the_host_and_a_task_has_not() {
        let host = Table::parse("1 0 8:0 / / rw - ext4 /dev/a rw").unwrap();
        let table = "5 4 8:0 / /host rw - ext4 /dev/a rw\n6 4 8:0 /srv /data rw - ext4 /dev/a rw";
        assert_eq!(
            ["/host", "/data", ""].map(|point| has_hosts_root_at(point, table, &host)),
            [true, false, false]
        );
    }

    #[test]
    fn a_container_is_known_by_its_cgroup() {
        let outline = |group: &str| {
            let container = Cgroups(group.replace("ID", &"0123456789abcdef".repeat(4))).container();
            container.map_or("none".into(), |it| format!("{} {}", it.runtime, it.id))
        };
        assert_eq!(
            outline("0::/system.slice/docker-ID.scope"),
            "docker 0123456789ab"
        );
        assert_eq!(outline("4:memory:/docker/ID\n0::/"), "docker 0123456789ab");
        assert_eq!(
            outline("0::/machine.slice/libpod-ID.scope/container"),
            "podman 0123456789ab"
        );
        assert_eq!(outline("0::/machine.slice/libpod-conmon-ID.scope"), "none");
        assert_eq!(outline("0::/system.slice/docker.service"), "none");
    }
}
