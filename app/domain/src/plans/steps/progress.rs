//! The answer to reading a step's goal back from Nomad. The runner asks again until the goal is met
//! or missed, or the step's time is up.

use jiff::SignedDuration;

use crate::text::Sentence;

#[derive(Debug, PartialEq)]
pub enum Progress {
    /// The goal is not met yet. The sentence says what is left.
    Waiting(Sentence),
    /// The goal holds now, but counts as met only once it has held for this long. For example, an
    /// allocation that has just started may still crash.
    Settling(SignedDuration, Sentence),
    /// The goal is met. The sentence says what was seen.
    Met(Sentence),
    /// The goal is not met, and waiting longer would not help. The sentence says why.
    Missed(Sentence),
}
