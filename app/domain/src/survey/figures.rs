//! What changes too often to be in a report. A view adds it.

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

/// What each probe that reports last measured. A writer in doubt can be on a disk that no volume names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostWrites(pub(super) Arc<BTreeMap<NodeId, Arc<[IoReading]>>>);

impl Figures {
    /// Whether no figure has moved by enough to be worth drawing a page again for.
    pub fn look_like(&self, other: &Self) -> bool {
        let space = |it: &Arc<Usage>| {
            let permille = (1_000.0 * it.bytes_share()) as u16;
            (
                permille,
                it.inodes_percent as u8,
                it.full_at.is_some(),
                it.source,
            )
        };
        // In steps of about a fifth.
        let step = |value: f64| (4.0 * value.log2()) as i32;
        let work = |it: &Arc<Io>| (step(it.bytes_per_second()), it.latency_seconds.map(step));
        let writing = |readings: &Arc<[IoReading]>| {
            readings.iter().map(|it| it.is_writing).collect::<Vec<_>>()
        };
        are_alike(&self.usage, &other.usage, space)
            && are_alike(&self.io, &other.io, work)
            && are_alike(&self.host_writes.0, &other.host_writes.0, writing)
    }
}

impl HostWrites {
    /// Whether the node is writing to the volume's disk now, if its kernel can tell.
    pub fn is_writing(&self, node: &NodeId, volume: &Key) -> Option<bool> {
        let staged = String::from(volume.clone());
        let is_its =
            |it: &&IoReading| !it.is_shared && (it.volume == volume.id || *it.volume == *staged);
        self.0
            .get(node)?
            .iter()
            .filter(is_its)
            .filter_map(|it| it.is_writing)
            .max()
    }
}

fn are_alike<K: PartialEq, V, S: PartialEq>(
    a: &BTreeMap<K, V>,
    b: &BTreeMap<K, V>,
    shown: impl Fn(&V) -> S,
) -> bool {
    a.keys().eq(b.keys()) && a.values().map(&shown).eq(b.values().map(&shown))
}
