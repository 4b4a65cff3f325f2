//! Why a step ends early.

use domain::Sentence;

use crate::{nomad, store};

pub enum StepError {
    /// The step did not work out.
    Failed(Sentence),
    /// Nomad could not be read, so nobody knows whether the step worked out.
    Unknown(Sentence),
    /// A guard forbids the call. This ends the action, even at an optional step.
    Objection(Sentence),
    Cancelled,
    /// The audit log cannot be written, so nothing more may be sent.
    Audit(store::Error),
}

impl From<store::Error> for StepError {
    fn from(error: store::Error) -> Self {
        Self::Audit(error)
    }
}

pub fn unreadable(error: &nomad::Error) -> Sentence {
    format!("Nomad cannot be read: {error}.").into()
}
