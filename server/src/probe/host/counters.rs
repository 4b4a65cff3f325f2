//! Reads the kernel's I/O counters, and works out from them a device's rates and whether it has
//! stalled.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use domain::facts::Rates;

use super::helper::BLOCK_BYTES;

/// A sample that follows the last more closely is ignored, because its rates would be mostly noise.
const MIN_SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
/// With an inspection every five seconds, this is the second one after requests were first seen
/// waiting.
const STALLED_AFTER: Duration = Duration::from_secs(9);
/// The kernel may keep a write in memory for 30 seconds, and then takes up to five more to send it.
const WRITEBACK_WINDOW: Duration = Duration::from_secs(40);
const SECTOR_BYTES: u64 = 512;

/// The positions of reads and of writes in every array of two in this file.
const READ: usize = 0;
const WRITE: usize = 1;

/// What a device has completed since it was attached.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub requests: [u64; 2],
    pub bytes: [u64; 2],
    pub milliseconds: [u64; 2],
    /// Flushes and discards, which wait in the same queue as writes.
    pub other_requests: u64,
    /// The device has requests in flight.
    pub is_busy: bool,
}

/// What one inspection saw of a device.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub counts: Counts,
    /// Whether the device has reads, and whether it has writes, that it has not completed.
    pub is_waiting: [bool; 2],
    /// How many of the device's reads were the probe's own. They are left out of its rates, and
    /// must not hide that other reads hang.
    pub own_reads: u64,
}

/// Follows the samples of one device over time.
pub struct IoMeter {
    sampled_at: Instant,
    sample: Sample,
    pub rates: Option<Rates>,
    /// Since when reads, and writes, have waited with none completed.
    waiting_since: [Option<Instant>; 2],
    watched_since: Instant,
    written_at: Option<Instant>,
    completed_at: Option<Instant>,
}

/// The counts of every block device, by its `major:minor`.
pub fn of_block_devices() -> HashMap<String, Counts> {
    fs::read_to_string("/proc/diskstats")
        .unwrap_or_default()
        .lines()
        .filter_map(parse_disk)
        .collect()
}

/// A field that is missing counts as 0. Older kernels end a line before the discards and flushes.
fn number_at(fields: &[&str], position: usize) -> u64 {
    let number = fields.get(position).and_then(|it| it.parse().ok());
    number.unwrap_or(0)
}

fn parse_disk(line: &str) -> Option<(String, Counts)> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let field = |position| number_at(&fields, position);
    let counts = Counts {
        requests: [field(3), field(7)],
        bytes: [field(5) * SECTOR_BYTES, field(9) * SECTOR_BYTES],
        milliseconds: [field(6), field(10)],
        other_requests: field(14) + field(18),
        is_busy: field(11) > 0,
    };
    Some((format!("{}:{}", fields.first()?, fields.get(1)?), counts))
}

/// The counts of every NFS mount, by its mount point as the mount table escapes it.
pub fn of_nfs_mounts() -> HashMap<String, Counts> {
    parse_nfs(&fs::read_to_string("/proc/self/mountstats").unwrap_or_default())
}

/// A mount's line is followed by one line for each kind of request. That has the number of
/// requests, of transmissions and of timeouts, the bytes sent and received, and the milliseconds in
/// the queue, on the wire and in all.
fn parse_nfs(text: &str) -> HashMap<String, Counts> {
    let mut all = HashMap::<_, Counts>::new();
    let mut mount_point = "";
    for line in text.lines() {
        let fields: Vec<_> = line.split_whitespace().collect();
        let (direction, bytes_position) = match fields[..] {
            ["device", _, "mounted", "on", point, ..] => {
                mount_point = point;
                continue;
            }
            ["READ:", ..] => (READ, 5),
            ["WRITE:", ..] => (WRITE, 4),
            _ => continue,
        };
        let counts = all.entry(mount_point.to_owned()).or_default();
        counts.requests[direction] = number_at(&fields, 1);
        counts.bytes[direction] = number_at(&fields, bytes_position);
        counts.milliseconds[direction] = number_at(&fields, 8);
    }
    all
}

