//! Whether a volume is slow. A disk that always took 30 ms is not, so each is held only against its own past.

use jiff::{SignedDuration, Timestamp};

use super::io_series::{IoSample, IoSeries};
use super::series::minute;
use crate::facts::{Rates, Slowness};

/// Each of this many minutes must be slow, so that no spike counts.
const SLOW_MINUTES: u32 = 5;
/// It ends after this many minutes that are not.
const WELL_MINUTES: u32 = 3;
const SLOW_TIMES: f32 = 5.0;
const WELL_TIMES: f32 = 2.5;
/// In seconds. Few jobs notice less, however many times the usual it is.
const LEAST_LATENCY: f32 = 0.020;
/// Per second. The mean of fewer requests is noise.
const LEAST_REQUESTS: f32 = 0.2;
/// For how many seconds it must have worked before, to have a past.
const LEAST_PAST: f32 = 1_800.0;
/// Requests queue behind a backup that does this many times the usual work. That disk is busy, and not slow.
const BUSY_TIMES: f32 = 2.0;
/// By then its past has nothing else, so this is how it usually is.
const LONGEST: SignedDuration = SignedDuration::from_hours(24);

/// For the start of a new minute, with what was judged at the start of the last.
pub(super) fn judge(
    series: &IoSeries,
    before: Option<Slowness>,
    is_shared: bool,
    now: Timestamp,
) -> Option<Slowness> {
    let last = |minutes: u32| {
        let span = minute(now).saturating_sub(minutes)..minute(now);
        series.0.iter().filter(move |it| span.contains(&it.minute))
    };
    // The usual latency is kept from the start, or a long slowness would come to excuse itself.
    if let Some(slowness) = before.filter(|it| now.duration_since(it.since) < LONGEST) {
        let bound = (WELL_TIMES * slowness.usual_latency).max(LEAST_LATENCY / 2.0);
        return last(WELL_MINUTES)
            .any(|it| latency(it) >= Some(bound))
            .then_some(slowness);
    }
    if last(SLOW_MINUTES)
        .filter(|it| latency(it) >= Some(LEAST_LATENCY))
        .count()
        < SLOW_MINUTES as usize
    {
        return None;
    }
    let is_past = |it: &&IoSample| it.minute + SLOW_MINUTES < minute(now) && latency(it).is_some();
    let past: Vec<_> = series.0.iter().filter(is_past).collect();
    if past.iter().map(|it| it.seconds).sum::<f32>() < LEAST_PAST {
        return None;
    }
    let usual_latency = median(&past, |rates| rates.latency().unwrap_or_default());
    let (usual_requests, usual_bytes) =
        (median(&past, Rates::requests), median(&past, Rates::bytes));
    let is_slow = |it: &IoSample| {
        let is_busy = it.rates.requests() > BUSY_TIMES * usual_requests
            || it.rates.bytes() > BUSY_TIMES * usual_bytes;
        latency(it) >= Some(SLOW_TIMES * usual_latency) && !is_busy
    };
    let since = now
        .checked_sub(SignedDuration::from_mins(SLOW_MINUTES.into()))
        .ok()?;
    last(SLOW_MINUTES).all(is_slow).then_some(Slowness {
        since,
        usual_latency,
        is_shared,
    })
}

fn latency(sample: &IoSample) -> Option<f32> {
    if sample.rates.requests() < LEAST_REQUESTS {
        None
    } else {
        sample.rates.latency()
    }
}

/// Each sample counts for the time that it covers.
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

    /// Plays stretches of minutes, each with its writes a second and its milliseconds. Gives the first and the last minute
    /// in which the volume is slow.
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
            slowness = judge(&series, slowness, false, now);
            slow.extend(slowness.map(|_| number));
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
