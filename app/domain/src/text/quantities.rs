//! Counts and durations, as people read and type them.

use jiff::{SignedDuration, Span, SpanRelativeTo};

/// "1 claim", "3 claims".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A duration in its one most telling unit.
pub fn span(duration: SignedDuration) -> String {
    match duration.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7_200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3_600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// `90s`, `5m`, `1h 30m` or `30d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<SignedDuration, &'static str> {
    let as_span = || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    let parsed = text.parse::<u32>().ok().map(|seconds| SignedDuration::from_secs(seconds.into())).or_else(as_span);
    parsed.filter(|duration| !duration.is_negative()).ok_or("expected a duration such as 90s, 5m, 1h or 30d")
}
