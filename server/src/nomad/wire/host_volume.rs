//! Nomad's JSON for host volumes: a node's own entry, the record of a dynamic one, and a sticky
//! claim.

use domain::facts::{self, DynamicState};
use domain::{AllocationId, Key, Name, NodeId};
use serde::Deserialize;

use super::fields::or_default;
use super::volume::Capability;

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct OfferedVolume {
    path: Name,
    read_only: bool,
    /// Empty for a static volume.
    #[serde(rename = "ID")]
    id: Name,
}

impl OfferedVolume {
    pub fn to_fact(&self, name: &Name) -> facts::OfferedVolume {
        facts::OfferedVolume {
            name: name.clone(),
            path: self.path.clone(),
            read_only: self.read_only,
            id: Some(self.id.clone()).filter(|id| !id.is_empty()),
        }
    }
}

/// A list entry, or the detail, which adds the capabilities.
#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct DynamicVolume {
    #[serde_with(skip_apply)]
    #[serde(rename = "ID")]
    pub id: Name,
    pub modify_index: u64,
    create_index: u64,
    name: Name,
    namespace: Name,
    #[serde(rename = "NodeID")]
    node: NodeId,
    #[serde(rename = "PluginID")]
    plugin: Name,
    capacity_bytes: i64,
    state: DynamicState,
    requested_capabilities: Option<Vec<Capability>>,
}

impl DynamicVolume {
    pub fn to_fact(&self) -> facts::DynamicVolume {
        let capabilities = self.requested_capabilities.as_ref();
        facts::DynamicVolume {
            id: self.id.clone(),
            name: self.name.clone(),
            namespace: self.namespace.clone(),
            node: self.node.clone(),
            plugin: self.plugin.clone(),
            capacity_bytes: u64::try_from(self.capacity_bytes)
                .ok()
                .filter(|bytes| *bytes > 0),
            state: self.state,
            create_index: self.create_index,
            capabilities: capabilities.map(|all| all.iter().map(Capability::to_fact).collect()),
        }
    }
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct StickyClaim {
    #[serde_with(skip_apply)]
    #[serde(rename = "ID")]
    id: Name,
    namespace: Name,
    #[serde(rename = "JobID")]
    job: Name,
    task_group_name: Name,
    #[serde(rename = "AllocID")]
    allocation: AllocationId,
    #[serde(rename = "VolumeID")]
    volume: Name,
    volume_name: Name,
}

impl StickyClaim {
    pub fn into_fact(self) -> facts::StickyClaim {
        facts::StickyClaim {
            id: self.id,
            job: Key::new(self.namespace, self.job),
            group: self.task_group_name,
            allocation: self.allocation,
            volume: self.volume,
            volume_name: self.volume_name,
        }
    }
}
