use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use domain::plans::{self, Exchange, Goal, Progress, RunState, Standing, StepState, StepWork};
use domain::{HasPage, Report, Sentence, shell};
use jiff::SignedDuration;

use super::cancel::OnCancel;
use super::cluster::Cluster;
use super::halt::{Halt, unreadable};
use super::journal::Journal;
use super::read_back::read_back;
use super::save::save;
use crate::actions::secrets::RestoreSecrets;
use crate::clock;
use crate::nomad::{self, Request};
use crate::store::{self, Lock};

const RETREAT_PATIENCE: SignedDuration = SignedDuration::from_secs(10);
const MOST_REREADS: usize = 10;

pub struct Runner<C> {
    cluster: C,
    journal: Journal,
    restore: RestoreSecrets,
    /// What the plan was last checked against.
    checked: Arc<Report>,
    /// Held from that check until the first call has been answered.
    gate: Option<Lock>,
}

impl<C: Cluster> Runner<C> {
    pub fn new(
        cluster: C,
        journal: Journal,
        restore: RestoreSecrets,
        checked: Arc<Report>,
        gate: Lock,
    ) -> Self {
        Self {
            cluster,
            journal,
            restore,
            checked,
            gate: Some(gate),
        }
    }

    /// `_alive` tells other processes that the run has not been interrupted.
    pub async fn run(mut self, _alive: Lock) {
        let (state, outcome) = self.all_steps().await.unwrap_or_else(|error| {
            (
                RunState::Failed,
                format!("The audit log cannot be written, so nothing more was sent: {error}.")
                    .into(),
            )
        });
        self.journal.run.finish(state, outcome, clock::now());
        tracing::info!(
            "{} {}: {state}",
            self.journal.run.plan.action,
            self.journal.run.plan.target.path()
        );
        if let Err(error) = self.journal.record().await {
            tracing::error!(
                "The outcome of action {} could not be logged, so it will read as interrupted: {error}",
                self.journal.run.id
            );
        }
    }

    async fn all_steps(&mut self) -> Result<(RunState, Sentence), store::Error> {
        let mut ended = None;
        for (number, mut work) in self
            .journal
            .run
            .plan
            .steps
            .clone()
            .into_iter()
            .map(|step| step.work)
            .enumerate()
        {
            if ended.is_some() && !(work.cleans_up && self.has_something_to_clean(&work).await) {
                continue;
            }
            work.prepares |= ended.is_some();
            self.journal.on_cancel = OnCancel::of(&work);
            let result = self.step(number, &work).await;
            self.gate = None;
            let ending = self.settle(number, &work, result).await?;
            ended = ended.or(ending);
        }
        self.journal.hear_cancel().await?;
        let (state, outcome) =
            ended.unwrap_or_else(|| (RunState::Succeeded, self.journal.run.success()));
        let run = &mut self.journal.run;
        let postscript = match (state, &run.cancelled_by) {
            (RunState::Cancelled | RunState::Interrupted, _) => {
                let report = self
                    .cluster
                    .read_afresh()
                    .await
                    .unwrap_or_else(|_| Report::blank().into());
                let Standing { done, left } = run.standing(&report);
                run.next = left;
                // What is done of an interrupted one goes on changing.
                done.into_iter()
                    .filter(|_| state == RunState::Cancelled)
                    .collect()
            }
            (_, Some(by)) if run.committed => {
                vec![format!("The cancel by {by} came too late to hold it back.").into()]
            }
            _ => Vec::new(),
        };
        let news: Vec<_> = postscript
            .into_iter()
            .filter(|it: &Sentence| !outcome.text().contains(it.text()))
            .collect();
        Ok((state, Sentence::joined([outcome].into_iter().chain(news))))
    }

