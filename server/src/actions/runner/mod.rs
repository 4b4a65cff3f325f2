//! Carries out the steps of one plan. Each call is in the audit log before it is sent, is sent at
//! most once unless repeating it changes nothing, and counts only when its effect has been read back.

mod audit_entry;
mod cancel;
mod cluster;
mod read_back;
mod save;
mod snapshot_records;
mod step_error;
mod steps;
#[cfg(test)]
mod tests;
mod whole_spec;

pub use audit_entry::AuditEntry;
pub use cluster::LiveCluster;
pub use steps::Runner;
