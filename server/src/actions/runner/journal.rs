//! A running action's entry in the audit log. Open pages follow it, and a cancel arrives through it.

use std::sync::Arc;

use domain::Sentence;
use domain::plans::{Run, StepState};
use tokio::time::Instant;

use super::cancel::OnCancel;
use super::halt::Halt;
use crate::store::{self, Store};
use crate::watch::Publisher;

pub struct Journal {
    pub(super) run: Run,
    pub(super) store: Store,
    pub(super) publisher: Arc<Publisher>,
    pub(super) on_cancel: OnCancel,
    cancelled_at: Option<Instant>,
}

impl Journal {
    pub fn new(run: Run, store: Store, publisher: Arc<Publisher>) -> Self {
        Self {
            run,
            store,
            publisher,
            on_cancel: OnCancel::default(),
            cancelled_at: None,
        }
    }

    pub async fn record(&self) -> Result<(), store::Error> {
        let run = self.run.clone();
        self.store
            .with(move |folder| folder.record(&run))
            .await
            .inspect(|()| self.publisher.announce_change())
    }

    pub(super) async fn note(
        &mut self,
        number: usize,
        state: StepState,
        detail: Option<Sentence>,
    ) -> Result<(), store::Error> {
        let step = &mut self.run.progress[number];
        if (step.state, &step.detail) == (state, &detail) {
            return Ok(());
        }
        (step.state, step.detail) = (state, detail);
        self.record().await
    }

    pub(super) async fn hear_cancel(&mut self) -> Result<(), store::Error> {
        if self.cancelled_at.is_none() {
            let id = self.run.id.clone();
            self.run.cancelled_by = self
                .store
                .with(move |folder| folder.cancelled_by(&id))
                .await?;
            if self.run.cancelled_by.is_some() {
                self.cancelled_at = Some(Instant::now());
                self.record().await?;
            }
        }
        Ok(())
    }

    pub(super) async fn check_cancel(&mut self) -> Result<(), Halt> {
        self.hear_cancel().await?;
        let is_due = self
            .cancelled_at
            .is_some_and(|at| at.elapsed() >= self.on_cancel.patience(self.run.committed));
        if is_due { Err(Halt::Cancelled) } else { Ok(()) }
    }
}
