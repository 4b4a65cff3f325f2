//! A plan and what became of it. Once applied, this is its entry in the audit log.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::Plan;
use crate::finding::Remedy;
use crate::list::{Comparison, Row};
use crate::{Health, Sentence};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: String,
    pub state: RunState,
    #[serde(flatten)]
    pub plan: Plan,
    pub actor: String,
    /// The accessor of the token that made it. Only that token may apply or cancel it.
    pub owner: Option<String>,
    pub region: Option<String>,
    pub planned_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// One for each of the plan's steps.
    pub progress: Vec<StepRun>,
    /// What happened, in a sentence.
    pub outcome: Option<Sentence>,
    /// What to do next.
    pub next: Vec<Remedy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RunState {
    Planned,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    /// csiwatch ended before the action did.
    Interrupted,
    /// The cluster changed after planning, so nothing was sent.
    Refused,
}

impl RunState {
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Planned | Self::Running)
    }

    pub fn health(self) -> Health {
        match self {
            Self::Succeeded => Health::Healthy,
            Self::Failed | Self::Interrupted => Health::Down,
            Self::Planned | Self::Running => Health::Unknown,
            Self::Cancelled | Self::Refused => Health::Stopped,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepRun {
    pub state: StepState,
    /// What it waits for, saw, or failed on.
    pub detail: Option<Sentence>,
    pub calls: Vec<Exchange>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum StepState {
    #[default]
    Pending,
    Running,
    Done,
    /// An optional step that did not work out.
    Passed,
    Failed,
    Skipped,
    Interrupted,
}

/// One call to Nomad. It is logged before it is sent, and again with its answer. Bodies sent are never logged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Exchange {
    pub at: Timestamp,
    pub call: String,
    pub status: Option<u16>,
    /// `None` when csiwatch ended before there was one.
    pub answer: Option<String>,
}

impl Run {
    pub fn new(id: String, plan: Plan, actor: String, region: Option<String>, now: Timestamp) -> Self {
        let progress = vec![StepRun::default(); plan.steps.len()];
        let (owner, started_at, finished_at, outcome, next) = Default::default();
        Self {
            state: RunState::Planned,
            planned_at: now,
            id,
            plan,
            actor,
            owner,
            region,
            progress,
            started_at,
            finished_at,
            outcome,
            next,
        }
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        now.duration_since(self.planned_at) > SignedDuration::from_mins(5)
    }

    pub fn finish(&mut self, state: RunState, outcome: Sentence, now: Timestamp) {
        for step in &mut self.progress {
            step.state = match step.state {
                StepState::Pending => StepState::Skipped,
                StepState::Running => StepState::Interrupted,
                settled => settled,
            };
        }
        (self.state, self.outcome, self.finished_at) = (state, Some(outcome), Some(now));
    }

    /// What its last waits saw, once every step is through. One that ran out comes before any that went well.
    pub fn success(&self) -> Sentence {
        let waits = self.plan.steps.iter().zip(&self.progress).filter(|(step, _)| step.work.goal.is_some());
        let (optional, required): (Vec<_>, Vec<_>) = waits.partition(|(step, _)| step.work.optional);
        let telling = optional.iter().find(|(_, progress)| progress.state == StepState::Passed).or(optional.last());
        let seen = required.last().into_iter().chain(telling).filter_map(|(_, progress)| progress.detail.clone());
        seen.reduce(|so_far, more| so_far.then(" ").then(more)).unwrap_or_default()
    }

    /// Closes the entry of an action whose process is gone.
    pub fn interrupt(&mut self, now: Timestamp) {
        let done =
            self.progress.iter().filter(|step| matches!(step.state, StepState::Done | StepState::Passed)).count();
        let outcome = say!(
            "csiwatch ended after {} of {} steps. A call without an answer may have reached Nomad.",
            done,
            self.progress.len()
        );
        self.finish(RunState::Interrupted, outcome, now);
        self.next = vec![Remedy::action(
            "Continue: a new plan starts from what Nomad has now.",
            self.plan.action,
            &self.plan.target,
        )];
    }
}

impl Row for Run {
    type Id = str;

    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("newest", |a, b| b.started_at.cmp(&a.started_at)),
        ("action", |a, b| a.plan.action.verb().cmp(b.plan.action.verb())),
        ("id", |a, b| a.id.cmp(&b.id)),
        ("health", |a, b| a.state.health().cmp(&b.state.health())),
    ];

    fn id(&self) -> &str {
        &self.id
    }

    fn health(&self) -> Health {
        self.state.health()
    }

    fn namespace(&self) -> Option<&str> {
        self.plan.target.namespace.as_deref()
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        [&*self.id, &self.plan.target.id, &self.plan.target.name, &self.actor, self.plan.action.verb()]
            .into_iter()
            .chain(self.plan.affected.iter().chain(&self.outcome).map(Sentence::text))
    }
}
