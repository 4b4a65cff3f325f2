//! The file systems that the probe follows, from their mount at one of Nomad's paths to their release.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use domain::facts::{FormerMount, Mount, MountPath, Release};
use serde::{Deserialize, Serialize};

use super::kernel::{BlockDevice, Registration, Word};
use super::layout::Layout;
use super::table::{Entry, Files, Table};

/// A former mount is dropped this long after it left, and only once the node mounts again. On a node that is lost, it is
/// the proof that the dashboard waits for.
const KEPT_FOR: Duration = Duration::from_secs(25 * 3_600);
/// When the same volume is what it mounts.
const SUPERSEDED_AFTER: Duration = Duration::from_secs(3_600);
const MOST_FORMER: usize = 500;
/// For this long after its unmount, holders are looked for even where nothing says that there are any. It is also how
/// often every process is searched again while a holder is still unknown.
pub const SEARCH_TIME: Duration = Duration::from_secs(60);

/// All that it takes to find a file system again. It travels with every report, so its names are short.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    #[serde(rename = "f")]
    pub files: Files,
    #[serde(rename = "m")]
    pub mount_id: i32,
    #[serde(rename = "r")]
    pub registration: Option<Registration>,
    #[serde(rename = "d")]
    pub disk: Option<BlockDevice>,
    /// The host had it mounted before Nomad did, so it is meant to stay.
    #[serde(rename = "s")]
    pub stays_mounted: bool,
    /// It has let the probe in, so a refusal is a change.
    #[serde(rename = "o")]
    pub has_opened: bool,
    /// How many errors it had on record when it was mounted.
    #[serde(rename = "e")]
    pub old_errors: u32,
}

pub struct Followed {
    /// Its path and what kind it is. A look adds the rest.
    pub mount: Mount,
    /// `None` for one from before the host's last start.
    pub mark: Option<Bookmark>,
    /// `None` once it has left its path.
    pub entry: Option<Entry>,
    pub left_at: Option<Instant>,
    /// At the last look. `None` while it is mounted or held.
    pub release: Option<Release>,
    /// The last look found no process that has it.
    pub lacks_holder: bool,
}

/// Those on the host by their paths, and then the former ones, the latest first.
#[derive(Default)]
pub struct Following(pub Vec<Followed>);

impl Bookmark {
    fn new(entry: &Entry, path: &MountPath, table: &Table) -> Self {
        let disk = BlockDevice::under(entry, path.is_block_device);
        let registration = if path.is_block_device {
            None
        } else {
            Registration::find(entry, disk.as_ref())
        };
        let mut old_errors = registration.as_ref().map_or(0, Registration::errors);
        // An error since the mount is new, even if it came before the probe did.
        if old_errors > 0
            && registration.as_ref().and_then(Registration::last_error_at) > mounted_at(entry, path)
        {
            old_errors -= 1;
        }
        let first = table
            .on_device(&entry.files.device)
            .find(|other| entry.files.includes(&other.files));
        Self {
            files: entry.files.clone(),
            mount_id: entry.id,
            stays_mounted: first.is_some_and(|first| !MountPath::is_like(&first.point)),
            has_opened: false,
            registration,
            disk,
            old_errors,
        }
    }

    pub fn word(&self) -> Word {
        match (&self.registration, &self.disk) {
            (Some(registration), _) => registration.word(),
            // Nothing can write to a device that the host no longer has.
            (None, Some(disk)) if !disk.is_attached() => Word::Released,
            (None, _) => Word::Silent,
        }
    }
}

/// In seconds since 1970. Nomad makes the folder above an allocation's mount just before it has that mounted.
fn mounted_at(entry: &Entry, path: &MountPath) -> Option<u64> {
    let folder = Path::new(MountPath::nomads_part(&entry.point)?)
        .parent()?
        .metadata()
        .ok();
    Some(
        folder
            .filter(|_| path.allocation.is_some())
            .map_or(u64::MAX, |folder| folder.mtime() as u64),
    )
}

