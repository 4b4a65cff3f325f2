//! An object's health over a period, in steps of equal length, as on a status page.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use crate::health::Health;
use crate::history::{Condition, Span, watched};

/// A step in which the object had several healths shows the first of them in this order.
const PRIORITY: [Health; 5] = [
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

    /// `spans` are those that concern one object. The period ends at `now`.
    pub fn of(spans: &[Span], now: Timestamp, period: SignedDuration, steps: usize) -> Self {
        let mut histogram = Histogram::new(now, period, steps);
        let watched = watched(spans);
        for span in spans {
            let Condition::Health { health, .. } = span.condition else {
                continue;
            };
            // A health counts only for the time in which csiwatch was watching.
            let span_end = span.until.unwrap_or(now);
            let later = watched.partition_point(|(since, _)| *since <= span.since);
            for (since, until) in &watched[later.saturating_sub(1)..] {
                if *since >= span_end {
                    break;
                }
                histogram.add(health, span.since.max(*since)..span_end.min(*until));
            }
        }
        histogram.into_strip()
    }
}

/// How long each health lasted in each step. All times are in milliseconds.
struct Histogram {
    start: i64,
    end: i64,
    step_length: i64,
    /// For each step, the durations in the order of [`PRIORITY`].
    steps: Vec<[i64; PRIORITY.len()]>,
}

impl Histogram {
    fn new(now: Timestamp, period: SignedDuration, steps: usize) -> Self {
        let end = now.as_millisecond();
        let step_length = (period.as_millis() as i64 / steps as i64).max(1);
        Self {
            start: end - step_length * steps as i64,
            end,
            step_length,
            steps: vec![[0; PRIORITY.len()]; steps],
        }
    }

    fn add(&mut self, health: Health, time: Range<Timestamp>) {
        let mut from = time.start.as_millisecond().max(self.start);
        let to = time.end.as_millisecond().min(self.end);
        while from < to {
            let step = (from - self.start) / self.step_length;
            let step_end = self.start + (step + 1) * self.step_length;
            self.steps[step as usize][priority(health)] += to.min(step_end) - from;
            from = step_end;
        }
    }

    fn into_strip(self) -> Strip {
        let mut steps = Vec::new();
        let mut totals = BTreeMap::new();
        for mut durations in self.steps {
            let unwatched = (self.step_length - durations.iter().sum::<i64>()).max(0);
            durations[priority(Health::Unknown)] += unwatched;
            if let Some(first) = durations.iter().position(|millis| *millis > 0) {
                steps.push(PRIORITY[first]);
            }
            for (health, millis) in PRIORITY.into_iter().zip(durations) {
                if millis > 0 {
                    *totals.entry(health).or_default() += SignedDuration::from_millis(millis);
                }
            }
        }
        Strip { steps, totals }
    }
}

fn priority(health: Health) -> usize {
    PRIORITY
        .iter()
        .position(|it| *it == health)
        .expect("PRIORITY lists every health")
}
