use serde::Serialize;

/// What a check rests on.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// Nomad's records, with what a dashboard remembers and its probes see.
    Dashboard,
    Nomad,
    Recording,
}
