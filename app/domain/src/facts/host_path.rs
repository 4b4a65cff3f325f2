//! What a probe saw at the path of a host volume. All of its text is the host's, and is not trusted.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::io::IoReading;
use super::mount::{MountFault, MountState};
use super::node::Node;
use super::usage::Reading;
use crate::names::{AllocationId, Name};

/// A probe watches at most this many paths, so that its report stays below the limit of size.
pub const MOST_HOST_PATHS: usize = 2_000;
const LONGEST_PATH: usize = 4_096;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostPath {
    /// As Nomad has it.
    pub path: Name,
    /// Never `ReadOnly`, because only Nomad knows whether a volume is meant to be.
    pub state: MountState,
    /// Why it is broken, where the probe can tell more than its state says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<MountFault>,
    /// What is wrong with it, in the kernel's words where it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub is_read_only: bool,
    /// How many errors its file system has on record. Only ext4 counts them.
    #[serde(default)]
    pub recorded_errors: u32,
    /// The allocations that still have a folder which the path once led to, and no longer does.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub stale_in: BTreeSet<AllocationId>,
    /// The [`FileSystemReading::name`] of what it lies on. Blank when that is not known.
    pub file_system: Name,
    /// Where the file system with its data is mounted, or last was.
    pub mount_point: Name,
    /// The block device, or else the kernel's number for the file system.
    pub device: Name,
    pub fs_type: Name,
    /// The folder of a network file system that the path shows. Two nodes' paths with the same
    /// export hold the same data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub export: Option<Name>,
}

/// The figures of a file system that host volumes lie on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileSystemReading {
    /// The shortest of its mount points. Unlike a device's name, that outlasts a reboot, and is
    /// the same to a probe and to Nomad's client. A folder with a quota is named by its own path.
    pub name: Name,
    /// These two name no allocation and no volume.
    pub usage: Reading,
    pub io: Option<IoReading>,
}

impl HostPath {
    /// Nomad also takes a relative path, which means nothing outside its client's process.
    pub fn can_be_watched(path: &str) -> bool {
        path.starts_with('/') && path.len() < LONGEST_PATH && !path.contains('\0')
    }

    /// Whether the probe has followed the path. It may still be unable to check the disk there.
    pub fn is_reached(&self) -> bool {
        self.state != MountState::Unchecked || !self.file_system.is_empty()
    }

    /// The paths that the node's probe is to watch, in the order in which it reports them.
    pub fn to_watch_on(node: &Node) -> Vec<Name> {
        let mut paths: Vec<_> = node.host_volumes.iter().map(|it| it.path.clone()).collect();
        paths.retain(|path| Self::can_be_watched(path));
        paths.sort();
        paths.dedup();
        paths.truncate(MOST_HOST_PATHS);
        paths
    }

    /// Whether a probe can have written this.
    pub(super) fn is_possible(&self) -> bool {
        let texts = [
            &*self.file_system,
            &self.mount_point,
            &self.device,
            &self.fs_type,
            self.error.as_deref().unwrap_or_default(),
            self.export.as_deref().unwrap_or_default(),
        ];
        let takes_nomad = matches!(
            self.state,
            MountState::ReadOnly | MountState::Missing | MountState::Leftover
        );
        Self::can_be_watched(&self.path)
            && !takes_nomad
            && texts.iter().all(|text| text.len() <= 3 * LONGEST_PATH)
    }
}

impl FileSystemReading {
    pub(super) fn is_possible(&self) -> bool {
        self.name.len() <= LONGEST_PATH
            && self.usage.is_possible()
            && self.io.iter().all(|it| it.rates.are_possible())
    }
}
