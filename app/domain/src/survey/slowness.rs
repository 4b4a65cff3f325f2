//! Decides whether a volume is slow. A disk that always took 30 ms is not, so each volume is
//! compared only with its own past.

use jiff::{SignedDuration, Timestamp};

use super::io_series::{IoSample, IoSeries};
use super::usage_series::minute;
use crate::facts::{Rates, Slowness};

/// Each of this many minutes must be slow, so that no spike counts.
const SLOW_MINUTES: u32 = 5;
/// A volume has recovered after this many minutes that are not slow.
const RECOVERY_MINUTES: u32 = 3;
/// A minute is slow at this many times the usual latency.
const SLOW_FACTOR: f32 = 5.0;
/// Once a volume is slow, a minute stays slow down to this many times the usual latency.
const RECOVERY_FACTOR: f32 = 2.5;
/// In seconds. Few jobs notice less, however many times the usual it is.
const MIN_LATENCY: f32 = 0.020;
/// Per second. The mean of fewer requests is noise.
const MIN_REQUESTS: f32 = 0.2;
/// A volume has a usual latency once it has done I/O for this long.
const MIN_HISTORY_SECONDS: f32 = 1_800.0;
/// Requests queue behind a backup that does this many times the usual work. That disk is busy, and
/// not slow.
const BUSY_FACTOR: f32 = 2.0;
/// After this long the series holds nothing but the slow time, so that is the volume's usual
/// latency.
const MAX_DURATION: SignedDuration = SignedDuration::from_hours(24);

/// Is called at the start of each minute, with the result of the call before.
pub(super) fn evaluate(
    series: &IoSeries,
    before: Option<Slowness>,
    is_shared: bool,
    now: Timestamp,
) -> Option<Slowness> {
    if let Some(slowness) = before
        && now.duration_since(slowness.since) < MAX_DURATION
    {
        // The usual latency is kept from the start, or a long slowness would become the usual.
        return if has_recovered(series, slowness.usual_latency, now) {
            None
        } else {
            before
        };
    }
    let noticeable =
        last_minutes(series, SLOW_MINUTES, now).filter(|it| latency(it) >= Some(MIN_LATENCY));
    if noticeable.count() < SLOW_MINUTES as usize {
        return None;
    }
    let usual = Baseline::of(series, now)?;
    if !last_minutes(series, SLOW_MINUTES, now).all(|it| usual.is_slow(it)) {
        return None;
    }
    Some(Slowness {
        since: now
            .checked_sub(SignedDuration::from_mins(SLOW_MINUTES.into()))
            .ok()?,
        usual_latency: usual.latency,
        is_shared,
    })
}

fn has_recovered(series: &IoSeries, usual_latency: f32, now: Timestamp) -> bool {
    let bound = (RECOVERY_FACTOR * usual_latency).max(MIN_LATENCY / 2.0);
    !last_minutes(series, RECOVERY_MINUTES, now).any(|it| latency(it) >= Some(bound))
}

/// The samples of that many whole minutes before `now`.
fn last_minutes(
    series: &IoSeries,
    minutes: u32,
    now: Timestamp,
) -> impl Iterator<Item = &IoSample> {
    let range = minute(now).saturating_sub(minutes)..minute(now);
    series.0.iter().filter(move |it| range.contains(&it.minute))
}

/// How a volume usually performs: the medians of its past.
struct Baseline {
    latency: f32,
    requests: f32,
    bytes: f32,
}

impl Baseline {
    /// `None` while the volume has done too little I/O.
    fn of(series: &IoSeries, now: Timestamp) -> Option<Self> {
        let past: Vec<_> = series
            .0
            .iter()
            .filter(|it| it.minute + SLOW_MINUTES < minute(now) && latency(it).is_some())
            .collect();
        if past.iter().map(|it| it.seconds).sum::<f32>() < MIN_HISTORY_SECONDS {
            return None;
        }
        Some(Self {
            latency: median(&past, |rates| rates.latency().unwrap_or_default()),
            requests: median(&past, Rates::requests),
            bytes: median(&past, Rates::bytes),
        })
    }

