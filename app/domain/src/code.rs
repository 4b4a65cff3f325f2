//! The codes of findings, and their severities. All else about a code is in its rule, under `diagnosis/rules/`.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};
use utoipa::ToSchema;

use crate::health::Health;

/// The kind of a finding. A code is never renamed, because scripts match on it. Rules run in this order, and a
/// finding can be caused only by one made before it, so causes cannot form a cycle.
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
    DataLeftBehind,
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
    VolumeNotGrown,
    VolumeSlow,
    SnapshotOverdue,
    FsckNeeded,
    NodeIdShared,
    ProbeSilent,
    VolumeDuplicate,
    VolumeMissing,
    HostVolumeUnavailable,
    SingleWriterConflict,
    AttachLimit,
    MountFailed,
    MountStalled,
    PlacementBlocked,
    JobDown,
    WriterUnfenced,
    DataUnpinned,
    ModeNotAllowed,
    DriverCannotMount,
    PluginDropped,
    FuseMountsKilled,
}

/// How bad a finding is. The worst comes first.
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
    /// The best health that the cluster's verdict can have while such a finding is open.
    pub fn ceiling(self) -> Health {
        match self {
            Self::Critical => Health::Down,
            Self::Warning => Health::Degraded,
            Self::Info => Health::Healthy,
        }
    }

    /// `Critical` if the condition holds, and otherwise `Warning`.
    pub(crate) fn critical_if(condition: bool) -> Self {
        if condition {
            Self::Critical
        } else {
            Self::Warning
        }
    }
}
