//! Watches the paths of this node's host volumes, which the dashboard names. A path is only ever
//! looked up and measured, by the helper process. It is never entered, listed or written to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::Path;

use domain::facts::{
    FileSystemReading, HostPath, IoReading, MOST_HOST_PATHS, MountFault, MountState, Reading,
};
use domain::{AllocationId, Name};

use super::checks::{Check, CheckState};
use super::export;
use super::helper::{Call, Location, Outcome, Space};
use super::kernel::{BlockDevice, Liveness, SysfsEntry};
use super::monitor::{IoSource, Monitor};
use super::mount_table::{MountEntry, MountTable};
use super::stale_folders::{self, Folder};
use super::verdict::{self, DeviceSigns, Signs};

#[derive(Default)]
pub struct HostPaths {
    watched: BTreeMap<Name, WatchedPath>,
    /// The mounts that the paths lead to, by their IDs.
    mounts: HashMap<i32, PathMount>,
}

#[derive(Default)]
struct WatchedPath {
    /// Where the path last led. It is kept while the path hangs.
    location: Option<Location>,
    /// The mount point of the file system that has the volume's data.
    mount_point: Name,
    /// That file system has been unmounted, so the path leads to the one beneath it, or nowhere.
    is_unmounted: bool,
    has_answered: bool,
    stale_folders: Vec<Folder>,
}

/// A mount that one or more paths lead to.
struct PathMount {
    entry: MountEntry,
    /// The shortest of the file system's mount points, by which reports know it.
    name: Name,
    disk: Option<BlockDevice>,
    sysfs_entry: Option<SysfsEntry>,
    /// How many errors the file system had on record when the probe first saw it.
    old_errors: u32,
}

fn check_of(path: &str) -> Check {
    Check {
        call: Call::StatPath { path: path.into() },
        mount_id: 0,
    }
}

impl HostPaths {
    /// Watches these paths and no others. Returns whether that is a change.
    pub fn set(&mut self, paths: Vec<Name>) -> bool {
        let mut earlier = std::mem::take(&mut self.watched);
        let mut has_new_path = false;
        for path in paths.into_iter().take(MOST_HOST_PATHS) {
            if HostPath::can_be_watched(&path) && !self.watched.contains_key(&path) {
                let watched = earlier.remove(&path);
                has_new_path |= watched.is_none();
                self.watched.insert(path, watched.unwrap_or_default());
            }
        }
        has_new_path || !earlier.is_empty()
    }

    /// Goes on watching the paths of an earlier probe on this host. After a reboot, each must be
    /// back on its file system. A restart of the probe alone is how an operator says that a path
    /// was moved on purpose.
    pub fn restore(&mut self, earlier: &[HostPath], has_rebooted: bool) {
        for path in earlier {
            if has_rebooted && let Some(watched) = self.watched.get_mut(&path.path) {
                watched.mount_point = path.mount_point.clone();
            }
        }
    }

    /// Tells the monitor what to check: each path, and the top and the disk of each file system.
    pub fn plan_checks(&self, monitor: &mut Monitor) {
        let tops = self.mounts.values().map(|it| &it.name);
        let checks = self.watched.keys().chain(tops).map(|it| check_of(it));
        let disks = self.mounts.values().filter_map(|it| it.disk.clone());
        monitor.also_check(checks.collect(), disks.collect());
    }

    /// Follows each path to its mount, by the helper's replies. Returns whether a mount is new.
    pub fn locate(&mut self, monitor: &Monitor, table: &MountTable) -> bool {
        let mount_points: HashSet<_> = table.entries.iter().map(|it| &*it.point).collect();
        let mut earlier = std::mem::take(&mut self.mounts);
        let mut has_new_mount = false;
        for (path, watched) in &mut self.watched {
            watched.follow(monitor.state(&check_of(path)), table, &mount_points);
            watched.stale_folders.clear();
            let Some(location) = &watched.location else {
                continue;
            };
            let Some(entry) = mount_at(location, table) else {
                continue;
            };
            watched.stale_folders = stale_folders::of(location, entry, table);
            if self.mounts.contains_key(&entry.id) {
                continue;
            }
            let mount = match earlier.remove(&entry.id) {
                Some(known) if known.is_still(entry) => PathMount {
                    entry: entry.clone(),
                    name: name_of(entry, table),
                    ..known
                },
                _ => {
                    has_new_mount = true;
                    PathMount::new(entry, table)
                }
            };
            self.mounts.insert(entry.id, mount);
        }
        has_new_mount
    }

