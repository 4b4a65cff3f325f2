//! Locks between tasks and between processes. The kernel releases them when their holder dies, even
//! by `kill -9`.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::error::Error;

pub(super) const GATE: &str = "gate";
const SERVER: &str = "server";

pub struct Lock {
    _file: File,
    /// Each run has a lock file of its own, which is removed when the lock is released.
    file_to_remove: Option<PathBuf>,
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some(path) = &self.file_to_remove {
            let _ = fs::remove_file(path);
        }
    }
}

impl Lock {
    /// Returns `None` while someone else holds the lock.
    pub(super) fn try_take(folder: &Path, name: &str) -> Result<Option<Self>, Error> {
        let path = folder.join("locks").join(name);
        // Reading is enough to lock a file, so one that root made under `sudo` stays usable.
        let file = File::open(&path)
            .or_else(|_| File::options().create(true).append(true).open(&path))
            .map_err(|error| Error::Lock(path.clone(), error))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        let file_to_remove = match name {
            GATE | SERVER => None,
            _ => Some(path),
        };
        Ok(Some(Self {
            _file: file,
            file_to_remove,
        }))
    }

    pub(super) fn is_held_by_a_server(folder: &Path) -> Result<bool, Error> {
        Ok(Self::try_take(folder, SERVER)?.is_none())
    }

    /// Keeps a second server out of the folder. Two servers would send each alert twice, and
    /// overwrite each other's mutes.
    pub(super) fn against_other_servers(folder: &Path, name: &str) -> Result<Self, Error> {
        let path = folder.join("locks").join(SERVER);
        let in_use = || Error::InUse(fs::read_to_string(&path).unwrap_or_default());
        let lock = Self::try_take(folder, SERVER)?.ok_or_else(in_use)?;
        // On a full disk the name cannot be written, and the lock holds without it.
        let _ = fs::write(path, name);
        Ok(lock)
    }
}
