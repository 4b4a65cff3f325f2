//! Reads and indexes a process's mount table, `/proc/PID/mountinfo`.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;

use procfs_core::process::MountInfo;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};

pub const PROC_SELF: &str = "/proc/self";

/// A folder of a file system, with everything below it. Two mounts of the same subtree show the
/// same files, in whichever namespaces they are.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub struct Subtree {
    /// `major:minor`
    pub device: String,
    /// The path of the folder within that file system.
    pub root: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MountEntry {
    pub id: i32,
    /// The mount on which this one was made.
    parent_id: i32,
    /// The mount point.
    pub point: String,
    pub subtree: Subtree,
    /// The source can hold a password, so it never leaves the host whole.
    pub source: String,
    pub fs_type: String,
    /// The mount shows one folder, or one file, of a larger file system.
    pub is_partial: bool,
    /// The folder or file that the mount shows has been deleted.
    pub is_deleted: bool,
    pub is_read_only: bool,
    /// ext4 has turned the file system read-only or shut it down, and still lists it as `rw`.
    pub is_in_emergency: bool,
}

/// The probe's own table, in the order in which the mounts were made.
#[derive(Default)]
pub struct MountTable {
    pub entries: Vec<MountEntry>,
    by_id: HashMap<i32, usize>,
    by_device: HashMap<String, Vec<usize>>,
}

impl From<(String, String)> for Subtree {
    fn from((device, root): (String, String)) -> Self {
        Self { device, root }
    }
}

impl From<Subtree> for (String, String) {
    fn from(subtree: Subtree) -> Self {
        (subtree.device, subtree.root)
    }
}

impl Subtree {
    pub fn includes(&self, other: &Self) -> bool {
        // Compare the strings first, because comparing paths is slow, and one device can have
        // thousands of volumes that are folders.
        self.device == other.device
            && other.root.starts_with(&self.root)
            && Path::new(&other.root).starts_with(&self.root)
    }
}

impl MountTable {
    pub fn parse(text: &str) -> io::Result<Self> {
        let mut table = Self {
            entries: parse(text, |_| true)?,
            ..Self::default()
        };
        for (position, entry) in table.entries.iter().enumerate() {
            table.by_id.insert(entry.id, position);
            table
                .by_device
                .entry(entry.subtree.device.clone())
                .or_default()
                .push(position);
        }
        Ok(table)
    }

    pub fn with_id(&self, id: i32) -> Option<&MountEntry> {
        self.by_id.get(&id).map(|position| &self.entries[*position])
    }

    /// The mount on which that one was made. `None` for the root.
    pub fn parent_of(&self, entry: &MountEntry) -> Option<&MountEntry> {
        self.with_id(entry.parent_id).filter(|it| it.id != entry.id)
    }

    pub fn on_device(&self, device: &str) -> impl Iterator<Item = &MountEntry> + use<'_> {
        self.by_device
            .get(device)
            .into_iter()
            .flatten()
            .map(|position| &self.entries[*position])
    }

    pub fn has_device(&self, device: &str) -> bool {
        self.by_device.contains_key(device)
    }

    /// The subtree that a path leads to. The path must have no symbolic links. This reads only the
    /// table, so it cannot hang.
    pub fn locate(&self, path: &Path) -> Option<Subtree> {
        let above = self
            .entries
            .iter()
            .filter(|entry| path.starts_with(&entry.point));
        Some(above.max_by_key(|entry| entry.point.len())?.locate(path))
    }
}

impl MountEntry {
    fn parse(line: &str) -> io::Result<Self> {
        let info = MountInfo::from_line(line)
            .map_err(|_| io::Error::other("a line of the mount table cannot be read"))?;
        let has_option = |option| info.super_options.contains_key(option);
        let source = unescape(info.mount_source.as_deref().unwrap_or_default());
        let mut root = unescape(info.root.trim_end_matches("//deleted"));
        let is_partial = root != "/";
        // NFS gives every folder of an export the same device and the root `/`. Only the source
        // tells them apart.
        if info.fs_type.starts_with("nfs")
            && let Some((_server, path)) = source.split_once(":/")
        {
            root = format!("/{}", path.trim_end_matches('/'));
        }
        Ok(Self {
            id: info.mnt_id,
            parent_id: info.pid,
            point: unescape(&info.mount_point.to_string_lossy()),
            is_partial,
            is_deleted: info.root.ends_with("//deleted"),
            is_read_only: info.mount_options.contains_key("ro") || has_option("ro"),
            is_in_emergency: has_option("emergency_ro") || has_option("shutdown"),
            subtree: Subtree {
                device: info.majmin,
                root,
            },
            fs_type: info.fs_type,
            source,
        })
    }

    /// The subtree that a path leads to through this mount. A path that is not below the mount
    /// gives the mount's own subtree.
    pub fn locate(&self, path: &Path) -> Subtree {
        let root = match path.strip_prefix(&self.point) {
            Ok(below) if below != Path::new("") => Path::new(&self.subtree.root)
                .join(below)
                .to_string_lossy()
                .into(),
            _ => self.subtree.root.clone(),
        };
        Subtree {
            device: self.subtree.device.clone(),
            root,
        }
    }

    /// The name by which a report knows the device. Only a block device's source is given. Any
    /// other source can hold a password, or be the same for every mount.
    pub fn device_name(&self) -> &str {
        let is_a_block_device =
            self.source.starts_with("/dev/") && !self.fs_type.starts_with("fuse");
        if is_a_block_device {
            &self.source
        } else {
            &self.subtree.device
        }
    }

