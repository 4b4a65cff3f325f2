//! Words for people and for shells. Text from the cluster stays text in all of them.

#[macro_use]
pub mod sentence;

pub mod quantities;
pub mod redact;
pub mod shell;
