//! The folders that a host volume's path once led to, and no longer does. A task keeps the folder
//! that it started with. So it can write to the disk beneath a file system that was mounted late,
//! or to a folder that was deleted and made again, while the path itself works.

use super::helper::Location;
use super::mount_table::{MountEntry, MountTable, Subtree};

/// What a mount shows, as a mount table names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Folder {
    pub subtree: Subtree,
    is_deleted: bool,
}

impl Folder {
    pub fn shown_by(entry: MountEntry) -> Self {
        Self {
            subtree: entry.subtree,
            is_deleted: entry.is_deleted,
        }
    }
}

/// The folders that a task can have in place of that location, which is on the mount `entry`.
pub fn of(location: &Location, entry: &MountEntry, table: &MountTable) -> Vec<Folder> {
    let path = location.real_path.as_ref();
    let current = entry.locate(path);
    let mut stale = Vec::new();
    let mut mount = entry;
    while let Some(parent) = table.parent_of(mount) {
        let subtree = parent.locate(path);
        // A folder can be mounted on itself.
        if subtree != current {
            stale.push(Folder {
                subtree,
                is_deleted: false,
            });
        }
        mount = parent;
    }
    // A file, such as a bundle of certificates, is replaced at every update, and the old one still
    // works.
    if location.is_folder {
        stale.push(Folder {
            subtree: current,
            is_deleted: true,
        });
    }
    stale
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_stale_if_it_is_covered_or_deleted() {
        let table = MountTable::parse(
            "1 1 8:0 / / rw - ext4 /dev/a rw\n\
             2 1 8:16 / /data rw - ext4 /dev/b rw\n\
             3 2 8:32 / /data/pg rw - ext4 /dev/c rw\n\
             4 1 8:0 /srv /srv rw - ext4 /dev/a rw",
        )
        .unwrap();
        for (path, mount_id, is_folder, expected) in [
            ("/opt/a", 1, true, "8:0 /opt/a true"),
            ("/opt/a", 1, false, ""),
            ("/data/a", 2, true, "8:0 /data/a false, 8:16 /a true"),
            ("/data/pg", 3, false, "8:16 /pg false, 8:0 /data/pg false"),
            ("/srv/a", 4, true, "8:0 /srv/a true"),
        ] {
            let location = Location {
                mount_id,
                real_path: path.into(),
                inode: None,
                is_folder,
            };
            let stale: Vec<_> = of(&location, table.with_id(mount_id).unwrap(), &table)
                .iter()
                .map(|it| {
                    format!(
                        "{} {} {}",
                        it.subtree.device, it.subtree.root, it.is_deleted
                    )
                })
                .collect();
            assert_eq!(stale.join(", "), expected, "{path}");
        }
    }
}
