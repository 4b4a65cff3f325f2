//! The plans that were made and are not in the audit log yet. They live only in memory.

use std::collections::HashMap;
use std::sync::Mutex;

use domain::plans::{Intent, Run, RunState};
use jiff::SignedDuration;

use super::actor::Actor;
use super::confirmation::Confirmation;
use super::refusal::Refusal;
use crate::clock;

/// An expired plan is kept for a while, so that its page can say that it has expired.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(1);
const MOST_PLANS: usize = 1_000;

#[derive(Default)]
pub struct PendingPlans(Mutex<HashMap<String, (Intent, Run)>>);

impl PendingPlans {
    pub fn insert(&self, intent: Intent, run: Run) {
        let now = run.planned_at;
        let mut plans = self.0.lock().unwrap();
        plans.retain(|_, (_, kept)| now.duration_since(kept.planned_at) < KEPT_FOR);
        if plans.len() >= MOST_PLANS
            && let Some((_, oldest)) = plans.values().min_by_key(|(_, kept)| kept.planned_at)
        {
            let id = oldest.id.clone();
            plans.remove(&id);
        }
        plans.insert(run.id.clone(), (intent, run));
    }

    pub fn get(&self, id: &str) -> Option<Run> {
        let plans = self.0.lock().unwrap();
        plans.get(id).map(|(_, run)| run.clone())
    }

    /// Checks the confirmation and gives the plan to one caller, so that a double click runs it
    /// once. `None` if there is no such plan.
    pub fn claim(
        &self,
        id: &str,
        confirmation: &Confirmation,
        actor: &Actor,
    ) -> Result<Option<(Intent, Run)>, Refusal> {
        let mut plans = self.0.lock().unwrap();
        let Some((intent, run)) = plans.get_mut(id) else {
            return Ok(None);
        };
        if run.owner != actor.accessor {
            return Err(Refusal::NotYours);
        }
        if run.state != RunState::Planned {
            return Err(Refusal::Used);
        }
        if let Some(blocker) = run.plan.blockers.first() {
            return Err(Refusal::Blocked(blocker.text.clone()));
        }
        if run.has_expired(clock::now()) {
            return Err(Refusal::Expired);
        }
        let mut signed = run.clone();
        confirmation.secrets.settle(&mut signed.plan);
        signed
            .plan
            .check_mount_flags(&confirmation.secrets.exposed_mount_flags())?;
        signed
            .plan
            .check_confirmation(&confirmation.typed, &confirmation.acknowledged)?;

        run.state = RunState::Running;
        signed.state = RunState::Running;
        signed.actor = confirmation.signature.with_actor(actor);
        signed.reason = confirmation.signature.reason.clone();
        Ok(Some((intent.clone(), signed)))
    }

    /// Undoes [`Self::claim`].
    pub fn release(&self, id: &str) {
        if let Some((_, run)) = self.0.lock().unwrap().get_mut(id) {
            run.state = RunState::Planned;
        }
    }

    pub fn remove(&self, id: &str) {
        self.0.lock().unwrap().remove(id);
    }
}
