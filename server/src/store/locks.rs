//! Locks between tasks and between processes. The kernel releases them when their holder dies, even by `kill -9`.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::error::Error;

pub(super) const GATE: &str = "gate";
const SERVER: &str = "server";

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

impl Lock {
    pub(super) fn try_take(folder: &Path, name: &str) -> Result<Option<Self>, Error> {
        let path = folder.join("locks").join(name);
        let file = File::options().create(true).append(true).open(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self {
                _file: file,
                disposable: (![GATE, SERVER].contains(&name)).then_some(path),
            })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Two would send each alert twice, and overwrite each other's mutes.
    pub(super) fn against_other_servers(folder: &Path, name: &str) -> Result<Self, Error> {
        let path = folder.join("locks").join(SERVER);
        let in_use = || Error::InUse(fs::read_to_string(&path).unwrap_or_default());
        let lock = Self::try_take(folder, SERVER)?.ok_or_else(in_use)?;
        // On a full disk the lock holds without the name.
        let _ = fs::write(path, name);
        Ok(lock)
    }
}
