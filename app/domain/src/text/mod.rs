//! Text for people and for shells: sentences with links, quantities, commands, and the masking of
//! secrets. Text from the cluster is never interpreted in any of them.

#[macro_use]
mod sentence;

mod quantities;
pub mod redact;
pub mod shell;

pub use quantities::{bytes, count, exact, latency, parse_duration, rate, span};
pub use sentence::Sentence;