/// Some counters wrap around, and then count as not having risen for one sample.
fn increase(old: [u64; 2], new: [u64; 2]) -> [u64; 2] {
    [READ, WRITE].map(|direction| new[direction].saturating_sub(old[direction]))
}

impl IoMeter {
    pub fn new(sample: Sample, now: Instant) -> Self {
        let waiting_since = sample
            .is_waiting
            .map(|is_waiting| if is_waiting { Some(now) } else { None });
        Self {
            sampled_at: now,
            sample,
            rates: None,
            waiting_since,
            watched_since: now,
            written_at: None,
            completed_at: None,
        }
    }

    pub fn add(&mut self, sample: Sample, now: Instant) {
        let elapsed = now - self.sampled_at;
        if elapsed < MIN_SAMPLE_INTERVAL {
            return;
        }
        let before = std::mem::replace(&mut self.sample, sample);
        self.sampled_at = now;

        let (old, new) = (before.counts, sample.counts);
        let [all_reads, writes] = increase(old.requests, new.requests);
        let [read_bytes, write_bytes] = increase(old.bytes, new.bytes);
        let [read_time, write_time] =
            increase(old.milliseconds, new.milliseconds).map(|it| it as f32 / 1_000.0);
        let own_reads = sample
            .own_reads
            .saturating_sub(before.own_reads)
            .min(all_reads);
        let reads = all_reads - own_reads;
        let seconds = elapsed.as_secs_f32();
        self.rates = Some(Rates {
            read_bytes: read_bytes.saturating_sub(own_reads * BLOCK_BYTES as u64) as f32 / seconds,
            write_bytes: write_bytes as f32 / seconds,
            reads: reads as f32 / seconds,
            writes: writes as f32 / seconds,
            waited: (read_time * reads as f32 / all_reads.max(1) as f32 + write_time) / seconds,
        });

        let has_completed = [
            reads > 0,
            writes > 0 || new.other_requests != old.other_requests,
        ];
        for direction in [READ, WRITE] {
            let since = &mut self.waiting_since[direction];
            if !sample.is_waiting[direction] {
                *since = None;
            } else if has_completed[direction] || since.is_none() {
                *since = Some(now);
            }
        }
        if has_completed.contains(&true) {
            self.completed_at = Some(now);
        }
        if writes > 0 || sample.is_waiting[WRITE] {
            self.written_at = Some(now);
        }
    }

    /// Whether reads or writes have waited long with none completed. A device that is only slow
    /// still completes some.
    pub fn has_stalled(&self) -> bool {
        self.waiting_since
            .iter()
            .flatten()
            .any(|since| self.sampled_at - *since >= STALLED_AFTER)
    }

    /// Whether requests have waited ever since the first sample, and not yet for long enough to
    /// tell that the device has stalled.
    pub fn is_undecided(&self) -> bool {
        self.waiting_since.contains(&Some(self.watched_since)) && !self.has_stalled()
    }

    pub fn has_completed_lately(&self) -> bool {
        self.completed_at
            .is_some_and(|at| self.sampled_at - at < WRITEBACK_WINDOW)
    }

    /// Whether the device has been given no write for as long as it takes to call a device stalled.
    pub fn has_paused(&self) -> bool {
        self.sampled_at - self.written_at.unwrap_or(self.watched_since) >= STALLED_AFTER
    }

