//! Measures host volumes by the file systems that they lie on. Thousands of them can be folders of
//! a few disks, so each file system has one gauge, which lists its volumes.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::sync::Arc;

use jiff::Timestamp;

use super::client_stats::DiskStatistics;
use super::io_gauge::IoGauge;
use super::usage_gauge::{FILE_SYSTEM_PREFIX, UsageGauge};
use crate::facts::{
    Facts, FileSystemReading, HostReport, HostVolume, Meter, Node, Reading, VolumeSpec,
};
use crate::names::{Key, Name, NodeId};
use crate::table::{HashMap, HashSet};

/// Folders that are in memory, or that exist to have something mounted in them. If the statistics
/// show no mount there, it is of a kind that they leave out.
const NOT_ON_THE_ROOT_DISK: [&str; 10] = [
    "/dev",
    "/proc",
    "/sys",
    "/run",
    "/var/run",
    "/var/lock",
    "/mnt",
    "/media",
    "/net",
    "/nfs",
];

/// What was measured on one node.
#[derive(Clone, Debug)]
pub(super) enum Measured {
    ByProbe(Arc<HostReport>, Arc<[FileSystemReading]>),
    /// With the last report of the node's probe, if it has had one.
    ByClient(Vec<DiskStatistics>, Option<Arc<HostReport>>),
}

fn key_of(node: &NodeId, file_system: &str) -> Key {
    Key::new(format!("{FILE_SYSTEM_PREFIX}{node}"), file_system)
}

/// The node, if that is the key of a file system's gauge and not of a CSI volume's.
pub(super) fn node_of(key: &Key) -> Option<NodeId> {
    key.namespace
        .strip_prefix(FILE_SYSTEM_PREFIX)
        .map(NodeId::from)
}

/// The gauges of one node's file systems.
fn gauges_on<'a>(
    gauges: &'a mut BTreeMap<Key, UsageGauge>,
    node: &NodeId,
) -> impl Iterator<Item = (&'a Key, &'a mut UsageGauge)> + use<'a> {
    let first = key_of(node, "");
    let namespace = first.namespace.clone();
    gauges
        .range_mut(first..)
        .take_while(move |(key, _)| key.namespace == namespace)
}

impl Measured {
    /// Adds the figures to the gauges of the node's file systems, and lists each host volume under
    /// the one that it now lies on.
    pub(super) fn add_to(
        &self,
        gauges: &mut BTreeMap<Key, UsageGauge>,
        io_gauges: &mut BTreeMap<Key, IoGauge>,
        facts: &Facts,
        node: &Node,
        at: Timestamp,
    ) {
        let (meter, mut volumes, readings) = match self {
            Self::ByProbe(report, readings) => {
                let place =
                    |volume: HostVolume| Some(report.path(volume.path()?)?.file_system.clone());
                (Meter::Probe, group(facts, node, place), readings.to_vec())
            }
            Self::ByClient(disks, report) => {
                let mounts = ClientMounts::of(disks);
                let place = |volume: HostVolume| mounts.file_system_of(volume, report.as_deref());
                (Meter::Nomad, group(facts, node, place), mounts.readings())
            }
        };
        for FileSystemReading { name, usage, io } in readings {
            let Some(on_it) = volumes.get(&name) else {
                continue;
            };
            let key = key_of(&node.id, &name);
            let reading = Reading {
                is_shared: on_it.len() > 1
                    || on_it[0].path().map(|it| Path::new(it.as_str()))
                        != Some(Path::new(name.as_str())),
                ..usage
            };
            let gauge = UsageGauge::after(
                gauges.get_mut(&key),
                &VolumeSpec::default(),
                None,
                &node.id,
                meter,
                at,
                &reading,
            );
            gauges.insert(key.clone(), gauge);
            if let Some(io) = io {
                io_gauges
                    .entry(key)
                    .or_insert_with(|| IoGauge::new(""))
                    .add(&node.id, at, &io);
            }
        }
        for (key, gauge) in gauges_on(gauges, &node.id) {
            let on_it = volumes.remove(&key.id).unwrap_or_default();
            gauge.host_volumes = on_it.iter().map(|it| it.to_ref().disk_key()).collect();
        }
    }
}

