//! Where a check's facts came from.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// Nomad's records, with what a dashboard remembers and what its probes see.
    Dashboard,
    /// Only Nomad's records.
    Nomad,
    /// A snapshot, or an archive of `nomad operator debug`.
    Recording,
}
