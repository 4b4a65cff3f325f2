//! What is true of a Nomad cluster's CSI storage, why it is broken, and how to repair it.
//!
//! Everything here is a pure function: no I/O, and time is an argument.
//!
//! ```text
//! Facts + Memory + now -> derive -> Report -> View -> page, JSON
//!                                   Report -> Plan, history, alerts
//! ```

#[macro_use]
mod text;

mod action;
mod clock;
pub mod facts;
pub mod finding;
mod health;
pub mod history;
pub mod list;
mod memory;
mod names;
pub mod plans;
pub mod report;
mod rules;
pub mod snapshot;
mod view;

pub use facts::Facts;
pub use finding::mutes::{Mute, Muted};
pub use finding::{alerts, causes};
pub use health::Health;
pub use memory::{Memory, UnprovenRelease};
pub use names::{Id, Key, Kind, Ref, escape};
pub use report::{Report, STALE_AFTER, derive};
pub use text::quantities::{count, parse_duration, span};
pub use text::redact;
pub use text::sentence::Sentence;
pub use text::shell::name_region;
pub use view::{Access, Board, Counts, Focus, Hit, Line, Rights, Summary, View, markdown};
