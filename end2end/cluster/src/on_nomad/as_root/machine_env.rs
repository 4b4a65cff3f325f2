//! A synthetic node n1 with real mounts and a real probe, which is quicker to break than a real
//! client.

use std::path::PathBuf;

use crate::support::*;

pub struct MachineEnv {
    pub host: Machine,
    pub env: TestEnv,
}

impl MachineEnv {
    /// Registers each volume, and runs a job of the same ID that claims it on n1. Nothing is
    /// mounted yet.
    pub fn with_volumes(ids: &[&str]) -> Result<Self> {
        let lab = Cluster::start(Options {
            keeps_dead_claims: true,
            ..Options::default()
        })?;
        lab.synthetic.add_nodes(&["n1"])?;
        lab.run(&Job::disk_nodes())?;
        for id in ids {
            lab.register(&Volume::new(id, "disk"))?;
        }
        for id in ids {
            lab.run(&Job::consumer(id, id))?;
        }
        let env = TestEnv::watching(lab, "0s")?;
        env.get_until("volumes", |page| {
            pluck(&page["items"], "health") == vec!["healthy"; ids.len()]
        })?;
        Ok(Self {
            host: Machine::new(&env.lab, "n1", &env.lab.node_id("n1")?)?,
            env,
        })
    }

    /// The path at which Nomad would mount the volume for its allocation.
    pub fn mount_point(&self, volume: &str) -> Result<PathBuf> {
        self.host
            .mount_point(text(&self.env.lab.allocations(volume)?[0]["ID"]), volume)
    }

    /// Mounts a new disk with that kind of file system for the volume's holder.
    pub fn mount(&self, volume: &str, kind: &str) -> Result<PathBuf> {
        let point = self.mount_point(volume)?;
        let image = self.host.image(volume, kind)?;
        self.host.run("mount -o loop $1 $2", &[&image, &point])?;
        Ok(point)
    }

    /// Waits for that state of the volume's first mount, and returns the volume.
    pub fn await_mount_state(&self, volume: &str, state: &str) -> Result<Value> {
        self.env
            .get_until(&format!("volumes/default/{volume}"), |it| {
                it["mounts"][0]["state"] == state
            })
    }

    pub fn lose_node(&self) -> Result<()> {
        let node = self.env.lab.node_id("n1")?;
        self.env.lab.synthetic.set_status(&node, "down")?;
        self.env.await_finding("node-down", &node)?;
        Ok(())
    }

    /// Waits until the plan to purge the volume's job has that [`writer_verdict`] and these words.
    /// A purge says more about one volume than a detach or a deregistration, which would also free
    /// the claims of the others.
    pub fn await_purge_verdict(
        &self,
        volume: &str,
        expected: &str,
        words: &[&str],
    ) -> Result<Value> {
        wait_for(&format!("a purge of {volume} to be {expected}"), || {
            let plan = self.env.plan("purge-job", volume)?;
            let said = [
                pluck(&plan["blockers"], "text"),
                pluck(&plan["affected"], "text"),
            ];
            let has_words = words.iter().all(|it| plan.to_string().contains(it));
            ensure!(
                writer_verdict(&plan) == expected && has_words,
                "it is {}: {said:?}",
                writer_verdict(&plan)
            );
            Ok(plan)
        })
    }

    /// Waits until the dashboard has a report that the probe made after now.
    pub fn await_next_report(&self) -> Result<()> {
        let now = jiff::Timestamp::now();
        wait_until("the next report", || {
            let snapshot = self.env.get("snapshot")?;
            let heard_at =
                &snapshot["facts"]["disks"]["hosts"][self.env.lab.node_id("n1")?]["heard_at"];
            Ok(text(heard_at).parse::<jiff::Timestamp>()? > now)
        })
    }
}

/// How a plan treats a possible writer: it is `blocked` by a mount, a person is `asked` to vouch,
/// or it goes through `unasked`.
pub fn writer_verdict(plan: &Value) -> &'static str {
    if pluck(&plan["blockers"], "code").contains(&"still-mounted") {
        "blocked"
    } else if plan["allowed"] != true {
        "refused for another reason"
    } else if pluck(&plan["acknowledgements"], "code").contains(&"holder-has-stopped") {
        "asked"
    } else {
        "unasked"
    }
}
