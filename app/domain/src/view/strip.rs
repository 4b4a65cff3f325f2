//! An object's health over a period, in equal steps.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::health::Health;
use crate::history::{Condition, Span, watched};

/// The first of these that a step has is the one that it shows.
const TELLING: [Health; 5] = [
    Health::Down,
    Health::Degraded,
    Health::Unknown,
    Health::Healthy,
    Health::Stopped,
];

#[derive(Debug, PartialEq)]
pub struct Strip {
    /// Oldest first. A step shows any trouble in it, and is healthy only if all of it was watched.
    pub steps: Vec<Health>,
    /// How long each health lasted in all.
    pub totals: BTreeMap<Health, SignedDuration>,
}

impl Strip {
    /// How long the object of these spans has been known, and at least a minute.
    pub fn known_for(spans: &[Span], now: Timestamp) -> SignedDuration {
        let first = spans
            .iter()
            .filter(|it| matches!(it.condition, Condition::Health { .. }))
            .map(|it| it.since)
            .min();
        now.duration_since(first.unwrap_or(now))
            .max(SignedDuration::from_mins(1))
    }

    /// `spans` are those that concern one object.
    pub fn of(spans: &[Span], now: Timestamp, period: SignedDuration, steps: usize) -> Self {
        let (end, step) = (
            now.as_millisecond(),
            (period.as_millis() as i64 / steps as i64).max(1),
        );
        let start = end - step * steps as i64;
        let watched = watched(spans);
        // By step and health, the milliseconds.
        let mut seen = vec![[0; TELLING.len()]; steps];
        for span in spans {
            let Condition::Health { health, .. } = span.condition else {
                continue;
            };
            let which = TELLING
                .iter()
                .position(|it| *it == health)
                .expect("it has every health");
            let ongoing = &watched[watched
                .partition_point(|(since, _)| *since <= span.since)
                .saturating_sub(1)..];
            for (since, until) in ongoing
                .iter()
                .take_while(|(since, _)| *since < span.until.unwrap_or(now))
            {
                let from = span.since.max(*since).as_millisecond().max(start);
                let to = span
                    .until
                    .unwrap_or(now)
                    .min(*until)
                    .as_millisecond()
                    .min(end);
                for number in
                    ((from - start) / step..=(to - 1 - start) / step).filter(|_| from < to)
                {
                    let overlap =
                        to.min(start + (number + 1) * step) - from.max(start + number * step);
                    seen[number as usize][which] += overlap;
                }
            }
        }
        let (mut shown, mut totals) = (Vec::new(), BTreeMap::new());
        for lasted in seen {
            let unwatched = (step - lasted.iter().sum::<i64>()).max(0);
            let all = TELLING.into_iter().zip(lasted).map(|(health, it)| {
                (
                    health,
                    it + if health == Health::Unknown {
                        unwatched
                    } else {
                        0
                    },
                )
            });
            let present = all.filter(|(_, milliseconds)| *milliseconds > 0);
            shown.extend(present.clone().next().map(|(health, _)| health));
            present.for_each(|(health, milliseconds)| {
                *totals.entry(health).or_default() += SignedDuration::from_millis(milliseconds)
            });
        }
        Self {
            steps: shown,
            totals,
        }
    }
}
