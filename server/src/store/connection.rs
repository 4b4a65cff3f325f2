//! Opens the database for writing or reading, and migrates it.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use domain::Memory;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use url::Url;

use super::error::Error;
use super::format::{COOKIE_KEY, DATABASE, MIGRATIONS};
use super::locks::Lock;
use crate::clock;

/// A connection that is opened when it is first needed, and again after it was closed.
#[derive(Default)]
pub struct LazyConnection(Mutex<Option<Connection>>);

impl LazyConnection {
    pub fn with<T>(
        &self,
        connect: impl FnOnce() -> Result<Connection, Error>,
        work: impl FnOnce(&Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut slot = self.0.lock().unwrap();
        let connection = match slot.take() {
            Some(open) => open,
            None => connect()?,
        };
        work(slot.insert(connection))
    }

    pub fn close(&self) {
        self.0.lock().unwrap().take();
    }
}

/// Creates the database if it is missing, and migrates it to the newest format.
pub fn open_for_writing(folder: &Path, is_server: bool) -> Result<Connection, Error> {
    // Only the owner may read the file, because a saved spec keeps its whole context, which can
    // hold a password.
    File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(folder.join(DATABASE))?;
    let mut connection = open_existing(folder)?;
    let is_older = (1..MIGRATIONS.len()).contains(&format_of(&connection)?);
    if is_older && !is_server && Lock::is_held_by_a_server(folder)? {
        return Err(Error::OlderServer);
    }
    migrate(&mut connection, folder)?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON",
    )?;
    Ok(connection)
}

/// Opens a database that `open_for_writing` has already created.
pub fn open_existing(folder: &Path) -> Result<Connection, Error> {
    let connection = Connection::open(folder.join(DATABASE))?;
    connection.busy_timeout(Duration::from_secs(3))?;
    Ok(connection)
}

/// Opens the database for a single read, even in a folder that cannot be written to.
pub fn open_read_only(folder: &Path) -> Result<Connection, Error> {
    let mut uri = Url::from_file_path(std::path::absolute(folder.join(DATABASE))?)
        .map_err(|()| Error::Missing)?;
    // Without a write-ahead log, SQLite would have to create one even to read.
    if !folder.join(format!("{DATABASE}-wal")).exists() {
        uri.set_query(Some("immutable=1"));
    }
    Ok(Connection::open_with_flags(
        uri.as_str(),
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?)
}

fn migrate(connection: &mut Connection, folder: &Path) -> Result<(), Error> {
    if format_of(connection)? == MIGRATIONS.len() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Read the format again under the write lock, because another process may have migrated the
    // database meanwhile.
    let format = format_of(&transaction)?;
    for migration in MIGRATIONS.get(format..).ok_or(Error::TooNew(format))? {
        migration(&transaction)?;
    }
    // If a server has left its key beside a new database, then an earlier one was deleted, and with
    // it the writers that it remembered.
    if format == 0 && folder.join(COOKIE_KEY).try_exists()? {
        let forgotten = serde_json::to_string(&Memory::forgotten(clock::now()))?;
        transaction.execute("INSERT INTO memory (id, entry) VALUES (1, ?1)", [forgotten])?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}

fn format_of(database: &Connection) -> Result<usize, Error> {
    let format: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
    Ok(format as usize)
}
