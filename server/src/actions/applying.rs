//! Checks a confirmation, plans again on a fresh read, and starts a runner if nothing of substance has changed.

use std::sync::Arc;

use domain::diagnosis::Remedy;
use domain::plans::{Intent, Run, RunState};
use domain::{HasPage, WriteRight};

use super::actor::Actor;
use super::backend::Actions;
use super::refusal::Refusal;
use super::runner::{Journal, LiveCluster, Runner};
use super::secrets::RestoreSecrets;
use super::signature::Signature;
use crate::clock;
use crate::store::DataFolder;

#[derive(Default)]
pub struct Confirmation {
    pub typed: String,
    pub acknowledged: Vec<String>,
    pub restore: RestoreSecrets,
    pub signature: Signature,
}

impl Actions {
    /// Why an allowed plan cannot be applied now, if it cannot.
    pub fn obstacle(&self, run: &Run) -> Option<Refusal> {
        self.live()
            .err()
            .or(run.has_expired(clock::now()).then_some(Refusal::Expired))
    }

    /// Returns once the action has started. It goes on in a task of its own, whatever becomes of the caller.
    pub async fn apply(
        self: &Arc<Self>,
        id: &str,
        confirmation: Confirmation,
        actor: &Actor,
    ) -> Result<Run, Refusal> {
        let (intent, run) = match self.take(id, &confirmation, actor) {
            Err(Refusal::NoSuchPlan) if self.is_logged(id).await? => return Err(Refusal::Used),
            taken => taken?,
        };
        let (actions, actor) = (self.clone(), actor.clone());
        let started = tokio::spawn(async move {
            let id = run.id.clone();
            let started = actions
                .start(intent, run, confirmation.restore, &actor)
                .await;
            let mut planned = actions.planned.lock().unwrap();
            match &started {
                Ok(_) | Err(Refusal::Changed(_)) => drop(planned.remove(&id)),
                // Nothing was sent or logged, so it may be tried again.
                Err(_) => planned
                    .get_mut(&id)
                    .into_iter()
                    .for_each(|(_, run)| run.state = RunState::Planned),
            }
            started
        });
        started.await.expect("starting an action does not panic")
    }

    async fn is_logged(&self, id: &str) -> Result<bool, Refusal> {
        let id = id.to_owned();
        Ok(self
            .live()?
            .1
            .with(move |folder| folder.run(&id))
            .await?
            .is_some())
    }

    /// Claims a plan for one caller, which is what makes a double click run it once.
    fn take(
        &self,
        id: &str,
        confirmation: &Confirmation,
        actor: &Actor,
    ) -> Result<(Intent, Run), Refusal> {
        self.live()?;
        let mut planned = self.planned.lock().unwrap();
        let (intent, run) = planned.get_mut(id).ok_or(Refusal::NoSuchPlan)?;
        if run.owner != actor.accessor {
            return Err(Refusal::NotYours);
        } else if run.state != RunState::Planned {
            return Err(Refusal::Used);
        } else if let Some(blocker) = run.plan.blockers.first() {
            return Err(Refusal::Blocked(blocker.text.clone()));
        } else if let Some(obstacle) = self.obstacle(run) {
            return Err(obstacle);
        }
        run.plan
            .check_confirmation(&confirmation.typed, &confirmation.acknowledged)?;
        run.state = RunState::Running;
        let signature = &confirmation.signature;
        Ok((
            intent.clone(),
            Run {
                actor: signature.of(actor),
                reason: signature.reason.clone(),
                ..run.clone()
            },
        ))
    }

    async fn start(
        &self,
        mut intent: Intent,
        mut run: Run,
        restore: RestoreSecrets,
        actor: &Actor,
    ) -> Result<Run, Refusal> {
        let (watcher, store) = self.live()?;
        // A vouching silences an alert for everyone and is no call that Nomad could refuse, so reading is not enough.
        for namespace in &run.plan.vouches_in {
            // Of a volume that only a probe has seen, the namespace may be unknown.
            let namespace = if namespace.is_empty() {
                "default".into()
            } else {
                namespace.clone()
            };
            actor
                .require(
                    &WriteRight::Volumes(namespace),
                    "Vouching that a holder has stopped",
                )
                .await?;
        }
        let gate = store.gate().await?;
        let (action, target) = (run.plan.action, run.plan.target.clone());
        store.with(DataFolder::mark_interrupted).await?;
        let unfinished = store.with(DataFolder::unfinished_runs).await?;
        if let Some(other) = unfinished
            .iter()
            .find(|it| it.plan.target == target && !it.state.is_over())
        {
            return Err(Refusal::Busy(other.plan.action));
        }
        self.read_saved_spec(&mut intent).await?;
        let report = watcher.read_afresh().await?;
        let fresh = self.spelt_plan(&report, &intent, &actor.access);
        run.started_at = Some(clock::now());
        if let Some(difference) = run.plan.difference(&fresh) {
            let refusal = Refusal::Changed(difference);
            run.finish(RunState::Refused, refusal.sentence(), clock::now());
            run.next = vec![Remedy::action("Look at a new plan.", action, &target)];
            Journal::new(run, store.clone(), watcher.publisher.clone())
                .record()
                .await?;
            return Err(refusal);
        }
        run.plan = fresh;
        // An action without calls is all in the vouching below.
        run.committed = run.plan.steps.iter().all(|step| step.call.is_none());
        let (id, vouched) = (run.id.clone(), run.plan.vouches_for.clone());
        let alive = store
            .with(move |folder| folder.try_lock(&id))
            .await?
            .ok_or(Refusal::Used)?;
        let journal = Journal::new(run.clone(), store.clone(), watcher.publisher.clone());
        journal.record().await?;
        if !vouched.is_empty() {
            store
                .with(move |folder| folder.vouch(&vouched, clock::now()))
                .await?;
        }
        tracing::info!(
            "{action} {} by {}: started as {}",
            target.path(),
            run.actor,
            run.id
        );
        let writer = actor.nomad.clone().unwrap_or_else(|| watcher.nomad.clone());
        let cluster = LiveCluster {
            watcher: watcher.clone(),
            writer,
        };
        tokio::spawn(Runner::new(cluster, journal, restore, report, gate).run(alive));
        Ok(run)
    }
}
