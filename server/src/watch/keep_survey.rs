//! Stores what has changed in the survey, for `check`, `fix` and the next start. Figures change all the time, so they
//! are stored only once they have moved or aged.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use domain::facts::{Filling, Host, ProviderWord, Reading};
use domain::survey::Survey;
use domain::{Key, NodeId};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::publisher::Publisher;
use crate::store::{Batch, DataFolder, Error, Topic};

const HEARD_EVERY: Duration = Duration::from_secs(2);
const READINGS_EVERY: SignedDuration = SignedDuration::from_mins(2);
const SERIES_EVERY: SignedDuration = SignedDuration::from_mins(15);
/// Of each kind in one go, which spreads them over time.
const MOST_ROWS: usize = 50;

/// What the folder has.
#[derive(Default)]
pub struct SurveyKeeper {
    hosts: HashMap<NodeId, Host>,
    heard: (BTreeMap<NodeId, Timestamp>, Option<Instant>),
    gauges: StoredGauges<Option<Filling>>,
    io_gauges: StoredGauges<bool>,
    provider: Arc<BTreeMap<Key, Arc<ProviderWord>>>,
}

/// For each volume, when its stored gauge was measured, and what that amounted to.
#[derive(Default)]
struct StoredGauges<State>(BTreeMap<Key, (Timestamp, State)>);

/// A volume, and its gauge with when that was measured and what it amounts to. `None` when it has none any more.
type Change<Gauge, State> = (Key, Option<(Gauge, (Timestamp, State))>);

impl<State: PartialEq> StoredGauges<State> {
    fn changes<Gauge: Clone>(
        &self,
        gauges: &BTreeMap<Key, Gauge>,
        standing: impl Fn(&Key, &Gauge) -> (Timestamp, State),
        is_last: bool,
    ) -> Vec<Change<Gauge, State>> {
        let due = gauges.iter().filter_map(|(key, gauge)| {
            let (at, state) = standing(key, gauge);
            let is_stored = |(stored_at, stored): &(Timestamp, State)| {
                *stored == state && !is_aged(*stored_at, at, SERIES_EVERY, is_last)
            };
            (!self.0.get(key).is_some_and(is_stored))
                .then(|| (key.clone(), Some((gauge.clone(), (at, state)))))
        });
        let mut changes: Vec<_> = due.take(most_rows(is_last)).collect();
        // Both are in order, which spares thousands of lookups while no volume comes or goes.
        if !self.0.keys().eq(gauges.keys()) {
            changes.extend(
                self.0
                    .keys()
                    .filter(|key| !gauges.contains_key(key))
                    .map(|key| (key.clone(), None)),
            );
        }
        changes
    }

    fn note<Gauge>(&mut self, changes: Vec<Change<Gauge, State>>) {
        for (key, change) in changes {
            match change {
                Some((_, standing)) => self.0.insert(key, standing),
                None => self.0.remove(&key),
            };
        }
    }
}

fn add_to<Gauge: Serialize, State>(
    batch: &mut Batch,
    topic: Topic,
    changes: &[Change<Gauge, State>],
) {
    for (key, change) in changes {
        match change {
            Some((gauge, _)) => batch.put(topic, String::from(key.clone()), gauge),
            None => batch.remove(topic, String::from(key.clone())),
        }
    }
}

fn is_aged(stored: Timestamp, now: Timestamp, age: SignedDuration, is_last: bool) -> bool {
    now != stored && (is_last || now.duration_since(stored).abs() >= age)
}

fn most_rows(is_last: bool) -> usize {
    if is_last { usize::MAX } else { MOST_ROWS }
}

impl SurveyKeeper {
    pub fn new(folder: &DataFolder, survey: &Survey) -> Self {
        Self {
            hosts: folder
                .hosts()
                .into_iter()
                .flatten()
                .map(|(host, _)| (host.report.node.clone(), host))
                .collect(),
            heard: (BTreeMap::new(), Some(Instant::now())),
            gauges: StoredGauges(
                survey
                    .gauges
                    .iter()
                    .map(|(key, it)| (key.clone(), (it.measured_at, None)))
                    .collect(),
            ),
            io_gauges: StoredGauges(
                survey
                    .io_gauges
                    .iter()
                    .map(|(key, it)| (key.clone(), (it.measured_at, it.is_slow())))
                    .collect(),
            ),
            provider: survey.provider.clone(),
        }
    }

