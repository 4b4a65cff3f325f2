//! Keeps the data folder and the running server in step.

use std::sync::Arc;

use domain::Memory;

use super::Publisher;
use crate::store::{Error, Store};

pub struct Keeper {
    store: Arc<Store>,
    publisher: Arc<Publisher>,
    saved: Memory,
    foreign_writes: i64,
    failing: bool,
}

impl Keeper {
    pub fn new(store: Arc<Store>, publisher: Arc<Publisher>) -> Self {
        Self { saved: publisher.memory(), foreign_writes: 0, failing: false, store, publisher }
    }

    /// A full disk is logged once, and does not stop the dashboard.
    pub fn keep(&mut self) {
        let result = self.try_to_keep();
        if let Some(error) = result.as_ref().err().filter(|_| !self.failing && !self.store.is_foreign()) {
            tracing::error!(
                "The data folder cannot be written, so actions are refused and a restart would forget what is new: {error}"
            );
        }
        self.failing = result.is_err();
    }

    fn try_to_keep(&mut self) -> Result<(), Error> {
        // `csiwatch fix` shares the audit log, and open pages should follow its actions too.
        let foreign_writes = self.store.foreign_writes()?;
        if self.store.close_interrupted()?
            | (std::mem::replace(&mut self.foreign_writes, foreign_writes) != foreign_writes)
        {
            self.publisher.nudge();
        }
        let memory = self.publisher.memory();
        if memory != self.saved {
            self.store.save_memory(&memory)?;
            self.saved = memory;
        }
        Ok(())
    }
}
