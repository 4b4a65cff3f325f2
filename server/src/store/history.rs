//! The history, which is the only part of the data folder that is ever pruned.

use domain::Ref;
use domain::history::{Condition, Span};
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;

use super::{Error, Store};

/// How far back the history in a snapshot goes.
const RECENT: SignedDuration = SignedDuration::from_hours(24);

impl Store {
    /// Each replaces an earlier one of its identity.
    pub fn save_spans<'a>(&self, spans: impl IntoIterator<Item = &'a Span>) -> Result<(), Error> {
        self.write(|database| {
            let transaction = database.unchecked_transaction()?;
            let mut save = database.prepare_cached(
                "INSERT INTO spans (key, since, until, entry) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT DO UPDATE SET until = ?3, entry = ?4 RETURNING id",
            )?;
            let mut file = database.prepare_cached("INSERT OR IGNORE INTO timelines VALUES (?1, ?2)")?;
            for span in spans {
                let (since, until) = (span.since.as_millisecond(), span.until.map(Timestamp::as_millisecond));
                let row = params![span.condition.key(), since, until, serde_json::to_string(span)?];
                let id: i64 = save.query_row(row, |row| row.get(0))?;
                for object in span.condition.objects() {
                    file.execute(params![object.path(), id])?;
                }
            }
            Ok(transaction.commit()?)
        })
    }

    pub fn open_spans(&self) -> Result<Vec<Span>, Error> {
        self.entries("SELECT entry FROM spans WHERE until IS NULL", [])
    }

    /// The object's latest spans, and every stretch of watching.
    pub fn spans_of(&self, object: &Ref, most: u32) -> Result<Vec<Span>, Error> {
        let query = "SELECT entry FROM spans WHERE key = ?1 UNION ALL SELECT * FROM (
                         SELECT entry FROM timelines JOIN spans ON id = span WHERE object = ?2
                         ORDER BY coalesce(until, since) DESC LIMIT ?3)";
        self.entries(query, params![Condition::Watched.key(), object.path(), most])
    }

    pub fn recent_spans(&self) -> Result<Vec<Span>, Error> {
        let query = "SELECT entry FROM spans WHERE until IS NULL OR until >= ?1";
        self.entries(query, [(Timestamp::now() - RECENT).as_millisecond()])
    }

    pub fn prune_spans(&self, ended_before: Timestamp) -> Result<(), Error> {
        self.execute("DELETE FROM spans WHERE until < ?1", [ended_before.as_millisecond()]).map(drop)
    }
}
