//! One mount of a volume, as a probe saw it. All of its text is the host's, and is not trusted.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::mount_path::MountPath;
use super::process::Process;
use crate::names::Name;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub path: String,
    /// What its path says: the plugin, the volume and the allocation.
    pub of: MountPath,
    /// The block device, or else the kernel's number for the file system.
    pub device: Name,
    pub fs_type: Name,
    pub writable: bool,
    /// When false, it has left its path, and something else still holds its file system.
    pub is_on_host: bool,
    pub state: MountState,
    /// What is wrong with it, in the kernel's words where it has any.
    pub error: Option<String>,
    /// The main processes among those that have it mounted in their own namespace, or have a file
    /// of it open.
    pub processes: Vec<Process>,
    /// Why it is broken, where the probe can tell more than its state says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<MountFault>,
    /// How many errors its file system has on record. Only a check of the file system clears them.
    #[serde(default)]
    pub recorded_errors: u32,
    /// Where the host has the same files mounted outside Nomad's folders, once it has left its own
    /// path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_paths: Vec<String>,
    /// Its top folder is root's, and lets nobody else write.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_roots_alone: bool,
    /// What a probe needs to find this file system again after its own restart. Nothing else reads
    /// it.
    #[serde(default)]
    pub bookmark: Box<str>,
}

/// Ordered worst first. A probe cannot tell `missing` and `leftover`, which take Nomad's claims.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum MountState {
    Failing,
    Hung,
    ReadOnly,
    Missing,
    Leftover,
    /// It has given no sign of life yet, or has never let the probe in.
    #[default]
    Unchecked,
    Ok,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MountFault {
    #[strum(to_string = "has lost its device")]
    DeviceGone,
    #[strum(to_string = "hangs, because its device completes no request")]
    DeviceStalled,
    #[strum(to_string = "hangs, because its file system is frozen")]
    Frozen,
    #[strum(to_string = "has met new errors in its file system")]
    Corrupt,
    #[strum(to_string = "now refuses access")]
    Refused,
    #[strum(to_string = "shows a folder that was deleted, so its data is gone")]
    FolderDeleted,
    /// This and the rest are of a host volume's path.
    #[strum(to_string = "is gone")]
    PathGone,
    #[strum(to_string = "has lost its file system, which is no longer mounted")]
    Unmounted,
}

/// A mount that has left its path, and that the probe finds nobody using.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FormerMount {
    pub mount: Arc<Mount>,
    pub release: Release,
}

/// What became of a former mount's file system. Ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Release {
    /// A mount that nothing uses still keeps it, such as a copy in the namespace of an exporter.
    #[strum(to_string = "kept idle")]
    KeptIdle,
    /// The kernel does not say, or the file system stays mounted for something else.
    #[strum(to_string = "cannot tell")]
    Unknown,
    /// The kernel has let it go, so nothing on that host can write through it.
    #[strum(to_string = "released")]
    Confirmed,
}

impl Mount {
    pub fn is_on_a_block_device(&self) -> bool {
        self.device.starts_with("/dev/")
    }
}

impl MountState {
    pub fn is_broken(self) -> bool {
        self <= Self::ReadOnly
    }

    /// Whether its holder is without a working volume.
    pub fn is_down(self) -> bool {
        self <= Self::Missing
    }
}
