//! Turns facts into the report that everyone reads, and derives it again when time alone changes it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use app::Trouble;
use domain::snapshot::Snapshot;
use domain::survey::{Gauge, Survey};
use domain::view::Excerpts;
use domain::{AllocationId, Facts, Key, Memory, Mute, Report, STALE_AFTER};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use super::published::Published;
use crate::nomad::{Client, Error};
use crate::{clock, telemetry};

/// What probes say is taken in this often, so that hundreds of them cause one derivation.
const SURVEY_PERIOD: Duration = Duration::from_millis(900);
const FIGURES_PERIOD: Duration = Duration::from_secs(5);
/// How much of each volume's past a snapshot has.
const RECENT: SignedDuration = SignedDuration::from_hours(24);

pub struct Publisher {
    pub grace: SignedDuration,
    /// Its lock also keeps derivations in order.
    memory: Mutex<Arc<Memory>>,
    survey: Mutex<Survey>,
    /// When the survey was last looked at, and when its figures were last published.
    surveyed: Mutex<(Instant, Instant)>,
    latest: watch::Sender<Published>,
}

impl Publisher {
    pub fn new(memory: Memory, survey: Survey, grace: SignedDuration) -> Self {
        let revision = clock::now().as_millisecond().unsigned_abs();
        let blank = Published {
            report: Report::blank().into(),
            revision,
            ..Published::default()
        };
        let surveyed = (Instant::now(), Instant::now()).into();
        Self {
            grace,
            memory: Mutex::new(memory.into()),
            survey: survey.into(),
            surveyed,
            latest: watch::Sender::new(blank),
        }
    }

