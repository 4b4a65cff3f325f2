//! Counts, sizes and durations, as people read and type them.

use jiff::{SignedDuration, Span, Timestamp};

/// "1 claim", "3 claims".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn bytes(number: u64) -> String {
    bytesize::ByteSize(number).display().iec().to_string()
}

pub fn rate(bytes_per_second: f64) -> String {
    format!("{}/s", bytes(bytes_per_second as u64))
}

/// The time that a disk takes for one request, with fewer decimals as it grows.
pub fn latency(seconds: f64) -> String {
    match seconds * 1_000.0 {
        milliseconds @ ..1.0 => format!("{milliseconds:.2} ms"),
        milliseconds @ ..10.0 => format!("{milliseconds:.1} ms"),
        milliseconds @ ..1_000.0 => format!("{milliseconds:.0} ms"),
        _ => format!("{seconds:.1} s"),
    }
}

/// A duration in one unit: the largest of which it has at least two.
pub fn span(duration: SignedDuration) -> String {
    match duration.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7_200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3_600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// A time to the second, in UTC.
pub fn exact(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// Reads `90s`, `5m`, `1h 30m`, `30d` or `1y`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<SignedDuration, &'static str> {
    const EXPECTED: &str = "expected a duration such as 90s, 5m, 1h or 30d";
    if let Ok(seconds) = text.parse::<u32>() {
        return Ok(SignedDuration::from_secs(seconds.into()));
    }
    let span: Span = text.parse().map_err(|_| EXPECTED)?;
    // Months and years differ in length, so they are counted from a fixed date.
    match span.to_duration(jiff::civil::date(2001, 1, 1)) {
        Ok(duration) if !duration.is_negative() => Ok(duration),
        _ => Err(EXPECTED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_reads_in_one_unit_and_is_typed_in_any() {
        let spans = [-1, 119, 120, 7_199, 7_200, 172_799, 172_800]
            .map(|seconds| span(SignedDuration::from_secs(seconds)));
        assert_eq!(
            spans,
            ["0 s", "119 s", "2 min", "119 min", "2 h", "47 h", "2 days"]
        );
        let parsed = ["90", "1h 30m", "30d", "1y", "-5m", "soon"]
            .map(|text| parse_duration(text).ok().map(|it| it.as_secs()));
        assert_eq!(
            parsed,
            [
                Some(90),
                Some(5_400),
                Some(2_592_000),
                Some(31_536_000),
                None,
                None
            ]
        );
    }
}
