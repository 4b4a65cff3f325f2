//! On real clients, whose `exec` driver needs root. The test plugin logs each call.

mod deployment;
mod drain;
mod mounts;
mod no_false_alarms;

use crate::world::*;

/// Runs jobs side by side, because a real client takes half a minute to register a plugin.
fn run_all(lab: &Cluster, jobs: &[Job]) -> Result<()> {
    jobs.iter().try_for_each(|job| lab.submit(job))?;
    jobs.iter().try_for_each(|job| lab.await_healthy(job).map(drop))
}
