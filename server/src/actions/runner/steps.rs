//! The runner, which takes a plan's steps in order. It knows no action by name.

use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use domain::plans::{self, Call, Exchange, Goal, Guard, Progress, RunState, StepState, StepWork};
use domain::{HasPage, Report, Sentence, shell};
use jiff::SignedDuration;
use tokio::time::Instant;

use super::audit_entry::AuditEntry;
use super::cancel::OnCancel;
use super::cluster::{Cluster, Reply};
use super::read_back::read_back;
use super::save::save;
use super::step_error::{StepError, unreadable};
use super::{snapshot_records, whole_spec};
use crate::actions::secrets::GivenSecrets;
use crate::clock;
use crate::nomad::{self, PROVIDER_TIMEOUT, Request};
use crate::store::{self, Lock};

const ROLLBACK_TIMEOUT: SignedDuration = SignedDuration::from_secs(10);
const MOST_REREADS: usize = 10;

/// For a call that can be repeated: how often it may fail in a row, and the longest pause between two.
const MOST_FAILURES: usize = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Runner<C> {
    cluster: C,
    entry: AuditEntry,
    secrets: GivenSecrets,
    /// The report that the whole plan was last checked against.
    checked: Arc<Report>,
    /// The lock that keeps other actions from calling between a check and its call. The runner is
    /// given it with the check of the whole plan, and takes it again for each later call.
    gate: Option<Lock>,
}

/// How an action ends.
struct Ending {
    state: RunState,
    outcome: Sentence,
}

impl<C: Cluster> Runner<C> {
    pub fn new(
        cluster: C,
        entry: AuditEntry,
        secrets: GivenSecrets,
        checked: Arc<Report>,
        gate: Lock,
    ) -> Self {
        Self {
            cluster,
            entry,
            secrets,
            checked,
            gate: Some(gate),
        }
    }

    /// `_alive` is held to the end, which tells other processes that the run has not been
    /// interrupted.
    pub async fn run(mut self, _alive: Lock) {
        let Ending { state, outcome } = match self.take_all_steps().await {
            Ok(ending) => ending,
            Err(error) => {
                let why =
                    format!("The audit log cannot be written, so nothing more was sent: {error}.");
                Ending {
                    state: RunState::Failed,
                    outcome: why.into(),
                }
            }
        };
        self.entry.run.finish(state, outcome, clock::now());
        let run = &self.entry.run;
        tracing::info!("{} {}: {state}", run.plan.action, run.plan.target.path());
        if let Err(error) = self.entry.record().await {
            tracing::error!(
                "The outcome of action {} could not be logged, so it will read as interrupted: {error}",
                run.id
            );
        }
    }

    async fn take_all_steps(&mut self) -> Result<Ending, store::Error> {
        let mut early_ending: Option<Ending> = None;
        for index in 0..self.entry.run.plan.steps.len() {
            let mut work = self.entry.run.plan.steps[index].work.clone();
            if let Some(ending) = &early_ending
                && !self.must_check_for_harm(&work, ending)
            {
                if !work.cleans_up || !self.has_something_to_clean(&work).await {
                    continue;
                }
                // Cleaning up after an action that was held back does not commit that action.
                work.prepares = true;
            }
            self.entry.on_cancel = OnCancel::of(&work);
            let result = self.take_step(index, &work).await;
            self.gate = None;
            let ending = self.finish_step(index, &work, result).await?;
            early_ending = match (early_ending, ending) {
                (Some(first), Some(harm)) if work.checks_for_harm => Some(Ending {
                    outcome: first.outcome.then(" ").then(harm.outcome),
                    ..first
                }),
                (first, later) => first.or(later),
            };
        }
        self.entry.poll_cancel().await?;
        let mut ending = early_ending.unwrap_or_else(|| Ending {
            state: RunState::Succeeded,
            outcome: self.entry.run.success(),
        });
        let mut postscript = self.postscript(ending.state).await;
        postscript.retain(|sentence| !ending.outcome.text().contains(sentence.text()));
        for sentence in postscript {
            ending.outcome = ending.outcome.then(" ").then(sentence);
        }
        Ok(ending)
    }

    /// An action that was cut short needs no such step, because its review looks for the same harm.
    fn must_check_for_harm(&self, work: &StepWork, ending: &Ending) -> bool {
        let has_sent = self
            .entry
            .run
            .progress
            .iter()
            .any(|step| !step.calls.is_empty());
        work.checks_for_harm && has_sent && ending.state == RunState::Failed
    }

