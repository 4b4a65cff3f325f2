//! What csiwatch can do. Findings offer these, and plans carry them out.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};
use utoipa::ToSchema;

use crate::names::{Kind, Ref};
use crate::text::shell;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
    Serialize,
    Deserialize,
    ToSchema,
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
    /// Vouches that the writers in doubt on a volume's disk have stopped. It sends nothing to Nomad.
    ConfirmStopped,
    /// Likewise for all the writers in doubt on a node.
    ConfirmNodeStopped,
    /// Likewise for the writers of a plugin's disks that a damaged memory may have lost.
    ConfirmNoLostWriters,
    /// Has Nomad place what is blocked or has failed.
    EvaluateJob,
    ReplaceAllocation,
    MuteFinding,
    UnmuteFinding,
}

impl Action {
    /// `None` for those that are only ever audited, and never planned.
    pub fn target_kind(self) -> Option<Kind> {
        match self {
            Self::MuteFinding | Self::UnmuteFinding => None,
            Self::StopJob | Self::PurgeJob | Self::EvaluateJob => Some(Kind::Job),
            Self::ReplaceAllocation => Some(Kind::Allocation),
            Self::DetachVolume
            | Self::ForceDeregisterVolume
            | Self::RestoreVolume
            | Self::RemovePlaceholder
            | Self::ConfirmStopped => Some(Kind::Volume),
            Self::DrainNode | Self::EnableNode | Self::ConfirmNodeStopped => Some(Kind::Node),
            Self::ConfirmNoLostWriters => Some(Kind::Plugin),
        }
    }

    /// The same from a terminal.
    pub fn command(self, target: &Ref, region: Option<&str>) -> String {
        let mut command = shell::about(&format!("csiwatch fix {self}"), "--namespace", target);
        shell::name_region([&mut command], region);
        command
    }

    /// It takes something away that no later step brings back.
    pub fn is_destructive(self) -> bool {
        matches!(
            self,
            Self::StopJob | Self::PurgeJob | Self::ForceDeregisterVolume
        )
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
            Self::ConfirmStopped => "Confirm one writer on",
            Self::ConfirmNodeStopped => "Confirm no writer on",
            Self::ConfirmNoLostWriters => "Confirm no lost writer of",
            Self::EvaluateJob => "Evaluate",
            Self::ReplaceAllocation => "Replace",
            Self::MuteFinding => "Mute a finding on",
            Self::UnmuteFinding => "Unmute a finding on",
        }
    }
}
