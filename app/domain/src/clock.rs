//! Tracks how long each passing state has lasted, and when time alone will next change the report.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::names::Name;

/// The clock of one derivation. States are named by text, such as `stopping/ALLOCATION`.
pub struct Clock<'a> {
    pub now: Timestamp,
    pub grace: SignedDuration,
    first_seen: &'a BTreeMap<Name, Timestamp>,
    /// There is no earlier report, so nothing is known of when a state was first seen.
    pub is_first_look: bool,
    seen: RefCell<BTreeMap<Name, Timestamp>>,
    next_deadline: Cell<Option<Timestamp>>,
}

impl<'a> Clock<'a> {
    pub fn new(
        now: Timestamp,
        grace: SignedDuration,
        first_seen: &'a BTreeMap<Name, Timestamp>,
        is_first_look: bool,
    ) -> Self {
        Self {
            now,
            grace,
            first_seen,
            is_first_look,
            seen: RefCell::default(),
            next_deadline: Cell::default(),
        }
    }

    /// When `state` began: the earlier of its first sighting and `at_latest`, a time from Nomad by
    /// which it had begun. A state that is not asked about is forgotten.
    pub fn since(&self, state: impl Into<Name>, at_latest: Option<Timestamp>) -> Timestamp {
        let state = state.into();
        let first_seen = self
            .first_seen
            .get(&state)
            .map_or(self.now, |seen| self.now.min(*seen));
        let since = at_latest.map_or(first_seen, |hint| hint.min(first_seen));
        self.seen.borrow_mut().insert(state, since);
        since
    }

    /// Whether the state held at the last derivation too.
    pub fn has_seen(&self, state: &str) -> bool {
        self.first_seen.contains_key(state)
    }

    /// Whether that much time has passed. If not, the report is derived again when it has.
    pub fn has_passed(&self, since: Timestamp, duration: SignedDuration) -> bool {
        let deadline = since.saturating_add(duration).unwrap_or(Timestamp::MAX);
        if deadline <= self.now {
            return true;
        }
        if self.next_deadline.get().is_none_or(|next| deadline < next) {
            self.next_deadline.set(Some(deadline));
        }
        false
    }

    /// Asks for the report to be derived again just after that moment, or just after now if it has
    /// passed.
    pub fn look_again(&self, after: Timestamp) {
        self.has_passed(after.max(self.now), SignedDuration::from_secs(1));
    }

    /// On a first look, a state that Nomad gives no time for counts as old. Otherwise `check`,
    /// which looks only once, could never report it.
    pub fn assumed_start(&self) -> Option<Timestamp> {
        if self.is_first_look {
            self.now.saturating_sub(self.grace).ok()
        } else {
            None
        }
    }

    /// The start of `state`, once it has outlasted the grace period.
    pub fn overdue(
        &self,
        state: impl Into<Name>,
        at_latest: Option<Timestamp>,
    ) -> Option<Timestamp> {
        let since = self.since(state, at_latest.or(self.assumed_start()));
        if self.has_passed(since, self.grace) {
            Some(since)
        } else {
            None
        }
    }

    /// The states seen, and the first moment at which time alone can change the report.
    pub fn finish(self) -> (BTreeMap<Name, Timestamp>, Option<Timestamp>) {
        (self.seen.into_inner(), self.next_deadline.get())
    }
}
