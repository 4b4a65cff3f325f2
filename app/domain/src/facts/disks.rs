//! What is known of the disks themselves, beyond Nomad's bookkeeping. Bytes used and other figures
//! are not here, so that writing a byte changes no fact.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::file_system::FileSystem;
use super::host::Host;
use super::io::Slowness;
use super::snapshot_catalog::SnapshotCatalog;
use crate::code::Severity;
use crate::names::{Key, NodeId, PluginId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Disks {
    /// Each probe's latest report, however old.
    pub hosts: BTreeMap<NodeId, Host>,
    /// This and the next are by [`Ref::disk_key`](crate::Ref::disk_key).
    pub filling: BTreeMap<Key, Filling>,
    pub file_systems: Arc<BTreeMap<Key, FileSystem>>,
    pub slow: BTreeMap<Key, Slowness>,
    pub provider: Arc<BTreeMap<Key, Arc<ProviderWord>>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub listings: BTreeMap<PluginId, Arc<DiskListing>>,
    pub snapshots: SnapshotCatalog,
    /// The nodes whose probe is of another version than the dashboard, and whose reports it
    /// refuses.
    pub mismatched_probes: BTreeSet<NodeId>,
}

/// The worst threshold that a volume is past.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filling {
    pub severity: Severity,
    pub of: Resource,
    pub limit: Limit,
    /// The volume is one folder of a file system that holds more.
    pub is_shared: bool,
    /// The same for all filling volumes on one file system.
    pub first: Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Resource {
    Space,
    Inodes,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Percent(u8),
    FullWithin(SignedDuration),
}

/// What the storage provider last said of a volume's disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProviderWord {
    pub external_id: String,
    pub asked_at: Timestamp,
    pub abnormal: bool,
    /// It listed the disk before, and no longer does.
    pub gone: bool,
    pub status: String,
    /// The hosts, as the provider calls them.
    pub attached_to: Vec<String>,
    pub capacity_bytes: Option<u64>,
}

/// What came of the latest attempt to ask a plugin's provider for its disks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiskListing {
    pub asked_at: Timestamp,
    /// Why that attempt failed. `of_host` is then from the last one that worked.
    pub error: Option<String>,
    /// For a driver of local disks that had one controller: its node, and the external IDs that it
    /// listed.
    pub of_host: Option<(NodeId, BTreeSet<String>)>,
}

impl DiskListing {
    pub fn shows_on(&self, host: &NodeId, external_id: &str) -> bool {
        self.of_host
            .as_ref()
            .is_some_and(|(node, disks)| node == host && disks.contains(external_id))
    }
}
