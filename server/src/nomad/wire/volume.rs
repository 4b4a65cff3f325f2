//! Nomad's JSON for a CSI volume.

use std::collections::BTreeMap;

use domain::facts::{self, AccessMode, Claim, ClaimMode, VolumeSpec};
use domain::{AllocationId, Key, Name, PluginId};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::allocation::Allocation;
use super::fields::{Topology, nanoseconds, or_default};

/// A list entry, or the detail, which adds claims, capabilities, parameters and context.
#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Volume {
    #[serde_with(skip_apply)]
    #[serde(rename = "ID")]
    pub id: String,
    pub modify_index: u64,
    pub allocations: Vec<Allocation>,
    current_readers: usize,
    current_writers: usize,
    create_index: u64,
    modify_time: i64,
    namespace: String,
    name: String,
    #[serde(rename = "PluginID")]
    plugin: PluginId,
    #[serde(rename = "ExternalID")]
    external_id: String,
    access_mode: AccessMode,
    attachment_mode: Name,
    read_allocs: BTreeMap<AllocationId, IgnoredAny>,
    write_allocs: BTreeMap<AllocationId, IgnoredAny>,
    requested_capabilities: Vec<Capability>,
    topologies: Vec<Option<Topology>>,
    requested_topologies: RequestedTopologies,
    parameters: BTreeMap<String, String>,
    context: BTreeMap<String, String>,
    mount_options: MountOptions,
    capacity: i64,
    requested_capacity_min: i64,
    requested_capacity_max: i64,
    #[serde(rename = "SnapshotID")]
    snapshot_id: String,
    #[serde(rename = "CloneID")]
    clone_id: String,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Capability {
    access_mode: AccessMode,
    attachment_mode: String,
}

impl Capability {
    pub(super) fn to_fact(&self) -> facts::Capability {
        facts::Capability {
            access_mode: self.access_mode.clone(),
            attachment_mode: self.attachment_mode.clone(),
        }
    }
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RequestedTopologies {
    required: Vec<Option<Topology>>,
    preferred: Vec<Option<Topology>>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct MountOptions {
    #[serde(rename = "FSType")]
    fs_type: String,
    mount_flags: Vec<IgnoredAny>,
}

impl Volume {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.id)
    }

    /// The spec with any secrets in its parameters and context. [`Self::to_fact`] masks them.
    pub fn spec(&self) -> VolumeSpec {
        let segments = |list: &[Option<Topology>]| {
            list.iter()
                .flatten()
                .map(|topology| topology.segments.clone())
                .collect()
        };
        let capabilities = self.requested_capabilities.iter();
        VolumeSpec {
            key: self.key(),
            name: self.name.clone(),
            plugin: self.plugin.clone(),
            external_id: self.external_id.clone(),
            capabilities: capabilities.map(Capability::to_fact).collect(),
            topologies: segments(&self.topologies),
            required_topologies: segments(&self.requested_topologies.required),
            preferred_topologies: segments(&self.requested_topologies.preferred),
            parameters: self.parameters.clone(),
            context: self.context.clone(),
            fs_type: self.mount_options.fs_type.clone(),
            has_mount_flags: !self.mount_options.mount_flags.is_empty(),
            capacity: self.capacity,
            capacity_min: self.requested_capacity_min,
            capacity_max: self.requested_capacity_max,
            snapshot_id: self.snapshot_id.clone(),
            clone_id: self.clone_id.clone(),
        }
    }

    /// This is meaningful only for a list entry, because a detail lacks the counts.
    pub fn is_unclaimed(&self) -> bool {
        self.current_readers == 0 && self.current_writers == 0
    }

    /// The claims, which only a detail has. An allocation that both reads and writes has one claim,
    /// for writing. A claim whose allocation Nomad no longer has is orphaned.
    pub fn claims(&self) -> Vec<Claim> {
        let readers = self.read_allocs.keys().map(|id| (id, ClaimMode::Read));
        let writers = self.write_allocs.keys().map(|id| (id, ClaimMode::Write));
        let by_holder: BTreeMap<_, _> = readers.chain(writers).collect();
        // Thousands of these lists are kept, so none has spare capacity.
        let mut claims = Vec::with_capacity(by_holder.len());
        for (id, mode) in by_holder {
            let orphaned = self.allocations.iter().all(|alloc| alloc.id != *id);
            claims.push(Claim {
                allocation: id.clone(),
                mode,
                orphaned,
            });
        }
        claims
    }

    /// `claims` is `None` when they are not known.
    pub fn to_fact(&self, claims: Option<Vec<Claim>>) -> facts::Volume {
        let claim_count = match &claims {
            Some(claims) => claims.len(),
            None => self.current_readers + self.current_writers,
        };
        let untouched_since = match claims.as_deref() {
            Some([]) => nanoseconds(self.modify_time),
            _ => None,
        };
        facts::Volume {
            spec: self.spec().masked(),
            access_mode: self.access_mode.clone(),
            attachment_mode: self.attachment_mode.clone(),
            create_index: self.create_index,
            modify_index: self.modify_index,
            claim_count: Some(claim_count),
            untouched_since,
            claims,
        }
    }
}
