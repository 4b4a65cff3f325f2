//! Every write that csiwatch can send to Nomad. Volume *delete* and `system gc` are not among them.

use serde_json::{Value, json};

use crate::facts::{Topology, VolumeSpec};
use crate::text::shell;
use crate::{Key, Kind, Ref, escape};

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    StopJob {
        job: Ref,
        purge: bool,
    },
    EvaluateJob(Ref),
    /// A job of count 0 that declares a node plugin of its own ID. Nothing runs.
    SubmitPlaceholderJob(Key),
    Detach {
        volume: Ref,
        node: Ref,
    },
    Register(Box<VolumeSpec>),
    Deregister {
        volume: Ref,
        force: bool,
    },
    StopAllocation(Ref),
    SetEligible {
        node: Ref,
        eligible: bool,
    },
    /// With no deadline, so that nothing is ever forced.
    Drain {
        node: Ref,
        spare_system_jobs: bool,
    },
    CancelDrain(Ref),
}

pub struct Request {
    pub method: &'static str,
    pub path: String,
    pub body: Option<Value>,
}

/// Nomad routes on the decoded path, so deregistering `x/delete` would destroy `x`.
pub(super) fn is_routable(object: &Ref) -> bool {
    const JOB_ROUTES: [&str; 19] = [
        "action",
        "actions",
        "allocations",
        "deployment",
        "deployments",
        "dispatch",
        "evaluate",
        "evaluations",
        "force",
        "payload",
        "plan",
        "revert",
        "scale",
        "services",
        "stable",
        "submission",
        "summary",
        "tag",
        "versions",
    ];
    let cleaned_away = object.id.split('/').any(|segment| ["", ".", ".."].contains(&segment));
    let rerouted =
        object.id.rsplit_once('/').is_some_and(|(_, last)| object.kind != Kind::Job || JOB_ROUTES.contains(&last));
    !cleaned_away && !rerouted
}

impl Call {
    pub fn request(&self) -> Request {
        let scoped = |route: &str, object: &Ref, rest: &str| {
            format!(
                "/v1/{route}/{}{rest}namespace={}",
                escape(&object.id),
                escape(object.namespace.as_deref().unwrap_or_default())
            )
        };
        let of_node = |node: &Ref, rest: &str| format!("/v1/node/{}/{rest}", escape(&node.id));
        let (method, path, body) = match self {
            Self::StopJob { job, purge } => ("DELETE", scoped("job", job, &format!("?purge={purge}&")), None),
            Self::EvaluateJob(job) => (
                "PUT",
                scoped("job", job, "/evaluate?"),
                Some(json!({"JobID": job.id, "EvalOptions": {"ForceReschedule": true}})),
            ),
            Self::SubmitPlaceholderJob(key) => {
                ("PUT", format!("/v1/jobs?namespace={}", escape(&key.namespace)), Some(placeholder_job(key)))
            }
            Self::Detach { volume, node } => {
                ("DELETE", scoped("volume/csi", volume, &format!("/detach?node={}&", escape(&node.id))), None)
            }
            Self::Register(spec) => {
                ("PUT", scoped("volume/csi", &Ref::volume(&spec.key), "?"), Some(registration(spec)))
            }
            Self::Deregister { volume, force } => {
                ("DELETE", scoped("volume/csi", volume, &format!("?force={force}&")), None)
            }
            Self::StopAllocation(alloc) => ("PUT", scoped("allocation", alloc, "/stop?"), None),
            Self::SetEligible { node, eligible } => {
                let eligibility = if *eligible { "eligible" } else { "ineligible" };
                ("PUT", of_node(node, "eligibility"), Some(json!({"NodeID": node.id, "Eligibility": eligibility})))
            }
            Self::Drain { node, spare_system_jobs } => {
                let spec = json!({"Deadline": 0, "IgnoreSystemJobs": spare_system_jobs});
                (
                    "PUT",
                    of_node(node, "drain"),
                    Some(json!({"DrainSpec": spec, "Meta": {"message": "csiwatch drain-node"}})),
                )
            }
            Self::CancelDrain(node) => ("PUT", of_node(node, "drain"), Some(json!({"MarkEligible": false}))),
        };
        Request { method, path, body }
    }

