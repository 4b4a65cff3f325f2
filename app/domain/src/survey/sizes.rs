//! Follows the size of one file system, and notices when its disk grows without it.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::facts::{FileSystem, Reading, is_clearly_larger, is_far_smaller};

/// As long as the usage series, on which the former sizes are drawn.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
const MOST_FORMER_SIZES: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sizes {
    /// `None` in a gauge that an earlier release stored.
    pub present: Option<FileSystem>,
    fitted: Option<Fit>,
    /// Each earlier size of the file system, with the time until which it held. Oldest first.
    former: Vec<(Timestamp, u64)>,
}

/// The sizes of a file system and its disk, at a time when the one filled the other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Fit {
    file_system: u64,
    disk: u64,
}

impl Fit {
    /// Whether the disk has grown since, and the file system has taken less than half of that.
    /// A file system that is larger than the old disk has grown, or has no such limit, as with a bucket.
    fn is_outgrown(self, file_system: u64, disk: u64) -> bool {
        is_clearly_larger(disk, self.disk)
            && file_system <= self.disk
            && file_system.saturating_sub(self.file_system) < (disk - self.disk) / 2
    }
}

impl Sizes {
    /// Records a reading. `in_nomad` and `at_provider` are the disk's size according to each, and the
    /// larger one counts.
    pub fn add(
        &mut self,
        at: Timestamp,
        reading: &Reading,
        in_nomad: Option<u64>,
        at_provider: Option<u64>,
    ) {
        let disk = in_nomad.max(at_provider);
        let mut bytes = reading.bytes_total;
        if let Some(before) = self.present {
            // On ZFS and Btrfs the total moves a little all the time, and each move would derive a report.
            if bytes.abs_diff(before.bytes) <= before.bytes / 200 {
                bytes = before.bytes;
            } else {
                self.former.push((at, before.bytes));
            }
        }
        self.former
            .retain(|(until, _)| at.duration_since(*until) <= KEPT_FOR);
        if self.former.len() > MOST_FORMER_SIZES {
            self.former.remove(0);
        }
        let has_stayed_small = match disk {
            Some(disk) if !reading.is_shared => self.judge(reading, disk, in_nomad),
            _ => false,
        };
        self.present = Some(FileSystem {
            bytes,
            disk_bytes: disk,
            is_shared: reading.is_shared,
            has_stayed_small,
        });
    }

    /// Returns whether the file system has stayed small, and otherwise remembers that it fits.
    fn judge(&mut self, reading: &Reading, disk: u64, in_nomad: Option<u64>) -> bool {
        let file_system = reading.bytes_total;
        // Nomad has a size only for a disk that it made or grew. Any other disk may have partitions, and
        // what a network file system gives as its size need have nothing to do with a disk.
        let is_too_small = reading.device.starts_with("/dev/")
            && in_nomad.is_some_and(|size| is_far_smaller(file_system, size));
        if is_too_small
            || self
                .fitted
                .is_some_and(|fit| fit.is_outgrown(file_system, disk))
        {
            return true;
        }
        // A file system grows before Nomad records the new size, and a disk seems smaller while its
        // provider does not list it. So the earlier fit stands until the disk is larger.
        if self.fitted.is_none_or(|fit| fit.disk < disk) {
            self.fitted = Some(Fit { file_system, disk });
        }
        false
    }

    /// Each earlier size, with the time until which it held.
    pub fn former(&self) -> &[(Timestamp, u64)] {
        &self.former
    }

    /// The size at that time, if it has changed since.
    pub fn former_at(&self, at: Timestamp) -> Option<u64> {
        let (_, bytes) = self.former.iter().find(|(until, _)| at < *until)?;
        Some(*bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    /// Each pair is a file system and its disk, in MiB. A disk of 0 is of unknown size.
    fn measure(sizes: &mut Sizes, device: &str, pairs: &[(u64, u64)]) {
        for (index, (file_system, disk)) in (0..).zip(pairs) {
            let reading = Reading {
                device: device.into(),
                bytes_total: file_system << 20,
                is_shared: device == "/dev/root",
                ..Reading::default()
            };
            sizes.add(
                ago(600 - 60 * index),
                &reading,
                Some(disk << 20).filter(|bytes| *bytes > 0),
                None,
            );
        }
    }

    #[test]
    fn a_file_system_stays_small_when_its_disk_grows_without_it() {
        cases!(s = Sizes::default(), s.present.unwrap().has_stayed_small.to_string();
            "a small ext4": measure(&mut s, "/dev/a", &[(23, 32)]) => "false",
            "the smallest XFS": measure(&mut s, "/dev/a", &[(236, 300)]) => "false",
            "a large ext4": measure(&mut s, "/dev/a", &[(95_000, 102_400)]) => "false",
            "first seen after its disk grew": measure(&mut s, "/dev/a", &[(236, 400)]) => "true",
            "grown with its disk": measure(&mut s, "/dev/a", &[(236, 300), (266, 330)]) => "false",
            "missed by a small grow": measure(&mut s, "/dev/a", &[(236, 300), (236, 330)]) => "true",
            "and grown later": measure(&mut s, "/dev/a", &[(236, 300), (236, 330), (266, 330)]) => "false",
            "missed by the second grow": measure(&mut s, "/dev/a", &[(236, 300), (266, 330), (266, 360)]) => "true",
            "grown before Nomad says so": measure(&mut s, "/dev/a", &[(236, 300), (266, 300), (266, 330)]) => "false",
            "a disk that is only rounded": measure(&mut s, "/dev/a", &[(236, 300), (236, 302)]) => "false",
            "a disk of unknown size": measure(&mut s, "/dev/a", &[(236, 0)]) => "false",
            "unread for a while": measure(&mut s, "/dev/a", &[(236, 300), (236, 0), (236, 330)]) => "true",
            "its size dips for a while": measure(&mut s, "/dev/a", &[(266, 330), (266, 300), (266, 330)]) => "false",
            "a folder": measure(&mut s, "/dev/root", &[(236, 300), (236, 900)]) => "false",
            "a small export": measure(&mut s, "nas:/a", &[(100, 900)]) => "false",
            "an export whose quota stayed": measure(&mut s, "nas:/a", &[(300, 300), (300, 400)]) => "true",
            "a bucket without a limit": measure(&mut s, "s3fs", &[(9_000, 300), (9_000, 400)]) => "false",
        );
    }

    #[test]
    fn by_the_provider_alone_only_a_change_counts() {
        let mut sizes = Sizes::default();
        let seen = [1 << 30, 2 << 30].map(|disk| {
            sizes.add(ago(0), &reading("a2", "db", 1), None, Some(disk));
            sizes.present.unwrap().has_stayed_small
        });
        assert_eq!(seen, [false, true]);
    }

    #[test]
    fn former_sizes_are_kept_for_the_plot() {
        let mut sizes = Sizes::default();
        measure(
            &mut sizes,
            "/dev/a",
            &[(1_000, 0), (1_001, 0), (2_000, 0), (3_000, 0)],
        );
        let seen = [600, 481, 480, 420]
            .map(|seconds| sizes.former_at(ago(seconds)).map(|bytes| bytes >> 20));
        assert_eq!(seen, [Some(1_000), Some(1_000), Some(2_000), None]);
    }
}
