//! An intent as one variant for each action, for the callers that still spell it so.

use jiff::SignedDuration;

use super::blocker::Blocked;
use super::intent::PlanIntent;
use super::plan::Plan;
use super::planner;
use super::runs::{RemainingWork, Run};
use super::saved_volume::SavedVolume;
use crate::access::Access;
use crate::action::Action;
use crate::names::{Kind, Ref};
use crate::report::Report;

/// What was asked for. Planning the same intent again, just before applying, must give the same
/// plan.
#[derive(Clone, Debug)]
pub enum Intent {
    StopJob(Ref),
    PurgeJob(Ref),
    DetachVolume {
        volume: Ref,
        /// Random text that names its placeholder.
        nonce: String,
    },
    ForceDeregisterVolume(Ref),
    RestoreVolume {
        volume: Ref,
        saved: Option<Box<SavedVolume>>,
    },
    RemovePlaceholder(Ref),
    /// Of a volume, a node or a plugin.
    ConfirmStopped(Ref),
    EvaluateJob(Ref),
    ReplaceAllocation(Ref),
    DrainNode {
        node: Ref,
        /// How long to wait for its consumers, and then for its claims.
        deadline: SignedDuration,
    },
    EnableNode {
        node: Ref,
        /// Whether to see its stranded claims and their jobs through too, which takes minutes.
        follow: bool,
    },
}

impl Intent {
    /// With every option at its default. `None` for an action that is never planned.
    pub fn plain(action: Action, target: Ref) -> Option<Self> {
        Some(match action {
            Action::StopJob => Self::StopJob(target),
            Action::PurgeJob => Self::PurgeJob(target),
            Action::DetachVolume => Self::DetachVolume {
                volume: target,
                nonce: String::new(),
            },
            Action::ForceDeregisterVolume => Self::ForceDeregisterVolume(target),
            Action::RestoreVolume => Self::RestoreVolume {
                volume: target,
                saved: None,
            },
            Action::RemovePlaceholder => Self::RemovePlaceholder(target),
            Action::ConfirmStopped | Action::ConfirmNodeStopped | Action::ConfirmNoLostWriters => {
                Self::ConfirmStopped(target)
            }
            Action::EvaluateJob => Self::EvaluateJob(target),
            Action::ReplaceAllocation => Self::ReplaceAllocation(target),
            Action::DrainNode => Self::DrainNode {
                node: target,
                deadline: SignedDuration::from_mins(10),
            },
            Action::EnableNode => Self::EnableNode {
                node: target,
                follow: false,
            },
            Action::MuteFinding | Action::UnmuteFinding => return None,
        })
    }

    fn to_intent(&self) -> PlanIntent {
        let on = |action, target: &Ref| PlanIntent::new(action, target.clone());
        match self {
            Self::StopJob(job) => on(Action::StopJob, job),
            Self::PurgeJob(job) => on(Action::PurgeJob, job),
            Self::DetachVolume { volume, nonce } => {
                let mut intent = on(Action::DetachVolume, volume);
                intent.resolved.plan_id = nonce.clone();
                intent
            }
            Self::ForceDeregisterVolume(volume) => on(Action::ForceDeregisterVolume, volume),
            Self::RestoreVolume { volume, saved } => {
                let mut intent = on(Action::RestoreVolume, volume);
                intent.resolved.saved_volume = saved.clone();
                intent
            }
            Self::RemovePlaceholder(volume) => on(Action::RemovePlaceholder, volume),
            Self::ConfirmStopped(target) => match target.kind {
                Kind::Node => on(Action::ConfirmNodeStopped, target),
                Kind::Plugin => on(Action::ConfirmNoLostWriters, target),
                _ => on(Action::ConfirmStopped, target),
            },
            Self::EvaluateJob(job) => on(Action::EvaluateJob, job),
            Self::ReplaceAllocation(alloc) => on(Action::ReplaceAllocation, alloc),
            Self::DrainNode { node, deadline } => PlanIntent {
                deadline: Some(*deadline),
                ..on(Action::DrainNode, node)
            },
            Self::EnableNode { node, follow } => PlanIntent {
                follow: *follow,
                ..on(Action::EnableNode, node)
            },
        }
    }
}

pub fn plan(report: &Report, intent: &Intent, access: &Access) -> Plan {
    planner::plan_intent(report, &intent.to_intent(), access)
}

pub(crate) fn first_blocker(report: &Report, intent: &Intent, access: &Access) -> Option<Blocked> {
    planner::first_blocker(report, &intent.to_intent(), access)
}

pub type Standing = RemainingWork;

impl Run {
    pub fn standing(&self, report: &Report) -> RemainingWork {
        planner::remaining_work(self, report)
    }
}
