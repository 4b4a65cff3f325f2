//! How full a volume is.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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

impl Usage {
    pub fn bytes_share(&self) -> f32 {
        self.bytes_used as f32 / self.bytes_total.max(1) as f32
    }

    /// Of bytes or inodes, whichever is the fuller. It is rounded up, as by `df`.
    pub fn percent(&self) -> u8 {
        (100.0 * self.bytes_share()).max(self.inodes_percent).ceil() as u8
    }
}
