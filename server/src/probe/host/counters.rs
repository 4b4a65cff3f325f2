//! The kernel's counters of I/O, and what they say over time: the rates, and whether a device has stalled.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use domain::facts::Rates;

use super::calls::BLOCK_BYTES;

/// Looks that follow each other more closely give no new rates, which would be mostly noise.
const SHORTEST_SAMPLE: Duration = Duration::from_secs(2);
/// Two looks after the one that first saw it waiting.
const STALLED_AFTER: Duration = Duration::from_secs(9);
/// The kernel may keep a write in memory for 30 seconds, and then takes up to five more to send it.
const WRITES_COME_WITHIN: Duration = Duration::from_secs(40);
const SECTOR_BYTES: u64 = 512;

/// Since the device was attached. Each pair is for reads and for writes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub requests: [u64; 2],
    pub bytes: [u64; 2],
    pub milliseconds: [u64; 2],
    /// Flushes and discards, which wait in line with the writes.
    pub other_requests: u64,
    pub is_busy: bool,
}

/// What a look knows of a device.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub counts: Counts,
    /// Whether it has reads, and writes, that it has not completed.
    pub is_waiting: [bool; 2],
    /// How many of its reads were the probe's own. They are no part of its work, and must not hide that others hang.
    pub own_reads: u64,
}

/// One device over time.
pub struct Meter {
    last: (Instant, Sample),
    pub rates: Option<Rates>,
    /// Since when reads, and writes, have waited with none completed.
    waiting_since: [Option<Instant>; 2],
    watched_since: Instant,
    written_at: Option<Instant>,
    completed_at: Option<Instant>,
}

/// By `major:minor`.
pub fn of_block_devices() -> HashMap<String, Counts> {
    fs::read_to_string("/proc/diskstats")
        .unwrap_or_default()
        .lines()
        .filter_map(parse_disk)
        .collect()
}

fn parse_disk(line: &str) -> Option<(String, Counts)> {
    let fields: Vec<_> = line.split_whitespace().collect();
    // Older kernels end the line before the discards and the flushes.
    let field = |position: usize| {
        fields
            .get(position)
            .and_then(|it| it.parse::<u64>().ok())
            .unwrap_or(0)
    };
    let counts = Counts {
        requests: [field(3), field(7)],
        bytes: [field(5) * SECTOR_BYTES, field(9) * SECTOR_BYTES],
        milliseconds: [field(6), field(10)],
        other_requests: field(14) + field(18),
        is_busy: field(11) > 0,
    };
    Some((format!("{}:{}", fields.first()?, fields.get(1)?), counts))
}

/// By mount point, as the mount table writes it.
pub fn of_nfs_mounts() -> HashMap<String, Counts> {
    parse_nfs(&fs::read_to_string("/proc/self/mountstats").unwrap_or_default())
}

/// A mount's line is followed by one for each kind of request, with its number, its sends, its timeouts, its bytes out and
/// in, and its milliseconds in the queue, on the wire and in all.
fn parse_nfs(text: &str) -> HashMap<String, Counts> {
    let (mut all, mut point) = (HashMap::<_, Counts>::new(), "");
    for line in text.lines() {
        let fields: Vec<_> = line.split_whitespace().collect();
        let (direction, bytes) = match fields[..] {
            ["device", _, "mounted", "on", mounted_on, ..] => {
                point = mounted_on;
                continue;
            }
            ["READ:", ..] => (0, 5),
            ["WRITE:", ..] => (1, 4),
            _ => continue,
        };
        let field = |position: usize| {
            fields
                .get(position)
                .and_then(|it| it.parse().ok())
                .unwrap_or(0)
        };
        let counts = all.entry(point.to_owned()).or_default();
        (counts.requests[direction], counts.bytes[direction]) = (field(1), field(bytes));
        counts.milliseconds[direction] = field(8);
    }
    all
}

impl Meter {
    pub fn new(sample: Sample, now: Instant) -> Self {
        let waiting_since = sample
            .is_waiting
            .map(|is_waiting| is_waiting.then_some(now));
        Self {
            last: (now, sample),
            rates: None,
            waiting_since,
            watched_since: now,
            written_at: None,
            completed_at: None,
        }
    }