    /// A recording is judged once, at the time of its capture.
    pub fn of_recording(snapshot: Snapshot, grace: SignedDuration) -> Self {
        let (survey, captured_at) = (snapshot.survey(), snapshot.taken_at());
        let publisher = Self::new(snapshot.memory, survey, grace);
        publisher.latest.send_modify(|latest| {
            (latest.has_acls, latest.recorded_at) = (Some(false), Some(captured_at))
        });
        publisher.judge(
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

    pub fn recent_gauges(&self) -> BTreeMap<Key, Gauge> {
        let start = self
            .latest()
            .report
            .judged_at
            .checked_sub(RECENT)
            .unwrap_or_default();
        self.survey(|survey| survey.gauges_since(start))
    }

    /// For a change that pages show and reports do not hold, such as an action's progress.
    pub fn announce_change(&self) {
        self.latest.send_modify(|latest| latest.revision += 1);
    }

    /// Sets or lifts the mute of a finding, and shows it at once.
    pub fn set_mute(&self, trouble_id: &str, mute: Option<Mute>) {
        tokio::task::block_in_place(|| {
            let mut memory = self.memory.lock().unwrap();
            let mutes = &mut Arc::make_mut(&mut memory).mutes;
            mutes.remove(trouble_id);
            mutes.extend(mute.map(|mute| (trouble_id.into(), mute)));
            self.derive_again(&mut memory);
        });
    }

    /// Takes in what was stored and could not be read at the start, and shows it at once.
    pub(super) fn recall(&self, stored: &Memory, mut disks: Survey) {
        self.survey(|survey| {
            // A probe that reports knows better than its stored report, and a gauge's past is worth more than its last figure.
            disks.hosts.append(&mut survey.hosts);
            survey.hosts = disks.hosts;
            survey.gauges.append(&mut disks.gauges);
            survey.io_gauges.append(&mut disks.io_gauges);
        });
        let mut memory = self.memory.lock().unwrap();
        *memory = Memory::clone(&memory).with_earlier(stored).into();
        self.derive_again(&mut memory);
    }

    /// Takes in what operators have vouched for, and shows it at once.
    pub(super) fn set_vouched(&self, vouched: BTreeMap<AllocationId, Timestamp>) {
        let mut memory = self.memory.lock().unwrap();
        if memory.vouched != vouched {
            Arc::make_mut(&mut memory).vouched = vouched;
            self.derive_again(&mut memory);
        }
    }

    pub(super) fn set_excerpts(&self, excerpts: Excerpts) {
        self.latest.send_if_modified(|latest| {
            let is_news = *latest.excerpts != excerpts;
            if is_news {
                (latest.excerpts, latest.views, latest.revision) =
                    (excerpts.into(), Arc::default(), latest.revision + 1);
            }
            is_news
        });
    }

    pub(super) fn note_progress(&self, progress: &str) {
        self.latest.send_if_modified(|latest| {
            let is_news = latest.observed_at.is_none() && latest.progress != progress;
            if is_news {
                (latest.progress, latest.revision) = (progress.into(), latest.revision + 1);
            }
            is_news
        });
    }

    pub(super) fn publish(
        &self,
        facts: Facts,
        confirmed_at: Option<Instant>,
        vouched: Option<BTreeMap<AllocationId, Timestamp>>,
    ) -> Arc<Report> {
        self.end_trouble();
        tokio::task::block_in_place(|| {
            let mut memory = self.memory.lock().unwrap();
            if let Some(vouched) = vouched.filter(|vouched| *vouched != memory.vouched) {
                Arc::make_mut(&mut memory).vouched = vouched;
            }
            confirmed_at.inspect(|at| self.confirm(*at));
            self.derive(&mut memory, facts)
        })
    }

    /// Of facts that are not whole yet. Nothing is remembered of them.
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
            (latest.preview, latest.views, latest.revision) =
                (Some(preview.into()), Arc::default(), latest.revision + 1);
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
                (latest.has_acls, latest.revision) = (has_acls, latest.revision + 1)
            });
        }
    }

    /// For when Nomad turns out to be another cluster than the one that is remembered.
    pub(super) fn start_over(&self, memory: Memory, mut fresh: Survey) {
        *self.memory.lock().unwrap() = memory.into();
        self.survey(|survey| {
            fresh.thresholds = std::mem::take(survey).thresholds;
            *survey = fresh;
        });
    }

    /// Nomad had nothing newer at that time.
    pub(super) fn confirm(&self, at: Instant) {
        self.latest.send_if_modified(|latest| {
            latest.confirmed_at = latest.confirmed_at.max(Some(at));
            latest.observed_at = latest.observed_at.and(latest.confirmed_at.map(clock::at));
            let skew = clock::large_skew();
            let is_news = latest.skew.is_some() != skew.is_some();
            (latest.skew, latest.revision) = (skew, latest.revision + u64::from(is_news));
            is_news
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
                (latest.trouble, latest.revision) = (Some(trouble), latest.revision + 1)
            });
        }
    }

    pub(super) fn tick(&self) {
        // A derivation is under way, and will answer for this moment too.
        let Ok(mut memory) = self.memory.try_lock() else {
            return;
        };
        if let Some(aged) = self
            .latest()
            .preview
            .filter(|it| it.changes_at.is_some_and(|at| at < clock::now()))
        {
            self.show_preview(aged.without_health());
        }
        let Published {
            report,
            confirmed_at: Some(confirmed_at),
            ..
        } = self.latest()
        else {
            return;
        };
        let stale = confirmed_at.elapsed() > STALE_AFTER.unsigned_abs();
        let is_due = stale != report.stale
            || !stale && report.changes_at.is_some_and(|at| at <= clock::now());
        if is_due || !stale && self.has_survey_news(&report) {
            tokio::task::block_in_place(|| self.derive_again(&mut memory));
        }
    }

    /// When it has none, its figures are published without a derivation.
    fn has_survey_news(&self, report: &Report) -> bool {
        let (settled_at, shown_at) = &mut *self.surveyed.lock().unwrap();
        if settled_at.elapsed() < SURVEY_PERIOD {
            return false;
        }
        *settled_at = Instant::now();
        let (is_news, gauges) = self.survey(|survey| {
            survey.file(&report.facts, clock::now());
            (survey.is_news_to(report, clock::now()), survey.gauges.len())
        });
        if !is_news
            && (shown_at.elapsed() >= FIGURES_PERIOD || gauges != self.latest().figures.usage.len())
        {
            *shown_at = Instant::now();
            let figures = self.survey(|survey| survey.figures(clock::now()));
            self.latest
                .send_if_modified(|latest| *latest.figures != figures && latest.show(figures));
        }
        is_news
    }

    fn derive_again(&self, memory: &mut Arc<Memory>) {
        let Published {
            report,
            confirmed_at: Some(at),
            ..
        } = self.latest()
        else {
            return;
        };
        self.derive(
            memory,
            Facts {
                observed_at: clock::at(at),
                ..Facts::clone(&report.facts)
            },
        );
    }

    fn derive(&self, memory: &mut Arc<Memory>, facts: Facts) -> Arc<Report> {
        let now = clock::now();
        let disks = self.survey(|survey| {
            survey.settle(&facts, now);
            survey.disks()
        });
        self.judge(memory, Facts { disks, ..facts }, now)
    }

    fn judge(&self, memory: &mut Arc<Memory>, facts: Facts, now: Timestamp) -> Arc<Report> {
        let (observed_at, began) = (Some(facts.observed_at), Instant::now());
        // Held here, so that freeing it does not keep readers waiting.
        let replaced = self.latest();
        let (report, learned) =
            domain::derive_after(&replaced.report, facts.into(), memory, now, self.grace);
        telemetry::DERIVATIONS.observe(began.elapsed().as_secs_f64());
        *memory = learned.into();

        let report = Arc::new(report);
        let is_news = replaced.preview.is_some() || !report.shows_the_same_as(&replaced.report);
        let figures = self.survey(|survey| survey.figures(now));
        self.latest.send_if_modified(|latest| {
            let has_new_figures = latest.show(figures);
            (latest.report, latest.preview) = (report.clone(), None);
            latest.observed_at = latest.confirmed_at.map(clock::at).or(observed_at);
            latest.fresh_since = Some(latest.fresh_since.map_or(now, |since| since.min(now)))
                .filter(|_| !report.stale);
            latest.revision += u64::from(is_news && !has_new_figures);
            is_news || has_new_figures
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
