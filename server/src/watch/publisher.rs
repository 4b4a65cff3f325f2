//! Turns facts into the report that everyone reads, and derives it again when time alone changes
//! it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use app::Trouble;
use domain::snapshot::Snapshot;
use domain::survey::{Survey, UsageGauge};
use domain::view::Excerpts;
use domain::{AllocationId, Facts, Key, Memory, Report, STALE_AFTER};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Notify, watch};

use super::published::Published;
use super::recorded_logs::{self, RecordedLog};
use crate::nomad::{Client, Error};
use crate::store::{self, DataFolder};
use crate::{clock, telemetry};

/// The probes' reports are taken in this often, so that hundreds of them cause one derivation.
const SURVEY_PERIOD: Duration = Duration::from_millis(900);
/// Figures are published this often when nothing else changes.
const FIGURES_PERIOD: Duration = Duration::from_secs(5);
/// How much of each volume's usage series a snapshot holds.
const SNAPSHOT_SERIES: SignedDuration = SignedDuration::from_hours(24);

pub struct Publisher {
    pub grace: SignedDuration,
    /// This lock is held during each derivation, which keeps derivations in order.
    memory: Mutex<Arc<Memory>>,
    survey: Mutex<Survey>,
    survey_times: Mutex<SurveyTimes>,
    latest: watch::Sender<Published>,
    /// Signalled when the spec of a volume that has left Nomad is saved.
    pub(super) departure_saved: Notify,
}

struct SurveyTimes {
    evaluated_at: Instant,
    figures_published_at: Instant,
}

impl Publisher {
    pub fn new(memory: Memory, survey: Survey, grace: SignedDuration) -> Self {
        let revision = clock::now().as_millisecond().unsigned_abs();
        let blank = Published {
            report: Report::blank().into(),
            revision,
            ..Published::default()
        };
        let survey_times = Mutex::new(SurveyTimes {
            evaluated_at: Instant::now(),
            figures_published_at: Instant::now(),
        });
        Self {
            grace,
            memory: Mutex::new(memory.into()),
            survey: survey.into(),
            survey_times,
            latest: watch::Sender::new(blank),
            departure_saved: Notify::new(),
        }
    }

    /// The report of a recording is derived once, as of the time of its capture.
    pub fn of_recording(snapshot: Snapshot, grace: SignedDuration) -> Self {
        let (survey, captured_at) = (snapshot.survey(), snapshot.taken_at());
        let publisher = Self::new(snapshot.memory, survey, grace);
        publisher.latest.send_modify(|latest| {
            latest.has_acls = Some(false);
            latest.recorded_at = Some(captured_at);
        });
        publisher.publish_report(
            &mut publisher.memory.lock().unwrap(),
            snapshot.facts,
            captured_at,
        );
        publisher
    }