    /// Logs how a step ended, and returns how the action ends, if it does with that.
    async fn settle(
        &mut self,
        number: usize,
        work: &StepWork,
        result: Result<Option<Sentence>, Halt>,
    ) -> Result<Option<(RunState, Sentence)>, store::Error> {
        let run = &mut self.journal.run;
        let at_step = Sentence::from(format!("at step {} (", number + 1))
            .then(run.plan.steps[number].text.clone())
            .then("). ");
        let cancelled = || {
            Sentence::from(format!(
                "It was cancelled by {} ",
                run.cancelled_by.as_deref().unwrap_or_default()
            ))
        };
        let (state, lead, detail) = match result {
            Ok(seen) => {
                run.next.extend(work.afterwards.clone());
                return self
                    .journal
                    .note(number, StepState::Done, seen)
                    .await
                    .map(|()| None);
            }
            Err(Halt::Failed(why) | Halt::Unknown(why)) if work.optional => {
                run.next.extend(work.advice.clone());
                return self
                    .journal
                    .note(number, StepState::FailedButOptional, Some(why))
                    .await
                    .map(|()| None);
            }
            Err(Halt::Cancelled) if work.optional && run.committed => {
                run.next
                    .extend(work.advice.iter().filter(|_| work.call.is_some()).cloned());
                return self
                    .journal
                    .note(number, StepState::Skipped, None)
                    .await
                    .map(|()| None);
            }
            Err(Halt::Cancelled) if run.committed => (
                RunState::Interrupted,
                cancelled(),
                "Nomad had the call already, so that stands. csiwatch has stopped watching.".into(),
            ),
            Err(Halt::Cancelled) => (
                RunState::Cancelled,
                cancelled(),
                "No later step was taken.".into(),
            ),
            Err(Halt::Unknown(why)) => (
                RunState::Interrupted,
                "What became of it is unknown ".into(),
                why,
            ),
            Err(Halt::Failed(why) | Halt::Objection(why)) => {
                run.next.extend(work.advice.clone());
                (RunState::Failed, "It failed ".into(), why)
            }
            Err(Halt::Audit(error)) => return Err(error),
        };
        let detail = detail.then(self.retreat(number, work).await?);
        let step_state = if state == RunState::Failed {
            StepState::Failed
        } else {
            StepState::Interrupted
        };
        self.journal
            .note(number, step_state, Some(detail.clone()))
            .await?;
        Ok(Some((state, lead.then(at_step).then(detail))))
    }

    async fn step(&mut self, number: usize, work: &StepWork) -> Result<Option<Sentence>, Halt> {
        self.journal.check_cancel().await?;
        self.journal.note(number, StepState::Running, None).await?;
        self.pass_guards(work).await?;
        // Reading Nomad can take a while.
        self.journal.check_cancel().await?;
        if let Some(volume) = &work.save {
            save(&self.cluster, &self.journal, &self.checked, volume).await?;
        }
        let sent = match &work.call {
            Some(call) => {
                let mut request = Request::of(call);
                if let Some(body) = request.body.as_mut().filter(|_| work.takes_secrets) {
                    self.restore.add_to(body);
                }
                let was_committed = self.journal.run.committed;
                self.journal.run.committed |= !work.prepares;
                let sent = self.send(number, request).await?;
                if sent.as_ref().is_err_and(|error| !error.is_inconclusive()) {
                    self.journal.run.committed = was_committed;
                }
                sent
            }
            None => Ok(()),
        };
        self.gate = None;
        match (&work.goal, sent) {
            (Some(goal), Ok(())) => self.read_back(number, goal, work.patience).await.map(Some),
            // The reply was lost, not the call. Sending it again could undo what someone did meanwhile.
            (Some(goal), Err(error)) if error.is_inconclusive() => {
                match self.read_back(number, goal, work.patience).await {
                    Err(Halt::Failed(left)) => {
                        Err(Halt::Failed(self.describe(&error).then(" ").then(left)))
                    }
                    other => other.map(Some),
                }
            }
            (_, Err(error)) => Err(Halt::Failed(self.describe(&error))),
            (None, Ok(())) => Ok(None),
        }
    }

