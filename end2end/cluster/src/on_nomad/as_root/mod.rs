//! Tests that need root: for real clients, whose `exec` driver needs it, or for real mounts.

mod data_folder;
mod deployment;
mod disks;
mod drain;
mod growing;
mod host_data;
mod host_faults;
mod host_io;
mod host_proofs;
mod host_volume_disks;
mod logs;
mod machine_env;
mod mounts;
mod no_false_alarms;
mod probe_job;
mod probes;
mod remedies;
mod reported;
mod retiring;
mod shared_space;
mod volume_snapshots;
mod writers;

use crate::support::*;

/// Submits a job that cannot mount, and returns its finding. This also waits until the allocation
/// has failed, because a client reports the error before that.
fn failed_mount(env: &TestEnv, job: &Job) -> Result<Value> {
    env.lab.submit(job)?;
    let id = text(&env.lab.allocations(&job.id)?[0]["ID"]).to_owned();
    env.get_until(&format!("allocations/{id}"), |alloc| {
        alloc["phase"] == "failed"
    })?;
    env.await_finding("mount-failed", &id)
}

/// Runs jobs side by side, because a real client takes half a minute to register a plugin.
fn run_all(lab: &Cluster, jobs: &[Job]) -> Result<()> {
    for job in jobs {
        lab.submit(job)?;
    }
    for job in jobs {
        lab.await_healthy(job)?;
    }
    Ok(())
}
