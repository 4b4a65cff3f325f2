//! The size of a volume's file system, and whether it fits its disk.

use serde::{Deserialize, Serialize};

const MIB: u64 = 1 << 20;

/// A volume's file system, as it was last measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileSystem {
    /// As `df` counts it, to within a percent.
    pub bytes: u64,
    /// The size of its disk at the time of that measurement, if Nomad or the provider gave one.
    pub disk_bytes: Option<u64>,
    /// The volume is only one folder of it.
    pub is_shared: bool,
    /// Its disk has room that it does not use.
    pub has_stayed_small: bool,
}

/// Whether the gap between a file system and its disk is more than any file system keeps for
/// itself. That is a share for tables and root's reserve, and a journal, which on a small disk with
/// XFS takes 64 MiB.
pub fn is_far_smaller(file_system: u64, disk: u64) -> bool {
    let overhead = disk / 100 * 15 + (disk / 100 * 30).min(80 * MIB);
    disk >= 32 * MIB && file_system < disk - overhead
}

/// Whether `bytes` exceeds `other` by more than rounding explains. A file system leaves out a last
/// piece of its disk that is too small to use.
pub fn is_clearly_larger(bytes: u64, other: u64) -> bool {
    bytes.saturating_sub(other) > other / 100
}
