//! Every write that csiwatch can send to Nomad. Volume *delete* and `system gc` are not among them.

use jiff::Timestamp;

use super::growth::Growth;
use crate::facts::VolumeSnapshot;
use crate::facts::VolumeSpec;
use crate::names::{Key, Kind, Name, PluginId, Ref};
use crate::text::shell;

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    StopJob {
        job: Ref,
        purge: bool,
    },
    EvaluateJob(Ref),
    /// Submits a job of count 0, which runs nothing and declares a node plugin with the same ID as
    /// the job.
    SubmitPlaceholderJob {
        key: Key,
        driver: String,
    },
    Register(Box<VolumeSpec>),
    /// Has the provider make a disk, and registers the volume on it. Nomad silently updates a volume
    /// that has the ID already, and a provider returns the disk that has the name already.
    Create(Box<VolumeSpec>),
    Grow(Box<Growth>),
    Deregister {
        volume: Ref,
        force: bool,
    },
    /// A provider answers a name that it knows with the same snapshot, so this call can be repeated.
    CreateSnapshot {
        volume: Ref,
        name: String,
    },
    /// Nomad checks only that the token may write some volume in the namespace of `volume`.
    DeleteSnapshot {
        volume: Ref,
        plugin: PluginId,
        id: String,
    },
    StopAllocation(Ref),
    SetEligible {
        node: Ref,
        eligible: bool,
    },
    /// Drains with no deadline, so that Nomad never forces an allocation to stop.
    Drain {
        node: Ref,
        spare_system_jobs: bool,
    },
    CancelDrain(Ref),
    DropStickyClaim {
        job: Ref,
        claim: Name,
    },
}

/// What Nomad's reply to a call says that no plan can know beforehand. The runner hands it to the
/// goals of that step and of the later ones. A reply can be lost, so every goal must also reach
/// a verdict without it.
#[derive(Clone, Debug, PartialEq)]
pub enum CallResult {
    /// The call made this evaluation of the job.
    Evaluation { job: Ref, id: String },
    /// The provider answered to the snapshot's name. `source` is the external ID that it gave.
    Snapshot {
        name: String,
        source: String,
        snapshot: VolumeSnapshot,
        at: Timestamp,
    },
}

/// Whether a call about the object would reach that object. Nomad routes on the decoded path, so
/// deregistering the volume `x/delete` would destroy the volume `x`.
pub fn is_routable(object: &Ref) -> bool {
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
    let cleaned_away = object
        .id
        .split('/')
        .any(|segment| ["", ".", ".."].contains(&segment));
    let rerouted = object
        .id
        .rsplit_once('/')
        .is_some_and(|(_, last)| object.kind != Kind::Job || JOB_ROUTES.contains(&last));
    !cleaned_away && !rerouted
}

impl Call {
    pub(crate) fn object(&self) -> Ref {
        match self {
            Self::SubmitPlaceholderJob { key, .. } => Ref::job(key),
            Self::Register(spec) | Self::Create(spec) => Ref::volume(&spec.key),
            Self::StopJob { job, .. }
            | Self::EvaluateJob(job)
            | Self::DropStickyClaim { job, .. } => job.clone(),
            Self::Deregister { volume, .. }
            | Self::CreateSnapshot { volume, .. }
            | Self::DeleteSnapshot { volume, .. } => volume.clone(),
            Self::Grow(growth) => growth.volume(),
            Self::StopAllocation(alloc) => alloc.clone(),
            Self::SetEligible { node, .. } | Self::Drain { node, .. } | Self::CancelDrain(node) => {
                node.clone()
            }
        }
    }

    /// The spec with which the call replaces that of a volume in Nomad. It comes from a report, so
    /// its masked values must be read again before it is sent.
    pub fn masked_spec(&mut self) -> Option<&mut VolumeSpec> {
        match self {
            Self::Grow(growth) => Some(&mut growth.spec),
            _ => None,
        }
    }

    /// The `nomad` command that makes the same call.
    pub fn command(&self) -> String {
        let subcommand = match self {
            Self::SubmitPlaceholderJob { key, .. } => {
                let file = format!("{}.nomad.hcl", key.id);
                return format!("nomad job run {}", shell::quote(&file));
            }
            Self::Register(spec) => {
                let file = format!("./{}.hcl", spec.key.id);
                return format!("nomad volume register {}", shell::quote(&file));
            }
            Self::DropStickyClaim { job, claim } => {
                let namespace = shell::quote(&job.key().namespace);
                return format!(
                    "nomad volume claim delete -namespace {namespace} {}",
                    shell::quote(claim)
                );
            }
            Self::Create(spec) => {
                let file = format!("./{}.hcl", spec.key.id);
                return format!("nomad volume create {}", shell::quote(&file));
            }
            Self::CreateSnapshot { volume, name } => {
                return format!(
                    "{} {}",
                    shell::nomad("volume snapshot create", volume),
                    shell::quote(name)
                );
            }
            Self::DeleteSnapshot { volume, plugin, id } => {
                let (namespace, plugin) = (
                    shell::quote(&volume.key().namespace),
                    shell::quote(plugin.as_str()),
                );
                return format!(
                    "nomad volume snapshot delete -namespace {namespace} -- {plugin} {}",
                    shell::quote(id)
                );
            }
            Self::Grow(growth) => {
                let verb = if growth.by_create {
                    "create"
                } else {
                    "register"
                };
                let file = format!("./{}.hcl", growth.spec.key.id);
                return format!("nomad volume {verb} {}", shell::quote(&file));
            }
            Self::StopJob { purge: true, .. } => "job stop -purge",
            Self::StopJob { .. } => "job stop",
            Self::EvaluateJob(_) => "job eval -force-reschedule",
            Self::Deregister { force: true, .. } => "volume deregister -force",
            Self::Deregister { .. } => "volume deregister",
            Self::StopAllocation(_) => "alloc stop",
            Self::SetEligible { eligible: true, .. } => "node eligibility -enable",
            Self::SetEligible { .. } => "node eligibility -disable",
            Self::Drain {
                spare_system_jobs: true,
                ..
            } => "node drain -enable -no-deadline -ignore-system",
            Self::Drain { .. } => "node drain -enable -no-deadline",
            Self::CancelDrain(_) => "node drain -disable -keep-ineligible",
        };
        shell::nomad(subcommand, &self.object())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn an_id_that_nomad_would_route_elsewhere_is_refused() {
        for (object, expected) in [
            (volume("db[0]"), true),
            (volume("db/delete"), false),
            (volume("a/b"), false),
            (volume(".."), false),
            (job("backup/periodic-17"), true),
            (job("db/scale"), false),
            (job("scale"), true),
            (job("a/../db"), false),
            (job("a//b"), false),
        ] {
            assert_eq!(is_routable(&object), expected, "{object}");
        }
    }
}
