//! Tracks each volume's file system from its mount at one of Nomad's paths until its release.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use domain::facts::{FormerMount, Mount, MountPath, Release};
use serde::{Deserialize, Serialize};

use super::kernel::{BlockDevice, Liveness, SysfsEntry};
use super::layout::Layout;
use super::mount_table::{MountEntry, MountTable, Subtree};

/// A former mount that nothing holds is dropped this long after its unmount, and only when the node
/// mounts some volume again. On a lost node, the former mount is the proof that the dashboard waits
/// for.
const KEEP_FORMER_FOR: Duration = Duration::from_secs(25 * 3_600);
/// The shorter time that applies when the node mounts the same volume again.
const KEEP_SUPERSEDED_FOR: Duration = Duration::from_secs(3_600);
const MAX_FORMER_MOUNTS: usize = 500;
/// For this long after an unmount, the probe looks for holders even if nothing says that there are
/// any. It is also how often all processes are searched again while a holder is still unknown.
pub const SEARCH_TIME: Duration = Duration::from_secs(60);

/// Everything that is needed to find a file system again. A probe writes no file, so it sends the
/// bookmark with every report, and the dashboard hands it back to a probe that restarts. That is
/// why its serialized names are short.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    #[serde(rename = "f")]
    pub subtree: Subtree,
    #[serde(rename = "m")]
    pub mount_id: i32,
    #[serde(rename = "r")]
    pub sysfs_entry: Option<SysfsEntry>,
    #[serde(rename = "d")]
    pub disk: Option<BlockDevice>,
    /// The host had the file system mounted before Nomad did, so it is meant to stay mounted.
    #[serde(rename = "s")]
    pub stays_mounted: bool,
    /// The probe has opened its folder before, so a refusal to open it is a change.
    #[serde(rename = "o")]
    pub has_opened: bool,
    /// How many errors the file system had on record when it was mounted.
    #[serde(rename = "e")]
    pub old_errors: u32,
}

pub struct TrackedMount {
    /// The mount as it is reported. The tracker sets its path and its device, and each inspection
    /// sets its state and its processes.
    pub mount: Mount,
    /// `None` for a mount that was restored from before the host's last boot, or without a readable
    /// bookmark.
    pub bookmark: Option<Bookmark>,
    /// Its line in the mount table. `None` once it has been unmounted from Nomad's path.
    pub entry: Option<MountEntry>,
    pub left_at: Option<Instant>,
    /// What the last inspection concluded. `None` while the file system is mounted or held.
    pub release: Option<Release>,
    /// The last inspection found no process that uses the mount.
    pub lacks_holder: bool,
}

#[derive(Default)]
pub struct Tracker {
    /// First the present mounts in the order of their paths, and then the former mounts, the latest
    /// first.
    pub mounts: Vec<TrackedMount>,
}

impl Bookmark {
    fn new(entry: &MountEntry, path: &MountPath, table: &MountTable) -> Self {
        let disk = BlockDevice::under(entry, path.is_block_device);
        let sysfs_entry = if path.is_block_device {
            None
        } else {
            SysfsEntry::find(entry, disk.as_ref())
        };
        let old_errors = match &sysfs_entry {
            Some(sysfs_entry) => errors_before_mount(sysfs_entry, entry, path),
            None => 0,
        };
        let first_mount = table
            .on_device(&entry.subtree.device)
            .find(|other| entry.subtree.includes(&other.subtree));
        Self {
            subtree: entry.subtree.clone(),
            mount_id: entry.id,
            sysfs_entry,
            disk,
            stays_mounted: first_mount.is_some_and(|first| !MountPath::is_like(&first.point)),
            has_opened: false,
            old_errors,
        }
    }

    /// Asks the kernel whether this file system still exists.
    pub fn liveness(&self) -> Liveness {
        match (&self.sysfs_entry, &self.disk) {
            (Some(sysfs_entry), _) => sysfs_entry.liveness(),
            // Nothing can write to a device that the host no longer has.
            (None, Some(disk)) if !disk.is_attached() => Liveness::Released,
            (None, _) => Liveness::NotReported,
        }
    }

