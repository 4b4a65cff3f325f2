//! Opens the data folder, keeps track of whether it is usable, and runs statements on its database.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rusqlite::{Connection, Params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cluster::SeenCluster;
use super::connection::{self, LazyConnection};
use super::error::Error;
use super::format::{COOKIE_KEY, DATABASE};
use super::locks::Lock;

/// An open data folder. Its methods block, and so does every function that takes one. Async code
/// reaches it through a `Store`.
#[derive(Default)]
pub struct DataFolder {
    pub(super) path: PathBuf,
    opened_by: OpenedBy,
    writer: LazyConnection,
    /// Reads have their own connection, so that a page never waits for a write to reach the disk.
    reader: LazyConnection,
    is_open: AtomicBool,
    /// How often the database has been opened for writing. Each time, the file may be a different
    /// one.
    openings: AtomicU64,
    /// The value of `openings` at which the server last loaded and checked the database.
    accepted: AtomicU64,
    /// The inode of the database file that is open.
    inode: AtomicU64,
    trouble: Mutex<Option<String>>,
    /// What the last read of Nomad showed of the cluster's identity.
    pub(super) watched: Mutex<Option<SeenCluster>>,
    /// The folder is not known to belong to the watched cluster, so it must not be used.
    pub(super) foreign: AtomicBool,
}

#[derive(Default)]
enum OpenedBy {
    #[default]
    Command,
    Reader,
    /// Holds the server's name, which a second server prints, and the lock that keeps a second
    /// server out.
    Server(String, Mutex<Option<Lock>>),
}

