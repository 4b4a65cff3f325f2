//! Jobs that keep their data on host volumes, staged on synthetic nodes with no CSI at all.

use anyhow::Result;
use serde_json::json;

use crate::{Api, Cluster, HostVolume, Job, text, wait_until};

pub const NODES: [&str; 3] = ["db-1", "db-2", "db-3"];

/// Adds the nodes, and starts three healthy jobs:
///
/// - `orders-db` writes to the static `pgdata` on db-1, and db-2 has a `pgdata` too.
/// - `gateway` reads the static `certs` on db-2, and every node has a `certs`.
/// - `redis` has a sticky claim on the dynamic `redis-data` on db-3. Nobody uses the dynamic
///   `scratch` on db-2. A Nomad without dynamic volumes has none of these.
pub fn start_working_storage(lab: &Cluster) -> Result<()> {
    lab.synthetic.add_nodes(&NODES)?;
    let pgdata = |node| HostVolume::static_on(node, "pgdata").at("/srv/pgdata");
    lab.add_host_volume(pgdata("db-1"))?;
    lab.run(&Job::host_user("orders-db", "pgdata"))?;
    lab.add_host_volume(pgdata("db-2"))?;
    let certs = |node| {
        HostVolume::static_on(node, "certs")
            .at("/etc/ssl/site")
            .read_only()
    };
    lab.add_host_volumes(&NODES.map(certs))?;
    lab.run(&Job::host_user("gateway", "certs").read_only().on("db-2"))?;
    if lab.options.has_dynamic_host_volumes() {
        let dynamic = |node, name| {
            HostVolume::dynamic_on(node, name).at(format!("/opt/nomad/host_volumes/{name}"))
        };
        lab.add_host_volumes(&[dynamic("db-3", "redis-data"), dynamic("db-2", "scratch")])?;
        lab.run(&Job::host_user("redis", "redis-data").sticky())?;
    }
    Ok(())
}

/// Drains db-1, so `orders-db` starts on the empty `pgdata` of db-2. `watcher` is the API of a
/// csiwatch that must first see the job on db-1.
pub fn leave_data_behind(lab: &Cluster, watcher: Option<&Api>) -> Result<()> {
    if let Some(api) = watcher {
        let first = lab.running("orders-db")?.remove(0);
        wait_until("csiwatch to see the job", || {
            let seen = api.get(&format!("/api/v1/allocations/{}", text(&first["ID"])))?;
            Ok(seen["client_status"] == "running")
        })?;
    }
    drain_empty(lab, "db-1", &["orders-db"])?;
    lab.running("orders-db")?;
    Ok(())
}

/// Drains db-3 and gives db-1 a `redis-data`, which the sticky claim keeps `redis` from using.
pub fn strand_sticky_job(lab: &Cluster) -> Result<()> {
    lab.add_host_volume(HostVolume::dynamic_on("db-1", "redis-data"))?;
    drain_empty(lab, "db-3", &["redis"])
}

/// Submits `reports`, which asks for `cert` where the nodes have `certs`.
pub fn misspell_volume(lab: &Cluster) -> Result<()> {
    lab.submit(&Job::host_user("reports", "cert").read_only())
}

/// Forces Nomad's own drain, and waits until these jobs have left the node.
pub fn drain_empty(lab: &Cluster, node: &str, jobs: &[&str]) -> Result<()> {
    lab.drain(node, json!({"Deadline": -1}))?;
    for job in jobs {
        wait_until(&format!("{job} to leave {node}"), || {
            lab.synthetic.sync_allocs(job)?;
            let mut left = lab.allocations(job)?;
            left.retain(|it| it["NodeName"] == node && it["ClientStatus"] == "running");
            Ok(left.is_empty())
        })?;
    }
    wait_until("the drain to end", || Ok(lab.node(node)?["Drain"] == false))
}
