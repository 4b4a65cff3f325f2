//! The audit log, which has an entry for each run of an action. Entries are never removed.

use domain::Ref;
use domain::plans::{Closed, Run};
use jiff::Timestamp;
use rusqlite::params;

use super::error::Error;
use super::folder::DataFolder;
use crate::clock;

/// Adds the run, or replaces its earlier entry.
pub fn record(folder: &DataFolder, run: &Run) -> Result<(), Error> {
    let upsert = "INSERT INTO audit (id, target, state, entry) VALUES (?1, ?2, ?3, ?4)
                  ON CONFLICT (id) DO UPDATE SET state = ?3, entry = ?4";
    folder
        .execute(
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

pub fn run(folder: &DataFolder, id: &str) -> Result<Option<Run>, Error> {
    Ok(folder
        .entries("SELECT entry FROM audit WHERE id = ?1", [id])?
        .pop())
}

#[cfg(test)]
pub fn runs(folder: &DataFolder) -> Result<Vec<Run>, Error> {
    folder.entries("SELECT entry FROM audit", [])
}

/// The latest runs on that target, newest first.
pub fn runs_on(folder: &DataFolder, target: &Ref, most: u32) -> Result<Vec<Run>, Error> {
    folder.entries(
        "SELECT entry FROM audit WHERE target = ?1 ORDER BY rowid DESC LIMIT ?2",
        params![target.stored_key(), most],
    )
}

/// The runs on any of these targets that began in that period, oldest first.
pub fn runs_within(
    folder: &DataFolder,
    targets: &[Ref],
    since: Timestamp,
    until: Timestamp,
) -> Result<Vec<Run>, Error> {
    let query = "SELECT entry FROM audit INDEXED BY audit_by_time
                 WHERE started_at BETWEEN ?2 AND ?3 AND target IN (SELECT value FROM json_each(?1))
                 ORDER BY started_at LIMIT 500";
    let targets = serde_json::to_string(&targets.iter().map(Ref::stored_key).collect::<Vec<_>>())?;
    folder.entries(
        query,
        [
            targets,
            since.strftime("%FT%T").to_string(),
            until.strftime("%FT%T.999999999").to_string(),
        ],
    )
}

/// The runs that are under way, and the interrupted runs that are not closed.
pub fn unfinished_runs(folder: &DataFolder) -> Result<Vec<Run>, Error> {
    let query = "SELECT entry FROM audit INDEXED BY audit_unfinished
        WHERE state = 'running' OR state = 'interrupted' AND entry ->> 'closed' IS NULL
                 ORDER BY rowid DESC";
    folder.entries(query, [])
}

/// Closes an interrupted run. Returns false if the run was not interrupted, or was closed already.
pub fn close_run(folder: &DataFolder, id: &str, closed: &Closed) -> Result<bool, Error> {
    let close = "UPDATE audit SET entry = json_set(entry, '$.closed', json(?2))
                 WHERE id = ?1 AND state = 'interrupted' AND entry ->> 'closed' IS NULL";
    Ok(folder.execute(close, [id, &serde_json::to_string(closed)?])? > 0)
}

/// Asks a run to stop. Returns false if the run has already ended.
pub fn request_cancel(folder: &DataFolder, id: &str, by: &str) -> Result<bool, Error> {
    let request = "UPDATE audit SET cancelled_by = coalesce(cancelled_by, ?2) WHERE id = ?1 AND state = 'running'";
    Ok(folder.execute(request, [id, by])? > 0)
}

pub fn cancelled_by(folder: &DataFolder, id: &str) -> Result<Option<String>, Error> {
    Ok(folder
        .entries(
            "SELECT json_quote(cancelled_by) FROM audit WHERE id = ?1",
            [id],
        )?
        .pop()
        .flatten())
}

/// Marks as interrupted each run whose process is gone. Returns whether there were any.
pub fn mark_interrupted(folder: &DataFolder) -> Result<bool, Error> {
    let mut any = false;
    for listed in folder.entries::<Run>("SELECT entry FROM audit WHERE state = 'running'", [])? {
        let Some(_lock) = folder.try_lock(&listed.id)? else {
            continue;
        };
        // Read the run again, because it may have finished just before it released its lock.
        if let Some(mut run) = run(folder, &listed.id)?
            && !run.state.is_over()
        {
            run.interrupt(clock::now());
            record(folder, &run)?;
            any = true;
        }
    }
    Ok(any)
}
