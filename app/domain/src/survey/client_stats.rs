//! Reads usage from the disk statistics of Nomad's clients, for nodes without a probe.

use crate::facts::{MountPath, Reading};
use crate::names::Name;

/// One mount of a block device, as a client reports it.
#[derive(Clone, Debug, Default)]
pub struct DiskStatistics {
    pub device: Name,
    pub path: String,
    pub used: u64,
    pub available: u64,
    pub inodes_percent: f32,
}

impl DiskStatistics {
    /// A reading that does not say which volume it is of. `None` for a mount that has no size.
    pub(super) fn to_reading(&self) -> Option<Reading> {
        let bytes_total @ 1.. = self.used.checked_add(self.available)? else {
            return None;
        };
        Some(Reading {
            device: self.device.clone(),
            bytes_used: self.used,
            bytes_total,
            inodes_share: (self.inodes_percent / 100.0).clamp(0.0, 1.0),
            ..Reading::default()
        })
    }
}

/// A reading for each file system that is mounted as an allocation's volume.
pub(super) fn readings_of(disks: &[DiskStatistics]) -> Vec<Reading> {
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
        let Some(reading) = disk.to_reading() else {
            continue;
        };
        let is_shared = mounts.iter().any(|(other, path)| {
            other.device == disk.device && is_something_else(path.as_ref(), volume)
        });
        readings.push(Reading {
            allocation: allocation.clone(),
            volume: volume.clone(),
            is_shared,
            ..reading
        });
    }
    readings
}

/// Whether a mount is of something other than that volume. A staging mount, which has no
/// allocation, is taken to be the volume's own.
fn is_something_else(path: Option<&MountPath>, volume: &Name) -> bool {
    path.is_none_or(|path| path.allocation.is_some() && path.volume != *volume)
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
}
