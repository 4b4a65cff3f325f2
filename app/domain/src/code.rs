//! The kinds of finding, and how bad one is.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};
use utoipa::ToSchema;

use crate::health::Health;

/// Never renamed, because scripts match on them. Rules run in this order, and a finding can be caused only
/// by one made before it, so causes cannot form a cycle.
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
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    TwoWritersPossible,
    MountedTwice,
    StagingPathShared,
    NodeDown,
    DrainUnsafe,
    JobGhost,
    PluginNeverHealthy,
    PluginGhost,
    ControllerDown,
    NodePluginDown,
    ConsumerWithoutPlugin,
    AllocStuckStopping,
    PluginCountDrift,
    VolumeWithoutPlugin,
    UnmountFailed,
    ReleaseFailing,
    ClaimOrphaned,
    ClaimStale,
    ClaimUnreachable,
    ClaimMissing,
    WriterInDoubt,
    WritersForgotten,
    VolumeAbnormal,
    MountBroken,
    MountMissing,
    MountLeftover,
    VolumeFilling,
    VolumeSlow,
    FsckNeeded,
    NodeIdShared,
    ProbeSilent,
    VolumeDuplicate,
    VolumeMissing,
    SingleWriterConflict,
    AttachLimit,
    MountFailed,
    MountStalled,
    PlacementBlocked,
    JobDown,
    WriterUnfenced,
}

impl Code {
    /// Data is being damaged while it waits, so it is told at once.
    pub fn is_urgent(self) -> bool {
        matches!(self, Self::TwoWritersPossible | Self::MountedTwice)
    }

    /// It says what could happen, and that nothing is wrong yet.
    pub fn is_advice(self) -> bool {
        self == Self::WriterUnfenced
    }
}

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
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
    Info,
}

impl Severity {
    /// The best that the cluster's verdict can be while such a finding is open.
    pub fn ceiling(self) -> Health {
        match self {
            Self::Critical => Health::Down,
            Self::Warning => Health::Degraded,
            Self::Info => Health::Healthy,
        }
    }

    pub(crate) fn critical_if(condition: bool) -> Self {
        if condition {
            Self::Critical
        } else {
            Self::Warning
        }
    }
}
