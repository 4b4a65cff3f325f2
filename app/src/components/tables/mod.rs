//! The columns of each kind of row.

mod disks;
mod events;
mod findings;
mod instances;
mod objects;
mod past;
mod writers;

pub use objects::{probe, running, standing};
pub use past::state as incident_state;
