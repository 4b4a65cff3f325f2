//! Tells from a process's control groups which allocation and which container it belongs to.

use std::fs;
use std::path::Path;

use domain::AllocationId;
use domain::facts::{Container, ContainerRuntime};

/// The text of a process's `cgroup` file.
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

    /// A container runtime names the group after the container's ID of 64 hex digits, with the
    /// runtime's own name before it.
    pub fn container(&self) -> Option<Container> {
        let prefixes = [
            ("/docker/", ContainerRuntime::Docker),
            ("/docker-", ContainerRuntime::Docker),
            ("/libpod-", ContainerRuntime::Podman),
        ];
        for (prefix, runtime) in prefixes {
            for rest in self.0.split(prefix).skip(1) {
                if let Some(id) = rest.get(..64)
                    && id.bytes().all(|digit| digit.is_ascii_hexdigit())
                {
                    let id = id[..12].into();
                    return Some(Container { runtime, id });
                }
            }
        }
        None
    }
}

/// The allocation ID in the path of a folder or a control group: the last UUID that starts a name
/// in it.
pub fn allocation_in(path: &str) -> Option<AllocationId> {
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
