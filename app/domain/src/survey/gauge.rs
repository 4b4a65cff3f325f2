//! One volume's figures.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::forecast;
use super::series::Series;
use crate::facts::{Meter, Reading, Resource, Usage, VolumeSpec};
use crate::names::NodeId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    /// Another disk under the same ID has another past.
    pub(super) external_id: String,
    /// The volume's, when it was measured.
    pub(super) capacity: i64,
    pub(super) node: NodeId,
    pub(super) meter: Meter,
    pub measured_at: Timestamp,
    pub(super) reading: Reading,
    pub(super) runs_out: Option<(Resource, Timestamp)>,
    pub series: Series,
}

impl Gauge {
    /// It takes the earlier one's series.
    pub(super) fn after(
        earlier: Option<&mut Self>,
        spec: &VolumeSpec,
        node: &NodeId,
        meter: Meter,
        at: Timestamp,
        reading: &Reading,
    ) -> Self {
        let earlier = earlier.filter(|it| it.external_id == spec.external_id);
        // A forecast is made once a minute, and at once when the disk was cleared out or grown.
        let is_alike = |it: &Reading| {
            it.bytes_used
                .abs_diff(reading.bytes_used)
                .max(it.bytes_total.abs_diff(reading.bytes_total))
                < it.bytes_total / 100
        };
        let standing = earlier
            .as_ref()
            .filter(|it| is_alike(&it.reading))
            .map(|it| it.runs_out);
        let mut series = earlier
            .map(|it| std::mem::take(&mut it.series))
            .unwrap_or_default();
        let is_new_sample = series.add(at, reading.bytes_used, reading.inodes_share);
        let runs_out = standing.filter(|_| !is_new_sample).unwrap_or_else(|| {
            let space = forecast::time_left(
                &series,
                |it| it.1,
                reading.bytes_used as f32,
                reading.bytes_total as f32,
            );
            let inodes = forecast::time_left(&series, |it| it.2, reading.inodes_share, 1.0);
            let both = [(Resource::Space, space), (Resource::Inodes, inodes)].into_iter();
            both.filter_map(|(of, left)| Some((of, at.checked_add(left?).ok()?)))
                .min_by_key(|(_, at)| *at)
        });
        let (external_id, capacity) = (spec.external_id.clone(), spec.capacity);
        Self {
            node: node.clone(),
            measured_at: at,
            reading: reading.clone(),
            external_id,
            capacity,
            meter,
            runs_out,
            series,
        }
    }

    pub(super) fn share(&self, of: Resource) -> f32 {
        match of {
            Resource::Space => self.reading.bytes_used as f32 / self.reading.bytes_total as f32,
            Resource::Inodes => self.reading.inodes_share,
        }
    }

    /// Hosts number a network file system differently, so there equal figures from one server have to do.
    pub(super) fn is_same_file_system_as(&self, other: &Self) -> bool {
        let (own, its) = (&self.reading, &other.reading);
        let size = |it: &Reading| (it.bytes_total >> 20, it.inodes.map(|(_, total)| total));
        let is_same_export = own.server.is_some()
            && (&own.server, size(own)) == (&its.server, size(its))
            && own.bytes_used.abs_diff(its.bytes_used) <= own.bytes_total / 200;
        // A device's name goes to the next disk that is attached.
        let is_same_device = own.is_shared
            && its.is_shared
            && (&self.node, &own.device, size(own)) == (&other.node, &its.device, size(its));
        is_same_export || is_same_device
    }

    pub fn usage(&self) -> Usage {
        let Reading {
            bytes_used,
            bytes_total,
            inodes,
            inodes_share,
            is_shared,
            ..
        } = self.reading;
        Usage {
            inodes_used: inodes.map(|(used, _)| used),
            inodes_total: inodes.map(|(_, total)| total),
            inodes_percent: (inodes_share * 1_000.0).round() / 10.0,
            full_at: self.runs_out.map(|(_, at)| at),
            has_a_past: forecast::has_enough(&self.series),
            shared: is_shared,
            source: self.meter,
            measured_at: self.measured_at,
            bytes_used,
            bytes_total,
        }
    }
}
