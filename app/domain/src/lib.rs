//! What is true of a Nomad cluster's CSI storage, why it is broken, and how to repair it.
//!
//! Everything here is a pure function: no I/O, and time is an argument.
//!
//! ```text
//! Facts + Memory + now -> derive -> Report -> View -> page, JSON
//!                                   Report -> Plan, history, alerts
//! ```

#[macro_use]
mod sentence;

pub mod alerts;
pub mod causes;
mod clock;
pub mod facts;
pub mod finding;
mod focus;
mod health;
pub mod history;
pub mod list;
pub mod markdown;
mod memory;
mod mutes;
mod names;
pub mod plans;
pub mod redact;
pub mod report;
mod rules;
mod shell;
pub mod snapshot;
mod view;

pub use facts::Facts;
pub use focus::Focus;
pub use health::Health;
pub use memory::{Memory, UnprovenRelease};
pub use mutes::{Mute, Muted};
pub use names::{Id, Key, Kind, Ref, escape};
pub use report::{Report, STALE_AFTER, derive};
pub use sentence::{Sentence, count, parse_duration, span};
pub use shell::name_region;
pub use view::{Access, Board, Counts, Hit, Line, Rights, Summary, View};