    /// What the outcome should add about a cancel. For an action that was cut short, this also sets
    /// what is left to do.
    async fn postscript(&mut self, state: RunState) -> Vec<Sentence> {
        let run = &mut self.entry.run;
        if matches!(state, RunState::Cancelled | RunState::Interrupted) {
            let report = self.cluster.read_afresh().await;
            let report = report.unwrap_or_else(|_| Report::blank().into());
            let remaining = plans::remaining_work(run, &report);
            run.next = remaining.left;
            // What is done of an interrupted action goes on changing, so its page works that out
            // each time.
            if state == RunState::Cancelled {
                return remaining.done;
            }
        } else if run.committed
            && let Some(by) = &run.cancelled_by
        {
            return vec![format!("The cancel by {by} came too late to hold it back.").into()];
        }
        Vec::new()
    }

    /// Returns what the step's goal saw, if it has a goal.
    async fn take_step(
        &mut self,
        index: usize,
        work: &StepWork,
    ) -> Result<Option<Sentence>, StepError> {
        self.entry.check_cancel().await?;
        self.entry.set_step(index, StepState::Running, None).await?;
        // While the gate is held, the plan has only just been made from a new list.
        if self.gate.is_none()
            && let Some(plugin) = &work.lists_snapshots
        {
            self.cluster.list_snapshots(plugin).await;
        }
        if let Some(call) = &work.call {
            self.pass_guards(call, work.guard.as_ref()).await?;
        }
        // Reading Nomad for the guards can take a while.
        self.entry.check_cancel().await?;
        if let Some(volume) = &work.save {
            save(&self.cluster, &self.entry, &self.checked, volume).await?;
        }
        let mut call = work.call.clone();
        if let Some(call) = &mut call {
            whole_spec::unmask(&self.cluster, &self.checked, call).await?;
        }
        if let (Some(Call::Create(spec)), Some(source)) = (&mut call, &work.parameters_of) {
            let (whole, _) =
                whole_spec::read_unchanged(&self.cluster, &self.checked, source).await?;
            spec.parameters = whole.parameters;
        }
        let sent_at = Instant::now();
        let sent = match &call {
            Some(call) => self.call_until_answered(index, call, work).await?,
            None => Ok(()),
        };
        let mut timeout = work.timeout;
        match (&call, &sent) {
            // Nomad goes on with such a call when the caller is cut off, and writes the volume's
            // record at its end. So other actions and the later steps must still wait for it.
            (Some(Call::Grow(_) | Call::Create(_)), Err(error)) if error.is_unanswered() => {
                let left = PROVIDER_TIMEOUT.saturating_sub(sent_at.elapsed());
                timeout += SignedDuration::from_secs(left.as_secs().cast_signed());
            }
            _ => self.gate = None,
        }

        // The plan's own goal has the result of this step's call, which the copy in `work` lacks.
        let goal = self.entry.run.plan.steps[index].work.goal.clone();
        match (goal, sent) {
            (None, Ok(())) => Ok(None),
            (Some(goal), Ok(())) => self.read_back(index, &goal, timeout).await.map(Some),
            // Perhaps only the reply was lost. Sending the call again could undo what someone did
            // meanwhile, so look for its effect instead.
            (Some(goal), Err(error)) if error.is_inconclusive() => {
                match self.read_back(index, &goal, timeout).await {
                    Err(StepError::Failed(left)) => Err(StepError::Failed(
                        self.describe(&error).then(" ").then(left),
                    )),
                    other => other.map(Some),
                }
            }
            (_, Err(error)) => Err(StepError::Failed(self.describe(&error))),
        }
    }

