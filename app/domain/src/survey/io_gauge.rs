//! One volume's I/O: the present rates, those of the last day, and whether it is slow.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::io_series::{IoPoint, IoSeries};
use super::slowness;
use crate::facts::{FRESH_FOR, Io, IoReading, Rates, Slowness};
use crate::names::NodeId;

/// A volume still counts as slow this long after its last reading. That outlasts a restart of the
/// dashboard, but not the removal of a probe.
const SLOWNESS_LIFETIME: SignedDuration = SignedDuration::from_mins(5);
/// The time that a reading is taken to cover when no other came shortly before it.
const PROBE_INTERVAL: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IoGauge {
    /// The disk that was measured. If the volume's ID comes to name another disk, the gauge is
    /// dropped.
    pub(super) external_id: String,
    pub measured_at: Timestamp,
    /// The latest rates from each node that has the volume mounted.
    latest: Vec<(NodeId, Timestamp, Rates)>,
    is_shared: bool,
    series: IoSeries,
    slowness: Option<Slowness>,
}

impl IoGauge {
    pub(super) fn new(external_id: &str) -> Self {
        Self {
            external_id: external_id.into(),
            measured_at: Timestamp::UNIX_EPOCH,
            latest: Vec::new(),
            is_shared: false,
            series: IoSeries::default(),
            slowness: None,
        }
    }

    pub(super) fn add(&mut self, node: &NodeId, at: Timestamp, reading: &IoReading) {
        self.latest.retain(|(other, heard_at, _)| {
            other != node && at.duration_since(*heard_at).abs() <= FRESH_FOR
        });
        self.latest.reserve_exact(1);
        self.latest.push((node.clone(), at, reading.rates));
        self.is_shared = reading.is_shared;
        let elapsed = at.duration_since(self.measured_at);
        // Count each moment once. Several allocations on a node share one reading, and several
        // nodes report at the same moment.
        if (-FRESH_FOR..=SignedDuration::ZERO).contains(&elapsed) {
            return;
        }
        self.measured_at = at;
        let covered = if elapsed.abs() <= FRESH_FOR {
            elapsed
        } else {
            PROBE_INTERVAL
        };
        if self.series.add(at, covered.as_secs_f32(), self.total()) {
            self.slowness = slowness::evaluate(&self.series, self.slowness, self.is_shared, at);
        }
    }

    fn total(&self) -> Rates {
        self.latest
            .iter()
            .fold(Rates::default(), |sum, (.., rates)| {
                sum.zip(*rates, |a, b| a + b)
            })
    }

    /// The present rates, or `None` if the last reading is too old to say.
    pub(super) fn io(&self, now: Timestamp) -> Option<Io> {
        if now.duration_since(self.measured_at).abs() > FRESH_FOR {
            return None;
        }
        Some(Io::new(self.total(), self.is_shared, self.measured_at))
    }

    pub(super) fn slowness(&self, now: Timestamp) -> Option<Slowness> {
        if now.duration_since(self.measured_at).abs() <= SLOWNESS_LIFETIME {
            self.slowness
        } else {
            None
        }
    }

    pub fn is_slow(&self) -> bool {
        self.slowness.is_some()
    }

    /// Oldest first.
    pub fn points(&self) -> Vec<IoPoint> {
        self.series.points(self.is_shared)
    }
}
