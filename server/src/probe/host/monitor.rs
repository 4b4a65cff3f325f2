//! Watches the tracked file systems: checks that each one responds, and measures its use and its
//! I/O.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::{Duration, Instant};

use super::checks::{Check, CheckState, Checks};
use super::counters::{self, Counts, IoMeter, Sample};
use super::helper::{self, Call, Outcome, Space};
use super::kernel::{BlockDevice, InFlight, SysfsEntry};
use super::mount_table::{MountEntry, Subtree};
use super::tracker::{Bookmark, TrackedMount};
use super::verdict::{DeviceSigns, Signs};

/// Something that the kernel counts I/O for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum IoSource {
    Disk(BlockDevice),
    /// An NFS file system, by its device number.
    Nfs(String),
}

impl IoSource {
    pub fn new(disk: Option<&BlockDevice>, fs_type: &str, subtree: &Subtree) -> Option<Self> {
        match disk {
            Some(disk) => Some(Self::Disk(disk.clone())),
            None if fs_type.starts_with("nfs") => Some(Self::Nfs(subtree.device.clone())),
            None => None,
        }
    }

    pub fn of(tracked: &TrackedMount) -> Option<Self> {
        let bookmark = tracked.bookmark.as_ref()?;
        Self::new(
            bookmark.disk.as_ref(),
            &tracked.mount.fs_type,
            &bookmark.subtree,
        )
    }
}

fn read_check(disk: &BlockDevice, mount_id: i32) -> Check {
    let call = Call::ReadDevice {
        name: disk.name().unwrap_or_default(),
        number: disk.number().into(),
    };
    Check { call, mount_id }
}

/// Each subtree and each device has one check, however many mounts it has.
pub struct Monitor {
    can_copy_mounts: bool,
    checks: Checks,
    folder_checks: HashMap<Subtree, Check>,
    device_checks: HashMap<BlockDevice, Check>,
    /// The checks of host volumes' paths, and of the disks under them.
    path_checks: Vec<Check>,
    path_device_checks: HashMap<BlockDevice, Check>,
    meters: HashMap<IoSource, IoMeter>,
}

impl Monitor {
    pub fn new() -> Self {
        Self {
            can_copy_mounts: helper::copy_mount("/proc").is_ok(),
            checks: Checks::default(),
            folder_checks: HashMap::new(),
            device_checks: HashMap::new(),
            path_checks: Vec::new(),
            path_device_checks: HashMap::new(),
            meters: HashMap::new(),
        }
    }

    /// Decides what to check, after the mounts have changed.
    pub fn plan_checks(&mut self, all: &[TrackedMount]) {
        let mounted: Vec<_> = all
            .iter()
            .filter_map(|it| Some((it, it.entry.as_ref()?, it.bookmark.as_ref()?)))
            .collect();
        // A check stays on its mount for as long as that mount exists, and so keeps its last
        // result. The path is compared too, because the kernel gives a freed ID to the next mount.
        let mounts: HashSet<_> = mounted
            .iter()
            .map(|(_, entry, _)| (entry.id, &entry.subtree, &entry.point))
            .collect();
        self.folder_checks.retain(|subtree, check| {
            matches!(&check.call, Call::OpenFolder { path, .. } if mounts.contains(&(check.mount_id, subtree, path)))
        });
        let disks: HashSet<_> = mounted
            .iter()
            .filter_map(|(_, _, bookmark)| bookmark.disk.as_ref())
            .collect();
        self.device_checks.retain(|disk, _| disks.contains(disk));

        for (tracked, entry, bookmark) in mounted {
            let mount_id = entry.id;
            if !tracked.mount.of.is_block_device && !self.folder_checks.contains_key(&entry.subtree)
            {
                // A disk's mount is never copied. The copy could be the last mount to hold the
                // disk, and the plugin would then detach the disk before it is flushed.
                let via_copy = self.can_copy_mounts && bookmark.disk.is_none();
                let call = Call::OpenFolder {
                    path: entry.point.clone(),
                    via_copy,
                };
                self.folder_checks
                    .insert(entry.subtree.clone(), Check { call, mount_id });
            }
            if let Some(disk) = &bookmark.disk
                && !self.device_checks.contains_key(disk)
            {
                self.device_checks
                    .insert(disk.clone(), read_check(disk, mount_id));
            }
        }
    }

    /// Sets what to check for the host volumes.
    pub fn also_check(&mut self, paths: Vec<Check>, disks: HashSet<BlockDevice>) {
        self.path_checks = paths;
        self.path_device_checks
            .retain(|disk, _| disks.contains(disk));
        for disk in disks {
            self.path_device_checks
                .entry(disk)
                .or_insert_with_key(|disk| read_check(disk, 0));
        }
    }

    /// Runs the checks that are due.
    pub fn run_checks(&mut self) -> io::Result<()> {
        let of_mounts = self
            .folder_checks
            .values()
            .chain(self.device_checks.values());
        let mut all: HashSet<_> = of_mounts.chain(&self.path_checks).cloned().collect();
        for (disk, check) in &self.path_device_checks {
            if !self.device_checks.contains_key(disk) {
                all.insert(check.clone());
            }
        }
        self.checks.run_due(&all)
    }