    /// Whether the device number is all that identifies the file system. The kernel gives that
    /// number to another file system once this one is gone.
    fn has_only_a_number(&self) -> bool {
        self.sysfs_entry.is_none() && self.disk.is_none()
    }
}

/// If the file system's last error came after it was mounted, that error counts as new, even if it
/// came before the probe started.
fn errors_before_mount(sysfs_entry: &SysfsEntry, entry: &MountEntry, path: &MountPath) -> u32 {
    let errors = sysfs_entry.errors();
    if errors > 0 && sysfs_entry.last_error_at() > mounted_at(entry, path) {
        errors - 1
    } else {
        errors
    }
}

/// When the mount was made, in seconds since 1970. Nomad creates the folder above an allocation's
/// mount just before it has the volume mounted, so that folder's time tells. For any other mount
/// this is `u64::MAX`, which no error comes after.
fn mounted_at(entry: &MountEntry, path: &MountPath) -> Option<u64> {
    let folder = Path::new(MountPath::nomads_part(&entry.point)?).parent()?;
    match folder.metadata() {
        Ok(folder) if path.allocation.is_some() => Some(folder.mtime() as u64),
        _ => Some(u64::MAX),
    }
}

/// A mount's path below the state folder, and what is mounted there.
type MountKey = (String, Option<Subtree>);

impl TrackedMount {
    fn new(entry: &MountEntry, path: &MountPath, table: &MountTable) -> Self {
        let bookmark = Bookmark::new(entry, path, table);
        let mut device = entry.device_name().to_owned();
        if path.is_block_device
            && let Some(name) = bookmark.disk.as_ref().and_then(BlockDevice::name)
        {
            device = format!("/dev/{name}");
        }
        let mount = Mount {
            of: path.clone(),
            device: device.into(),
            fs_type: entry.fs_type.as_str().into(),
            ..Mount::default()
        };
        Self {
            mount,
            bookmark: Some(bookmark),
            entry: None,
            left_at: None,
            release: None,
            lacks_holder: false,
        }
    }

    /// Rebuilds a mount that an earlier probe on this host reported.
    fn restored(former: FormerMount, has_rebooted: bool) -> Self {
        let FormerMount { mount, release } = former;
        let bookmark: Option<Bookmark> = if has_rebooted {
            None
        } else {
            serde_json::from_str(&mount.bookmark).ok()
        };
        let was_given_up =
            !mount.is_on_host && mount.processes.is_empty() && release == Release::Unknown;
        let release = match &bookmark {
            // No file system outlives its kernel.
            None if has_rebooted => Some(Release::Confirmed),
            // Without a bookmark nothing can be checked, so only a release that was proved before
            // still holds.
            None if release == Release::Confirmed => Some(Release::Confirmed),
            None => Some(Release::Unknown),
            // The number may since have gone to any other file system, so a process that holds that
            // number now says nothing about this one.
            Some(bookmark) if was_given_up && bookmark.has_only_a_number() => {
                Some(Release::Unknown)
            }
            // It counts as held until the next inspection has judged it.
            Some(_) => None,
        };
        // A mount that is already judged is dated back, so that no search for its holders starts.
        let left_at = match release {
            Some(_) => Instant::now().checked_sub(SEARCH_TIME),
            None => None,
        };
        Self {
            mount: identity_of(&mount),
            bookmark,
            entry: None,
            left_at,
            release,
            lacks_holder: false,
        }
    }

    pub fn subtree(&self) -> Option<&Subtree> {
        Some(&self.bookmark.as_ref()?.subtree)
    }

    pub fn is_staging(&self) -> bool {
        self.mount.of.allocation.is_none()
    }

    /// Whether the last inspection found the file system mounted, held, or kept by an idle mount.
    pub fn is_still_present(&self) -> bool {
        matches!(self.release, None | Some(Release::KeptIdle))
    }

