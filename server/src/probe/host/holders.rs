//! Assigns each process that holds a volume to one of that volume's mounts.

use std::collections::{HashMap, HashSet};

use domain::AllocationId;

use super::mount_table::Subtree;
use super::open_files::OpenFile;
use super::processes::{FoundProcess, Scan};

/// A tracked mount that can have holders.
pub struct Candidate<'a> {
    /// Its position in the tracker's list.
    pub position: usize,
    pub subtree: &'a Subtree,
    pub mount_id: i32,
    pub allocation: Option<&'a AllocationId>,
}

/// Finds the position of the mount that a process belongs with.
#[derive(Default)]
struct CandidateIndex<'a> {
    by_allocation: HashMap<(&'a Subtree, &'a AllocationId), usize>,
    by_mount_id: HashMap<(&'a Subtree, i32), usize>,
    first_of_volume: HashMap<&'a Subtree, usize>,
}

impl<'a> CandidateIndex<'a> {
    fn new(candidates: &[Candidate<'a>]) -> Self {
        let mut index = Self::default();
        for &Candidate {
            position,
            subtree,
            mount_id,
            allocation,
        } in candidates
        {
            if let Some(allocation) = allocation {
                index
                    .by_allocation
                    .entry((subtree, allocation))
                    .or_insert(position);
            }
            index
                .by_mount_id
                .entry((subtree, mount_id))
                .or_insert(position);
            index.first_of_volume.entry(subtree).or_insert(position);
        }
        index
    }

    /// A process belongs with the mount of its own allocation, or else with the mount through which
    /// it has a file open, or else with the volume's first mount.
    fn position_for(
        &self,
        volume: &Subtree,
        allocation: Option<&AllocationId>,
        mount_id: Option<i32>,
    ) -> Option<usize> {
        let of_allocation =
            allocation.and_then(|id| self.by_allocation.get(&(volume, id)).copied());
        let of_open_file = mount_id.and_then(|id| self.by_mount_id.get(&(volume, id)).copied());
        of_allocation
            .or(of_open_file)
            .or(self.first_of_volume.get(volume).copied())
    }
}

#[derive(Default)]
pub struct Holders<'a> {
    /// The processes that use each mount, by the mount's position.
    users: HashMap<usize, Vec<&'a FoundProcess>>,
    /// The processes whose namespace keeps a device mounted, by the device.
    keepers: HashMap<&'a str, Vec<&'a FoundProcess>>,
    /// The position of each volume's first mount.
    firsts: HashSet<usize>,
}

impl<'a> Holders<'a> {
    /// The processes of `foreign_allocations`, which belong to another client on this host, are
    /// left out.
    pub fn of(
        scan: &'a Scan,
        candidates: &[Candidate],
        foreign_allocations: &HashSet<AllocationId>,
        is_plugin: impl Fn(&AllocationId) -> bool,
    ) -> Self {
        let index = CandidateIndex::new(candidates);
        let mut holders = Self {
            firsts: index.first_of_volume.values().copied().collect(),
            ..Self::default()
        };
        let mut known_plugins = HashMap::new();
        for process in &scan.found {
            let allocation = process.allocation.as_ref();
            if allocation.is_some_and(|id| foreign_allocations.contains(id)) {
                continue;
            }
            for device in &process.kept_devices {
                holders.keepers.entry(device).or_default().push(process);
            }
            let is_a_plugin = allocation
                .is_some_and(|id| *known_plugins.entry(id).or_insert_with(|| is_plugin(id)));
            // A plugin may keep a mount of its own, from which it makes the others, and it opens
            // the raw device to check a disk before it mounts it. Neither makes it a user.
            if !is_a_plugin {
                for volume in &process.mounted {
                    holders.add_user(index.position_for(volume, allocation, None), process);
                }
            }
            for OpenFile { volume, mount_id } in &process.open {
                let is_raw_device = mount_id.is_none();
                if !(is_a_plugin && is_raw_device) {
                    holders.add_user(index.position_for(volume, allocation, *mount_id), process);
                }
            }
        }
        holders
    }

    fn add_user(&mut self, position: Option<usize>, process: &'a FoundProcess) {
        if let Some(position) = position {
            self.users.entry(position).or_default().push(process);
        }
    }

    pub fn users(&self, position: usize) -> &[&'a FoundProcess] {
        self.users.get(&position).map_or(&[], Vec::as_slice)
    }

    pub fn keepers(&self, device: &str) -> &[&'a FoundProcess] {
        self.keepers.get(device).map_or(&[], Vec::as_slice)
    }

    /// Whether that is its volume's first mount, which is the one that is reported as held when
    /// something unknown holds the file system.
    pub fn is_first(&self, position: usize) -> bool {
        self.firsts.contains(&position)
    }
}