    pub fn add(&mut self, sample: Sample, now: Instant) {
        let (then, before) = self.last;
        if now - then < SHORTEST_SAMPLE {
            return;
        }
        self.last = (now, sample);
        // Some counters wrap, and then say nothing for one look.
        let rise = |pair: fn(&Counts) -> [u64; 2]| {
            let (new, old) = (pair(&sample.counts), pair(&before.counts));
            [new[0].saturating_sub(old[0]), new[1].saturating_sub(old[1])]
        };
        let ([all_reads, writes], [read_bytes, write_bytes]) =
            (rise(|it| it.requests), rise(|it| it.bytes));
        let own_reads = sample
            .own_reads
            .saturating_sub(before.own_reads)
            .min(all_reads);
        let reads = all_reads - own_reads;
        let [read_time, write_time] = rise(|it| it.milliseconds).map(|it| it as f32 / 1_000.0);
        let seconds = (now - then).as_secs_f32();
        self.rates = Some(Rates {
            read_bytes: read_bytes.saturating_sub(own_reads * BLOCK_BYTES as u64) as f32 / seconds,
            write_bytes: write_bytes as f32 / seconds,
            reads: reads as f32 / seconds,
            writes: writes as f32 / seconds,
            waited: (read_time * reads as f32 / all_reads.max(1) as f32 + write_time) / seconds,
        });

        let has_moved = [
            reads > 0,
            writes > 0 || sample.counts.other_requests != before.counts.other_requests,
        ];
        for (direction, since) in self.waiting_since.iter_mut().enumerate() {
            *since = match sample.is_waiting[direction] {
                true if has_moved[direction] => Some(now),
                true => since.or(Some(now)),
                false => None,
            };
        }
        if has_moved.contains(&true) {
            self.completed_at = Some(now);
        }
        if writes > 0 || sample.is_waiting[1] {
            self.written_at = Some(now);
        }
    }

    /// A device that is only slow still completes something.
    pub fn has_stalled(&self) -> bool {
        self.waiting_since
            .iter()
            .flatten()
            .any(|since| self.last.0 - *since >= STALLED_AFTER)
    }

    /// Whether it has waited ever since it was first seen, and not yet for long enough to tell.
    pub fn is_undecided(&self) -> bool {
        self.waiting_since.contains(&Some(self.watched_since)) && !self.has_stalled()
    }

    pub fn has_completed_lately(&self) -> bool {
        self.completed_at
            .is_some_and(|at| self.last.0 - at < WRITES_COME_WITHIN)
    }

    /// Whether it has taken no write for as long as it takes to call it stalled.
    pub fn has_paused(&self) -> bool {
        self.last.0 - self.written_at.unwrap_or(self.watched_since) >= STALLED_AFTER
    }

    pub fn is_writing(&self) -> Option<bool> {
        let is_recent =
            self.last.0 - self.written_at.unwrap_or(self.watched_since) < WRITES_COME_WITHIN;
        if is_recent {
            self.written_at.map(|_| true)
        } else {
            Some(false)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One look every five seconds, each with the device's reads and writes so far and whether a write waits. The probe
    /// reads once at each.
    fn meter(looks: &[(u64, u64, bool)]) -> Meter {
        let began = Instant::now();
        let mut samples = (0..)
            .zip(looks)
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
            .map(|(sample, at)| Meter::new(sample, at))
            .unwrap();
        samples.for_each(|(sample, at)| meter.add(sample, at));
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
        let outline =
            |looks: &[(u64, u64, bool)]| (meter(looks).has_stalled(), meter(looks).is_undecided());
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
        let after = |rests: usize| {
            meter(&[vec![(0, 0, false)], vec![(0, 1, false); rests + 1]].concat()).is_writing()
        };
        assert_eq!([after(7), after(8)], [Some(true), Some(false)]);
        assert_eq!(
            [8, 9].map(|looks| meter(&vec![(0, 0, false); looks]).is_writing()),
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
