//! Reads the error of a failed mount: at which stage the mount failed, who is to blame, and what the driver meant.

use crate::facts::{Role, TaskEvent};

/// The stage at which a mount failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// No task has a driver that can mount volumes, so the Nomad client asked for no claim.
    Unasked,
    /// Nomad refused the claim.
    Claim,
    /// The controller failed to attach the disk.
    Attach,
    /// The node plugin failed to mount it.
    Mount,
    /// The plugin called the mount done, and the task's driver found none.
    Task,
    /// The mount is there, and the task's driver failed on it.
    Driver,
}

/// What an error most likely means.
pub struct Meaning {
    /// The error has one of these phrases, once it is in lower case.
    phrases: &'static [&'static str],
    /// The only stage at which the phrases mean this. `None` stands for every stage at which Nomad or the plugin failed.
    stage: Option<Stage>,
    /// Completes the sentence "A guess from that error: ...".
    pub says: &'static str,
    pub remedy: Option<&'static str>,
}

/// The first meaning that fits wins, so the order is: the task driver's errors, Nomad's own refusals, the kernel's words,
/// and then the codes of the CSI specification.
const MEANINGS: &[Meaning] = &[
    Meaning {
        phrases: &["lsetxattr", "relabel"],
        stage: Some(Stage::Driver),
        says: "the task's driver puts an SELinux label on the mount, and its file system takes none",
        remedy: Some(
            "Remove selinux_label from the volume_mount, or volumes.selinuxlabel from the client's settings of that driver.",
        ),
    },
    Meaning {
        phrases: &["not a directory"],
        stage: Some(Stage::Driver),
        says: "one of the volume and its destination is a folder, and the other is a file or a device",
        remedy: Some(
            "Check the volume's attachment_mode, and what the image has at the volume_mount's destination.",
        ),
    },
    Meaning {
        phrases: &["cannot change attachment mode"],
        stage: None,
        says: "another allocation holds the volume in the other attachment mode",
        remedy: Some("Give every job of this volume the same attachment_mode."),
    },
    Meaning {
        phrases: &["max claims reached"],
        stage: None,
        says: "the volume's access mode allowed no further claim",
        remedy: None,
    },
    Meaning {
        phrases: &["currently unschedulable"],
        stage: None,
        says: "the plugin was not healthy, or the volume's mode allowed no writer",
        remedy: None,
    },
    Meaning {
        phrases: &["volume not found", "plugin not found"],
        stage: Some(Stage::Claim),
        says: "Nomad no longer had the volume or its plugin",
        remedy: None,
    },
    Meaning {
        phrases: &["missing external node id"],
        stage: None,
        says: "the node plugin had not registered on that node",
        remedy: None,
    },
    Meaning {
        phrases: &["wrong fs type", "bad superblock", "unknown filesystem type"],
        stage: None,
        says: "the disk does not hold the file system that fs_type names, or the node lacks its module",
        remedy: Some("Check fs_type against the disk. Never format a disk that may hold data."),
    },
    Meaning {
        phrases: &["fsck", "structure needs cleaning"],
        stage: None,
        says: "the file system is damaged",
        remedy: Some(
            "Take a snapshot of the disk, then check its file system while nothing has it mounted.",
        ),
    },
    Meaning {
        phrases: &[
            "operation not permitted",
            "must be superuser",
            "executable file not found",
            "modprobe",
        ],
        stage: Some(Stage::Mount),
        says: "the node plugin lacks a privilege, a program or a kernel module",
        remedy: Some(
            "Give the node what the driver's manual asks for, and run the node plugin privileged.",
        ),
    },
    Meaning {
        phrases: &[
            "transport endpoint is not connected",
            "stale file handle",
            "already mounted",
            "resource busy",
        ],
        stage: Some(Stage::Mount),
        says: "an earlier mount is left on the node",
        remedy: Some("On the node, unmount what is left of this volume once no task uses it."),
    },
    Meaning {
        phrases: &[
            "no route to host",
            "network is unreachable",
            "connection timed out",
            "no such host",
        ],
        stage: None,
        says: "the plugin cannot reach the storage backend",
        remedy: Some(
            "Check the network and the name of the storage server, from the plugin's node.",
        ),
    },
    Meaning {
        phrases: &[
            "code = permissiondenied",
            "code = unauthenticated",
            "access denied",
            "unauthorized",
        ],
        stage: None,
        says: "the storage backend refused the credentials",
        remedy: Some(
            "Check the volume's secrets and the plugin's credentials. Registering a volume without its secrets erases them.",
        ),
    },
    Meaning {
        phrases: &["code = notfound"],
        stage: None,
        says: "the driver knows no such disk, or no such node",
        remedy: Some("Check the volume's external ID at your storage provider."),
    },
    Meaning {
        phrases: &["code = invalidargument", "code = outofrange"],
        stage: None,
        says: "the driver rejects the volume's context, parameters, secrets or mount options",
        remedy: Some(
            "Correct the volume's file, and register it again. Nomad takes other mount options only while no job has the volume, and other parameters only after a deregistration.",
        ),
    },
    Meaning {
        phrases: &["code = alreadyexists"],
        stage: None,
        says: "the disk is already on that node in another mode",
        remedy: Some(
            "Give every job of this volume the same access_mode, read_only and mount_options.",
        ),
    },
    Meaning {
        phrases: &["code = resourceexhausted"],
        stage: None,
        says: "the node or the account has reached its limit of disks",
        remedy: Some(
            "Move a consumer to another node, or raise the limit at your storage provider.",
        ),
    },
    Meaning {
        phrases: &["code = failedprecondition"],
        stage: Some(Stage::Attach),
        says: "the disk is attached to another host",
        remedy: Some(
            "Make sure that the other host has stopped using it, then detach it at your storage provider.",
        ),
    },
    Meaning {
        phrases: &["code = failedprecondition"],
        stage: None,
        says: "the disk is not attached or staged, or does not allow this access mode",
        remedy: None,
    },
    Meaning {
        phrases: &["code = unimplemented"],
        stage: None,
        says: "the driver lacks that call",
        remedy: Some(
            "Check that each csi_plugin block has the type that its task's arguments start.",
        ),
    },
    Meaning {
        phrases: &[
            "code = unavailable",
            "code = deadlineexceeded",
            "deadline exceeded",
            "code = aborted",
            "code = canceled",
        ],
        stage: None,
        says: "the plugin was busy, restarting or too slow",
        remedy: None,
    },
    Meaning {
        phrases: &[""],
        stage: Some(Stage::Task),
        says: "the node plugin mounts where Nomad does not look",
        remedy: Some(
            "Check stage_publish_base_dir and mount_dir, and that the node plugin runs privileged.",
        ),
    },
];

