//! How near a goal is to being met.

use jiff::SignedDuration;

use crate::text::Sentence;

#[derive(Debug, PartialEq)]
pub enum Progress {
    /// The goal is not met yet. The sentence says what is left.
    Waiting(Sentence),
    /// The goal is met, and must stay met for this long.
    Settling(SignedDuration, Sentence),
    /// The sentence says what was seen.
    Met(Sentence),
    /// The goal is not met, and waiting longer would not help.
    Missed(Sentence),
}
