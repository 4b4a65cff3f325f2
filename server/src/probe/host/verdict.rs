//! Judges a mount's state from all the signs that it gave. A mount is `ok` only with a sign of life
//! from its device or server, because the kernel answers many calls from memory.

use std::io;

use domain::facts::{MountFault, MountState};

use super::helper::Outcome;
use super::mount_table::MountEntry;

/// The types of file system that are known to pass a check on to their server or daemon, or that
/// have nothing behind them but memory. The part of a type after a dot does not count.
const ANSWER_FOR_THEMSELVES: [&str; 13] = [
    "nfs", "nfs4", "ceph", "cifs", "smb3", "fuse", "virtiofs", "9p", "lustre", "beegfs", "gpfs",
    "tmpfs", "ramfs",
];

#[derive(Clone, Copy, Default)]
pub struct Signs {
    /// The result of opening the mount's folder. A raw device has no folder, and counts as working.
    pub folder: Option<Outcome>,
    pub folder_hangs: bool,
    pub has_opened_before: bool,
    pub is_deleted: bool,
    pub has_turned_read_only: bool,
    pub has_new_errors: bool,
    pub is_frozen: bool,
    /// `None` if opening the folder is sign enough, because that reaches the file system's server.
    pub device: Option<DeviceSigns>,
}

#[derive(Clone, Copy, Default)]
pub struct DeviceSigns {
    pub has_vanished: bool,
    pub has_stalled: bool,
    /// The result of the probe's own read of the device.
    pub read: Option<Outcome>,
    pub has_completed_lately: bool,
}

