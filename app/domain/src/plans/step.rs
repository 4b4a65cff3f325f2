use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Call, Goal, Guard};
use crate::finding::Remedy;
use crate::{Ref, Report, Sentence};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Step {
    #[serde(flatten)]
    pub text: Sentence,
    /// `METHOD /path`
    pub call: Option<String>,
    pub command: Option<String>,
    /// The object that the call names.
    pub object: Option<Ref>,
    /// Never stored: the audit log keeps words, which every later version can read.
    #[serde(skip)]
    pub work: Work,
}

/// Its parts happen in this order.
#[derive(Clone, Debug, Default)]
pub struct Work {
    /// Checked on a fresh read just before the call.
    pub guard: Option<Guard>,
    /// A volume whose spec and holders are saved.
    pub save: Option<Ref>,
    /// Sent at most once.
    pub call: Option<Call>,
    /// The call also carries the secrets and mount flags that the operator gave.
    pub takes_secrets: bool,
    /// What must be read back from Nomad, within `patience`.
    pub goal: Option<Goal>,
    pub patience: SignedDuration,
    /// Its failure is noted, and the action goes on.
    pub optional: bool,
    /// It runs even after a failure, unless its goal is met already.
    pub cleans_up: bool,
    /// Sent when it fails or is cancelled, and read back like any call.
    pub retreat: Option<(Call, Goal)>,
    /// What to try when it fails.
    pub advice: Vec<Remedy>,
}

impl Step {
    pub(super) fn new(text: impl Into<Sentence>) -> Self {
        Self { text: text.into(), call: None, command: None, object: None, work: Work::default() }
    }

    pub(super) fn calling(mut self, call: Call) -> Self {
        let request = call.request();
        self.call = Some(format!("{} {}", request.method, request.path));
        self.command = Some(call.command());
        self.object = Some(call.object());
        self.work.call = Some(call);
        self
    }

    pub(super) fn until(self, goal: Goal, seconds: i64) -> Self {
        self.with(|work| (work.goal, work.patience) = (Some(goal), SignedDuration::from_secs(seconds)))
    }

    pub(super) fn guarded(self, guard: Guard) -> Self {
        self.with(|work| work.guard = Some(guard))
    }

    pub(super) fn optional(self) -> Self {
        self.with(|work| work.optional = true)
    }

    pub(super) fn or_try(self, advice: Remedy) -> Self {
        self.with(|work| work.advice.push(advice))
    }

    pub(super) fn with(mut self, change: impl FnOnce(&mut Work)) -> Self {
        change(&mut self.work);
        self
    }
}

/// A client retries a refused claim up to a minute later.
const START_SECONDS: i64 = 90;

/// A repair ends with the workload, because a blocked evaluation stays blocked after its volume is free.
pub(super) fn place_waiting_jobs(report: &Report, volume: &Ref) -> Vec<Step> {
    let jobs = waiting_for(report, std::slice::from_ref(volume));
    let mut steps: Vec<_> = evaluate(&jobs).collect();
    if !jobs.is_empty() {
        let text = say!("Watch {} start", Sentence::list(&jobs));
        let advice = Remedy::advice(say!("The volume is free. See what else holds up {}.", Sentence::list(&jobs)));
        steps.push(
            Step::new(text)
                .until(Goal::VolumeInUse { volume: volume.clone(), jobs }, START_SECONDS)
                .optional()
                .or_try(advice),
        );
    }
    steps
}

pub(super) fn waiting_for(report: &Report, volumes: &[Ref]) -> Vec<Ref> {
    let waiting = report.jobs.iter().filter(|job| job.waiting_for.iter().any(|it| volumes.contains(it)));
    waiting.map(|job| job.this.clone()).collect()
}

pub(super) fn evaluate(jobs: &[Ref]) -> impl Iterator<Item = Step> {
    let routable = jobs.iter().filter(|job| super::call::is_routable(job));
    routable.map(|job| Step::new(say!("Have Nomad place {}", job)).calling(Call::EvaluateJob(job.clone())).optional())
}