    pub fn latest(&self) -> Published {
        self.latest.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Published> {
        self.latest.subscribe()
    }

    pub fn memory(&self) -> Arc<Memory> {
        self.memory.lock().unwrap().clone()
    }

    /// Reads or adds to the survey. What is added shows within a second.
    pub fn survey<T>(&self, work: impl FnOnce(&mut Survey) -> T) -> T {
        work(&mut self.survey.lock().unwrap())
    }

    /// The usage gauges for a snapshot.
    pub fn recent_gauges(&self) -> BTreeMap<Key, UsageGauge> {
        let start = self
            .latest()
            .report
            .judged_at
            .checked_sub(SNAPSHOT_SERIES)
            .unwrap_or_default();
        self.survey(|survey| survey.gauges_since(start))
    }

    /// Makes open pages redraw, for a change that the report does not hold, such as an action's
    /// progress.
    pub fn announce_change(&self) {
        self.latest.send_modify(|latest| latest.revision += 1);
    }

    /// Sets or lifts a mute, and shows it at once.
    pub fn change_mutes(&self, change: impl FnOnce(&mut Memory)) {
        tokio::task::block_in_place(|| {
            let mut memory = self.memory.lock().unwrap();
            change(Arc::make_mut(&mut memory));
            self.derive_again(&mut memory);
        });
    }

    /// Takes in what was stored and could not be read at the start, and shows it at once.
    pub(super) fn merge_stored(&self, stored: &Memory, mut stored_survey: Survey) {
        self.survey(|survey| {
            // A probe's live report replaces its stored one. A stored gauge replaces the live one,
            // because its series is worth more than the last few readings.
            stored_survey.hosts.append(&mut survey.hosts);
            survey.hosts = stored_survey.hosts;
            survey.gauges.append(&mut stored_survey.gauges);
            survey.io_gauges.append(&mut stored_survey.io_gauges);
            survey
                .snapshots
                .take_in(stored_survey.snapshots, clock::now());
        });
        let mut memory = self.memory.lock().unwrap();
        *memory = Memory::clone(&memory).merge_stored(stored).into();
        self.derive_again(&mut memory);
    }

    /// Takes in what the data folder has about volume snapshots. The next report has it.
    pub fn load_snapshots(&self, folder: &DataFolder) -> Result<(), store::Error> {
        if folder.is_foreign() {
            return Ok(());
        }
        // The survey stays locked, so that an earlier read cannot replace a later one.
        self.survey(|survey| {
            survey
                .snapshots
                .take_in(store::latest::snapshot_catalog(folder)?, clock::now());
            Ok(())
        })
    }

    /// Takes in what operators have vouched for, and shows it at once.
    pub(super) fn set_vouched(&self, vouched: BTreeMap<AllocationId, Timestamp>) {
        let mut memory = self.memory.lock().unwrap();
        if memory.vouched != vouched {
            Arc::make_mut(&mut memory).vouched = vouched;
            self.derive_again(&mut memory);
        }
    }

    /// For the demo: shows excerpts of these logs with the findings that point at them.
    pub fn show_recorded_logs(&self, logs: &[RecordedLog]) {
        self.set_excerpts(recorded_logs::excerpts(&self.latest().report, logs));
    }

    pub(super) fn set_excerpts(&self, excerpts: Excerpts) {
        self.latest.send_if_modified(|latest| {
            if *latest.excerpts == excerpts {
                return false;
            }
            latest.excerpts = excerpts.into();
            latest.views = Arc::default();
            latest.revision += 1;
            true
        });
    }

    pub(super) fn note_progress(&self, progress: &str) {
        self.latest.send_if_modified(|latest| {
            if latest.observed_at.is_some() || latest.progress == progress {
                return false;
            }
            latest.progress = progress.into();
            latest.revision += 1;
            true
        });
    }

    /// Derives and publishes the report of new facts, which were current at `confirmed_at`.
    /// `vouched` is `None` if the data folder could not be read.
    pub(super) fn publish(
        &self,
        facts: Facts,
        confirmed_at: Option<Instant>,
        vouched: Option<BTreeMap<AllocationId, Timestamp>>,
    ) -> Arc<Report> {
        self.end_trouble();
        tokio::task::block_in_place(|| {
            let mut memory = self.memory.lock().unwrap();
            if let Some(vouched) = vouched
                && vouched != memory.vouched
            {
                Arc::make_mut(&mut memory).vouched = vouched;
            }
            if let Some(at) = confirmed_at {
                self.confirm(at);
            }
            self.derive(&mut memory, facts)
        })
    }

    /// Publishes a preview of facts that are not complete yet. Nothing is remembered of them.
    pub(super) fn preview(&self, facts: Facts) {
        self.end_trouble();
        tokio::task::block_in_place(|| {
            let facts = Facts {
                disks: self.survey(|survey| survey.disks()),
                ..facts
            };
            self.show_preview(Report::preview(
                facts,
                &self.memory.lock().unwrap(),
                clock::now(),
                self.grace,
            ));
        });
    }

    fn show_preview(&self, preview: Report) {
        self.latest.send_modify(|latest| {
            latest.preview = Some(preview.into());
            latest.views = Arc::default();
            latest.revision += 1;
        });
    }

    fn end_trouble(&self) {
        if self
            .latest
            .send_if_modified(|latest| latest.trouble.take().is_some())
        {
            tracing::info!("Nomad answers again");
            self.announce_change();
        }
    }

    pub(super) fn note_acls(&self, has_acls: Option<bool>) {
        if self.latest().has_acls != has_acls {
            self.latest.send_modify(|latest| {
                latest.has_acls = has_acls;
                latest.revision += 1;
            });
        }
    }

    /// Replaces the memory and the survey, for when Nomad turns out to be another cluster than the
    /// one that is remembered.
    pub(super) fn start_over(&self, memory: Memory, mut new_survey: Survey) {
        *self.memory.lock().unwrap() = memory.into();
        self.survey(|survey| {
            new_survey.thresholds = survey.thresholds;
            *survey = new_survey;
        });
    }

    /// Records that Nomad had nothing newer at that time.
    pub(super) fn confirm(&self, at: Instant) {
        self.latest.send_if_modified(|latest| {
            latest.confirmed_at = latest.confirmed_at.max(Some(at));
            if latest.observed_at.is_some() {
                latest.observed_at = latest.confirmed_at.map(clock::at);
            }
            let skew = clock::large_skew();
            let has_changed = latest.skew.is_some() != skew.is_some();
            latest.skew = skew;
            latest.revision += u64::from(has_changed);
            has_changed
        });
    }

    pub(super) fn report_trouble(&self, nomad: &Client, error: &Error) {
        let trouble = Trouble {
            what: format!("Cannot read Nomad at {}: {error}.", nomad.address()),
            advice: error.advice().into(),
        };
        if self.latest.borrow().trouble.as_ref() != Some(&trouble) {
            tracing::warn!("{} {} csiwatch keeps trying.", trouble.what, trouble.advice);
            self.latest.send_modify(|latest| {
                latest.trouble = Some(trouble);
                latest.revision += 1;
            });
        }
    }

    /// Derives the report again if it has turned stale or fresh, a grace period has ended, or the
    /// survey has changed.
    pub(super) fn tick(&self) {
        // If the lock is taken, a derivation is under way, and its result will do for this tick.
        let Ok(mut memory) = self.memory.try_lock() else {
            return;
        };
        let Published {
            report,
            preview,
            confirmed_at,
            ..
        } = self.latest();
        if let Some(preview) = preview
            && preview.changes_at.is_some_and(|at| at < clock::now())
        {
            self.show_preview(preview.without_health());
        }
        let Some(confirmed_at) = confirmed_at else {
            return;
        };
        let is_due = if confirmed_at.elapsed() > STALE_AFTER.unsigned_abs() {
            !report.stale
        } else {
            report.stale
                || report.changes_at.is_some_and(|at| at <= clock::now())
                || self.poll_survey(&report)
        };
        if is_due {
            tokio::task::block_in_place(|| self.derive_again(&mut memory));
        }
    }

    /// Takes in the survey's new readings, and returns whether they would change the report. If
    /// not, it publishes their figures alone.
    fn poll_survey(&self, report: &Report) -> bool {
        let mut times = self.survey_times.lock().unwrap();
        if times.evaluated_at.elapsed() < SURVEY_PERIOD {
            return false;
        }
        times.evaluated_at = Instant::now();
        let (would_change, gauges) = self.survey(|survey| {
            survey.evaluate(&report.facts, clock::now());
            (
                survey.would_change(report, clock::now()),
                survey.measured_volumes(),
            )
        });
        if would_change {
            return true;
        }
        // A volume's first figures are shown at once.
        if times.figures_published_at.elapsed() >= FIGURES_PERIOD
            || gauges != self.latest().figures.usage.len()
        {
            times.figures_published_at = Instant::now();
            let figures = self.survey(|survey| survey.figures(clock::now()));
            self.latest.send_if_modified(|latest| {
                *latest.figures != figures && latest.set_figures(figures)
            });
        }
        false
    }

    /// Derives a new report from the latest facts. It does nothing before Nomad has been read.
    fn derive_again(&self, memory: &mut Arc<Memory>) {
        let latest = self.latest();
        if let Some(at) = latest.confirmed_at {
            let facts = Facts {
                observed_at: clock::at(at),
                ..Facts::clone(&latest.report.facts)
            };
            self.derive(memory, facts);
        }
    }

    /// Adds the survey to the facts, and publishes their report.
    fn derive(&self, memory: &mut Arc<Memory>, facts: Facts) -> Arc<Report> {
        let now = clock::now();
        let disks = self.survey(|survey| {
            survey.reconcile(&facts, now);
            survey.disks()
        });
        self.publish_report(memory, Facts { disks, ..facts }, now)
    }

    fn publish_report(
        &self,
        memory: &mut Arc<Memory>,
        facts: Facts,
        now: Timestamp,
    ) -> Arc<Report> {
        let (observed_at, began) = (Some(facts.observed_at), Instant::now());
        // The old report is held here, so that it is not freed while readers wait for the lock.
        let replaced = self.latest();
        let (report, learned) =
            domain::derive_after(&replaced.report, facts.into(), memory, now, self.grace);
        telemetry::DERIVATIONS.observe(began.elapsed().as_secs_f64());
        *memory = learned.into();

        let report = Arc::new(report);
        let has_changed = replaced.preview.is_some() || !report.shows_the_same_as(&replaced.report);
        let figures = self.survey(|survey| survey.figures(now));
        self.latest.send_if_modified(|latest| {
            let has_new_figures = latest.set_figures(figures);
            latest.report = report.clone();
            latest.preview = None;
            latest.observed_at = latest.confirmed_at.map(clock::at).or(observed_at);
            latest.fresh_since = if report.stale {
                None
            } else {
                Some(latest.fresh_since.map_or(now, |since| since.min(now)))
            };
            latest.revision += u64::from(has_changed && !has_new_figures);
            has_changed || has_new_figures
        });
        report
    }
}

#[cfg(test)]
mod tests {
    use domain::Health;

