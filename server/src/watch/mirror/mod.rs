//! A copy of what Nomad holds, brought up to date with as few calls as will do. An object whose
//! index has not moved is not fetched again.
//!
//! `state.rs` has the copy, `refresh.rs` the order in which it is read, and there is a file for
//! each kind of object.

mod allocations;
mod budget;
mod cluster;
mod evaluations;
mod facts;
mod fetch;
mod host_volumes;
mod jobs;
mod namespaces;
mod nodes;
mod plugins;
mod refresh;
mod state;
mod volumes;

pub use facts::{facts, node_attributes};
pub use refresh::{continue_first_read, lists_to_follow, moved_lists, refresh};
pub use state::{Mirror, Progress};
