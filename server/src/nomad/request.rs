//! A plan's calls, as Nomad's HTTP API spells them.

use std::fmt;

use domain::facts::{Topology, VolumeSpec};
use domain::plans::Call;
use domain::{Key, Ref, escape};
use serde_json::{Value, json};

pub struct Request {
    pub method: &'static str,
    pub path: String,
    pub body: Option<Value>,
}

impl Request {
    pub fn of(call: &Call) -> Self {
        let scoped = |route: &str, object: &Ref, rest: &str| {
            format!(
                "/v1/{route}/{}{rest}namespace={}",
                escape(&object.id),
                escape(object.namespace.as_deref().unwrap_or_default())
            )
        };
        let of_node = |node: &Ref, rest: &str| format!("/v1/node/{}/{rest}", escape(&node.id));
        let (method, path, body) = match call {
            Call::StopJob { job, purge } => (
                "DELETE",
                scoped("job", job, &format!("?purge={purge}&")),
                None,
            ),
            Call::EvaluateJob(job) => (
                "PUT",
                scoped("job", job, "/evaluate?"),
                Some(json!({"JobID": job.id, "EvalOptions": {"ForceReschedule": true}})),
            ),
            Call::SubmitPlaceholderJob { key, driver } => (
                "PUT",
                format!("/v1/jobs?namespace={}", escape(&key.namespace)),
                Some(placeholder_job(key, driver)),
            ),

            Call::Register(spec) => (
                "PUT",
                scoped("volume/csi", &Ref::volume(&spec.key), "?"),
                Some(registration(spec)),
            ),
            Call::Deregister { volume, force } => (
                "DELETE",
                scoped("volume/csi", volume, &format!("?force={force}&")),
                None,
            ),
            Call::StopAllocation(alloc) => ("PUT", scoped("allocation", alloc, "/stop?"), None),
            Call::SetEligible { node, eligible } => {
                let eligibility = if *eligible { "eligible" } else { "ineligible" };
                (
                    "PUT",
                    of_node(node, "eligibility"),
                    Some(json!({"NodeID": node.id, "Eligibility": eligibility})),
                )
            }
            Call::Drain {
                node,
                spare_system_jobs,
            } => {
                let spec = json!({"Deadline": 0, "IgnoreSystemJobs": spare_system_jobs});
                (
                    "PUT",
                    of_node(node, "drain"),
                    Some(json!({"DrainSpec": spec, "Meta": {"message": "csiwatch drain-node"}})),
                )
            }
            Call::CancelDrain(node) => (
                "PUT",
                of_node(node, "drain"),
                Some(json!({"MarkEligible": false})),
            ),
        };
        Self { method, path, body }
    }
}

/// As plans and the audit log show it: never with the body, which can hold secrets.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

/// Built from an allowlist. Sent a volume's own JSON, Nomad stores its `WriteAllocs` without their claims,
/// which can crash the leader.
fn registration(spec: &VolumeSpec) -> Value {
    let segments = |topologies: &[Topology]| {
        topologies
            .iter()
            .map(|topology| json!({"Segments": topology}))
            .collect::<Vec<_>>()
    };
    let capabilities = spec
        .capabilities
        .iter()
        .map(|it| json!({"AccessMode": it.access_mode, "AttachmentMode": it.attachment_mode}));
    let mut volume = json!({
        "ID": spec.key.id,
        "Namespace": spec.key.namespace,
        "Name": spec.name,
        "PluginID": spec.plugin,
        "ExternalID": spec.external_id,
        "RequestedCapabilities": capabilities.collect::<Vec<_>>(),
        "Topologies": segments(&spec.topologies),
        "Parameters": spec.parameters,
        "Context": spec.context,
        "Capacity": spec.capacity,
        "RequestedCapacityMin": spec.capacity_min,
        "RequestedCapacityMax": spec.capacity_max,
        "SnapshotID": spec.snapshot_id,
        "CloneID": spec.clone_id,
    });
    if !spec.fs_type.is_empty() {
        volume["MountOptions"] = json!({"FSType": spec.fs_type});
    }
    if !spec.required_topologies.is_empty() || !spec.preferred_topologies.is_empty() {
        volume["RequestedTopologies"] = json!({"Required": segments(&spec.required_topologies), "Preferred": segments(&spec.preferred_topologies)});
    }
    json!({"Volumes": [volume]})
}

fn placeholder_job(key: &Key, driver: &str) -> Value {
    let task = json!({
        "Name": "none",
        "Driver": driver,
        "CSIPluginConfig": {"ID": key.id, "Type": "node", "MountDir": "/csi"},
    });
    let group = json!({"Name": "none", "Count": 0, "Tasks": [task]});
    json!({"Job": {"ID": key.id, "Name": key.id, "Namespace": key.namespace, "Type": "service", "Datacenters": ["none"], "TaskGroups": [group]}})
}