    use super::*;

    fn publish(publisher: &Publisher, age: u64, change: impl FnOnce(&mut Facts)) -> Published {
        let confirmed_at = Instant::now() - Duration::from_secs(age);
        let mut facts = Snapshot::parse(include_str!("../../demo.json"))
            .unwrap()
            .facts;
        facts.observed_at = clock::at(confirmed_at);
        change(&mut facts);
        publisher.publish(facts, Some(confirmed_at), None);
        publisher.latest()
    }

    fn publisher() -> Publisher {
        Publisher::new(Memory::default(), Survey::default(), SignedDuration::ZERO)
    }

    #[test]
    fn the_revision_moves_only_when_a_page_could_look_different() {
        let publisher = publisher();
        let revisions = [
            publish(&publisher, 0, |_| ()),
            publish(&publisher, 0, |_| ()),
            publish(&publisher, 0, |it| it.volumes.clear()),
        ];
        assert_eq!(
            revisions
                .each_ref()
                .map(|it| it.revision - revisions[0].revision),
            [0, 0, 1]
        );
    }

    #[test]
    fn a_tick_turns_the_report_stale_and_fresh_without_any_new_facts() {
        let publisher = publisher();
        let verdict = || {
            futures::executor::block_on(publisher.latest().view(&domain::Access::Everything))
                .summary
                .health
        };
        publish(&publisher, 13, |facts| facts.observed_at = clock::now());
        assert_eq!(verdict(), Health::Down);
        publisher.tick();
        assert_eq!(
            (verdict(), publisher.latest().fresh_since),
            (Health::Unknown, None)
        );
        publisher.confirm(Instant::now());
        publisher.tick();
        assert_eq!(verdict(), Health::Down);
    }
}
