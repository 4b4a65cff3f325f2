//! Why a state is broken. Rules read it and return findings, which are then grouped by cause, and muted.

mod accounts;
pub(crate) mod by_hand;
pub mod causes;
mod context;
mod finding;
mod log_source;
pub mod mutes;
pub(crate) mod rules;

pub(crate) use accounts::Accounts;
pub use finding::{Evidence, Finding, Remedy, Unchecked};
pub use log_source::{Log, LogSource};
