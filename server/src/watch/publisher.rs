//! Turns facts into the report that everyone reads, and derives it again when time alone changes it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use app::Trouble;
use domain::{Access, Facts, Memory, Mute, Report, STALE_AFTER, View};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use crate::nomad::{Client, Error};
use crate::telemetry;

#[derive(Clone)]
pub struct Published {
    pub report: Arc<Report>,
    /// One for each set of rights that a viewer has, made when it is first asked for.
    views: Arc<Mutex<HashMap<Access, Arc<View>>>>,
    /// `None` until Nomad has said.
    pub has_acls: Option<bool>,
    /// Moves whenever a page could look different. It starts from the clock, so a restart never repeats one.
    pub revision: u64,
    /// `None` until Nomad has answered once.
    pub observed_at: Option<Timestamp>,
    /// Since when the data has not been stale. `None` while it is.
    pub fresh_since: Option<Timestamp>,
    /// What the first read of Nomad is at.
    pub progress: String,
    pub trouble: Option<Trouble>,
}

impl Published {
    pub fn view(&self, access: &Access) -> Arc<View> {
        let mut views = self.views.lock().unwrap();
        views.entry(access.clone()).or_insert_with(|| View::of(self.report.clone(), access).into()).clone()
    }
}

pub struct Publisher {
    pub grace: SignedDuration,
    /// Its lock also keeps derivations in order.
    memory: Mutex<Arc<Memory>>,
    latest: watch::Sender<Published>,
}

impl Publisher {
    pub fn new(memory: Memory, grace: SignedDuration) -> Self {
        let report = Arc::new(Report::blank());
        let revision = Timestamp::now().as_millisecond().unsigned_abs();
        let (views, has_acls, observed_at, fresh_since, progress, trouble) = Default::default();
        let blank = Published { report, views, has_acls, revision, observed_at, fresh_since, progress, trouble };
        Self { grace, memory: Mutex::new(memory.into()), latest: watch::Sender::new(blank) }
    }

    /// A recording is judged once, at the time of its capture.
    pub fn of_recording(facts: Facts, memory: Memory, grace: SignedDuration) -> Self {
        let publisher = Self::new(memory, grace);
        publisher.note_acls(Some(false));
        let captured_at = facts.observed_at;
        publisher.derive(&mut publisher.memory.lock().unwrap(), facts, captured_at);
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

    /// For a change that pages show and reports do not hold, such as an action's progress.
    pub fn nudge(&self) {
        self.latest.send_modify(|latest| latest.revision += 1);
    }

    /// Sets or lifts the mute of a finding, and shows it at once.
    pub fn set_mute(&self, thread: &str, mute: Option<Mute>) {
        tokio::task::block_in_place(|| {
            let mut memory = self.memory.lock().unwrap();
            let mutes = &mut Arc::make_mut(&mut memory).mutes;
            mutes.remove(thread);
            mutes.extend(mute.map(|mute| (thread.into(), mute)));
            self.derive_again(&mut memory);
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

    pub(super) fn publish(&self, facts: Facts) -> Arc<Report> {
        if self.latest.send_if_modified(|latest| latest.trouble.take().is_some()) {
            tracing::info!("Nomad answers again");
            self.nudge();
        }
        tokio::task::block_in_place(|| self.derive(&mut self.memory.lock().unwrap(), facts, Timestamp::now()))
    }

    pub(super) fn note_acls(&self, has_acls: Option<bool>) {
        if self.latest().has_acls != has_acls {
            self.latest.send_modify(|latest| (latest.has_acls, latest.revision) = (has_acls, latest.revision + 1));
        }
    }

    /// For when the memory turns out to be of another cluster.
    pub(super) fn forget(&self) {
        *self.memory.lock().unwrap() = Arc::default();
    }

    /// Nomad had nothing newer at that time.
    pub(super) fn confirm(&self, at: Timestamp) {
        self.latest.send_if_modified(|latest| {
            latest.observed_at = latest.observed_at.max(Some(at));
            false
        });
    }

    pub(super) fn report_trouble(&self, nomad: &Client, error: &Error) {
        let trouble = Trouble {
            what: format!("Cannot read Nomad at {}: {error}.", nomad.address()),
            advice: error.advice().into(),
        };
        if self.latest.borrow().trouble.as_ref() != Some(&trouble) {
            tracing::warn!("{} {} csiwatch keeps trying.", trouble.what, trouble.advice);
            self.latest.send_modify(|latest| (latest.trouble, latest.revision) = (Some(trouble), latest.revision + 1));
        }
    }

    pub(super) fn tick(&self) {
        // A derivation is under way, and will answer for this moment too.
        let Ok(mut memory) = self.memory.try_lock() else { return };
        let (now, Published { report, observed_at, .. }) = (Timestamp::now(), self.latest());
        let Some(observed_at) = observed_at else { return };
        let stale = now.duration_since(observed_at) > STALE_AFTER;
        if stale != report.stale || !stale && report.changes_at.is_some_and(|at| at <= now) {
            tokio::task::block_in_place(|| self.derive_again(&mut memory));
        }
    }

    fn derive_again(&self, memory: &mut Arc<Memory>) {
        let Published { report, observed_at: Some(observed_at), .. } = self.latest() else { return };
        self.derive(memory, Facts { observed_at, ..Facts::clone(&report.facts) }, Timestamp::now());
    }

    fn derive(&self, memory: &mut Arc<Memory>, facts: Facts, now: Timestamp) -> Arc<Report> {
        let (observed_at, began) = (Some(facts.observed_at), Instant::now());
        let (report, learned) = domain::derive(Arc::new(facts), memory, now, self.grace);
        telemetry::DERIVATIONS.observe(began.elapsed().as_secs_f64());
        *memory = learned.into();
        let report = Arc::new(report);
        // Held here, so that freeing it does not keep readers waiting.
        let replaced = self.latest();
        let is_news = !report.shows_the_same_as(&replaced.report);
        self.latest.send_if_modified(|latest| {
            (latest.report, latest.views) = (report.clone(), Arc::default());
            latest.observed_at = latest.observed_at.max(observed_at);
            latest.fresh_since = latest.fresh_since.or(Some(now)).filter(|_| !report.stale);
            latest.revision += u64::from(is_news);
            is_news
        });
        report
    }
}
