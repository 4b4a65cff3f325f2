//! The ways in which the data folder can fail.

use std::path::PathBuf;

use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase, ReadOnly};

use super::format::{DATABASE, MIGRATIONS};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its database has format {0}, and this csiwatch reads up to format {newest}; upgrade csiwatch", newest = MIGRATIONS.len())]
    TooNew(usize),
    #[error("it has no {DATABASE}; give the --data-dir of a csiwatch server")]
    Missing,
    #[error(
        "the data folder belongs to another cluster; give another --data-dir, or --adopt-data-dir if it is the same one"
    )]
    Foreign,
    #[error("another server uses it ({0}); stop that one, or give another --data-dir")]
    InUse(String),
    #[error(
        "an earlier csiwatch serves from it, and could not read it after an upgrade; restart that dashboard with this version first"
    )]
    OlderServer,
    #[error("cannot open {}: {}", .0.display(), .1)]
    Lock(PathBuf, std::io::Error),
    #[error("it has only just opened")]
    Unread,
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error("an entry is damaged: {0}")]
    Entry(#[from] serde_json::Error),
}

impl Error {
    /// Whether the connection must be opened again before it can work. A full disk or a busy
    /// database needs no new connection.
    pub(super) fn needs_reconnect(&self) -> bool {
        matches!(self, Self::Database(it) if matches!(it.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase | ReadOnly)))
    }
}