    /// Sends the call once, and then again for as long as the step's goal needs another answer.
    async fn call_until_answered(
        &mut self,
        index: usize,
        call: &Call,
        work: &StepWork,
    ) -> Result<Result<(), nomad::Error>, StepError> {
        // Such a call touches no disk and can take minutes, so other actions need not wait for it.
        if self.needs_another_answer(index) {
            self.gate = None;
        }
        let began = Instant::now();
        let mut failures = 0;
        loop {
            let sent = self.make_call(index, call, work).await?;
            snapshot_records::note_taken(&self.entry, index).await?;
            failures = match &sent {
                Ok(()) => 0,
                Err(error) if error.is_inconclusive() => failures + 1,
                Err(_) => MOST_FAILURES,
            };
            let is_overdue = began.elapsed() > work.timeout.unsigned_abs();
            if !self.needs_another_answer(index) || failures == MOST_FAILURES || is_overdue {
                return Ok(sent);
            }
            let again_at = Instant::now() + (began.elapsed() / 2).min(LONGEST_PAUSE);
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                self.entry.check_cancel().await?;
                if Instant::now() >= again_at {
                    break;
                }
            }
        }
    }

    fn needs_another_answer(&self, index: usize) -> bool {
        let goal = &self.entry.run.plan.steps[index].work.goal;
        goal.as_ref().is_some_and(Goal::needs_another_answer)
    }

    /// Sends a step's call, and hands its result to the rest of the plan. The outer error is the
    /// audit log's, and the inner one is Nomad's.
    async fn make_call(
        &mut self,
        index: usize,
        call: &Call,
        work: &StepWork,
    ) -> Result<Result<(), nomad::Error>, store::Error> {
        let mut request = Request::of(call);
        if work.takes_secrets {
            match &mut request.body {
                Some(body) => self.secrets.add_to(body),
                None => request.csi_secrets = self.secrets.as_header(),
            }
        }
        // The audit log must say that the action is committed before the call can arrive.
        let was_committed = self.entry.run.committed;
        self.entry.run.committed |= !work.prepares;
        match self.send(index, request).await? {
            Ok(reply) => {
                if let Some(result) = Request::result_of(call, &reply.body) {
                    self.entry.run.plan.pass_on(index, &result);
                }
                Ok(Ok(()))
            }
            Err(error) => {
                // A call that Nomad has clearly refused commits nothing.
                if !error.is_inconclusive() {
                    self.entry.run.committed = was_committed;
                }
                Ok(Err(error))
            }
        }
    }

    /// Logs how a step ended. Returns how the action ends, if this step ends it.
    async fn finish_step(
        &mut self,
        index: usize,
        work: &StepWork,
        result: Result<Option<Sentence>, StepError>,
    ) -> Result<Option<Ending>, store::Error> {
        let run = &mut self.entry.run;
        let (state, detail) = match result {
            Ok(seen) => {
                run.next.extend(work.afterwards.clone());
                (StepState::Done, seen)
            }
            Err(StepError::Failed(why) | StepError::Unknown(why)) if work.optional => {
                run.next.extend(work.advice.clone());
                (StepState::FailedButOptional, Some(why))
            }
            Err(StepError::Cancelled) if work.optional && run.committed => {
                // A call that is left out is now for the operator to make.
                if work.call.is_some() {
                    run.next.extend(work.advice.clone());
                }
                (StepState::Skipped, None)
            }
            Err(error) => return self.end_at(index, work, error).await.map(Some),
        };
        self.entry.set_step(index, state, detail).await?;
        Ok(None)
    }

    /// Ends the action at this step, after rolling the step back if it can be.
    async fn end_at(
        &mut self,
        index: usize,
        work: &StepWork,
        error: StepError,
    ) -> Result<Ending, store::Error> {
        let run = &mut self.entry.run;
        let by = run.cancelled_by.as_deref().unwrap_or_default();
        let cancelled = format!("It was cancelled by {by}");
        let (state, lead, detail) = match error {
            StepError::Cancelled if run.committed => {
                let detail =
                    "Nomad had the call already, so that stands. csiwatch has stopped watching.";
                (RunState::Interrupted, cancelled.as_str(), detail.into())
            }
            StepError::Cancelled => {
                let detail = "No later step was taken.";
                (RunState::Cancelled, cancelled.as_str(), detail.into())
            }
            StepError::Unknown(why) => (RunState::Interrupted, "What became of it is unknown", why),
            StepError::Failed(why) | StepError::Objection(why) => {
                run.next.extend(work.advice.clone());
                (RunState::Failed, "It failed", why)
            }
            StepError::Audit(error) => return Err(error),
        };
        let step_text = run.plan.steps[index].text.clone();
        let detail = match self.roll_back(index, work).await? {
            Some(rollback) => detail.then(" ").then(rollback),
            None => detail,
        };
        let step_state = match state {
            RunState::Failed => StepState::Failed,
            _ => StepState::Interrupted,
        };
        self.entry
            .set_step(index, step_state, Some(detail.clone()))
            .await?;
        let outcome = Sentence::from(format!("{lead} at step {} (", index + 1))
            .then(step_text)
            .then("). ")
            .then(detail);
        Ok(Ending { state, outcome })
    }

    /// Checks the call on a fresh read, and leaves the gate held for it. If the gate is still held,
    /// the whole plan has only just been checked, and that check stands.
    async fn pass_guards(&mut self, call: &Call, guard: Option<&Guard>) -> Result<(), StepError> {
        if self.gate.is_some() {
            return Ok(());
        }
        self.gate = Some(self.entry.store.gate().await?);
        let report = match self.read_with_retries().await {
            Ok(report) => report,
            Err(error) if guard.is_some() => return Err(StepError::Objection(unreadable(&error))),
            // On a stale report, only a call that touches no disk passes.
            Err(_) => Arc::new(Report {
                stale: true,
                ..Report::clone(&self.checked)
            }),
        };
        if let Some(objection) = guard.and_then(|guard| guard.objection(&report)) {
            return Err(StepError::Objection(objection));
        }
        // The guard for disks only fails the step. So an optional call, such as placing a job, is
        // left out, and the rest of the action stands.
        match plans::objection(&report, call) {
            Some(objection) => Err(StepError::Failed(objection)),
            None => Ok(()),
        }
    }

    /// An election of Nomad's leader is over within seconds, and should not end an action that is
    /// half done.
    async fn read_with_retries(&self) -> Result<Arc<Report>, nomad::Error> {
        let retries = ConstantBuilder::new()
            .with_delay(Duration::from_secs(1))
            .with_max_times(MOST_REREADS);
        let read = || self.cluster.read_afresh();
        read.retry(retries).sleep(tokio::time::sleep).await
    }

    /// Logs the request, sends it once, and logs the answer. The outer error is the audit log's,
    /// and the inner one is Nomad's.
    async fn send(
        &mut self,
        index: usize,
        request: Request,
    ) -> Result<Result<Reply, nomad::Error>, store::Error> {
        let exchange = Exchange {
            at: clock::now(),
            call: request.to_string(),
            status: None,
            answer: None,
        };
        self.entry.run.progress[index].calls.push(exchange);
        if let Err(error) = self.entry.record().await {
            self.entry.run.progress[index].calls.pop();
            return Err(error);
        }

        let reply = self.cluster.write(&request).await;
        let (status, answer) = match &reply {
            Ok(reply) => (Some(reply.status), "Accepted.".to_owned()),
            Err(error) => (error.status(), self.describe(error).to_string()),
        };
        if let Some(exchange) = self.entry.run.progress[index].calls.last_mut() {
            exchange.status = status;
            exchange.answer = Some(answer);
        }
        self.entry.record().await?;
        Ok(reply)
    }

    /// Sends the step's rollback, if it has one and the action is not committed, and says what came
    /// of that.
    async fn roll_back(
        &mut self,
        index: usize,
        work: &StepWork,
    ) -> Result<Option<Sentence>, store::Error> {
        let Some((call, goal)) = &work.rollback else {
            return Ok(None);
        };
        if self.entry.run.committed {
            return Ok(None);
        }
        self.entry.on_cancel = OnCancel::Ignore;
        let result = match self.pass_guards(call, None).await {
            Ok(()) => self.send_rollback(index, call, goal).await,
            Err(StepError::Failed(objection)) => {
                Ok(Sentence::from("It was not undone. ").then(objection))
            }
            Err(error) => Err(error),
        };
        self.gate = None;
        match result {
            Ok(told) => Ok(Some(told)),
            Err(StepError::Audit(error)) => Err(error),
            Err(_) => {
                let mut command = call.command();
                shell::name_region([&mut command], self.checked.facts.cluster.region_to_name());
                Ok(Some(
                    format!("Undoing it failed too. Run: {command}").into(),
                ))
            }
        }
    }

    async fn send_rollback(
        &mut self,
        index: usize,
        call: &Call,
        goal: &Goal,
    ) -> Result<Sentence, StepError> {
        // Whatever Nomad answers, the goal decides whether the rollback worked.
        let _ = self.send(index, Request::of(call)).await?;
        self.gate = None;
        self.read_back(index, goal, ROLLBACK_TIMEOUT).await
    }

    async fn has_something_to_clean(&self, work: &StepWork) -> bool {
        match (self.cluster.read_afresh().await, &work.goal) {
            (Ok(report), Some(goal)) => matches!(goal.progress(&report), Progress::Waiting(_)),
            _ => false,
        }
    }

    /// The error as a sentence, with the operator's secrets masked.
    fn describe(&self, error: &nomad::Error) -> Sentence {
        let text = match error.status() {
            Some(_) => error.to_string(),
            None => format!("The call got no proper answer: {error}"),
        };
        format!("{}.", self.secrets.scrub(text).trim_end_matches('.')).into()
    }

    async fn read_back(
        &mut self,
        index: usize,
        goal: &Goal,
        timeout: SignedDuration,
    ) -> Result<Sentence, StepError> {
        let seen = read_back(&self.cluster, &mut self.entry, index, goal, timeout).await?;
        snapshot_records::note_met(&self.entry, index).await?;
        Ok(seen)
    }
}
