//! Decides which volumes are filling up: those that are past a threshold of use, or will be full
//! soon.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::usage_gauge::{READING_LIFETIME, UsageGauge};
use crate::code::Severity;
use crate::facts::{Facts, Filling, Limit, Resource};
use crate::names::Key;
use crate::table::HashMap;

/// A volume that is past a threshold stays so until it is this many percentage points below it, so
/// that its finding does not flap.
const SLACK_POINTS: f32 = 1.0;
/// Likewise, until its forecast is this many times as long as the threshold's.
const SLACK_TIME: f32 = 1.5;
/// A forecast is ignored once its figures have stopped coming for this long.
const FORECAST_LIFETIME: SignedDuration = SignedDuration::from_mins(30);

/// For each severity, the percentage of use that raises it, and how soon a volume must be full to
/// raise it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
    /// The worst threshold that the gauge is past. `before` is the outcome of the last evaluation.
    fn worst_exceeded(
        &self,
        gauge: &UsageGauge,
        before: Option<&Filling>,
        now: Timestamp,
    ) -> Option<(Severity, Resource, Limit)> {
        for (severity, (percent, within)) in [
            (Severity::Critical, self.critical),
            (Severity::Warning, self.warning),
        ] {
            // `Severity` sorts worst first.
            let was_past = before.is_some_and(|it| it.severity <= severity);
            let (slack_points, slack_time) = if was_past {
                (SLACK_POINTS, SLACK_TIME)
            } else {
                (0.0, 1.0)
            };
            for resource in [Resource::Space, Resource::Inodes] {
                if gauge.share(resource) >= (f32::from(percent) - slack_points) / 100.0 {
                    return Some((severity, resource, Limit::Percent(percent)));
                }
            }
            if let Some((resource, left)) = time_left(gauge, now)
                && left.as_secs_f32() < within.as_secs_f32() * slack_time
            {
                return Some((severity, resource, Limit::FullWithin(within)));
            }
        }
        None
    }
}

/// What runs out first, and how long after the last reading.
fn time_left(gauge: &UsageGauge, now: Timestamp) -> Option<(Resource, SignedDuration)> {
    let (resource, full_at) = gauge.runs_out?;
    if now.duration_since(gauge.measured_at) > FORECAST_LIFETIME {
        return None;
    }
    Some((resource, full_at.duration_since(gauge.measured_at)))
}

/// The gauges that are past a threshold. `before` is the result of the last call.
pub(super) fn filling_gauges(
    gauges: &BTreeMap<Key, UsageGauge>,
    thresholds: &Thresholds,
    before: &BTreeMap<Key, Filling>,
    facts: &Facts,
    now: Timestamp,
) -> BTreeMap<Key, Filling> {
    let mut filling = BTreeMap::new();
    // The first filling gauge of each file system, by where the file system is.
    let mut by_origin = HashMap::<_, Vec<(&Key, &UsageGauge)>>::default();
    for (key, gauge) in gauges {
        let Some((severity, of, limit)) = thresholds.worst_exceeded(gauge, before.get(key), now)
        else {
            continue;
        };
        if !still_applies(key, gauge, facts, now) {
            continue;
        }
        let file_systems = by_origin.entry(gauge.origin()).or_default();
        let first = match file_systems
            .iter()
            .find(|(_, other)| gauge.is_same_file_system_as(other))
        {
            Some((first, _)) => *first,
            None => {
                file_systems.push((key, gauge));
                key
            }
        };
        filling.insert(
            key.clone(),
            Filling {
                severity,
                of,
                limit,
                is_shared: gauge.reading.is_shared,
                first: first.clone(),
            },
        );
    }
    filling
}

/// A reading counts for a day, even after an unmount or a grow, because a full disk crashes its
/// consumer and a grow can miss the file system. A volume that is only read cannot fill.
fn still_applies(key: &Key, gauge: &UsageGauge, facts: &Facts, now: Timestamp) -> bool {
    if now.duration_since(gauge.measured_at) > READING_LIFETIME {
        return false;
    }
    match facts.volumes.get(key) {
        Some(volume) => volume.spec.allows_writing(),
        // The gauge is of a file system under host volumes, if it lists any.
        None => !gauge.host_volumes.is_empty(),
    }
}