    /// Leaves the gate held for the call. With the gate still held, the whole plan has only just been checked.
    async fn pass_guards(&mut self, work: &StepWork) -> Result<(), Halt> {
        let Some(call) = work.call.as_ref().filter(|_| self.gate.is_none()) else {
            return Ok(());
        };
        self.gate = Some(self.journal.store.gate().await?);
        // An election is over within seconds, and should not end an action that is half done.
        let tries = ConstantBuilder::new()
            .with_delay(Duration::from_secs(1))
            .with_max_times(MOST_REREADS);
        let report = match (|| self.cluster.read_afresh())
            .retry(tries)
            .sleep(tokio::time::sleep)
            .await
        {
            Ok(report) => report,
            Err(error) if work.guard.is_some() => return Err(Halt::Objection(unreadable(&error))),
            // On old facts, only a call that touches no disk passes.
            Err(_) => Report {
                stale: true,
                ..Report::clone(&self.checked)
            }
            .into(),
        };
        if let Some(objection) = work
            .guard
            .as_ref()
            .and_then(|guard| guard.objection(&report))
        {
            return Err(Halt::Objection(objection));
        }
        // What was only meant to follow, such as placing a job, is left out, and the rest of the action stands.
        plans::objection(&report, call).map_or(Ok(()), |objection| Err(Halt::Failed(objection)))
    }

    async fn send(
        &mut self,
        number: usize,
        request: Request,
    ) -> Result<Result<(), nomad::Error>, store::Error> {
        let mut exchange = Exchange {
            at: clock::now(),
            call: request.to_string(),
            status: None,
            answer: None,
        };
        self.journal.run.progress[number]
            .calls
            .push(exchange.clone());
        self.journal
            .record()
            .await
            .inspect_err(|_| drop(self.journal.run.progress[number].calls.pop()))?;

        let answer = self.cluster.write(&request).await;
        exchange.status = answer
            .as_ref()
            .map_or_else(nomad::Error::status, |status| Some(*status));
        exchange.answer = Some(answer.as_ref().map_or_else(
            |error| self.describe(error).to_string(),
            |_| "Accepted.".into(),
        ));
        self.journal.run.progress[number]
            .calls
            .last_mut()
            .into_iter()
            .for_each(|logged| logged.clone_from(&exchange));
        self.journal.record().await?;
        Ok(answer.map(drop))
    }

    /// Leaves the cluster in a safe state after a step did not finish, and says what came of that.
    async fn retreat(&mut self, number: usize, work: &StepWork) -> Result<Sentence, store::Error> {
        let Some((call, goal)) = work
            .retreat
            .as_ref()
            .filter(|_| !self.journal.run.committed)
        else {
            return Ok(Sentence::default());
        };
        self.journal.on_cancel = OnCancel::Ignore;
        let retreated = async {
            self.pass_guards(&StepWork {
                call: Some(call.clone()),
                ..StepWork::default()
            })
            .await?;
            let _ = self.send(number, Request::of(call)).await?;
            self.gate = None;
            self.read_back(number, goal, RETREAT_PATIENCE).await
        };
        let retreated = retreated.await;
        let was_sent = self.gate.take().is_none();
        match retreated {
            Ok(seen) => Ok(Sentence::from(" ").then(seen)),
            Err(Halt::Audit(error)) => Err(error),
            Err(Halt::Failed(why)) if !was_sent => {
                Ok(Sentence::from(" It was not undone. ").then(why))
            }
            Err(_) => {
                let mut command = call.command();
                shell::name_region([&mut command], self.checked.facts.cluster.region_to_name());
                Ok(format!(" Undoing it failed too. Run: {command}").into())
            }
        }
    }

    async fn has_something_to_clean(&self, work: &StepWork) -> bool {
        let report = self.cluster.read_afresh().await.ok();
        report
            .zip(work.goal.as_ref())
            .is_some_and(|(report, goal)| matches!(goal.progress(&report), Progress::Waiting(_)))
    }

    fn describe(&self, error: &nomad::Error) -> Sentence {
        let text = if error.status().is_some() {
            error.to_string()
        } else {
            format!("The call got no proper answer: {error}")
        };
        format!("{}.", self.restore.scrub(text).trim_end_matches('.')).into()
    }

    async fn read_back(
        &mut self,
        number: usize,
        goal: &Goal,
        patience: SignedDuration,
    ) -> Result<Sentence, Halt> {
        read_back(&self.cluster, &mut self.journal, number, goal, patience).await
    }
}
