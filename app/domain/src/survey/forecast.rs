//! Forecasts when a disk will be full. Only new highs count as growth, and only when they keep
//! coming. So a disk that is filled and cleaned in turns gets no forecast, and neither does a
//! single burst.

use jiff::SignedDuration;

use super::usage_series::{Sample, UsageSeries};

/// Growth is measured over several windows of `STEPS` steps each. These are their steps' lengths,
/// in minutes.
const STEP_LENGTHS: [u32; 5] = [5, 20, 60, 240, 1_440];
const STEPS: u32 = 6;
/// A forecast reaches this many windows ahead, and a year at most.
const MAX_WINDOWS_AHEAD: f32 = 24.0;
const YEAR: f32 = 365.0 * 1_440.0;
/// For how many minutes a high counts. That covers a weekly clean-up.
const LOOKBACK: u32 = 8 * 1_440;
/// A disk that got this full was cleared out by hand and not by routine, so its highs until then do
/// not count.
const RAN_FULL: f32 = 0.97;

/// Whether the series is long enough for the shortest window.
pub(super) fn has_enough(series: &UsageSeries) -> bool {
    match (series.0.first(), series.0.last()) {
        (Some(first), Some(last)) => last.minute - first.minute >= STEPS * STEP_LENGTHS[0],
        _ => false,
    }
}

/// The mean growth in bytes over the last week, or over as much of it as was measured. Unlike a
/// forecast it takes bursts and clean-ups as they come, so it can be negative.
pub(super) fn growth_per_day(series: &UsageSeries) -> Option<i64> {
    const DAY: u32 = 1_440;
    let last = series.0.last()?;
    let first = series
        .0
        .iter()
        .find(|it| it.minute + 7 * DAY >= last.minute)?;
    let minutes = last.minute.saturating_sub(first.minute);
    if minutes < STEPS * STEP_LENGTHS[0] {
        return None;
    }
    let grown = f64::from(last.bytes_used) - f64::from(first.bytes_used);
    Some((grown * f64::from(DAY) / f64::from(minutes)) as i64)
}

/// Picks bytes or inodes from a sample.
type Value = fn(&Sample) -> f32;

/// How long `used` will take to reach `total`, by the window that gives the shortest time.
pub(super) fn time_left(
    series: &UsageSeries,
    value: Value,
    used: f32,
    total: f32,
) -> Option<SignedDuration> {
    let now = series.0.last()?.minute;
    let samples = relevant_samples(&series.0, value, total, now);
    let minutes = STEP_LENGTHS
        .into_iter()
        .filter_map(|step| minutes_left(&highs(samples, value, step, now)?, step, used, total))
        .reduce(f32::min)?;
    Some(SignedDuration::from_secs((minutes * 60.0) as i64))
}

/// The samples within the lookback, and since the disk last ran full and was cleared out.
fn relevant_samples(samples: &[Sample], value: Value, total: f32, now: u32) -> &[Sample] {
    let last_irrelevant = samples.windows(2).rposition(|pair| {
        let was_cleared = value(&pair[0]) >= RAN_FULL * total && value(&pair[1]) < RAN_FULL * total;
        was_cleared || now.saturating_sub(pair[0].minute) > LOOKBACK
    });
    &samples[last_irrelevant.map_or(0, |at| at + 1)..]
}

/// The highest value so far at the start of a window, and after each of its steps. `None` if the
/// samples do not reach back that far.
fn highs(samples: &[Sample], value: Value, step_length: u32, now: u32) -> Option<Vec<f32>> {
    let mut highs = Vec::new();
    for steps_ago in (0..=STEPS).rev() {
        let minute = now.checked_sub(steps_ago * step_length)?;
        let so_far = samples.iter().take_while(|it| it.minute <= minute);
        highs.push(so_far.map(value).reduce(f32::max)?);
    }
    Some(highs)
}

/// The forecast of one window, if its highs rise steadily.
fn minutes_left(highs: &[f32], step_length: u32, used: f32, total: f32) -> Option<f32> {
    let mut rises: Vec<_> = highs.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let still_grows = rises.last() > Some(&0.0) && used > highs[0];
    rises.sort_by(f32::total_cmp);
    // All steps but one must have set a new high.
    let is_steady = rises[1] > 0.0;
    // The rate is the median, which a burst on top of steady growth does not move.
    let median_rise = rises[(rises.len() - 1) / 2];
    let minutes = (total - used) / median_rise * step_length as f32;
    let horizon = YEAR.min(MAX_WINDOWS_AHEAD * (STEPS * step_length) as f32);
    if still_grows && is_steady && minutes <= horizon {
        Some(minutes)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    /// The forecast at each minute, for a disk of 10,000 whose use is that function of the minute.
    fn forecasts(minutes: i64, used: impl Fn(i64) -> i64) -> Vec<Option<i64>> {
        let mut series = UsageSeries::default();
        let at = |minute: i64| {
            series.add(ago((minutes - minute) * 60), used(minute) as u64, 0.0);
            time_left(&series, |it| it.bytes_used, used(minute) as f32, 10_000.0)
                .map(|left| left.as_mins())
        };
        (0..=minutes).map(at).collect()
    }

    #[track_caller]
    fn assert_about(forecast: Option<i64>, minutes: i64) {
        assert!(
            forecast.is_some_and(|it| (it - minutes).abs() <= minutes / 5),
            "{forecast:?} is not about {minutes}"
        );
    }

    #[test]
    fn steady_growth_is_forecast_after_half_an_hour() {
        let steady = forecasts(100, |minute| 1_000 + 30 * minute);
        assert_eq!(steady.iter().position(Option::is_some), Some(30));
        assert_about(steady[100], 200);
        assert_about(forecasts(2_000, |minute| minute)[2_000], 8_000);
        assert_eq!(
            forecasts(100, |minute| minute)[100],
            None,
            "too far to tell from so little"
        );
    }

    #[test]
    fn a_sawtooth_forecasts_nothing_once_it_has_fallen() {
        for period in [7, 25, 90, 600, 1_440] {
            let teeth = forecasts(3 * period.max(500), |minute| {
                2_000 + 6_000 * (minute % period) / period
            });
            assert_eq!(
                teeth[period as usize..].iter().flatten().next(),
                None,
                "{period}"
            );
        }
    }

    #[test]
    fn a_sawtooth_that_rises_is_forecast_by_its_peaks() {
        let rising = forecasts(1_790, |minute| 1_000 + 2 * minute + 15 * (minute % 120));
        assert_about(rising[1_790], 1_900);
        assert!(rising[240..].iter().flatten().all(|left| *left > 1_440));
    }

    #[test]
    fn a_burst_forecasts_nothing_and_does_not_hasten_a_forecast() {
        for lasts in [1, 5, 15] {
            let burst = forecasts(900, |minute| {
                1_000 + 7_000 * (minute - 500).clamp(0, lasts) / lasts
            });
            assert_eq!(burst.iter().flatten().next(), None, "{lasts}");
        }
        assert_about(
            forecasts(510, |minute| minute + if minute > 500 { 5_000 } else { 0 })[510],
            4_490,
        );
    }

    #[test]
    fn a_forecast_ends_with_the_growth_and_comes_again_after_a_disk_ran_out() {
        let stopped = forecasts(200, |minute| 50 * minute.min(100));
        assert!(stopped[100].is_some() && stopped[125..].iter().all(Option::is_none));
        let cleared = forecasts(101, |minute| if minute > 100 { 500 } else { 50 * minute });
        assert_eq!(cleared[101], None);
        assert_about(forecasts(300, |minute| 50 * (minute % 200))[300], 100);
    }
}
