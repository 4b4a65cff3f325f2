//! What csiwatch can do. Findings offer these, and plans carry them out.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};
use utoipa::ToSchema;

use crate::facts::Cluster;
use crate::text::shell;
use crate::{Kind, Ref};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString, IntoStaticStr, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    StopJob,
    PurgeJob,
    DetachVolume,
    ForceDeregisterVolume,
    RestoreVolume,
    /// Removes what an interrupted detach left in Nomad.
    RemovePlaceholder,
    DrainNode,
    /// Makes a drained node eligible again.
    EnableNode,
    MuteFinding,
    UnmuteFinding,
}

impl Action {
    /// `None` for those that are only ever audited, and never planned.
    pub fn target_kind(self) -> Option<Kind> {
        match self {
            Self::MuteFinding | Self::UnmuteFinding => None,
            Self::StopJob | Self::PurgeJob => Some(Kind::Job),
            Self::DetachVolume | Self::ForceDeregisterVolume | Self::RestoreVolume | Self::RemovePlaceholder => {
                Some(Kind::Volume)
            }
            Self::DrainNode | Self::EnableNode => Some(Kind::Node),
        }
    }

    /// The same from a terminal.
    pub fn command(self, target: &Ref, cluster: &Cluster) -> String {
        let mut command = shell::about(&format!("csiwatch fix {self}"), "--namespace", target);
        shell::name_region([&mut command], cluster);
        command
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::StopJob => "Stop",
            Self::PurgeJob => "Purge",
            Self::DetachVolume => "Detach",
            Self::ForceDeregisterVolume => "Force-deregister",
            Self::RestoreVolume => "Restore",
            Self::RemovePlaceholder => "Remove",
            Self::DrainNode => "Drain",
            Self::EnableNode => "Enable",
            Self::MuteFinding => "Mute a finding on",
            Self::UnmuteFinding => "Unmute a finding on",
        }
    }
}
