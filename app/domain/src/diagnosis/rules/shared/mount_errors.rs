//! What the error of a failed mount says: the stage, who is to blame, and what the driver meant.

use crate::facts::{Role, TaskEvent};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// No task has a driver that can mount, so the client asked for nothing.
    Unasked,
    Claim,
    Attach,
    Mount,
    /// The plugin called the mount done, and the task's driver found none.
    Task,
    /// The mount is there, and the task's driver failed on it.
    Driver,
}

/// What the error most likely means, and what cures that.
pub struct Meaning {
    pub says: &'static str,
    pub cure: Option<&'static str>,
}

const FIX_SPEC: Option<&str> = Some(
    "Correct the volume's file, and register it again. Nomad takes other mount options only while no job has the volume, and other parameters only after a deregistration.",
);
const FIX_HOST: Option<&str> =
    Some("Give the node what the driver's manual asks for, and run the node plugin privileged.");

/// Nomad's own refusals, then the kernel's words, then the codes of the CSI specification. The first that fits wins.
const MEANINGS: &[(&[&str], Option<Stage>, Meaning)] = &[
    (
        &["lsetxattr", "relabel"],
        Some(Stage::Driver),
        Meaning {
            says: "the task's driver puts an SELinux label on the mount, and its file system takes none",
            cure: Some(
                "Remove selinux_label from the volume_mount, or volumes.selinuxlabel from the client's settings of that driver.",
            ),
        },
    ),
    (
        &["not a directory"],
        Some(Stage::Driver),
        Meaning {
            says: "one of the volume and its destination is a folder, and the other is a file or a device",
            cure: Some(
                "Check the volume's attachment_mode, and what the image has at the volume_mount's destination.",
            ),
        },
    ),
    (
        &["cannot change attachment mode"],
        None,
        Meaning {
            says: "another allocation holds the volume in the other attachment mode",
            cure: Some("Give every job of this volume the same attachment_mode."),
        },
    ),
    (
        &["max claims reached"],
        None,
        Meaning {
            says: "the volume's access mode allowed no further claim",
            cure: None,
        },
    ),
    (
        &["currently unschedulable"],
        None,
        Meaning {
            says: "the plugin was not healthy, or the volume's mode allowed no writer",
            cure: None,
        },
    ),
    (
        &["volume not found", "plugin not found"],
        Some(Stage::Claim),
        Meaning {
            says: "Nomad no longer had the volume or its plugin",
            cure: None,
        },
    ),
    (
        &["missing external node id"],
        None,
        Meaning {
            says: "the node plugin had not registered on that node",
            cure: None,
        },
    ),
    (
        &["wrong fs type", "bad superblock", "unknown filesystem type"],
        None,
        Meaning {
            says: "the disk does not hold the file system that fs_type names, or the node lacks its module",
            cure: Some("Check fs_type against the disk. Never format a disk that may hold data."),
        },
    ),
    (
        &["fsck", "structure needs cleaning"],
        None,
        Meaning {
            says: "the file system is damaged",
            cure: Some(
                "Take a snapshot of the disk, then check its file system while nothing has it mounted.",
            ),
        },
    ),
    (
        &[
            "operation not permitted",
            "must be superuser",
            "executable file not found",
            "modprobe",
        ],
        Some(Stage::Mount),
        Meaning {
            says: "the node plugin lacks a privilege, a program or a kernel module",
            cure: FIX_HOST,
        },
    ),
    (
        &[
            "transport endpoint is not connected",
            "stale file handle",
            "already mounted",
            "resource busy",
        ],
        Some(Stage::Mount),
        Meaning {
            says: "an earlier mount is left on the node",
            cure: Some("On the node, unmount what is left of this volume once no task uses it."),
        },
    ),
    (
        &[
            "no route to host",
            "network is unreachable",
            "connection timed out",
            "no such host",
        ],
        None,
        Meaning {
            says: "the plugin cannot reach the storage backend",
            cure: Some(
                "Check the network and the name of the storage server, from the plugin's node.",
            ),
        },
    ),
    (
        &[
            "code = permissiondenied",
            "code = unauthenticated",
            "access denied",
            "unauthorized",
        ],
        None,
        Meaning {
            says: "the storage backend refused the credentials",
            cure: Some(
                "Check the volume's secrets and the plugin's credentials. Registering a volume without its secrets erases them.",
            ),
        },
    ),
    (
        &["code = notfound"],
        None,
        Meaning {
            says: "the driver knows no such disk, or no such node",
            cure: Some("Check the volume's external ID at your storage provider."),
        },
    ),
    (
        &["code = invalidargument", "code = outofrange"],
        None,
        Meaning {
            says: "the driver rejects the volume's context, parameters, secrets or mount options",
            cure: FIX_SPEC,
        },
    ),
    (
        &["code = alreadyexists"],
        None,
        Meaning {
            says: "the disk is already on that node in another mode",
            cure: Some(
                "Give every job of this volume the same access_mode, read_only and mount_options.",
            ),
        },
    ),
    (
        &["code = resourceexhausted"],
        None,
        Meaning {
            says: "the node or the account has reached its limit of disks",
            cure: Some(
                "Move a consumer to another node, or raise the limit at your storage provider.",
            ),
        },
    ),
    (
        &["code = failedprecondition"],
        Some(Stage::Attach),
        Meaning {
            says: "the disk is attached to another host",
            cure: Some(
                "Make sure that the other host has stopped using it, then detach it at your storage provider.",
            ),
        },
    ),
    (
        &["code = failedprecondition"],
        None,
        Meaning {
            says: "the disk is not attached or staged, or does not allow this access mode",
            cure: None,
        },
    ),
    (
        &["code = unimplemented"],
        None,
        Meaning {
            says: "the driver lacks that call",
            cure: Some(
                "Check that each csi_plugin block has the type that its task's arguments start.",
            ),
        },
    ),
    (
        &[
            "code = unavailable",
            "code = deadlineexceeded",
            "deadline exceeded",
            "code = aborted",
            "code = canceled",
        ],
        None,
        Meaning {
            says: "the plugin was busy, restarting or too slow",
            cure: None,
        },
    ),
    (
        &[""],
        Some(Stage::Task),
        Meaning {
            says: "the node plugin mounts where Nomad does not look",
            cure: Some(
                "Check stage_publish_base_dir and mount_dir, and that the node plugin runs privileged.",
            ),
        },
    ),
];

