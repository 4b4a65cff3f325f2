use jiff::SignedDuration;

use super::saved_volume::SavedVolume;
use crate::action::Action;
use crate::names::{Kind, Ref};

/// What was asked for. Planning the same intent again, just before applying, must give the same plan.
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

    pub fn action_and_target(&self) -> (Action, &Ref) {
        match self {
            Self::StopJob(job) => (Action::StopJob, job),
            Self::PurgeJob(job) => (Action::PurgeJob, job),
            Self::DetachVolume { volume, .. } => (Action::DetachVolume, volume),
            Self::ForceDeregisterVolume(volume) => (Action::ForceDeregisterVolume, volume),
            Self::RestoreVolume { volume, .. } => (Action::RestoreVolume, volume),
            Self::RemovePlaceholder(volume) => (Action::RemovePlaceholder, volume),
            Self::ConfirmStopped(target) => match target.kind {
                Kind::Node => (Action::ConfirmNodeStopped, target),
                Kind::Plugin => (Action::ConfirmNoLostWriters, target),
                Kind::Volume | Kind::Job | Kind::Allocation => (Action::ConfirmStopped, target),
            },
            Self::EvaluateJob(job) => (Action::EvaluateJob, job),
            Self::ReplaceAllocation(allocation) => (Action::ReplaceAllocation, allocation),
            Self::DrainNode { node, .. } => (Action::DrainNode, node),
            Self::EnableNode { node, .. } => (Action::EnableNode, node),
        }
    }
}