    /// Samples the I/O counters of these sources, each with its mount if it has one, and drops the
    /// meters of all others.
    pub fn measure<'a>(
        &mut self,
        sources: impl Iterator<Item = (IoSource, Option<&'a MountEntry>)>,
    ) {
        let now = Instant::now();
        let disk_counts = counters::of_block_devices();
        // These are read only if there is an NFS mount.
        let mut nfs_counts = None;
        let mut earlier = std::mem::take(&mut self.meters);
        for (source, entry) in sources {
            if self.meters.contains_key(&source) {
                continue;
            }
            let sample = match (&source, entry) {
                (IoSource::Disk(disk), _) => self.sample_disk(disk, &disk_counts),
                (IoSource::Nfs(_), Some(entry)) => sample_nfs(
                    entry,
                    nfs_counts.get_or_insert_with(counters::of_nfs_mounts),
                ),
                (IoSource::Nfs(_), None) => None,
            };
            let Some(sample) = sample else { continue };
            let mut meter = earlier
                .remove(&source)
                .unwrap_or_else(|| IoMeter::new(sample, now));
            meter.add(sample, now);
            self.meters.insert(source, meter);
        }
    }

    fn sample_disk(&self, disk: &BlockDevice, all: &HashMap<String, Counts>) -> Option<Sample> {
        let counts = *all.get(disk.number())?;
        let own_read = self.device_check(disk);
        let in_flight = if counts.is_busy {
            disk.in_flight()
        } else {
            InFlight::default()
        };
        // A request can be held up above the device, where the kernel does not count it. So the
        // probe's own read counts as waiting too while it hangs.
        let is_waiting = [in_flight.reads > 0 || own_read.hangs, in_flight.writes > 0];
        Some(Sample {
            counts,
            is_waiting,
            own_reads: own_read.successes,
        })
    }

    /// Whether the result of any check has changed since this was last asked.
    pub fn has_news(&mut self) -> bool {
        self.checks.collect(Duration::ZERO)
    }

    /// Whether some mount may be hanging, and has not been watched for long enough to tell.
    pub fn is_undecided(&self) -> bool {
        self.checks.is_undecided() || self.meters.values().any(IoMeter::is_undecided)
    }

    pub fn meter(&self, tracked: &TrackedMount) -> Option<&IoMeter> {
        self.meter_of(&IoSource::of(tracked)?)
    }

    pub fn meter_of(&self, source: &IoSource) -> Option<&IoMeter> {
        self.meters.get(source)
    }

    pub fn state(&self, check: &Check) -> CheckState {
        self.checks.state(check)
    }

    pub fn disk_signs(&self, disk: &BlockDevice) -> DeviceSigns {
        let meter = self.meter_of(&IoSource::Disk(disk.clone()));
        DeviceSigns {
            has_vanished: disk.has_vanished(),
            has_stalled: meter.is_some_and(IoMeter::has_stalled),
            read: self.device_check(disk).outcome(),
            has_completed_lately: meter.is_some_and(IoMeter::has_completed_lately),
        }
    }

    pub fn space(&self, entry: &MountEntry) -> Option<Space> {
        self.folder_check(entry).reply?.space
    }

    pub fn is_roots_alone(&self, entry: &MountEntry) -> bool {
        self.folder_check(entry)
            .reply
            .is_some_and(|it| it.is_roots_alone)
    }

    /// Returns the mount's signs, and how many errors its file system has on record. `is_frozen` is
    /// left false, because only the mount's holders show that.
    pub fn signs(&self, tracked: &TrackedMount, entry: &MountEntry) -> (Signs, u32) {
        let Some(bookmark) = &tracked.bookmark else {
            return Default::default();
        };
        let folder = self.folder_check(entry);
        let is_raw = tracked.mount.of.is_block_device;
        let errors = bookmark.sysfs_entry.as_ref().map_or(0, SysfsEntry::errors);
        let signs = Signs {
            folder: if is_raw {
                Some(Outcome::Works)
            } else {
                folder.outcome()
            },
            folder_hangs: folder.hangs,
            has_opened_before: bookmark.has_opened,
            is_deleted: entry.is_deleted && !is_raw,
            has_turned_read_only: tracked.mount.of.is_for_writing && !tracked.mount.writable,
            has_new_errors: errors > bookmark.old_errors,
            is_frozen: false,
            device: self.device_signs(tracked, entry, bookmark),
        };
        (signs, errors)
    }

    fn device_signs(
        &self,
        tracked: &TrackedMount,
        entry: &MountEntry,
        bookmark: &Bookmark,
    ) -> Option<DeviceSigns> {
        let is_raw = tracked.mount.of.is_block_device;
        match &bookmark.disk {
            Some(disk) => {
                let mut signs = self.disk_signs(disk);
                signs.has_vanished |= is_raw && (entry.is_deleted || !disk.is_attached());
                Some(signs)
            }
            None if is_raw => Some(DeviceSigns {
                has_vanished: entry.is_deleted,
                ..DeviceSigns::default()
            }),
            None => DeviceSigns::without_disk(entry),
        }
    }

    fn folder_check(&self, entry: &MountEntry) -> CheckState {
        match self.folder_checks.get(&entry.subtree) {
            Some(check) => self.checks.state(check),
            None => CheckState::default(),
        }
    }

    fn device_check(&self, disk: &BlockDevice) -> CheckState {
        match self
            .device_checks
            .get(disk)
            .or(self.path_device_checks.get(disk))
        {
            Some(check) => self.checks.state(check),
            None => CheckState::default(),
        }
    }
}

fn sample_nfs(entry: &MountEntry, all: &HashMap<String, Counts>) -> Option<Sample> {
    let counts = *all.get(&entry.point.replace(' ', r"\040"))?;
    Some(Sample {
        counts,
        ..Sample::default()
    })
}
