//! The filters by which a list of volumes is an inventory.

use jiff::Timestamp;

use crate::state::VolumeReport;
use crate::text::parse_duration;

/// The least that a volume must have of something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Least {
    Size(u64),
    Use(f32),
    UnclaimedBy(Timestamp),
}

impl Least {
    pub const PARAMETERS: [&str; 3] = ["min_size", "min_use", "min_unclaimed"];

    /// The error says what the parameter takes.
    pub(super) fn parse(
        parameter: &str,
        value: &str,
        now: Timestamp,
    ) -> Result<Self, &'static str> {
        let value = value.trim();
        match parameter {
            "min_size" => value
                .parse()
                .map(|size: bytesize::ByteSize| Self::Size(size.0))
                .map_err(|_| "a size such as 10GiB"),
            "min_use" => {
                let percent = value
                    .trim_end_matches(['%', ' '])
                    .parse()
                    .ok()
                    .filter(|it| (0.0..=100.0).contains(it));
                percent.map(Self::Use).ok_or("a percentage from 0 to 100")
            }
            _ => {
                let by = parse_duration(value)
                    .ok()
                    .and_then(|age| now.checked_sub(age).ok());
                by.map(Self::UnclaimedBy)
                    .ok_or("a duration such as 12h or 30d")
            }
        }
    }

    pub(super) fn admits(self, volume: &VolumeReport) -> bool {
        match self {
            Self::Size(bytes) => volume.size() >= Some(bytes),
            Self::Use(percent) => volume
                .usage
                .as_ref()
                .is_some_and(|it| f32::from(it.percent()) >= percent),
            Self::UnclaimedBy(at) => volume.unclaimed_since.is_some_and(|since| since <= at),
        }
    }
}