    pub fn io_sources(&self) -> impl Iterator<Item = (IoSource, Option<&MountEntry>)> {
        self.mounts
            .values()
            .filter_map(|mount| Some((mount.io_source()?, Some(&mount.entry))))
    }

    pub fn stale_folders(&self) -> impl Iterator<Item = &Folder> {
        self.watched.values().flat_map(|it| &it.stale_folders)
    }

    /// The state of each path, in the order of the paths, and the figures of their file systems.
    /// `in_tasks` says which allocations have each stale folder mounted.
    pub fn report(
        &self,
        monitor: &Monitor,
        in_tasks: &HashMap<&Folder, HashSet<AllocationId>>,
    ) -> (Vec<HostPath>, Vec<FileSystemReading>) {
        let mut paths = Vec::with_capacity(self.watched.len());
        let mut readings = BTreeMap::new();
        // These take calls into `/sys`, so they are read once for all the paths on a mount.
        let mut signs_by_mount = HashMap::new();
        for (id, mount) in &self.mounts {
            let errors = mount.sysfs_entry.as_ref().map_or(0, SysfsEntry::errors);
            signs_by_mount.insert(*id, (mount.signs(monitor, errors), errors));
        }

        for (path, watched) in &self.watched {
            let check = monitor.state(&check_of(path));
            let mount_id = watched.location.as_ref().map(|it| it.mount_id);
            let of_mount = mount_id.and_then(|id| signs_by_mount.get(&id).copied());
            let (signs, errors) = of_mount.unzip();
            let mut seen = watched.judge(path, &check, signs);
            seen.recorded_errors = errors.unwrap_or(0);
            for allocations in watched
                .stale_folders
                .iter()
                .filter_map(|it| in_tasks.get(it))
            {
                seen.stale_in.extend(allocations.iter().cloned());
            }
            if let Some(location) = &watched.location
                && let Some(mount) = self.mounts.get(&location.mount_id)
            {
                let space = check.reply.and_then(|it| it.space);
                mount.describe(&mut seen, location, space, monitor);
                if let Some(space) = space {
                    let is_shared = *location.real_path != *mount.name
                        || readings.contains_key(&seen.file_system);
                    let reading = mount.reading(&seen.file_system, space, is_shared, monitor);
                    readings.insert(seen.file_system.clone(), reading);
                }
            }
            paths.push(seen);
        }
        (paths, readings.into_values().collect())
    }
}

/// The mount that the helper found. `None` if it has been unmounted since, also when the kernel
/// has given its ID to another.
fn mount_at<'a>(location: &Location, table: &'a MountTable) -> Option<&'a MountEntry> {
    table
        .with_id(location.mount_id)
        .filter(|entry| Path::new(&location.real_path).starts_with(&entry.point))
}

fn name_of(entry: &MountEntry, table: &MountTable) -> Name {
    let points = table.on_device(&entry.subtree.device).map(|it| &it.point);
    let shortest = points.min_by_key(|point| (point.len(), *point));
    shortest.unwrap_or(&entry.point).into()
}

fn is_gone(outcome: Option<Outcome>) -> bool {
    let Some(Outcome::Failed(errno)) = outcome else {
        return false;
    };
    matches!(
        io::Error::from_raw_os_error(errno).kind(),
        ErrorKind::NotFound | ErrorKind::NotADirectory
    )
}

impl WatchedPath {
    fn follow(&mut self, check: CheckState, table: &MountTable, mount_points: &HashSet<&str>) {
        self.has_answered |= check.outcome() == Some(Outcome::Works);
        if is_gone(check.outcome()) {
            self.location = None;
        } else if let Some(location) = check.reply.and_then(|it| it.location) {
            self.location = Some(location);
        }

        self.is_unmounted =
            !self.mount_point.is_empty() && !mount_points.contains(&*self.mount_point);
        let Some(entry) = self.location.as_ref().and_then(|it| mount_at(it, table)) else {
            self.location = None;
            return;
        };
        let is_beneath = *entry.point != *self.mount_point
            && Path::new(&self.mount_point).starts_with(&entry.point);
        // The file system can have been mounted again since the helper's reply.
        let is_covered = self
            .location
            .as_ref()
            .is_some_and(|it| Path::new(&it.real_path).starts_with(&self.mount_point));
        if is_beneath && (self.is_unmounted || is_covered) {
            // The figures of the file system beneath are not the volume's.
            self.location = None;
        } else {
            self.is_unmounted = false;
            self.mount_point = entry.point.as_str().into();
        }
    }

