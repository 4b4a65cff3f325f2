//! One file for each action. Its `plan` writes the steps and the action's own blockers, and its
//! `review` says what is left of a run that was cut short. No action checks for writers: `guards/`
//! does that for every call.

mod accept_new_copy;
mod confirm_stopped;
mod delete_snapshot;
mod detach_volume;
mod drain_node;
mod enable_node;
mod evaluate_job;
mod force_deregister_volume;
mod grow_volume;
mod placement;
mod release_sticky_claim;
mod remove_placeholder;
mod replace_allocation;
mod restore_snapshot;
mod restore_volume;
#[cfg(test)]
mod review_tests;
mod snapshot_source;
#[cfg(test)]
mod snapshot_tests;
mod snapshot_volume;
mod stop_job;

use crate::action::Action;
use crate::plans::blocker::Blocker;
use crate::plans::intent::Intent;
use crate::plans::plan::Plan;
use crate::plans::runs::{Outcome, Review};
use crate::report::Report;

pub(super) use snapshot_volume::offer_first as offer_snapshot_first;

pub(super) fn plan(plan: &mut Plan, report: &Report, intent: &Intent) {
    match intent.action {
        Action::StopJob | Action::PurgeJob => stop_job::plan(plan, report),
        Action::DetachVolume => detach_volume::plan(plan, report, &intent.resolved.plan_id),
        Action::ForceDeregisterVolume => force_deregister_volume::plan(plan, report),
        Action::RestoreVolume => {
            restore_volume::plan(plan, report, intent.resolved.saved_volume.as_deref())
        }
        Action::SnapshotVolume => snapshot_volume::plan(plan, report, intent),
        Action::RestoreSnapshot => restore_snapshot::plan(plan, report, intent),
        Action::DeleteSnapshot => delete_snapshot::plan(plan, report, intent),
        Action::GrowVolume => grow_volume::plan(plan, report, intent),
        Action::RemovePlaceholder => remove_placeholder::plan(plan, report),
        Action::DrainNode => drain_node::plan(plan, report, intent),
        Action::EnableNode => enable_node::plan(plan, report, intent.follow),
        Action::ConfirmStopped | Action::ConfirmNodeStopped | Action::ConfirmNoLostWriters => {
            confirm_stopped::plan(plan, report)
        }
        Action::EvaluateJob => evaluate_job::plan(plan, report),
        Action::ReplaceAllocation => replace_allocation::plan(plan, report),
        Action::AcceptNewCopy => accept_new_copy::plan(plan, report),
        Action::ReleaseStickyClaim => {
            release_sticky_claim::plan(plan, report, intent.resolved.sticky_claim.as_ref())
        }
        Action::MuteFinding | Action::UnmuteFinding => {
            plan.block(Blocker::NothingToDo("needs no plan for a mute"))
        }
    }
}

pub(super) fn review(review: &mut Review) {
    let action = review.run.plan.action;
    let outcome = match action {
        Action::StopJob | Action::PurgeJob => stop_job::review(review),
        Action::DetachVolume => detach_volume::review(review),
        Action::ForceDeregisterVolume => force_deregister_volume::review(review),
        Action::RestoreVolume => restore_volume::review(review),
        // These place no job, so the review ends with their own.
        Action::SnapshotVolume => return snapshot_volume::review(review),
        Action::RestoreSnapshot => return restore_snapshot::review(review),
        Action::DeleteSnapshot => return delete_snapshot::review(review),
        Action::GrowVolume => grow_volume::review(review),
        Action::RemovePlaceholder => remove_placeholder::review(review),
        Action::DrainNode => drain_node::review(review),
        Action::EnableNode => enable_node::review(review),
        Action::ConfirmStopped | Action::ConfirmNodeStopped | Action::ConfirmNoLostWriters => {
            confirm_stopped::review(review)
        }
        Action::ReplaceAllocation => replace_allocation::review(review),
        Action::AcceptNewCopy => accept_new_copy::review(review),
        Action::ReleaseStickyClaim => release_sticky_claim::review(review),
        // All that an evaluation is for is its job's placement, which is reviewed below.
        Action::EvaluateJob | Action::MuteFinding | Action::UnmuteFinding => Outcome::Reached,
    };
    if let Some(removal) = review.run.leftover(review.report) {
        review.offer(removal);
    }
    // While the outcome is not reached, the action is offered again, and its new plan places the
    // jobs.
    let stops_its_job = matches!(action, Action::StopJob | Action::PurgeJob);
    if outcome == Outcome::Reached && !stops_its_job {
        placement::review(review);
    }
}
