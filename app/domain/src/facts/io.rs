//! How hard a volume's disk is working, by the kernel's counters.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::{AllocationId, Name};

/// What a probe measured for one mount between its last two looks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IoReading {
    /// `None` for a staging mount.
    pub allocation: Option<AllocationId>,
    /// The volume's ID, as the mount's path has it.
    pub volume: Name,
    /// The counters are of a device that has more than this volume on it.
    pub is_shared: bool,
    pub rates: Rates,
    /// Whether the device took a write lately. `None` while the probe has not watched it long
    /// enough to deny that.
    pub is_writing: Option<bool>,
}

/// Each rate is per second. They are stored as an array to save space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f32; 5]", into = "[f32; 5]")]
pub struct Rates {
    pub read_bytes: f32,
    pub write_bytes: f32,
    pub reads: f32,
    pub writes: f32,
    /// The seconds that those requests took, added up.
    pub waited: f32,
}

/// A volume's I/O, added up over all the nodes that have it.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Io {
    pub read_bytes_per_second: f64,
    pub write_bytes_per_second: f64,
    pub reads_per_second: f64,
    pub writes_per_second: f64,
    /// The mean time that a request took. `None` when there was none.
    pub latency_seconds: Option<f64>,
    /// The figures are of a device that has more than this volume on it.
    pub shared: bool,
    pub measured_at: Timestamp,
}

/// A volume whose requests take far longer than they used to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slowness {
    pub since: Timestamp,
    /// Its latency in seconds before it became slow.
    pub usual_latency: f32,
    pub is_shared: bool,
}

impl Rates {
    pub fn bytes(&self) -> f32 {
        self.read_bytes + self.write_bytes
    }

    pub fn requests(&self) -> f32 {
        self.reads + self.writes
    }

    /// The mean time that a request took, in seconds.
    pub fn latency(&self) -> Option<f32> {
        if self.requests() > 0.0 {
            Some(self.waited / self.requests())
        } else {
            None
        }
    }

    /// Applies `combine` to each rate and the same rate of the other.
    pub(crate) fn zip(self, other: Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        let (own, others) = (<[f32; 5]>::from(self), <[f32; 5]>::from(other));
        std::array::from_fn(|position| combine(own[position], others[position])).into()
    }

    /// The upper bound is far past any disk, and keeps every sum of rates finite.
    pub(super) fn are_possible(&self) -> bool {
        <[f32; 5]>::from(*self)
            .iter()
            .all(|rate| (0.0..1e15).contains(rate))
    }
}

impl From<[f32; 5]> for Rates {
    fn from([read_bytes, write_bytes, reads, writes, waited]: [f32; 5]) -> Self {
        Self {
            read_bytes,
            write_bytes,
            reads,
            writes,
            waited,
        }
    }
}

impl From<Rates> for [f32; 5] {
    fn from(rates: Rates) -> Self {
        [
            rates.read_bytes,
            rates.write_bytes,
            rates.reads,
            rates.writes,
            rates.waited,
        ]
    }
}

impl Io {
    pub(crate) fn new(rates: Rates, shared: bool, measured_at: Timestamp) -> Self {
        let round = |value: f32, steps: f64| (f64::from(value) * steps).round() / steps;
        Self {
            read_bytes_per_second: round(rates.read_bytes, 1.0),
            write_bytes_per_second: round(rates.write_bytes, 1.0),
            reads_per_second: round(rates.reads, 100.0),
            writes_per_second: round(rates.writes, 100.0),
            latency_seconds: rates.latency().map(|seconds| round(seconds, 1e6)),
            shared,
            measured_at,
        }
    }

    pub fn bytes_per_second(&self) -> f64 {
        self.read_bytes_per_second + self.write_bytes_per_second
    }
}
