//! The filters `min_size`, `min_use` and `min_unclaimed`, which only the lists of volumes have.

use bytesize::ByteSize;
use jiff::Timestamp;

use crate::facts::Usage;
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

    pub(super) fn parse_unclaimed(text: &str, now: Timestamp) -> Option<Self> {
        let duration = parse_duration(text).ok()?;
        now.checked_sub(duration).ok().map(Self::UnclaimedSince)
    }

    pub(super) fn admits(
        self,
        size: Option<u64>,
        usage: Option<&Usage>,
        unclaimed_since: Option<Timestamp>,
    ) -> bool {
        match self {
            Self::Bytes(bytes) => size >= Some(bytes),
            Self::PercentUsed(percent) => {
                usage.is_some_and(|usage| f32::from(usage.percent()) >= percent)
            }
            Self::UnclaimedSince(at) => unclaimed_since.is_some_and(|since| since <= at),
        }
    }
}