    /// `is_last` stores all that is new.
    pub fn keep(
        &mut self,
        folder: &DataFolder,
        publisher: &Publisher,
        is_last: bool,
    ) -> Result<(), Error> {
        let mut batch = Batch::default();
        let is_time = is_last || self.heard.1.is_none_or(|at| at.elapsed() >= HEARD_EVERY);
        let is_stored = |(node, it): (&NodeId, &Host)| {
            self.hosts
                .get(node)
                .is_some_and(|old| says_the_same(old, it))
        };
        if !is_time && publisher.survey(|survey| survey.hosts.iter().all(is_stored)) {
            return Ok(());
        }
        let (hosts, provider, gauges, io_gauges) = publisher.survey(|survey| {
            let filling = |key: &Key| survey.filling().get(key).cloned();
            let gauges = self.gauges.changes(
                &survey.gauges,
                |key, it| (it.measured_at, filling(key)),
                is_last,
            );
            let io_gauges = self.io_gauges.changes(
                &survey.io_gauges,
                |_, it| (it.measured_at, it.is_slow()),
                is_last,
            );
            (
                survey.hosts.clone(),
                survey.provider.clone(),
                gauges,
                io_gauges,
            )
        });
        // A report that says anything else is stored with its time, or that time would vouch for the old one.
        let (changed, alike): (Vec<_>, Vec<_>) = hosts
            .iter()
            .partition(|(node, it)| self.hosts.get(node).is_none_or(|old| !is_alike(old, it)));
        let aged = alike.into_iter().filter(|(node, it)| {
            is_aged(
                self.hosts[node].heard_at,
                it.heard_at,
                READINGS_EVERY,
                is_last,
            )
        });
        let heard: BTreeMap<_, _> = hosts
            .iter()
            .map(|(node, it)| (node.clone(), it.heard_at))
            .collect();
        let written: Vec<_> = changed
            .into_iter()
            .chain(aged.take(most_rows(is_last)))
            .collect();
        written
            .iter()
            .for_each(|(node, host)| batch.put(Topic::Host, node, host));
        self.hosts
            .keys()
            .filter(|node| !hosts.contains_key(node))
            .for_each(|node| batch.remove(Topic::Host, node));
        add_to(&mut batch, Topic::Gauge, &gauges);
        add_to(&mut batch, Topic::Io, &io_gauges);
        if heard != self.heard.0 {
            batch.put(Topic::Heard, "", &heard);
        }
        if !Arc::ptr_eq(&provider, &self.provider) {
            batch.put(Topic::Provider, "", &provider);
        }
        folder.store_latest(&batch)?;

        self.hosts.extend(
            written
                .into_iter()
                .map(|(node, host)| (node.clone(), host.clone())),
        );
        self.hosts.retain(|node, _| hosts.contains_key(node));
        self.gauges.note(gauges);
        self.io_gauges.note(io_gauges);
        (self.heard, self.provider) = ((heard, Some(Instant::now())), provider);
        Ok(())
    }
}

fn says_the_same(old: &Host, new: &Host) -> bool {
    Arc::ptr_eq(&old.report, &new.report) || old.report == new.report
}

/// But for figures that have moved by less than a hundredth.
fn is_alike(old: &Host, new: &Host) -> bool {
    let is_near = |(a, b): (&Reading, &Reading)| {
        a.bytes_used.abs_diff(b.bytes_used) <= a.bytes_total / 100
            && (a.inodes_share - b.inodes_share).abs() < 0.01
    };
    says_the_same(old, new)
        && (&old.twins, &old.probe_allocation) == (&new.twins, &new.probe_allocation)
        && old.readings.len() == new.readings.len()
        && old.readings.iter().zip(&*new.readings).all(is_near)
}
