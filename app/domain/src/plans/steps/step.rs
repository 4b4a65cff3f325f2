//! One step of a plan: its words for the operator, and its work for the runner.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::call::Call;
use super::goal::Goal;
use super::guard::Guard;
use crate::diagnosis::Remedy;
use crate::names::{PluginId, Ref};
use crate::text::Sentence;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Step {
    #[serde(flatten)]
    pub text: Sentence,
    /// The call as `METHOD /path`. The server fills this in, because it knows Nomad's HTTP API.
    pub call: Option<String>,
    pub command: Option<String>,
    /// The object that the call names.
    pub object: Option<Ref>,
    /// This is never stored. The audit log keeps only words, which every later version can read.
    #[serde(skip)]
    pub work: StepWork,
}

/// What the runner does for a step, in this order: it passes the guard, saves the volume, sends the
/// call, and reads the goal back.
#[derive(Clone, Debug, Default)]
pub struct StepWork {
    /// Checked on a fresh read just before the call, besides the guard for disks that every call
    /// has.
    pub guard: Option<Guard>,
    /// A volume whose spec and holders are saved.
    pub save: Option<Ref>,
    /// Sent at most once, unless its goal needs another answer.
    pub call: Option<Call>,
    /// The call also carries the secrets and mount flags that the operator gave.
    pub takes_secrets: bool,
    /// The call's parameters are masked, and are to be those that Nomad has for this volume.
    pub parameters_of: Option<Ref>,
    /// The guard and the goal rest on this plugin's list of volume snapshots, which is asked for anew.
    pub lists_snapshots: Option<PluginId>,
    /// What must be read back from Nomad.
    pub goal: Option<Goal>,
    /// How long the goal may take.
    pub timeout: SignedDuration,
    /// If the step fails, that is logged and the action goes on.
    pub optional: bool,
    /// The step runs even after an earlier one has failed, unless its goal is met already.
    pub cleans_up: bool,
    /// The step looks for harm that a call can do even when it fails. So it also runs after a failed
    /// step, if any call was sent.
    pub checks_for_harm: bool,
    /// What its goal saw comes first in the outcome, because the later steps only tidy up.
    pub leads_the_outcome: bool,
    /// The call only prepares, so a cancel can still hold the action back after it. After any other
    /// call it cannot.
    pub prepares: bool,
    /// The rollback. It is sent when the step fails or is cancelled while the action can still be
    /// held back, and is read back like any other call.
    pub rollback: Option<(Call, Goal)>,
    /// What the operator can try if the step fails.
    pub advice: Vec<Remedy>,
    /// What the operator may want to do once the step is done.
    pub afterwards: Vec<Remedy>,
}

impl Step {
    pub(crate) fn new(text: impl Into<Sentence>) -> Self {
        Self {
            text: text.into(),
            call: None,
            command: None,
            object: None,
            work: StepWork::default(),
        }
    }

    pub(crate) fn calling(mut self, call: Call) -> Self {
        self.command = Some(call.command());
        self.object = Some(call.object());
        self.work.call = Some(call);
        self
    }

    pub(crate) fn until(mut self, goal: Goal, timeout_seconds: i64) -> Self {
        self.work.goal = Some(goal);
        self.work.timeout = SignedDuration::from_secs(timeout_seconds);
        self
    }

    pub(crate) fn guarded(mut self, guard: Guard) -> Self {
        self.work.guard = Some(guard);
        self
    }

    pub(crate) fn saving(mut self, volume: &Ref) -> Self {
        self.work.save = Some(volume.clone());
        self
    }

    pub(crate) fn with_secrets(mut self) -> Self {
        self.work.takes_secrets = true;
        self
    }

    pub(crate) fn listing_snapshots(mut self, plugin: &PluginId) -> Self {
        self.work.lists_snapshots = Some(plugin.clone());
        self
    }

    pub(crate) fn optional(mut self) -> Self {
        self.work.optional = true;
        self
    }

    pub(crate) fn preparing(mut self) -> Self {
        self.work.prepares = true;
        self
    }

    pub(crate) fn cleaning_up(mut self) -> Self {
        self.work.cleans_up = true;
        self
    }

    pub(crate) fn checking_for_harm(mut self) -> Self {
        self.work.checks_for_harm = true;
        self
    }

    pub(crate) fn leading_the_outcome(mut self) -> Self {
        self.work.leads_the_outcome = true;
        self
    }

    pub(crate) fn or_roll_back(mut self, call: Call, goal: Goal) -> Self {
        self.work.rollback = Some((call, goal));
        self
    }

    pub(crate) fn or_try(mut self, advice: Remedy) -> Self {
        self.work.advice.push(advice);
        self
    }
}
