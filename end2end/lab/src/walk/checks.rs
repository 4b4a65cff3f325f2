//! The first rule: csiwatch shows nothing as healthy that is not.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::moves::Errors;
use super::stage::Stage;
use crate::{text, wait_until};

impl Stage {
    pub fn check(&mut self) -> Result<()> {
        if self.away.is_some() {
            return Ok(());
        }
        // Read before csiwatch reads, so that it has seen at least this.
        let (allocs, volumes) = (
            self.lab.nomad.list("/v1/allocations")?,
            self.lab.nomad.list("/v1/volumes?type=csi")?,
        );
        if !self.have_csiwatch_read()? {
            return Ok(());
        }
        let is_whole = [
            Errors::None,
            Errors::OfMembers,
            Errors::MembersForbidden,
            Errors::AfterWrites,
        ]
        .contains(&self.errors.0);
        for task in self.hosts.tasks.iter_mut().filter(|_| is_whole) {
            let names_it = |it: &Value| it["ID"] == task.volume() && it["ExternalID"] == *task.disk;
            task.was_visible |=
                allocs.iter().any(|it| it["ID"] == task.id()) && volumes.iter().any(names_it);
        }
        let shown = self.items("volumes")?;
        self.hosts.take_in_detachments(&self.lab);
        for volume in shown {
            let id = text(&volume["id"]);
            let Some(disk) = volumes
                .iter()
                .find(|it| it["ID"] == id)
                .map(|it| text(&it["ExternalID"]))
            else {
                continue;
            };
            let writers: Vec<_> = self
                .hosts
                .writers()
                .filter(|task| task.disk == disk)
                .cloned()
                .collect();
            let all = writers
                .iter()
                .map(|it| it.describe())
                .collect::<Vec<_>>()
                .join("; ");
            if writers.len() > 1 {
                self.count("looks at a disk with two writers");
                ensure!(
                    volume["health"] != "healthy",
                    "{id} is healthy with two writers: {all}"
                );
            }
            // One that is missing from the list would be missed by every guard.
            for listed in volume["writers"]
                .as_array()
                .into_iter()
                .filter(|_| volume["health"] != "unknown")
            {
                let missing = writers
                    .iter()
                    .find(|task| listed.iter().all(|it| it["allocation"] != task.id()));
                missing.map_or(Ok(()), |task| {
                    bail!(
                        "the writers of {id} lack {}: {}",
                        task.describe(),
                        json!(listed)
                    )
                })?;
            }
        }
        Ok(())
    }

    /// Making a plan does that. Returns whether it could, which it must unless errors are injected.
    pub fn have_csiwatch_read(&self) -> Result<bool> {
        let mut has_read = false;
        wait_until("csiwatch to read Nomad", || {
            let plan = json!({"action": "stop-job", "namespace": "default", "id": "no-such-job"});
            let reply = self.csiwatch.api.send("POST", "/api/v1/plans", &plan)?;
            has_read = reply.status == 200;
            ensure!(has_read || self.errors.0 != Errors::None, "{}", reply.body);
            Ok(true)
        })?;
        Ok(has_read)
    }
}
