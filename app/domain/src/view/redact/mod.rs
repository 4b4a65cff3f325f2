//! Copies a report, a plan or an incident without what a viewer may not read. Health is judged
//! before this, on the whole report, so it stays true.
//!
//! Every copy here is built field by field, so a new field does not compile until someone decides
//! who may see it. A copied row that equals its original is dropped in favour of the original, so a
//! viewer costs memory only for the rows that differ.

mod findings;
mod history;
#[cfg(test)]
mod host_volume_tests;
mod host_volumes;
mod incidents;
mod objects;
mod redactor;
mod runs;
#[cfg(test)]
mod tests;

pub use history::{saved_volume, timeline_entry};
pub use incidents::incident;
pub use objects::{disk_user, report};
pub use redactor::Redactor;
pub use runs::{blocked, interrupted_work, precondition, run};
