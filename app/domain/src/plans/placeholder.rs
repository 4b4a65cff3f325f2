//! How to name and recognise a placeholder: a volume without a disk, and a job that runs nothing. A
//! detach registers them only to wake Nomad's reaper, and removes them again.

use crate::names::{Key, PLACEHOLDER_PREFIX, Ref, is_placeholder_id};
use crate::report::Report;

/// The key of both the volume and the job that the detach with this plan ID registers.
pub fn key_for(namespace: &str, plan_id: &str) -> Key {
    Key::new(namespace, format!("{PLACEHOLDER_PREFIX}{plan_id:.12}"))
}

/// Whether Nomad has a volume of this key that is a placeholder beyond doubt.
pub fn volume_is_left(report: &Report, key: &Key) -> bool {
    let volume = report.facts.volumes.get(key);
    volume.is_some_and(|it| it.is_placeholder())
}

/// Whether Nomad has a job of this key that is a placeholder beyond doubt.
pub fn job_is_left(report: &Report, key: &Key) -> bool {
    let Some(job) = report.jobs.get(&Ref::job(key)) else {
        return false;
    };
    is_placeholder_id(&key.id)
        && job.wanted == 0
        && job.allocations.is_empty()
        && job.plugins == [Ref::plugin(key.id.as_str())]
}

pub fn anything_is_left(report: &Report, key: &Key) -> bool {
    volume_is_left(report, key) || job_is_left(report, key)
}
