//! How many details one refresh reads. Only the first read is cut into stretches, so that there is something to show.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use domain::facts::Source;
use domain::{Kind, Ref};

/// What fits in here is read in one go. What will not fit waits for the second stretch.
const FIRST_STRETCH: Duration = Duration::from_secs(2);
/// Two of them, with their lists, end before the facts of the first are stale.
const STRETCH: Duration = Duration::from_secs(4);
/// Of each kind, so many are read however late it is. The plugins and their jobs are among them.
const AT_LEAST: usize = 11;
/// Before this, the replies so far say little of how long all will take.
const TELLING: Duration = Duration::from_millis(80);

#[derive(Default)]
pub struct Pace {
    /// For the details of one kind. `None` reads all.
    left: Option<Duration>,
    pub is_first: bool,
    /// The kinds of which some have never been asked for.
    pub behind: BTreeSet<Source>,
    /// In any stretch. What fails or changes at every try must not keep the rest from its turn.
    asked: HashSet<Ref>,
    /// Some that were due again were left out, so a last refresh must read all.
    has_skipped: bool,
}

impl Pace {
    pub fn first() -> Self {
        Self {
            left: Some(FIRST_STRETCH),
            is_first: true,
            ..Self::default()
        }
    }

    /// Without a limit once all has had its turn.
    pub fn next(self) -> Self {
        if self.behind.is_empty() {
            return Self::default();
        }
        Self {
            left: Some(STRETCH),
            is_first: false,
            behind: BTreeSet::new(),
            ..self
        }
    }

    pub fn is_through(&self) -> bool {
        self.behind.is_empty() && !self.has_skipped
    }

    /// Those to ask for, in their order.
    pub fn choose(&mut self, due: Vec<Ref>) -> Vec<Ref> {
        let (mut again, new): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|it| self.asked.contains(it));
        self.has_skipped |= again.len() > AT_LEAST;
        again.truncate(AT_LEAST);
        again.extend(new);
        again
    }

    /// Whether to ask for that one, when `asked` of `total` have taken so long.
    pub fn allows(&mut self, object: &Ref, asked: usize, total: usize, taken: Duration) -> bool {
        let Some(left) = self.left else { return true };
        // A claim can be judged only beside its holder.
        let is_early = object.kind == Kind::Volume && !self.behind.is_empty();
        let needed = if self.is_first && taken >= TELLING {
            taken.mul_f64(total as f64 / asked.max(1) as f64)
        } else {
            taken
        };
        let is_allowed = !is_early && (asked < AT_LEAST || needed < left);
        self.asked.extend(is_allowed.then(|| object.clone()));
        is_allowed
    }

    pub fn spend(&mut self, source: Source, taken: Duration, is_through: bool) {
        self.behind.extend((!is_through).then_some(source));
        self.left = self.left.map(|left| match () {
            () if !is_through => Duration::ZERO,
            () if self.is_first => left.saturating_sub(taken),
            () => left,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(kind: Kind, number: usize) -> Ref {
        Ref::new(kind, None, number.to_string())
    }

    fn later() -> Pace {
        Pace {
            behind: [Source::Nodes].into(),
            ..Pace::first()
        }
        .next()
    }

    #[test]
    fn the_first_stretch_gives_up_what_will_not_fit_and_a_later_one_uses_its_time() {
        let allows = |mut pace: Pace, asked, total, ms| {
            pace.allows(
                &object(Kind::Node, 0),
                asked,
                total,
                Duration::from_millis(ms),
            )
        };
        assert!(
            allows(Pace::first(), 16, 5_000, 79)
                && allows(Pace::first(), 16, 300, 100)
                && !allows(Pace::first(), 16, 500, 100)
        );
        assert!(allows(later(), 16, 500, 3_999) && !allows(later(), 16, 500, 4_000));
        assert!(allows(Pace::first(), 10, 500, 9_000) && allows(Pace::default(), 16, 500, 90_000));
    }

    #[test]
    fn volumes_wait_until_all_else_is_read_and_not_for_a_node_that_hangs() {
        let mut pace = later();
        let allows =
            |pace: &mut Pace, kind, asked| pace.allows(&object(kind, 0), asked, 50, Duration::ZERO);
        pace.spend(Source::Nodes, Duration::from_secs(5), true);
        assert!(allows(&mut pace, Kind::Volume, 20));
        pace.spend(Source::Jobs, Duration::from_secs(1), false);
        assert!(
            !allows(&mut pace, Kind::Volume, 0)
                && allows(&mut pace, Kind::Plugin, 0)
                && !allows(&mut pace, Kind::Plugin, 20)
        );
    }

    #[test]
    fn details_that_are_due_at_every_try_each_get_their_turn_and_then_one_refresh_reads_all() {
        let (mut pace, mut stretches) = (later(), Vec::new());
        loop {
            let chosen = pace.choose(
                (0..100)
                    .map(|number| object(Kind::Volume, number))
                    .collect(),
            );
            let allowed = |(asked, it): &(usize, &Ref)| {
                pace.allows(
                    it,
                    *asked,
                    chosen.len(),
                    Duration::from_millis(100) * *asked as u32,
                )
            };
            let asked = chosen.iter().enumerate().take_while(allowed).count();
            pace.spend(Source::Volumes, STRETCH, asked == chosen.len());
            stretches.push(asked);
            if pace.is_through() || stretches.len() > 9 {
                break;
            }
            pace = pace.next();
        }
        assert_eq!(stretches, [40, 40, 40, 13, 100]);
    }
}
