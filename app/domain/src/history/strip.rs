//! An object's health over a period, in equal steps.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Condition, Span, watched};
use crate::Health;

#[derive(Debug, PartialEq)]
pub struct Strip {
    /// Oldest first. A step shows any trouble in it, and is healthy only if all of it was watched.
    pub steps: Vec<Health>,
    /// How long each health lasted in all.
    pub totals: BTreeMap<Health, SignedDuration>,
}

impl Strip {
    /// `spans` are those that concern one object.
    pub fn of(spans: &[Span], now: Timestamp, period: SignedDuration, steps: usize) -> Self {
        let (end, step) = (now.as_millisecond(), (period.as_millis() as i64 / steps as i64).max(1));
        let start = end - step * steps as i64;
        let watched = watched(spans);
        let mut seen = vec![BTreeMap::<Health, i64>::new(); steps];
        for span in spans {
            let Condition::Health { health, .. } = span.condition else { continue };
            for (since, until) in &watched {
                let from = span.since.max(*since).as_millisecond().max(start);
                let to = span.until.unwrap_or(now).min(*until).as_millisecond().min(end);
                for number in ((from - start) / step..=(to - 1 - start) / step).filter(|_| from < to) {
                    let overlap = to.min(start + (number + 1) * step) - from.max(start + number * step);
                    *seen[number as usize].entry(health).or_default() += overlap;
                }
            }
        }
        let mut totals = BTreeMap::new();
        for lasted in &mut seen {
            let unwatched = step - lasted.values().sum::<i64>();
            if unwatched > 0 {
                *lasted.entry(Health::Unknown).or_default() += unwatched;
            }
            for (health, milliseconds) in lasted {
                *totals.entry(*health).or_default() += SignedDuration::from_millis(*milliseconds);
            }
        }
        let telling = [Health::Down, Health::Degraded, Health::Unknown, Health::Healthy];
        let worst = |lasted: &BTreeMap<Health, i64>| telling.into_iter().find(|health| lasted.contains_key(health));
        Self { steps: seen.iter().map(|lasted| worst(lasted).unwrap_or(Health::Stopped)).collect(), totals }
    }
}
