//! A run is a plan and what became of it. Once the plan is applied, the run is its entry in the
//! audit log.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};
use utoipa::ToSchema;

use crate::access::Access;
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::memory::{EndedMute, Maintenance, Mute};
use crate::names::Ref;
use crate::plans::placeholder;
use crate::plans::plan::Plan;
use crate::report::Report;
use crate::table::Identified;
use crate::text::{Sentence, exact};

const PLAN_LIFETIME: SignedDuration = SignedDuration::from_mins(5);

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
    /// Why an interrupted action needs no more attention.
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
    /// What the step waits for, saw, or failed on.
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

/// One call to Nomad. It is logged before it is sent, and again with its answer. Bodies sent are
/// never logged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Exchange {
    pub at: Timestamp,
    pub call: String,
    pub status: Option<u16>,
    /// `None` when csiwatch ended before Nomad answered.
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
        Self {
            id,
            state: RunState::Planned,
            plan,
            actor,
            owner: None,
            region,
            planned_at: now,
            started_at: None,
            finished_at: None,
            progress,
            outcome: None,
            next: Vec::new(),
            reason: None,
            committed: false,
            cancelled_by: None,
            closed: None,
        }
    }

    /// The audit log's entry for the start of a mute. A mute sends nothing to Nomad, so it has no
    /// steps.
    pub fn of_mute(id: String, mute: &Mute, now: Timestamp) -> Self {
        let outcome = say!(
            "{} on {} is muted until {}: {}",
            mute.code.to_string(),
            &mute.subject,
            format!("{:.0}", mute.muted.until),
            &mute.muted.reason
        );
        let actor = mute.muted.by.clone();
        Self::without_steps(id, Action::MuteFinding, &mute.subject, actor, outcome, now)
    }

    /// The entry for a mute that a person has ended.
    pub fn of_unmute(id: String, mute: &Mute, actor: String, now: Timestamp) -> Self {
        let Mute { code, subject, .. } = mute;
        let outcome = say!("{} on {} is no longer muted.", code.to_string(), subject);
        Self::without_steps(id, Action::UnmuteFinding, subject, actor, outcome, now)
    }

    /// The entry for a mute that is set in advance. The two share their ID.
    pub fn of_maintenance(work: &Maintenance, now: Timestamp) -> Self {
        let outcome = say!(
            "Maintenance on {} is muted from {} until {}: {}",
            &work.subject,
            exact(work.start),
            exact(work.until),
            &work.reason
        );
        let (id, actor) = (work.id.clone(), work.by.clone());
        Self::without_steps(id, Action::MuteFinding, &work.subject, actor, outcome, now)
    }

    /// The entry for maintenance that a person has ended or called off.
    pub fn of_lifted_maintenance(
        id: String,
        work: &Maintenance,
        actor: String,
        now: Timestamp,
    ) -> Self {
        let outcome = say!("Maintenance on {} is no longer muted.", &work.subject);
        Self::without_steps(
            id,
            Action::UnmuteFinding,
            &work.subject,
            actor,
            outcome,
            now,
        )
    }

    /// The entry for a mute that has ended by itself.
    pub fn of_ended_mute(ended: &EndedMute) -> Self {
        let outcome = say!(
            "{} on {} is no longer muted: {}.",
            ended
                .code
                .map_or("Maintenance".into(), |code| code.to_string()),
            &ended.subject,
            ended.why.to_string()
        );
        let (id, actor) = (ended.id.clone(), "csiwatch".into());
        Self::without_steps(
            id,
            Action::UnmuteFinding,
            &ended.subject,
            actor,
            outcome,
            ended.at,
        )
    }

    fn without_steps(
        id: String,
        action: Action,
        subject: &Ref,
        actor: String,
        outcome: Sentence,
        at: Timestamp,
    ) -> Self {
        let mut plan = Plan::blank(action, subject, &Access::Everything);
        plan.allowed = true;
        let mut run = Self::new(id, plan, actor, None, at);
        run.started_at = Some(at);
        run.finish(RunState::Succeeded, outcome, at);
        run
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        now.duration_since(self.planned_at) > PLAN_LIFETIME
    }

    pub fn finish(&mut self, state: RunState, outcome: Sentence, now: Timestamp) {
        for step in &mut self.progress {
            step.state = match step.state {
                StepState::Pending => StepState::Skipped,
                StepState::Running => StepState::Interrupted,
                settled => settled,
            };
        }
        self.state = state;
        self.outcome = Some(outcome);
        self.finished_at = Some(now);
    }

    /// The outcome of a run whose steps are all through. It begins with what the leading step and the
    /// last required goal saw. It goes on with the optional steps that failed, or if none did, with
    /// what the optional waits at the end saw.
    pub fn success(&self) -> Sentence {
        let steps = &self.plan.steps;
        let mut told = Vec::new();
        if let Some(last_required) = steps
            .iter()
            .rposition(|step| !step.work.optional && step.work.goal.is_some())
        {
            let leading = steps[..last_required]
                .iter()
                .position(|step| step.work.leads_the_outcome);
            told.extend(leading.map(|index| &self.progress[index]));
            told.push(&self.progress[last_required]);
        }
        let failed: Vec<_> = self
            .progress
            .iter()
            .filter(|step| step.state == StepState::FailedButOptional)
            .collect();
        if failed.is_empty() {
            let first_closing_wait = steps
                .iter()
                .rposition(|step| step.work.call.is_some() || !step.work.optional)
                .map_or(0, |index| index + 1);
            let closing_waits = &self.progress[first_closing_wait..];
            told.extend(
                closing_waits
                    .iter()
                    .filter(|step| step.state == StepState::Done),
            );
        } else {
            told.extend(failed);
        }
        Sentence::joined(told.into_iter().filter_map(|step| step.detail.clone()))
    }

    /// Offers to remove the placeholder, if this run was a detach and has left one in Nomad.
    pub(crate) fn leftover(&self, report: &Report) -> Option<Remedy> {
        let key = placeholder::key_for(self.plan.target.namespace.as_ref()?, &self.id);
        if !self.state.is_over() || !placeholder::anything_is_left(report, &key) {
            return None;
        }
        let text = say!("Its placeholder {} is still in Nomad.", &key.id);
        Some(Remedy::action(
            text,
            Action::RemovePlaceholder,
            &Ref::volume(&key),
        ))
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
