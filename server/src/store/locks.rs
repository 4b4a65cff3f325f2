//! Locks between tasks and between processes. The kernel releases them when their holder dies, even by `kill -9`.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::Duration;

use super::{Error, Store};

const GATE: &str = "gate";

pub struct Lock {
    _file: File,
    /// Removed on release.
    disposable: Option<PathBuf>,
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.disposable.as_ref().map(fs::remove_file);
    }
}

impl Store {
    /// A run holds the lock of its ID for as long as it lives.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>, Error> {
        let path = self.folder.join("locks").join(name);
        let file = File::options().create(true).append(true).open(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: file, disposable: (name != GATE).then_some(path) })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Held from a guard's read to its write. Without it, two actions that are each safe could both pass,
    /// such as stopping either of a plugin's two jobs.
    pub async fn gate(&self) -> Result<Lock, Error> {
        loop {
            if let Some(lock) = self.try_lock(GATE)? {
                return Ok(lock);
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }
}
