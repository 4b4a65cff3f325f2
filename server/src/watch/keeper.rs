//! Keeps the data folder and the running server in step.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use domain::history::{Ledger, Span};
use domain::plans::{Closed, Run, RunState};
use domain::{Facts, Memory, Report, STALE_AFTER, Sentence};
use jiff::{SignedDuration, Timestamp};

use super::keep_departures::Departures;
use super::keep_survey::SurveyKeeper;
use super::publisher::Publisher;
use crate::clock;
use crate::store::{DataFolder, Error};

const TICK: Duration = Duration::from_secs(1);

pub struct Keeper {
    folder: Arc<DataFolder>,
    publisher: Arc<Publisher>,
    retention: SignedDuration,
    saved: Arc<Memory>,
    /// `None` until Nomad has answered, which is when the folder proves to be this cluster's.
    ledger: Option<Ledger>,
    recorded: Weak<Report>,
    /// By identity. They wait here while the disk is full.
    unsaved: BTreeMap<(Timestamp, String), Span>,
    survey: SurveyKeeper,
    /// With the facts that it has seen.
    departures: Option<(Departures, Weak<Facts>)>,
    data_version: i64,
    /// Of the folder, when this last took stock of it.
    opening: Option<u64>,
    /// The memory could not be read at the start.
    lacks_past: bool,
}

impl Keeper {
    pub fn new(
        folder: Arc<DataFolder>,
        publisher: Arc<Publisher>,
        retention: SignedDuration,
        lacks_past: bool,
    ) -> Self {
        let (ledger, recorded, unsaved, data_version) = Default::default();
        Self {
            saved: publisher.memory(),
            survey: SurveyKeeper::default(),
            departures: None,
            opening: None,
            lacks_past,
            folder,
            publisher,
            retention,
            ledger,
            recorded,
            unsaved,
            data_version,
        }
    }

    /// Blocks until the sender of `stop` is dropped, and then saves a last time.
    pub fn run(mut self, stop: Receiver<()>) {
        self.keep();
        while stop.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            self.keep();
        }
        self.keep();
        if !self.folder.is_ready() {
            return;
        }
        let _ = self.survey.keep(&self.folder, &self.publisher, true);
        let last = self.ledger.as_mut().and_then(Ledger::end_watch);
        let _ = self.folder.save_spans(&last);
    }

    /// No trouble with the folder stops the dashboard. It is shown, and all is tried again at the next tick.
    fn keep(&mut self) {
        let result = self.follow_reopening().and_then(|()| {
            // The history and the departures tell of one moment, or the end of a disk's past would fall to its successor.
            let (report, now) = (self.publisher.latest().report, clock::now());
            self.keep_memory()
                .and(self.keep_history(&report, now))
                .and(self.survey.keep(&self.folder, &self.publisher, false))
                .and(self.keep_departures(&report, now))
                .and(self.follow_other_processes())
                .and(self.close_finished_work())
        });
        if self.folder.note_trouble(result.err().as_ref()) {
            self.publisher.announce_change();
        }
    }

    /// A database that opens late can hold what the server has not read, and lack what it has stored.
    fn follow_reopening(&mut self) -> Result<(), Error> {
        let opening = self.folder.opening()?;
        if Some(opening) == self.opening {
            return Ok(());
        }
        self.folder.check_cluster()?;
        let stored = self.folder.memory()?;
        if self.lacks_past {
            self.publisher.recall(&stored, self.folder.survey()?);
            self.lacks_past = false;
        }
        self.survey = self
            .publisher
            .survey(|survey| SurveyKeeper::new(&self.folder, survey));
        (self.saved, self.opening, self.departures) = (stored.into(), Some(opening), None);
        (self.ledger, self.recorded) = Default::default();
        self.folder.accept(opening);
        Ok(())
    }

    /// `csiwatch fix` shares the audit log, and open pages should follow its actions too.
    fn follow_other_processes(&mut self) -> Result<(), Error> {
        let data_version = self.folder.data_version()?;
        let has_written = std::mem::replace(&mut self.data_version, data_version) != data_version;
        if self.folder.mark_interrupted()? || has_written {
            self.publisher.set_vouched(self.folder.vouchings()?);
            self.publisher.announce_change();
        }
        Ok(())
    }

    /// An interrupted action needs attention for as long as something of it is left to do.
    fn close_finished_work(&self) -> Result<(), Error> {
        let report = self.publisher.latest().report;
        for run in self
            .folder
            .unfinished_runs()?
            .into_iter()
            .filter(|run| run.state == RunState::Interrupted)
        {
            let standing = run.standing(&report);
            let closed = Closed {
                at: clock::now(),
                by: None,
                text: Sentence::joined(standing.done),
            };
            if standing.left.is_empty()
                && !self.folder.is_foreign()
                && self.folder.close_run(&run.id, &closed)?
            {
                self.publisher.announce_change();
            }
        }
        Ok(())
    }

    fn keep_memory(&mut self) -> Result<(), Error> {
        let memory = self.publisher.memory();
        if !Arc::ptr_eq(&memory, &self.saved) && memory != self.saved {
            for ended in memory
                .ended_mutes
                .iter()
                .filter(|it| !self.saved.ended_mutes.contains(it))
            {
                let region = self.publisher.latest().report.facts.cluster.region.clone();
                self.folder.record(&Run {
                    region,
                    ..Run::of_ended_mute(ended)
                })?;
                self.publisher.announce_change();
            }
            self.folder.save_memory(&memory)?;
        }
        self.saved = memory;
        Ok(())
    }

    fn keep_departures(&mut self, report: &Report, now: Timestamp) -> Result<(), Error> {
        let (departures, seen) = match &mut self.departures {
            _ if report.stale => return Ok(()),
            None => self
                .departures
                .insert((Departures::new(&self.folder)?, Weak::new())),
            Some(known) => known,
        };
        if !seen.ptr_eq(&Arc::downgrade(&report.facts))
            && departures.keep(&self.folder, &report.facts, now)?
        {
            self.publisher.announce_change();
        }
        *seen = Arc::downgrade(&report.facts);
        Ok(())
    }

    fn keep_history(&mut self, report: &Arc<Report>, now: Timestamp) -> Result<(), Error> {
        let ledger = match &mut self.ledger {
            None if report.stale => return Ok(()),
            None => self
                .ledger
                .insert(Ledger::new(self.folder.open_spans()?, STALE_AFTER)),
            Some(ledger) => ledger,
        };
        let is_recorded =
            std::mem::replace(&mut self.recorded, Arc::downgrade(report)).ptr_eq(&self.recorded);
        let changed = if is_recorded {
            ledger.confirm(now)
        } else {
            ledger.record(report, now)
        };
        self.unsaved
            .extend(changed.into_iter().map(|span| (span.identity(), span)));
        if self.unsaved.is_empty() {
            return Ok(());
        }
        let oldest = now.checked_sub(self.retention).unwrap_or(Timestamp::MIN);
        self.folder
            .prune_spans(oldest)
            .and(self.folder.prune_departures(oldest))?;
        self.folder.save_spans(self.unsaved.values())?;
        if std::mem::take(&mut self.unsaved)
            .values()
            .any(|span| !span.condition.is_of_the_watch())
        {
            self.publisher.announce_change();
        }
        Ok(())
    }
}
