use jiff::SignedDuration;

use super::{Action, SavedVolume};
use crate::{Access, Ref};

/// What was asked for. Planning the same intent again, just before applying, must give the same plan.
#[derive(Clone, Debug)]
pub struct Intent {
    pub action: Action,
    pub target: Ref,
    /// Random text that names the placeholder of a detach.
    pub nonce: String,
    /// How long a drain waits for the node's consumers, and then for its claims.
    pub deadline: SignedDuration,
    /// Whether enabling a node also sees its stranded claims and their jobs through, which takes minutes.
    pub follow: bool,
    /// What a restore registers.
    pub saved: Option<SavedVolume>,
    /// What the operator can see, and so vouch for.
    pub access: Access,
}

impl Intent {
    pub const DEFAULT_DEADLINE: SignedDuration = SignedDuration::from_mins(10);

    pub fn new(action: Action, target: Ref) -> Self {
        Self {
            action,
            target,
            nonce: String::new(),
            deadline: Self::DEFAULT_DEADLINE,
            follow: false,
            saved: None,
            access: Access::Everything,
        }
    }
}
