//! A CSI plugin as Nomad reports it, with the fingerprints of its instances.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::job::Role;
use super::volume::Topology;
use crate::names::{AllocationId, Key, Name, NodeId, PluginId};

/// Nomad's record of a plugin. Its counts are shown beside ours, and never used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plugin {
    pub id: PluginId,
    /// Empty until an instance has registered.
    pub provider: String,
    pub controller_required: bool,
    pub controllers: ReportedCount,
    pub nodes: ReportedCount,
    /// `None` when it could not be read.
    pub detail: Option<PluginDetail>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReportedCount {
    pub healthy: i64,
    pub expected: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PluginDetail {
    pub version: String,
    pub jobs: BTreeSet<Key>,
    /// The fingerprint of the controller on each node.
    pub controllers: BTreeMap<NodeId, Fingerprint>,
    pub nodes: BTreeMap<NodeId, Fingerprint>,
}

impl PluginDetail {
    pub fn fingerprints(&self, role: Role) -> &BTreeMap<NodeId, Fingerprint> {
        match role {
            Role::Controller => &self.controllers,
            Role::Node => &self.nodes,
        }
    }
}

/// How a plugin's roles are spread over tasks.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    NodeOnly,
    Split,
    Monolith,
    /// Only volumes name this plugin.
    #[default]
    Unknown,
}

/// A client's last probe of an instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub allocation: AllocationId,
    pub healthy: bool,
    pub description: String,
    pub updated_at: Option<Timestamp>,
    pub max_volumes: Option<usize>,
    pub topology: Topology,
    /// Whether it is a controller that attaches and detaches disks. `None` when a recording does
    /// not tell.
    #[serde(default)]
    pub attaches: Option<bool>,
    #[serde(default)]
    pub driver: Driver,
}

/// What an instance says of itself. It is blank when a recording does not tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Driver {
    pub name: Name,
    pub version: Name,
    /// What the storage provider calls the node. A controller attaches disks to that.
    pub node_id: Name,
    pub offers_controller: bool,
    /// It is a controller that can list the provider's disks.
    pub lists_disks: bool,
    pub grows_disks: bool,
    pub creates_disks: bool,
    pub clones_disks: bool,
    /// It is a controller that can take and delete volume snapshots.
    pub takes_snapshots: bool,
    pub lists_snapshots: bool,
    /// It mounts a disk once on a node, and makes each allocation's mount from that.
    pub stages: bool,
}
