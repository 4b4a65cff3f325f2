//! Writes the survey to the data folder, for `check`, `fix` and the next start. The survey is what
//! probes, clients and providers said of the disks. Its figures change all the time, so they are
//! written only when they have changed much, or when the stored ones have grown old.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use domain::facts::{Filling, Host, ProviderWord, Reading};
use domain::survey::{Survey, Thresholds};
use domain::{Key, NodeId};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::publisher::Publisher;
use crate::store::{self, Batch, DataFolder, Error, Topic};

/// How often the survey is stored while no probe reports anything new.
const STORE_INTERVAL: Duration = Duration::from_secs(2);
const MAX_REPORT_AGE: SignedDuration = SignedDuration::from_mins(2);
const MAX_GAUGE_AGE: SignedDuration = SignedDuration::from_mins(15);

/// How much of what has changed is stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Flush {
    /// Only what is due, and a limited number of rows of each kind, to spread the writes over time.
    Due,
    /// Everything, for when csiwatch stops.
    All,
}

impl Flush {
    fn max_rows(self) -> usize {
        match self {
            Self::Due => 50,
            Self::All => usize::MAX,
        }
    }

    /// Whether the figures measured at `present` should replace those measured at `stored`.
    fn replaces(self, stored: Timestamp, present: Timestamp, max_age: SignedDuration) -> bool {
        present != stored && (self == Self::All || present.duration_since(stored).abs() >= max_age)
    }
}

/// The survey as the data folder has it.
#[derive(Default)]
pub struct StoredSurvey {
    hosts: HashMap<NodeId, Host>,
    /// When each probe last reported.
    heard_at: BTreeMap<NodeId, Timestamp>,
    mismatched_probes: BTreeMap<NodeId, Timestamp>,
    /// `None` until this server has stored its own.
    thresholds: Option<Thresholds>,
    /// A gauge is one volume's usage over time.
    gauges: StoredGauges<Option<Filling>>,
    /// The `bool` is whether the volume is slow.
    io_gauges: StoredGauges<bool>,
    /// What the storage provider said of each volume's disk.
    provider: Arc<BTreeMap<Key, Arc<ProviderWord>>>,
    stored_at: Option<Instant>,
}

impl StoredSurvey {
    /// The gauges of `survey` count as stored already. The probes' reports
    /// are read from the folder again.
    pub fn load(folder: &DataFolder, survey: &Survey) -> Self {
        let hosts = store::latest::hosts(folder)
            .unwrap_or_default()
            .into_iter()
            .map(|(host, _)| (host.report.node.clone(), host));
        let gauges = survey
            .gauges
            .iter()
            .map(|(key, it)| (key.clone(), (it.measured_at, None)));
        let io_gauges = survey
            .io_gauges
            .iter()
            .map(|(key, it)| (key.clone(), (it.measured_at, it.is_slow())));
        Self {
            hosts: hosts.collect(),
            heard_at: BTreeMap::new(),
            mismatched_probes: BTreeMap::new(),
            thresholds: None,
            gauges: StoredGauges(gauges.collect()),
            io_gauges: StoredGauges(io_gauges.collect()),
            provider: survey.providers.words().clone(),
            stored_at: Some(Instant::now()),
        }
    }

    pub fn update(
        &mut self,
        folder: &DataFolder,
        publisher: &Publisher,
        flush: Flush,
    ) -> Result<(), Error> {
        let interval_has_passed = flush == Flush::All
            || self
                .stored_at
                .is_none_or(|at| at.elapsed() >= STORE_INTERVAL);
        if !interval_has_passed && publisher.survey(|survey| self.has_every_report_of(survey)) {
            return Ok(());
        }
        // What is due is copied out, so that the survey is not locked while it is written.
        let (hosts, provider, gauges, io_gauges) = publisher.survey(|survey| {
            let filling = |key: &Key| survey.filling_of_gauge(key).cloned();
            let gauges = self.gauges.changes(&survey.gauges, flush, |key, it| {
                (it.measured_at, filling(key))
            });
            let io_gauges = self.io_gauges.changes(&survey.io_gauges, flush, |_, it| {
                (it.measured_at, it.is_slow())
            });
            (
                survey.hosts.clone(),
                survey.providers.words().clone(),
                gauges,
                io_gauges,
            )
        });
        let (mismatched_probes, thresholds) =
            publisher.survey(|survey| (survey.mismatched_probes.clone(), survey.thresholds));
        let due_hosts = self.due_hosts(&hosts, flush);
        let heard_at: BTreeMap<_, _> = hosts
            .iter()
            .map(|(node, host)| (node.clone(), host.heard_at))
            .collect();

        let mut batch = Batch::default();
        for (node, host) in &due_hosts {
            batch.put(Topic::Host, node, host);
        }
        for node in self.hosts.keys().filter(|node| !hosts.contains_key(node)) {
            batch.remove(Topic::Host, node);
        }
        gauges.add_to(&mut batch, Topic::Gauge);
        io_gauges.add_to(&mut batch, Topic::Io);
        if heard_at != self.heard_at {
            batch.put(Topic::Heard, "", &heard_at);
        }
        if mismatched_probes != self.mismatched_probes {
            batch.put(Topic::Mismatched, "", &mismatched_probes);
        }
        if Some(thresholds) != self.thresholds {
            batch.put(Topic::Thresholds, "", &thresholds);
        }
        if !Arc::ptr_eq(&provider, &self.provider) {
            batch.put(Topic::Provider, "", &provider);
        }
        store::latest::save(folder, &batch)?;

        for (node, host) in due_hosts {
            self.hosts.insert(node.clone(), host.clone());
        }
        self.hosts.retain(|node, _| hosts.contains_key(node));
        self.gauges.note_stored(gauges);
        self.io_gauges.note_stored(io_gauges);
        self.heard_at = heard_at;
        self.mismatched_probes = mismatched_probes;
        self.thresholds = Some(thresholds);
        self.provider = provider;
        self.stored_at = Some(Instant::now());
        Ok(())
    }

