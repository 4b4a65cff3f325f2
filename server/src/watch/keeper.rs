//! Keeps the data folder and the running server in step.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use domain::history::{Condition, Ledger, Span};
use domain::{Memory, Report, STALE_AFTER};
use jiff::{SignedDuration, Timestamp};

use super::Publisher;
use crate::store::{Error, Store};

const TICK: Duration = Duration::from_secs(1);

pub struct Keeper {
    store: Arc<Store>,
    publisher: Arc<Publisher>,
    retention: SignedDuration,
    saved: Arc<Memory>,
    /// `None` until Nomad has answered, which is when the folder proves to be this cluster's.
    ledger: Option<Ledger>,
    recorded: Weak<Report>,
    /// By identity. They wait here while the disk is full.
    unsaved: BTreeMap<(Timestamp, String), Span>,
    foreign_writes: i64,
    failing: bool,
}

impl Keeper {
    pub fn new(store: Arc<Store>, publisher: Arc<Publisher>, retention: SignedDuration) -> Self {
        let (ledger, recorded, unsaved, foreign_writes, failing) = Default::default();
        Self {
            saved: publisher.memory(),
            store,
            publisher,
            retention,
            ledger,
            recorded,
            unsaved,
            foreign_writes,
            failing,
        }
    }

    /// Blocks until the sender of `stop` is dropped, and then saves a last time.
    pub fn run(mut self, stop: Receiver<()>) {
        self.keep();
        while stop.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            self.keep();
        }
        self.keep();
        let last = self.ledger.as_mut().and_then(Ledger::end_watch);
        let _ = self.store.save_spans(&last);
    }

    /// A full disk is logged once, and does not stop the dashboard.
    fn keep(&mut self) {
        let result = self.keep_history().and(self.keep_memory()).and(self.follow_other_processes());
        if let Some(error) = result.as_ref().err().filter(|_| !self.failing && !self.store.is_foreign()) {
            tracing::error!(
                "The data folder cannot be written, so actions are refused and a restart would forget what is new: {error}"
            );
        }
        self.failing = result.is_err();
    }

    /// `csiwatch fix` shares the audit log, and open pages should follow its actions too.
    fn follow_other_processes(&mut self) -> Result<(), Error> {
        let foreign_writes = self.store.foreign_writes()?;
        let has_written = std::mem::replace(&mut self.foreign_writes, foreign_writes) != foreign_writes;
        if self.store.close_interrupted()? || has_written {
            self.publisher.nudge();
        }
        Ok(())
    }

    fn keep_memory(&mut self) -> Result<(), Error> {
        let memory = self.publisher.memory();
        if !Arc::ptr_eq(&memory, &self.saved) && memory != self.saved {
            self.store.save_memory(&memory)?;
        }
        self.saved = memory;
        Ok(())
    }

    fn keep_history(&mut self) -> Result<(), Error> {
        let (report, now) = (self.publisher.latest().report, Timestamp::now());
        let ledger = match &mut self.ledger {
            _ if self.store.is_foreign() => return Ok(()),
            None if report.stale => return Ok(()),
            None => self.ledger.insert(Ledger::new(self.store.open_spans()?, STALE_AFTER)),
            Some(ledger) => ledger,
        };
        let is_recorded = std::mem::replace(&mut self.recorded, Arc::downgrade(&report)).ptr_eq(&self.recorded);
        let changed = if is_recorded { ledger.confirm(now) } else { ledger.record(&report, now) };
        self.unsaved.extend(changed.into_iter().map(|span| (span.identity(), span)));
        if self.unsaved.is_empty() {
            return Ok(());
        }
        self.store.prune_spans(now.checked_sub(self.retention).unwrap_or(Timestamp::MIN))?;
        self.store.save_spans(self.unsaved.values())?;
        if std::mem::take(&mut self.unsaved).values().any(|span| span.condition != Condition::Watched) {
            self.publisher.nudge();
        }
        Ok(())
    }
}
