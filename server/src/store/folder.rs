use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rusqlite::{Connection, Params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cluster::Meeting;
use super::connection::{self, Link};
use super::error::Error;
use super::format::DATABASE;
use super::locks::Lock;

/// All of its methods block. Async code reaches them through a `Store`.
#[derive(Default)]
pub struct DataFolder {
    pub(super) path: PathBuf,
    user: User,
    writer: Link,
    /// A connection of its own, so that a page never waits for a write to reach the disk.
    reader: Link,
    is_open: AtomicBool,
    /// How often it has been opened for writing. Each time it may be another database.
    openings: AtomicU64,
    /// The opening that the server has taken stock of.
    accepted: AtomicU64,
    /// Of the file that is open.
    inode: AtomicU64,
    trouble: Mutex<Option<String>>,
    pub(super) watched: Mutex<Option<Meeting>>,
    /// It is not known to belong to the cluster that is watched, so it must not be used.
    pub(super) foreign: AtomicBool,
}

#[derive(Default)]
enum User {
    #[default]
    Command,
    Onlooker,
    /// With its name for a second server to print, and the lock that keeps that one out.
    Server(String, Mutex<Option<Lock>>),
}

impl DataFolder {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let opened = Self {
            path: folder.into(),
            ..Self::default()
        };
        opened.opening().map(|_| opened)
    }

    pub fn open_existing(folder: &Path) -> Result<Self, Error> {
        if folder.join(DATABASE).try_exists()? {
            Self::open(folder)
        } else {
            Err(Error::Missing)
        }
    }

    /// For a folder that nobody asked to have opened, so it is neither made, migrated nor written.
    pub fn peek(folder: &Path) -> Result<Self, Error> {
        connection::to_glance(folder).map(|_| Self {
            path: folder.into(),
            user: User::Onlooker,
            ..Self::default()
        })
    }

    /// A server outlasts trouble with its folder, and each write tries it again. This fails only where waiting cannot help.
    pub fn serve(folder: &Path, server: String) -> Result<Self, Error> {
        let served = Self {
            path: folder.into(),
            user: User::Server(server, Mutex::default()),
            ..Self::default()
        };
        match served.opening() {
            Err(error @ (Error::TooNew(_) | Error::InUse(_))) => return Err(error),
            opened => served.note_trouble(opened.err().as_ref()),
        };
        Ok(served)
    }

    /// Opens it if need be, and tells which opening this is.
    pub fn opening(&self) -> Result<u64, Error> {
        // SQLite would go on writing to a file that was deleted.
        if self.path.join(DATABASE).metadata().ok().map(|it| it.ino())
            != Some(self.inode.load(Ordering::SeqCst))
        {
            self.close();
        }
        self.write(|_| Ok(self.openings.load(Ordering::SeqCst)))
    }

    /// The server has read what this opening holds, and found it to be its cluster's.
    pub fn accept(&self, opening: u64) {
        self.accepted.store(opening, Ordering::SeqCst);
    }

    /// Whether what it holds may be replaced, and acted on. A full disk can still refuse the write.
    pub fn is_ready(&self) -> bool {
        let is_accepted =
            self.accepted.load(Ordering::SeqCst) == self.openings.load(Ordering::SeqCst);
        self.is_open.load(Ordering::SeqCst)
            && (is_accepted || !matches!(self.user, User::Server(..)))
    }

    /// Why it could not be kept up to date at the last try.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().unwrap().clone()
    }

    /// Returns whether that is news.
    pub fn note_trouble(&self, error: Option<&Error>) -> bool {
        let trouble = error.map(Error::to_string);
        let is_news =
            std::mem::replace(&mut *self.trouble.lock().unwrap(), trouble.clone()) != trouble;
        match trouble.filter(|_| !self.is_foreign()) {
            Some(why) if is_news => tracing::error!(
                "The data folder {} cannot be used: {why}",
                self.path.display()
            ),
            None if is_news && error.is_none() => tracing::info!("The data folder works again."),
            _ => {}
        }
        is_news
    }

    pub fn alerts<T: Default + DeserializeOwned>(&self) -> Result<T, Error> {
        Ok(self
            .entries("SELECT entry FROM alerts", [])?
            .pop()
            .unwrap_or_default())
    }

    pub fn save_alerts(&self, alerts: &impl Serialize) -> Result<(), Error> {
        self.replace("alerts", alerts)
    }

    pub(super) fn replace(&self, table: &str, entry: &impl Serialize) -> Result<(), Error> {
        let (statement, entry) = (
            format!("INSERT OR REPLACE INTO {table} (id, entry) VALUES (1, ?1)"),
            serde_json::to_string(entry)?,
        );
        self.write(|database| {
            self.is_ready().then_some(()).ok_or(Error::Unread)?;
            Ok(database.execute(&statement, [entry]).map(drop)?)
        })
    }

    /// Changes whenever another process has written to the database.
    pub fn data_version(&self) -> Result<i64, Error> {
        self.write(|database| {
            Ok(database.pragma_query_value(None, "data_version", |row| row.get(0))?)
        })
    }

    /// The key that seals sign-in cookies. It is kept, so that a restart signs nobody out.
    pub fn cookie_key(&self) -> Result<cookie::Key, Error> {
        let path = self.path.join("cookie.key");
        if let Some(key) = std::fs::read(&path)
            .ok()
            .and_then(|bytes| cookie::Key::try_from(&*bytes).ok())
        {
            return Ok(key);
        }
        let key = cookie::Key::generate();
        File::options()
            .create(true)
            .write(true)
            .truncate(true)
            .mode(0o600)
            .open(path)?
            .write_all(key.master())?;
        Ok(key)
    }

    /// A run holds the lock of its ID for as long as it lives.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>, Error> {
        Lock::try_take(&self.path, name)
    }

    pub fn is_foreign(&self) -> bool {
        self.foreign.load(Ordering::SeqCst)
    }

    fn require_own(&self) -> Result<(), Error> {
        if self.is_foreign() {
            Err(Error::Foreign)
        } else {
            Ok(())
        }
    }

    fn connect(&self) -> Result<Connection, Error> {
        if matches!(self.user, User::Onlooker) {
            return Err(std::io::Error::from(std::io::ErrorKind::PermissionDenied).into());
        }
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.path.join("locks"))?;
        if let User::Server(name, lock) = &self.user {
            let mut lock = lock.lock().unwrap();
            // It is taken afresh, because the folder may have been replaced.
            drop(lock.take());
            *lock = Some(Lock::against_other_servers(&self.path, name)?);
        }
        let connection = connection::to_write(&self.path)?;
        self.inode
            .store(self.path.join(DATABASE).metadata()?.ino(), Ordering::SeqCst);
        self.reader.close();
        self.openings.fetch_add(1, Ordering::SeqCst);
        self.is_open.store(true, Ordering::SeqCst);
        Ok(connection)
    }

    /// A connection would keep to the damaged file after someone had replaced it.
    fn close_if_spoilt(&self, error: &Error) {
        if error.spoils_connection() {
            self.close();
        }
    }

    pub(super) fn close(&self) {
        if self.is_open.swap(false, Ordering::SeqCst) {
            self.reader.close();
            self.writer.close();
        }
    }

    pub(super) fn write<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.require_own()?;
        self.writer
            .with(|| self.connect(), work)
            .inspect_err(|error| self.close_if_spoilt(error))
    }

    pub(super) fn read<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.require_own()?;
        self.read_whoever_owns(work)
    }

    pub(super) fn read_whoever_owns<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if !self.is_open.load(Ordering::SeqCst) {
            return work(&connection::to_glance(&self.path)?);
        }
        self.reader
            .with(|| connection::beside_writer(&self.path), work)
            .inspect_err(|error| self.close_if_spoilt(error))
    }

    pub(super) fn execute(&self, statement: &str, parameters: impl Params) -> Result<usize, Error> {
        self.write(|database| Ok(database.execute(statement, parameters)?))
    }

    /// The rows of a query whose one column is JSON.
    pub(super) fn entries<T: DeserializeOwned>(
        &self,
        query: &str,
        parameters: impl Params,
    ) -> Result<Vec<T>, Error> {
        self.read(|database| {
            rows(database, query, parameters, |entry| {
                Ok(serde_json::from_str(entry)?)
            })
        })
    }
}