    fn has_every_report_of(&self, survey: &Survey) -> bool {
        survey.hosts.iter().all(|(node, host)| {
            self.hosts
                .get(node)
                .is_some_and(|stored| has_same_report(stored, host))
        })
    }

    /// The hosts to write now. `max_rows` never holds back a changed report: each probe's `heard_at`
    /// is stored separately, and a new time would make the old report look fresh.
    fn due_hosts<'a>(
        &self,
        hosts: &'a BTreeMap<NodeId, Host>,
        flush: Flush,
    ) -> Vec<(&'a NodeId, &'a Host)> {
        let (mut changed, mut aged) = (Vec::new(), Vec::new());
        for (node, host) in hosts {
            match self.hosts.get(node) {
                Some(stored) if is_alike(stored, host) => {
                    if flush.replaces(stored.heard_at, host.heard_at, MAX_REPORT_AGE) {
                        aged.push((node, host));
                    }
                }
                _ => changed.push((node, host)),
            }
        }
        aged.truncate(flush.max_rows());
        changed.extend(aged);
        changed
    }
}

fn has_same_report(old: &Host, new: &Host) -> bool {
    Arc::ptr_eq(&old.report, &new.report) || old.report == new.report
}

/// Whether the two are the same, apart from figures that have moved by less than a percent.
fn is_alike(old: &Host, new: &Host) -> bool {
    let is_near = |(a, b): (&Reading, &Reading)| {
        a.bytes_used.abs_diff(b.bytes_used) <= a.bytes_total / 100
            && a.bytes_total.abs_diff(b.bytes_total) <= a.bytes_total / 200
            && (a.inodes_share - b.inodes_share).abs() < 0.01
    };
    has_same_report(old, new)
        && old.twins == new.twins
        && old.probe_allocation == new.probe_allocation
        && old.readings.len() == new.readings.len()
        && old.readings.iter().zip(&*new.readings).all(is_near)
        && old.file_systems.len() == new.file_systems.len()
        && old
            .file_systems
            .iter()
            .zip(&*new.file_systems)
            .all(|(a, b)| is_near((&a.usage, &b.usage)))
}

/// For each volume, when its stored gauge was measured, and its outcome, such as that the volume is
/// filling. A gauge is stored at once when its outcome changes.
#[derive(Default)]
struct StoredGauges<Outcome>(BTreeMap<Key, (Timestamp, Outcome)>);

struct GaugeChanges<G, Outcome> {
    due: Vec<(Key, G, (Timestamp, Outcome))>,
    removed: Vec<Key>,
}

impl<Outcome: PartialEq> StoredGauges<Outcome> {
    /// `describe` gives a gauge's time and outcome.
    fn changes<G: Clone>(
        &self,
        gauges: &BTreeMap<Key, G>,
        flush: Flush,
        describe: impl Fn(&Key, &G) -> (Timestamp, Outcome),
    ) -> GaugeChanges<G, Outcome> {
        let mut due = Vec::new();
        for (key, gauge) in gauges {
            if due.len() == flush.max_rows() {
                break;
            }
            let (at, outcome) = describe(key, gauge);
            let is_due = self.0.get(key).is_none_or(|(stored_at, stored)| {
                *stored != outcome || flush.replaces(*stored_at, at, MAX_GAUGE_AGE)
            });
            if is_due {
                due.push((key.clone(), gauge.clone(), (at, outcome)));
            }
        }
        let removed = self.0.keys().filter(|key| !gauges.contains_key(key));
        GaugeChanges {
            due,
            removed: removed.cloned().collect(),
        }
    }

    fn note_stored<G>(&mut self, changes: GaugeChanges<G, Outcome>) {
        for (key, _, stored) in changes.due {
            self.0.insert(key, stored);
        }
        for key in &changes.removed {
            self.0.remove(key);
        }
    }
}

impl<G: Serialize, Outcome> GaugeChanges<G, Outcome> {
    fn add_to(&self, batch: &mut Batch, topic: Topic) {
        for (key, gauge, _) in &self.due {
            batch.put(topic, String::from(key.clone()), gauge);
        }
        for key in &self.removed {
            batch.remove(topic, String::from(key.clone()));
        }
    }
}
