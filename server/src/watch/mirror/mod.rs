//! A copy of what Nomad holds, brought up to date with as few calls as will do. An object whose index has
//! not moved is not fetched again.

mod allocations;
mod blind_spots;
mod cluster;
mod facts;
mod held;
mod jobs;
mod nodes;
mod pace;
mod reading;
mod refresh;
mod storage;

pub use held::{Mirror, Progress};
