use domain::Sentence;
use domain::plans::{Action, Unconfirmed};

use crate::{nomad, store};

/// Why nothing was done.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Off(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Unconfirmed(#[from] Unconfirmed),
    #[error("There is no such plan. A plan that was not applied does not outlive a restart of csiwatch.")]
    NoSuchPlan,
    #[error("This plan is more than five minutes old. Make a new one.")]
    Expired,
    #[error("This plan has been applied already.")]
    Used,
    #[error("This plan is blocked. {0}")]
    Blocked(Sentence),
    #[error("Another action, {0}, is running on this target.")]
    Busy(Action),
    #[error("The cluster changed after this plan was made, so nothing was sent. {0}")]
    Changed(Sentence),
    #[error("This action is not running.")]
    NotRunning,
    #[error("Nomad cannot be read, so nothing was sent: {0}.")]
    Nomad(#[from] nomad::Error),
    #[error("The audit log cannot be written, so nothing was sent: {0}.")]
    Audit(#[from] store::Error),
}
