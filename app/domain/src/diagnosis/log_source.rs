//! Points at the log that may explain a finding. The log's text is never part of a report.

use jiff::Timestamp;

use crate::names::{Key, Name, Ref};

#[derive(Clone, Debug, PartialEq)]
pub struct LogSource {
    /// The allocation of the plugin whose words the log has. A viewer needs `read-logs` in its namespace to see them.
    pub allocation: Ref,
    pub log: Log,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Log {
    /// The log of a task. The time makes each failure a new source, so the log is read once for each failure.
    Task { name: Name, failed_at: Timestamp },
    /// What Nomad's leader logs when it cannot release a claim on the volume.
    Leader { volume: Key },
}