impl Followed {
    fn new(entry: &Entry, path: &MountPath, table: &Table) -> Self {
        let mark = Bookmark::new(entry, path, table);
        let raw_device = mark
            .disk
            .as_ref()
            .filter(|_| path.is_block_device)
            .and_then(BlockDevice::name);
        let mount = Mount {
            of: path.clone(),
            device: raw_device.map_or(entry.device_name().into(), |name| {
                format!("/dev/{name}").into()
            }),
            fs_type: entry.fs_type.as_str().into(),
            ..Mount::default()
        };
        Self {
            mount,
            mark: Some(mark),
            entry: None,
            left_at: None,
            release: None,
            lacks_holder: false,
        }
    }

    /// A path can be mounted anew with all the same numbers, which only the kernel's word tells. An allocation's raw
    /// device is mounted once, and that mount outlives the disk, so the next disk of that number is not the volume.
    pub fn is_mounted_anew(&self, entry: &Entry) -> bool {
        let Some(mark) = &self.mark else { return false };
        let is_left_over = self.mount.of.is_block_device
            && self.mount.of.allocation.is_some()
            && mark.mount_id == entry.id;
        !is_left_over && mark.word() == Word::Released
    }

    /// Its path below the state folder.
    fn name(&self) -> &str {
        &self.mount.path[MountPath::state_folder(&self.mount.path).map_or(0, str::len)..]
    }

    fn key(&self) -> (String, Option<Files>) {
        (
            self.name().into(),
            self.mark.as_ref().map(|mark| mark.files.clone()),
        )
    }

    pub fn to_mount(&self) -> Mount {
        let bookmark = self
            .mark
            .as_ref()
            .and_then(|mark| serde_json::to_string(mark).ok())
            .unwrap_or_default();
        Mount {
            is_on_host: self.entry.is_some(),
            bookmark: bookmark.into(),
            ..self.mount.clone()
        }
    }
}

impl Following {
    /// For when the mount table has changed.
    pub fn update(&mut self, layout: &Layout, table: &Table) {
        let order: Vec<_> = self.0.iter().map(Followed::key).collect();
        let mut known: HashMap<_, _> = self.0.drain(..).map(|it| (it.key(), it)).collect();
        let mut newly_mounted = HashSet::new();
        for (name, (entry, path)) in &layout.volumes {
            let before = known.remove(&(name.clone(), Some(entry.files.clone())));
            let is_the_same = |it: &Followed| it.mark.is_some() && !it.is_mounted_anew(entry);
            let mut followed = before.filter(is_the_same).unwrap_or_else(|| {
                newly_mounted.insert(path.volume.clone());
                Followed::new(entry, path, table)
            });
            followed
                .mark
                .iter_mut()
                .for_each(|mark| mark.mount_id = entry.id);
            followed.mount.path.clone_from(&entry.point);
            followed.mount.writable = !entry.is_read_only && !entry.is_in_emergency;
            self.0.push(Followed {
                entry: Some(entry.clone()),
                left_at: None,
                release: None,
                ..followed
            });
        }
        let mut settled = 0;
        for followed in order.iter().filter_map(|key| known.remove(key)) {
            let left_at = followed.left_at.unwrap_or_else(Instant::now);
            let lifetime = if newly_mounted.contains(&followed.mount.of.volume) {
                SUPERSEDED_AFTER
            } else {
                KEPT_FOR
            };
            let is_old = !newly_mounted.is_empty() && left_at.elapsed() > lifetime;
            // One that anything still holds is never dropped.
            if followed.release > Some(Release::KeptIdle) {
                settled += 1;
                if is_old || settled > MOST_FORMER {
                    continue;
                }
            }
            self.0.push(Followed {
                entry: None,
                left_at: Some(left_at),
                ..followed
            });
        }
    }

