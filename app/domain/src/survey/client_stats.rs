//! Reads usage from the disk statistics of Nomad's clients, for nodes without a probe, and decides
//! which client to ask next.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::measurements::Survey;
use crate::facts::{MountPath, Reading};
use crate::names::{Name, NodeId};
use crate::state::{NodeReport, State};
use crate::table::HashMap;

/// How often a client is asked. With many nodes each waits longer, in the same proportions.
const INTERVAL: SignedDuration = SignedDuration::from_secs(15);
const INTERVAL_WHEN_FULL: SignedDuration = SignedDuration::from_secs(4);
const INTERVAL_WHEN_SILENT: SignedDuration = SignedDuration::from_secs(120);
const FULL_PERCENT: u8 = 75;

/// One mount of a block device, as a client reports it.
#[derive(Clone, Debug, Default)]
pub struct DiskStatistics {
    pub device: Name,
    pub path: String,
    pub used: u64,
    pub available: u64,
    pub inodes_percent: f32,
}

/// A reading for each file system that is mounted as an allocation's volume.
pub fn readings_of(disks: &[DiskStatistics]) -> Vec<Reading> {
    let mounts: Vec<_> = disks
        .iter()
        .map(|disk| (disk, MountPath::parse(&disk.path)))
        .collect();
    let mut readings = Vec::new();
    for (disk, path) in &mounts {
        let Some(MountPath {
            allocation: Some(allocation),
            volume,
            is_block_device: false,
            ..
        }) = path
        else {
            continue;
        };
        let Some(bytes_total @ 1..) = disk.used.checked_add(disk.available) else {
            continue;
        };
        let is_shared = mounts.iter().any(|(other, path)| {
            other.device == disk.device && is_something_else(path.as_ref(), volume)
        });
        readings.push(Reading {
            allocation: allocation.clone(),
            volume: volume.clone(),
            device: disk.device.clone(),
            bytes_used: disk.used,
            bytes_total,
            inodes_share: (disk.inodes_percent / 100.0).clamp(0.0, 1.0),
            is_shared,
            ..Reading::default()
        });
    }
    readings
}

/// Whether a mount is of something other than that volume. A staging mount, which has no
/// allocation, is taken to be the volume's own.
fn is_something_else(path: Option<&MountPath>, volume: &Name) -> bool {
    path.is_none_or(|path| path.allocation.is_some() && path.volume != *volume)
}

/// The ready nodes that hold a volume and have no probe, which would tell more.
pub fn clients_to_ask(state: &State) -> impl Iterator<Item = &NodeReport> {
    state.nodes.iter().filter(|node| {
        let is_probed = node.probe.as_ref().is_some_and(|probe| probe.reporting);
        !node.volumes.is_empty() && state.facts.node_is_ready(&node.this) && !is_probed
    })
}

/// Decides which client to ask next.
#[derive(Default)]
pub struct ClientSchedule {
    /// When each client was last asked, and whether it answered.
    asked: HashMap<NodeId, (Timestamp, bool)>,
}

impl ClientSchedule {
    /// The client that is most overdue, if any is due.
    pub fn next(&mut self, state: &State, survey: &Survey, now: Timestamp) -> Option<NodeId> {
        // Where every node has a probe, this spares the walk over all gauges.
        clients_to_ask(state).next()?;
        self.asked
            .retain(|node, _| state.facts.nodes.contains_key(node));
        let fullest = fullest_percent_by_node(survey);
        let mut most_overdue = None;
        let mut most_intervals = 1.0;
        for node in clients_to_ask(state) {
            let id = NodeId::from(&node.this);
            let (asked_at, has_answered) = self
                .asked
                .get(&id)
                .copied()
                .unwrap_or((Timestamp::UNIX_EPOCH, true));
            let interval = if !has_answered {
                INTERVAL_WHEN_SILENT
            } else if fullest.get(&id) >= Some(&FULL_PERCENT) {
                INTERVAL_WHEN_FULL
            } else {
                INTERVAL
            };
            let intervals = now
                .duration_since(asked_at)
                .abs()
                .div_duration_f64(interval);
            if intervals >= most_intervals {
                most_intervals = intervals;
                most_overdue = Some(id);
            }
        }
        most_overdue
    }

    pub fn note_asked(&mut self, node: NodeId, at: Timestamp, has_answered: bool) {
        self.asked.insert(node, (at, has_answered));
    }
}

fn fullest_percent_by_node(survey: &Survey) -> BTreeMap<&NodeId, u8> {
    let mut fullest = BTreeMap::new();
    for gauge in survey.gauges.values() {
        let percent = fullest.entry(&gauge.node).or_default();
        *percent = gauge.usage().percent().max(*percent);
    }
    fullest
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn only_file_systems_of_allocations_are_read_and_a_folder_on_another_disk_is_shared() {
        let disk = |device: &str, path: &str| DiskStatistics {
            device: device.into(),
            path: path.replace('~', "/d/csi/node/disk"),
            used: 6,
            available: 2,
            inodes_percent: 50.0,
        };
        let disks = [
            disk("sda", "/"),
            disk("sda", "~/per-alloc/a1/folder/rw-file-system-x"),
            disk("sdb", "~/staging/default/own/rw-file-system-x"),
            disk("sdb", "~/staging/default/own/rw-file-system-x/below"),
            disk("sdb", "~/per-alloc/a2/own/rw-file-system-x"),
            disk("sdb", "~/per-alloc/a3/own/ro-file-system-x"),
            disk("sdc", "~/per-alloc/a4/raw/rw-block-device-x"),
            DiskStatistics {
                used: 0,
                available: 0,
                ..disk("sdd", "~/per-alloc/a5/sizeless/rw-file-system-x")
            },
        ];
        let outline = |it: &Reading| {
            format!(
                "{} {} {}/{} {}",
                it.volume, it.is_shared, it.bytes_used, it.bytes_total, it.inodes_share
            )
        };
        assert_eq!(
            joined(readings_of(&disks).iter().map(outline)),
            "folder true 6/8 0.5, own false 6/8 0.5, own false 6/8 0.5"
        );
    }

    #[test]
    fn the_fullest_are_asked_most_and_a_node_with_a_probe_or_no_claim_never() {
        let mut scene = Scene::new(&["full", "roomy", "mute", "probed", "idle", "down"]);
        for node in ["full", "roomy", "mute", "probed", "down"] {
            scene.writer(node, node);
        }
        let (report, mut survey) = (
            scene.probe("probed", 1).node_down("down", 1).report(),
            Survey::default(),
        );
        survey.record_usage(
            "full".into(),
            Meter::Nomad,
            ago(0),
            [reading("a0", "full", 75)].into(),
        );
        survey.record_usage(
            "roomy".into(),
            Meter::Nomad,
            ago(0),
            [reading("a1", "roomy", 74)].into(),
        );
        survey.reconcile(&scene.facts, ago(0));
        let (mut schedule, mut asked) = (ClientSchedule::default(), BTreeMap::<_, u32>::new());
        for now in (0..120).map(|second| ago(-second)) {
            if let Some(node) = schedule.next(&report, &survey, now) {
                *asked.entry(node.to_string()).or_default() += 1;
                schedule.note_asked(node.clone(), now, node.as_str() != "mute");
            }
        }
        assert_eq!(
            joined(asked.iter().map(|(node, times)| format!("{node} {times}"))),
            "full 30, mute 1, roomy 8"
        );
    }
}
