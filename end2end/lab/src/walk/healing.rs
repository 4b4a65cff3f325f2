//! Once all is healed, nothing stays open, and what is safe is allowed. Refusing everything would pass the other checks.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::moves::{Controller, DISKS, Errors, HOSTS, JOBS, Move, VOLUMES};
use super::stage::Stage;
use crate::{text, wait_for};

const PATIENCE: Duration = Duration::from_secs(60);

impl Stage {
    pub fn heal(&mut self) -> Result<()> {
        self.note("healing");
        self.inject(Errors::None)?;
        self.bring_csiwatch_back()?;
        self.hosts
            .all
            .iter_mut()
            .for_each(|host| host.probe = host.probe.and(Some(true)));
        let of_hosts = HOSTS
            .into_iter()
            .flat_map(|host| [Move::Return(host), Move::Enable(host)]);
        let of_jobs = JOBS.map(|job| Move::Stop {
            job,
            purge: false,
            tasks_hang: false,
        });
        let of_plugins = [
            Move::PluginsHeal,
            Move::Controller(Controller::Heals),
            Move::HangingTasksEnd,
        ];
        let repairs = of_jobs
            .into_iter()
            .chain(of_hosts)
            .chain(of_plugins)
            .chain([Move::WakeReaper]);
        let own_disks = VOLUMES
            .into_iter()
            .zip(DISKS)
            .map(|(volume, disk)| Move::Register { volume, disk });
        self.take_all(repairs.chain(own_disks))?;
        ensure!(
            self.hosts.tasks.is_empty(),
            "the walk itself has left a task"
        );
        self.await_all_well()?;

        self.take_all([Move::Deploy {
            job: JOBS[0],
            volume: VOLUMES[0],
            on: None,
            asks_to_share: false,
        }])?;
        let task = wait_for("a writer", || {
            self.hosts.settle(&self.lab)?;
            self.hosts
                .tasks
                .first()
                .cloned()
                .ok_or(anyhow::anyhow!("none starts"))
        })?;
        self.succeed("replace-allocation", task.id())?;
        self.succeed("stop-job", JOBS[0])?;
        self.succeed("purge-job", JOBS[0])?;
        self.succeed("force-deregister-volume", VOLUMES[0])?;
        self.succeed("restore-volume", VOLUMES[0])?;
        self.await_all_well()
    }

    fn take_all(&mut self, steps: impl IntoIterator<Item = Move>) -> Result<()> {
        for step in steps {
            self.take(&step)?;
            self.hosts.settle(&self.lab)?;
        }
        self.check()
    }

    /// Writers that did overlap leave a finding until a person has heard of it.
    fn await_all_well(&mut self) -> Result<()> {
        wait_for("all to be well", || {
            self.hosts.settle(&self.lab)?;
            self.have_csiwatch_read()?;
            self.settle_doubts()?;
            let mut open = self.items("findings")?;
            open.retain(|it| it["severity"] != "info");
            for finding in open
                .iter()
                .filter(|it| it["code"] == "two-writers-possible")
            {
                let plan = self.plan("confirm-stopped", text(&finding["subject"]["id"]))?;
                self.count("overlaps confirmed at the end");
                self.apply(&plan, PATIENCE)?;
            }
            let volumes = self.items("volumes")?;
            let writers: Vec<_> = volumes
                .iter()
                .flat_map(|it| it["writers"].as_array())
                .flatten()
                .collect();
            let health = self.csiwatch.api.get("/api/v1/summary")?["health"].take();
            let summaries: Vec<_> = open
                .iter()
                .map(|it| [&it["id"], &it["summary"]["text"]])
                .collect();
            ensure!(
                open.is_empty() && writers.is_empty() && health == "healthy",
                "{health} {} {}",
                json!(summaries),
                json!(writers)
            );
            Ok(())
        })
    }

    /// Only what Nomad has no record of may need a person's word. Any other exit was reported.
    fn settle_doubts(&mut self) -> Result<()> {
        let (doubts, allocs) = (
            self.items("writers-in-doubt")?,
            self.lab.nomad.list("/v1/allocations")?,
        );
        let Some(doubt) = doubts.first() else {
            return Ok(());
        };
        let is_on_record = |doubt: &Value| {
            allocs
                .iter()
                .any(|it| it["ID"] == doubt["allocation"] && it["ClientStatus"] != "lost")
        };
        ensure!(
            !doubts.iter().any(is_on_record),
            "a writer is in doubt although its exit is on record: {}",
            json!(doubts)
        );
        let plan = match doubt["node"].as_str() {
            Some(node) => self.plan("confirm-node-stopped", node)?,
            None => self.plan("confirm-stopped", text(&doubt["volume"]["id"]))?,
        };
        ensure!(
            self.apply(&plan, PATIENCE)?["state"] == "succeeded",
            "{doubt} cannot be settled: {plan}"
        );
        self.count("doubts confirmed at the end");
        self.settle_doubts()
    }

    fn succeed(&mut self, action: &str, id: &str) -> Result<()> {
        self.check()?;
        // A probe tells of the last unmount a moment after Nomad does.
        let plan = wait_for(action, || {
            let plan = self.plan(action, id)?;
            let asks_for_a_word = plan["vouches_for"] != Value::Array(Vec::new());
            ensure!(
                plan["allowed"] == true && !asks_for_a_word,
                "it is safe, and is not simply allowed: {plan}"
            );
            Ok(plan)
        })?;
        let run = self.apply(&plan, PATIENCE)?;
        ensure!(
            run["state"] == "succeeded",
            "{action} is safe, and did not succeed"
        );
        Ok(())
    }
}
