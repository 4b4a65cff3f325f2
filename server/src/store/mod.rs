//! The data folder: an SQLite database, and lock files. Several csiwatch processes may use one at a time.

mod audit;
mod cluster;
mod history;
mod locks;
mod volumes;

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use domain::Memory;
pub use locks::Lock;
use rusqlite::{Connection, OptionalExtension, Params, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

const DATABASE: &str = "csiwatch.db";

/// Entry N takes the format from N to N + 1. Never edit one that was released.
const MIGRATIONS: &[&str] = &[include_str!("format-1.sql"), include_str!("format-2.sql")];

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
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error("an entry is damaged: {0}")]
    Entry(#[from] serde_json::Error),
}

pub struct Store {
    folder: PathBuf,
    writer: Mutex<Connection>,
    /// A connection of its own, so that a page never waits for a write to reach the disk.
    reader: Mutex<Connection>,
    /// It belongs to another cluster than the one that is watched, so it must not be used.
    foreign: AtomicBool,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        // A saved spec keeps its context whole, and that can hold a password.
        DirBuilder::new().recursive(true).mode(0o700).create(folder.join("locks"))?;
        File::options().create(true).append(true).mode(0o600).open(folder.join(DATABASE))?;
        let connect = || {
            let connection = Connection::open(folder.join(DATABASE))?;
            connection.busy_timeout(Duration::from_secs(3)).map(|()| connection)
        };
        let mut writer = connect()?;
        migrate(&mut writer)?;
        writer.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
        Ok(Self { folder: folder.into(), writer: writer.into(), reader: connect()?.into(), foreign: false.into() })
    }

    pub fn open_existing(folder: &Path) -> Result<Self, Error> {
        if folder.join(DATABASE).try_exists()? { Self::open(folder) } else { Err(Error::Missing) }
    }

    pub fn memory(&self) -> Result<Memory, Error> {
        Ok(self.entries("SELECT entry FROM memory", [])?.pop().unwrap_or_default())
    }

    pub fn save_memory(&self, memory: &Memory) -> Result<(), Error> {
        self.execute("INSERT OR REPLACE INTO memory (id, entry) VALUES (1, ?1)", [serde_json::to_string(memory)?])
            .map(drop)
    }

    pub fn alerts<T: Default + DeserializeOwned>(&self) -> Result<T, Error> {
        Ok(self.entries("SELECT entry FROM alerts", [])?.pop().unwrap_or_default())
    }

    pub fn save_alerts(&self, alerts: &impl Serialize) -> Result<(), Error> {
        self.execute("INSERT OR REPLACE INTO alerts (id, entry) VALUES (1, ?1)", [serde_json::to_string(alerts)?])
            .map(drop)
    }

    /// Changes whenever another process has written to the database.
    pub fn foreign_writes(&self) -> Result<i64, Error> {
        self.write(|database| Ok(database.pragma_query_value(None, "data_version", |row| row.get(0))?))
    }

    /// The key that seals sign-in cookies. It is kept, so that a restart signs nobody out.
    pub fn cookie_key(&self) -> Result<cookie::Key, Error> {
        let path = self.folder.join("cookie.key");
        if let Some(key) = std::fs::read(&path).ok().and_then(|bytes| cookie::Key::try_from(&*bytes).ok()) {
            return Ok(key);
        }
        let key = cookie::Key::generate();
        File::options().create(true).write(true).truncate(true).mode(0o600).open(path)?.write_all(key.master())?;
        Ok(key)
    }

    fn require_own(&self) -> Result<(), Error> {
        if self.is_foreign() { Err(Error::Foreign) } else { Ok(()) }
    }

    fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        self.require_own()?;
        tokio::task::block_in_place(|| work(&self.writer.lock().unwrap()))
    }

    fn execute(&self, statement: &str, parameters: impl Params) -> Result<usize, Error> {
        self.write(|database| Ok(database.execute(statement, parameters)?))
    }

    fn exists(&self, query: &str, parameters: impl Params) -> Result<bool, Error> {
        Ok(self.reader.lock().unwrap().query_row(query, parameters, |_| Ok(())).optional()?.is_some())
    }

    /// The rows of a query whose one column is JSON.
    fn entries<T: DeserializeOwned>(&self, query: &str, parameters: impl Params) -> Result<Vec<T>, Error> {
        self.require_own()?;
        let database = self.reader.lock().unwrap();
        let mut statement = database.prepare_cached(query)?;
        let rows = statement.query_map(parameters, |row| row.get::<_, String>(0))?;
        rows.map(|entry| Ok(serde_json::from_str(&entry?)?)).collect()
    }
}

fn migrate(connection: &mut Connection) -> Result<(), Error> {
    let format = |database: &Connection| {
        database.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0).map(|it| it as usize))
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

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_newer_format_is_refused_and_left_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(DATABASE);
        Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
        let before = std::fs::read(&path).unwrap();
        assert!(matches!(Store::open(folder.path()), Err(Error::TooNew(99))));
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }

    #[test]
    fn every_older_format_opens_with_all_that_it_held() {
        for format in 1..MIGRATIONS.len() {
            let folder = tempfile::tempdir().unwrap();
            let old = Connection::open(folder.path().join(DATABASE)).unwrap();
            old.execute_batch(&MIGRATIONS[..format].concat()).unwrap();
            old.execute_batch(include_str!("format-1-sample.sql")).unwrap();
            old.pragma_update(None, "user_version", format as u32).unwrap();
            drop(old);

            let store = Store::open(folder.path()).unwrap();
            assert_eq!(store.runs().unwrap()[0].plan.target.id, "pg-data");
            assert!(store.saved_volumes().unwrap()[0].spec.external_id.starts_with("vol-"));
            assert!(serde_json::json!(store.memory().unwrap())["volumes"]["billing/ledger"].is_object());
            assert_eq!(store.open_spans().unwrap(), []);
        }
    }

    #[test]
    fn only_its_owner_can_read_the_database() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        store.save_memory(&Memory::default()).unwrap();
        for name in [DATABASE, "csiwatch.db-wal"] {
            assert_eq!(folder.path().join(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
        }
    }
}
