//! On real clients, whose `exec` driver needs root. The test plugin logs each call.

mod data_folder;
mod deployment;
mod disks;
mod drain;
mod host_faults;
mod host_io;
mod host_proofs;
mod logs;
mod machines;
mod mounts;
mod no_false_alarms;
mod probe_job;
mod probes;
mod remedies;
mod reported;
mod writers;

use crate::world::*;

/// Submits a job that cannot mount, and returns its finding. A client tells of the error before it fails the allocation.
fn failed_mount(world: &World, job: &Job) -> Result<Value> {
    world.lab.submit(job)?;
    let id = text(&world.lab.allocations(&job.id)?[0]["ID"]).to_owned();
    world.until(&format!("allocations/{id}"), |alloc| {
        alloc["phase"] == "failed"
    })?;
    world.finding("mount-failed", &id)
}

/// Runs jobs side by side, because a real client takes half a minute to register a plugin.
fn run_all(lab: &Cluster, jobs: &[Job]) -> Result<()> {
    jobs.iter().try_for_each(|job| lab.submit(job))?;
    jobs.iter()
        .try_for_each(|job| lab.await_healthy(job).map(drop))
}
