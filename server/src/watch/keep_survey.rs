//! Stores what has changed in the survey, for `check`, `fix` and the next start. Figures change all the time, so they
//! are stored only once they have moved or aged.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use domain::facts::{Filling, Host, ProviderWord, Reading};
use domain::survey::{Gauge, Survey};
use domain::{Key, NodeId};
use jiff::{SignedDuration, Timestamp};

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
    gauges: BTreeMap<Key, (Timestamp, Option<Filling>)>,
    provider: Arc<BTreeMap<Key, Arc<ProviderWord>>>,
}

impl SurveyKeeper {
    pub fn new(folder: &DataFolder, survey: &Survey) -> Self {
        Self {
            hosts: folder.hosts().into_iter().flatten().map(|(host, _)| (host.report.node.clone(), host)).collect(),
            heard: (BTreeMap::new(), Some(Instant::now())),
            gauges: survey.gauges.iter().map(|(key, it)| (key.clone(), (it.measured_at, None))).collect(),
            provider: survey.provider.clone(),
        }
    }

    /// `is_last` stores all that is new.
    pub fn keep(&mut self, folder: &DataFolder, publisher: &Publisher, is_last: bool) -> Result<(), Error> {
        let (most, mut batch) = (if is_last { usize::MAX } else { MOST_ROWS }, Batch::default());
        let is_aged = |stored: Timestamp, now: Timestamp, age| {
            now != stored && (is_last || now.duration_since(stored).abs() >= age)
        };
        let is_time = is_last || self.heard.1.is_none_or(|at| at.elapsed() >= HEARD_EVERY);
        let is_stored = |(node, it): (&NodeId, &Host)| self.hosts.get(node).is_some_and(|old| says_the_same(old, it));
        if !is_time && publisher.survey(|survey| survey.hosts.iter().all(is_stored)) {
            return Ok(());
        }
        let (hosts, provider, gauges, gone) = publisher.survey(|survey| {
            let state = |key: &Key| survey.filling().get(key).cloned();
            let is_due = |(key, it): &(&Key, &Gauge)| {
                self.gauges
                    .get(key)
                    .is_none_or(|(at, filling)| *filling != state(key) || is_aged(*at, it.measured_at, SERIES_EVERY))
            };
            let due =
                survey.gauges.iter().filter(is_due).take(most).map(|(key, it)| (key.clone(), it.clone(), state(key)));
            // Both are in order, which spares thousands of lookups while no volume comes or goes.
            let may_have_lost = !self.gauges.keys().eq(survey.gauges.keys());
            let gone = self.gauges.keys().filter(|key| may_have_lost && !survey.gauges.contains_key(key));
            let gone: Vec<_> = gone.cloned().collect();
            (survey.hosts.clone(), survey.provider.clone(), due.collect::<Vec<_>>(), gone)
        });
        // A report that says anything else is stored with its time, or that time would vouch for the old one.
        let (changed, alike): (Vec<_>, Vec<_>) =
            hosts.iter().partition(|(node, it)| self.hosts.get(node).is_none_or(|old| !is_alike(old, it)));
        let aged =
            alike.into_iter().filter(|(node, it)| is_aged(self.hosts[node].heard_at, it.heard_at, READINGS_EVERY));
        let heard: BTreeMap<_, _> = hosts.iter().map(|(node, it)| (node.clone(), it.heard_at)).collect();
        let written: Vec<_> = changed.into_iter().chain(aged.take(most)).collect();
        written.iter().for_each(|(node, host)| batch.put(Topic::Host, node, host));
        self.hosts.keys().filter(|node| !hosts.contains_key(node)).for_each(|node| batch.remove(Topic::Host, node));
        gauges.iter().for_each(|(key, gauge, _)| batch.put(Topic::Gauge, String::from(key.clone()), gauge));
        gone.iter().for_each(|key| batch.remove(Topic::Gauge, String::from(key.clone())));
        if heard != self.heard.0 {
            batch.put(Topic::Heard, "", &heard);
        }
        if !Arc::ptr_eq(&provider, &self.provider) {
            batch.put(Topic::Provider, "", &provider);
        }
        folder.store_latest(&batch)?;

        self.hosts.extend(written.into_iter().map(|(node, host)| (node.clone(), host.clone())));
        self.hosts.retain(|node, _| hosts.contains_key(node));
        self.gauges.extend(gauges.into_iter().map(|(key, gauge, filling)| (key, (gauge.measured_at, filling))));
        gone.iter().for_each(|key| _ = self.gauges.remove(key));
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
        a.bytes_used.abs_diff(b.bytes_used) <= a.bytes_total / 100 && (a.inodes_share - b.inodes_share).abs() < 0.01
    };
    says_the_same(old, new)
        && old.readings.len() == new.readings.len()
        && old.readings.iter().zip(&*new.readings).all(is_near)
}
