//! Nomad's time, which all of its timestamps are judged by. It is set from the `Date` of Nomad's replies and runs
//! on the monotonic clock, so this machine's own time of day decides nothing once Nomad has answered.

use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

/// `Date` is cut to whole seconds.
const RESOLUTION: SignedDuration = SignedDuration::from_secs(1);
/// Agents behind one address differ a little, and must not pull the clock to and fro.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(2);
const LARGE_SKEW: SignedDuration = SignedDuration::from_secs(30);

static CLOCK: LazyLock<Mutex<Clock>> = LazyLock::new(|| {
    Clock {
        instant: Instant::now(),
        time: own_time(),
    }
    .into()
});

/// One moment, on both clocks.
struct Clock {
    instant: Instant,
    time: Timestamp,
}

impl Clock {
    fn at(&self, instant: Instant) -> Timestamp {
        let (later, earlier) = (
            instant.duration_since(self.instant),
            self.instant.duration_since(instant),
        );
        self.time
            .saturating_add(later)
            .and_then(|time| time.saturating_sub(earlier))
            .unwrap_or(self.time)
    }

    /// Nomad wrote `date` at some moment between `asked` and `answered`.
    fn correct(&mut self, date: Timestamp, asked: Instant, answered: Instant) {
        let is_behind = date.duration_since(self.at(answered)) > TOLERANCE;
        let is_ahead = self.at(asked).duration_since(date) > RESOLUTION + TOLERANCE;
        if is_behind || is_ahead {
            *self = Self {
                instant: answered,
                time: date.saturating_add(RESOLUTION / 2).unwrap_or(date),
            };
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "the one place that may")]
fn own_time() -> Timestamp {
    Timestamp::now()
}

pub fn now() -> Timestamp {
    at(Instant::now())
}

pub fn at(instant: Instant) -> Timestamp {
    CLOCK.lock().unwrap().at(instant)
}

/// Takes in the `Date` of a reply that has just come.
pub fn hear(date: &str, asked: Instant) {
    if let Ok(date) = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date) {
        CLOCK.lock().unwrap().correct(date, asked, Instant::now());
    }
}

/// How far this machine's clock is ahead of Nomad's.
pub fn skew() -> SignedDuration {
    own_time().duration_since(now())
}

/// In words, when it is large.
pub fn large_skew() -> Option<String> {
    let skew = skew();
    // Half a minute more, so that ten minutes less a second does not read as nine.
    let amount = domain::span(
        skew.abs()
            + if skew.abs().as_mins() >= 2 {
                LARGE_SKEW
            } else {
                RESOLUTION / 2
            },
    );
    let way = if skew.is_negative() {
        "behind"
    } else {
        "ahead of"
    };
    (skew.abs() >= LARGE_SKEW).then(|| {
        format!(
            "The clock of csiwatch's machine is {amount} {way} Nomad's. csiwatch goes by Nomad's."
        )
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn it_is_set_only_by_a_date_that_cannot_be_right_by_it() {
        let (asked, time) = (Instant::now(), Timestamp::constant(1_000, 0));
        let answered = asked + Duration::from_secs(5);
        for (date, expected) in [
            (1_007, 1_005),
            (1_008, 1_008),
            (997, 1_005),
            (996, 996),
            (400, 400),
            (1_600, 1_600),
        ] {
            let mut clock = Clock {
                instant: asked,
                time,
            };
            clock.correct(Timestamp::constant(date, 0), asked, answered);
            assert_eq!(clock.at(answered).as_second(), expected, "{date}");
            assert_eq!(
                clock.at(answered).duration_since(clock.at(asked)).as_secs(),
                5,
                "ages never change"
            );
        }
    }
}
