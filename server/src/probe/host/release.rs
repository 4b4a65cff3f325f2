//! Decides what has become of a file system since it was unmounted from Nomad's path. The dashboard
//! takes a confirmed release as proof that this host no longer writes to the disk.

use domain::facts::{MountPath, Release};

use super::kernel::{BlockDevice, Liveness, SysfsEntry};
use super::mount_table::{MountEntry, MountTable};
use super::tracker::Bookmark;

/// What the scan of the processes found out about a former mount.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    /// A process has the volume mounted for its own use, or has one of its files open.
    pub is_used: bool,
    /// Some process's namespace has a mount of the file system, which it need not be using.
    pub is_kept: bool,
    /// This is the volume's first mount, which is reported as held if something unknown holds the
    /// file system.
    pub is_first: bool,
}

/// The host's mounts of the volume outside Nomad's folders. None are returned while Nomad itself
/// has the volume mounted.
pub fn other_mounts<'a>(bookmark: &Bookmark, table: &'a MountTable) -> Vec<&'a MountEntry> {
    let of_volume: Vec<_> = table
        .on_device(&bookmark.subtree.device)
        .filter(|it| bookmark.subtree.includes(&it.subtree))
        .collect();
    if of_volume.iter().any(|it| MountPath::is_like(&it.point)) {
        Vec::new()
    } else {
        of_volume
    }
}

/// Returns `None` while the file system is held. Only the kernel confirms a release: a scan that
/// finds no holder never does.
pub fn judge(
    bookmark: &Bookmark,
    liveness: Liveness,
    table: &MountTable,
    evidence: Evidence,
) -> Option<Release> {
    if evidence.is_used {
        return None;
    }
    match liveness {
        Liveness::Released => return Some(Release::Confirmed),
        // The device number may since have gone to another file system, so a mount with that number
        // says nothing about this one.
        Liveness::NotReported => return Some(Release::Unknown),
        Liveness::Alive => {}
    }
    let is_mounted_elsewhere = !other_mounts(bookmark, table).is_empty();
    // The file system is mounted for another allocation, or for other folders than this volume.
    let stays_for_others = !is_mounted_elsewhere && table.has_device(&bookmark.subtree.device);
    if stays_for_others || !evidence.is_first {
        return Some(Release::Unknown);
    }
    let is_idle = if is_mounted_elsewhere {
        bookmark.stays_mounted
    } else {
        evidence.is_kept
    };
    if is_idle {
        Some(Release::KeptIdle)
    } else {
        None
    }
}

/// Asks the kernel whether a former mount's file system still exists. If its disk has since been
/// mounted again outside Nomad, in any namespace, the bookmark moves to that new file system.
pub fn ask_kernel(bookmark: &mut Bookmark, table: &MountTable) -> Liveness {
    let liveness = bookmark.liveness();
    let disk = match &bookmark.disk {
        Some(disk) if liveness == Liveness::Released && disk.is_attached() => disk,
        _ => return liveness,
    };
    if let Some(new_file_system) = SysfsEntry::on_disk(disk)
        && !is_mounted_by_nomad(disk, table)
    {
        bookmark.sysfs_entry = Some(new_file_system);
        return Liveness::Alive;
    }
    // ext4 leaves `/sys` before its last writes are done, and a device that hangs can hold those
    // for long.
    if !table.has_device(&bookmark.subtree.device) && disk.in_flight().writes > 0 {
        return Liveness::NotReported;
    }
    Liveness::Released
}

fn is_mounted_by_nomad(disk: &BlockDevice, table: &MountTable) -> bool {
    // btrfs makes up a device number of its own, so its mounts are not listed under the disk's.
    let of_btrfs = table
        .entries
        .iter()
        .filter(|it| it.fs_type == "btrfs" && BlockDevice::under(it, false).as_ref() == Some(disk));
    table
        .on_device(disk.number())
        .chain(of_btrfs)
        .any(|it| MountPath::is_like(&it.point))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernel_confirms_a_release_and_what_nothing_explains_is_held() {
        use Liveness::*;
        use Release::*;
        const NOMADS: &str = "/c/csi/node/disk/per-alloc/a9/db/rw-file-system-x";
        let first = Evidence {
            is_first: true,
            ..Evidence::default()
        };
        let (used, kept) = (
            Evidence {
                is_used: true,
                ..first
            },
            Evidence {
                is_kept: true,
                ..first
            },
        );
        // `mounted` is the root and the mount point of a mount that the host has of the same
        // device.
        for (case, root, stays_mounted, liveness, mounted, evidence, expected) in [
            (
                "released",
                "/",
                false,
                Released,
                None,
                first,
                Some(Confirmed),
            ),
            (
                "its number is used again",
                "/",
                false,
                Released,
                Some(("/", NOMADS)),
                first,
                Some(Confirmed),
            ),
            (
                "its device is written to",
                "/",
                false,
                Released,
                None,
                used,
                None,
            ),
            ("a process has it", "/", false, Alive, None, used, None),
            ("nothing explains it", "/", false, Alive, None, first, None),
            (
                "a later mount stands for that",
                "/",
                false,
                Alive,
                None,
                Evidence::default(),
                Some(Unknown),
            ),
            (
                "an exporter has a copy",
                "/",
                false,
                Alive,
                None,
                kept,
                Some(KeptIdle),
            ),
            (
                "another allocation has it",
                "/",
                false,
                Alive,
                Some(("/", NOMADS)),
                kept,
                Some(Unknown),
            ),
            (
                "someone mounted it",
                "/",
                false,
                Alive,
                Some(("/", "/mnt")),
                kept,
                None,
            ),
            (
                "its driver keeps it mounted",
                "/",
                true,
                Alive,
                Some(("/", "/pool/db")),
                first,
                Some(KeptIdle),
            ),
            (
                "a folder of a disk that stays",
                "/db",
                false,
                Alive,
                Some(("/", "/srv")),
                kept,
                Some(Unknown),
            ),
            (
                "someone mounted that folder",
                "/db",
                false,
                Alive,
                Some(("/db/x", "/mnt")),
                first,
                None,
            ),
            (
                "the kernel does not say",
                "/",
                false,
                NotReported,
                None,
                first,
                Some(Unknown),
            ),
        ] {
            let line =
                mounted.map(|(root, point)| format!("9 1 7:0 {root} {point} rw - ext4 /dev/a rw"));
            let bookmark = Bookmark {
                subtree: ("7:0".to_owned(), root.to_owned()).into(),
                mount_id: 5,
                sysfs_entry: None,
                disk: None,
                has_opened: true,
                old_errors: 0,
                stays_mounted,
            };
            let table = MountTable::parse(&line.unwrap_or_default()).unwrap();
            assert_eq!(
                judge(&bookmark, liveness, &table, evidence),
                expected,
                "{case}"
            );
        }
    }
}
