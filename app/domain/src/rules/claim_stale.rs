use super::Context;
use crate::finding::{Code, Finding};
use crate::report::ClaimState;

/// A claim turns stale only after the grace period, so none is applied here.
pub fn check(context: &Context) -> Vec<Finding> {
    context.dead_claims(Code::ClaimStale, ClaimState::Stale)
}
