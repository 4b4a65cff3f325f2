//! A volume's use over time, coarser with age. Each sample is the peak of its slot, so thinning hides no full disk.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Up to each age, the length of a slot. Both are in minutes. That makes at most 200 samples.
const TIERS: [(u32, u32); 5] = [
    (10, 1),
    (120, 5),
    (1_440, 20),
    (7 * 1_440, 180),
    (30 * 1_440, 720),
];

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series(pub(super) Vec<Sample>);

/// The minute since 1970, the bytes used, and the share of inodes. Thousands of series are held, so it is small.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Sample(pub u32, pub f32, pub f32);

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Point {
    pub at: Timestamp,
    /// The most until the next point.
    pub bytes_used: u64,
    pub inodes_percent: f32,
    /// Nothing was measured for a while before it.
    pub follows_gap: bool,
}

pub(super) fn minute(at: Timestamp) -> u32 {
    (at.as_second() / 60).clamp(0, u32::MAX.into()) as u32
}

fn slot_length(age: u32) -> Option<u32> {
    TIERS
        .iter()
        .find(|(oldest, _)| age <= *oldest)
        .map(|(_, length)| *length)
}

impl Sample {
    fn absorb(&mut self, other: &Self) {
        (self.1, self.2) = (self.1.max(other.1), self.2.max(other.2));
    }
}

impl Series {
    /// Returns whether that began a new sample.
    pub(super) fn add(&mut self, at: Timestamp, bytes: u64, inodes: f32) -> bool {
        let new = Sample(minute(at), bytes as f32, inodes);
        if let Some(last) = self.0.last_mut().filter(|last| last.0 == new.0) {
            last.absorb(&new);
            return false;
        }
        // What lies ahead was dated by a clock that has since been set back.
        self.0
            .retain(|it| it.0 < new.0 && slot_length(new.0 - it.0).is_some());
        self.0.dedup_by(|later, kept| {
            let is_same_slot = slot_length(new.0 - later.0)
                .is_some_and(|length| later.0 / length == kept.0 / length);
            is_same_slot.then(|| kept.absorb(later)).is_some()
        });
        self.0.reserve_exact(1);
        self.0.push(new);
        true
    }

    pub fn since(&self, start: Timestamp) -> Self {
        Self(
            self.0
                .iter()
                .filter(|it| it.0 >= minute(start))
                .copied()
                .collect(),
        )
    }

    pub fn points(&self) -> Vec<Point> {
        let newest = self.0.last().map_or(0, |it| it.0);
        let earlier = [None].into_iter().chain(self.0.iter().map(Some));
        let point = |(it, earlier): (&Sample, Option<&Sample>)| Point {
            at: Timestamp::UNIX_EPOCH
                .saturating_add(SignedDuration::from_mins(it.0.into()))
                .unwrap_or_default(),
            bytes_used: it.1 as u64,
            inodes_percent: (it.2 * 1_000.0).round() / 10.0,
            // A node of a large cluster has its turn every quarter of an hour.
            follows_gap: earlier.is_some_and(|earlier| {
                it.0.saturating_sub(earlier.0)
                    > 30.max(2 * slot_length(newest.saturating_sub(earlier.0)).unwrap_or(0))
            }),
        };
        self.0.iter().zip(earlier).map(point).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn it_is_bounded_and_coarser_with_age_and_keeps_every_peak() {
        let mut series = Series::default();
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
        let points = series.points();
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
        let mut series = Series::default();
        let added =
            [7_200, 7_190, 60, 0, 120].map(|seconds| series.add(ago(seconds), seconds as u64, 0.0));
        assert_eq!(added, [true, false, true, true, true]);
        assert_eq!(
            joined(
                series
                    .points()
                    .iter()
                    .map(|it| format!("{} {}", it.bytes_used, it.follows_gap))
            ),
            "7200 false, 120 true"
        );
        assert_eq!(series.since(ago(120)).points().len(), 1);
    }
}
