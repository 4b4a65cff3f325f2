//! What is true of a Nomad cluster's CSI storage, why it is broken, and how to repair it.
//!
//! Everything here is a pure function: no I/O, and time is an argument. The modules are floors, and
//! each uses only those above it in this file. `server/tests/floors.rs` holds them to that.

#[macro_use]
mod text;
mod access;
mod action;
mod clock;
mod code;
mod health;
mod names;
mod table;

pub mod facts;

mod memory;

pub mod state;

pub mod diagnosis;

mod report;

pub mod alerts;
pub mod history;
pub mod plans;
pub mod survey;

pub mod snapshot;
pub mod view;

#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

pub use access::{Access, Rights, WriteRight};
pub use action::Action;
pub use code::{Code, Severity};
pub use facts::Facts;
pub use health::Health;
pub use memory::{EndedMute, LONGEST_MUTE, Maintenance, Memory, Mute, Muted, salvage_memory};
pub use names::{AllocationId, Key, Kind, Name, NodeId, PluginId, Ref};
pub use report::{Report, STALE_AFTER, derive, derive_after};
pub use table::{Identified, Shared, Table};
pub use text::{Sentence, bytes, count, exact, latency, parse_duration, rate, redact, shell, span};
pub use view::{HasPage, Tone, View, escape};