/// Whether a file system of the node has figures from between the two times.
pub(super) fn was_measured_between(
    gauges: &mut BTreeMap<Key, UsageGauge>,
    node: &NodeId,
    at: Timestamp,
    now: Timestamp,
) -> bool {
    gauges_on(gauges, node).any(|(_, gauge)| at < gauge.measured_at && gauge.measured_at <= now)
}

/// Takes the volumes that are gone out of the gauges' lists.
pub(super) fn forget_departed(gauges: &mut BTreeMap<Key, UsageGauge>, facts: &Facts) {
    for node in facts.nodes.values() {
        let mut on_node = gauges_on(gauges, &node.id).peekable();
        if on_node.peek().is_none() {
            continue;
        }
        let offered: HashSet<_> = facts
            .host_volumes_on(node)
            .map(|it| it.to_ref().disk_key())
            .collect();
        for (_, gauge) in on_node {
            gauge.host_volumes.retain(|key| offered.contains(key));
        }
    }
}

/// The node's host volumes, by the name of their file system.
fn group<'a>(
    facts: &'a Facts,
    node: &'a Node,
    place: impl Fn(HostVolume) -> Option<Name>,
) -> HashMap<Name, Vec<HostVolume<'a>>> {
    let mut by_file_system = HashMap::<_, Vec<_>>::default();
    for volume in facts.host_volumes_on(node) {
        if let Some(name) = place(volume) {
            by_file_system.entry(name).or_default().push(volume);
        }
    }
    by_file_system
}

/// The mounts in a client's statistics. Those are only the mounts of block devices and of ZFS.
struct ClientMounts<'a> {
    by_path: HashMap<&'a Path, &'a DiskStatistics>,
    /// For each device, the mount with the shortest path.
    first_by_device: HashMap<&'a Name, &'a DiskStatistics>,
}

impl<'a> ClientMounts<'a> {
    fn of(disks: &'a [DiskStatistics]) -> Self {
        // Of two mounts at one path the later is on top, and both entries have its figures.
        let by_path: HashMap<_, _> = disks.iter().map(|it| (Path::new(&it.path), it)).collect();
        let mut first_by_device = HashMap::default();
        for &disk in by_path.values() {
            let first = first_by_device.entry(&disk.device).or_insert(disk);
            if (disk.path.len(), &disk.path) < (first.path.len(), &first.path) {
                *first = disk;
            }
        }
        Self {
            by_path,
            first_by_device,
        }
    }

    fn readings(&self) -> Vec<FileSystemReading> {
        let reading = |disk: &&DiskStatistics| {
            Some(FileSystemReading {
                name: disk.path.as_str().into(),
                usage: disk.to_reading()?,
                io: None,
            })
        };
        self.first_by_device.values().filter_map(reading).collect()
    }

    /// The file system that is mounted nearest above the volume's path. `None` where there is a
    /// sign that the volume is on one that the statistics leave out.
    fn file_system_of(&self, volume: HostVolume, report: Option<&HostReport>) -> Option<Name> {
        let path = volume.path()?;
        // A probe follows links and sees every kind of mount, so even its old word is better.
        if let Some(seen) = report.and_then(|it| it.path(path))
            && seen.is_reached()
        {
            return Some(seen.file_system.clone());
        }
        let path = Path::new(path.as_str());
        if path.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let disk = path
            .ancestors()
            .find_map(|folder| self.by_path.get(folder))?;
        let is_below_mount =
            |folder| path.starts_with(folder) && !Path::new(&disk.path).starts_with(folder);
        // A plugin that gives a volume a size has mounted something for it.
        let has_own_size = volume
            .record
            .is_some_and(|it| !it.plugin.is_empty() && it.capacity_bytes.is_some());
        if NOT_ON_THE_ROOT_DISK.into_iter().any(is_below_mount)
            || has_own_size && Path::new(&disk.path) != path
        {
            return None;
        }
        Some(self.first_by_device[&disk.device].path.as_str().into())
    }
}