    /// Whether `entry` is a new mount on this mount's path. A path can be mounted again with all
    /// the same numbers, and then only the kernel's record in `/sys` tells the two apart.
    pub fn is_mounted_anew(&self, entry: &MountEntry) -> bool {
        let Some(bookmark) = &self.bookmark else {
            return false;
        };
        // An allocation's raw device is mounted only once, and that mount outlives the disk. So a
        // later disk that gets the same device number is not this volume.
        let is_left_over =
            self.mount.of.is_block_device && !self.is_staging() && bookmark.mount_id == entry.id;
        !is_left_over && bookmark.liveness() == Liveness::Released
    }

    fn key(&self) -> MountKey {
        let state_folder = MountPath::state_folder(&self.mount.path).unwrap_or_default();
        let name = &self.mount.path[state_folder.len()..];
        (name.into(), self.subtree().cloned())
    }

    fn set_mounted(&mut self, entry: &MountEntry) {
        if let Some(bookmark) = &mut self.bookmark {
            bookmark.mount_id = entry.id;
        }
        self.mount.path.clone_from(&entry.point);
        self.mount.writable = !entry.is_read_only && !entry.is_in_emergency;
        self.entry = Some(entry.clone());
        self.left_at = None;
        self.release = None;
    }

    pub fn to_mount(&self) -> Mount {
        let bookmark = match &self.bookmark {
            Some(bookmark) => serde_json::to_string(bookmark).unwrap_or_default(),
            None => String::new(),
        };
        Mount {
            is_on_host: self.entry.is_some(),
            bookmark: bookmark.into(),
            ..self.mount.clone()
        }
    }
}

/// A copy of what identifies the mount, without what an inspection found out about it.
pub fn identity_of(mount: &Mount) -> Mount {
    Mount {
        path: mount.path.clone(),
        of: mount.of.clone(),
        device: mount.device.clone(),
        fs_type: mount.fs_type.clone(),
        writable: mount.writable,
        ..Mount::default()
    }
}

impl Tracker {
    /// Brings the list up to date after the mount table has changed.
    pub fn update(&mut self, layout: &Layout, table: &MountTable) {
        let earlier_order: Vec<_> = self.mounts.iter().map(TrackedMount::key).collect();
        let mut earlier: HashMap<_, _> = self.mounts.drain(..).map(|it| (it.key(), it)).collect();

        let mut newly_mounted = HashSet::new();
        for (name, (entry, path)) in &layout.volumes {
            let key = (name.clone(), Some(entry.subtree.clone()));
            let mut tracked = match earlier.remove(&key) {
                Some(same) if same.bookmark.is_some() && !same.is_mounted_anew(entry) => same,
                _ => {
                    newly_mounted.insert(path.volume.clone());
                    TrackedMount::new(entry, path, table)
                }
            };
            tracked.set_mounted(entry);
            self.mounts.push(tracked);
        }

        // Whatever is left in `earlier` is no longer mounted at its path.
        let mut droppable = 0;
        for key in &earlier_order {
            let Some(mut former) = earlier.remove(key) else {
                continue;
            };
            former.entry = None;
            let left_at = *former.left_at.get_or_insert_with(Instant::now);
            // A mount whose file system is still present is never dropped.
            if !former.is_still_present() {
                droppable += 1;
                let lifetime = if newly_mounted.contains(&former.mount.of.volume) {
                    KEEP_SUPERSEDED_FOR
                } else {
                    KEEP_FORMER_FOR
                };
                let has_expired = !newly_mounted.is_empty() && left_at.elapsed() > lifetime;
                if has_expired || droppable > MAX_FORMER_MOUNTS {
                    continue;
                }
            }
            self.mounts.push(former);
        }
    }

