use domain::Sentence;

use crate::{nomad, store};

/// Why a step ends early.
pub enum Halt {
    /// The step did not work out.
    Failed(Sentence),
    /// Nomad could not be read, so nobody knows whether the step worked out.
    Unknown(Sentence),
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

pub fn unreadable(error: &nomad::Error) -> Sentence {
    format!("Nomad cannot be read: {error}.").into()
}
