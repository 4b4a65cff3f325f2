//! Gives each process that holds a volume to one of that volume's mounts.

use std::collections::{HashMap, HashSet};

use domain::AllocationId;

use super::processes::{Found, Scan};
use super::table::Files;

/// A mount that can have holders: its position among the followed, its files, its ID and its allocation.
pub type Candidate<'a> = (usize, &'a Files, i32, Option<&'a AllocationId>);

#[derive(Default)]
pub struct Holders<'a> {
    /// By the position of the mount.
    users: HashMap<usize, Vec<&'a Found>>,
    /// By device, those whose namespace keeps it mounted.
    keepers: HashMap<&'a str, Vec<&'a Found>>,
    firsts: HashSet<usize>,
}

impl<'a> Holders<'a> {
    /// A process goes with the mount of its own allocation, or else with the one through which it holds a file, or else
    /// with the first of the volume's.
    pub fn of(
        scan: &'a Scan,
        candidates: &[Candidate],
        foreign: &HashSet<AllocationId>,
        is_plugin: impl Fn(&AllocationId) -> bool,
    ) -> Self {
        let (mut by_allocation, mut by_id, mut first) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        for &(position, files, id, allocation) in candidates {
            by_allocation.entry((files, allocation)).or_insert(position);
            by_id.entry((files, id)).or_insert(position);
            first.entry(files).or_insert(position);
        }
        let mut holders = Self {
            firsts: first.values().copied().collect(),
            ..Self::default()
        };
        let mut plugins = HashMap::new();
        for found in &scan.found {
            let allocation = found.allocation.as_ref();
            if allocation.is_some_and(|id| foreign.contains(id)) {
                continue;
            }
            found
                .kept_devices
                .iter()
                .for_each(|device| holders.keepers.entry(device).or_default().push(found));
            // A plugin may keep a mount of its own, from which it makes the others, and checks a disk before it mounts it.
            let is_a_plugin =
                allocation.is_some_and(|id| *plugins.entry(id).or_insert_with(|| is_plugin(id)));
            let mounted = found.mounted.iter().map(|files| (files, None));
            for (files, through) in mounted.chain(found.open.iter().map(|(files, id)| (files, *id)))
            {
                if is_a_plugin && through.is_none() {
                    continue;
                }
                let own = allocation.and_then(|_| by_allocation.get(&(files, allocation)));
                let used = through.and_then(|id| by_id.get(&(files, id)));
                if let Some(position) = own.or(used).or(first.get(files)) {
                    holders.users.entry(*position).or_default().push(found);
                }
            }
        }
        holders
    }

    pub fn users(&self, position: usize) -> &[&'a Found] {
        self.users.get(&position).map_or(&[], Vec::as_slice)
    }

    pub fn keepers(&self, device: &str) -> &[&'a Found] {
        self.keepers.get(device).map_or(&[], Vec::as_slice)
    }

    /// Whether that mount stands for its volume, when something unknown holds the file system.
    pub fn is_first(&self, position: usize) -> bool {
        self.firsts.contains(&position)
    }
}
