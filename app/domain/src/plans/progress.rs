use jiff::SignedDuration;

use crate::text::Sentence;

/// How near a goal is.
#[derive(Debug, PartialEq)]
pub enum Progress {
    /// Says what is left.
    Waiting(Sentence),
    /// Met, but it must stay met for this long.
    Settling(SignedDuration, Sentence),
    /// Says what was seen.
    Met(Sentence),
    /// Waiting longer would not help.
    Missed(Sentence),
}
