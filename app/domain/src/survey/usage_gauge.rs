//! The use of space and inodes of one CSI volume, or of one file system under host volumes:
//! the last reading, the readings before it, and a forecast.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::forecast;
use super::sizes::Sizes;
use super::usage_series::{Point, UsageSeries};
use crate::facts::{Meter, Reading, Resource, Usage, VolumeSpec};
use crate::names::{Key, NodeId};

/// With the node's ID, this stands in for the namespace in the key of a file system's gauge. Nomad
/// allows no colon in a real one.
pub(super) const FILE_SYSTEM_PREFIX: &str = ":on:";
/// A reading that is older than this raises no finding, and tells nothing of growth.
pub(super) const READING_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UsageGauge {
    /// The disk that was measured. If the volume's ID comes to name another disk, the series starts
    /// again.
    pub(super) external_id: String,
    #[serde(default)]
    pub(super) sizes: Sizes,
    pub(super) node: NodeId,
    pub(super) meter: Meter,
    pub measured_at: Timestamp,
    pub(super) reading: Reading,
    /// What will run out first, and when.
    pub(super) runs_out: Option<(Resource, Timestamp)>,
    pub series: UsageSeries,
    /// The host volumes that lie on it, by their disk keys. A CSI volume's gauge has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) host_volumes: Vec<Key>,
}

impl UsageGauge {
    /// The gauge after a new reading. It takes the series out of `earlier`, to spare a copy.
    pub(super) fn after(
        earlier: Option<&mut Self>,
        spec: &VolumeSpec,
        size_at_provider: Option<u64>,
        node: &NodeId,
        meter: Meter,
        at: Timestamp,
        reading: &Reading,
    ) -> Self {
        let mut gauge = Self {
            external_id: spec.external_id.clone(),
            sizes: Sizes::default(),
            node: node.clone(),
            meter,
            measured_at: at,
            reading: reading.clone(),
            runs_out: None,
            series: UsageSeries::default(),
            host_volumes: Vec::new(),
        };
        let mut has_jumped = true;
        if let Some(earlier) = earlier
            && earlier.external_id == spec.external_id
        {
            gauge.series = std::mem::take(&mut earlier.series);
            gauge.sizes = std::mem::take(&mut earlier.sizes);
            gauge.runs_out = earlier.runs_out;
            has_jumped = differ_by_a_percent(&earlier.reading, reading);
        }
        gauge.sizes.add(at, reading, spec.size(), size_at_provider);
        let is_new_minute = gauge
            .series
            .add(at, reading.bytes_used, reading.inodes_share);
        // A forecast is made once a minute, and at once when the disk was cleared out or grown.
        if is_new_minute || has_jumped {
            gauge.runs_out = gauge.first_to_run_out();
        }
        gauge
    }

    fn first_to_run_out(&self) -> Option<(Resource, Timestamp)> {
        let Reading {
            bytes_used,
            bytes_total,
            inodes_share,
            ..
        } = self.reading;
        let space = forecast::time_left(
            &self.series,
            |it| it.bytes_used,
            bytes_used as f32,
            bytes_total as f32,
        );
        let inodes = forecast::time_left(&self.series, |it| it.inodes_share, inodes_share, 1.0);
        [(Resource::Space, space), (Resource::Inodes, inodes)]
            .into_iter()
            .filter_map(|(resource, left)| {
                Some((resource, self.measured_at.checked_add(left?).ok()?))
            })
            .min_by_key(|(_, full_at)| *full_at)
    }

    /// The volumes that its figures are of. `key` is the gauge's own.
    pub(super) fn volumes<'a>(&'a self, key: &'a Key) -> &'a [Key] {
        if key.namespace.starts_with(FILE_SYSTEM_PREFIX) {
            &self.host_volumes
        } else {
            std::slice::from_ref(key)
        }
    }

    /// Gauges can be of one file system only if they agree in this.
    pub(super) fn origin(&self) -> (Option<&NodeId>, &str) {
        match &self.reading.server {
            Some(server) => (None, server),
            None => (Some(&self.node), &self.reading.device),
        }
    }

    /// How much of the resource is used, from 0 to 1.
    pub(super) fn share(&self, of: Resource) -> f32 {
        match of {
            Resource::Space => self.reading.bytes_used as f32 / self.reading.bytes_total as f32,
            Resource::Inodes => self.reading.inodes_share,
        }
    }

    /// Whether both volumes are on one file system. Each host gives a network file system a device
    /// number of its own, so those are matched by their server and their figures.
    pub(super) fn is_same_file_system_as(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.reading, &other.reading);
        let size = |it: &Reading| (it.bytes_total >> 20, it.inodes.map(|(_, total)| total));
        let is_same_export = ours.server.is_some()
            && (&ours.server, size(ours)) == (&theirs.server, size(theirs))
            && have_same_use(ours, theirs);
        // A device's name passes to the next disk that is attached, so the size must match too.
        let is_same_device = ours.is_shared
            && theirs.is_shared
            && (&self.node, &ours.device, size(ours))
                == (&other.node, &theirs.device, size(theirs));
        is_same_export || is_same_device
    }

    /// Its use over time, oldest first.
    pub fn points(&self) -> Vec<Point> {
        self.series
            .points(|at| self.sizes.former_at(at).unwrap_or(self.reading.bytes_total))
    }

    /// Only the survey knows `is_filling` and `file_system`, and fills them in.
    pub fn usage(&self, now: Timestamp) -> Usage {
        let Reading {
            bytes_used,
            bytes_total,
            inodes,
            inodes_share,
            is_shared,
            ..
        } = self.reading;
        let mut usage = Usage {
            inodes_used: inodes.map(|(used, _)| used),
            inodes_total: inodes.map(|(_, total)| total),
            inodes_percent: (inodes_share * 1_000.0).round() / 10.0,
            full_at: None,
            has_enough_history: false,
            growth_bytes_per_day: None,
            is_filling: false,
            file_system: 0,
            shared: is_shared,
            source: self.meter,
            measured_at: self.measured_at,
            bytes_used,
            bytes_total,
        };
        // A trend says nothing of a disk that nobody has measured since.
        if now.duration_since(self.measured_at) <= READING_LIFETIME {
            usage.full_at = self.runs_out.map(|(_, at)| at);
            usage.has_enough_history = forecast::has_enough(&self.series);
            usage.growth_bytes_per_day = forecast::growth_per_day(&self.series);
        }
        usage
    }
}

pub(super) fn have_same_use(one: &Reading, other: &Reading) -> bool {
    one.bytes_used.abs_diff(other.bytes_used) <= one.bytes_total / 200
}

fn differ_by_a_percent(old: &Reading, new: &Reading) -> bool {
    let used = old.bytes_used.abs_diff(new.bytes_used);
    let total = old.bytes_total.abs_diff(new.bytes_total);
    used.max(total) >= old.bytes_total / 100
}
