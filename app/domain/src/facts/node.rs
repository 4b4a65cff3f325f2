//! A node as Nomad reports it, with its mount, unmount and drain events.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::host_volume::OfferedVolume;
use super::plugin::Fingerprint;
use crate::names::{Name, NodeId, PluginId, Ref};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub name: Name,
    /// The host at which its agent listens.
    #[serde(default)]
    pub address: Option<String>,
    /// The version of its Nomad client. Blank when a recording does not tell.
    #[serde(default)]
    pub version: Name,
    pub datacenter: String,
    pub pool: String,
    #[serde(default)]
    pub class: Name,
    /// Where its cloud or its `meta` block puts it.
    #[serde(default)]
    pub zone: Name,
    pub status: NodeStatus,
    pub status_since: Option<Timestamp>,
    pub eligible: bool,
    /// The drain under way.
    pub drain: Option<Drain>,
    /// The start of the last drain, if it ran to its end.
    pub drained_at: Option<Timestamp>,
    /// When it last registered, came back or became eligible, as far as its events tell.
    #[serde(default)]
    pub joined_at: Option<Timestamp>,
    /// Its latest events. Nomad keeps only ten.
    pub events: Vec<NodeEvent>,
    /// The time of the oldest event, once there are ten. Events before that may have been dropped.
    #[serde(default)]
    pub events_since: Option<Timestamp>,
    /// Its own record of its node plugins, by plugin.
    #[serde(default)]
    pub fingerprints: BTreeMap<PluginId, Arc<Fingerprint>>,
    /// Sorted by name. A dynamic volume hides a static one of the same name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_volumes: Vec<OfferedVolume>,
}

impl Node {
    pub fn to_ref(&self) -> Ref {
        Ref::node(self.id.clone(), self.name.clone())
    }

    pub fn host_volume(&self, name: &str) -> Option<&OfferedVolume> {
        let position = self
            .host_volumes
            .binary_search_by(|it| it.name.as_str().cmp(name));
        Some(&self.host_volumes[position.ok()?])
    }

    pub fn is_ready(&self) -> bool {
        self.status == NodeStatus::Ready
    }

    pub fn is_drained(&self) -> bool {
        !self.eligible && (self.drain.is_some() || self.drained_at.is_some())
    }

    pub fn takes_work(&self) -> bool {
        self.is_ready() && self.eligible && self.drain.is_none()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum NodeStatus {
    Initializing,
    Ready,
    Disconnected,
    Down,
    #[default]
    #[serde(other)]
    Unrecognised,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Drain {
    pub started_at: Option<Timestamp>,
    pub forced: bool,
    pub spares_system_jobs: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct NodeEvent {
    pub at: Timestamp,
    pub kind: NodeEventKind,
    /// Nomad leaves out the volume's namespace.
    pub volume: Option<String>,
    pub error: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum NodeEventKind {
    Mount,
    Unmount,
    #[strum(to_string = "Drain started")]
    DrainStarted,
    #[strum(to_string = "Drain cancelled")]
    DrainCancelled,
    #[strum(to_string = "Drain completed")]
    DrainCompleted,
    #[strum(to_string = "Drain completed by force")]
    DrainForced,
}

impl NodeEvent {
    pub fn is_unmount_of(&self, volume: &str) -> bool {
        self.kind == NodeEventKind::Unmount && self.volume.as_deref() == Some(volume)
    }
}

/// Whether the events show a successful unmount of the volume at or after that time.
pub fn unmounted_since(events: &[NodeEvent], volume: &str, since: Timestamp) -> bool {
    events
        .iter()
        .any(|event| event.is_unmount_of(volume) && event.error.is_none() && event.at >= since)
}
