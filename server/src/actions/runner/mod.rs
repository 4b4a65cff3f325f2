//! Carries out the steps of one plan. Each call is in the audit log before it is sent, is sent at most once,
//! and counts only when its effect has been read back.

mod cancel;
mod cluster;
mod halt;
mod journal;
mod read_back;
mod save;
mod steps;
#[cfg(test)]
mod tests;

pub use cluster::LiveCluster;
pub use journal::Journal;
pub use steps::Runner;
