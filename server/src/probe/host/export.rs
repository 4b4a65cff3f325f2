//! Names a folder of a network file system in a way that is the same on every host that mounts it.
//! Two host volumes with one such name hold the same data, so a name is given only where that is
//! certain.

use std::net::IpAddr;
use std::path::Path;

use domain::Name;

use super::helper::Location;
use super::mount_table::MountEntry;

/// For example `nfs://nas/export/db#1234`. `None` for any file system that may be the host's own.
pub fn identify(entry: &MountEntry, location: &Location) -> Option<Name> {
    // Two servers can have one name in different networks. Where the protocol gives every client
    // the server's own inode numbers, those tell them apart.
    let (protocol, inode) = match &*entry.fs_type {
        "nfs" | "nfs4" => ("nfs", Some(location.inode?)),
        "ceph" => ("ceph", Some(location.inode?)),
        "cifs" | "smb3" => ("smb", None),
        "fuse.glusterfs" => ("gluster", None),
        _ => return None,
    };
    let server = entry.server()?.to_ascii_lowercase();
    if may_be_this_host(&server) || entry.is_deleted {
        return None;
    }
    let exported = match entry.source.strip_prefix("//") {
        Some(rest) => rest.split_once('/')?.1,
        None => entry.source.split_once(":/")?.1,
    };
    // For NFS the source has the whole folder already.
    let mounted = if protocol == "nfs" {
        ""
    } else {
        &entry.subtree.root
    };
    let below = Path::new(&location.real_path)
        .strip_prefix(&entry.point)
        .ok()?;
    let folders: Vec<_> = [exported, mounted, below.to_str()?]
        .into_iter()
        .flat_map(|part| part.split('/'))
        .filter(|folder| !folder.is_empty())
        .collect();
    let mut name = format!("{protocol}://{server}/{}", folders.join("/"));
    if let Some(inode) = inode {
        name += &format!("#{inode}");
    }
    Some(name.into())
}

/// Such an address means another server on each host, as with a local daemon or a TLS tunnel.
fn may_be_this_host(server: &str) -> bool {
    match server.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => {
            address.is_loopback() || address.is_unspecified() || address.is_link_local()
        }
        Ok(IpAddr::V6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => {
            server.is_empty()
                || server.contains('/')
                || server.contains("localhost")
                || server.contains("127.0.0.1")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::mount_table::MountTable;
    use super::*;

    #[test]
    fn only_a_folder_on_another_hosts_server_has_a_name() {
        for (root, mount, expected) in [
            ("/", "nfs4 NAS:/export/", Some("nfs://nas/export/db#7")),
            ("/", "nfs nas:/export", Some("nfs://nas/export/db#7")),
            ("/", "nfs4 nas:/", Some("nfs://nas/db#7")),
            (
                "/sub",
                "cifs //me@nas/share",
                Some("smb://nas/share/sub/db"),
            ),
            (
                "/",
                "ceph 10.0.0.1,10.0.0.2:/v",
                Some("ceph://10.0.0.1,10.0.0.2/v/db#7"),
            ),
            ("/", "fuse.glusterfs nas:/v", Some("gluster://nas/v/db")),
            ("/", "fuse.glusterfs localhost:/v", None),
            ("/", "nfs4 127.0.0.1:/", None),
            ("/", "fuse.glusterfs /srv/a:/v", None),
            ("/", "nfs4 [::1]:/", None),
            ("/", "fuse.rclone remote:/v", None),
            ("/", "ext4 /dev/sdb", None),
        ] {
            let table =
                MountTable::parse(&format!("1 0 0:9 {root} /mnt rw - {mount} rw\n")).unwrap();
            let location = Location {
                mount_id: 1,
                real_path: "/mnt/db".into(),
                inode: Some(7),
                is_folder: true,
            };
            assert_eq!(
                identify(&table.entries[0], &location).as_deref(),
                expected,
                "{mount}"
            );
        }
    }
}
