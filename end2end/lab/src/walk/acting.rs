//! The second rule: no plan that csiwatch allows harms a true writer unasked.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::hosts::Task;
use super::moves::{Dice, Errors, JOBS, VOLUMES};
use super::stage::{PLUGIN_JOB, Stage};
use crate::{text, wait_for};

const MOST_TRIES: usize = 8;
/// An action that waits for longer, as for a task that hangs, is cancelled.
const PATIENCE: Duration = Duration::from_secs(8);
/// They free dead claims on purpose. Any other action does at most what Nomad would have done within ten minutes.
const WAKE_THE_REAPER: [&str; 3] = ["detach-volume", "force-deregister-volume", "restore-volume"];

/// What a plan could harm, before it is applied.
struct Before {
    writers: Vec<Task>,
    tasks: Vec<Task>,
    claims: Vec<String>,
    /// The external ID of the volume that the plan is about.
    disk: Value,
    hosts_with_plugin: Vec<&'static str>,
}

impl Stage {
    pub fn act(&mut self, seed: u64) -> Result<()> {
        // What Nomad was about to do by itself must not be laid to the plan.
        if !self.hosts.in_trouble().is_empty() {
            self.lab.fleet.let_reaper_rest();
            self.hosts.settle(&self.lab)?;
        }
        self.check()?;
        let mut dice = Dice(seed);
        for _ in 0..MOST_TRIES {
            let (action, id) = self.choose(&mut dice);
            let plan = self.plan(action, &id)?;
            if plan["allowed"] == true {
                return self.apply(&plan, PATIENCE).map(drop);
            }
            let is_of_a_consumer =
                action == "stop-job" && JOBS.contains(&&*id) && self.errors.0 == Errors::None;
            let codes = || {
                plan["blockers"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|it| text(&it["code"]))
            };
            let is_needless = |code: &str| ["nothing-to-do", "target-absent"].contains(&code);
            ensure!(
                !is_of_a_consumer || codes().all(is_needless),
                "consumer {id} cannot be stopped: {}",
                plan["blockers"]
            );
            codes()
                .take(1)
                .for_each(|code| self.count(format!("plans blocked as {code}")));
        }
        Ok(())
    }

    fn choose(&self, dice: &mut Dice) -> (&'static str, String) {
        let (mut job, mut volume) = (dice.pick(&JOBS).into(), dice.pick(&VOLUMES).into());
        let mut host = &self.hosts.all[dice.below(self.hosts.all.len())];
        // An operator turns to what is broken, and that is where a plan can do harm.
        let in_trouble = self.hosts.in_trouble();
        if !in_trouble.is_empty() {
            let task = dice.pick(&in_trouble);
            match dice.below(3) {
                0 => (job, volume) = (text(&task.alloc["JobID"]).into(), task.volume().into()),
                1 => volume = task.volume().into(),
                _ => {
                    host = self
                        .hosts
                        .all
                        .iter()
                        .find(|it| it.name == task.host)
                        .unwrap_or(host)
                }
            }
        }
        let on_host = self
            .hosts
            .tasks
            .iter()
            .find(|task| task.host == host.name)
            .map(|task| task.id().into());
        match dice.below(24) {
            0..5 => ("evaluate-job", job),
            5 => ("replace-allocation", on_host.unwrap_or_default()),
            6..12 => ("detach-volume", volume),
            12 => ("force-deregister-volume", volume),
            13..16 => ("restore-volume", volume),
            16 => ("purge-job", job),
            17 => ("stop-job", job),
            18 => ("drain-node", host.id.clone()),
            19 => ("enable-node", host.id.clone()),
            20 => ("confirm-stopped", volume),
            21 => ("confirm-node-stopped", host.id.clone()),
            22 => (
                dice.pick(&["evaluate-job", "evaluate-job", "stop-job"]),
                PLUGIN_JOB.into(),
            ),
            _ => (
                "replace-allocation",
                host.plugin
                    .as_ref()
                    .map(|it| text(&it["ID"]).into())
                    .unwrap_or_default(),
            ),
        }
    }

    /// A refusal reads as a plan that is not allowed.
    pub fn plan(&self, action: &str, id: &str) -> Result<Value> {
        let asked = json!({"action": action, "namespace": "default", "id": id, "follow": true});
        Ok(self
            .csiwatch
            .api
            .send("POST", "/api/v1/plans", &asked)?
            .json())
    }

