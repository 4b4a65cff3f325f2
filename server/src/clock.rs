//! A clock that shows Nomad's time, by which all of Nomad's timestamps are judged. It is set from
//! the `Date` header of Nomad's replies and runs on the monotonic clock. So once Nomad has
//! answered, this machine's own time of day decides nothing.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

/// The `Date` header is rounded down to whole seconds.
const RESOLUTION: SignedDuration = SignedDuration::from_secs(1);
/// The clocks of several agents behind one address differ a little. A difference this small is
/// ignored, so that they do not pull the clock to and fro.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(2);
const LARGE_SKEW: SignedDuration = SignedDuration::from_secs(30);

/// Clones share one setting. A new clock shows this machine's time.
#[derive(Clone)]
pub struct Clock(Arc<Mutex<Anchor>>);

impl Default for Clock {
    fn default() -> Self {
        let anchor = Anchor {
            instant: Instant::now(),
            time: machine_time(),
        };
        Self(Arc::new(Mutex::new(anchor)))
    }
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        self.at(Instant::now())
    }

    /// Converts a moment on the monotonic clock to Nomad's time.
    pub fn at(&self, instant: Instant) -> Timestamp {
        self.0.lock().unwrap().at(instant)
    }

    /// Corrects the clock by the `Date` header of a reply that has just arrived. `asked` is when
    /// the request was sent.
    pub fn synchronize(&self, date: &str, asked: Instant) {
        if let Ok(date) = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date) {
            self.0.lock().unwrap().correct(date, asked, Instant::now());
        }
    }

    /// How far this machine's clock is ahead of Nomad's.
    pub fn skew(&self) -> SignedDuration {
        machine_time().duration_since(self.now())
    }

    /// A sentence about the skew, if it is large enough to mention.
    pub fn large_skew(&self) -> Option<String> {
        let skew = self.skew();
        if skew.abs() < LARGE_SKEW {
            return None;
        }
        // `span` rounds down. Add half of its unit, so that ten minutes less a second does not read
        // as nine.
        let half_a_unit = if skew.abs().as_mins() >= 2 {
            SignedDuration::from_secs(30)
        } else {
            RESOLUTION / 2
        };
        let amount = domain::span(skew.abs() + half_a_unit);
        let direction = if skew.is_negative() {
            "behind"
        } else {
            "ahead of"
        };
        Some(format!(
            "The clock of csiwatch's machine is {amount} {direction} Nomad's. csiwatch goes by Nomad's."
        ))
    }
}

/// One moment, as the monotonic clock and Nomad's clock showed it.
struct Anchor {
    instant: Instant,
    time: Timestamp,
}

impl Anchor {
    fn at(&self, instant: Instant) -> Timestamp {
        let time = if instant >= self.instant {
            self.time.saturating_add(instant - self.instant)
        } else {
            self.time.saturating_sub(self.instant - instant)
        };
        time.unwrap_or(self.time)
    }

    /// Nomad wrote `date` at some moment between `asked` and `answered`. The anchor moves only if
    /// no such moment agrees with it.
    fn correct(&mut self, date: Timestamp, asked: Instant, answered: Instant) {
        let is_behind = date.duration_since(self.at(answered)) > TOLERANCE;
        let is_ahead = self.at(asked).duration_since(date) > RESOLUTION + TOLERANCE;
        if is_behind || is_ahead {
            self.instant = answered;
            self.time = date.saturating_add(RESOLUTION / 2).unwrap_or(date);
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "the one place that may")]
fn machine_time() -> Timestamp {
    Timestamp::now()
}

/// The clock that the Nomad client sets. The functions below read it, for code that is not given a
/// [`Clock`].
static GLOBAL: LazyLock<Clock> = LazyLock::new(Clock::default);

pub fn global() -> Clock {
    GLOBAL.clone()
}

pub fn now() -> Timestamp {
    GLOBAL.now()
}

pub fn at(instant: Instant) -> Timestamp {
    GLOBAL.at(instant)
}

pub fn hear(date: &str, asked: Instant) {
    GLOBAL.synchronize(date, asked);
}

pub fn large_skew() -> Option<String> {
    GLOBAL.large_skew()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_a_date_outside_the_tolerance_sets_the_clock() {
        let asked = Instant::now();
        let answered = asked + Duration::from_secs(5);
        for (date, expected) in [
            (1_007, 1_005),
            (1_008, 1_008),
            (997, 1_005),
            (996, 996),
            (400, 400),
            (1_600, 1_600),
        ] {
            let mut anchor = Anchor {
                instant: asked,
                time: Timestamp::constant(1_000, 0),
            };
            anchor.correct(Timestamp::constant(date, 0), asked, answered);
            assert_eq!(anchor.at(answered).as_second(), expected, "{date}");
            assert_eq!(
                anchor
                    .at(answered)
                    .duration_since(anchor.at(asked))
                    .as_secs(),
                5,
                "ages never change"
            );
        }
    }
}
