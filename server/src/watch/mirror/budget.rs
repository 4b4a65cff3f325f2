//! Limits how many details one refresh reads. The first read of a large cluster is split into
//! passes of a few seconds, so that pages have a preview to show. Every later refresh is unlimited.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use domain::facts::Source;
use domain::{Kind, Ref};

/// A kind of object whose details fit into the first pass is read whole. One that will not fit is
/// given up early, and waits for the second pass.
const FIRST_PASS: Duration = Duration::from_secs(2);
/// Two later passes, with their lists, end before the facts of the earlier one are stale.
const LATER_PASS: Duration = Duration::from_secs(4);
/// This many details of each kind are read however late it is. The plugins and their jobs are among
/// them.
const MIN_DETAILS: usize = 11;
/// Before this much time has passed, the replies so far say little about how long all will take.
const MIN_TIME_TO_ESTIMATE: Duration = Duration::from_millis(80);

#[derive(Default)]
pub struct Budget {
    /// The time that the details of the next kind may take. `None` is no limit.
    time_left: Option<Duration>,
    pub is_first_pass: bool,
    /// The kinds that have objects whose detail has never been asked for.
    pub unfinished: BTreeSet<Source>,
    /// The objects that any pass has asked for. One that fails or changes at every try must not
    /// keep the rest from being read.
    asked: HashSet<Ref>,
    /// Some objects that were due a second time were left out, so a last, unlimited pass is needed.
    has_skipped: bool,
}

impl Budget {
    pub fn unlimited() -> Self {
        Self::default()
    }

    pub fn first_pass() -> Self {
        Self {
            time_left: Some(FIRST_PASS),
            is_first_pass: true,
            ..Self::default()
        }
    }

    /// The next pass is unlimited once every object has been asked for.
    pub fn next_pass(self) -> Self {
        if self.unfinished.is_empty() {
            return Self::unlimited();
        }
        Self {
            time_left: Some(LATER_PASS),
            is_first_pass: false,
            unfinished: BTreeSet::new(),
            ..self
        }
    }

    pub fn has_read_all(&self) -> bool {
        self.unfinished.is_empty() && !self.has_skipped
    }

    /// The objects to ask for, in order: a few that an earlier pass has asked for, and then all new
    /// ones.
    pub fn choose(&mut self, due: Vec<Ref>) -> Vec<Ref> {
        let (mut chosen, new): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|it| self.asked.contains(it));
        self.has_skipped |= chosen.len() > MIN_DETAILS;
        chosen.truncate(MIN_DETAILS);
        chosen.extend(new);
        chosen
    }

    /// Whether to ask for that object, when asking for `asked` of `total` has taken so long. If so,
    /// it counts as asked for.
    pub fn allows(&mut self, object: &Ref, asked: usize, total: usize, taken: Duration) -> bool {
        let Some(time_left) = self.time_left else {
            return true;
        };
        // Volumes wait until all else is read, because a claim can be judged only beside its
        // holder.
        if object.kind == Kind::Volume && !self.unfinished.is_empty() {
            return false;
        }
        let needed = if self.is_first_pass && taken >= MIN_TIME_TO_ESTIMATE {
            taken.mul_f64(total as f64 / asked.max(1) as f64)
        } else {
            taken
        };
        if asked >= MIN_DETAILS && needed >= time_left {
            return false;
        }
        self.asked.insert(object.clone());
        true
    }

    /// Notes how long the details of one kind took, and whether all of them were read. The first
    /// pass shares its time among all kinds, and a later pass gives it to each.
    pub fn spend(&mut self, source: Source, taken: Duration, is_finished: bool) {
        if !is_finished {
            self.unfinished.insert(source);
        }
        if let Some(time_left) = &mut self.time_left {
            if !is_finished {
                *time_left = Duration::ZERO;
            } else if self.is_first_pass {
                *time_left = time_left.saturating_sub(taken);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(kind: Kind, number: usize) -> Ref {
        Ref::new(kind, None, number.to_string())
    }

    fn later_pass() -> Budget {
        Budget {
            unfinished: [Source::Nodes].into(),
            ..Budget::first_pass()
        }
        .next_pass()
    }

    #[test]
    fn the_first_pass_gives_up_what_will_not_fit_and_a_later_one_uses_its_time() {
        let allows = |mut budget: Budget, asked, total, ms| {
            budget.allows(
                &object(Kind::Node, 0),
                asked,
                total,
                Duration::from_millis(ms),
            )
        };
        assert!(
            allows(Budget::first_pass(), 16, 5_000, 79)
                && allows(Budget::first_pass(), 16, 300, 100)
                && !allows(Budget::first_pass(), 16, 500, 100)
        );
        assert!(allows(later_pass(), 16, 500, 3_999) && !allows(later_pass(), 16, 500, 4_000));
        assert!(
            allows(Budget::first_pass(), 10, 500, 9_000)
                && allows(Budget::default(), 16, 500, 90_000)
        );
    }

    #[test]
    fn volumes_wait_until_all_else_is_read_and_not_for_a_node_that_hangs() {
        let mut budget = later_pass();
        let allows = |budget: &mut Budget, kind, asked| {
            budget.allows(&object(kind, 0), asked, 50, Duration::ZERO)
        };
        budget.spend(Source::Nodes, Duration::from_secs(5), true);
        assert!(allows(&mut budget, Kind::Volume, 20));
        budget.spend(Source::Jobs, Duration::from_secs(1), false);
        assert!(
            !allows(&mut budget, Kind::Volume, 0)
                && allows(&mut budget, Kind::Plugin, 0)
                && !allows(&mut budget, Kind::Plugin, 20)
        );
    }

    #[test]
    fn details_that_are_due_at_every_try_each_get_their_turn_and_then_one_refresh_reads_all() {
        let (mut budget, mut passes) = (later_pass(), Vec::new());
        loop {
            let chosen = budget.choose(
                (0..100)
                    .map(|number| object(Kind::Volume, number))
                    .collect(),
            );
            let allowed = |(asked, it): &(usize, &Ref)| {
                budget.allows(
                    it,
                    *asked,
                    chosen.len(),
                    Duration::from_millis(100) * *asked as u32,
                )
            };
            let asked = chosen.iter().enumerate().take_while(allowed).count();
            budget.spend(Source::Volumes, LATER_PASS, asked == chosen.len());
            passes.push(asked);
            if budget.has_read_all() || passes.len() > 9 {
                break;
            }
            budget = budget.next_pass();
        }
        assert_eq!(passes, [40, 40, 40, 13, 100]);
    }
}
