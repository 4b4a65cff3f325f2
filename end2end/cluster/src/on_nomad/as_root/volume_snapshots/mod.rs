//! Volume snapshots, on a real client whose plugin keeps real images.

mod crashes;
mod keeping;
mod restoring;
mod teams;
mod unlisted;

use lab::{Capability, MIB, Provider};

use super::run_all;
use crate::support::*;

const FLAGS: [&str; 5] = [
    "--grace",
    "1s",
    "--provider-interval",
    "2s",
    "--volume-metrics",
];

struct SnapshotEnv {
    env: TestEnv,
    provider: Provider,
}

impl SnapshotEnv {
    /// Client n1 runs these jobs, and plugin `disk` has every capability.
    fn running(jobs: &[Job]) -> Result<Self> {
        let lab = Cluster::real(&["n1"])?;
        let provider = lab.provider("disk");
        provider.offer(&Capability::ALL)?;
        run_all(&lab, jobs)?;
        Ok(Self {
            env: TestEnv::with_flags(lab, &FLAGS)?,
            provider,
        })
    }

    /// Volumes with these IDs, which nothing mounts.
    fn with_volumes(ids: &[&str]) -> Result<Self> {
        let this = Self::running(&[Job::disk_nodes(), Job::disk_controller()])?;
        for id in ids {
            this.env.lab.create(&Volume::new(id, "disk"), MIB)?;
        }
        Ok(this)
    }

    /// Applies an action, and fails unless it ends in that state. Returns its run.
    fn run(&self, action: &str, id: &str, options: Value, state: &str) -> Result<Value> {
        let plan = self.env.start_action_with(action, id, &options)?;
        let run = self.env.await_outcome(&plan, &[])?;
        ensure!(run["state"] == state, "it should have {state}: {run}");
        Ok(run)
    }

    /// Has csiwatch take a snapshot, and returns its ID.
    fn take(&self, volume: &str, options: Value) -> Result<String> {
        let before = self.at_provider();
        self.run("snapshot-volume", volume, options, "succeeded")?;
        let mut new = self.at_provider();
        new.retain(|id| !before.contains(id));
        ensure!(new.len() == 1, "it took {new:?}");
        Ok(new.remove(0))
    }

    /// The IDs of the provider's snapshots, oldest first.
    fn at_provider(&self) -> Vec<String> {
        let snapshots = self.provider.snapshots();
        snapshots.into_iter().map(|it| it.id).collect()
    }

    /// Waits until csiwatch lists just these snapshots for the volume, and returns the list.
    fn await_listed(&self, volume: &str, ids: &[&str]) -> Result<Value> {
        let path = format!("volume-snapshots/default/{volume}");
        self.env.get_until(&path, |list| {
            let listed = pluck(&list["items"], "id");
            list["state"] == "listed"
                && listed.len() == ids.len()
                && ids.iter().all(|id| listed.contains(id))
        })
    }

    /// Fails unless the plan has just that blocker, and applying it anyway sends nothing.
    fn expect_blocked(&self, action: &str, id: &str, options: Value, code: &str) -> Result<Value> {
        let sent = self.env.proxy.writes();
        let plan = self.env.plan_with(action, id, &options)?;
        ensure!(pluck(&plan["blockers"], "code") == [code], "{plan}");
        ensure!(self.env.apply(&plan)?.status == 409, "{plan}");
        ensure!(self.env.proxy.writes() == sent, "{action} sent something");
        Ok(plan)
    }
}
