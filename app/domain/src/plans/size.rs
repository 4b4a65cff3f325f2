//! The size that a volume is to grow to: as an operator types it, and as csiwatch suggests it.

use std::fmt;
use std::str::FromStr;

use jiff::SignedDuration;

use crate::facts::{FileSystem, Usage};
use crate::state::VolumeReport;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
/// No provider has larger disks, and Nomad counts bytes in a signed number.
const LARGEST: u64 = 1 << 60;
/// A suggested size keeps the volume below `SUGGESTED_USE` for this long.
const SUGGESTED_TIME: SignedDuration = SignedDuration::from_hours(30 * 24);
const SUGGESTED_USE: f64 = 0.8;
/// A disk cannot shrink and is paid for by size, so an hour's burst must not make it vast.
const SUGGESTED_FACTORS: (f64, f64) = (1.5, 4.0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Bytes(u64),
    MoreBytes(u64),
    MorePercent(f64),
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal = |why: &str| {
            format!("{text:?} is not a size: {why}. Write it like 200GiB, +50GiB or +20%.")
        };
        let trimmed = text.trim();
        // A form that was encoded by hand turns a plus into a space.
        if text.starts_with(' ') && !trimmed.starts_with('+') {
            return Err(refusal(
                "it starts with a space, which may stand for a plus",
            ));
        }
        if trimmed.starts_with('-') {
            return Err(refusal("a volume cannot shrink"));
        }
        let (is_more, rest) = match trimmed.strip_prefix('+') {
            Some(rest) => (true, rest),
            None => (false, trimmed),
        };
        let digits = rest
            .find(|it: char| !it.is_ascii_digit() && it != '.')
            .unwrap_or(rest.len());
        let (number, unit) = rest.split_at(digits);
        let number: f64 = number
            .parse()
            .map_err(|_| refusal("it does not start with a number"))?;
        let unit = unit.trim_start();
        if number == 0.0 {
            return Err(refusal("it is zero"));
        }
        match (is_more, unit) {
            (true, "%") => return Ok(Self::MorePercent(number)),
            (false, "%") => return Err(refusal("a percentage needs a plus before it")),
            (true, "") => return Err(refusal("it has no unit")),
            _ => {}
        }
        let bytes = number * bytes_in(unit).ok_or_else(|| refusal("its unit is unknown"))? as f64;
        if bytes > LARGEST as f64 {
            return Err(refusal("it is larger than any disk"));
        }
        let bytes = bytes.ceil() as u64;
        Ok(if is_more {
            Self::MoreBytes(bytes)
        } else {
            Self::Bytes(bytes)
        })
    }
}

/// The units are those of Nomad's volume files, in which `GB` and `G` are decimal.
fn bytes_in(unit: &str) -> Option<u64> {
    let unit = unit.to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = match unit.strip_suffix('i') {
        Some("") => return None,
        Some(prefix) => (prefix, 1_024_u64),
        None => (unit, 1_000),
    };
    let power = ["", "k", "m", "g", "t", "p"]
        .iter()
        .position(|it| *it == prefix)?;
    Some(base.pow(power as u32))
}

/// Exactly as it can be typed again.
impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (sign, bytes) = match *self {
            Self::MorePercent(percent) => return write!(out, "+{percent}%"),
            Self::MoreBytes(bytes) => ("+", bytes),
            Self::Bytes(bytes) => ("", bytes),
        };
        for unit in ["TiB", "GiB", "TB", "GB", "MiB", "MB"] {
            if let Some(each) = bytes_in(unit)
                && bytes % each == 0
            {
                return write!(out, "{sign}{}{unit}", bytes / each);
            }
        }
        write!(out, "{sign}{bytes}B")
    }
}

impl Size {
    /// The new size of a volume that has `present`. `None` if that is needed and unknown, or if the
    /// result is larger than any disk.
    pub(super) fn applied_to(self, present: Option<u64>) -> Option<u64> {
        let bytes = match self {
            Self::Bytes(bytes) => bytes,
            Self::MoreBytes(more) => present?.checked_add(more)?,
            Self::MorePercent(percent) => {
                let present = present?;
                let more = (present as f64 * percent / 100.0).ceil() as u64;
                present.checked_add(more)?.checked_next_multiple_of(MIB)?
            }
        };
        (bytes <= LARGEST).then_some(bytes)
    }
}

/// The size of the disk, or where nobody gives that, of its own file system.
pub(super) fn present_size(volume: &VolumeReport, measured: Option<&FileSystem>) -> Option<u64> {
    match measured {
        Some(it) if !it.is_shared => volume.disk_size().or(Some(it.bytes)),
        _ => volume.disk_size(),
    }
}

/// A size to grow a volume to.
pub(crate) struct Suggestion {
    pub bytes: u64,
    /// How long that would last, if the volume has a forecast.
    pub lasts: Option<SignedDuration>,
}

