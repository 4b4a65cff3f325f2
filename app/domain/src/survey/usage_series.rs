//! A volume's use of space over the last 30 days. Older samples are merged into longer slots. Each
//! sample is the peak of its slot, so merging never hides a full disk.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::slots::{Slot, add_sample, slot_length};

/// Pairs of an age and the length of a slot up to that age, both in minutes. They allow at most 200
/// samples.
const TIERS: [(u32, u32); 5] = [
    (10, 1),
    (120, 5),
    (1_440, 20),
    (7 * 1_440, 180),
    (30 * 1_440, 720),
];

/// The samples, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageSeries(pub(super) Vec<Sample>);

/// Thousands of series are kept, so a sample is small, and is stored as a tuple.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u32, f32, f32)", into = "(u32, f32, f32)")]
pub(super) struct Sample {
    /// Counted from 1970.
    pub minute: u32,
    pub bytes_used: f32,
    pub inodes_share: f32,
}

impl Slot for Sample {
    fn minute(&self) -> u32 {
        self.minute
    }

    fn merge(&mut self, other: &Self) {
        self.bytes_used = self.bytes_used.max(other.bytes_used);
        self.inodes_share = self.inodes_share.max(other.inodes_share);
    }
}

impl From<(u32, f32, f32)> for Sample {
    fn from((minute, bytes_used, inodes_share): (u32, f32, f32)) -> Self {
        Self {
            minute,
            bytes_used,
            inodes_share,
        }
    }
}

impl From<Sample> for (u32, f32, f32) {
    fn from(sample: Sample) -> Self {
        (sample.minute, sample.bytes_used, sample.inodes_share)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Point {
    pub at: Timestamp,
    /// The most until the next point.
    pub bytes_used: u64,
    /// The size of the file system at that time.
    pub bytes_total: u64,
    pub inodes_percent: f32,
    /// Nothing was measured for a while before it.
    pub follows_gap: bool,
}

pub(super) fn start_of_minute(minute: u32) -> Timestamp {
    Timestamp::from_second(i64::from(minute) * 60).unwrap_or(Timestamp::MAX)
}

/// The minute of that time, counted from 1970.
pub(super) fn minute(at: Timestamp) -> u32 {
    (at.as_second() / 60).clamp(0, u32::MAX.into()) as u32
}

impl UsageSeries {
    /// Adds a reading, and returns whether it is the first of its minute.
    pub(super) fn add(&mut self, at: Timestamp, bytes_used: u64, inodes_share: f32) -> bool {
        let new = Sample {
            minute: minute(at),
            bytes_used: bytes_used as f32,
            inodes_share,
        };
        add_sample(&mut self.0, new, &TIERS)
    }

    pub fn since(&self, start: Timestamp) -> Self {
        Self(
            self.0
                .iter()
                .filter(|it| it.minute >= minute(start))
                .copied()
                .collect(),
        )
    }

    pub(super) fn points(&self, total_at: impl Fn(Timestamp) -> u64) -> Vec<Point> {
        let newest = self.0.last().map_or(0, |it| it.minute);
        let mut points = Vec::with_capacity(self.0.len());
        let mut previous = None;
        for sample in &self.0 {
            points.push(Point {
                at: start_of_minute(sample.minute),
                bytes_used: sample.bytes_used as u64,
                bytes_total: total_at(start_of_minute(sample.minute)),
                inodes_percent: (sample.inodes_share * 1_000.0).round() / 10.0,
                follows_gap: previous
                    .is_some_and(|previous| is_gap(previous, sample.minute, newest)),
            });
            previous = Some(sample.minute);
        }
        points
    }
}

/// Whether the minutes of two neighbouring samples are too far apart to draw a line between them.
/// In a large cluster a node is asked only every quarter of an hour, so half an hour is no gap.
fn is_gap(earlier: u32, later: u32, newest: u32) -> bool {
    let slot = slot_length(&TIERS, newest.saturating_sub(earlier)).unwrap_or(0);
    later.saturating_sub(earlier) > 30.max(2 * slot)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn it_is_bounded_and_coarser_with_age_and_keeps_every_peak() {
        let mut series = UsageSeries::default();
        for minutes in (0..35 * 1_440)
            .rev()
            .filter(|minutes| *minutes < 200 || minutes % 7 == 0)
        {
            series.add(
                ago(minutes * 60),
                if minutes == 7 * 2_000 { 900 } else { 100 },
                0.5,
            );
            assert!(series.0.len() <= 200);
        }
        let points = series.points(|_| 0);
        let step = |at: usize| points[at + 1].at.duration_since(points[at].at).as_mins();
        assert!(
            step(1) > 700 && step(points.len() - 2) == 1,
            "{} {}",
            step(1),
            step(points.len() - 2)
        );
        assert_eq!(ago(0).duration_since(points[0].at).as_hours() / 24, 29);
        assert_eq!(points.iter().filter(|it| it.bytes_used == 900).count(), 1);
        assert!(
            points
                .iter()
                .all(|it| !it.follows_gap && it.inodes_percent == 50.0)
        );
    }

    #[test]
    fn a_pause_is_a_gap_and_a_clock_that_is_set_back_leaves_no_future() {
        let mut series = UsageSeries::default();
        let added =
            [7_200, 7_190, 60, 0, 120].map(|seconds| series.add(ago(seconds), seconds as u64, 0.0));
        assert_eq!(added, [true, false, true, true, true]);
        assert_eq!(
            joined(
                series
                    .points(|_| 0)
                    .iter()
                    .map(|it| format!("{} {}", it.bytes_used, it.follows_gap))
            ),
            "7200 false, 120 true"
        );
        assert_eq!(series.since(ago(120)).points(|_| 0).len(), 1);
    }
}
