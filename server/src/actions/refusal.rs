//! Every reason why a request to act is refused before anything is sent.

use domain::plans::{IntentError, Unconfirmed};
use domain::{Action, Sentence};

use crate::{nomad, store};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// This is switched off, or the actor lacks a right.
    #[error("{0}")]
    Off(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Unconfirmed(#[from] Unconfirmed),
    #[error(
        "There is no such plan. A plan that was not applied does not outlive a restart of csiwatch."
    )]
    NoSuchPlan,
    #[error("There is no such finding. If there was one, it has cleared.")]
    NoSuchFinding,
    #[error("This plan is more than five minutes old. Make a new one.")]
    Expired,
    #[error("This plan has been applied already.")]
    Used,
    #[error("This plan belongs to another token.")]
    NotYours,
    #[error("{}", self.sentence())]
    Blocked(Sentence),
    #[error("Another action, {0}, is running on this target.")]
    Busy(Action),
    #[error("{}", self.sentence())]
    Changed(Sentence),
    #[error("This action is not running.")]
    NotRunning,
    #[error("This action was not interrupted, or is closed already.")]
    NotOpen,
    #[error("Nomad cannot be read, so nothing was sent: {0}.")]
    Nomad(#[from] nomad::Error),
    #[error("The audit log cannot be written, so nothing was sent: {0}.")]
    Audit(#[from] store::Error),
}

impl Refusal {
    /// The message, with links to the objects that it names, so that those can be hidden from a
    /// viewer.
    pub fn sentence(&self) -> Sentence {
        match self {
            Self::Blocked(why) => Sentence::from("This plan is blocked. ").then(why.clone()),
            Self::Changed(how) => Sentence::from(
                "The cluster changed after this plan was made, so nothing was sent. ",
            )
            .then(how.clone()),
            Self::Unconfirmed(Unconfirmed::Acknowledgement(note)) => Sentence::from(format!(
                "This plan needs the acknowledgement {}: ",
                note.code
            ))
            .then(note.text.clone()),
            other => other.to_string().into(),
        }
    }
}

impl From<IntentError> for Refusal {
    fn from(error: IntentError) -> Self {
        match error {
            IntentError::Invalid(why) => Self::Invalid(why),
            IntentError::Forbidden(_) => Self::Off(error.to_string()),
        }
    }
}