    /// The server's name in a source such as `nas:/export`, `[::1]:/export` or `//nas/share`,
    /// without any user or password.
    pub fn server(&self) -> Option<&str> {
        if self.source.contains("://") {
            return None;
        }
        let authority = match self.source.strip_prefix("//") {
            Some(rest) => rest.split('/').next()?,
            None => self.source.split_once(":/")?.0,
        };
        let host = authority.rsplit('@').next()?;
        host.get(..host.len().min(200))
    }
}

/// Watches the probe's own mount table. No other table is watched, because an open table keeps its
/// namespace alive, with every mount in it.
pub struct MountChanges(File);

impl MountChanges {
    pub fn new() -> io::Result<Self> {
        File::open(Path::new(PROC_SELF).join("mountinfo")).map(Self)
    }

    /// Whether anything was mounted or unmounted since the last call.
    pub fn any(&self) -> bool {
        poll(
            &mut [PollFd::new(&self.0, PollFlags::PRI)],
            Some(&Timespec::default()),
        ) != Ok(0)
    }
}

pub fn read(process: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&std::fs::read(process.join("mountinfo"))?).into_owned())
}

/// Four fields of a line, still escaped as the table has them.
pub struct RawLine<'a> {
    pub id: &'a str,
    parent_id: &'a str,
    pub device: &'a str,
    pub point: &'a str,
}

impl<'a> RawLine<'a> {
    /// The line starts with `ID PARENT DEVICE ROOT POINT`.
    pub fn split(line: &'a str) -> Self {
        let mut fields = line.split(' ');
        Self {
            id: fields.next().unwrap_or_default(),
            parent_id: fields.next().unwrap_or_default(),
            device: fields.next().unwrap_or_default(),
            point: fields.nth(1).unwrap_or_default(),
        }
    }
}

/// Parses only the lines that `is_wanted` picks, because a host has hundreds in each of its
/// namespaces. If one of those cannot be read the whole table fails, because that line may be a
/// volume's mount.
pub fn parse(text: &str, is_wanted: impl Fn(RawLine) -> bool) -> io::Result<Vec<MountEntry>> {
    text.split('\n')
        .filter(|line| !line.is_empty() && is_wanted(RawLine::split(line)))
        .map(MountEntry::parse)
        .collect()
}

/// Whether another mount was made on the very point of that one, and hides it.
pub fn is_covered(text: &str, id: i32) -> bool {
    let id = id.to_string();
    let lines = || text.lines().map(RawLine::split);
    let Some(mount) = lines().find(|it| it.id == id) else {
        return false;
    };
    lines().any(|it| it.parent_id == id && it.id != id && it.point == mount.point)
}

/// The backslash is replaced last, because it could otherwise start a new escape.
fn unescape(field: &str) -> String {
    field
        .replace(r"\040", " ")
        .replace(r"\011", "\t")
        .replace(r"\012", "\n")
        .replace(r"\134", "\\")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_mount_is_covered_only_by_one_on_its_own_point() {
        let table = "1 1 8:0 / / rw - ext4 /dev/a rw\n\
                     2 1 8:0 /mnt/media /media rw - ext4 /dev/a rw\n\
                     3 2 0:50 / /media rw - fuse.rclone remote rw\n\
                     4 3 0:51 / /media/cache rw - tmpfs none rw";
        assert_eq!(
            [1, 2, 3, 4].map(|id| is_covered(table, id)),
            [false, true, false, false]
        );
    }

    fn one(line: &str) -> MountEntry {
        parse(line, |_| true).unwrap().remove(0)
    }

    #[test]
    fn a_mount_is_read_only_by_either_of_its_options_and_ext4_says_so_in_a_third_way() {
        let states = [
            "rw - ext4 /dev/a rw",
            "ro - ext4 /dev/a rw",
            "rw - ext4 /dev/a ro",
            "rw - ext4 /dev/a rw,emergency_ro",
        ]
        .map(|rest| one(&format!("9 1 7:0 / /m {rest}")))
        .map(|it| (it.is_read_only, it.is_in_emergency));
        assert_eq!(
            states,
            [(false, false), (true, false), (true, false), (false, true)]
        );
        assert!(parse("9 1 7:0 / /m", |_| true).is_err());
    }

    #[test]
    fn files_are_told_apart_by_device_folder_and_export() {
        let folder = |root: &str| one(&format!("9 1 8:0 {root} /m rw - ext4 /dev/a rw")).subtree;
        let seen = ["/data/a", "/data/a/b//deleted", "/data/ab", "/data"];
        assert_eq!(
            seen.map(|root| folder("/data/a").includes(&folder(root))),
            [true, true, false, false]
        );
        let share = |source: &str| one(&format!("9 1 0:50 / /m rw - nfs4 {source} rw"));
        let seen = ["nas:/a", "nas:/a/b", "nas:/b"];
        assert_eq!(
            seen.map(|source| share("nas:/a/").subtree.includes(&share(source).subtree)),
            [true, true, false]
        );
        let servers = [
            "nas:/a",
            "[::1]:/a",
            "//bob:hunter2@nas/a",
            "s3://key:hunter2@x/y",
            "/dev/sda",
        ];
        let servers = servers.map(|source| share(source).server().unwrap_or("none").to_owned());
        assert_eq!(servers, ["nas", "[::1]", "nas", "none", "none"]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(4680), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_path_comes_back_whole_and_no_line_panics(path in r"(/| |\t|\n|\r|\\|040|134|-|\PC){1,20}", noise in r"( |-|:|,|[0-9]|shared|\PC){0,40}") {
            let escaped = path.replace('\\', r"\134").replace(' ', r"\040").replace('\t', r"\011").replace('\n', r"\012");
            prop_assert_eq!(one(&format!("9 1 7:0 / /{escaped} rw shared:1 - ext4 /dev/a rw")).point, format!("/{path}"));
            let _ = parse(&format!("9 1 {noise}"), |_| true);
        }
    }
}
