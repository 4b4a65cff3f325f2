//! A snapshot is the facts, the memory and the history as one versioned file. It holds no secrets,
//! because facts hold none.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::de::Error as _;
use serde::{Deserialize, Serialize};

use crate::alerts::Incident;
use crate::facts::Facts;
use crate::history::{Condition, Span};
use crate::memory::Memory;
use crate::names::Key;
use crate::survey::{IoGauge, Survey, Thresholds, UsageGauge};

const FORMAT: u32 = 1;
const MAX_GROUP_COUNT: usize = 1_000_000;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    csiwatch_snapshot: u32,
    pub facts: Facts,
    pub memory: Memory,
    #[serde(default)]
    pub history: Vec<Span>,
    /// How full each volume is, and was.
    #[serde(default)]
    pub gauges: BTreeMap<Key, UsageGauge>,
    #[serde(default)]
    pub io_gauges: BTreeMap<Key, IoGauge>,
    #[serde(default)]
    pub incidents: Vec<Incident>,
    /// The grace period of the csiwatch that took it.
    #[serde(default)]
    pub grace: Option<SignedDuration>,
    /// When a dashboard served it. Since the dashboard's last read of Nomad, a grace period can
    /// have passed or the facts gone stale.
    #[serde(default)]
    pub downloaded_at: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "it is neither a snapshot that `csiwatch snapshot` wrote nor an archive that `nomad operator debug` wrote"
    )]
    NotASnapshot,
    #[error(
        "it has snapshot format {0}, and this csiwatch reads up to format {FORMAT}; upgrade csiwatch"
    )]
    TooNew(u32),
    #[error("the snapshot is cut short at line {}, column {}; get the file again", .0.line(), .0.column())]
    CutShort(serde_json::Error),
    #[error("the snapshot is damaged: {0}")]
    Damaged(serde_json::Error),
}

impl Snapshot {
    pub fn new(facts: Facts, memory: Memory, history: Vec<Span>) -> Self {
        Self {
            csiwatch_snapshot: FORMAT,
            facts,
            memory,
            history,
            gauges: BTreeMap::new(),
            io_gauges: BTreeMap::new(),
            incidents: Vec::new(),
            grace: None,
            downloaded_at: None,
        }
    }

    /// The moment as of which it is judged.
    pub fn taken_at(&self) -> Timestamp {
        self.downloaded_at.unwrap_or(self.facts.observed_at)
    }

    /// A dashboard closes the history a moment before it stamps the file. That moment would show as
    /// time in which nobody watched.
    pub fn extend_last_watch(&mut self) {
        let taken_at = self.taken_at();
        for span in self
            .history
            .iter_mut()
            .filter(|it| it.condition == Condition::Watched)
        {
            if span
                .until
                .is_some_and(|end| end < taken_at && taken_at.duration_since(end).as_secs() == 0)
            {
                span.until = Some(taken_at);
            }
        }
    }

    pub fn survey(&self) -> Survey {
        let disks = &self.facts.disks;
        let mut survey = Survey::of(
            disks.hosts.clone(),
            self.gauges.clone(),
            self.io_gauges.clone(),
            disks.provider.clone(),
        );
        survey.snapshots = disks.snapshots.clone();
        survey
    }

    /// Decides again which volumes are filling.
    pub fn judge_filling_by(&mut self, thresholds: Thresholds) {
        let mut survey = self.survey();
        survey.thresholds = thresholds;
        survey.evaluate(&self.facts, self.taken_at());
        self.facts.disks.filling = survey.filling().clone();
    }

    /// Reads a snapshot of today's shape. The server upgrades an older file before it calls this.
    pub fn parse(text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Header {
            csiwatch_snapshot: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        match serde_json::from_str::<Header>(text) {
            Ok(header) if header.csiwatch_snapshot > FORMAT => {
                return Err(Error::TooNew(header.csiwatch_snapshot));
            }
            Err(_) if !text.contains("\"csiwatch_snapshot\"") => return Err(Error::NotASnapshot),
            Err(error) if error.is_eof() => return Err(Error::CutShort(error)),
            _ => {}
        }
        let snapshot: Self = serde_json::from_str(text).map_err(Error::Damaged)?;
        match fault_in(&snapshot.facts) {
            Some(fault) => Err(Error::Damaged(serde_json::Error::custom(fault))),
            None => Ok(snapshot),
        }
    }
}

/// Why these facts cannot have come from Nomad and the probes, if they cannot. Deriving a report
/// relies on these checks.
fn fault_in(facts: &Facts) -> Option<&'static str> {
    let are_under_own_ids = facts.nodes.iter().all(|(id, it)| *id == it.id)
        && facts.allocations.iter().all(|(id, it)| *id == it.id)
        && facts.plugins.iter().all(|(id, it)| *id == it.id)
        && facts.jobs.iter().all(|(key, it)| *key == it.key)
        && facts.volumes.iter().all(|(key, it)| *key == it.spec.key)
        && facts.dynamic_volumes.iter().all(|(id, it)| *id == it.id);
    if !are_under_own_ids {
        return Some("an object is filed under another ID than its own");
    }
    for node in facts.nodes.values() {
        if !node.host_volumes.is_sorted_by(|a, b| a.name < b.name) {
            return Some("a node's host volumes are out of order");
        }
    }
    for (node, host) in &facts.disks.hosts {
        if *node != host.report.node || host.fault().is_some() {
            return Some("a probe's report cannot be right");
        }
    }
    for job in facts.jobs.values() {
        if job
            .groups()
            .iter()
            .any(|group| group.count > MAX_GROUP_COUNT)
            || job.queued.values().any(|count| *count > MAX_GROUP_COUNT)
        {
            return Some("a job has an impossible count");
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_file_that_cannot_be_right_is_refused_with_the_reason() {
        let outline = |text: &str| {
            Snapshot::parse(text)
                .map_or_else(|error| format!("refused | {error}"), |_| "opens".into())
        };
        let text = |s: &Scene| {
            serde_json::json!(Snapshot::new(
                s.facts.clone(),
                Memory::default(),
                Vec::new()
            ))
            .to_string()
        };
        cases!(s = Scene::usual(), outline(&text(&s));
            "whole": () => "opens",
            "a node": s.node("n0").id = "x".into() => "refused | filed under another ID",
            "an allocation": s.alloc("a0").id = "x".into() => "refused",
            "a plugin": s.plugin().id = "x".into() => "refused",
            "a job": s.job("db").key = key("x") => "refused",
            "a volume": s.volume("db").spec.key = key("x") => "refused",
            "the largest count": s.scale("db", MAX_GROUP_COUNT) => "opens",
            "a larger one": s.scale("db", MAX_GROUP_COUNT + 1) => "refused | impossible count",
        );
        cases!(file = text(&Scene::usual()), outline(&file);
            "newer": file = file.replace("snapshot\":1", "snapshot\":2") => "refused | format 2",
            "cut": file.truncate(99) => "refused | cut short",
            "damaged": file.insert(30, '"') => "refused | damaged",
            "something else": file.replace_range(2..5, "") => "refused | neither a snapshot",
        );
    }
}
