//! Places a time on the horizontal axis of a chart. Every chart's axis ends at the present.

use jiff::{SignedDuration, Timestamp};

use crate::frame::frame;

/// The width of the `viewBox` of the usage and I/O plots.
pub const PLOT_WIDTH: f64 = 1_000.0;

pub struct TimeAxis {
    now: Timestamp,
    period: SignedDuration,
}

impl TimeAxis {
    pub fn last(period: SignedDuration) -> Self {
        Self {
            now: frame().now,
            period,
        }
    }

    /// From 0 at the start of the period to 1 at its end. A time outside it is moved to the edge.
    pub fn fraction(&self, at: Timestamp) -> f64 {
        let age = self.now.duration_since(at).div_duration_f64(self.period);
        1.0 - age.clamp(0.0, 1.0)
    }
}
