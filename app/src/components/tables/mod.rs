//! The table columns of each kind of row, as implementations of `Tabular`.

mod disks;
mod events;
mod findings;
mod history;
mod host_volumes;
mod instances;
mod objects;
mod writers;

pub use history::incident_state;
pub use host_volumes::{StickyClaimRow, TaskRow};
pub use objects::{nomad_status, probe_status, running_count};
