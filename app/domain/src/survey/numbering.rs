//! Works out which gauges measure one file system, so that sums count it once.

use jiff::SignedDuration;

use super::usage_gauge::{UsageGauge, have_same_use};
use crate::table::HashMap;

/// Readings that are no further apart than this show one file system with about the same use.
const SAME_MOMENT: SignedDuration = SignedDuration::from_secs(1);

/// Gives each gauge a number, which is the same for those that measure one file system.
pub(super) fn number_file_systems(gauges: &[&UsageGauge]) -> Vec<usize> {
    let mut numbers = number_by_present_size(gauges);
    follow_resizes(gauges, &mut numbers);
    numbers
}

fn number_by_present_size(gauges: &[&UsageGauge]) -> Vec<usize> {
    let mut firsts = HashMap::<_, Vec<(usize, &UsageGauge)>>::default();
    let mut numbers = Vec::new();
    for (position, &gauge) in gauges.iter().enumerate() {
        let size = gauge.reading.bytes_total >> 20;
        let alike = firsts.entry((gauge.origin(), size)).or_default();
        let first = alike.iter().find(|(_, other)| {
            if !gauge.reading.is_shared || !other.reading.is_shared {
                return gauge.is_same_file_system_as(other);
            }
            // Only their use tells folders with equal quotas apart. A folder that is no longer
            // mounted keeps its old figures, so use counts only if both were just measured.
            let apart = gauge.measured_at.duration_since(other.measured_at).abs();
            apart > SAME_MOMENT || have_same_use(&gauge.reading, &other.reading)
        });
        match first {
            Some((number, _)) => numbers.push(*number),
            None => {
                numbers.push(position);
                alike.push((position, gauge));
            }
        }
    }
    numbers
}

/// A folder that was last measured before its file system was resized still has the old size. It
/// takes the number of a folder that had that size at the time, and has been measured since.
fn follow_resizes(gauges: &[&UsageGauge], numbers: &mut [usize]) {
    let mut resizes = HashMap::default();
    for (gauge, &number) in gauges.iter().zip(numbers.iter()) {
        if !gauge.reading.is_shared {
            continue;
        }
        for &(until, bytes) in gauge.sizes.former() {
            // The folder that was measured last has seen every later resize, too.
            let resize = (gauge.measured_at, until, number);
            let latest = resizes
                .entry((gauge.origin(), bytes >> 20))
                .or_insert(resize);
            *latest = resize.max(*latest);
        }
    }
    for (gauge, number) in gauges.iter().zip(numbers) {
        let size = gauge.reading.bytes_total >> 20;
        if gauge.reading.is_shared
            && let Some(&(_, until, of_resized)) = resizes.get(&(gauge.origin(), size))
            && gauge.measured_at < until
        {
            *number = of_resized;
        }
    }
}
