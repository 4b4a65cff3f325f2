//! Keeps the data folder and the running server in step, once a second. It stores the memory, the
//! history, the survey and the volumes, and picks up what `csiwatch fix` has written.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use domain::plans::{Closed, Run, RunState};
use domain::{Memory, Report, Sentence};
use jiff::{SignedDuration, Timestamp};

use super::publisher::Publisher;
use super::stored_history::StoredHistory;
use super::stored_survey::{Flush, StoredSurvey};
use super::stored_volumes::StoredVolumes;
use crate::clock;
use crate::store::{self, DataFolder, Error};

const TICK: Duration = Duration::from_secs(1);

pub struct FolderSync {
    folder: Arc<DataFolder>,
    publisher: Arc<Publisher>,
    /// The memory as the data folder has it.
    memory: Arc<Memory>,
    history: StoredHistory,
    survey: StoredSurvey,
    /// `None` until the first fresh report.
    volumes: Option<StoredVolumes>,
    /// SQLite's counter of the writes of other processes, as it was at the last tick.
    data_version: i64,
    /// Which opening of the database the fields above were loaded from.
    opening: Option<u64>,
    /// The stored memory or survey could not be read at the start, and is still to be taken in.
    lacks_past: bool,
}

impl FolderSync {
    pub fn new(
        folder: Arc<DataFolder>,
        publisher: Arc<Publisher>,
        retention: SignedDuration,
        lacks_past: bool,
    ) -> Self {
        Self {
            memory: publisher.memory(),
            folder,
            publisher,
            history: StoredHistory::new(retention),
            survey: StoredSurvey::default(),
            volumes: None,
            data_version: 0,
            opening: None,
            lacks_past,
        }
    }

    /// Blocks until the sender of `stop` is dropped, and then saves a last time.
    pub fn run(mut self, stop: Receiver<()>) {
        self.tick();
        while stop.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            self.tick();
        }
        self.tick();
        if self.folder.is_ready() {
            let _ = self
                .survey
                .update(&self.folder, &self.publisher, Flush::All);
            let _ = self.history.end_watch(&self.folder);
        }
    }

    /// Trouble with the folder never stops the dashboard. The pages show it, and the next tick
    /// tries again.
    fn tick(&mut self) {
        let result = self.sync();
        if self.folder.note_trouble(result.err().as_ref()) {
            self.publisher.announce_change();
        }
    }

    /// Runs every part even if an earlier one fails, and returns the first error.
    fn sync(&mut self) -> Result<(), Error> {
        self.reload_if_reopened()?;
        // The history and the volumes share one report and one time. Otherwise, when an ID is
        // reused, the end of the old disk's history could be given to the new disk.
        let (report, now) = (self.publisher.latest().report, clock::now());
        let results = [
            self.take_announced_drains(),
            self.store_memory(),
            self.store_history(&report, now),
            self.survey
                .update(&self.folder, &self.publisher, Flush::Due),
            self.store_volumes(&report, now),
            self.follow_other_processes(),
            self.close_finished_actions(),
        ];
        results.into_iter().collect()
    }

    /// A database that opens late, or opens again, can hold what the server has not read, and lack
    /// what the server has stored.
    fn reload_if_reopened(&mut self) -> Result<(), Error> {
        let opening = self.folder.opening()?;
        if Some(opening) == self.opening {
            return Ok(());
        }
        store::ownership::check_cluster(&self.folder)?;
        let stored = store::memory::load(&self.folder)?;
        if self.lacks_past {
            self.publisher
                .merge_stored(&stored, store::latest::survey(&self.folder)?);
            self.lacks_past = false;
        }
        self.memory = stored.into();
        self.history.reload();
        self.survey = self
            .publisher
            .survey(|survey| StoredSurvey::load(&self.folder, survey));
        self.volumes = None;
        self.opening = Some(opening);
        self.folder.accept(opening);
        Ok(())
    }

    /// A drain is struck off only once the stored memory has it, so that a crash cannot lose it.
    fn take_announced_drains(&mut self) -> Result<(), Error> {
        for work in store::announced_drains::all(&self.folder)? {
            let id = work.id.clone();
            self.publisher.change_mutes(|memory| {
                memory.maintenance.entry(work.id.clone()).or_insert(work);
            });
            self.store_memory()?;
            store::announced_drains::remove(&self.folder, &id)?;
        }
        Ok(())
    }

    /// Stores the memory, and adds each mute that has ended to the audit log.
    fn store_memory(&mut self) -> Result<(), Error> {
        let memory = self.publisher.memory();
        if !Arc::ptr_eq(&memory, &self.memory) && memory != self.memory {
            for ended in &memory.ended_mutes {
                if !self.memory.ended_mutes.contains(ended) {
                    let region = self.publisher.latest().report.facts.cluster.region.clone();
                    store::audit::record(
                        &self.folder,
                        &Run {
                            region,
                            ..Run::of_ended_mute(ended)
                        },
                    )?;
                    self.publisher.announce_change();
                }
            }
            store::memory::save(&self.folder, &memory)?;
        }
        self.memory = memory;
        Ok(())
    }

    fn store_history(&mut self, report: &Arc<Report>, now: Timestamp) -> Result<(), Error> {
        if self.history.update(&self.folder, report, now)? {
            self.publisher.announce_change();
        }
        Ok(())
    }

    fn store_volumes(&mut self, report: &Report, now: Timestamp) -> Result<(), Error> {
        if report.stale {
            return Ok(());
        }
        let volumes = match &mut self.volumes {
            Some(volumes) => volumes,
            None => self.volumes.insert(StoredVolumes::load(&self.folder)?),
        };
        if volumes.update(&self.folder, &report.facts, now)? {
            self.publisher.departure_saved.notify_one();
            self.publisher.load_snapshots(&self.folder)?;
            self.publisher.announce_change();
        }
        Ok(())
    }

    /// `csiwatch fix` shares the audit log, and open pages should follow its actions too.
    fn follow_other_processes(&mut self) -> Result<(), Error> {
        let data_version = self.folder.data_version()?;
        let has_written = self.data_version != data_version;
        self.data_version = data_version;
        if store::audit::mark_interrupted(&self.folder)? || has_written {
            self.publisher
                .set_vouched(store::vouched::load(&self.folder)?);
            self.publisher.load_snapshots(&self.folder)?;
            self.publisher.announce_change();
        }
        Ok(())
    }

    /// An interrupted action needs attention only for as long as some of its work is left to do.
    fn close_finished_actions(&self) -> Result<(), Error> {
        let report = self.publisher.latest().report;
        for run in store::audit::unfinished_runs(&self.folder)? {
            if run.state != RunState::Interrupted {
                continue;
            }
            let remaining = domain::plans::remaining_work(&run, &report);
            if !remaining.left.is_empty() || self.folder.is_foreign() {
                continue;
            }
            let closed = Closed {
                at: clock::now(),
                by: None,
                text: Sentence::joined(remaining.done),
            };
            if store::audit::close_run(&self.folder, &run.id, &closed)? {
                self.publisher.announce_change();
            }
        }
        Ok(())
    }
}
