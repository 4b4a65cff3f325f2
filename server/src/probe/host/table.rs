//! A process's mount table.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;

use procfs_core::process::MountInfo;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};

pub const OWN: &str = "/proc/self";

/// What makes two mounts show the same files, in whichever namespace they are.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub struct Files {
    /// `major:minor`
    pub device: String,
    /// The folder of that file system.
    pub root: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub id: i32,
    pub point: String,
    pub files: Files,
    /// It can hold a password, so it never leaves the host whole.
    pub source: String,
    pub fs_type: String,
    /// It shows one folder, or one file, of a larger file system.
    pub is_a_part: bool,
    /// What it shows has been deleted.
    pub is_deleted: bool,
    pub is_read_only: bool,
    /// ext4 has turned it read-only or shut it down, and still calls it `rw`.
    pub is_in_emergency: bool,
}

/// The probe's own table, in the order in which the mounts were made.
#[derive(Default)]
pub struct Table {
    pub entries: Vec<Entry>,
    by_id: HashMap<i32, usize>,
    by_device: HashMap<String, Vec<usize>>,
}

impl From<(String, String)> for Files {
    fn from((device, root): (String, String)) -> Self {
        Self { device, root }
    }
}

impl From<Files> for (String, String) {
    fn from(files: Files) -> Self {
        (files.device, files.root)
    }
}

impl Files {
    pub fn includes(&self, other: &Self) -> bool {
        // Comparing paths is slow, and one device can have thousands of folder volumes.
        self.device == other.device
            && other.root.starts_with(&self.root)
            && Path::new(&other.root).starts_with(&self.root)
    }
}

impl Table {
    pub fn parse(text: &str) -> io::Result<Self> {
        let mut table = Self {
            entries: parse(text, |_| true)?,
            ..Self::default()
        };
        for (position, entry) in table.entries.iter().enumerate() {
            table.by_id.insert(entry.id, position);
            table
                .by_device
                .entry(entry.files.device.clone())
                .or_default()
                .push(position);
        }
        Ok(table)
    }

    pub fn with_id(&self, id: i32) -> Option<&Entry> {
        self.by_id.get(&id).map(|position| &self.entries[*position])
    }

    pub fn on_device(&self, device: &str) -> impl Iterator<Item = &Entry> + use<'_> {
        self.by_device
            .get(device)
            .into_iter()
            .flatten()
            .map(|position| &self.entries[*position])
    }

    /// Which files a path without links leads to. It asks no file system, so it cannot hang.
    pub fn locate(&self, path: &Path) -> Option<Files> {
        let above = self
            .entries
            .iter()
            .filter(|entry| path.starts_with(&entry.point));
        Some(above.max_by_key(|entry| entry.point.len())?.locate(path))
    }
}

impl Entry {
    /// A path that is not below the mount gives the mount's own root.
    pub fn locate(&self, path: &Path) -> Files {
        let root = match path.strip_prefix(&self.point) {
            Ok(below) if below != Path::new("") => Path::new(&self.files.root)
                .join(below)
                .to_string_lossy()
                .into(),
            _ => self.files.root.clone(),
        };
        Files {
            device: self.files.device.clone(),
            root,
        }
    }

    /// Only a block device's source is told. Any other can hold a password, or be the same for every mount.
    pub fn device_name(&self) -> &str {
        let is_a_block_device =
            self.source.starts_with("/dev/") && !self.fs_type.starts_with("fuse");
        if is_a_block_device {
            &self.source
        } else {
            &self.files.device
        }
    }

    /// The host in `nas:/export`, `[::1]:/export` and `//nas/share`.
    pub fn server(&self) -> Option<&str> {
        let place = self
            .source
            .strip_prefix("//")
            .and_then(|it| it.split('/').next())
            .or(self.source.split_once(":/").map(|it| it.0));
        place
            .filter(|_| !self.source.contains("://"))
            .and_then(|it| it.rsplit('@').next())
            .and_then(|it| it.get(..it.len().min(200)))
    }
}

/// Of the probe's own table. An open table keeps its namespace alive, with every mount in it, so no other is watched.
pub struct Changes(File);

impl Changes {
    pub fn new() -> io::Result<Self> {
        File::open(Path::new(OWN).join("mountinfo")).map(Self)
    }

    /// Whether anything was mounted or unmounted since it was last asked.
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

/// The ID, the device and the mount point of a line, as they are written there.
pub fn place(line: &str) -> (&str, &str, &str) {
    let mut fields = line.split(' ');
    let mut after = |skipped| fields.nth(skipped).unwrap_or_default();
    (after(0), after(1), after(1))
}

/// The entries of the lines that `is_wanted` picks. A host has hundreds, in each of its namespaces.
pub fn parse(table: &str, is_wanted: impl Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
    // A line that cannot be read may be a mount of a volume, so the whole table fails with it.
    let entry = |line| {
        let it = MountInfo::from_line(line)
            .map_err(|_| io::Error::other("a line of the mount table cannot be read"))?;
        let has = |option| it.super_options.contains_key(option);
        let source = unescape(it.mount_source.as_deref().unwrap_or_default());
        let root = unescape(it.root.trim_end_matches("//deleted"));
        // NFS gives every folder of an export one device and the root `/`, and tells them apart only in the source.
        let export = source
            .split_once(":/")
            .filter(|_| it.fs_type.starts_with("nfs"));
        Ok(Entry {
            id: it.mnt_id,
            point: unescape(&it.mount_point.to_string_lossy()),
            is_a_part: root != "/",
            is_deleted: it.root.ends_with("//deleted"),
            is_read_only: it.mount_options.contains_key("ro") || has("ro"),
            is_in_emergency: has("emergency_ro") || has("shutdown"),
            files: Files {
                device: it.majmin,
                root: export.map_or(root, |(_, path)| format!("/{}", path.trim_end_matches('/'))),
            },
            fs_type: it.fs_type,
            source,
        })
    };
    table
        .split('\n')
        .filter(|line| !line.is_empty() && is_wanted(line))
        .map(entry)
        .collect()
}

/// The backslash goes last, or it would make new escapes.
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

    fn one(line: &str) -> Entry {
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
        let folder = |root: &str| one(&format!("9 1 8:0 {root} /m rw - ext4 /dev/a rw")).files;
        let seen = ["/data/a", "/data/a/b//deleted", "/data/ab", "/data"];
        assert_eq!(
            seen.map(|root| folder("/data/a").includes(&folder(root))),
            [true, true, false, false]
        );
        let share = |source: &str| one(&format!("9 1 0:50 / /m rw - nfs4 {source} rw"));
        let seen = ["nas:/a", "nas:/a/b", "nas:/b"];
        assert_eq!(
            seen.map(|source| share("nas:/a/").files.includes(&share(source).files)),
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
