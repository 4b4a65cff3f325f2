//! Every write that csiwatch can send to Nomad. Volume *delete* and `system gc` are not among them.

use crate::facts::VolumeSpec;
use crate::names::{Key, Kind, Name, Ref};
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
    Deregister {
        volume: Ref,
        force: bool,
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
/// goals of that step and of the later ones. A reply can be lost, so every goal must also work
/// without it.
#[derive(Clone, Debug, PartialEq)]
pub enum CallResult {
    /// The call made this evaluation of the job.
    Evaluation { job: Ref, id: String },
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
            Self::Register(spec) => Ref::volume(&spec.key),
            Self::StopJob { job, .. }
            | Self::EvaluateJob(job)
            | Self::DropStickyClaim { job, .. } => job.clone(),
            Self::Deregister { volume, .. } => volume.clone(),
            Self::StopAllocation(alloc) => alloc.clone(),
            Self::SetEligible { node, .. } | Self::Drain { node, .. } | Self::CancelDrain(node) => {
                node.clone()
            }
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
