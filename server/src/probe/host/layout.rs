//! Finds which of the host's mounts are this Nomad client's volumes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use domain::AllocationId;
use domain::facts::MountPath;

use super::mount_table::{MountEntry, MountTable};

#[derive(Default)]
pub struct Layout {
    /// This client's mounts, by their path below the state folder.
    pub volumes: BTreeMap<String, (MountEntry, MountPath)>,
    /// The IDs of the mounts that belong to another Nomad client on this host.
    pub foreign_mounts: HashSet<i32>,
    /// The allocations that only those mounts are for.
    pub foreign_allocations: HashSet<AllocationId>,
}

impl Layout {
    /// The state folder is often a bind mount, and the table then lists each volume under two
    /// paths. So a mount is this client's if its state folder leads to the same files as
    /// `state_folder`, however it is spelt.
    pub fn of(table: &MountTable, state_folder: &Path) -> Self {
        let own_folder = table.locate(state_folder);
        let mut is_own_by_folder = HashMap::new();
        let mut layout = Self::default();
        for entry in &table.entries {
            let (Some(path), Some(folder)) = (
                MountPath::parse(&entry.point),
                MountPath::state_folder(&entry.point),
            ) else {
                continue;
            };
            let is_own = *is_own_by_folder
                .entry(folder)
                .or_insert_with(|| table.locate(Path::new(folder)) == own_folder);
            if !is_own {
                layout.foreign_mounts.insert(entry.id);
                if let Some(allocation) = path.allocation {
                    layout.foreign_allocations.insert(allocation);
                }
                continue;
            }
            let name = &entry.point[folder.len()..];
            // A later mount on the same path hides the earlier one, and so replaces it. But the
            // same mount under a second spelling replaces the first only if it is the client's
            // spelling.
            let is_a_second_spelling = layout
                .volumes
                .get(name)
                .is_some_and(|(known, _)| known.subtree == entry.subtree);
            if !is_a_second_spelling || Path::new(folder) == state_folder {
                layout.volumes.insert(name.into(), (entry.clone(), path));
            }
        }
        // Whatever a task mounts inside its volume is not a volume.
        let names: HashSet<_> = layout.volumes.keys().cloned().collect();
        layout
            .volumes
            .retain(|name, _| !is_inside_a_volume(name, &names));
        for (_, path) in layout.volumes.values() {
            if let Some(own) = &path.allocation {
                layout.foreign_allocations.remove(own);
            }
        }
        layout
    }
}

fn is_inside_a_volume(name: &str, volume_names: &HashSet<String>) -> bool {
    let nomads_part = MountPath::nomads_part(name).unwrap_or(name);
    let mut parents = Path::new(name).ancestors().skip(1).filter_map(Path::to_str);
    parents.any(|parent| parent.len() >= nomads_part.len() && volume_names.contains(parent))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DB: &str = "client/csi/node/disk/per-alloc/a1/db/rw-file-system-x";

    /// `/opt/nomad` is a bind mount of `/big/nomad`. Each mount is a device's minor number and a
    /// path.
    fn outline(mounts: &[(u32, String)]) -> (Vec<String>, usize) {
        let mut text =
            "1 0 8:0 / / rw - ext4 /dev/a rw\n2 1 8:1 / /big rw - ext4 /dev/b rw\n".to_owned();
        text += "3 1 8:1 /nomad /opt/nomad rw - ext4 /dev/b rw\n";
        for (id, (minor, point)) in (4..).zip(mounts) {
            text += &format!("{id} 1 7:{minor} / {point} rw - ext4 /dev/loop{minor} rw\n");
        }
        let layout = Layout::of(
            &MountTable::parse(&text).unwrap(),
            Path::new("/opt/nomad/client"),
        );
        let found = layout
            .volumes
            .values()
            .map(|(entry, _)| format!("{} {}", entry.subtree.device, entry.point));
        (found.collect(), layout.foreign_allocations.len())
    }

    #[test]
    fn a_volume_is_found_once_under_any_spelling_of_the_state_folder() {
        let (own, other) = (format!("/opt/nomad/{DB}"), format!("/big/nomad/{DB}"));
        let only = |minor: u32, point: &str| (vec![format!("7:{minor} {point}")], 0);
        assert_eq!(
            outline(&[(0, own.clone()), (0, other.clone())]),
            only(0, &own)
        );
        assert_eq!(
            outline(&[(0, other.clone()), (0, own.clone())]),
            only(0, &own)
        );
        assert_eq!(outline(&[(0, other.clone())]), only(0, &other));
        assert_eq!(
            outline(&[(0, own.clone()), (1, own.clone())]),
            only(1, &own)
        );
        assert_eq!(
            outline(&[(0, format!("{own}/image"))]),
            only(0, &format!("{own}/image"))
        );
        assert_eq!(
            outline(&[(0, own.clone()), (1, format!("{own}/cache"))]),
            only(0, &own)
        );
        assert_eq!(
            outline(&[(0, format!("/big/second/{DB}"))]),
            (Vec::new(), 1)
        );
    }
}