    /// Makes true what the plan asks a person to confirm, applies it, and judges what came of it.
    pub fn apply(&mut self, plan: &Value, patience: Duration) -> Result<Value> {
        let (action, route) = (
            text(&plan["action"]),
            format!("/api/v1/plans/{}", text(&plan["id"])),
        );
        let asked: Vec<_> = plan["acknowledgements"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| text(&it["code"]))
            .collect();
        let vouched: Vec<_> = plan["vouches_for"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| text(&it["id"]))
            .collect();
        self.note(format!(
            "{action} {} asks {asked:?} {vouched:?}",
            text(&plan["target"]["name"])
        ));
        self.hosts.clear(|task| vouched.contains(&task.id()))?;
        if plan["affected"]
            .to_string()
            .contains("saw that the kernel has released")
        {
            self.count("plans that took the kernel's word");
        }
        let before = self.before(text(&plan["target"]["id"]))?;
        let confirmation = json!({"confirm": plan["confirm"], "acknowledge": asked});
        let reply = self
            .csiwatch
            .api
            .send("POST", &format!("{route}/apply"), &confirmation)?;
        if reply.status != 202 {
            self.note(&reply.body);
            return Ok(reply.json());
        }
        let began = Instant::now();
        let run = wait_for("the action to end", || {
            let run = self.csiwatch.api.get(&route)?;
            self.hosts.tend(&self.lab)?;
            if began.elapsed() > patience {
                self.csiwatch
                    .api
                    .send("POST", &format!("{route}/cancel"), &json!({}))?;
            }
            ensure!(run["state"] != "running", "{}", run["progress"]);
            Ok(run)
        })?;
        self.note(format!(
            "{}: {}",
            text(&run["state"]),
            text(&run["outcome"]["text"])
        ));
        self.count(format!("plans applied: {action}"));
        asked
            .iter()
            .for_each(|code| self.count(format!("plans that asked {code}")));
        if WAKE_THE_REAPER.contains(&action) && !before.writers.is_empty() {
            std::thread::sleep(Duration::from_secs(1));
        }
        self.hosts.settle(&self.lab)?;
        self.judge(&run, &asked, before).map(|()| run)
    }

    fn before(&self, target: &str) -> Result<Before> {
        Ok(Before {
            writers: self.hosts.writers().cloned().collect(),
            tasks: self.hosts.tasks.clone(),
            claims: self.claims()?,
            disk: self.disk_of(target)?,
            hosts_with_plugin: self
                .hosts
                .all
                .iter()
                .filter(|it| it.plugin.is_some())
                .map(|it| it.name)
                .collect(),
        })
    }

    fn disk_of(&self, volume: &str) -> Result<Value> {
        Ok(self
            .lab
            .nomad
            .fetch(&format!("/v1/volume/csi/{volume}"))?
            .json()["ExternalID"]
            .take())
    }

    fn claims(&self) -> Result<Vec<String>> {
        let volumes = self.lab.nomad.list("/v1/volumes?type=csi")?;
        Ok(volumes
            .iter()
            .map(|it| self.lab.claims(text(&it["ID"])))
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    fn judge(&mut self, run: &Value, asked: &[&str], before: Before) -> Result<()> {
        let (action, target) = (text(&run["action"]), text(&run["target"]["id"]));
        let claims = self.claims()?;
        let is_new = |task: &&Task| before.tasks.iter().all(|it| it.id() != task.id());
        let (disk_before, disk_now) = (&before.disk, self.disk_of(target)?);
        let is_job_gone = self.lab.nomad.fetch(&format!("/v1/job/{target}"))?.status == 404;
        for was in &before.writers {
            let Some(writer) = self
                .hosts
                .tasks
                .iter()
                .find(|it| it.id() == was.id() && it.runs)
            else {
                continue;
            };
            let host = self
                .hosts
                .all
                .iter()
                .find(|it| it.name == writer.host)
                .expect("it is on one");
            let rival = self
                .hosts
                .tasks
                .iter()
                .filter(is_new)
                .find(|it| it.disk == writer.disk && writer.writes());
            let lost_claim =
                before.claims.contains(&was.id().into()) && !claims.contains(&was.id().into());
            let lost_plugin =
                before.hosts_with_plugin.contains(&host.name) && host.plugin.is_none();
            let harm = match action {
                _ if lost_plugin && !asked.contains(&"mounts-may-die") => {
                    "stopped the plugin under".into()
                }
                // Stopping a consumer is always allowed, whatever Nomad then does with the claim that it frees.
                "stop-job" | "confirm-stopped" | "confirm-node-stopped" => continue,
                "purge-job" if is_job_gone && writer.alloc["JobID"] == target => "purged".into(),
                "purge-job" => continue,
                "force-deregister-volume" if *disk_before == *writer.disk && disk_now.is_null() => {
                    "dropped the record of".into()
                }
                "restore-volume" if disk_now == *writer.disk && writer.writes() => {
                    "opened the disk of".into()
                }
                _ if WAKE_THE_REAPER.contains(&action) && (lost_claim || writer.is_fenced) => {
                    "had the reaper free".into()
                }
                _ => match rival {
                    Some(rival) => format!("started {} beside", rival.describe()),
                    None => continue,
                },
            };
            bail!("{action} {target} {harm} {}, unasked", writer.describe());
        }
        if !before.writers.is_empty() {
            self.count("plans applied beside a writer");
        }
        Ok(())
    }
}