impl Suggestion {
    /// A grow that went half of the way is finished with as little more as it takes. `None` if the
    /// present size is unknown.
    pub fn of(
        volume: &VolumeReport,
        measured: Option<&FileSystem>,
        usage: Option<&Usage>,
    ) -> Option<Self> {
        let present = present_size(volume, measured)?.min(LARGEST);
        if volume.is_larger_at_provider() {
            return Some(Self {
                bytes: present,
                lasts: None,
            });
        }
        if measured.is_some_and(|it| it.has_stayed_small) {
            return Some(Self {
                bytes: rounded_up(present + 1),
                lasts: None,
            });
        }
        let used = usage.map_or(0.0, |it| {
            f64::from(it.bytes_share().max(it.inodes_percent / 100.0))
        });
        let share_per_second = usage.and_then(|it| {
            let left = it.full_at?.duration_since(it.measured_at).as_secs_f64();
            (left > 0.0 && used < 1.0).then(|| (1.0 - used) / left)
        });
        let needed = used + share_per_second.unwrap_or(0.0) * SUGGESTED_TIME.as_secs_f64();
        let factor = (needed / SUGGESTED_USE).clamp(SUGGESTED_FACTORS.0, SUGGESTED_FACTORS.1);
        let bytes = rounded_up((present as f64 * factor) as u64);
        let room = bytes as f64 / present as f64 - used;
        let lasts = share_per_second.map(|rate| SignedDuration::from_secs((room / rate) as i64));
        Some(Self { bytes, lasts })
    }
}

/// Most providers sell whole gibibytes.
fn rounded_up(bytes: u64) -> u64 {
    bytes.next_multiple_of(if bytes > GIB { GIB } else { 16 * MIB })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::Meter;
    use crate::testing::*;

    fn of_10_gib(text: &str) -> String {
        match text
            .parse::<Size>()
            .map(|size| size.applied_to(Some(10 * GIB)))
        {
            Ok(Some(bytes)) => Size::Bytes(bytes).to_string(),
            Ok(None) => "too large".into(),
            Err(why) => format!("refused | {why}"),
        }
    }

    #[test]
    fn a_size_is_read_strictly() {
        cases!(s = "", of_10_gib(s);
            "binary": s = "200GiB" => "200GiB",
            "decimal": s = "200GB" => "200GB",
            "short and spaced": s = "1.5 ti " => "1536GiB",
            "bytes, as Nomad takes them": s = "1073741824" => "1GiB",
            "a share more": s = "+20%" => "12GiB",
            "rounded up": s = "+0.001%" => "10241MiB",
            "some more": s = "+512MiB" => "10752MiB",
            "nothing": s = "" => "refused | number",
            "a word": s = "large" => "refused | number",
            "two points": s = "1.2.3GiB" => "refused | number",
            "two signs": s = "++1GiB" => "refused | number",
            "a lost plus": s = " 50GiB" => "refused | space",
            "less": s = "-20%" => "refused | cannot shrink",
            "zero": s = "+0%" => "refused | zero",
            "a bare share": s = "120%" => "refused | needs a plus",
            "more of what": s = "+20" => "refused | no unit",
            "a comma": s = "1,5GiB" => "refused | unit",
            "an exponent": s = "1e3GiB" => "refused | unit",
            "a typo": s = "200GiBB" => "refused | unit",
            "no prefix": s = "200iB" => "refused | unit",
            "vast": s = "99999999PiB" => "refused | larger than any disk",
            "vastly more": s = "+99999999999999999999%" => "too large",
        );
    }

    fn suggested(scene: &Scene, hours_left: Option<i64>) -> String {
        let usage = Usage {
            bytes_used: 90,
            bytes_total: 100,
            inodes_used: None,
            inodes_total: None,
            inodes_percent: 0.0,
            full_at: hours_left.map(|hours| ago(-3_600 * hours)),
            has_enough_history: true,
            growth_bytes_per_day: None,
            is_filling: false,
            file_system: 0,
            shared: false,
            source: Meter::Probe,
            measured_at: ago(0),
        };
        let report = scene.report();
        let measured = report.facts.disks.file_systems.get(&key("db"));
        match Suggestion::of(
            report.volumes.get(&volume("db")).unwrap(),
            measured,
            Some(&usage),
        ) {
            Some(it) => format!(
                "{} {}",
                Size::Bytes(it.bytes),
                it.lasts.map_or("?".into(), crate::span)
            ),
            None => "none".into(),
        }
    }

    #[test]
    fn a_suggestion_follows_the_forecast_within_bounds() {
        let start = Scene::growable().size("db", 102_400).clone();
        cases!(s = (start, None), suggested(&s.0, s.1);
            "no forecast": () => "150GiB ?",
            "slow growth": s.1 = Some(1_000) => "150GiB 249 days",
            "full in 50 hours": s.1 = Some(50) => "293GiB 42 days",
            "full in an hour": s.1 = Some(1) => "400GiB 30 h",
            "a provider ahead": s.0.size_at_provider("db", 204_800) => "200GiB ?",
            "a small file system": s.0.file_system("db", 50_000, 102_400) => "101GiB ?",
            "a small disk": s.0.size("db", 300) => "464MiB ?",
            "an unknown size": s.0.size("db", 0) => "none",
        );
    }
}
