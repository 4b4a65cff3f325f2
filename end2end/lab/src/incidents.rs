//! The five incidents that csiwatch exists for, staged on synthetic nodes beside some healthy
//! storage.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{Api, Cluster, Job, Volume, text, wait_for};

/// Planted in a plugin's arguments. It must never show up in csiwatch.
pub const CLOUD_TOKEN: &str = "planted-cloud-token-7f3a9c";

/// The jobs whose allocations start and stop when Nomad asks. Those of the other jobs are left
/// stuck on purpose.
const WELL_BEHAVED: [&str; 9] = [
    "efs-amd64",
    "efs-arm64",
    "ebs-nodes",
    "ebs-controller",
    "iscsi-nodes",
    "web",
    "kafka",
    "ledger",
    "postgres",
];

/// Stages all five. `watcher` is the API of a csiwatch that is watching already, if there is one.
pub fn stage(lab: &Cluster, watcher: Option<&Api>) -> Result<()> {
    let postgres = start_working_storage(lab)?;
    break_storage(lab, postgres, watcher)
}

/// Starts the storage that works, which includes the plugin with the wrong counts. Returns the
/// allocation of `postgres`.
pub(crate) fn start_working_storage(lab: &Cluster) -> Result<Value> {
    lab.synthetic
        .add_nodes(&["app-1", "app-2", "app-3", "app-4", "store-1", "store-2"])?;
    wrong_counts(lab)?;
    healthy_block_storage(lab)
}

/// Stages the other four incidents. The allocation of `postgres` leaves the zombie claim. As in a
/// real cluster, a watching csiwatch sees that allocation fail before Nomad collects it.
pub(crate) fn break_storage(lab: &Cluster, postgres: Value, watcher: Option<&Api>) -> Result<()> {
    ghost_job(lab)?;
    stuck_stop(lab)?;
    forced_drain(lab)?;
    crash_ghost_job(lab)?;
    // The zombie claim comes last, because any write to a volume would free it.
    lab.synthetic
        .fail(&postgres, "Exit Code: 137, Exit Message: \"OOM Killed\"")?;
    if let Some(api) = watcher {
        wait_for("csiwatch to see the holder fail", || {
            let seen = api.get(&format!("/api/v1/allocations/{}", text(&postgres["ID"])))?;
            ensure!(seen["client_status"] == "failed", "{seen}");
            Ok(())
        })?;
    }
    lab.synthetic.collect(&[postgres])?;
    lab.evaluate("postgres")
}

/// Lets the staged cluster react to a repair.
pub fn sync_allocs(lab: &Cluster) {
    for job in WELL_BEHAVED {
        // A claim that is refused leaves its allocation pending, as on a real client.
        let _ = lab.synthetic.sync_allocs(job);
    }
    let _ = crash_ghost_job(lab);
    // The drain's victim hangs until its plugin is back to unmount.
    let is_back =
        |alloc: &Value| alloc["NodeName"] == "store-1" && alloc["ClientStatus"] == "running";
    if lab
        .allocations("iscsi-nodes")
        .is_ok_and(|all| all.iter().any(is_back))
    {
        let _ = lab.synthetic.sync_allocs("search");
    }
}

/// Ends the tasks of `do-csi`. An operator would kill them on their hosts, which synthetic nodes do
/// not have.
pub fn kill_stuck_tasks(lab: &Cluster) -> Result<()> {
    lab.synthetic.sync_allocs("do-csi")
}

/// Two system jobs serve one node-only plugin and overlap on three nodes, so Nomad expects seven of
/// four.
fn wrong_counts(lab: &Cluster) -> Result<()> {
    lab.run(&Job::plugin("efs-amd64", "aws-efs", "node").on("^app-"))?;
    lab.run(&Job::plugin("efs-arm64", "aws-efs", "node").on("^app-[123]"))?;
    let shared = "multi-node-multi-writer";
    lab.register(
        &Volume::new("uploads", "aws-efs")
            .mode(shared)
            .with(json!({"ExternalID": "fs-0a41c7d2e9b35f186"})),
    )?;
    lab.run(&Job::consumer("web", "uploads").mode(shared).count(3))?;
    Ok(())
}