    /// Takes over the mounts that the dashboard remembers of this host. Call [`Self::update`]
    /// afterwards.
    pub fn restore(&mut self, remembered: Vec<FormerMount>, has_rebooted: bool) {
        let mut positions: HashMap<_, _> = self
            .mounts
            .iter()
            .enumerate()
            .map(|(position, it)| (it.key(), position))
            .collect();
        for former in remembered {
            let restored = TrackedMount::restored(former, has_rebooted);
            let Some(&position) = positions.get(&restored.key()) else {
                positions.insert(restored.key(), self.mounts.len());
                self.mounts.push(restored);
                continue;
            };
            // This probe has the same mount. The earlier bookmark knows more of its past, unless
            // the path has been mounted again since.
            let own = &mut self.mounts[position];
            let is_mounted_anew = own
                .entry
                .as_ref()
                .is_some_and(|entry| restored.is_mounted_anew(entry));
            if restored.bookmark.is_some() && !is_mounted_anew {
                own.bookmark = restored.bookmark;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(tracker: &mut Tracker, allocations: &[&str]) {
        let line = |(id, allocation): (u32, &&str)| {
            format!(
                "{id} 1 0:9{id} / /c/csi/node/disk/per-alloc/{allocation}/db/rw-file-system-x rw - tmpfs tmpfs rw\n"
            )
        };
        let text = (2..)
            .zip(allocations)
            .map(line)
            .fold("1 0 8:0 / / rw - ext4 /dev/a rw\n".to_owned(), |a, b| {
                a + &b
            });
        let table = MountTable::parse(&text).unwrap();
        tracker.update(&Layout::of(&table, Path::new("/c")), &table);
    }

    fn outline(tracker: &Tracker) -> Vec<String> {
        let each = |it: &TrackedMount| {
            format!(
                "{} {} {:?}",
                it.mount.of.allocation.as_ref().unwrap(),
                it.entry.is_some(),
                it.release
            )
        };
        tracker.mounts.iter().map(each).collect()
    }

    #[test]
    fn a_new_probe_goes_on_tracking_and_only_a_reboot_proves_a_release_by_itself() {
        let mut first = Tracker::default();
        update(&mut first, &["a1", "a2"]);
        for tracked in &mut first.mounts {
            tracked.bookmark.as_mut().unwrap().has_opened = true;
        }
        let restored = |has_rebooted, has_bookmarks: bool| {
            let former = |it: &TrackedMount| {
                let mut mount = it.to_mount();
                if !has_bookmarks {
                    mount.bookmark = "".into();
                }
                FormerMount {
                    mount: mount.into(),
                    release: Release::Unknown,
                }
            };
            let mut second = Tracker::default();
            update(&mut second, &["a1"]);
            second.restore(first.mounts.iter().map(former).collect(), has_rebooted);
            update(&mut second, &["a1"]);
            (
                second.mounts[0].bookmark.as_ref().unwrap().has_opened,
                outline(&second).pop().unwrap(),
            )
        };
        assert_eq!(restored(false, true), (true, "a2 false None".into()));
        let left = Mount {
            is_on_host: false,
            ..first.mounts[1].to_mount()
        };
        let mut second = Tracker::default();
        second.restore(
            vec![FormerMount {
                mount: left.into(),
                release: Release::Unknown,
            }],
            false,
        );
        assert_eq!(
            outline(&second),
            ["a2 false Some(Unknown)"],
            "its number is not sought again"
        );
        assert_eq!(
            restored(true, true),
            (false, "a2 false Some(Confirmed)".into())
        );
        assert_eq!(
            restored(false, false),
            (false, "a2 false Some(Unknown)".into())
        );
    }

    #[test]
    fn a_bookmark_of_an_earlier_probe_is_read_and_written_unchanged() {
        let stored = r#"{"f":["7:0","/"],"m":5,"r":["/sys/fs/ext4/loop0",11],"d":["7:0",12,3],"s":false,"o":true,"e":0}"#;
        let bookmark: Bookmark = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&bookmark).unwrap(), stored);
    }
}
