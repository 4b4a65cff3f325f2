//! A volume's I/O over the last day. Older samples are merged into longer slots.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::slots::{Slot, add_sample};
use super::usage_series::{minute, start_of_minute};
use crate::facts::{Io, Rates};

/// Pairs of an age and the length of a slot up to that age, both in minutes. They allow at most 70
/// samples.
const TIERS: [(u32, u32); 3] = [(12, 1), (120, 10), (1_440, 30)];

/// The samples, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IoSeries(pub(super) Vec<IoSample>);

/// The mean over a slot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u32, f32, Rates)", into = "(u32, f32, Rates)")]
pub(super) struct IoSample {
    /// The slot's first minute in which anything was measured, counted from 1970.
    pub minute: u32,
    /// How much of the slot was measured.
    pub seconds: f32,
    pub rates: Rates,
}

/// The mean from `measured_at` on, for as many seconds as it says.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct IoPoint {
    #[serde(flatten)]
    pub io: Io,
    pub seconds: u32,
}

impl From<(u32, f32, Rates)> for IoSample {
    fn from((minute, seconds, rates): (u32, f32, Rates)) -> Self {
        Self {
            minute,
            seconds,
            rates,
        }
    }
}

impl From<IoSample> for (u32, f32, Rates) {
    fn from(sample: IoSample) -> Self {
        (sample.minute, sample.seconds, sample.rates)
    }
}

impl Slot for IoSample {
    fn minute(&self) -> u32 {
        self.minute
    }

    fn merge(&mut self, other: &Self) {
        let seconds = self.seconds + other.seconds;
        self.rates = self.rates.zip(other.rates, |ours, theirs| {
            (ours * self.seconds + theirs * other.seconds) / seconds
        });
        self.seconds = seconds;
    }
}

impl IoSeries {
    /// Adds the rates of the last `seconds`, which must be above zero. Returns whether they are the
    /// first of their minute.
    pub(super) fn add(&mut self, at: Timestamp, seconds: f32, rates: Rates) -> bool {
        let new = IoSample {
            minute: minute(at),
            seconds,
            rates,
        };
        add_sample(&mut self.0, new, &TIERS)
    }

    pub(super) fn points(&self, is_shared: bool) -> Vec<IoPoint> {
        let point = |sample: &IoSample| IoPoint {
            io: Io::new(sample.rates, is_shared, start_of_minute(sample.minute)),
            seconds: sample.seconds.round() as u32,
        };
        self.0.iter().map(point).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn it_holds_one_day_in_few_samples_and_keeps_the_total() {
        let mut series = IoSeries::default();
        for minutes in (0..3_000).rev() {
            let write_bytes = if minutes == 600 { 31_000.0 } else { 1_000.0 };
            series.add(
                ago(minutes * 60),
                60.0,
                Rates {
                    write_bytes,
                    ..Rates::default()
                },
            );
            assert!(series.0.len() <= 70);
        }
        let points = series.points(false);
        assert_eq!(
            ago(0).duration_since(points[0].io.measured_at).as_hours(),
            24
        );
        let above: f64 = points
            .iter()
            .map(|it| (it.io.write_bytes_per_second - 1_000.0) * f64::from(it.seconds))
            .sum();
        assert_eq!(above, 30_000.0 * 60.0);
    }
}
