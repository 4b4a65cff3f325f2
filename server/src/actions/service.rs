//! [`Actions`], through which the HTTP handlers and `csiwatch fix` make every change.

use std::sync::Arc;

use domain::alerts::{Incident, IncidentNote};
use domain::plans::{Intent, Run};
use domain::{Ref, View};
use jiff::{SignedDuration, Timestamp};

use super::actor::Actor;
use super::backend::Backend;
use super::confirmation::Confirmation;
use super::pending::PendingPlans;
use super::refusal::Refusal;
use super::signature::Signature;
use super::{applying, cancelling, mutes, notes, planning};
use crate::clock;
use crate::store;

pub struct Actions {
    backend: Backend,
    pending: PendingPlans,
}

impl Actions {
    pub fn new(backend: Backend) -> Arc<Self> {
        Arc::new(Self {
            backend,
            pending: PendingPlans::default(),
        })
    }

    /// Why no plan can be made, or `None` if one can.
    pub fn why_off(&self) -> Option<String> {
        let refusal = self.backend.allow_planning().err()?;
        Some(refusal.to_string())
    }

    /// Why no finding can be muted, or `None` if one can.
    pub fn why_no_mutes(&self) -> Option<String> {
        let refusal = self.backend.for_mutes().err()?;
        Some(refusal.to_string())
    }

    /// Makes a plan from a fresh read, and keeps it until it is applied or forgotten.
    pub async fn plan(&self, mut intent: Intent, actor: &Actor) -> Result<Run, Refusal> {
        let run = planning::first_plan(&self.backend, &mut intent, actor).await?;
        self.pending.insert(intent, run.clone());
        Ok(run)
    }

    /// A plan that is not in the audit log yet.
    pub fn pending(&self, id: &str) -> Option<Run> {
        self.pending.get(id)
    }

    /// Why a plan without blockers cannot be applied now, or `None` if it can.
    pub fn obstacle(&self, run: &Run) -> Option<Refusal> {
        if let Err(off) = self.backend.for_actions() {
            return Some(off);
        }
        if run.has_expired(clock::now()) {
            return Some(Refusal::Expired);
        }
        None
    }

    /// Returns once the action has started. The action goes on in a task of its own, whatever
    /// becomes of the caller.
    pub async fn apply(
        self: &Arc<Self>,
        id: &str,
        confirmation: Confirmation,
        actor: &Actor,
    ) -> Result<Run, Refusal> {
        let store = self.backend.for_actions()?.store;
        let Some((intent, run)) = self.pending.claim(id, &confirmation, actor)? else {
            let id = id.to_owned();
            return match store
                .with(move |folder| store::audit::run(folder, &id))
                .await?
            {
                Some(_) => Err(Refusal::Used),
                None => Err(Refusal::NoSuchPlan),
            };
        };
        let (actions, actor) = (self.clone(), actor.clone());
        let starting = tokio::spawn(async move {
            let id = run.id.clone();
            let started =
                applying::start(&actions.backend, intent, run, confirmation.secrets, &actor).await;
            match &started {
                // The audit log has the run now.
                Ok(_) | Err(Refusal::Changed(_)) => actions.pending.remove(&id),
                // Nothing was sent or logged, so the operator may try again.
                Err(_) => actions.pending.release(&id),
            }
            started
        });
        starting.await.expect("starting an action does not panic")
    }

    /// Has a running action stop at its next step or wait, as far as it still can.
    pub async fn cancel(
        &self,
        run: &Run,
        signature: Signature,
        actor: &Actor,
    ) -> Result<(), Refusal> {
        cancelling::cancel(&self.backend, run, signature, actor).await
    }

    /// Closes an interrupted action, and leaves the cluster as it is.
    pub async fn dismiss(
        &self,
        run: &Run,
        signature: Signature,
        actor: &Actor,
    ) -> Result<(), Refusal> {
        cancelling::dismiss(&self.backend, run, signature, actor).await
    }

    /// `view` is what the actor may see, and `id` is the finding's.
    pub async fn mute(
        &self,
        view: &View,
        id: &str,
        signature: Signature,
        duration: SignedDuration,
        actor: &Actor,
    ) -> Result<Run, Refusal> {
        mutes::mute(&self.backend, view, id, signature, duration, actor).await
    }

    /// Sets a mute in advance. `period` is its start and its end.
    pub async fn plan_work(
        &self,
        view: &View,
        subject: Ref,
        period: (Timestamp, Timestamp),
        signature: Signature,
        actor: &Actor,
    ) -> Result<Run, Refusal> {
        mutes::plan_work(&self.backend, view, subject, period, signature, actor).await
    }

    /// `id` is that of maintenance, or of a finding, which may have cleared since it was muted.
    pub async fn unmute(&self, view: &View, id: &str, actor: &Actor) -> Result<Run, Refusal> {
        mutes::unmute(&self.backend, view, id, actor).await
    }

    /// Checks that the actor may send a test message. That pages someone, so it takes the same
    /// rights as a mute.
    pub async fn admit_test(&self, actor: &Actor) -> Result<(), Refusal> {
        self.backend.for_mutes()?;
        let right = domain::WriteRight::Volumes("default".into());
        actor.require(&right, "A test message").await
    }

    /// `incident` is the incident as the actor sees it.
    pub async fn add_note(
        &self,
        incident: &Incident,
        text: &str,
        signature: Signature,
        actor: &Actor,
    ) -> Result<IncidentNote, Refusal> {
        notes::add(&self.backend, incident, text, signature, actor).await
    }
}