impl Stage {
    pub fn of(failure: &TaskEvent) -> Self {
        let has = |phrases: &[&str]| phrases.iter().any(|it| failure.message.contains(it));
        let is_from_task_driver = failure.kind == "Driver Failure";
        if is_from_task_driver && has(&["no such file", "does not exist"]) {
            Self::Task
        } else if is_from_task_driver {
            Self::Driver
        } else if has(&["no task supports CSI"]) {
            Self::Unasked
        } else if has(&[
            "controller publish",
            "controller attach",
            "ControllerPublishVolume",
        ]) {
            Self::Attach
        } else if has(&["could not claim", "claiming volumes"]) {
            Self::Claim
        } else {
            Self::Mount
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
    pub fn is_the_jobs_fault(self) -> bool {
        matches!(self, Self::Unasked | Self::Driver)
    }

    /// Completes the sentence "The allocation could not mount the volume: ...".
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

    /// The remedy for a failure at this stage, if there is one that holds whatever the error says.
    pub fn remedy(self) -> Option<&'static str> {
        match self {
            Self::Unasked => {
                Some("Use a task driver that can mount volumes, such as docker or exec.")
            }
            _ => None,
        }
    }

    /// What the error most likely means. Paths and `volume_names` in it are ignored, because they can have any word in
    /// them: a volume may be called `fsck`.
    pub fn meaning(self, error: &str, volume_names: &[&str]) -> Option<&'static Meaning> {
        let is_a_name = |word: &str| {
            word.contains('/') || volume_names.contains(&word.trim_matches(['"', ':', ',']))
        };
        let words: Vec<_> = error.split(' ').filter(|word| !is_a_name(word)).collect();
        let error = words.join(" ").to_lowercase();
        MEANINGS.iter().find(|meaning| meaning.fits(self, &error))
    }
}

impl Meaning {
    fn fits(&self, stage: Stage, error: &str) -> bool {
        let is_for_stage = match self.stage {
            Some(only) => only == stage,
            // The plugin has no part in a failure that is the job's fault, so the meanings of its errors do not apply.
            None => !stage.is_the_jobs_fault(),
        };
        is_for_stage && self.phrases.iter().any(|it| error.contains(it))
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
