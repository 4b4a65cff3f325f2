//! The report that a probe on a synthetic host would send, made from the truth.

use anyhow::Result;
use hmac::{Hmac, Mac};
use serde_json::{Map, Value, json};
use sha2::Sha256;

use super::hosts::Host;
use super::stage::{PLUGIN, Stage};
use crate::{PROBE_SECRET, Reply};

impl Stage {
    /// A host that Nomad has lost can still reach the dashboard.
    pub fn send_probe_reports(&self) -> Result<()> {
        for host in self.hosts.all.iter().filter(|host| host.probe == Some(true) && host.has_power) {
            let report = self.report_of(host);
            // A report is dated by the dashboard's clock, which any answer tells.
            let clock = self.send_report(&report, Value::Null)?;
            if let Some((run, milliseconds)) = clock.header("x-csiwatch-clock").split_once(' ') {
                self.send_report(&report, json!({"run": run, "milliseconds": milliseconds.parse::<u64>()?}))?;
            }
        }
        Ok(())
    }

    fn report_of(&self, host: &Host) -> Value {
        let (mut mounts, mut tasks) = (Vec::new(), Map::new());
        for task in self.hosts.tasks.iter().filter(|task| task.host == host.name && task.is_mounted) {
            let processes =
                if task.runs { json!([{"pid": 100, "name": "app", "state": "running"}]) } else { json!([]) };
            let (id, volume) = (task.id(), task.volume());
            mounts.push(json!({
                "path": format!("/opt/nomad/client/csi/node/{PLUGIN}/per-alloc/{id}/{volume}/rw-file-system-single-node-writer"),
                "of": {"plugin": PLUGIN, "allocation": id, "volume": volume, "is_for_writing": true, "is_block_device": false},
                "device": format!("/dev/{}", task.disk), "fs_type": "ext4", "writable": true, "is_on_host": !task.is_reaped,
                "state": if task.is_fenced { "failing" } else { "ok" }, "error": null, "processes": processes,
            }));
            tasks.extend(task.runs.then(|| (id.into(), processes)));
        }
        json!({"node": host.id, "sees_processes": true, "mounts": mounts, "tasks": tasks})
    }

    fn send_report(&self, report: &Value, looked_at: Value) -> Result<Reply> {
        let body = json!({"looked_at": looked_at, "report": report, "readings": []});
        let signature =
            Hmac::<Sha256>::new_from_slice(PROBE_SECRET.as_bytes())?.chain_update(body.to_string()).finalize();
        let signed = self.csiwatch.api.with_header("x-csiwatch-signature", &hex::encode(signature.into_bytes()));
        signed.send("POST", "/api/v1/probes", &body)
    }
}
