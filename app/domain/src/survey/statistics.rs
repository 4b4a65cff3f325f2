//! The figures that Nomad's clients keep of their own disks, and whose turn it is to be asked for them.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::ledger::Survey;
use crate::facts::{MountPath, Reading};
use crate::names::{Name, NodeId};
use crate::state::{NodeReport, State};
use crate::table::HashMap;

/// How long a node rests between two turns. With many nodes each waits longer, in the same proportions.
const REST: SignedDuration = SignedDuration::from_secs(15);
const REST_WHEN_FULL: SignedDuration = SignedDuration::from_secs(4);
const REST_WHEN_SILENT: SignedDuration = SignedDuration::from_secs(120);
const FULL: u8 = 75;

/// One mount of a block device.
#[derive(Clone, Debug, Default)]
pub struct DiskStatistics {
    pub device: Name,
    pub path: String,
    pub used: u64,
    pub available: u64,
    pub inodes_percent: f32,
}

pub fn readings_of(disks: &[DiskStatistics]) -> Vec<Reading> {
    let mounts: Vec<_> = disks
        .iter()
        .map(|disk| (disk, MountPath::parse(&disk.path)))
        .collect();
    let reading = |(disk, path): &(&DiskStatistics, Option<MountPath>)| {
        let MountPath {
            allocation, volume, ..
        } = path.clone().filter(|it| !it.is_block_device)?;
        // A staging mount is of the same volume, and any other path is of something else.
        let is_another = |it: &Option<MountPath>| {
            it.as_ref()
                .is_none_or(|it| it.allocation.is_some() && it.volume != volume)
        };
        Some(Reading {
            is_shared: mounts
                .iter()
                .any(|(other, path)| other.device == disk.device && is_another(path)),
            allocation: allocation?,
            device: disk.device.clone(),
            bytes_used: disk.used,
            bytes_total: disk
                .used
                .checked_add(disk.available)
                .filter(|total| *total > 0)?,
            inodes_share: (disk.inodes_percent / 100.0).clamp(0.0, 1.0),
            volume,
            ..Reading::default()
        })
    };
    mounts.iter().filter_map(reading).collect()
}

#[derive(Default)]
pub struct Turns {
    /// When each was last asked, and whether it had anything to say.
    asked: HashMap<NodeId, (Timestamp, bool)>,
}

impl Turns {
    /// Those that hold a volume, can be asked, and have no probe that tells more.
    pub fn nodes(state: &State) -> impl Iterator<Item = &NodeReport> {
        let is_probed =
            |node: &NodeReport| node.probe.as_ref().is_some_and(|probe| probe.reporting);
        state.nodes.iter().filter(move |it| {
            !it.volumes.is_empty() && state.facts.node_is_ready(&it.this) && !is_probed(it)
        })
    }

    /// The one that is most overdue, if any is due.
    pub fn next(&mut self, state: &State, survey: &Survey, now: Timestamp) -> Option<NodeId> {
        Self::nodes(state).next()?;
        self.asked
            .retain(|node, _| state.facts.nodes.contains_key(node));
        let mut fullest = BTreeMap::new();
        for gauge in survey.gauges.values() {
            let percent = fullest.entry(&gauge.node).or_default();
            *percent = gauge.usage().percent().max(*percent);
        }
        let overdue = Self::nodes(state).map(|node| {
            let id = NodeId::from(&node.this);
            let (at, has_answered) = self
                .asked
                .get(&id)
                .copied()
                .unwrap_or((Timestamp::UNIX_EPOCH, true));
            let rest = match () {
                () if !has_answered => REST_WHEN_SILENT,
                () if fullest.get(&id) >= Some(&FULL) => REST_WHEN_FULL,
                () => REST,
            };
            (now.duration_since(at).abs().div_duration_f64(rest), id)
        });
        overdue
            .filter(|(turns, _)| *turns >= 1.0)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, id)| id)
    }

    pub fn note(&mut self, node: NodeId, at: Timestamp, has_answered: bool) {
        self.asked.insert(node, (at, has_answered));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn only_an_allocations_file_system_is_read_and_a_folder_is_known_for_one() {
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
        survey.measure(
            "full".into(),
            Meter::Nomad,
            ago(0),
            [reading("a0", "full", 75)].into(),
        );
        survey.measure(
            "roomy".into(),
            Meter::Nomad,
            ago(0),
            [reading("a1", "roomy", 74)].into(),
        );
        survey.settle(&scene.facts, ago(0));
        let (mut turns, mut asked) = (Turns::default(), BTreeMap::<_, u32>::new());
        for now in (0..120).map(|second| ago(-second)) {
            if let Some(node) = turns.next(&report, &survey, now) {
                *asked.entry(node.to_string()).or_default() += 1;
                turns.note(node.clone(), now, node.as_str() != "mute");
            }
        }
        assert_eq!(
            joined(asked.iter().map(|(node, times)| format!("{node} {times}"))),
            "full 30, mute 1, roomy 8"
        );
    }
}