impl DataFolder {
    /// Opens the folder for a command, and creates it if it is missing.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let opened = Self {
            path: folder.into(),
            ..Self::default()
        };
        opened.opening()?;
        Ok(opened)
    }

    pub fn open_existing(folder: &Path) -> Result<Self, Error> {
        if folder.join(DATABASE).try_exists()? {
            Self::open(folder)
        } else {
            Err(Error::Missing)
        }
    }

    /// Opens a folder that the user did not name, so nothing is created, migrated or written.
    pub fn peek(folder: &Path) -> Result<Self, Error> {
        connection::open_read_only(folder)?;
        Ok(Self {
            path: folder.into(),
            opened_by: OpenedBy::Reader,
            ..Self::default()
        })
    }

    /// Opens the folder for a server. A server keeps running while its folder is unusable, and each
    /// write tries again, so this fails only where waiting cannot help.
    pub fn serve(folder: &Path, server: String) -> Result<Self, Error> {
        let served = Self {
            path: folder.into(),
            opened_by: OpenedBy::Server(server, Mutex::default()),
            ..Self::default()
        };
        match served.opening() {
            Err(error @ (Error::TooNew(_) | Error::InUse(_))) => return Err(error),
            opened => served.note_trouble(opened.err().as_ref()),
        };
        Ok(served)
    }

    /// Opens the database unless it is open, and returns how often it has been opened.
    pub fn opening(&self) -> Result<u64, Error> {
        // SQLite would go on writing to a file that was deleted or replaced.
        let is_same_file = self
            .path
            .join(DATABASE)
            .metadata()
            .is_ok_and(|file| file.ino() == self.inode.load(Ordering::SeqCst));
        if !is_same_file {
            self.close();
        }
        self.write(|_| Ok(self.openings.load(Ordering::SeqCst)))
    }

    /// Records that the server has loaded the database of this opening, and found that it belongs
    /// to its cluster.
    pub fn accept(&self, opening: u64) {
        self.accepted.store(opening, Ordering::SeqCst);
    }

    /// Whether the stored state may be replaced and acted on. A full disk can still refuse a write.
    pub fn is_ready(&self) -> bool {
        let is_accepted =
            self.accepted.load(Ordering::SeqCst) == self.openings.load(Ordering::SeqCst);
        self.is_open.load(Ordering::SeqCst)
            && (is_accepted || !matches!(self.opened_by, OpenedBy::Server(..)))
    }

    /// Why the last attempt to update the folder failed.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().unwrap().clone()
    }

    /// Records and logs the outcome of an attempt to update the folder. Returns whether it differs
    /// from the last one.
    pub fn note_trouble(&self, error: Option<&Error>) -> bool {
        let trouble = error.map(Error::to_string);
        let previous = std::mem::replace(&mut *self.trouble.lock().unwrap(), trouble.clone());
        if previous == trouble {
            return false;
        }
        match trouble {
            None => tracing::info!("The data folder works again."),
            // The check of the folder's owner has logged this already.
            Some(_) if self.is_foreign() => {}
            Some(why) => tracing::error!(
                "The data folder {} cannot be used: {why}",
                self.path.display()
            ),
        }
        true
    }

    pub fn alerts<T: Default + DeserializeOwned>(&self) -> Result<T, Error> {
        Ok(self
            .entries("SELECT entry FROM alerts", [])?
            .pop()
            .unwrap_or_default())
    }

    pub fn save_alerts(&self, alerts: &impl Serialize) -> Result<(), Error> {
        self.replace_only_row("alerts", alerts)
    }

    /// Replaces the entry of a table that has a single row. It refuses until the server has loaded
    /// that entry, which would otherwise be lost.
    pub(super) fn replace_only_row(
        &self,
        table: &str,
        entry: &impl Serialize,
    ) -> Result<(), Error> {
        let statement = format!("INSERT OR REPLACE INTO {table} (id, entry) VALUES (1, ?1)");
        let entry = serde_json::to_string(entry)?;
        self.write(|database| {
            if !self.is_ready() {
                return Err(Error::Unread);
            }
            database.execute(&statement, [entry])?;
            Ok(())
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
        let path = self.path.join(COOKIE_KEY);
        if let Ok(bytes) = std::fs::read(&path)
            && let Ok(key) = cookie::Key::try_from(&*bytes)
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

    /// Takes the lock of that name, unless someone holds it. A run holds the lock of its ID for as
    /// long as it lives.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>, Error> {
        Lock::try_take(&self.path, name)
    }

    pub fn is_foreign(&self) -> bool {
        self.foreign.load(Ordering::SeqCst)
    }

    fn refuse_if_foreign(&self) -> Result<(), Error> {
        if self.is_foreign() {
            Err(Error::Foreign)
        } else {
            Ok(())
        }
    }

    fn connect(&self) -> Result<Connection, Error> {
        if matches!(self.opened_by, OpenedBy::Reader) {
            return Err(std::io::Error::from(std::io::ErrorKind::PermissionDenied).into());
        }
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.path.join("locks"))?;
        if let OpenedBy::Server(name, lock) = &self.opened_by {
            let mut lock = lock.lock().unwrap();
            // Take the lock again, because the folder may have been replaced.
            drop(lock.take());
            *lock = Some(Lock::against_other_servers(&self.path, name)?);
        }
        let is_server = matches!(self.opened_by, OpenedBy::Server(..));
        let connection = connection::open_for_writing(&self.path, is_server)?;
        self.inode
            .store(self.path.join(DATABASE).metadata()?.ino(), Ordering::SeqCst);
        self.reader.close();
        self.openings.fetch_add(1, Ordering::SeqCst);
        self.is_open.store(true, Ordering::SeqCst);
        Ok(connection)
    }

    /// An open connection would stay with the damaged file after someone has replaced it.
    fn close_if_broken(&self, error: &Error) {
        if error.needs_reconnect() {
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
        self.refuse_if_foreign()?;
        self.writer
            .with(|| self.connect(), work)
            .inspect_err(|error| self.close_if_broken(error))
    }

    pub(super) fn read<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.refuse_if_foreign()?;
        self.read_even_if_foreign(work)
    }

    pub(super) fn read_even_if_foreign<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if !self.is_open.load(Ordering::SeqCst) {
            return work(&connection::open_read_only(&self.path)?);
        }
        self.reader
            .with(|| connection::open_existing(&self.path), work)
            .inspect_err(|error| self.close_if_broken(error))
    }

    pub(super) fn execute(&self, statement: &str, parameters: impl Params) -> Result<usize, Error> {
        self.write(|database| Ok(database.execute(statement, parameters)?))
    }

    /// Runs a query whose only column is JSON, and parses each row.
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

/// Runs a query whose only column is text, and applies `parse` to each row.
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

    use super::super::{audit, memory};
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
                && audit::runs(&store).is_err()
                && memory::save(&store, &Memory::default()).is_err()
        );
        std::fs::remove_file(folder.path().join(DATABASE)).unwrap();
        assert_eq!(
            (store.opening().unwrap(), audit::runs(&store).unwrap().len()),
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
    fn peeking_changes_nothing_whatever_the_folder_is_called() {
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
    fn only_its_owner_can_read_the_database() {
        let folder = tempfile::tempdir().unwrap();
        let store = DataFolder::open(folder.path()).unwrap();
        memory::save(&store, &Memory::default()).unwrap();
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
