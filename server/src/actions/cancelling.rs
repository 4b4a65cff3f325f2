//! Cancelling an action, and dismissing one that was interrupted. Whoever could have taken the
//! action may do either.

use domain::WriteRight;
use domain::plans::{Closed, Run};

use super::actor::Actor;
use super::backend::{Backend, Live};
use super::refusal::Refusal;
use super::signature::Signature;
use crate::clock;
use crate::store;

/// The request goes into the audit log, where the runner looks for it. The runner may be in another
/// process.
pub async fn cancel(
    backend: &Backend,
    run: &Run,
    signature: Signature,
    actor: &Actor,
) -> Result<(), Refusal> {
    require_owner_or_writer(run, actor, "Cancelling another token's action").await?;
    let mut by = signature.with_actor(actor);
    if let Some(reason) = &signature.reason {
        by += &format!(" (“{reason}”)");
    }
    let store = backend.for_actions()?.store;
    let id = run.id.clone();
    let was_running = store
        .with(move |folder| store::audit::request_cancel(folder, &id, &by))
        .await?;
    if !was_running {
        return Err(Refusal::NotRunning);
    }
    Ok(())
}

pub async fn dismiss(
    backend: &Backend,
    run: &Run,
    signature: Signature,
    actor: &Actor,
) -> Result<(), Refusal> {
    let Live { watcher, store } = backend.for_actions()?;
    require_owner_or_writer(run, actor, "Dismissing another token's action").await?;
    let closed = Closed {
        at: clock::now(),
        by: Some(signature.with_actor(actor)),
        text: signature.reason.unwrap_or_default().into(),
    };
    let id = run.id.clone();
    let was_open = store
        .with(move |folder| store::audit::close_run(folder, &id, &closed))
        .await?;
    if !was_open {
        return Err(Refusal::NotOpen);
    }
    watcher.publisher.announce_change();
    Ok(())
}

async fn require_owner_or_writer(run: &Run, actor: &Actor, what: &str) -> Result<(), Refusal> {
    if run.owner == actor.accessor {
        return Ok(());
    }
    actor
        .require(
            &WriteRight::to_take(run.plan.action, &run.plan.target),
            what,
        )
        .await
}