impl DeviceSigns {
    /// The signs of a file system under which the probe finds no block device.
    pub fn without_disk(entry: &MountEntry) -> Option<Self> {
        let family = entry.fs_type.split('.').next().unwrap_or_default();
        // Major 0 is for file systems that make up a device number. Any other mount was made from a
        // block device, which the kernel no longer lists.
        let has_vanished = !entry.subtree.device.starts_with("0:");
        if !has_vanished && ANSWER_FOR_THEMSELVES.contains(&family) {
            return None;
        }
        Some(Self {
            has_vanished,
            ..Self::default()
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Verdict {
    pub state: MountState,
    pub fault: Option<MountFault>,
    pub error: Option<String>,
}

pub fn judge(signs: Signs) -> Verdict {
    use MountState::{Failing, Hung, Ok, ReadOnly, Unchecked};
    let device = signs.device.unwrap_or_default();
    let errno = match (signs.folder, device.read) {
        (Some(Outcome::Failed(errno)), _) | (_, Some(Outcome::Failed(errno))) => Some(errno),
        _ => None,
    };
    let has_changed_to = |outcome| signs.has_opened_before && signs.folder == Some(outcome);
    let device_lives = match device.read {
        Some(Outcome::Works) => true,
        // The kernel counts a request that failed as completed too.
        Some(Outcome::Refused) => false,
        _ => signs.device.is_none() || device.has_completed_lately,
    };
    let (state, fault) = if device.has_vanished {
        (Failing, Some(MountFault::DeviceGone))
    } else if signs.is_deleted || has_changed_to(Outcome::Unlinked) {
        (Failing, Some(MountFault::FolderDeleted))
    } else if device.has_stalled {
        (Hung, Some(MountFault::DeviceStalled))
    } else if errno.is_some() {
        (Failing, None)
    } else if signs.folder_hangs {
        (Hung, None)
    } else if signs.has_turned_read_only {
        (ReadOnly, None)
    } else if signs.has_new_errors {
        (Failing, Some(MountFault::Corrupt))
    } else if has_changed_to(Outcome::Refused) {
        (Failing, Some(MountFault::Refused))
    } else if signs.is_frozen {
        (Hung, Some(MountFault::Frozen))
    } else if signs.folder == Some(Outcome::Works) && device_lives {
        (Ok, None)
    } else {
        (Unchecked, None)
    };
    let errno = match errno {
        None if signs.folder == Some(Outcome::Refused) => {
            Some(rustix::io::Errno::ACCESS.raw_os_error())
        }
        errno => errno,
    };
    Verdict {
        state,
        fault,
        error: errno.map(|errno| io::Error::from_raw_os_error(errno).to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::host::mount_table::MountTable;

    #[test]
    fn without_a_disk_only_a_type_that_is_known_to_ask_its_server_is_ok() {
        for (device, fs_type, expected) in [
            ("0:50", "nfs4", MountState::Ok),
            ("0:50", "fuse.rclone", MountState::Ok),
            ("0:50", "zfs", MountState::Unchecked),
            ("0:50", "btrfs", MountState::Unchecked),
            ("0:50", "autofs", MountState::Unchecked),
            ("8:16", "ext4", MountState::Failing),
        ] {
            let line = format!("2 1 {device} / /data rw - {fs_type} source rw");
            let table = MountTable::parse(&line).unwrap();
            let verdict = judge(Signs {
                folder: Some(Outcome::Works),
                device: DeviceSigns::without_disk(&table.entries[0]),
                ..Signs::default()
            });
            assert_eq!(verdict.state, expected, "{fs_type}");
        }
    }

    #[test]
    fn a_mount_is_ok_only_with_a_sign_of_life_and_no_sign_of_trouble() {
        use Outcome::*;
        let remote = Signs {
            folder: Some(Works),
            has_opened_before: true,
            ..Signs::default()
        };
        let works = DeviceSigns {
            read: Some(Works),
            ..DeviceSigns::default()
        };
        let on = |device| Signs {
            device: Some(device),
            ..remote
        };
        let never = |outcome| Signs {
            folder: Some(outcome),
            ..Signs::default()
        };
        for (case, signs, expected) in [
            ("a server answers", remote, "ok None"),
            ("not yet", Signs::default(), "unchecked None"),
            (
                "no more",
                Signs {
                    folder: None,
                    folder_hangs: true,
                    ..remote
                },
                "hung None",
            ),
            (
                "with an error",
                Signs {
                    folder: Some(Failed(107)),
                    ..remote
                },
                "failing None",
            ),
            (
                "it now refuses",
                Signs {
                    folder: Some(Refused),
                    ..remote
                },
                "failing Some(Refused)",
            ),
            ("it always did", never(Refused), "unchecked None"),
            (
                "its folder has lost its name",
                Signs {
                    folder: Some(Unlinked),
                    ..remote
                },
                "failing Some(FolderDeleted)",
            ),
            ("it never counted names", never(Unlinked), "unchecked None"),
            ("a disk reads", on(works), "ok None"),
            (
                "only its cache answers",
                on(DeviceSigns::default()),
                "unchecked None",
            ),
            (
                "it works for others",
                on(DeviceSigns {
                    has_completed_lately: true,
                    ..DeviceSigns::default()
                }),
                "ok None",
            ),
            (
                "another host has reserved it",
                on(DeviceSigns {
                    read: Some(Refused),
                    has_completed_lately: true,
                    ..works
                }),
                "unchecked None",
            ),
            (
                "a read fails",
                on(DeviceSigns {
                    read: Some(Failed(5)),
                    ..works
                }),
                "failing None",
            ),
            (
                "its writes hang",
                on(DeviceSigns {
                    has_stalled: true,
                    ..works
                }),
                "hung Some(DeviceStalled)",
            ),
            (
                "it has vanished",
                on(DeviceSigns {
                    has_vanished: true,
                    ..works
                }),
                "failing Some(DeviceGone)",
            ),
            (
                "deleted",
                Signs {
                    is_deleted: true,
                    ..on(works)
                },
                "failing Some(FolderDeleted)",
            ),
            (
                "corrupt",
                Signs {
                    has_new_errors: true,
                    ..on(works)
                },
                "failing Some(Corrupt)",
            ),
            (
                "and so read-only",
                Signs {
                    has_new_errors: true,
                    has_turned_read_only: true,
                    ..on(works)
                },
                "read-only None",
            ),
            (
                "frozen",
                Signs {
                    is_frozen: true,
                    ..on(works)
                },
                "hung Some(Frozen)",
            ),
        ] {
            let Verdict { state, fault, .. } = judge(signs);
            assert_eq!(format!("{state} {fault:?}"), expected, "{case}");
        }
    }
}
