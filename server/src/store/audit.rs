//! The audit log. Entries are never removed.

use domain::Ref;
use domain::plans::{Closed, Run};
use jiff::Timestamp;
use rusqlite::params;

use super::error::Error;
use super::folder::DataFolder;
use crate::clock;

impl DataFolder {
    pub fn record(&self, run: &Run) -> Result<(), Error> {
        let upsert = "INSERT INTO audit (id, target, state, entry) VALUES (?1, ?2, ?3, ?4)
                      ON CONFLICT (id) DO UPDATE SET state = ?3, entry = ?4";
        self.execute(
            upsert,
            [
                &run.id,
                &run.plan.target.stored_key(),
                &run.state.to_string(),
                &serde_json::to_string(run)?,
            ],
        )
        .map(drop)
    }

    pub fn run(&self, id: &str) -> Result<Option<Run>, Error> {
        Ok(self
            .entries("SELECT entry FROM audit WHERE id = ?1", [id])?
            .pop())
    }

    #[cfg(test)]
    pub fn runs(&self) -> Result<Vec<Run>, Error> {
        self.entries("SELECT entry FROM audit", [])
    }

    /// Newest first.
    pub fn runs_on(&self, target: &Ref, most: u32) -> Result<Vec<Run>, Error> {
        self.entries(
            "SELECT entry FROM audit WHERE target = ?1 ORDER BY rowid DESC LIMIT ?2",
            params![target.stored_key(), most],
        )
    }

    /// Those on any of these objects that began in that time, oldest first.
    pub fn runs_within(
        &self,
        targets: &[Ref],
        since: Timestamp,
        until: Timestamp,
    ) -> Result<Vec<Run>, Error> {
        let query = "SELECT entry FROM audit INDEXED BY audit_by_time
                     WHERE started_at BETWEEN ?2 AND ?3 AND target IN (SELECT value FROM json_each(?1))
                     ORDER BY started_at LIMIT 500";
        let targets =
            serde_json::to_string(&targets.iter().map(Ref::stored_key).collect::<Vec<_>>())?;
        self.entries(
            query,
            [
                targets,
                since.strftime("%FT%T").to_string(),
                until.strftime("%FT%T.999999999").to_string(),
            ],
        )
    }

    /// Those that run now, and those that were interrupted and are not closed.
    pub fn unfinished_runs(&self) -> Result<Vec<Run>, Error> {
        let query = "SELECT entry FROM audit INDEXED BY audit_unfinished
            WHERE state = 'running' OR state = 'interrupted' AND entry ->> 'closed' IS NULL
                     ORDER BY rowid DESC";
        self.entries(query, [])
    }

    /// Returns whether it was interrupted, and still open.
    pub fn close_run(&self, id: &str, closed: &Closed) -> Result<bool, Error> {
        let close = "UPDATE audit SET entry = json_set(entry, '$.closed', json(?2))
                     WHERE id = ?1 AND state = 'interrupted' AND entry ->> 'closed' IS NULL";
        Ok(self.execute(close, [id, &serde_json::to_string(closed)?])? > 0)
    }

    /// Returns whether it was still running.
    pub fn request_cancel(&self, id: &str, by: &str) -> Result<bool, Error> {
        let request = "UPDATE audit SET cancelled_by = coalesce(cancelled_by, ?2) WHERE id = ?1 AND state = 'running'";
        Ok(self.execute(request, [id, by])? > 0)
    }

    pub fn cancelled_by(&self, id: &str) -> Result<Option<String>, Error> {
        Ok(self
            .entries(
                "SELECT json_quote(cancelled_by) FROM audit WHERE id = ?1",
                [id],
            )?
            .pop()
            .flatten())
    }

    /// Ends the entries whose process is gone, and returns whether there were any.
    pub fn mark_interrupted(&self) -> Result<bool, Error> {
        let mut any = false;
        for listed in self.entries::<Run>("SELECT entry FROM audit WHERE state = 'running'", [])? {
            let Some(_ownerless) = self.try_lock(&listed.id)? else {
                continue;
            };
            // Read again, because it may have finished just before it let go of the lock.
            if let Some(mut run) = self.run(&listed.id)?.filter(|run| !run.state.is_over()) {
                run.interrupt(clock::now());
                self.record(&run)?;
                any = true;
            }
        }
        Ok(any)
    }
}
