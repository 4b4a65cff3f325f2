//! Nomad's JSON for a CSI plugin, and for the fingerprint of one of its instances.

use std::collections::BTreeMap;

use domain::facts::{self, PluginDetail, ReportedCount};
use domain::{AllocationId, Key, Name, NodeId, PluginId, redact};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::fields::{Topology, or_default, time};

/// A list entry, or the detail, which adds fingerprints and jobs.
#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Plugin {
    #[serde_with(skip_apply)]
    #[serde(rename = "ID")]
    pub id: PluginId,
    pub modify_index: u64,
    provider: String,
    version: String,
    controller_required: bool,
    controllers_healthy: i64,
    controllers_expected: i64,
    nodes_healthy: i64,
    nodes_expected: i64,
    controllers: BTreeMap<NodeId, Fingerprint>,
    nodes: BTreeMap<NodeId, Fingerprint>,
    controller_jobs: JobsByNamespace,
    node_jobs: JobsByNamespace,
}

type JobsByNamespace = BTreeMap<String, Option<BTreeMap<String, IgnoredAny>>>;

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Fingerprint {
    #[serde(rename = "AllocID")]
    allocation: AllocationId,
    healthy: bool,
    health_description: String,
    update_time: String,
    provider: Name,
    provider_version: Name,
    requires_controller_plugin: bool,
    node_info: NodeInfo,
    controller_info: ControllerInfo,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ControllerInfo {
    supports_attach_detach: bool,
    supports_list_volumes: bool,
    supports_expand: bool,
    supports_create_delete: bool,
    supports_clone: bool,
    supports_create_delete_snapshot: bool,
    supports_list_snapshots: bool,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NodeInfo {
    #[serde(rename = "ID")]
    id: Name,
    max_volumes: i64,
    requires_node_stage_volume: bool,
    accessible_topology: Option<Topology>,
}

impl Plugin {
    pub fn to_fact(&self, detail: Option<PluginDetail>) -> facts::Plugin {
        facts::Plugin {
            id: self.id.clone(),
            provider: self.provider.clone(),
            controller_required: self.controller_required,
            controllers: ReportedCount {
                healthy: self.controllers_healthy,
                expected: self.controllers_expected,
            },
            nodes: ReportedCount {
                healthy: self.nodes_healthy,
                expected: self.nodes_expected,
            },
            detail,
        }
    }

    pub fn detail(&self) -> PluginDetail {
        let by_node = |all: &BTreeMap<NodeId, Fingerprint>| {
            all.iter()
                .map(|(node, it)| (node.clone(), it.to_fact()))
                .collect()
        };
        let mut jobs = Vec::new();
        for (namespace, ids) in self.controller_jobs.iter().chain(&self.node_jobs) {
            if let Some(ids) = ids {
                jobs.extend(ids.keys().map(|id| Key::new(namespace, id)));
            }
        }
        PluginDetail {
            version: self.version.clone(),
            jobs: jobs.into_iter().collect(),
            controllers: by_node(&self.controllers),
            nodes: by_node(&self.nodes),
        }
    }
}

impl Fingerprint {
    pub(super) fn to_fact(&self) -> facts::Fingerprint {
        // Both zero and the largest number mean that there is no limit.
        let max_volumes = match self.node_info.max_volumes {
            ..=0 | i64::MAX => None,
            limit => Some(limit as usize),
        };
        facts::Fingerprint {
            allocation: self.allocation.clone(),
            healthy: self.healthy,
            description: redact::text(&self.health_description),
            attaches: Some(self.controller_info.supports_attach_detach),
            driver: facts::Driver {
                name: self.provider.clone(),
                version: self.provider_version.clone(),
                node_id: self.node_info.id.clone(),
                offers_controller: self.requires_controller_plugin,
                lists_disks: self.controller_info.supports_list_volumes,
                grows_disks: self.controller_info.supports_expand,
                creates_disks: self.controller_info.supports_create_delete,
                clones_disks: self.controller_info.supports_clone,
                takes_snapshots: self.controller_info.supports_create_delete_snapshot,
                lists_snapshots: self.controller_info.supports_list_snapshots,
                stages: self.node_info.requires_node_stage_volume,
            },
            updated_at: time(&self.update_time),
            max_volumes,
            topology: self
                .node_info
                .accessible_topology
                .as_ref()
                .map(|it| it.segments.clone())
                .unwrap_or_default(),
        }
    }
}
