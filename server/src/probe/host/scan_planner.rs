//! Decides which volumes a scan of the processes looks for, and how much effort it makes.

use std::collections::BTreeSet;
use std::time::Instant;

use domain::facts::Release;

use super::holders::Candidate;
use super::kernel::{BlockDevice, Liveness};
use super::layout::Layout;
use super::mount_table::MountTable;
use super::paths::HostPaths;
use super::processes::Effort;
use super::scan_targets::ScanTargets;
use super::tracker::{Bookmark, SEARCH_TIME, TrackedMount};

#[derive(Default)]
pub struct ScanPlanner {
    pub targets: ScanTargets,
    /// The mounts that called for a full search at the last scan.
    unexplained: BTreeSet<Unexplained>,
    last_full_search: Option<Instant>,
}

/// A mount whose holders only a search of every file of every process can find.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Unexplained {
    mount_id: i32,
    /// This makes a release count as new, so that it gets a full search at once.
    is_just_released: bool,
}

impl ScanPlanner {
    /// Sets [`Self::targets`], and returns the mounts that can have holders. `livenesses` has one
    /// entry for each of `mounts`.
    pub fn plan<'a>(
        &mut self,
        mounts: &'a [TrackedMount],
        livenesses: &[Liveness],
        layout: &Layout,
        paths: &HostPaths,
        table: &MountTable,
        has_broken_mount: bool,
    ) -> (Vec<Candidate<'a>>, Effort) {
        let mut targets = ScanTargets::default();
        targets.foreign_mounts.clone_from(&layout.foreign_mounts);
        for folder in paths.stale_folders() {
            targets.add_stale(folder);
        }
        let mut candidates = Vec::new();
        let mut unexplained = BTreeSet::new();
        for (position, (tracked, &liveness)) in mounts.iter().zip(livenesses).enumerate() {
            let Some(bookmark) = &tracked.bookmark else {
                continue;
            };
            let seeks_file_system = may_have_open_files(tracked, liveness);
            let disk = own_disk(tracked, bookmark);
            if !seeks_file_system && disk.is_none() {
                continue;
            }
            let Bookmark {
                subtree, mount_id, ..
            } = bookmark;
            let mount_id = *mount_id;
            let is_mounted = tracked.entry.is_some();
            candidates.push(Candidate {
                position,
                subtree,
                mount_id,
                allocation: tracked.mount.of.allocation.as_ref(),
            });
            // Whoever writes to the device itself holds the volume too, even after its file system
            // is released.
            if let Some(disk) = disk {
                targets.disks.insert(disk.number().into(), subtree.clone());
            }
            if seeks_file_system {
                targets.add(subtree, &tracked.mount.fs_type);
                if !is_mounted {
                    targets.detached.insert(mount_id, subtree.clone());
                }
            }
            let lacks_its_task = !tracked.is_staging() && tracked.lacks_holder;
            let has_unknown_holder = seeks_file_system && (!is_mounted || lacks_its_task);
            // A release counts only once a full search has found no process that writes to the
            // device itself.
            let is_just_released =
                liveness == Liveness::Released && tracked.release != Some(Release::Confirmed);
            if has_unknown_holder || is_just_released {
                unexplained.insert(Unexplained {
                    mount_id,
                    is_just_released,
                });
            }
        }
        targets.mount_points = targets
            .devices()
            .flat_map(|device| table.on_device(device))
            .filter(|it| targets.volume_of(&it.subtree).is_some())
            .map(|it| it.point.clone())
            .collect();

        let is_full_search = self.is_full_search_due(&unexplained);
        let reads_all = is_full_search || has_broken_mount || targets != self.targets;
        // A scan that reads only some processes can afford to be thorough, which it must be to find
        // the files of a detached mount.
        let is_thorough = is_full_search || !reads_all && !targets.detached.is_empty();
        if is_full_search {
            self.last_full_search = Some(Instant::now());
        }
        self.unexplained = unexplained;
        self.targets = targets;
        (
            candidates,
            Effort {
                reads_all,
                is_thorough,
            },
        )
    }

    /// A full search is made at once for a mount that is newly unexplained, and then again at
    /// intervals while any stays so.
    fn is_full_search_due(&self, unexplained: &BTreeSet<Unexplained>) -> bool {
        if !unexplained.is_subset(&self.unexplained) {
            return true;
        }
        !unexplained.is_empty()
            && self
                .last_full_search
                .is_none_or(|at| at.elapsed() >= SEARCH_TIME)
    }
}

/// Whether to look for processes that hold the mount's file system.
fn may_have_open_files(tracked: &TrackedMount, liveness: Liveness) -> bool {
    let has_just_left = tracked.left_at.is_some_and(|at| at.elapsed() < SEARCH_TIME);
    liveness != Liveness::Released && (has_just_left || tracked.is_still_present())
}

/// The volume's block device, if the volume has all of it and the host still has it.
fn own_disk<'a>(tracked: &TrackedMount, bookmark: &'a Bookmark) -> Option<&'a BlockDevice> {
    let has_whole_disk = tracked.mount.of.is_block_device || bookmark.subtree.root == "/";
    match &bookmark.disk {
        Some(disk) if has_whole_disk && (tracked.entry.is_some() || disk.is_attached()) => {
            Some(disk)
        }
        _ => None,
    }
}
