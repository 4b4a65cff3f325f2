//! Gathers the files that `nomad operator debug` wrote, in whatever order they come, and replays
//! their intervals as a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{bail, ensure};
use domain::facts::{Cluster, Facts, Gap, Scope};
use domain::history::SpanRecorder;
use domain::snapshot::Snapshot;
use domain::{Memory, Sentence};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::entry::{Entry, MAX_BYTES, text};
use super::interval::{Interval, Part};
use super::specs::Traces;
use crate::nomad::wire;

/// Only this many of the latest intervals are kept, or a capture of hours would fill the memory.
const MAX_INTERVALS: usize = 20;
/// A capture writes its flags within this time of its start.
const MAX_FLAGS_DELAY: SignedDuration = SignedDuration::from_secs(10);

#[derive(Default)]
pub struct Capture {
    /// The runs of `nomad operator debug`, by their folders. Only one may have intervals.
    runs: BTreeMap<PathBuf, Run>,
    /// Why the archive could not be read to its end.
    broke_off: Option<String>,
    /// The first archive inside that could not be unpacked. It matters only if there is no capture
    /// beside it.
    skipped: Option<String>,
}

#[derive(Default)]
struct Run {
    intervals: BTreeMap<u32, Interval>,
    started_at: Option<Timestamp>,
    flags: Value,
    flags_written_at: Option<Timestamp>,
    members: Option<wire::Members>,
    namespaces: Option<Vec<String>>,
}

enum File<'a> {
    Interval(u32, Part<'a>),
    Index,
    Flags,
    Members,
    Namespaces,
}

/// The folder of the run that a file belongs to, and which file it is. `None` for a file that is
/// not needed.
fn classify(path: &Path) -> Option<(&Path, File<'_>)> {
    let above = |levels| path.ancestors().nth(levels);
    let name = |levels| {
        above(levels)
            .and_then(Path::file_name)
            .and_then(|name| name.to_str())
            .unwrap_or_default()
    };
    Some(match (name(2), name(1), name(0)) {
        ("interval", number, file) => (
            above(3)?,
            File::Interval(number.parse().ok()?, Part::named(file)?),
        ),
        (_, "cluster", "cli-flags.json") => (above(2)?, File::Flags),
        (_, "cluster", "members.json") => (above(2)?, File::Members),
        (_, "cluster", "namespaces.json") => (above(2)?, File::Namespaces),
        (_, _, "index.html") => (above(1)?, File::Index),
        _ => return None,
    })
}

impl Capture {
    /// Whether [`Self::read`] has any use for that file.
    pub fn wants(path: &Path) -> bool {
        classify(path).is_some()
    }

    pub fn read(&mut self, entry: Entry) -> anyhow::Result<()> {
        let Some((folder, file)) = classify(entry.path) else {
            return Ok(());
        };
        // Only the start of the index page is read.
        let limit = if matches!(file, File::Index) {
            u64::MAX
        } else {
            MAX_BYTES
        };
        ensure!(
            entry.size <= limit,
            "{} is larger than the limit of {} MB",
            entry.path.display(),
            MAX_BYTES >> 20
        );
        let run = self.runs.entry(folder.into()).or_default();
        match file {
            File::Interval(number, part) => run.read_interval(number, part, entry),
            File::Index => run.started_at = title_time(entry.content),
            File::Flags => {
                run.flags = json(entry.content).unwrap_or_default();
                run.flags_written_at = entry.written_at;
            }
            File::Members => run.members = json(entry.content),
            File::Namespaces => run.namespaces = namespace_names(entry.content),
        }
        self.ensure_one_run()
    }

    fn ensure_one_run(&self) -> anyhow::Result<()> {
        let captures: Vec<_> = self
            .runs
            .iter()
            .filter(|(_, run)| !run.intervals.is_empty())
            .collect();
        if captures.len() > 1 {
            let names = Sentence::list(
                captures
                    .iter()
                    .map(|(folder, _)| folder.display().to_string()),
            );
            bail!("it holds more than one capture: {names}; give one of them");
        }
        Ok(())
    }

    /// Notes that the archive cannot be read past this point.
    pub fn break_off(&mut self, error: &std::io::Error) {
        let is_cut =
            error.kind() == std::io::ErrorKind::UnexpectedEof || error.to_string().contains("EOF");
        let why = if is_cut {
            "the file is cut short"
        } else {
            "the file is damaged"
        };
        self.broke_off = Some(format!("{why}, so this may not be its last interval"));
    }

    /// Notes that an archive within the archive cannot be unpacked.
    pub fn skip(&mut self, archive: &Path, error: &anyhow::Error) {
        self.skipped.get_or_insert(format!(
            "{} cannot be unpacked: {error:#}",
            archive.display()
        ));
    }

