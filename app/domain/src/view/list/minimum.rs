//! The filters by a figure, such as `min_size` and `full_within`, which only the lists of volumes have.

use bytesize::ByteSize;
use jiff::Timestamp;

use crate::facts::{SnapshotSummary, Usage};
use crate::text::parse_duration;

/// One such parameter of a URL.
#[derive(Clone, Debug, PartialEq)]
pub struct MinimumFilter {
    pub parameter: String,
    /// The value as it was typed, which links repeat.
    pub typed: String,
    pub minimum: Minimum,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Minimum {
    Bytes(u64),
    PercentUsed(f32),
    /// The volume has had no claim since this time or earlier.
    UnclaimedSince(Timestamp),
    /// The volume is past a threshold of `volume-filling`, or will be full by this time.
    FullBy(Timestamp),
    /// The volume's disk is known to have no volume snapshot from after this time.
    NoSnapshotSince(Timestamp),
}

impl Minimum {
    pub(super) fn parse_size(text: &str) -> Option<Self> {
        let size: ByteSize = text.parse().ok()?;
        Some(Self::Bytes(size.0))
    }

    pub(super) fn parse_percent(text: &str) -> Option<Self> {
        let percent = text.trim_end_matches(['%', ' ']).parse().ok()?;
        if !(0.0..=100.0).contains(&percent) {
            return None;
        }
        Some(Self::PercentUsed(percent))
    }

    pub(super) fn parse_ago(text: &str, now: Timestamp) -> Option<Timestamp> {
        now.checked_sub(parse_duration(text).ok()?).ok()
    }

    pub(super) fn parse_ahead(text: &str, now: Timestamp) -> Option<Timestamp> {
        now.checked_add(parse_duration(text).ok()?).ok()
    }

    pub(super) fn admits(
        self,
        size: Option<u64>,
        usage: Option<&Usage>,
        unclaimed_since: Option<Timestamp>,
        snapshots: Option<SnapshotSummary>,
    ) -> bool {
        match self {
            Self::Bytes(bytes) => size >= Some(bytes),
            Self::PercentUsed(percent) => {
                usage.is_some_and(|usage| f32::from(usage.percent()) >= percent)
            }
            Self::UnclaimedSince(at) => unclaimed_since.is_some_and(|since| since <= at),
            Self::FullBy(at) => {
                usage.is_some_and(|it| it.is_filling || it.full_at.is_some_and(|full| full <= at))
            }
            Self::NoSnapshotSince(at) => {
                snapshots.is_some_and(|it| it.count.is_some() && it.newest_at <= Some(at))
            }
        }
    }
}