    fn is_slow(&self, sample: &IoSample) -> bool {
        let is_busy = sample.rates.requests() > BUSY_FACTOR * self.requests
            || sample.rates.bytes() > BUSY_FACTOR * self.bytes;
        latency(sample) >= Some(SLOW_FACTOR * self.latency) && !is_busy
    }
}

/// `None` for a sample with too few requests to say.
fn latency(sample: &IoSample) -> Option<f32> {
    if sample.rates.requests() < MIN_REQUESTS {
        None
    } else {
        sample.rates.latency()
    }
}

/// The median, with each sample weighted by the time that it covers.
fn median(samples: &[&IoSample], value: fn(&Rates) -> f32) -> f32 {
    let mut values: Vec<_> = samples
        .iter()
        .map(|it| (value(&it.rates), it.seconds))
        .collect();
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = values.iter().map(|(_, seconds)| seconds).sum::<f32>() / 2.0;
    for (value, seconds) in values {
        left -= seconds;
        if left <= 0.0 {
            return value;
        }
    }
    0.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    /// Plays stretches of minutes, each with its writes a second and its milliseconds. Gives the
    /// first and the last minute in which the volume is slow.
    fn slow_minutes(stretches: &[(usize, f32, f32)]) -> Option<(usize, usize)> {
        let (mut series, mut slowness, mut slow) = (IoSeries::default(), None, Vec::new());
        let minutes = stretches
            .iter()
            .flat_map(|(length, writes, time)| vec![(*writes, *time); *length]);
        for (number, (writes, milliseconds)) in minutes.enumerate() {
            let now = ago(-60 * number as i64);
            series.add(
                now,
                60.0,
                io("a2", "db", writes, milliseconds / 1_000.0).rates,
            );
            slowness = evaluate(&series, slowness, false, now);
            if slowness.is_some() {
                slow.push(number);
            }
        }
        slow.first().copied().zip(slow.last().copied())
    }

    #[test]
    fn only_a_lasting_rise_against_its_own_past_is_slow() {
        let usual = (60, 50.0, 2.0);
        for (case, stretches, expected) in [
            (
                "it turns slow, and recovers",
                vec![usual, (20, 50.0, 40.0), usual],
                Some((65, 82)),
            ),
            (
                "it stays slow for hours",
                vec![usual, (300, 50.0, 40.0)],
                Some((65, 359)),
            ),
            (
                "and for days",
                vec![usual, (3_000, 50.0, 40.0)],
                Some((65, 1_499)),
            ),
            (
                "it falls idle",
                vec![usual, (10, 50.0, 40.0), (10, 0.0, 0.0)],
                Some((65, 72)),
            ),
            ("one spike", vec![usual, (1, 50.0, 9_000.0), usual], None),
            (
                "four minutes, twice",
                vec![
                    usual,
                    (4, 50.0, 90.0),
                    (1, 50.0, 2.0),
                    (4, 50.0, 90.0),
                    usual,
                ],
                None,
            ),
            ("it always was", vec![(200, 50.0, 90.0)], None),
            (
                "less than five times",
                vec![(60, 50.0, 10.0), (20, 50.0, 49.0)],
                None,
            ),
            (
                "still too quick to notice",
                vec![(60, 50.0, 0.1), (20, 50.0, 19.0)],
                None,
            ),
            (
                "it has no past",
                vec![(10, 50.0, 2.0), (15, 50.0, 40.0)],
                None,
            ),
            ("a backup", vec![usual, (20, 500.0, 40.0)], None),
            ("a few requests", vec![usual, (20, 0.1, 400.0)], None),
        ] {
            assert_eq!(slow_minutes(&stretches), expected, "{case}");
        }
    }
}
