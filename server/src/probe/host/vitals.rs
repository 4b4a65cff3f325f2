//! Gathers the signs of life and the figures of the followed file systems.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::{Duration, Instant};

use super::calls::{self, Call, Outcome, Space};
use super::checks::{Check, Checks, Question};
use super::counters::{self, Meter, Sample};
use super::followed::Followed;
use super::kernel::{BlockDevice, Registration};
use super::table::{Entry, Files};
use super::verdict::{DeviceSigns, Signs};

/// What the kernel counts I/O for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Counted {
    Disk(BlockDevice),
    /// By its device number.
    Share(String),
}

pub struct Vitals {
    can_copy_mounts: bool,
    checks: Checks,
    /// Each file system and each device is asked once, however many mounts it has.
    folders: HashMap<Files, Question>,
    devices: HashMap<BlockDevice, Question>,
    meters: HashMap<Counted, Meter>,
}

impl Vitals {
    pub fn new() -> Self {
        let (checks, folders, devices, meters) = Default::default();
        Self {
            can_copy_mounts: calls::copy_mount("/proc").is_ok(),
            checks,
            folders,
            devices,
            meters,
        }
    }

    /// For when the mounts have changed.
    pub fn plan(&mut self, all: &[Followed]) {
        let mounted = || {
            all.iter()
                .filter_map(|it| Some((it, it.entry.as_ref()?, it.mark.as_ref()?)))
        };
        // A question stays on its mount for as long as that is there, and so keeps its answer.
        let ids: HashSet<_> = mounted()
            .map(|(_, entry, _)| (entry.id, &entry.files))
            .collect();
        self.folders
            .retain(|files, (_, id)| ids.contains(&(*id, files)));
        let disks: HashSet<_> = mounted().flat_map(|(.., mark)| &mark.disk).collect();
        self.devices.retain(|disk, _| disks.contains(disk));
        for (followed, entry, mark) in mounted() {
            if !followed.mount.of.is_block_device && !self.folders.contains_key(&entry.files) {
                // A copy could be the last to hold a disk, and its plugin would then detach it before it is flushed.
                let by_copy = self.can_copy_mounts && mark.disk.is_none();
                self.folders.insert(
                    entry.files.clone(),
                    (
                        Call::OpenFolder {
                            path: entry.point.clone(),
                            by_copy,
                        },
                        entry.id,
                    ),
                );
            }
            if let Some(disk) = mark
                .disk
                .as_ref()
                .filter(|disk| !self.devices.contains_key(disk))
            {
                let call = Call::ReadDevice {
                    name: disk.name().unwrap_or_default(),
                    number: disk.number().into(),
                };
                self.devices.insert(disk.clone(), (call, entry.id));
            }
        }
    }

    /// Asks the mounts and the devices that are due.
    pub fn ask(&mut self) -> io::Result<()> {
        self.checks.ask(
            &self
                .folders
                .values()
                .chain(self.devices.values())
                .cloned()
                .collect(),
        )
    }

