//! Words for people and for shells. Text from the cluster stays text in all of them.

#[macro_use]
mod sentence;

mod quantities;
pub mod redact;
pub mod shell;

pub use quantities::{bytes, count, exact, parse_duration, span};
pub use sentence::Sentence;