/// A split plugin with consumers in two namespaces. Returns the allocation of `postgres`.
fn healthy_block_storage(lab: &Cluster) -> Result<Value> {
    lab.run(&Job::plugin("ebs-nodes", "aws-ebs", "node").on("^app-"))?;
    let disks = [
        ("pg-data", "default"),
        ("kafka[0]", "default"),
        ("kafka[1]", "default"),
        ("kafka[2]", "default"),
        ("ledger", "billing"),
    ];
    for (n, (id, namespace)) in (1u64..).zip(disks) {
        let fields = json!({
            "ExternalID": format!("vol-0{:016x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            "Parameters": {"type": "gp3"},
        });
        lab.register(
            &Volume::new(id, "aws-ebs")
                .in_namespace(namespace)
                .with(fields),
        )?;
    }
    lab.run(&Job::plugin("ebs-controller", "aws-ebs", "controller").on("^app-"))?;
    lab.run(&Job {
        per_alloc: true,
        ..Job::consumer("kafka", "kafka").count(3)
    })?;
    lab.run(&Job::consumer("ledger", "ledger").in_namespace("billing"))?;
    Ok(lab.run(&Job::consumer("postgres", "pg-data"))?.remove(0))
}

/// A plugin job whose tasks crash before they register.
fn ghost_job(lab: &Cluster) -> Result<()> {
    let ceph = Job::plugin("ceph-nodes", "ceph-rbd", "node");
    if lab.options.clients.is_empty() {
        lab.submit(&ceph.on("^app-"))?;
        return crash_ghost_job(lab);
    }
    // Only a real client has a log to quote, so the job runs there if it can.
    let script = "echo 'starting the node server'; echo 'fatal: modprobe rbd failed: module not found' >&2; exit 1";
    let task = json!({"Config": {"command": "/bin/sh", "args": ["-c", script]}});
    lab.submit(&Job {
        task,
        ..ceph.on("^edge-")
    })
}

/// Nomad places a failed system job again whenever a node changes, and it crashes each time.
fn crash_ghost_job(lab: &Cluster) -> Result<()> {
    let crash = "Exit Code: 1, Exit Message: \"modprobe rbd failed: module not found\"";
    for alloc in lab.allocations("ceph-nodes")? {
        if alloc["ClientStatus"] == "pending" && lab.options.clients.is_empty() {
            lab.synthetic.fail(&alloc, crash)?;
        }
    }
    Ok(())
}

/// A plugin job that was stopped, and whose tasks do not end.
fn stuck_stop(lab: &Cluster) -> Result<()> {
    let task = json!({"Config": {"args": [format!("--token={CLOUD_TOKEN}")]}});
    let running = lab.run(&Job {
        task,
        ..Job::plugin("do-csi", "digitalocean", "monolith").on("^(app-|store-2)")
    })?;
    lab.stop("do-csi", false)?;
    for alloc in &running {
        lab.synthetic.hang(alloc)?;
    }
    Ok(())
}

/// The drain stops the node plugin while its consumer still needs it to unmount.
fn forced_drain(lab: &Cluster) -> Result<()> {
    let plugins = lab.run(&Job::plugin("iscsi-nodes", "iscsi", "node").on("^store-"))?;
    lab.register(
        &Volume::new("search-index", "iscsi")
            .with(json!({"ExternalID": "iqn.2026-01.example:search"})),
    )?;
    let consumer = lab
        .run(&Job::consumer("search", "search-index").on("^store-1"))?
        .remove(0);
    lab.drain("store-1", json!({"Deadline": -1}))?;
    wait_for("the forced drain", || {
        ensure!(lab.node("store-1")?["Drain"] == false, "still draining");
        Ok(())
    })?;
    lab.synthetic.hang(&consumer)?;
    lab.synthetic.finish(&plugins[0])
}