    /// `of_mount` is `None` while it is not known which mount the path leads to.
    fn judge(&self, path: &Name, check: &CheckState, of_mount: Option<Signs>) -> HostPath {
        let mut seen = HostPath {
            path: path.clone(),
            mount_point: self.mount_point.clone(),
            ..HostPath::default()
        };
        if self.is_unmounted || is_gone(check.outcome()) {
            seen.state = MountState::Failing;
            seen.fault = Some(if self.is_unmounted {
                MountFault::Unmounted
            } else {
                MountFault::PathGone
            });
            return seen;
        }
        let verdict = verdict::judge(Signs {
            folder: check.outcome(),
            folder_hangs: check.hangs,
            has_opened_before: self.has_answered,
            ..of_mount.unwrap_or_default()
        });
        if verdict.state != MountState::Ok || of_mount.is_some() {
            seen.state = verdict.state;
        }
        seen.fault = verdict.fault;
        seen.error = verdict.error;
        seen
    }
}

impl PathMount {
    fn new(entry: &MountEntry, table: &MountTable) -> Self {
        let disk = BlockDevice::under(entry, false);
        let sysfs_entry = SysfsEntry::find(entry, disk.as_ref());
        Self {
            entry: entry.clone(),
            name: name_of(entry, table),
            old_errors: sysfs_entry.as_ref().map_or(0, SysfsEntry::errors),
            disk,
            sysfs_entry,
        }
    }

    /// The kernel reuses a mount's ID and its device number, so neither tells that alone.
    fn is_still(&self, entry: &MountEntry) -> bool {
        self.entry.subtree == entry.subtree
            && self
                .sysfs_entry
                .as_ref()
                .is_none_or(|it| it.liveness() != Liveness::Released)
    }

    fn io_source(&self) -> Option<IoSource> {
        IoSource::new(self.disk.as_ref(), &self.entry.fs_type, &self.entry.subtree)
    }

    /// `errors` is how many the file system has on record now.
    fn signs(&self, monitor: &Monitor, errors: u32) -> Signs {
        let device = match &self.disk {
            Some(disk) => Some(monitor.disk_signs(disk)),
            None => DeviceSigns::without_disk(&self.entry),
        };
        Signs {
            is_deleted: self.entry.is_deleted,
            has_new_errors: errors > self.old_errors,
            device,
            ..Signs::default()
        }
    }

    fn describe(
        &self,
        seen: &mut HostPath,
        location: &Location,
        space: Option<Space>,
        monitor: &Monitor,
    ) {
        seen.device = self.entry.device_name().into();
        seen.fs_type = self.entry.fs_type.as_str().into();
        seen.is_read_only = self.entry.is_read_only || self.entry.is_in_emergency;
        seen.export = export::identify(&self.entry, location);
        seen.file_system = if self.has_quota(space, monitor) {
            location.real_path.as_str().into()
        } else {
            self.name.clone()
        };
    }

    /// A folder with a quota, as on XFS or CephFS, reports the quota as its size. It fills up by
    /// itself, so it counts as a file system of its own.
    fn has_quota(&self, space: Option<Space>, monitor: &Monitor) -> bool {
        let of_top = monitor
            .state(&check_of(&self.name))
            .reply
            .and_then(|it| it.space);
        match (space, of_top) {
            (Some(own), Some(top)) => {
                own.bytes_total.abs_diff(top.bytes_total) > top.bytes_total / 10
            }
            _ => false,
        }
    }

    fn reading(
        &self,
        name: &Name,
        space: Space,
        is_shared: bool,
        monitor: &Monitor,
    ) -> FileSystemReading {
        let rates = self
            .io_source()
            .and_then(|source| monitor.meter_of(&source)?.rates);
        FileSystemReading {
            name: name.clone(),
            usage: Reading {
                device: self.entry.device_name().into(),
                server: self.entry.server().map(Into::into),
                ..space.to_reading()
            },
            io: rates.map(|rates| IoReading {
                is_shared,
                rates,
                ..IoReading::default()
            }),
        }
    }
}
