//! Records each report as spans of history in the data folder, and prunes what is older than the
//! retention.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use domain::history::{Span, SpanRecorder};
use domain::{Report, STALE_AFTER};
use jiff::{SignedDuration, Timestamp};

use crate::store::{self, DataFolder, Error};

pub struct StoredHistory {
    retention: SignedDuration,
    /// `None` until Nomad has answered, which is when the folder proves to be this cluster's.
    recorder: Option<SpanRecorder>,
    last_report: Weak<Report>,
    /// Spans wait here, by their identity, while the folder cannot be written.
    unsaved: BTreeMap<(Timestamp, String), Span>,
}

impl StoredHistory {
    pub fn new(retention: SignedDuration) -> Self {
        Self {
            retention,
            recorder: None,
            last_report: Weak::new(),
            unsaved: BTreeMap::new(),
        }
    }

    /// Has the next update start from the open spans in the folder.
    pub fn reload(&mut self) {
        self.recorder = None;
        self.last_report = Weak::new();
    }

    /// Records the report. Returns whether the timeline of any object has changed.
    pub fn update(
        &mut self,
        folder: &DataFolder,
        report: &Arc<Report>,
        now: Timestamp,
    ) -> Result<bool, Error> {
        let recorder = match &mut self.recorder {
            Some(recorder) => recorder,
            None if report.stale => return Ok(false),
            None => self.recorder.insert(SpanRecorder::new(
                store::history::open_spans(folder)?,
                STALE_AFTER,
            )),
        };
        let changed = if self.last_report.ptr_eq(&Arc::downgrade(report)) {
            recorder.record_unchanged(now)
        } else {
            recorder.record(report, now)
        };
        self.last_report = Arc::downgrade(report);
        self.unsaved
            .extend(changed.into_iter().map(|span| (span.identity(), span)));
        if self.unsaved.is_empty() {
            return Ok(false);
        }

        let oldest = now.checked_sub(self.retention).unwrap_or(Timestamp::MIN);
        store::history::prune_spans(folder, oldest)
            .and(store::volumes::prune_departures(folder, oldest))?;
        store::history::save_spans(folder, self.unsaved.values())?;
        let saved = std::mem::take(&mut self.unsaved);
        Ok(saved.values().any(|span| !span.condition.is_of_the_watch()))
    }

    /// Stores the time at which csiwatch stopped watching.
    pub fn end_watch(&mut self, folder: &DataFolder) -> Result<(), Error> {
        let last = self.recorder.as_mut().and_then(SpanRecorder::end_watch);
        store::history::save_spans(folder, &last)
    }
}
