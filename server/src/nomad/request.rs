//! A plan's calls as requests to Nomad's HTTP API, and the results in Nomad's replies.

use std::fmt;
use std::time::Duration;

use domain::facts::{Topology, VolumeSpec};
use domain::plans::{Call, CallResult, Growth};
use domain::{Key, Ref, escape};
use secrecy::SecretString;
use serde_json::{Value, json};

use super::wire::Snapshots;
use crate::clock;

const WRITE_TIMEOUT: Duration = Duration::from_secs(15);

/// Nomad gives a controller two minutes for a call.
pub const PROVIDER_TIMEOUT: Duration = Duration::from_secs(150);

pub struct Request {
    pub method: &'static str,
    pub path: String,
    pub body: Option<Value>,
    pub timeout: Duration,
    /// The value of `X-Nomad-CSI-Secrets`, for a call that has no body to carry secrets in.
    pub csi_secrets: Option<SecretString>,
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
            Call::Create(spec) => {
                let (id, namespace) = id_and_namespace(&Ref::volume(&spec.key));
                let path = format!("/v1/volume/csi/{id}/create?namespace={namespace}");
                Self::put(path, Some(registration(spec))).waiting_for_provider()
            }
            Call::Grow(growth) => Self::of_growth(growth),
            Call::Deregister { volume, force } => {
                let (id, namespace) = id_and_namespace(volume);
                Self::delete(format!(
                    "/v1/volume/csi/{id}?force={force}&namespace={namespace}"
                ))
            }
            Call::CreateSnapshot { volume, name } => {
                let (_, namespace) = id_and_namespace(volume);
                // Nomad adds the volume's own secrets.
                let body = json!({"Snapshots": [{"SourceVolumeID": volume.id, "Name": name}]});
                Self::put(
                    format!("/v1/volumes/snapshot?namespace={namespace}"),
                    Some(body),
                )
                .waiting_for_provider()
            }
            Call::DeleteSnapshot { volume, plugin, id } => {
                let (_, namespace) = id_and_namespace(volume);
                let (plugin, id) = (escape(plugin.as_str()), escape(id));
                Self::delete(format!(
                    "/v1/volumes/snapshot?plugin_id={plugin}&snapshot_id={id}&namespace={namespace}"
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
            Call::CreateSnapshot { name, .. } => {
                let reply: Snapshots = serde_json::from_slice(reply).ok()?;
                let mut taken = reply.with_sources().into_iter();
                let (source, snapshot) = taken.find(|(_, snapshot)| !snapshot.id.is_empty())?;
                Some(CallResult::Snapshot {
                    name: name.clone(),
                    source,
                    snapshot,
                    at: clock::now(),
                })
            }
            _ => None,
        }
    }

    fn of_growth(growth: &Growth) -> Self {
        let (id, namespace) = id_and_namespace(&growth.volume());
        let route = if growth.by_create { "/create" } else { "" };
        let mut body = registration(&growth.spec);
        // A volume in use must be sent the same mount options, and to Nomad none differ from empty ones.
        body["Volumes"][0]["MountOptions"] = json!({"FSType": growth.spec.fs_type});
        Self::put(
            format!("/v1/volume/csi/{id}{route}?namespace={namespace}"),
            Some(body),
        )
        .waiting_for_provider()
    }

    pub(super) fn put(path: String, body: Option<Value>) -> Self {
        Self {
            method: "PUT",
            path,
            body,
            timeout: WRITE_TIMEOUT,
            csi_secrets: None,
        }
    }

    fn delete(path: String) -> Self {
        Self {
            method: "DELETE",
            ..Self::put(path, None)
        }
    }

    fn waiting_for_provider(self) -> Self {
        Self {
            timeout: PROVIDER_TIMEOUT,
            ..self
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
