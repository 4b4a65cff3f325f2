//! The log that may say why. A finding only points at it: what it says is never part of a report.

use jiff::Timestamp;

use crate::names::{Key, Name, Ref};

#[derive(Clone, Debug, PartialEq)]
pub struct LogSource {
    /// The plugin's, whose words they are. Reading them takes `read-logs` in its namespace.
    pub allocation: Ref,
    pub log: Log,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Log {
    /// Each failure is another source, and so is read once.
    Task { name: Name, failed_at: Timestamp },
    /// What the leader logs when it cannot release a claim on that volume.
    Leader { volume: Key },
}
