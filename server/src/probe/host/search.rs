//! Decides for which file systems a scan looks, and how hard.

use std::time::Instant;

use domain::facts::{MountPath, Release};

use super::followed::{Bookmark, Followed, SEARCH_TIME};
use super::holders::Candidate;
use super::kernel::{BlockDevice, Registration, Word};
use super::layout::Layout;
use super::processes::Effort;
use super::table::Table;
use super::wanted::Wanted;

#[derive(Default)]
pub struct Search {
    pub wanted: Wanted,
    /// The IDs of the mounts whose holders were unknown at the last scan, each with whether it was released, and when all
    /// processes were last searched.
    unexplained: (Vec<(i32, bool)>, Option<Instant>),
}

/// The kernel's word on a former mount. When its disk has since been mounted again outside Nomad, in any namespace,
/// that file system is followed in its place.
pub fn ask_kernel(mark: &mut Bookmark, table: &Table) -> Word {
    let word = mark.word();
    let Some(disk) = mark
        .disk
        .as_ref()
        .filter(|disk| word == Word::Released && disk.is_attached())
    else {
        return word;
    };
    if let Some(again) = Registration::on(disk).filter(|_| !has_nomads_mount(disk, table)) {
        mark.registration = Some(again);
        return Word::Alive;
    }
    // ext4 leaves `/sys` before its last writes, which a device that hangs can hold for long.
    let is_mounted = table.on_device(&mark.files.device).next().is_some();
    if !is_mounted && disk.in_flight()[1] > 0 {
        Word::Silent
    } else {
        Word::Released
    }
}

fn has_nomads_mount(disk: &BlockDevice, table: &Table) -> bool {
    // btrfs numbers itself as if it had no device.
    let of_btrfs = table.entries.iter().filter(|it| it.fs_type == "btrfs");
    let of_btrfs = of_btrfs.filter(|it| BlockDevice::under(it, false).as_ref() == Some(disk));
    table
        .on_device(disk.number())
        .chain(of_btrfs)
        .any(|it| MountPath::is_like(&it.point))
}

impl Search {
    /// `words` has the kernel's word for each of `all`. Returns the mounts that can have holders.
    pub fn prepare<'a>(
        &mut self,
        all: &'a [Followed],
        words: &[Word],
        (layout, table): (&Layout, &Table),
        has_trouble: bool,
    ) -> (Vec<Candidate<'a>>, Effort) {
        let mut wanted = Wanted::default();
        wanted.foreign_mounts.clone_from(&layout.foreign_mounts);
        let (mut candidates, mut unexplained) = (Vec::new(), Vec::new());
        for (position, (followed, word)) in all.iter().zip(words).enumerate() {
            let Some(mark) = &followed.mark else { continue };
            let is_mounted = followed.entry.is_some();
            let is_recent = followed
                .left_at
                .is_some_and(|at| at.elapsed() < SEARCH_TIME);
            let is_sought = *word != Word::Released
                && (is_recent || followed.release <= Some(Release::KeptIdle));
            // Whoever writes to the device itself holds the volume too, also after its file system is released.
            let has_whole_disk = followed.mount.of.is_block_device || mark.files.root == "/";
            let disk = mark
                .disk
                .as_ref()
                .filter(|disk| has_whole_disk && (is_mounted || disk.is_attached()));
            if !is_sought && disk.is_none() {
                continue;
            }
            candidates.push((
                position,
                &mark.files,
                mark.mount_id,
                followed.mount.of.allocation.as_ref(),
            ));
            wanted.disks.extend(
                disk.map(BlockDevice::number)
                    .map(|number| (number.into(), mark.files.clone())),
            );
            if is_sought {
                wanted.add(&mark.files, &followed.mount.fs_type);
            }
            if is_sought && !is_mounted {
                wanted.detached.insert(mark.mount_id, mark.files.clone());
            }
            let has_no_task = followed.mount.of.allocation.is_some() && followed.lacks_holder;
            // A release counts only once no process is found to write to the device itself.
            let is_just_released =
                *word == Word::Released && followed.release != Some(Release::Confirmed);
            if is_sought && (!is_mounted || has_no_task) || is_just_released {
                unexplained.push((mark.mount_id, is_just_released));
            }
        }
        let mounts = wanted.devices().flat_map(|device| table.on_device(device));
        wanted.points = mounts
            .filter(|it| wanted.volume_of(&it.files).is_some())
            .map(|it| it.point.clone())
            .collect();

        let (known, searched_at) = &self.unexplained;
        let is_new = unexplained
            .iter()
            .any(|id| known.binary_search(id).is_err());
        let searches_all = is_new
            || !unexplained.is_empty() && searched_at.is_none_or(|at| at.elapsed() >= SEARCH_TIME);
        let reads_all = searches_all || has_trouble || wanted != self.wanted;
        let effort = Effort {
            reads_all,
            is_thorough: searches_all || !reads_all && !wanted.detached.is_empty(),
        };
        unexplained.sort_unstable();
        self.unexplained = (
            unexplained,
            if searches_all {
                Some(Instant::now())
            } else {
                *searched_at
            },
        );
        self.wanted = wanted;
        (candidates, effort)
    }
}
