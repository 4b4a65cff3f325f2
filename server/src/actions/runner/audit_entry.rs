//! A running action's entry in the audit log. Open pages follow it, and a cancel arrives through
//! it.

use std::sync::Arc;

use domain::Sentence;
use domain::plans::{Run, StepState};
use tokio::time::Instant;

use super::cancel::OnCancel;
use super::step_error::StepError;
use crate::store::{self, DataFolder, Store};
use crate::watch::Publisher;

pub struct AuditEntry {
    pub(super) run: Run,
    pub(super) store: Store,
    pub(super) publisher: Arc<Publisher>,
    pub(super) on_cancel: OnCancel,
    cancelled_at: Option<Instant>,
}

impl AuditEntry {
    pub fn new(run: Run, store: Store, publisher: Arc<Publisher>) -> Self {
        Self {
            run,
            store,
            publisher,
            on_cancel: OnCancel::default(),
            cancelled_at: None,
        }
    }

    /// Writes the entry as it is now, and tells open pages.
    pub async fn record(&self) -> Result<(), store::Error> {
        let run = self.run.clone();
        self.store
            .with(move |folder| store::audit::record(folder, &run))
            .await?;
        self.publisher.announce_change();
        Ok(())
    }

    /// Writes to csiwatch's records of volume snapshots, and has the next report show that.
    pub async fn change_snapshot_records(
        &self,
        change: impl FnOnce(&DataFolder) -> Result<(), store::Error> + Send + 'static,
    ) -> Result<(), store::Error> {
        let publisher = self.publisher.clone();
        self.store
            .with(move |folder| change(folder).and_then(|()| publisher.load_snapshots(folder)))
            .await
    }

    /// Sets the state of the step at `index`, and records the entry if that is a change.
    pub(super) async fn set_step(
        &mut self,
        index: usize,
        state: StepState,
        detail: Option<Sentence>,
    ) -> Result<(), store::Error> {
        let step = &mut self.run.progress[index];
        if (step.state, &step.detail) == (state, &detail) {
            return Ok(());
        }
        step.state = state;
        step.detail = detail;
        self.record().await
    }

    /// Looks in the audit log for a request to cancel, which another process may have put there.
    pub(super) async fn poll_cancel(&mut self) -> Result<(), store::Error> {
        if self.cancelled_at.is_some() {
            return Ok(());
        }
        let id = self.run.id.clone();
        self.run.cancelled_by = self
            .store
            .with(move |folder| store::audit::cancelled_by(folder, &id))
            .await?;
        if self.run.cancelled_by.is_some() {
            self.cancelled_at = Some(Instant::now());
            self.record().await?;
        }
        Ok(())
    }

    /// Fails once the action has been cancelled, and the current step has had the time that
    /// [`OnCancel`] gives it.
    pub(super) async fn check_cancel(&mut self) -> Result<(), StepError> {
        self.poll_cancel().await?;
        match self.cancelled_at {
            Some(at) if at.elapsed() >= self.on_cancel.delay(self.run.committed) => {
                Err(StepError::Cancelled)
            }
            _ => Ok(()),
        }
    }
}
