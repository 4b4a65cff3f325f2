//! Carries out the steps of one plan. Each call is in the audit log before it is sent, is sent at most once,
//! and counts only when its effect has been read back.

mod read_back;
mod save;

use std::sync::Arc;

use domain::plans::{Exchange, Progress, Request, Run, RunState, StepState, Work};
use domain::{Report, Sentence};
use jiff::{SignedDuration, Timestamp};

use super::Unsaved;
use crate::nomad::{self, Client};
use crate::store::{self, Lock, Store};
use crate::watch::Watcher;

const RETREAT_PATIENCE: SignedDuration = SignedDuration::from_secs(10);

/// What the actor brings.
pub struct Writer {
    pub nomad: Client,
    pub unsaved: Unsaved,
}

pub struct Runner {
    watcher: Arc<Watcher>,
    store: Arc<Store>,
    run: Run,
    writer: Writer,
    /// What the plan was last checked against.
    checked: Arc<Report>,
    /// Held from that check until the first call has been answered.
    gate: Option<Lock>,
    /// Cleaning up cannot be cancelled.
    cancellable: bool,
}

enum Halt {
    /// The step did not work out.
    Failed(Sentence),
    /// A guard forbids the call. Even an optional step ends the action so.
    Objection(Sentence),
    Cancelled,
    /// Nothing more may be sent.
    Audit(store::Error),
}

impl From<store::Error> for Halt {
    fn from(error: store::Error) -> Self {
        Self::Audit(error)
    }
}

impl Runner {
    pub fn new(
        watcher: Arc<Watcher>,
        store: Arc<Store>,
        run: Run,
        writer: Writer,
        checked: Arc<Report>,
        gate: Lock,
    ) -> Self {
        Self { watcher, store, run, writer, checked, gate: Some(gate), cancellable: true }
    }

    /// `_alive` tells other processes that the run has not been interrupted.
    pub async fn run(mut self, _alive: Lock) {
        let (state, outcome) = self.all_steps().await.unwrap_or_else(|error| {
            (RunState::Failed, format!("The audit log cannot be written, so nothing more was sent: {error}.").into())
        });
        self.run.finish(state, outcome, Timestamp::now());
        tracing::info!("{} {}: {state}", self.run.plan.action, self.run.plan.target.path());
        if let Err(error) = self.record() {
            tracing::error!(
                "The outcome of action {} could not be logged, so it will read as interrupted: {error}",
                self.run.id
            );
        }
    }

    async fn all_steps(&mut self) -> Result<(RunState, Sentence), store::Error> {
        let steps = self.run.plan.steps.clone();
        let mut ended = None;
        for (number, step) in steps.iter().enumerate() {
            let work = &step.work;
            if ended.is_some() && !(work.cleans_up && self.has_something_to_clean(work).await) {
                continue;
            }
            self.cancellable = !work.cleans_up;
            let (state, detail) = match self.step(number, work).await {
                Ok(seen) => {
                    self.note(number, StepState::Done, seen)?;
                    continue;
                }
                Err(Halt::Failed(why)) if work.optional => {
                    self.run.next.extend(work.advice.clone());
                    self.note(number, StepState::Passed, Some(why))?;
                    continue;
                }
                Err(Halt::Failed(why) | Halt::Objection(why)) => (RunState::Failed, why),
                Err(Halt::Cancelled) => (RunState::Cancelled, "The operator cancelled it.".into()),
                Err(Halt::Audit(error)) => return Err(error),
            };
            self.gate = None;
            let detail = detail.then(self.retreat(number, work).await?);
            self.note(
                number,
                if state == RunState::Failed { StepState::Failed } else { StepState::Interrupted },
                Some(detail.clone()),
            )?;
            self.run.next.extend(work.advice.clone());
            let at_step = Sentence::from(format!(
                "It {} at step {} (",
                if state == RunState::Failed { "failed" } else { "stopped" },
                number + 1
            ));
            ended.get_or_insert((state, at_step.then(step.text.clone()).then("). ").then(detail)));
        }
        Ok(ended.unwrap_or_else(|| (RunState::Succeeded, self.run.success())))
    }

