//! A plan's calls as requests to Nomad's HTTP API, and the results in Nomad's replies.

use std::fmt;

use domain::facts::{Topology, VolumeSpec};
use domain::plans::{Call, CallResult};
use domain::{Key, Ref, escape};
use serde_json::{Value, json};

pub struct Request {
    pub method: &'static str,
    pub path: String,
    pub body: Option<Value>,
}

impl Request {
    pub fn of(call: &Call) -> Self {
        match call {
            Call::StopJob { job, purge } => {
                let (id, namespace) = id_and_namespace(job);
                Self::delete(format!("/v1/job/{id}?purge={purge}&namespace={namespace}"))
            }
            Call::EvaluateJob(job) => {
                let (id, namespace) = id_and_namespace(job);
                let body = json!({"JobID": job.id, "EvalOptions": {"ForceReschedule": true}});
                Self::put(
                    format!("/v1/job/{id}/evaluate?namespace={namespace}"),
                    Some(body),
                )
            }
            Call::SubmitPlaceholderJob { key, driver } => {
                let path = format!("/v1/jobs?namespace={}", escape(&key.namespace));
                Self::put(path, Some(placeholder_job(key, driver)))
            }
            Call::Register(spec) => {
                let (id, namespace) = id_and_namespace(&Ref::volume(&spec.key));
                let path = format!("/v1/volume/csi/{id}?namespace={namespace}");
                Self::put(path, Some(registration(spec)))
            }
            Call::Deregister { volume, force } => {
                let (id, namespace) = id_and_namespace(volume);
                Self::delete(format!(
                    "/v1/volume/csi/{id}?force={force}&namespace={namespace}"
                ))
            }
            Call::StopAllocation(alloc) => {
                let (id, namespace) = id_and_namespace(alloc);
                let path = format!("/v1/allocation/{id}/stop?namespace={namespace}");
                Self::put(path, None)
            }
            Call::SetEligible { node, eligible } => {
                let eligibility = if *eligible { "eligible" } else { "ineligible" };
                let body = json!({"NodeID": node.id, "Eligibility": eligibility});
                Self::put(node_path(node, "eligibility"), Some(body))
            }
            Call::Drain {
                node,
                spare_system_jobs,
            } => {
                let spec = json!({"Deadline": 0, "IgnoreSystemJobs": spare_system_jobs});
                let body = json!({"DrainSpec": spec, "Meta": {"message": "csiwatch drain-node"}});
                Self::put(node_path(node, "drain"), Some(body))
            }
            Call::DropStickyClaim { job, claim } => {
                let (_, namespace) = id_and_namespace(job);
                Self::delete(format!(
                    "/v1/volumes/claim/{}?namespace={namespace}",
                    escape(claim)
                ))
            }
            Call::CancelDrain(node) => {
                let body = json!({"MarkEligible": false});
                Self::put(node_path(node, "drain"), Some(body))
            }
        }
    }

    /// What later steps can use of Nomad's reply to the call. A reply that cannot be read has no
    /// result, like one that was lost.
    pub fn result_of(call: &Call, reply: &[u8]) -> Option<CallResult> {
        match call {
            Call::EvaluateJob(job) => {
                let reply: Value = serde_json::from_slice(reply).ok()?;
                let id = reply["EvalID"].as_str()?.to_owned();
                Some(CallResult::Evaluation {
                    job: job.clone(),
                    id,
                })
            }
            _ => None,
        }
    }

    fn put(path: String, body: Option<Value>) -> Self {
        Self {
            method: "PUT",
            path,
            body,
        }
    }

    fn delete(path: String) -> Self {
        Self {
            method: "DELETE",
            path,
            body: None,
        }
    }
}

/// The request as plans and the audit log show it: never with the body, which can hold secrets.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

/// Both are escaped for a URL.
fn id_and_namespace(object: &Ref) -> (String, String) {
    let namespace = object.namespace.as_deref().unwrap_or_default();
    (
        escape(&object.id).to_string(),
        escape(namespace).to_string(),
    )
}

fn node_path(node: &Ref, route: &str) -> String {
    format!("/v1/node/{}/{route}", escape(&node.id))
}

fn segments(topologies: &[Topology]) -> Vec<Value> {
    topologies
        .iter()
        .map(|topology| json!({"Segments": topology}))
        .collect()
}

/// The body is built from an allowlist of fields. If Nomad is sent a volume's own JSON, it stores
/// the `WriteAllocs` without their claims, which can crash the leader.
fn registration(spec: &VolumeSpec) -> Value {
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
        volume["RequestedTopologies"] = json!({
            "Required": segments(&spec.required_topologies),
            "Preferred": segments(&spec.preferred_topologies),
        });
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
    let job = json!({
        "ID": key.id,
        "Name": key.id,
        "Namespace": key.namespace,
        "Type": "service",
        "Datacenters": ["none"],
        "TaskGroups": [group],
    });
    json!({"Job": job})
}
