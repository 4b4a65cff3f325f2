//! Opening the database, and opening it again once its file has proved unusable.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use url::Url;

use super::error::Error;
use super::format::{DATABASE, MIGRATIONS};

/// A connection that is made when it is needed.
#[derive(Default)]
pub struct Link(Mutex<Option<Connection>>);

impl Link {
    pub fn with<T>(
        &self,
        connect: impl FnOnce() -> Result<Connection, Error>,
        work: impl FnOnce(&Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut slot = self.0.lock().unwrap();
        let connection = slot.take().map_or_else(connect, Ok)?;
        work(slot.insert(connection))
    }

    pub fn close(&self) {
        self.0.lock().unwrap().take();
    }
}

pub fn to_write(folder: &Path) -> Result<Connection, Error> {
    // A saved spec keeps its context whole, and that can hold a password.
    File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(folder.join(DATABASE))?;
    let mut connection = beside_writer(folder)?;
    migrate(&mut connection)?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON",
    )?;
    Ok(connection)
}

pub fn beside_writer(folder: &Path) -> Result<Connection, Error> {
    let connection = Connection::open(folder.join(DATABASE))?;
    connection.busy_timeout(Duration::from_secs(3))?;
    Ok(connection)
}

/// For one read of a folder that may not take a write.
pub fn to_glance(folder: &Path) -> Result<Connection, Error> {
    let mut uri = Url::from_file_path(std::path::absolute(folder.join(DATABASE))?)
        .map_err(|()| Error::Missing)?;
    // Where the log is absent, SQLite would have to make one even to read.
    uri.set_query((!folder.join(format!("{DATABASE}-wal")).exists()).then_some("immutable=1"));
    Ok(Connection::open_with_flags(
        uri.as_str(),
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?)
}

fn migrate(connection: &mut Connection) -> Result<(), Error> {
    let format = |database: &Connection| {
        database.pragma_query_value(None, "user_version", |row| {
            row.get::<_, u32>(0).map(|it| it as usize)
        })
    };
    if format(connection)? == MIGRATIONS.len() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Asked again, because another process may have migrated it meanwhile.
    let found = format(&transaction)?;
    for migration in MIGRATIONS.get(found..).ok_or(Error::TooNew(found))? {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}