    /// Derives a report for each interval at its own time. The snapshot has the facts of the last
    /// interval, and the memory and history of them all.
    pub fn replay(mut self, grace: SignedDuration) -> anyhow::Result<Snapshot> {
        let mut runs = std::mem::take(&mut self.runs).into_values();
        let Some(mut run) = runs.find(|run| !run.intervals.is_empty()) else {
            bail!("{}", self.why_it_has_no_intervals());
        };
        // An interval that was cut off must not take the place of a whole one before it.
        if run.intervals.values().any(Interval::is_whole) {
            run.intervals.retain(|_, interval| interval.is_whole());
        }
        let mut memory = Memory::default();
        let mut traces = Traces::default();
        let mut last = Facts::default();
        let mut recorder = SpanRecorder::new(Vec::new(), SignedDuration::MAX);
        let mut spans = Vec::new();
        for (number, interval) in std::mem::take(&mut run.intervals) {
            let observed_at = run.time_of(number, &interval).max(last.observed_at);
            let mut facts = Facts {
                observed_at,
                cluster: run.cluster(),
                ..interval.into_facts()
            };
            facts.gaps.splice(0..0, run.uncovered_namespaces(&facts));
            traces.infer_specs(&mut facts);
            if let Some(reason) = self.broke_off.clone() {
                facts.gaps.insert(
                    0,
                    Gap {
                        scope: Scope::Remainder,
                        reason,
                    },
                );
            }
            let report;
            (report, memory) = domain::derive(Arc::new(facts.clone()), &memory, observed_at, grace);
            spans.extend(recorder.record(&report, observed_at));
            last = facts;
        }
        spans.extend(recorder.end_watch());
        // A later span replaces an earlier one with the same identity.
        let history: BTreeMap<_, _> = spans
            .into_iter()
            .map(|span| (span.identity(), span))
            .collect();
        Ok(Snapshot::new(last, memory, history.into_values().collect()))
    }

    fn why_it_has_no_intervals(&self) -> &str {
        if self.broke_off.is_some() {
            "it breaks off before its first interval; get the file again"
        } else if let Some(why) = &self.skipped {
            why
        } else {
            "it has no interval/0000/nodes.json or the like; expected what `nomad operator debug` wrote"
        }
    }
}

impl Run {
    fn read_interval(&mut self, number: u32, part: Part, entry: Entry) {
        let mut interval = self.intervals.remove(&number).unwrap_or_default();
        interval.read(part, entry, self.intervals.values().next_back());
        self.intervals.insert(number, interval);
        if self.intervals.len() > MAX_INTERVALS {
            self.intervals.pop_first();
        }
    }

    fn flag(&self, name: &str) -> Option<&str> {
        self.flags["Effective"][name]["Value"].as_str()
    }

    fn cluster(&self) -> Cluster {
        self.members
            .as_ref()
            .map(|members| members.to_fact(self.flag("region")))
            .unwrap_or_default()
    }

    /// The latest of three times: when the interval's files were written, when it was due, and the
    /// last change that it shows. Erring early is safe, since a state gets a finding only with age.
    fn time_of(&self, number: u32, interval: &Interval) -> Timestamp {
        let written_at = if self.file_times_were_reset() {
            None
        } else {
            interval.written_at
        };
        written_at
            .max(self.due_time(number))
            .max(interval.latest_change())
            .unwrap_or_default()
    }

    fn due_time(&self, number: u32) -> Option<Timestamp> {
        let spacing: SignedDuration = self
            .flag("interval")
            .and_then(|it| it.parse().ok())
            .unwrap_or_default();
        let offset = spacing.checked_mul(number.try_into().ok()?)?;
        self.started_at?.checked_add(offset).ok()
    }

    /// Copying a folder resets the times of its files. The flags then no longer date from the start
    /// of the capture.
    fn file_times_were_reset(&self) -> bool {
        let Some(start) = self.started_at else {
            return false;
        };
        self.flags_written_at
            .is_none_or(|at| at.duration_since(start).abs() > MAX_FLAGS_DELAY)
    }

    /// A gap for each namespace that the capture left out. NOMAD_NAMESPACE leaves no trace in the
    /// flags, so the namespaces in the lists count too.
    fn uncovered_namespaces(&self, facts: &Facts) -> Vec<Gap> {
        let seen: BTreeSet<_> = facts
            .jobs
            .keys()
            .chain(facts.volumes.keys())
            .map(|key| &*key.namespace)
            .collect();
        let covered = seen
            .first()
            .copied()
            .or(self.flag("namespace"))
            .unwrap_or("default");
        if self.flag("namespace") == Some("*") || seen.len() > 1 {
            return Vec::new();
        }
        let all = self.namespaces.clone().unwrap_or(vec!["*".into()]);
        let reason = format!("the archive covers only namespace {covered}");
        let others = all.into_iter().filter(|name| name != covered);
        others
            .map(|name| Gap {
                scope: Scope::Namespace(name.into()),
                reason: reason.clone(),
            })
            .collect()
    }
}

fn namespace_names(content: &mut dyn Read) -> Option<Vec<String>> {
    let namespaces = json::<Vec<Value>>(content)?;
    let names = namespaces.iter().filter_map(|it| it["Name"].as_str());
    Some(names.map(String::from).collect())
}

fn json<T: serde::de::DeserializeOwned>(content: &mut dyn Read) -> Option<T> {
    let mut bytes = Vec::new();
    content.read_to_end(&mut bytes).ok()?;
    serde_json::from_str(&text(&bytes)).ok()
}

/// The index page's title is the start of the capture, which survives renaming and copying.
fn title_time(content: &mut dyn Read) -> Option<Timestamp> {
    let mut start = Vec::new();
    content.take(256).read_to_end(&mut start).ok()?;
    let start = text(&start);
    let title = start.split_once("<title>")?.1.split_once('<')?.0;
    TimeZone::UTC
        .to_timestamp(DateTime::strptime("%Y-%m-%d-%H%M%SZ", title).ok()?)
        .ok()
}
