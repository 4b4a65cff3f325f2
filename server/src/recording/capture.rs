//! What one run of `nomad operator debug` wrote, gathered in whatever order its files come.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use domain::facts::{Cluster, Facts, Gap, Scope};
use domain::history::Ledger;
use domain::snapshot::Snapshot;
use domain::{Memory, Sentence};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::entry::{Entry, MOST_BYTES, text};
use super::interval::{Interval, Part};
use super::specs::Traces;
use crate::nomad::wire;

/// The latest ones. A capture of hours would otherwise fill the memory.
const MOST_INTERVALS: usize = 20;
/// From the start of a capture to the writing of its flags.
const MOST_LATENESS: SignedDuration = SignedDuration::from_secs(10);

#[derive(Default)]
pub struct Capture {
    /// By the folder that holds `interval/`. There must be one only.
    runs: BTreeMap<PathBuf, Run>,
    broke_off: Option<String>,
    /// The first archive inside that could not be unpacked. It matters only if there is no capture beside it.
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

/// With the folder of its run.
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
    pub fn wants(path: &Path) -> bool {
        classify(path).is_some()
    }

    pub fn read(&mut self, entry: Entry) -> anyhow::Result<()> {
        let Some((folder, file)) = classify(entry.path) else {
            return Ok(());
        };
        let most = if matches!(file, File::Index) {
            u64::MAX
        } else {
            MOST_BYTES
        };
        ensure!(
            entry.size <= most,
            "{} is larger than the limit of {} MB",
            entry.path.display(),
            MOST_BYTES >> 20
        );
        let run = self.runs.entry(folder.into()).or_default();
        match file {
            File::Interval(number, part) => run.read_interval(number, part, entry),
            File::Index => run.started_at = title_time(entry.content),
            File::Flags => {
                (run.flags, run.flags_written_at) =
                    (json(entry.content).unwrap_or_default(), entry.written_at)
            }
            File::Members => run.members = json(entry.content),
            File::Namespaces => {
                let listed = json::<Vec<Value>>(entry.content);
                run.namespaces = listed.map(|all| {
                    all.iter()
                        .filter_map(|it| it["Name"].as_str())
                        .map(Into::into)
                        .collect()
                });
            }
        }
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

    pub fn skip(&mut self, archive: &Path, error: &anyhow::Error) {
        self.skipped.get_or_insert(format!(
            "{} cannot be unpacked: {error:#}",
            archive.display()
        ));
    }

    /// Judges each interval at its own time. The earlier ones leave only their memory and history.
    pub fn replay(self, grace: SignedDuration) -> anyhow::Result<Snapshot> {
        let mut run = self.runs.into_values().find(|run| !run.intervals.is_empty()).context(
            match (&self.broke_off, self.skipped) {
                (Some(_), _) => "it breaks off before its first interval; get the file again".into(),
                (None, Some(why)) => why,
                _ => {
                    "it has no interval/0000/nodes.json or the like; expected what `nomad operator debug` wrote".into()
                }
            },
        )?;
        // One that was cut off would hide a whole one before it.
        if run.intervals.values().any(Interval::is_whole) {
            run.intervals.retain(|_, interval| interval.is_whole());
        }
        let (mut memory, mut traces, mut last) =
            (Memory::default(), Traces::default(), Facts::default());
        let (mut ledger, mut history) = (
            Ledger::new(Vec::new(), SignedDuration::MAX),
            BTreeMap::new(),
        );
        for (number, interval) in std::mem::take(&mut run.intervals) {
            let observed_at = run.time_of(number, &interval).max(last.observed_at);
            let mut facts = Facts {
                observed_at,
                cluster: run.cluster(),
                ..interval.into_facts()
            };
            facts.gaps.splice(0..0, run.uncovered_namespaces(&facts));
            traces.infer_specs(&mut facts);
            facts.gaps.splice(
                0..0,
                self.broke_off.clone().map(|reason| Gap {
                    scope: Scope::Remainder,
                    reason,
                }),
            );
            let report;
            (report, memory) = domain::derive(Arc::new(facts.clone()), &memory, observed_at, grace);
            let spans = ledger.record(&report, observed_at).into_iter();
            history.extend(spans.map(|span| (span.identity(), span)));
            last = facts;
        }
        history.extend(ledger.end_watch().map(|span| (span.identity(), span)));
        Ok(Snapshot::new(last, memory, history.into_values().collect()))
    }
}

impl Run {
    fn read_interval(&mut self, number: u32, part: Part, entry: Entry) {
        let mut interval = self.intervals.remove(&number).unwrap_or_default();
        interval.read(part, entry, self.intervals.values().next_back());
        self.intervals.insert(number, interval);
        if self.intervals.len() > MOST_INTERVALS {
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

    /// Copying a folder resets its files' times, and then the plan of the capture has to do. Erring early is safe,
    /// since a state only gets a finding with age.
    fn time_of(&self, number: u32, interval: &Interval) -> Timestamp {
        let spacing: SignedDuration = self
            .flag("interval")
            .and_then(|it| it.parse().ok())
            .unwrap_or_default();
        let planned = self.started_at.and_then(|at| {
            at.checked_add(spacing.checked_mul(number.try_into().ok()?)?)
                .ok()
        });
        let were_reset = self.started_at.is_some_and(|start| {
            self.flags_written_at
                .is_none_or(|at| at.duration_since(start).abs() > MOST_LATENESS)
        });
        let written = interval.written_at.filter(|_| !were_reset);
        written
            .max(planned)
            .max(interval.latest_change())
            .unwrap_or_default()
    }

    /// NOMAD_NAMESPACE leaves no trace in the flags, so the lists have a say too.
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