impl Stage {
    pub fn of(failure: &TaskEvent) -> Self {
        let has = |words: &[&str]| words.iter().any(|it| failure.message.contains(it));
        match () {
            () if failure.kind == "Driver Failure" && has(&["no such file", "does not exist"]) => {
                Self::Task
            }
            () if failure.kind == "Driver Failure" => Self::Driver,
            () if has(&["no task supports CSI"]) => Self::Unasked,
            () if has(&[
                "controller publish",
                "controller attach",
                "ControllerPublishVolume",
            ]) =>
            {
                Self::Attach
            }
            () if has(&["could not claim", "claiming volumes"]) => Self::Claim,
            () => Self::Mount,
        }
    }

    /// The part of the plugin that failed, if one did.
    pub fn role(self) -> Option<Role> {
        match self {
            Self::Unasked | Self::Claim | Self::Driver => None,
            Self::Attach => Some(Role::Controller),
            Self::Mount | Self::Task => Some(Role::Node),
        }
    }

    /// Whether the job's own file is to blame, whatever state the storage is in.
    pub fn is_the_jobs_own(self) -> bool {
        matches!(self, Self::Unasked | Self::Driver)
    }

    pub fn outcome(self) -> &'static str {
        match self {
            Self::Unasked => {
                "no claim was asked for, because no task of its group has a driver that can mount volumes"
            }
            Self::Claim => "Nomad refused the claim",
            Self::Attach => "the controller failed to attach the disk",
            Self::Mount => "the node plugin failed",
            Self::Task => "the node plugin called it done, and the task found no mount",
            Self::Driver => "the task's driver could not use the mount",
        }
    }

    /// What cures it whatever its error says.
    pub fn cure(self) -> Option<&'static str> {
        (self == Self::Unasked)
            .then_some("Use a task driver that can mount volumes, such as docker or exec.")
    }

    /// `names` are those of the volumes. A volume may be called `fsck`, and a path may have any word in it.
    pub fn meaning(self, error: &str, names: &[&str]) -> Option<&'static Meaning> {
        let is_a_name =
            |word: &str| word.contains('/') || names.contains(&word.trim_matches(['"', ':', ',']));
        let words: Vec<_> = error.split(' ').filter(|word| !is_a_name(word)).collect();
        let error = words.join(" ").to_lowercase();
        // The plugin had no part in those, so what its errors mean says nothing of them.
        let applies = |stage: &Option<Self>| stage.map_or(!self.is_the_jobs_own(), |it| it == self);
        let fitting = MEANINGS
            .iter()
            .find(|(words, stage, _)| applies(stage) && words.iter().any(|it| error.contains(it)));
        fitting.map(|(.., meaning)| meaning)
    }
}

/// Whether the call did not reach the plugin, or got no answer.
pub fn is_about_reaching_the_plugin(error: &str) -> bool {
    let signs = [
        "code = Unavailable",
        "code = Canceled",
        "code = DeadlineExceeded",
        "plugin not found",
        "csi.sock",
    ];
    signs.iter().any(|sign| error.contains(sign))
}
