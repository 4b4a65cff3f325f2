//! What is done and what is left of an action that was cut short.

use serde::Serialize;
use utoipa::ToSchema;

use super::run::Run;
use crate::diagnosis::Remedy;
use crate::names::Ref;
use crate::plans::steps::{Goal, Progress};
use crate::report::Report;
use crate::text::Sentence;

#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(as = RunStanding)]
pub struct RemainingWork {
    pub done: Vec<Sentence>,
    /// Each with the way to do it.
    pub left: Vec<Remedy>,
}

/// Whether Nomad now shows what an action was taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Reached,
    NotReached,
}

/// Collects the [`RemainingWork`] of one run. Each action's `review` function writes into it.
pub struct Review<'a> {
    pub run: &'a Run,
    pub report: &'a Report,
    pub target: &'a Ref,
    work: RemainingWork,
}

impl<'a> Review<'a> {
    pub fn new(run: &'a Run, report: &'a Report) -> Self {
        Self {
            run,
            report,
            target: &run.plan.target,
            work: RemainingWork::default(),
        }
    }

    pub fn finish(self) -> RemainingWork {
        self.work
    }

    pub fn done(&mut self, what: Sentence) {
        self.work.done.push(what);
    }

    /// Adds something that is left for the operator to do.
    pub fn offer(&mut self, remedy: Remedy) {
        self.work.left.push(remedy);
    }

    /// Adds something that is left for Nomad or a task to do.
    pub fn wait_for(&mut self, what: Sentence) {
        self.offer(Remedy::advice(what));
    }

    /// Offers to take the same action on the same target again.
    pub fn offer_again(&mut self, why: Sentence) {
        self.offer(self.run.plan.again(why));
    }

    /// Notes the goal as done if it is met, and otherwise offers the action again.
    pub fn expect(&mut self, goal: &Goal) -> Outcome {
        match goal.progress(self.report) {
            Progress::Met(seen) | Progress::Settling(_, seen) => {
                self.done(seen);
                Outcome::Reached
            }
            Progress::Waiting(left) | Progress::Missed(left) => {
                self.offer_again(left);
                Outcome::NotReached
            }
        }
    }

    /// For an action that removes its target from Nomad.
    pub fn expect_absent(&mut self, is_listed: bool) -> Outcome {
        if is_listed {
            self.offer_again(say!("Nomad lists {}.", self.target));
            return Outcome::NotReached;
        }
        self.target_is_gone()
    }

    /// Nothing is left to do for a target that Nomad no longer has.
    pub fn target_is_gone(&mut self) -> Outcome {
        self.done(say!("Nomad does not list {}.", self.target));
        Outcome::Reached
    }
}