    /// Takes over what the dashboard remembers of this host. `update` must follow.
    pub fn recall(&mut self, remembered: Vec<FormerMount>, has_rebooted: bool) {
        let mut known: HashMap<_, _> = self
            .0
            .iter()
            .enumerate()
            .map(|(position, it)| (it.key(), position))
            .collect();
        for FormerMount { mount, release } in remembered {
            let mark: Option<Bookmark> = serde_json::from_str(&mount.bookmark)
                .ok()
                .filter(|_| !has_rebooted);
            // No file system outlives its kernel. Without a bookmark, only what was proved before still holds.
            let was_settled =
                !mount.is_on_host && mount.processes.is_empty() && release == Release::Unknown;
            let release = match &mark {
                None if has_rebooted => Some(Release::Confirmed),
                None => Some(release.max(Release::Unknown)),
                // Its number may have gone to anything since, so whoever has that now says nothing of it.
                Some(mark) if was_settled && mark.registration.is_none() && mark.disk.is_none() => {
                    Some(release)
                }
                Some(_) => None,
            };
            let Mount {
                path,
                of,
                device,
                fs_type,
                writable,
                ..
            } = Mount::clone(&mount);
            let mount = Mount {
                path,
                of,
                device,
                fs_type,
                writable,
                ..Mount::default()
            };
            let left_at = release.and(Instant::now().checked_sub(SEARCH_TIME));
            let earlier = Followed {
                mount,
                mark,
                entry: None,
                left_at,
                release,
                lacks_holder: false,
            };
            match known
                .get(&earlier.key())
                .map(|position| &mut self.0[*position])
            {
                Some(own)
                    if earlier.mark.is_some()
                        && own
                            .entry
                            .as_ref()
                            .is_none_or(|it| !earlier.is_mounted_anew(it)) =>
                {
                    own.mark = earlier.mark;
                }
                Some(_) => {}
                None => {
                    known.insert(earlier.key(), self.0.len());
                    self.0.push(earlier);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(following: &mut Following, allocations: &[&str]) {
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
        let table = Table::parse(&text).unwrap();
        following.update(&Layout::of(&table, Path::new("/c")), &table);
    }

    fn outline(following: &Following) -> Vec<String> {
        let each = |it: &Followed| {
            format!(
                "{} {} {:?}",
                it.mount.of.allocation.as_ref().unwrap(),
                it.entry.is_some(),
                it.release
            )
        };
        following.0.iter().map(each).collect()
    }

    #[test]
    fn a_new_probe_goes_on_following_and_only_a_reboot_proves_a_release_by_itself() {
        let mut first = Following::default();
        update(&mut first, &["a1", "a2"]);
        first
            .0
            .iter_mut()
            .flat_map(|it| &mut it.mark)
            .for_each(|mark| mark.has_opened = true);
        let recalled = |has_rebooted, has_bookmarks: bool| {
            let former = |it: &Followed| {
                let mut mount = it.to_mount();
                mount.bookmark = if has_bookmarks {
                    mount.bookmark
                } else {
                    "".into()
                };
                FormerMount {
                    mount: mount.into(),
                    release: Release::Unknown,
                }
            };
            let mut second = Following::default();
            update(&mut second, &["a1"]);
            second.recall(first.0.iter().map(former).collect(), has_rebooted);
            update(&mut second, &["a1"]);
            (
                second.0[0].mark.as_ref().unwrap().has_opened,
                outline(&second).pop().unwrap(),
            )
        };
        assert_eq!(recalled(false, true), (true, "a2 false None".into()));
        let left = Mount {
            is_on_host: false,
            ..first.0[1].to_mount()
        };
        let mut second = Following::default();
        second.recall(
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
            recalled(true, true),
            (false, "a2 false Some(Confirmed)".into())
        );
        assert_eq!(
            recalled(false, false),
            (false, "a2 false Some(Unknown)".into())
        );
    }
}
