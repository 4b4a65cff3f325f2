//! Jobs and volumes.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Cluster;
use crate::api::text;
use crate::{Job, Volume, escape, wait_for};

impl Cluster {
    fn ensure_namespace(&self, name: &str) -> Result<()> {
        if name != "default" {
            self.nomad.put("/v1/namespace", json!({"Name": name}))?;
        }
        Ok(())
    }

    /// Submits a job and waits until the scheduler has had its say.
    pub fn submit(&self, job: &Job) -> Result<()> {
        self.ensure_namespace(job.namespace())?;
        let path = format!("/v1/jobs?namespace={}", job.namespace());
        let submitted = self
            .nomad
            .put(&path, json!({"Job": job.to_json(self.folder())?}))?;
        self.scheduled(&submitted, job.namespace())
    }

    fn scheduled(&self, reply: &Value, namespace: &str) -> Result<()> {
        wait_for("the scheduler", || {
            let evaluation = self.nomad.get(&format!(
                "/v1/evaluation/{}?namespace={namespace}",
                text(&reply["EvalID"])
            ))?;
            ensure!(evaluation["Status"] != "pending", "still pending");
            Ok(())
        })
    }

    pub fn run(&self, job: &Job) -> Result<Vec<Value>> {
        self.submit(job)?;
        self.await_healthy(job)
    }

    /// Waits until a job runs, and for a plugin until every instance has a healthy fingerprint.
    pub fn await_healthy(&self, job: &Job) -> Result<Vec<Value>> {
        let running = self.running(&job.id)?;
        if let Some(plugin) = &job.plugin {
            wait_for("healthy fingerprints", || {
                let listed = self
                    .nomad
                    .get(&format!("/v1/plugin/csi/{}", escape(plugin)))?;
                let role = if job.role.as_deref() == Some("controller") {
                    "Controllers"
                } else {
                    "Nodes"
                };
                let healthy =
                    |alloc: &Value| listed[role][text(&alloc["NodeID"])]["Healthy"] == true;
                ensure!(running.iter().all(healthy), "{}", listed[role]);
                Ok(())
            })?;
        }
        Ok(running)
    }

    /// Waits until the job has running allocations and no pending one.
    pub fn running(&self, job: &str) -> Result<Vec<Value>> {
        wait_for(&format!("{job} to run"), || {
            self.fleet.tend(job)?;
            let mut wanted = self.allocations(job)?;
            wanted.retain(|alloc| {
                alloc["DesiredStatus"] == "run" && alloc["ClientStatus"] != "failed"
            });
            let all_run = wanted
                .iter()
                .all(|alloc| alloc["ClientStatus"] == "running");
            ensure!(
                all_run && !wanted.is_empty(),
                "{}",
                json!(self.allocations(job)?)
            );
            Ok(wanted)
        })
    }

    /// In any namespace, oldest first.
    pub fn allocations(&self, job: &str) -> Result<Vec<Value>> {
        let mut all = self.nomad.list("/v1/allocations?namespace=*")?;
        all.retain(|alloc| alloc["JobID"] == job);
        all.sort_by_key(|alloc| {
            (
                alloc["CreateIndex"].as_u64(),
                text(&alloc["NodeName"]).to_owned(),
            )
        });
        Ok(all)
    }

    pub fn stop(&self, job: &str, purge: bool) -> Result<()> {
        self.fleet.let_reaper_rest();
        let stopped = self
            .nomad
            .delete(&format!("/v1/job/{}?purge={purge}", escape(job)))?;
        if purge {
            Ok(())
        } else {
            self.scheduled(&stopped, "default")
        }
    }

    /// Stops an allocation on a synthetic node cleanly, and returns its successor, running.
    pub fn replace(&self, alloc: &Value) -> Result<Value> {
        self.fleet.finish(alloc)?;
        self.scheduled(
            &self.nomad.put(
                &format!("/v1/allocation/{}/stop", text(&alloc["ID"])),
                json!({}),
            )?,
            "default",
        )?;
        let successor = wait_for("a successor", || {
            let all = self.nomad.list(&format!(
                "/v1/job/{}/allocations",
                escape(text(&alloc["JobID"]))
            ))?;
            all.into_iter()
                .find(|it| it["Name"] == alloc["Name"] && it["ClientStatus"] == "pending")
                .context("none")
        })?;
        self.fleet.start(&successor).map(|()| successor)
    }

    pub fn evaluate(&self, job: &str) -> Result<()> {
        let path = format!("/v1/job/{}/evaluate", escape(job));
        self.scheduled(
            &self.nomad.put(
                &path,
                json!({"JobID": job, "EvalOptions": {"ForceReschedule": true}}),
            )?,
            "default",
        )
    }

    /// Like any write to a volume, this makes Nomad free every dead claim in the cluster.
    pub fn register(&self, volume: &Volume) -> Result<()> {
        self.ensure_namespace(volume.namespace())?;
        self.fleet.note_volume_write();
        let path = format!("/v1/volumes?namespace={}", volume.namespace());
        self.nomad
            .put(&path, json!({"Volumes": [volume.to_json()]}))
            .map(drop)
    }

    /// The IDs of the allocations that hold claims on a volume of the default namespace.
    pub fn claims(&self, volume: &str) -> Result<Vec<String>> {
        let volume = self
            .nomad
            .get(&format!("/v1/volume/csi/{}", escape(volume)))?;
        let maps = ["WriteAllocs", "ReadAllocs"]
            .into_iter()
            .filter_map(|mode| volume[mode].as_object());
        Ok(maps.flat_map(|claims| claims.keys().cloned()).collect())
    }
}
