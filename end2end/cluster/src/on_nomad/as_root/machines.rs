//! A synthetic node n1 with real mounts and a real probe, which is quicker to break than a real client.

use std::path::PathBuf;

use lab::Machine;

use crate::world::*;

pub struct Stage {
    pub host: Machine,
    pub world: World,
}

impl Stage {
    /// A job of each volume's ID holds it on n1. Nothing is mounted yet.
    pub fn with_volumes(ids: &[&str]) -> Result<Self> {
        let lab = Cluster::start(Options {
            keeps_dead_claims: true,
            ..Options::default()
        })?;
        lab.fleet.add_nodes(&["n1"])?;
        lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
        ids.iter()
            .try_for_each(|id| lab.register(&Volume::new(id, "disk")))?;
        ids.iter()
            .try_for_each(|id| lab.run(&Job::consumer(id, id)).map(drop))?;
        let world = World::around(lab, "0s")?;
        world.until("volumes", |page| {
            each(&page["items"], "health") == vec!["healthy"; ids.len()]
        })?;
        Ok(Self {
            host: world.lab.machine("n1", &world.lab.node_id("n1")?)?,
            world,
        })
    }

    /// Where its holder's mount belongs.
    pub fn point(&self, volume: &str) -> Result<PathBuf> {
        self.host
            .point(text(&self.world.lab.allocations(volume)?[0]["ID"]), volume)
    }

    /// Mounts a new disk with that kind of file system for the volume's holder.
    pub fn mount(&self, volume: &str, kind: &str) -> Result<PathBuf> {
        let point = self.point(volume)?;
        self.host
            .run(
                "mount -o loop $1 $2",
                &[&self.host.image(volume, kind)?, &point],
            )
            .map(|_| point)
    }

    /// Waits for that state of the volume's first mount, and returns the volume.
    pub fn mount_is(&self, volume: &str, state: &str) -> Result<Value> {
        self.world
            .until(&format!("volumes/default/{volume}"), |it| {
                it["mounts"][0]["state"] == state
            })
    }

    pub fn lose_node(&self) -> Result<()> {
        let node = self.world.lab.node_id("n1")?;
        self.world.lab.fleet.set_status(&node, "down")?;
        self.world.finding("node-down", &node).map(drop)
    }

    /// Waits until a purge of the volume's job is `blocked`, `asked` for or `unasked`. The plan must have the words too. A
    /// detach or a deregistration would also free the other volumes' claims, and so tells less of this one.
    pub fn purging_is(&self, volume: &str, expected: &str, words: &[&str]) -> Result<Value> {
        wait_for(&format!("a purge of {volume} to be {expected}"), || {
            let plan = self.world.plan("purge-job", volume)?;
            let said = [
                each(&plan["blockers"], "text"),
                each(&plan["affected"], "text"),
            ];
            let has_words = words.iter().all(|it| plan.to_string().contains(it));
            ensure!(
                outline(&plan) == expected && has_words,
                "it is {}: {said:?}",
                outline(&plan)
            );
            Ok(plan)
        })
    }

    /// Waits for a report that was made after now.
    pub fn next_look(&self) -> Result<()> {
        let now = jiff::Timestamp::now();
        wait_until("the next look", || {
            let snapshot = self.world.get("snapshot")?;
            let heard_at =
                &snapshot["facts"]["disks"]["hosts"][self.world.lab.node_id("n1")?]["heard_at"];
            Ok(text(heard_at).parse::<jiff::Timestamp>()? > now)
        })
    }
}

pub fn outline(plan: &Value) -> &'static str {
    if each(&plan["blockers"], "code").contains(&"still-mounted") {
        "blocked"
    } else if plan["allowed"] != true {
        "refused for another reason"
    } else if each(&plan["acknowledgements"], "code").contains(&"holder-has-stopped") {
        "asked"
    } else {
        "unasked"
    }
}
