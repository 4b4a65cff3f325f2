//! The data folder, for async code. Its work runs on the blocking pool, so a slow disk holds up
//! nothing else.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::error::Error;
use super::folder::DataFolder;
use super::locks::{GATE, Lock};

#[derive(Clone)]
pub struct Store(Arc<DataFolder>);

impl Store {
    /// `open` is [`DataFolder::open`] or another of its constructors.
    pub async fn open(
        path: &Path,
        open: impl FnOnce(&Path) -> Result<DataFolder, Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let path = path.to_owned();
        blocking(move || open(&path))
            .await
            .map(|folder| Self(folder.into()))
    }

    /// Runs `work` on the blocking pool.
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&DataFolder) -> T + Send + 'static,
    ) -> T {
        let folder = self.0.clone();
        blocking(move || work(&folder)).await
    }

    /// Gives direct access to the folder, for a thread that may block.
    pub fn into_folder(self) -> Arc<DataFolder> {
        self.0
    }

    pub fn is_foreign(&self) -> bool {
        self.0.is_foreign()
    }

    pub fn is_ready(&self) -> bool {
        self.0.is_ready()
    }

    pub fn trouble(&self) -> Option<String> {
        self.0.trouble()
    }

    /// Waits for the lock that an action holds from its guard's read until its write. Without the
    /// lock, two actions that are each safe alone could both pass, such as stopping each of a
    /// plugin's two jobs.
    pub async fn gate(&self) -> Result<Lock, Error> {
        loop {
            if let Some(lock) = self.with(|folder| folder.try_lock(GATE)).await? {
                return Ok(lock);
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, result) = tokio::sync::oneshot::channel();
    run_boxed(Box::new(move || {
        let _ = sender.send(work());
    }))
    .await;
    result.await.expect("the work has ended without a panic")
}

/// Takes a boxed closure, so that tokio's task code is compiled once and not for each caller.
async fn run_boxed(work: Box<dyn FnOnce() + Send>) {
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| error.try_into_panic())
    {
        Ok(()) => {}
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The process is ending, and this task with it.
        Err(Err(_)) => std::future::pending().await,
    }
}
