//! Turns what a drain's plan foretells into maintenance, so that nobody is paged for it.

use jiff::{SignedDuration, Timestamp};

use super::plan::Plan;
use super::runs::Run;
use crate::memory::Maintenance;
use crate::text::{Sentence, span};

pub(super) const DEFAULT_QUIET: SignedDuration = SignedDuration::from_hours(1);

impl Plan {
    /// Has applying the plan mute what it has foretold, and tells the operator so.
    pub(super) fn keep_quiet(&mut self, quiet: SignedDuration) {
        if !quiet.is_zero() && !self.foretold.names().is_empty() {
            self.quiet = quiet;
            self.affected.push(self.promise_of_quiet());
        }
    }

    /// Takes that promise back, for a plan that no dashboard will hear of.
    pub fn forgo_quiet(&mut self) {
        if self.quiet.is_zero() {
            return;
        }
        let promise = self.promise_of_quiet();
        self.affected.retain(|line| *line != promise);
        self.quiet = SignedDuration::ZERO;
        self.affected.push(
            "No dashboard hears of this drain, so nothing is muted. With --server it would be."
                .into(),
        );
    }

    fn promise_of_quiet(&self) -> Sentence {
        say!(
            "What this plan foretells of {} is muted until the node is enabled, or for {} at most. Anything else alerts.",
            Sentence::list(self.foretold.names()),
            span(self.quiet)
        )
    }
}

impl Run {
    /// The maintenance that starting this run begins, if it begins any.
    pub fn maintenance(&self, start: Timestamp) -> Option<Maintenance> {
        if self.plan.quiet.is_zero() {
            return None;
        }
        Some(Maintenance {
            id: self.id.clone(),
            subject: self.plan.target.clone(),
            start,
            until: start + self.plan.quiet,
            reason: self.reason.clone().unwrap_or("The node is drained.".into()),
            by: self.actor.clone(),
            foretold: Some(self.plan.foretold.clone()),
        })
    }
}
