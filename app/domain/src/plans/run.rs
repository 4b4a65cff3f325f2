//! A plan and what became of it. Once applied, this is its entry in the audit log.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};
use utoipa::ToSchema;

use super::plan::Plan;
use crate::diagnosis::Remedy;
use crate::table::Identified;
use crate::text::Sentence;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: String,
    pub state: RunState,
    #[serde(flatten)]
    pub plan: Plan,
    pub actor: String,
    /// The accessor of the token that made it. Only that token may apply it.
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
    /// Why the operator took the action, if they said.
    #[serde(default)]
    pub reason: Option<String>,
    /// A call has gone out after which a cancel cannot hold the action back.
    #[serde(default)]
    pub committed: bool,
    #[serde(default)]
    pub cancelled_by: Option<String>,
    /// Of an interrupted one: why it needs no more attention.
    #[serde(default)]
    pub closed: Option<Closed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Closed {
    pub at: Timestamp,
    /// Who dismissed it. `None` when csiwatch saw that nothing was left to do.
    pub by: Option<String>,
    #[serde(flatten)]
    pub text: Sentence,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    IntoStaticStr,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RunState {
    Planned,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    /// csiwatch ended, or was told to stop watching, before the action was through.
    Interrupted,
    /// The cluster changed after planning, so nothing was sent.
    Refused,
}

impl RunState {
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Planned | Self::Running)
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
    #[serde(rename = "passed")]
    #[strum(to_string = "passed")]
    FailedButOptional,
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
    pub fn new(
        id: String,
        plan: Plan,
        actor: String,
        region: Option<String>,
        now: Timestamp,
    ) -> Self {
        let progress = vec![StepRun::default(); plan.steps.len()];
        let (
            owner,
            started_at,
            finished_at,
            outcome,
            next,
            reason,
            committed,
            cancelled_by,
            closed,
        ) = Default::default();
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
            reason,
            committed,
            cancelled_by,
            closed,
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

    /// What its last required wait saw, once every step is through. Then what went wrong after it, or else what the
    /// watches after the last call saw.
    pub fn success(&self) -> Sentence {
        let steps: Vec<_> = self
            .plan
            .steps
            .iter()
            .map(|step| &step.work)
            .zip(&self.progress)
            .collect();
        let required = steps
            .iter()
            .rfind(|(work, _)| !work.optional && work.goal.is_some());
        let mut telling: Vec<_> = steps
            .iter()
            .filter(|(_, it)| it.state == StepState::FailedButOptional)
            .collect();
        if telling.is_empty() {
            let watches = steps
                .rsplit(|(work, _)| work.call.is_some() || !work.optional)
                .next();
            telling.extend(
                watches
                    .into_iter()
                    .flatten()
                    .filter(|(_, it)| it.state == StepState::Done),
            );
        }
        Sentence::joined(
            required
                .into_iter()
                .chain(telling)
                .filter_map(|(_, progress)| progress.detail.clone()),
        )
    }

    /// Closes the entry of an action whose process is gone.
    pub fn interrupt(&mut self, now: Timestamp) {
        let done = self
            .progress
            .iter()
            .filter(|step| matches!(step.state, StepState::Done | StepState::FailedButOptional))
            .count();
        let outcome = say!(
            "csiwatch ended after {} of {} steps. A call without an answer may have reached Nomad.",
            done,
            self.progress.len()
        );
        self.finish(RunState::Interrupted, outcome, now);
    }
}

impl Identified for Run {
    type Id = String;

    fn id(&self) -> &String {
        &self.id
    }
}

#[cfg(test)]
mod tests {
    use super::StepState::*;
    use super::{Run, StepState};
    use crate::testing::*;

    /// A detach: the placeholder's two steps, the wait, the evaluation, and the job's start.
    fn detaching(states: [StepState; 5]) -> Run {
        let mut run = Run::new(
            "id".into(),
            Scene::usual().end("a2", 99).plan(&detach("db")),
            "us".into(),
            None,
            ago(0),
        );
        for (number, (step, state)) in run.progress.iter_mut().zip(states).enumerate() {
            (step.state, step.detail) = (state, Some(format!("saw {number}.").into()));
        }
        run
    }

    #[test]
    fn a_plan_lasts_five_minutes() {
        let run = detaching([StepState::Pending; 5]);
        assert_eq!(
            [
                run.has_expired(ago(-300)),
                run.has_expired(ago(-301)),
                run.state.is_over()
            ],
            [false, true, false]
        );
    }

    #[test]
    fn success_tells_of_the_last_wait_and_of_the_workload() {
        assert_eq!(detaching([Done; 5]).success().text(), "saw 2. saw 4.");
        assert_eq!(
            detaching([Done, Done, Done, FailedButOptional, Done])
                .success()
                .text(),
            "saw 2. saw 3."
        );
        assert_eq!(
            detaching([Done, Done, Done, Done, Skipped])
                .success()
                .text(),
            "saw 2."
        );
    }

    #[test]
    fn an_interruption_says_how_far_it_got() {
        let mut run = detaching([
            FailedButOptional,
            Done,
            StepState::Running,
            StepState::Pending,
            StepState::Pending,
        ]);
        run.interrupt(ago(0));
        let states: Vec<_> = run.progress.iter().map(|step| step.state).collect();
        assert_eq!(
            states,
            [FailedButOptional, Done, Interrupted, Skipped, Skipped]
        );
        assert!(run.state.is_over() && run.outcome.unwrap().text().contains("after 2 of 5 steps"));
    }
}
