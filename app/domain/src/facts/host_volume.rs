//! Host volumes as Nomad reports them. A node lists all that it offers, static or dynamic. The
//! servers have a record only of the dynamic ones, and of the sticky claims on them.

use std::path::Path;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::volume::Capability;
use crate::names::{AllocationId, Key, Name, NodeId, Ref};

/// An entry in a node's own list of its host volumes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OfferedVolume {
    pub name: Name,
    pub path: Name,
    pub read_only: bool,
    /// `None` for a static volume.
    pub id: Option<Name>,
}

/// The servers' record of a dynamic host volume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DynamicVolume {
    pub id: Name,
    pub name: Name,
    pub namespace: Name,
    pub node: NodeId,
    /// The host volume plugin that made it, such as `mkdir`.
    pub plugin: Name,
    pub capacity_bytes: Option<u64>,
    pub state: DynamicState,
    pub create_index: u64,
    /// `None` until its detail has been read, which happens only once a job is refused it.
    pub capabilities: Option<Vec<Capability>>,
}

/// Nomad keeps calling a volume `ready` after its node has died.
#[derive(Clone, Copy, Debug, Default, PartialEq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DynamicState {
    Pending,
    Ready,
    Unavailable,
    #[default]
    #[serde(other)]
    Unknown,
}

/// Nomad's note that a group with `sticky` set has used a dynamic volume, and must use it again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StickyClaim {
    pub id: Name,
    pub job: Key,
    pub group: Name,
    pub allocation: AllocationId,
    /// The ID of the dynamic volume.
    pub volume: Name,
    pub volume_name: Name,
}

/// All that Nomad says of one host volume. At least one of `offer` and `record` is there.
#[derive(Clone, Copy, Debug)]
pub struct HostVolume<'a> {
    pub node: &'a NodeId,
    pub name: &'a Name,
    /// `None` when its node is gone, or does not list it.
    pub offer: Option<&'a OfferedVolume>,
    /// `None` for a static volume, and for a dynamic one whose record is unread or dropped.
    pub record: Option<&'a DynamicVolume>,
}

impl<'a> HostVolume<'a> {
    /// Nomad's ID for it, which only a dynamic volume has.
    pub fn dynamic_id(&self) -> Option<&'a Name> {
        match self.record {
            Some(record) => Some(&record.id),
            None => self.offer?.id.as_ref(),
        }
    }

    pub fn to_ref(&self) -> Ref {
        match self.dynamic_id() {
            Some(id) => Ref::dynamic_volume(id, self.name, self.record.map(|it| &it.namespace)),
            None => Ref::static_volume(self.node, self.name),
        }
    }

    pub fn path(&self) -> Option<&'a Name> {
        Some(&self.offer?.path)
    }

    pub fn is_read_only(&self) -> bool {
        self.offer.is_some_and(|offer| offer.read_only)
    }

    /// False for a socket or a window on the kernel. Jobs get those through host volumes too, and
    /// leave nothing in them.
    pub fn can_hold_data(&self) -> bool {
        let Some(path) = self.path() else {
            return true;
        };
        let is_under = |folder| Path::new(path.as_str()).starts_with(folder);
        !path.ends_with(".sock") && !is_under("/proc") && !is_under("/sys")
    }
}
