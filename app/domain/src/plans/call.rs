//! Every write that csiwatch can send to Nomad. Volume *delete* and `system gc` are not among them.

use crate::facts::VolumeSpec;
use crate::names::{Key, Kind, Ref};
use crate::text::shell;

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    StopJob {
        job: Ref,
        purge: bool,
    },
    EvaluateJob(Ref),
    /// A job of count 0 that declares a node plugin of its own ID. Nothing runs.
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
    /// With no deadline, so that nothing is ever forced.
    Drain {
        node: Ref,
        spare_system_jobs: bool,
    },
    CancelDrain(Ref),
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
            Self::StopJob { job: it, .. }
            | Self::EvaluateJob(it)
            | Self::StopAllocation(it)
            | Self::CancelDrain(it) => it.clone(),
            Self::Deregister { volume: it, .. } => it.clone(),
            Self::SetEligible { node: it, .. } | Self::Drain { node: it, .. } => it.clone(),
        }
    }

    /// The same by hand.
    pub fn command(&self) -> String {
        match self {
            Self::StopJob { job, purge } => shell::nomad(
                if *purge {
                    "job stop -purge"
                } else {
                    "job stop"
                },
                job,
            ),
            Self::EvaluateJob(job) => shell::nomad("job eval -force-reschedule", job),
            Self::SubmitPlaceholderJob { key, .. } => {
                format!(
                    "nomad job run {}",
                    shell::quote(&format!("{}.nomad.hcl", key.id))
                )
            }

            Self::Register(spec) => {
                format!(
                    "nomad volume register {}",
                    shell::quote(&format!("./{}.hcl", spec.key.id))
                )
            }
            Self::Deregister { volume, force } => shell::nomad(
                if *force {
                    "volume deregister -force"
                } else {
                    "volume deregister"
                },
                volume,
            ),
            Self::StopAllocation(alloc) => shell::nomad("alloc stop", alloc),
            Self::SetEligible { node, eligible } => shell::nomad(
                if *eligible {
                    "node eligibility -enable"
                } else {
                    "node eligibility -disable"
                },
                node,
            ),
            Self::Drain {
                node,
                spare_system_jobs: true,
            } => shell::nomad("node drain -enable -no-deadline -ignore-system", node),
            Self::Drain {
                node,
                spare_system_jobs: false,
            } => shell::nomad("node drain -enable -no-deadline", node),
            Self::CancelDrain(node) => shell::nomad("node drain -disable -keep-ineligible", node),
        }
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
