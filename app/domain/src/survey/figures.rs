//! The measurements that change too often to be in a report. A view adds them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::facts::{Io, IoReading, Usage};
use crate::names::{Key, NodeId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    pub usage: BTreeMap<Key, Arc<Usage>>,
    pub io: BTreeMap<Key, Arc<Io>>,
    pub heard_at: BTreeMap<NodeId, Timestamp>,
    pub host_writes: HostWrites,
}

/// The latest I/O readings of each probe that is reporting. They are kept by node, because a writer
/// in doubt can be on a disk that no volume names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostWrites(pub(super) Arc<BTreeMap<NodeId, Arc<[IoReading]>>>);

impl Figures {
    /// Whether no figure has moved by enough to be worth drawing a page again.
    pub fn look_like(&self, other: &Self) -> bool {
        are_alike(&self.usage, &other.usage, usage_looks_alike)
            && are_alike(&self.io, &other.io, io_looks_alike)
            && are_alike(
                &self.host_writes.0,
                &other.host_writes.0,
                same_disks_are_written,
            )
    }
}

impl HostWrites {
    /// Whether the node is writing to the volume's disk now. `None` if its kernel cannot tell.
    pub fn is_writing(&self, node: &NodeId, volume: &Key) -> Option<bool> {
        // The path of a staging mount can have the namespace before the volume's ID.
        let with_namespace = String::from(volume.clone());
        self.0
            .get(node)?
            .iter()
            .filter(|it| !it.is_shared && (it.volume == volume.id || *it.volume == *with_namespace))
            .filter_map(|it| it.is_writing)
            .max()
    }
}

fn are_alike<K: PartialEq, V: ?Sized>(
    a: &BTreeMap<K, Arc<V>>,
    b: &BTreeMap<K, Arc<V>>,
    is_alike: fn(&V, &V) -> bool,
) -> bool {
    a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_alike(a, b))
}

fn usage_looks_alike(a: &Usage, b: &Usage) -> bool {
    let permille = |usage: &Usage| (1_000.0 * usage.bytes_share()) as u16;
    permille(a) == permille(b)
        && a.inodes_percent as u8 == b.inodes_percent as u8
        && a.full_at.is_some() == b.full_at.is_some()
        && a.source == b.source
        && a.is_filling == b.is_filling
        && a.growth_bytes_per_day.is_some() == b.growth_bytes_per_day.is_some()
}

fn io_looks_alike(a: &Io, b: &Io) -> bool {
    // Each step is about a fifth larger than the one before.
    let step = |value: f64| (4.0 * value.log2()) as i32;
    step(a.bytes_per_second()) == step(b.bytes_per_second())
        && a.latency_seconds.map(step) == b.latency_seconds.map(step)
}

fn same_disks_are_written(a: &[IoReading], b: &[IoReading]) -> bool {
    a.iter()
        .map(|it| it.is_writing)
        .eq(b.iter().map(|it| it.is_writing))
}
