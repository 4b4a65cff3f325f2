//! What a cancel means at each point of an action.

use std::time::Duration;

use domain::plans::StepWork;

#[derive(Clone, Copy, Default)]
pub enum OnCancel {
    /// It ends the step while the action can be held back. After that, the step gets a moment to be read back.
    #[default]
    HoldBack,
    LeaveOut,
    /// Cleaning up and retreating go on.
    Ignore,
}

impl OnCancel {
    pub fn of(work: &StepWork) -> Self {
        match () {
            () if work.cleans_up => Self::Ignore,
            () if work.optional => Self::LeaveOut,
            () => Self::HoldBack,
        }
    }

    /// How long the step goes on after a cancel.
    pub fn patience(self, is_committed: bool) -> Duration {
        match self {
            Self::Ignore => Duration::MAX,
            Self::HoldBack if is_committed => Duration::from_secs(15),
            Self::HoldBack | Self::LeaveOut => Duration::ZERO,
        }
    }
}
