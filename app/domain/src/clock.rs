//! How long each state has lasted, and when the answer will next matter.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::Memory;

pub struct Clock<'a> {
    pub now: Timestamp,
    pub grace: SignedDuration,
    earlier: &'a Memory,
    seen: RefCell<BTreeMap<String, Timestamp>>,
    next_deadline: Cell<Option<Timestamp>>,
}

impl<'a> Clock<'a> {
    pub fn new(now: Timestamp, grace: SignedDuration, earlier: &'a Memory) -> Self {
        Self { now, grace, earlier, seen: RefCell::default(), next_deadline: Cell::default() }
    }

    /// When `state` began: the earlier of its first sighting and `at_latest`, a time from Nomad by which it
    /// had begun. A state that is not asked about is forgotten.
    pub fn since(&self, state: String, at_latest: Option<Timestamp>) -> Timestamp {
        let first_seen = self.earlier.first_seen.get(&state).copied().unwrap_or(self.now);
        let since = at_latest.map_or(first_seen, |hint| hint.min(first_seen));
        self.seen.borrow_mut().insert(state, since);
        since
    }

    pub fn has_passed(&self, since: Timestamp, duration: SignedDuration) -> bool {
        let deadline = since.saturating_add(duration).unwrap_or(Timestamp::MAX);
        if deadline > self.now {
            self.next_deadline.set(Some(self.next_deadline.get().map_or(deadline, |next| next.min(deadline))));
        }
        deadline <= self.now
    }

    /// The start of `state`, once it has outlasted the grace period.
    ///
    /// On a first look, a state that Nomad gives no time for counts as old. Otherwise `check`, which looks
    /// only once, could never report it.
    pub fn overdue(&self, state: String, at_latest: Option<Timestamp>) -> Option<Timestamp> {
        let assumed = self.now.saturating_sub(self.grace).ok().filter(|_| !self.earlier.has_looked);
        let since = self.since(state, at_latest.or(assumed));
        self.has_passed(since, self.grace).then_some(since)
    }

    /// The states seen, and the first moment at which time alone can change the report.
    pub fn finish(self) -> (BTreeMap<String, Timestamp>, Option<Timestamp>) {
        (self.seen.into_inner(), self.next_deadline.get())
    }
}
