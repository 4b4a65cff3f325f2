//! Cancelling an action, and dismissing one that was interrupted. Whoever could have taken it may do either.

use domain::WriteRight;
use domain::plans::{Closed, Run};

use super::actor::Actor;
use super::backend::Actions;
use super::refusal::Refusal;
use super::signature::Signature;
use crate::clock;

impl Actions {
    /// The action stops at its next step or wait, as far as it still can.
    pub async fn cancel(
        &self,
        run: &Run,
        signature: Signature,
        actor: &Actor,
    ) -> Result<(), Refusal> {
        require_a_say_in(run, actor, "Cancelling another token's action").await?;
        let reason = signature
            .reason
            .as_ref()
            .map(|reason| format!(" (“{reason}”)"))
            .unwrap_or_default();
        let (id, by) = (run.id.clone(), signature.of(actor) + &reason);
        let was_running = self
            .live()?
            .1
            .with(move |folder| folder.request_cancel(&id, &by))
            .await?;
        was_running.then_some(()).ok_or(Refusal::NotRunning)
    }

    pub async fn dismiss(
        &self,
        run: &Run,
        signature: Signature,
        actor: &Actor,
    ) -> Result<(), Refusal> {
        let (watcher, store) = self.live()?;
        require_a_say_in(run, actor, "Dismissing another token's action").await?;
        let (id, by) = (run.id.clone(), Some(signature.of(actor)));
        let closed = Closed {
            at: clock::now(),
            by,
            text: signature.reason.unwrap_or_default().into(),
        };
        let was_open = store
            .with(move |folder| folder.close_run(&id, &closed))
            .await?;
        was_open
            .then(|| watcher.publisher.announce_change())
            .ok_or(Refusal::NotOpen)
    }
}

async fn require_a_say_in(run: &Run, actor: &Actor, deed: &str) -> Result<(), Refusal> {
    if run.owner == actor.accessor {
        Ok(())
    } else {
        actor
            .require(&WriteRight::over(&run.plan.target), deed)
            .await
    }
}