    /// Whether this host writes to the device. `None` while no write has been seen, but one could
    /// still be held in memory.
    pub fn is_writing(&self) -> Option<bool> {
        match self.written_at {
            Some(at) => Some(self.sampled_at - at < WRITEBACK_WINDOW),
            None if self.sampled_at - self.watched_since < WRITEBACK_WINDOW => None,
            None => Some(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A meter after one sample every five seconds. Each reading has the device's reads and writes
    /// so far, and whether a write waits. The probe itself reads once for each sample.
    fn meter(readings: &[(u64, u64, bool)]) -> IoMeter {
        let began = Instant::now();
        let mut samples = (0..)
            .zip(readings)
            .map(|(own_reads, (reads, writes, is_waiting))| {
                let requests = [reads + own_reads, *writes];
                let (bytes, milliseconds) =
                    (requests.map(|it| it * 4_096), requests.map(|it| it * 2));
                let counts = Counts {
                    requests,
                    bytes,
                    milliseconds,
                    ..Counts::default()
                };
                (
                    Sample {
                        counts,
                        is_waiting: [false, *is_waiting],
                        own_reads,
                    },
                    began + Duration::from_secs(5 * own_reads),
                )
            });
        let mut meter = samples
            .next()
            .map(|(sample, at)| IoMeter::new(sample, at))
            .unwrap();
        for (sample, at) in samples {
            meter.add(sample, at);
        }
        meter
    }

    #[test]
    fn rates_leave_the_probes_own_reads_out() {
        assert_eq!(meter(&[(0, 0, false)]).rates, None);
        assert_eq!(
            meter(&[(0, 0, false), (0, 0, false)]).rates,
            Some(Rates::default())
        );
        let rates = meter(&[(0, 0, false), (10, 40, false)]).rates.unwrap();
        assert_eq!(
            (
                rates.reads,
                rates.writes,
                rates.read_bytes,
                rates.write_bytes
            ),
            (2.0, 8.0, 8_192.0, 32_768.0)
        );
        assert!((rates.latency().unwrap() - 0.002).abs() < 1e-6);
    }

    #[test]
    fn a_device_has_stalled_when_requests_wait_and_none_completes() {
        let outline = |readings: &[(u64, u64, bool)]| {
            (
                meter(readings).has_stalled(),
                meter(readings).is_undecided(),
            )
        };
        assert_eq!(outline(&[(0, 9, true), (0, 9, true)]), (false, true));
        assert_eq!(
            outline(&[(0, 9, true), (0, 9, true), (0, 9, true)]),
            (true, false)
        );
        assert_eq!(
            outline(&[(0, 9, true), (50, 9, true), (99, 9, true)]),
            (true, false),
            "only its reads work"
        );
        assert_eq!(
            outline(&[(0, 9, true), (0, 10, true), (0, 11, true)]),
            (false, false),
            "it is only slow"
        );
        assert_eq!(outline(&[(0, 9, false); 9]), (false, false), "it is idle");
    }

    #[test]
    fn a_host_is_said_not_to_write_only_after_a_long_rest() {
        let after = |idle_samples: usize| {
            meter(&[vec![(0, 0, false)], vec![(0, 1, false); idle_samples + 1]].concat())
                .is_writing()
        };
        assert_eq!([after(7), after(8)], [Some(true), Some(false)]);
        assert_eq!(
            [8, 9].map(|readings| meter(&vec![(0, 0, false); readings]).is_writing()),
            [None, Some(false)]
        );
    }

    #[test]
    fn the_kernels_lines_are_read_by_position() {
        let counts = Counts {
            requests: [1, 5],
            bytes: [1_536, 3_584],
            milliseconds: [4, 8],
            ..Counts::default()
        };
        let disk = parse_disk("   7       3 loop3 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17");
        assert_eq!(
            disk,
            Some((
                "7:3".into(),
                Counts {
                    other_requests: 28,
                    is_busy: true,
                    ..counts
                }
            ))
        );
        let nfs = "device nas:/a mounted on /m with fstype nfs4 statvers=1.1\n\tper-op statistics\n\
                   \t READ: 1 1 0 90 1536 1 2 4 0\n\t WRITE: 5 5 0 3584 90 1 2 8 0\n\t READDIR: 9 9 0 9 9 9 9 9 0\n\
                   device proc mounted on /proc with fstype proc\n";
        assert_eq!(parse_nfs(nfs), [("/m".to_owned(), counts)].into());
    }
}