    /// Reads the counters of all that is mounted or may be held.
    pub fn measure<'a>(&mut self, all: impl Iterator<Item = &'a Followed>) {
        let (now, disks, mut shares) = (Instant::now(), counters::of_block_devices(), None);
        let mut earlier = std::mem::take(&mut self.meters);
        for followed in all {
            let Some(counted) = Counted::of(followed).filter(|it| !self.meters.contains_key(it))
            else {
                continue;
            };
            let sample = match (&counted, &followed.entry) {
                (Counted::Disk(disk), _) => disks.get(disk.number()).map(|counts| {
                    let own = self.read_of(disk);
                    let [reads, writes] = if counts.is_busy {
                        disk.in_flight()
                    } else {
                        [0, 0]
                    };
                    // A request can be held up above the device, where the kernel does not count it.
                    Sample {
                        counts: *counts,
                        is_waiting: [reads > 0 || own.hangs, writes > 0],
                        own_reads: own.successes,
                    }
                }),
                (Counted::Share(_), Some(entry)) => {
                    let counts = shares
                        .get_or_insert_with(counters::of_nfs_mounts)
                        .get(&entry.point.replace(' ', r"\040"));
                    counts.map(|counts| Sample {
                        counts: *counts,
                        ..Sample::default()
                    })
                }
                (Counted::Share(_), None) => None,
            };
            let Some(sample) = sample else { continue };
            let mut meter = earlier
                .remove(&counted)
                .unwrap_or_else(|| Meter::new(sample, now));
            meter.add(sample, now);
            self.meters.insert(counted, meter);
        }
    }

    /// Whether a reply has come that says something new.
    pub fn has_news(&mut self) -> bool {
        self.checks.collect(Duration::ZERO)
    }

    /// Whether any mount may hang, and has not been watched for long enough to tell.
    pub fn is_undecided(&self) -> bool {
        self.checks.is_undecided() || self.meters.values().any(Meter::is_undecided)
    }

    pub fn meter(&self, followed: &Followed) -> Option<&Meter> {
        self.meters.get(&Counted::of(followed)?)
    }

    pub fn space(&self, entry: &Entry) -> Option<Space> {
        self.folder_of(entry).reply?.space
    }

    pub fn is_roots_alone(&self, entry: &Entry) -> bool {
        self.folder_of(entry)
            .reply
            .is_some_and(|it| it.is_roots_alone)
    }

    /// With how many errors its file system has on record. Only its holders can tell that it is frozen.
    pub fn signs(&self, followed: &Followed, entry: &Entry) -> (Signs, u32) {
        let Some(mark) = &followed.mark else {
            return Default::default();
        };
        let (folder, meter, is_raw) = (
            self.folder_of(entry),
            self.meter(followed),
            followed.mount.of.is_block_device,
        );
        let device = match &mark.disk {
            Some(disk) => Some(DeviceSigns {
                has_vanished: disk.has_vanished()
                    || is_raw && (entry.is_deleted || !disk.is_attached()),
                has_stalled: meter.is_some_and(Meter::has_stalled),
                read: self.read_of(disk).reply.map(|it| it.outcome),
                has_completed_lately: meter.is_some_and(Meter::has_completed_lately),
            }),
            // The kernel no longer lists the device that it was mounted from.
            None if is_raw || !entry.files.device.starts_with("0:") => Some(DeviceSigns {
                has_vanished: !is_raw || entry.is_deleted,
                ..DeviceSigns::default()
            }),
            None => None,
        };
        let errors = mark.registration.as_ref().map_or(0, Registration::errors);
        let signs = Signs {
            folder: if is_raw {
                Some(Outcome::Works)
            } else {
                folder.reply.map(|it| it.outcome)
            },
            folder_hangs: folder.hangs,
            has_opened_before: mark.has_opened,
            is_deleted: entry.is_deleted && !is_raw,
            has_turned_read_only: followed.mount.of.is_for_writing && !followed.mount.writable,
            has_new_errors: errors > mark.old_errors,
            is_frozen: false,
            device,
        };
        (signs, errors)
    }

    fn folder_of(&self, entry: &Entry) -> Check {
        self.folders
            .get(&entry.files)
            .map(|question| self.checks.get(question))
            .unwrap_or_default()
    }

    fn read_of(&self, disk: &BlockDevice) -> Check {
        self.devices
            .get(disk)
            .map(|question| self.checks.get(question))
            .unwrap_or_default()
    }
}

impl Counted {
    fn of(followed: &Followed) -> Option<Self> {
        let mark = followed.mark.as_ref()?;
        match &mark.disk {
            Some(disk) => Some(Self::Disk(disk.clone())),
            None => followed
                .mount
                .fs_type
                .starts_with("nfs")
                .then(|| Self::Share(mark.files.device.clone())),
        }
    }
}
