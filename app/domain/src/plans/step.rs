use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::call::Call;
use super::goal::Goal;
use super::guard::Guard;
use crate::diagnosis::Remedy;
use crate::names::Ref;
use crate::text::Sentence;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Step {
    #[serde(flatten)]
    pub text: Sentence,
    /// `METHOD /path`. The server spells it.
    pub call: Option<String>,
    pub command: Option<String>,
    /// The object that the call names.
    pub object: Option<Ref>,
    /// Never stored: the audit log keeps words, which every later version can read.
    #[serde(skip)]
    pub work: StepWork,
}

/// Its parts happen in this order.
#[derive(Clone, Debug, Default)]
pub struct StepWork {
    /// Checked on a fresh read just before the call, besides the guard for disks that every call has.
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
    /// Its call only makes ready, and a cancel can still hold the action back. After any other call it cannot.
    pub prepares: bool,
    /// Sent when it fails or is cancelled while the action can be held back, and read back like any call.
    pub retreat: Option<(Call, Goal)>,
    /// What to try when it fails.
    pub advice: Vec<Remedy>,
    /// What the operator may want to do once it is done.
    pub afterwards: Vec<Remedy>,
}

impl Step {
    pub(super) fn new(text: impl Into<Sentence>) -> Self {
        Self {
            text: text.into(),
            call: None,
            command: None,
            object: None,
            work: StepWork::default(),
        }
    }

    pub(super) fn calling(mut self, call: Call) -> Self {
        self.command = Some(call.command());
        self.object = Some(call.object());
        self.work.call = Some(call);
        self
    }

    pub(super) fn until(self, goal: Goal, seconds: i64) -> Self {
        self.with(|work| {
            (work.goal, work.patience) = (Some(goal), SignedDuration::from_secs(seconds))
        })
    }

    pub(super) fn guarded(self, guard: Guard) -> Self {
        self.with(|work| work.guard = Some(guard))
    }

    pub(super) fn optional(self) -> Self {
        self.with(|work| work.optional = true)
    }

    pub(super) fn preparing(self) -> Self {
        self.with(|work| work.prepares = true)
    }

    pub(super) fn or_try(self, advice: Remedy) -> Self {
        self.with(|work| work.advice.push(advice))
    }

    pub(super) fn with(mut self, change: impl FnOnce(&mut StepWork)) -> Self {
        change(&mut self.work);
        self
    }
}
