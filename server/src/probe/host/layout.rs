//! Which of the host's mounts are this Nomad client's volumes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use domain::AllocationId;
use domain::facts::MountPath;

use super::table::{Entry, Table};

#[derive(Default)]
pub struct Layout {
    /// By the path below the state folder.
    pub volumes: BTreeMap<String, (Entry, MountPath)>,
    /// The mounts of any other client on this host, and the allocations that they are for.
    pub foreign_mounts: HashSet<i32>,
    pub foreign_allocations: HashSet<AllocationId>,
}

impl Layout {
    /// The state folder is often a bind mount, and each volume is then listed under two paths. So a path is this client's
    /// when it leads to the same folder, however it is spelt.
    pub fn of(table: &Table, state_folder: &Path) -> Self {
        let (own_folder, mut is_own) = (table.locate(state_folder), HashMap::new());
        let mut layout = Self::default();
        for entry in &table.entries {
            let (Some(path), Some(folder)) = (
                MountPath::parse(&entry.point),
                MountPath::state_folder(&entry.point),
            ) else {
                continue;
            };
            if !*is_own
                .entry(folder)
                .or_insert_with(|| table.locate(Path::new(folder)) == own_folder)
            {
                layout.foreign_mounts.insert(entry.id);
                layout.foreign_allocations.extend(path.allocation);
                continue;
            }
            let name = &entry.point[folder.len()..];
            // Of several mounts on one path only the last can be seen. A second spelling of the same one adds nothing.
            let is_a_second_spelling = layout
                .volumes
                .get(name)
                .is_some_and(|(known, _)| known.files == entry.files);
            if !is_a_second_spelling || Path::new(folder) == state_folder {
                layout.volumes.insert(name.into(), (entry.clone(), path));
            }
        }
        // What is mounted inside a volume is its user's business.
        let names: HashSet<_> = layout.volumes.keys().cloned().collect();
        layout.volumes.retain(|name, _| {
            let nomads_part = MountPath::nomads_part(name).unwrap_or(name);
            let mut above = Path::new(name).ancestors().skip(1).filter_map(Path::to_str);
            !above.any(|it| it.len() >= nomads_part.len() && names.contains(it))
        });
        for (_, path) in layout.volumes.values() {
            path.allocation
                .as_ref()
                .map(|own| layout.foreign_allocations.remove(own));
        }
        layout
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DB: &str = "client/csi/node/disk/per-alloc/a1/db/rw-file-system-x";

    /// `/opt/nomad` is a bind mount of `/big/nomad`. Each mount is a device's minor number and a path.
    fn outline(mounts: &[(u32, String)]) -> (Vec<String>, usize) {
        let mut text =
            "1 0 8:0 / / rw - ext4 /dev/a rw\n2 1 8:1 / /big rw - ext4 /dev/b rw\n".to_owned();
        text += "3 1 8:1 /nomad /opt/nomad rw - ext4 /dev/b rw\n";
        for (id, (minor, point)) in (4..).zip(mounts) {
            text += &format!("{id} 1 7:{minor} / {point} rw - ext4 /dev/loop{minor} rw\n");
        }
        let layout = Layout::of(
            &Table::parse(&text).unwrap(),
            Path::new("/opt/nomad/client"),
        );
        let found = layout
            .volumes
            .values()
            .map(|(entry, _)| format!("{} {}", entry.files.device, entry.point));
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
