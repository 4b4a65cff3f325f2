//! Checks a confirmation, plans again on a fresh read, and starts a runner if nothing of substance has changed.

use std::sync::Arc;

use domain::finding::Remedy;
use domain::plans::{self, Intent, Run, RunState};
use jiff::Timestamp;

use super::runner::{Runner, Writer};
use super::{Actions, Actor, Refusal, Unsaved};

#[derive(Default)]
pub struct Confirmation {
    pub typed: String,
    pub acknowledged: Vec<String>,
    pub unsaved: Unsaved,
}

impl Actions {
    /// Why an allowed plan cannot be applied now, if it cannot.
    pub fn obstacle(&self, run: &Run) -> Option<Refusal> {
        self.live().err().or(run.has_expired(Timestamp::now()).then_some(Refusal::Expired))
    }

    /// Returns once the action has started. It goes on in a task of its own, whatever becomes of the caller.
    pub async fn apply(self: &Arc<Self>, id: &str, confirmation: Confirmation, actor: &Actor) -> Result<Run, Refusal> {
        let (intent, run) = self.take(id, &confirmation, actor)?;
        let writer = Writer {
            nomad: actor.nomad.clone().unwrap_or(self.live()?.0.nomad.clone()),
            unsaved: confirmation.unsaved,
        };
        let actions = self.clone();
        let started = tokio::spawn(async move {
            let id = run.id.clone();
            let started = actions.start(intent, run, writer).await;
            let mut planned = actions.planned.lock().unwrap();
            match &started {
                Ok(_) | Err(Refusal::Changed(_)) => drop(planned.remove(&id)),
                // Nothing was sent or logged, so it may be tried again.
                Err(_) => planned.get_mut(&id).into_iter().for_each(|(_, run)| run.state = RunState::Planned),
            }
            started
        });
        started.await.expect("starting an action does not panic")
    }

    /// Claims a plan for one caller, which is what makes a double click run it once.
    fn take(&self, id: &str, confirmation: &Confirmation, actor: &Actor) -> Result<(Intent, Run), Refusal> {
        let (_, store) = self.live()?;
        let mut planned = self.planned.lock().unwrap();
        let Some((intent, run)) = planned.get_mut(id) else {
            return Err(if store.run(id)?.is_some() { Refusal::Used } else { Refusal::NoSuchPlan });
        };
        if run.owner != actor.accessor {
            return Err(Refusal::NotYours);
        } else if run.state != RunState::Planned {
            return Err(Refusal::Used);
        } else if let Some(blocker) = run.plan.blockers.first() {
            return Err(Refusal::Blocked(blocker.text.clone()));
        } else if let Some(obstacle) = self.obstacle(run) {
            return Err(obstacle);
        }
        run.plan.check_confirmation(&confirmation.typed, &confirmation.acknowledged)?;
        run.state = RunState::Running;
        Ok((intent.clone(), run.clone()))
    }

    async fn start(&self, mut intent: Intent, mut run: Run, writer: Writer) -> Result<Run, Refusal> {
        let (watcher, store) = self.live()?;
        let gate = store.gate().await?;
        store.close_interrupted()?;
        if let Some(other) =
            store.unfinished_runs()?.iter().find(|it| it.plan.target == intent.target && !it.state.is_over())
        {
            return Err(Refusal::Busy(other.plan.action));
        }
        if intent.saved.is_some() {
            intent.saved = store.saved_volume(&intent.target.key())?;
        }
        let report = watcher.read_afresh().await?;
        let fresh = plans::plan(&report, &intent);
        run.started_at = Some(Timestamp::now());
        if let Some(difference) = run.plan.difference(&fresh) {
            let refusal = Refusal::Changed(difference);
            run.finish(RunState::Refused, refusal.sentence(), Timestamp::now());
            run.next = vec![Remedy::action("Look at a new plan.", intent.action, &intent.target)];
            store.record(&run)?;
            watcher.publisher.nudge();
            return Err(refusal);
        }
        run.plan = fresh;
        let alive = store.try_lock(&run.id)?.ok_or(Refusal::Used)?;
        store.record(&run)?;
        tracing::info!("{} {} by {}: started as {}", intent.action, intent.target.path(), run.actor, run.id);
        tokio::spawn(Runner::new(watcher.clone(), store.clone(), run.clone(), writer, report, gate).run(alive));
        Ok(run)
    }

    /// The action stops at its next step or wait, and retreats to a safe state.
    pub fn cancel(&self, run: &Run, actor: &Actor) -> Result<(), Refusal> {
        if run.owner != actor.accessor {
            return Err(Refusal::NotYours);
        }
        if self.live()?.1.request_cancel(&run.id)? { Ok(()) } else { Err(Refusal::NotRunning) }
    }
}
