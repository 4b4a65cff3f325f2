//! The audit log. Entries are never removed.

use std::collections::BTreeSet;

use domain::Ref;
use domain::plans::{Action, Run, RunState};
use jiff::Timestamp;
use rusqlite::params;

use super::{Error, Store};

impl Store {
    pub fn record(&self, run: &Run) -> Result<(), Error> {
        let upsert = "INSERT INTO audit (id, target, state, entry) VALUES (?1, ?2, ?3, ?4)
                      ON CONFLICT (id) DO UPDATE SET state = ?3, entry = ?4";
        self.execute(upsert, [&run.id, &run.plan.target.path(), &run.state.to_string(), &serde_json::to_string(run)?])
            .map(drop)
    }

    pub fn run(&self, id: &str) -> Result<Option<Run>, Error> {
        Ok(self.entries("SELECT entry FROM audit WHERE id = ?1", [id])?.pop())
    }

    pub fn runs(&self) -> Result<Vec<Run>, Error> {
        self.entries("SELECT entry FROM audit", [])
    }

    /// Newest first.
    pub fn runs_on(&self, target: &Ref, most: u32) -> Result<Vec<Run>, Error> {
        self.entries(
            "SELECT entry FROM audit WHERE target = ?1 ORDER BY rowid DESC LIMIT ?2",
            params![target.path(), most],
        )
    }

    /// How many actions have ended, by target, action and outcome.
    pub fn outcomes(&self) -> Result<Vec<(Ref, Action, RunState, u64)>, Error> {
        let query = "SELECT json_array(entry -> 'target', entry ->> 'action', state, count(*)) FROM audit
                     WHERE state != 'running' GROUP BY target, entry ->> 'action', state";
        self.entries(query, [])
    }

    /// Those that run now, and those that were interrupted and not followed by another on their target.
    pub fn unfinished_runs(&self) -> Result<Vec<Run>, Error> {
        let query = "SELECT entry FROM audit AS it WHERE state = 'running' OR state = 'interrupted' AND NOT EXISTS (
                         SELECT 1 FROM audit WHERE target = it.target AND rowid > it.rowid AND entry ->> 'action' NOT LIKE '%mute-finding'
                     ) ORDER BY rowid DESC";
        self.entries(query, [])
    }

    pub fn audited_namespaces(&self) -> Result<BTreeSet<String>, Error> {
        let query = "SELECT entry -> '$.target.namespace' FROM audit WHERE rowid IN (SELECT max(rowid) FROM audit GROUP BY target)";
        Ok(self.entries::<Option<String>>(query, [])?.into_iter().flatten().collect())
    }

    /// Returns whether it was still running.
    pub fn request_cancel(&self, id: &str) -> Result<bool, Error> {
        Ok(self.execute("UPDATE audit SET cancel_requested = 1 WHERE id = ?1 AND state = 'running'", [id])? > 0)
    }

    pub fn cancel_requested(&self, id: &str) -> Result<bool, Error> {
        self.exists("SELECT 1 FROM audit WHERE id = ?1 AND cancel_requested", [id])
    }

    /// Closes the entries whose process is gone, and returns whether there were any.
    pub fn close_interrupted(&self) -> Result<bool, Error> {
        let mut any = false;
        for listed in self.entries::<Run>("SELECT entry FROM audit WHERE state = 'running'", [])? {
            let Some(_ownerless) = self.try_lock(&listed.id)? else { continue };
            // Read again, because it may have finished just before it let go of the lock.
            if let Some(mut run) = self.run(&listed.id)?.filter(|run| !run.state.is_over()) {
                run.interrupt(Timestamp::now());
                self.record(&run)?;
                any = true;
            }
        }
        Ok(any)
    }
}
