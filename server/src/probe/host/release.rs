//! What has become of a file system since it left Nomad's path.

use domain::facts::{MountPath, Release};

use super::followed::Bookmark;
use super::kernel::Word;
use super::table::{Entry, Table};

/// What was found of it, beside the kernel's word.
#[derive(Clone, Copy, Default)]
pub struct Traces {
    /// A process has it mounted for itself, or has a file of it open.
    pub is_used: bool,
    /// A namespace has some mount of it.
    pub is_kept: bool,
    /// Of the volume's mounts, this one stands for whatever else holds the file system.
    pub is_first: bool,
}

/// The host's mounts of the volume outside Nomad's folders. There are none while Nomad has it mounted.
pub fn other_mounts<'a>(mark: &Bookmark, table: &'a Table) -> Vec<&'a Entry> {
    let of_volume: Vec<_> = table
        .on_device(&mark.files.device)
        .filter(|it| mark.files.includes(&it.files))
        .collect();
    if of_volume.iter().any(|it| MountPath::is_like(&it.point)) {
        Vec::new()
    } else {
        of_volume
    }
}

/// `None` while it is held. Only the kernel's word confirms a release: finding nothing never does.
pub fn judge(mark: &Bookmark, word: Word, table: &Table, traces: Traces) -> Option<Release> {
    if traces.is_used {
        return None;
    }
    match word {
        Word::Released => return Some(Release::Confirmed),
        // Its device number may since have gone to something else, so no mount of that number says anything.
        Word::Silent => return Some(Release::Unknown),
        Word::Alive => {}
    }
    let is_mounted_elsewhere = !other_mounts(mark, table).is_empty();
    let stays_for_others =
        !is_mounted_elsewhere && table.on_device(&mark.files.device).next().is_some();
    let is_idle = if is_mounted_elsewhere {
        mark.stays_mounted
    } else {
        traces.is_kept
    };
    if stays_for_others || !traces.is_first {
        Some(Release::Unknown)
    } else if is_idle {
        Some(Release::KeptIdle)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernel_confirms_a_release_and_what_nothing_explains_is_held() {
        use Release::*;
        use Word::*;
        const NOMADS: &str = "/c/csi/node/disk/per-alloc/a9/db/rw-file-system-x";
        let first = Traces {
            is_first: true,
            ..Traces::default()
        };
        let (used, kept) = (
            Traces {
                is_used: true,
                ..first
            },
            Traces {
                is_kept: true,
                ..first
            },
        );
        for (case, root, stays_mounted, word, mounted, traces, expected) in [
            (
                "released",
                "/",
                false,
                Released,
                None,
                first,
                Some(Confirmed),
            ),
            (
                "its number is used again",
                "/",
                false,
                Released,
                Some(("/", NOMADS)),
                first,
                Some(Confirmed),
            ),
            (
                "its device is written to",
                "/",
                false,
                Released,
                None,
                used,
                None,
            ),
            ("a process has it", "/", false, Alive, None, used, None),
            ("nothing explains it", "/", false, Alive, None, first, None),
            (
                "a later mount stands for that",
                "/",
                false,
                Alive,
                None,
                Traces::default(),
                Some(Unknown),
            ),
            (
                "an exporter has a copy",
                "/",
                false,
                Alive,
                None,
                kept,
                Some(KeptIdle),
            ),
            (
                "another allocation has it",
                "/",
                false,
                Alive,
                Some(("/", NOMADS)),
                kept,
                Some(Unknown),
            ),
            (
                "someone mounted it",
                "/",
                false,
                Alive,
                Some(("/", "/mnt")),
                kept,
                None,
            ),
            (
                "its driver keeps it mounted",
                "/",
                true,
                Alive,
                Some(("/", "/pool/db")),
                first,
                Some(KeptIdle),
            ),
            (
                "a folder of a disk that stays",
                "/db",
                false,
                Alive,
                Some(("/", "/srv")),
                kept,
                Some(Unknown),
            ),
            (
                "someone mounted that folder",
                "/db",
                false,
                Alive,
                Some(("/db/x", "/mnt")),
                first,
                None,
            ),
            (
                "the kernel does not say",
                "/",
                false,
                Silent,
                None,
                first,
                Some(Unknown),
            ),
        ] {
            let line =
                mounted.map(|(root, point)| format!("9 1 7:0 {root} {point} rw - ext4 /dev/a rw"));
            let mark = Bookmark {
                files: ("7:0".to_owned(), root.to_owned()).into(),
                mount_id: 5,
                registration: None,
                disk: None,
                has_opened: true,
                old_errors: 0,
                stays_mounted,
            };
            let table = Table::parse(&line.unwrap_or_default()).unwrap();
            assert_eq!(judge(&mark, word, &table, traces), expected, "{case}");
        }
    }
}
