//! One volume's I/O.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::io_series::{IoPoint, IoSeries};
use super::slowness;
use crate::facts::{FRESH_FOR, Io, IoReading, Rates, Slowness};
use crate::names::NodeId;

/// A slowness outlasts a restart of the dashboard, and not the end of the figures.
const SLOWNESS_LIFETIME: SignedDuration = SignedDuration::from_mins(5);
/// What a reading covers when none came shortly before it: the time between two looks of a probe.
const ONE_LOOK: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IoGauge {
    /// Another disk under the same ID has another past.
    pub(super) external_id: String,
    pub measured_at: Timestamp,
    /// The last word of each node that has the volume.
    latest: Vec<(NodeId, Timestamp, Rates)>,
    is_shared: bool,
    series: IoSeries,
    slowness: Option<Slowness>,
}

impl IoGauge {
    pub(super) fn new(external_id: &str) -> Self {
        let (measured_at, latest, is_shared, series, slowness) = Default::default();
        Self {
            external_id: external_id.into(),
            measured_at,
            latest,
            is_shared,
            series,
            slowness,
        }
    }

    pub(super) fn add(&mut self, node: &NodeId, at: Timestamp, reading: &IoReading) {
        self.latest.retain(|(other, heard_at, _)| {
            other != node && at.duration_since(*heard_at).abs() <= FRESH_FOR
        });
        self.latest.reserve_exact(1);
        self.latest.push((node.clone(), at, reading.rates));
        self.is_shared = reading.is_shared;
        let passed = at.duration_since(self.measured_at);
        // Several allocations on a node share one reading, and several nodes report at the same moment.
        if (-FRESH_FOR..=SignedDuration::ZERO).contains(&passed) {
            return;
        }
        self.measured_at = at;
        let covered = if passed.abs() <= FRESH_FOR {
            passed
        } else {
            ONE_LOOK
        };
        if self.series.add(at, covered.as_secs_f32(), self.total()) {
            self.slowness = slowness::judge(&self.series, self.slowness, self.is_shared, at);
        }
    }

    fn total(&self) -> Rates {
        self.latest
            .iter()
            .fold(Rates::default(), |sum, (.., rates)| {
                sum.zip(*rates, |a, b| a + b)
            })
    }

    /// An old rate says nothing of the present.
    pub(super) fn io(&self, now: Timestamp) -> Option<Io> {
        let is_fresh = now.duration_since(self.measured_at).abs() <= FRESH_FOR;
        is_fresh.then(|| Io::new(self.total(), self.is_shared, self.measured_at))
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