/// What `parse` makes of each row of a query that has one column of text.
pub(super) fn rows<T>(
    database: &Connection,
    query: &str,
    parameters: impl Params,
    parse: impl Fn(&str) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    let mut statement = database.prepare_cached(query)?;
    let rows = statement.query_map(parameters, |row| row.get::<_, String>(0))?;
    rows.map(|entry| parse(&entry?)).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use domain::Memory;

    use super::super::format::MIGRATIONS;
    use super::*;

    #[test]
    fn a_second_server_is_refused_by_the_name_of_the_first_and_a_command_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let serve = |name: &str| DataFolder::serve(folder.path(), name.into());
        let first = serve("the first, with a long name").unwrap();
        assert!(
            matches!(serve("second"), Err(Error::InUse(name)) if name == "the first, with a long name")
        );
        assert!(DataFolder::open(folder.path()).is_ok());
        drop(first);
        let _second = serve("second").unwrap();
        assert!(matches!(serve("third"), Err(Error::InUse(name)) if name == "second"));
    }

    #[test]
    fn a_damaged_database_is_an_error_to_every_read_and_opens_once_it_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(DATABASE), "damaged".repeat(999)).unwrap();
        let store = DataFolder::serve(folder.path(), "server".into()).unwrap();
        assert_eq!(store.trouble().as_deref(), Some("file is not a database"));
        assert!(
            !store.is_ready()
                && store.runs().is_err()
                && store.save_memory(&Memory::default()).is_err()
        );
        std::fs::remove_file(folder.path().join(DATABASE)).unwrap();
        assert_eq!(
            (store.opening().unwrap(), store.runs().unwrap().len()),
            (1, 0)
        );
        assert!(matches!(store.save_alerts(&7), Err(Error::Unread)));
        store.accept(1);
        store.save_alerts(&7).unwrap();
        std::fs::remove_file(folder.path().join(DATABASE)).unwrap();
        assert_eq!(
            (
                store.opening().unwrap(),
                store.is_ready(),
                store.alerts::<u8>().unwrap()
            ),
            (2, false, 0)
        );
    }

    #[test]
    fn a_look_changes_nothing_whatever_the_folder_is_called() {
        let folder = tempfile::Builder::new()
            .prefix("a ?mode=rwc#%41 é")
            .tempdir()
            .unwrap();
        assert!(DataFolder::peek(folder.path()).is_err());
        DataFolder::open(folder.path())
            .unwrap()
            .save_alerts(&7)
            .unwrap();
        let files = || std::fs::read_dir(folder.path()).unwrap().count();
        let (before, seen) = (files(), DataFolder::peek(folder.path()).unwrap());
        assert!(seen.save_alerts(&8).is_err());
        assert_eq!((seen.alerts::<u8>().unwrap(), files()), (7, before));
    }

    #[test]
    fn a_newer_format_is_refused_and_left_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(DATABASE);
        Connection::open(&path)
            .unwrap()
            .pragma_update(None, "user_version", 99)
            .unwrap();
        let before = std::fs::read(&path).unwrap();
        assert!(matches!(
            DataFolder::open(folder.path()),
            Err(Error::TooNew(99))
        ));
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }

    #[test]
    fn every_older_format_opens_with_all_that_it_held() {
        for format in 1..MIGRATIONS.len() {
            let folder = tempfile::tempdir().unwrap();
            let old = Connection::open(folder.path().join(DATABASE)).unwrap();
            old.execute_batch(&MIGRATIONS[..format].concat()).unwrap();
            old.execute_batch(include_str!("format-1-sample.sql"))
                .unwrap();
            old.pragma_update(None, "user_version", format as u32)
                .unwrap();
            drop(old);

            let store = DataFolder::open(folder.path()).unwrap();
            assert_eq!(store.runs().unwrap()[0].plan.target.id, "pg-data");
            assert!(
                store.saved_volumes(9).unwrap()[0]
                    .spec
                    .external_id
                    .starts_with("vol-")
            );
            assert!(
                serde_json::json!(store.memory().unwrap())["volumes"]["billing/ledger"].is_object()
            );
            assert_eq!(store.open_spans().unwrap(), []);
        }
    }

    #[test]
    fn only_its_owner_can_read_the_database() {
        let folder = tempfile::tempdir().unwrap();
        let store = DataFolder::open(folder.path()).unwrap();
        store.save_memory(&Memory::default()).unwrap();
        for name in [DATABASE, "csiwatch.db-wal"] {
            assert_eq!(
                folder
                    .path()
                    .join(name)
                    .metadata()
                    .unwrap()
                    .permissions()
                    .mode()
                    & 0o077,
                0,
                "{name}"
            );
        }
    }
}
