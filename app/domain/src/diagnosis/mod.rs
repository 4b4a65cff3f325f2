//! Explains why a state is broken. Rules read the state and return findings, which are then grouped by cause, and muted.

pub(crate) mod by_hand;
pub mod causes;
mod context;
mod coverage;
mod evidence;
mod finding;
mod log_source;
pub(crate) mod maintenance;
pub mod mutes;
mod remedy;
mod rule;
pub(crate) mod rules;
#[cfg(test)]
pub(crate) mod testing;

pub(crate) use coverage::FindingCoverage;
pub use evidence::Evidence;
pub use finding::{Finding, Unchecked};
pub use log_source::{Log, LogSource};
pub use remedy::Remedy;
pub use rule::{Flag, Rule};
pub use rules::{quoted_error, rule_for};