    pub(super) fn object(&self) -> Ref {
        match self {
            Self::SubmitPlaceholderJob(key) => Ref::job(key),
            Self::Register(spec) => Ref::volume(&spec.key),
            Self::StopJob { job: it, .. }
            | Self::EvaluateJob(it)
            | Self::StopAllocation(it)
            | Self::CancelDrain(it) => it.clone(),
            Self::Detach { volume: it, .. } | Self::Deregister { volume: it, .. } => it.clone(),
            Self::SetEligible { node: it, .. } | Self::Drain { node: it, .. } => it.clone(),
        }
    }

    /// The same by hand.
    pub fn command(&self) -> String {
        match self {
            Self::StopJob { job, purge } => shell::nomad(if *purge { "job stop -purge" } else { "job stop" }, job),
            Self::EvaluateJob(job) => shell::nomad("job eval -force-reschedule", job),
            Self::SubmitPlaceholderJob(key) => {
                format!("nomad job run {}", shell::quote(&format!("{}.nomad.hcl", key.id)))
            }
            Self::Detach { volume, node } => {
                format!("{} {}", shell::nomad("volume detach", volume), shell::quote(&node.id))
            }
            Self::Register(spec) => {
                format!("nomad volume register {}", shell::quote(&format!("./{}.hcl", spec.key.id)))
            }
            Self::Deregister { volume, force } => {
                shell::nomad(if *force { "volume deregister -force" } else { "volume deregister" }, volume)
            }
            Self::StopAllocation(alloc) => shell::nomad("alloc stop", alloc),
            Self::SetEligible { node, eligible } => {
                shell::nomad(if *eligible { "node eligibility -enable" } else { "node eligibility -disable" }, node)
            }
            Self::Drain { node, spare_system_jobs: true } => {
                shell::nomad("node drain -enable -no-deadline -ignore-system", node)
            }
            Self::Drain { node, spare_system_jobs: false } => shell::nomad("node drain -enable -no-deadline", node),
            Self::CancelDrain(node) => shell::nomad("node drain -disable -keep-ineligible", node),
        }
    }
}

/// Built from an allowlist. Sent a volume's own JSON, Nomad stores its `WriteAllocs` without their claims,
/// which can crash the leader.
fn registration(spec: &VolumeSpec) -> Value {
    let segments =
        |topologies: &[Topology]| topologies.iter().map(|topology| json!({"Segments": topology})).collect::<Vec<_>>();
    let capabilities =
        spec.capabilities.iter().map(|it| json!({"AccessMode": it.access_mode, "AttachmentMode": it.attachment_mode}));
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
    });
    if !spec.fs_type.is_empty() {
        volume["MountOptions"] = json!({"FSType": spec.fs_type});
    }
    if !spec.required_topologies.is_empty() || !spec.preferred_topologies.is_empty() {
        volume["RequestedTopologies"] =
            json!({"Required": segments(&spec.required_topologies), "Preferred": segments(&spec.preferred_topologies)});
    }
    json!({"Volumes": [volume]})
}

fn placeholder_job(key: &Key) -> Value {
    let task = json!({
        "Name": "none",
        "Driver": "exec",
        "Config": {"command": "/bin/false"},
        "CSIPluginConfig": {"ID": key.id, "Type": "node", "MountDir": "/csi"},
    });
    let group = json!({"Name": "none", "Count": 0, "Tasks": [task]});
    json!({"Job": {"ID": key.id, "Name": key.id, "Namespace": key.namespace, "Type": "service", "Datacenters": ["none"], "TaskGroups": [group]}})
}