    async fn step(&mut self, number: usize, work: &Work) -> Result<Option<Sentence>, Halt> {
        self.check_cancel()?;
        self.note(number, StepState::Running, None)?;
        // With the gate still held, the whole plan has only just been checked.
        if let Some(guard) = work.guard.as_ref().filter(|_| self.gate.is_none()) {
            self.gate = Some(self.store.gate().await?);
            let report = self.watcher.read_afresh().await.map_err(|error| Halt::Objection(unreadable(&error)))?;
            guard.objection(&report).map_or(Ok(()), |objection| Err(Halt::Objection(objection)))?;
        }
        if let Some(volume) = &work.save {
            self.save(volume).await?;
        }
        let sent = match &work.call {
            Some(call) => {
                let mut request = call.request();
                if let Some(body) = request.body.as_mut().filter(|_| work.takes_secrets) {
                    self.writer.unsaved.add_to(body);
                }
                self.send(number, request).await?
            }
            None => Ok(()),
        };
        self.gate = None;
        match (&work.goal, sent) {
            (Some(goal), Ok(())) => self.read_back(number, goal, work.patience).await.map(Some),
            // The reply was lost, not the call. Sending it again could undo what someone did meanwhile.
            (Some(goal), Err(error)) if error.is_inconclusive() => {
                match self.read_back(number, goal, work.patience).await {
                    Err(Halt::Failed(left)) => Err(Halt::Failed(self.describe(&error).then(" ").then(left))),
                    other => other.map(Some),
                }
            }
            (_, Err(error)) => Err(Halt::Failed(self.describe(&error))),
            (None, Ok(())) => Ok(None),
        }
    }

    async fn send(&mut self, number: usize, request: Request) -> Result<Result<(), nomad::Error>, store::Error> {
        let mut exchange = Exchange {
            at: Timestamp::now(),
            call: format!("{} {}", request.method, request.path),
            status: None,
            answer: None,
        };
        self.run.progress[number].calls.push(exchange.clone());
        self.record().inspect_err(|_| drop(self.run.progress[number].calls.pop()))?;

        let answer = self.writer.nomad.write(&request).await;
        exchange.status = answer.as_ref().map_or_else(nomad::Error::status, |status| Some(*status));
        exchange.answer =
            Some(answer.as_ref().map_or_else(|error| self.describe(error).to_string(), |_| "Accepted.".into()));
        self.run.progress[number].calls.last_mut().into_iter().for_each(|logged| logged.clone_from(&exchange));
        self.record()?;
        Ok(answer.map(drop))
    }

    /// Leaves the cluster in a safe state after a step did not finish, and says what came of that.
    async fn retreat(&mut self, number: usize, work: &Work) -> Result<Sentence, store::Error> {
        let Some((call, goal)) = &work.retreat else {
            return Ok(Sentence::default());
        };
        self.cancellable = false;
        let _ = self.send(number, call.request()).await?;
        match self.read_back(number, goal, RETREAT_PATIENCE).await {
            Ok(seen) => Ok(Sentence::from(" ").then(seen)),
            Err(Halt::Audit(error)) => Err(error),
            Err(_) => {
                let mut command = call.command();
                domain::name_region([&mut command], &self.watcher.publisher.latest().report.facts.cluster);
                Ok(format!(" Undoing it failed too. Run: {command}").into())
            }
        }
    }

    async fn has_something_to_clean(&self, work: &Work) -> bool {
        let report = self.watcher.read_afresh().await.ok();
        report
            .zip(work.goal.as_ref())
            .is_some_and(|(report, goal)| matches!(goal.progress(&report), Progress::Waiting(_)))
    }

    fn check_cancel(&self) -> Result<(), Halt> {
        if self.cancellable && self.store.cancel_requested(&self.run.id)? { Err(Halt::Cancelled) } else { Ok(()) }
    }

    fn describe(&self, error: &nomad::Error) -> Sentence {
        let text = if error.status().is_some() {
            error.to_string()
        } else {
            format!("The call got no proper answer: {error}")
        };
        format!("{}.", self.writer.unsaved.scrub(text).trim_end_matches('.')).into()
    }

    fn note(&mut self, number: usize, state: StepState, detail: Option<Sentence>) -> Result<(), store::Error> {
        let step = &mut self.run.progress[number];
        if (step.state, &step.detail) == (state, &detail) {
            return Ok(());
        }
        (step.state, step.detail) = (state, detail);
        self.record()
    }

    fn record(&self) -> Result<(), store::Error> {
        self.store.record(&self.run).inspect(|()| self.watcher.publisher.nudge())
    }
}

fn unreadable(error: &nomad::Error) -> Sentence {
    format!("Nomad cannot be read: {error}.").into()
}
