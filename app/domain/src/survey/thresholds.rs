use jiff::{SignedDuration, Timestamp};

use super::gauge::Gauge;
use crate::code::Severity;
use crate::facts::{Filling, Limit, Resource};

/// A volume that is past a threshold stays so until it is this far short of it, so that a finding does not flap.
const SLACK_POINTS: f32 = 1.0;
const SLACK_TIME: f32 = 1.5;
const FORECAST_LIFETIME: SignedDuration = SignedDuration::from_mins(30);

/// For each severity, the percentage used, and how soon it will be full.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thresholds {
    pub warning: (u8, SignedDuration),
    pub critical: (u8, SignedDuration),
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            warning: (85, SignedDuration::from_hours(24)),
            critical: (97, SignedDuration::from_hours(1)),
        }
    }
}

impl Thresholds {
    /// The worst that the gauge is past. `before` is what it was past at the last look.
    pub(super) fn passed(
        &self,
        gauge: &Gauge,
        before: Option<&Filling>,
        now: Timestamp,
    ) -> Option<(Severity, Resource, Limit)> {
        // A forecast from figures that have stopped coming says nothing.
        let is_current = now.duration_since(gauge.measured_at) <= FORECAST_LIFETIME;
        let left = gauge
            .runs_out
            .filter(|(_, at)| is_current && *at >= now)
            .map(|(of, at)| (of, at.duration_since(gauge.measured_at)));
        [
            (Severity::Critical, self.critical),
            (Severity::Warning, self.warning),
        ]
        .into_iter()
        .find_map(|(severity, (percent, within))| {
            let was_past = before.is_some_and(|it| it.severity <= severity);
            let (points, times) = if was_past {
                (SLACK_POINTS, SLACK_TIME)
            } else {
                (0.0, 1.0)
            };
            let is_full = |of: &Resource| gauge.share(*of) >= (f32::from(percent) - points) / 100.0;
            let by_use = [Resource::Space, Resource::Inodes]
                .into_iter()
                .find(is_full)
                .map(|of| (of, Limit::Percent(percent)));
            let by_time =
                left.filter(|(_, left)| left.as_secs_f32() < within.as_secs_f32() * times);
            by_use
                .or(by_time.map(|(of, _)| (of, Limit::FullWithin(within))))
                .map(|(of, limit)| (severity, of, limit))
        })
    }
}
