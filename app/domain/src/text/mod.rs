//! Words for people and for shells. Text from the cluster stays text in all of them.

#[macro_use]
mod sentence;

mod quantities;
pub mod redact;
pub mod shell;

pub use quantities::{bytes, count, exact, latency, parse_duration, rate, span};
pub use sentence::Sentence;
