//! The list of actions, each with its target and its words. Findings offer actions, and plans carry
//! them out.

use std::collections::BTreeMap;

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
    GrowVolume,
    /// Takes a volume snapshot at the storage provider.
    SnapshotVolume,
    /// Makes a new volume from a volume snapshot.
    RestoreSnapshot,
    DeleteSnapshot,
    /// Removes what an interrupted detach left in Nomad.
    RemovePlaceholder,
    DrainNode,
    /// Makes a drained node eligible again.
    EnableNode,
    /// Vouches that the writers in doubt on a volume's disk have stopped. It sends nothing to
    /// Nomad.
    ConfirmStopped,
    /// Vouches that all the writers in doubt on a node have stopped.
    ConfirmNodeStopped,
    /// Vouches that a plugin's disks have no writer that a damaged memory has lost.
    ConfirmNoLostWriters,
    /// Has Nomad place what is blocked or has failed.
    EvaluateJob,
    ReplaceAllocation,
    /// Vouches that a job may do without the data that it left on a host volume. It sends nothing
    /// to Nomad.
    AcceptNewCopy,
    /// Frees a job from the dynamic host volume that `sticky` ties it to.
    ReleaseStickyClaim,
    MuteFinding,
    UnmuteFinding,
}

impl Action {
    fn descriptor(self) -> Descriptor {
        match self {
            Self::StopJob => Descriptor::new(
                "Stop",
                Kind::Job,
                "Stop the job and wait for its allocations to end. Nomad keeps its spec.",
            )
            .destructive(),
            Self::PurgeJob => Descriptor::new(
                "Purge",
                Kind::Job,
                "Remove the job from Nomad, and check that it stays gone.",
            )
            .destructive(),
            Self::DetachVolume => Descriptor::new(
                "Detach",
                Kind::Volume,
                "Release the volume's dead claims, then place the jobs that wait for it.",
            ),
            Self::ForceDeregisterVolume => Descriptor::new(
                "Force-deregister",
                Kind::Volume,
                "Remove the volume from Nomad with its dead claims. The data stays, and csiwatch can restore it.",
            )
            .destructive(),
            Self::RestoreVolume => Descriptor::new(
                "Restore",
                Kind::Volume,
                "Register the volume again as it was.",
            )
            .taking_secrets(),
            Self::SnapshotVolume => Descriptor::new("Snapshot", Kind::Volume, "Have the provider take a volume snapshot, and wait until it is ready.").taking_secrets(),
Self::RestoreSnapshot => Descriptor::new("Restore a snapshot of", Kind::Volume, "Make a new volume on a new disk from a volume snapshot. This one stays as it is.").taking_secrets(),
Self::DeleteSnapshot => Descriptor::new("Delete a snapshot of", Kind::Volume, "Remove one volume snapshot at the provider, for good.").destructive().taking_secrets(),
Self::GrowVolume => Descriptor::new("Grow", Kind::Volume, "Make its disk and its file system larger. That cannot be undone.").taking_secrets(),
            Self::RemovePlaceholder => Descriptor::new(
                "Remove",
                Kind::Volume,
                "Remove what an interrupted detach left in Nomad.",
            ),
            Self::DrainNode => Descriptor::new(
                "Drain",
                Kind::Node,
                "Move controllers, then consumers, and stop the plugins only when every claim is released.",
            ),
            Self::EnableNode => Descriptor::new(
                "Enable",
                Kind::Node,
                "Make the node eligible again, so that its plugins start and it takes work.",
            ),
            Self::ConfirmStopped => Descriptor::new(
                "Confirm one writer on",
                Kind::Volume,
                "Put on record that its former writer has stopped. Nothing is sent to Nomad.",
            ),
            Self::ConfirmNodeStopped => Descriptor::new(
                "Confirm no writer on",
                Kind::Node,
                "Put on record that every writer in doubt on it has stopped. Nothing is sent to Nomad.",
            ),
            Self::ConfirmNoLostWriters => Descriptor::new(
                "Confirm no lost writer of",
                Kind::Plugin,
                "Put on record that no forgotten writer is on its disks. Nothing is sent to Nomad.",
            ),
            Self::EvaluateJob => Descriptor::new(
                "Evaluate",
                Kind::Job,
                "Have Nomad place what is blocked or has failed, and see it come up.",
            ),
            Self::ReplaceAllocation => Descriptor::new(
                "Replace",
                Kind::Allocation,
                "Stop it, and see a new one come up. Unlike a restart, that mounts its volumes afresh.",
            ),
            Self::AcceptNewCopy => Descriptor::new(
                "Accept the new copy of",
                Kind::Job,
                "Put on record that it may do without the data that it left behind. Nothing is sent to Nomad.",
            ),
            Self::ReleaseStickyClaim => Descriptor::new(
                "Release the sticky claim of",
                Kind::Job,
                "Let it start on another host volume of the same name. Its data stays where it is.",
            )
            .destructive(),
Self::MuteFinding => Descriptor::of_mute("Mute a finding on"),
            Self::UnmuteFinding => Descriptor::of_mute("Unmute a finding on"),
        }
    }

    /// The words before the target's name, on a button and in the audit log.
    pub fn verb(self) -> &'static str {
        self.descriptor().verb
    }

    /// `None` for a mute and an unmute, which are in the audit log but are never planned.
    pub fn target_kind(self) -> Option<Kind> {
        self.descriptor().target_kind
    }

    /// What the action does, for a menu.
    pub fn purpose(self) -> &'static str {
        self.descriptor().purpose
    }

    /// Whether the action takes something away that no later step brings back.
    pub fn is_destructive(self) -> bool {
        self.descriptor().is_destructive
    }

    /// Whether the action's form asks for the volume's secrets and mount flags, which Nomad never
    /// returns.
    pub fn takes_secrets(self) -> bool {
        self.descriptor().takes_secrets
    }

    /// Whether the action is about one volume snapshot, whose ID it must be given.
    pub fn needs_snapshot(self) -> bool {
        matches!(self, Self::RestoreSnapshot | Self::DeleteSnapshot)
    }

    /// The `csiwatch fix` command that takes this action.
    pub fn command(
        self,
        target: &Ref,
        options: &BTreeMap<String, String>,
        region: Option<&str>,
    ) -> String {
        let mut words = format!("csiwatch fix {self}");
        for (name, value) in options {
            // With `=`, a value that starts with a dash stays a value.
            words += &format!(" --{name}={}", shell::quote(value));
        }
        let mut command = shell::about(&words, "--namespace", target);
        shell::name_region([&mut command], region);
        command
    }
}

/// All that pages and commands know of an action. The methods of [`Action`] explain the fields.
struct Descriptor {
    verb: &'static str,
    target_kind: Option<Kind>,
    purpose: &'static str,
    is_destructive: bool,
    takes_secrets: bool,
}

impl Descriptor {
    fn new(verb: &'static str, target_kind: Kind, purpose: &'static str) -> Self {
        Self {
            verb,
            target_kind: Some(target_kind),
            purpose,
            is_destructive: false,
            takes_secrets: false,
        }
    }

    fn of_mute(verb: &'static str) -> Self {
        Self {
            verb,
            target_kind: None,
            purpose: "Mutes are on the page of each finding.",
            is_destructive: false,
            takes_secrets: false,
        }
    }

    fn destructive(mut self) -> Self {
        self.is_destructive = true;
        self
    }

    fn taking_secrets(mut self) -> Self {
        self.takes_secrets = true;
        self
    }
}
