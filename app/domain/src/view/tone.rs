//! The colour that a state is shown in, and that lists filter by. URLs and the API spell each tone
//! as the health that has its colour.

use serde::Serialize;
use strum::{Display, EnumIter, EnumString};
use utoipa::ToSchema;

use crate::code::Severity;
use crate::health::Health;
use crate::plans::RunState;

/// Ordered worst first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumIter,
    EnumString,
    Serialize,
    ToSchema,
)]
pub enum Tone {
    #[serde(rename = "down")]
    #[strum(serialize = "down")]
    Bad,
    #[serde(rename = "unknown")]
    #[strum(serialize = "unknown")]
    Unsure,
    #[serde(rename = "degraded")]
    #[strum(serialize = "degraded")]
    Warning,
    #[serde(rename = "healthy")]
    #[strum(serialize = "healthy")]
    Good,
    #[serde(rename = "stopped")]
    #[strum(serialize = "stopped")]
    Neutral,
}

impl From<Health> for Tone {
    fn from(health: Health) -> Self {
        match health {
            Health::Down => Self::Bad,
            Health::Unknown => Self::Unsure,
            Health::Degraded => Self::Warning,
            Health::Healthy => Self::Good,
            Health::Stopped => Self::Neutral,
        }
    }
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Critical => Self::Bad,
            Severity::Warning => Self::Warning,
            Severity::Info => Self::Neutral,
        }
    }
}

impl From<RunState> for Tone {
    fn from(state: RunState) -> Self {
        match state {
            RunState::Succeeded => Self::Good,
            RunState::Failed | RunState::Interrupted => Self::Bad,
            RunState::Planned | RunState::Running => Self::Unsure,
            RunState::Cancelled | RunState::Refused => Self::Neutral,
        }
    }
}
