//! How full a volume is.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::{AllocationId, Name};

/// How full the file system under an allocation's mount is. It is counted as `df` does, without
/// root's reserve.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub allocation: AllocationId,
    pub volume: Name,
    pub device: Name,
    /// The server of a network file system.
    pub server: Option<Name>,
    /// The volume is only one folder of the file system.
    pub is_shared: bool,
    pub bytes_used: u64,
    pub bytes_total: u64,
    /// The used and the total inodes. Nomad's statistics give only the share.
    pub inodes: Option<(u64, u64)>,
    pub inodes_share: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Usage {
    pub bytes_used: u64,
    /// What is used and what is left, as `df` counts them. Root's reserve is in neither.
    pub bytes_total: u64,
    /// `None` in Nomad's statistics, which give only the percentage.
    pub inodes_used: Option<u64>,
    pub inodes_total: Option<u64>,
    pub inodes_percent: f32,
    /// When bytes or inodes run out, if either grows steadily.
    pub full_at: Option<Timestamp>,
    /// The mean change of `bytes_used` over up to a week. `None` before half an hour of figures.
    pub growth_bytes_per_day: Option<i64>,
    /// It is past a threshold of `volume-filling`.
    #[serde(skip)]
    pub is_filling: bool,
    /// The same for all volumes on one file system, so that a sum can count that once.
    #[serde(skip)]
    pub(crate) file_system: usize,
    /// It has been measured for long enough that steady growth would show.
    #[serde(skip)]
    pub has_enough_history: bool,
    /// The volume is one folder of a file system, and these are the figures of all of that.
    pub shared: bool,
    pub source: Meter,
    pub measured_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Meter {
    Probe,
    /// The statistics of Nomad's client.
    Nomad,
}

impl Reading {
    pub(super) fn is_possible(&self) -> bool {
        self.bytes_total > 0
            && self.bytes_used <= self.bytes_total
            && (0.0..=1.0).contains(&self.inodes_share)
    }
}

impl Usage {
    pub fn bytes_share(&self) -> f32 {
        self.bytes_used as f32 / self.bytes_total.max(1) as f32
    }

    /// The percentage used of bytes or of inodes, whichever is higher. It is rounded up, as by
    /// `df`.
    pub fn percent(&self) -> u8 {
        (100.0 * self.bytes_share()).max(self.inodes_percent).ceil() as u8
    }
}
