//! What a cancel means at each point of an action.

use std::time::Duration;

use domain::plans::StepWork;

#[derive(Clone, Copy, Default)]
pub enum OnCancel {
    /// The step ends at once while the action can be held back. After that, the step gets a moment
    /// to be read back.
    #[default]
    HoldBack,
    /// An optional step ends at once.
    LeaveOut,
    /// A clean-up or a rollback goes on.
    Ignore,
}

impl OnCancel {
    pub fn of(work: &StepWork) -> Self {
        if work.cleans_up {
            Self::Ignore
        } else if work.optional {
            Self::LeaveOut
        } else {
            Self::HoldBack
        }
    }

    /// How long the step goes on after a cancel.
    pub fn delay(self, is_committed: bool) -> Duration {
        match self {
            Self::Ignore => Duration::MAX,
            Self::HoldBack if is_committed => Duration::from_secs(15),
            Self::HoldBack | Self::LeaveOut => Duration::ZERO,
        }
    }
}
