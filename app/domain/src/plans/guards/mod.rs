//! The guard for disks, which every call of every action passes: what the call would do, and who
//! may be writing.

mod data_moves;
mod effects;
mod reaper;
mod rewrite;
mod writers;

pub(super) use reaper::claims_it_would_free;
pub use writers::objection;
pub(super) use writers::{EarlierSteps, check_plan};
