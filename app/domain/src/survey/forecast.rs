//! When a disk will be full. Only new highs count as growth, and only when they keep coming: a sawtooth sets none,
//! and a burst sets them once.

use jiff::SignedDuration;

use super::series::{Sample, Series};

/// The lengths, in minutes, of the steps of a window.
const STEP_LENGTHS: [u32; 5] = [5, 20, 60, 240, 1_440];
const STEPS: u32 = 6;
/// A forecast reaches this many windows ahead, and a year at most.
const REACH: f32 = 24.0;
const YEAR: f32 = 365.0 * 1_440.0;
/// How far back a high counts. It covers a weekly clean-up.
const MEMORY: u32 = 8 * 1_440;
/// A disk that got this full and was cleared out by hand is no sawtooth.
const RAN_OUT: f32 = 0.97;

/// Whether it covers the shortest window.
pub(super) fn has_enough(series: &Series) -> bool {
    series
        .0
        .first()
        .zip(series.0.last())
        .is_some_and(|(first, last)| last.0 - first.0 >= STEPS * STEP_LENGTHS[0])
}

/// How long it takes from `used` to `total`, by the window that says soonest.
pub(super) fn time_left(
    series: &Series,
    value: fn(&Sample) -> f32,
    used: f32,
    total: f32,
) -> Option<SignedDuration> {
    let now = series.0.last()?.0;
    let is_past = |pair: &[Sample]| {
        now.saturating_sub(pair[0].0) > MEMORY
            || value(&pair[0]) >= RAN_OUT * total && value(&pair[1]) < RAN_OUT * total
    };
    let samples = &series.0[series
        .0
        .windows(2)
        .rposition(is_past)
        .map_or(0, |at| at + 1)..];
    let high_by = |minute: u32| {
        samples
            .iter()
            .take_while(|it| it.0 <= minute)
            .map(value)
            .reduce(f32::max)
    };
    let by_window = STEP_LENGTHS.into_iter().filter_map(|length| {
        let highs = (0..=STEPS)
            .rev()
            .map(|step| high_by(now.checked_sub(step * length)?))
            .collect::<Option<Vec<_>>>()?;
        let mut rises: Vec<_> = highs.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let still_grows = rises.last() > Some(&0.0) && used > highs[0];
        rises.sort_by(f32::total_cmp);
        // One step may rest. The median is the rate, which a burst on top of steady growth does not move.
        let minutes = (total - used) / rises[(rises.len() - 1) / 2] * length as f32;
        (still_grows && rises[1] > 0.0 && minutes <= YEAR.min(REACH * (STEPS * length) as f32))
            .then_some(minutes)
    });
    by_window
        .reduce(f32::min)
        .map(|minutes| SignedDuration::from_secs((minutes * 60.0) as i64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    /// The forecast at each minute, for a disk of 10,000 whose use is that function of the minute.
    fn forecasts(minutes: i64, used: impl Fn(i64) -> i64) -> Vec<Option<i64>> {
        let mut series = Series::default();
        let at = |minute: i64| {
            series.add(ago((minutes - minute) * 60), used(minute) as u64, 0.0);
            time_left(&series, |it| it.1, used(minute) as f32, 10_000.0).map(|left| left.as_mins())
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
