//! Decides for which file systems a scan looks, and how hard.

use std::time::{Duration, Instant};

use domain::facts::Release;

use super::followed::{Bookmark, Followed};
use super::holders::Candidate;
use super::kernel::{BlockDevice, Registration, Word};
use super::layout::Layout;
use super::processes::Effort;
use super::release;
use super::table::Table;
use super::wanted::Wanted;

/// For this long after its unmount, holders are looked for even where nothing says that there are any. It is also how
/// often every process is searched again while a holder is still unknown.
const SEARCH_TIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Search {
    pub wanted: Wanted,
    /// The IDs of the mounts whose holders were unknown at the last scan, and when all processes were last searched.
    unexplained: (Vec<i32>, Option<Instant>),
}

/// The kernel's word on a former mount. When its disk has since been mounted again outside Nomad, that file system is
/// followed in its place.
pub fn ask_kernel(mark: &mut Bookmark, table: &Table) -> Word {
    let word = mark.word();
    let Some(disk) = mark.disk.as_ref().filter(|disk| word == Word::Released && disk.is_attached()) else {
        return word;
    };
    let again = release::other_mounts(mark, table).first().and_then(|entry| Registration::find(entry, Some(disk)));
    if again.is_some() {
        mark.registration = again;
        return Word::Alive;
    }
    // ext4 leaves `/sys` before its last writes, which a device that hangs can hold for long.
    let is_mounted = table.on_device(&mark.files.device).next().is_some();
    if !is_mounted && disk.in_flight()[1] > 0 { Word::Silent } else { Word::Released }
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
            let is_recent = followed.left_at.is_some_and(|at| at.elapsed() < SEARCH_TIME);
            let is_sought = *word != Word::Released && (is_recent || followed.release <= Some(Release::KeptIdle));
            // Whoever writes to the device itself holds the volume too, also after its file system is released.
            let has_whole_disk = followed.mount.of.is_block_device || mark.files.root == "/";
            let disk = mark.disk.as_ref().filter(|disk| has_whole_disk && (is_mounted || disk.is_attached()));
            if !is_sought && disk.is_none() {
                continue;
            }
            candidates.push((position, &mark.files, mark.mount_id, followed.mount.of.allocation.as_ref()));
            wanted.disks.extend(disk.map(BlockDevice::number).map(|number| (number.into(), mark.files.clone())));
            if is_sought {
                wanted.add(&mark.files);
            }
            if is_sought && !is_mounted {
                wanted.detached.insert(mark.mount_id, mark.files.clone());
            }
            let has_no_task = followed.mount.of.allocation.is_some() && followed.lacks_holder;
            if is_sought && (!is_mounted || has_no_task) {
                unexplained.push(mark.mount_id);
            }
        }
        let mounts = wanted.devices().flat_map(|device| table.on_device(device));
        wanted.points = mounts.filter(|it| wanted.volume_of(&it.files).is_some()).map(|it| it.point.clone()).collect();

        let (known, searched_at) = &self.unexplained;
        let is_new = unexplained.iter().any(|id| known.binary_search(id).is_err());
        let searches_all =
            is_new || !unexplained.is_empty() && searched_at.is_none_or(|at| at.elapsed() >= SEARCH_TIME);
        let reads_all = searches_all || has_trouble || wanted != self.wanted;
        let effort = Effort { reads_all, is_thorough: searches_all || !reads_all && !wanted.detached.is_empty() };
        unexplained.sort_unstable();
        self.unexplained = (unexplained, if searches_all { Some(Instant::now()) } else { *searched_at });
        self.wanted = wanted;
        (candidates, effort)
    }
}
