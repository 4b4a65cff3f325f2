//! Builds a cluster with many nodes, volumes and allocations, for the benchmark and the tests of
//! scale.

use std::sync::Mutex;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Cluster, HostVolume, Job, Volume};

const VOLUMES_PER_NODE: u32 = 10;
const ALLOCATIONS_PER_JOB: u32 = 100;
/// A server holds each allocation update for 50 ms to batch it with others, so many are sent at
/// once.
const THREADS: usize = 24;

/// Adds that many nodes. Each has an instance of plugin `disk`, and a job whose ten allocations
/// each claim a volume.
pub fn fill(lab: &Cluster, nodes: usize) -> Result<()> {
    let names = node_names(nodes);
    in_parallel(&names, |name| lab.synthetic.add_nodes(&[name]))?;
    lab.submit(&Job::plugin("disk-nodes", "disk", "node"))?;
    start_pending(lab)?;
    let id = |node: &str| node.replace("node", "db");
    for node in &names {
        let volumes = (0..VOLUMES_PER_NODE)
            .map(|index| Volume::new(&format!("{}[{index}]", id(node)), "disk").to_json());
        lab.nomad.put(
            "/v1/volumes",
            json!({"Volumes": volumes.collect::<Vec<_>>()}),
        )?;
    }
    in_parallel(&names, |node| {
        let job = json!({
            "Constraints": [{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node}],
        });
        lab.submit(
            &Job {
                job,
                per_alloc: true,
                ..Job::consumer(&id(node), &id(node))
            }
            .count(VOLUMES_PER_NODE),
        )
    })?;
    start_pending(lab)
}

/// Gives each of that many nodes five static and five dynamic host volumes. A system job reads one
/// static volume on every node. On every other node, a sticky job writes to a dynamic one.
pub fn add_host_volumes(lab: &Cluster, nodes: usize) -> Result<()> {
    let names = node_names(nodes);
    in_parallel(&names, |node| {
        let mut volumes = Vec::new();
        for index in 0..VOLUMES_PER_NODE / 2 {
            let shared_name = format!("shared-{index}");
            let own_name = format!("{node}-cache-{index}");
            volumes.extend([
                HostVolume::static_on(node, &shared_name).at(format!("/srv/{shared_name}")),
                HostVolume::dynamic_on(node, &own_name).at(format!("/opt/nomad/{own_name}")),
            ]);
        }
        lab.add_host_volumes(&volumes)?;
        Ok(())
    })?;
    lab.submit(
        &Job::host_user("log-shipper", "shared-0")
            .read_only()
            .of_type("system"),
    )?;
    let with_writer: Vec<_> = names.iter().step_by(2).collect();
    in_parallel(&with_writer, |node| {
        let id = node.replace("node", "cache");
        lab.submit(&Job::host_user(&id, &format!("{node}-cache-0")).sticky())
    })?;
    in_parallel(&pending(lab)?, |alloc| {
        lab.synthetic.start_plain(std::slice::from_ref(alloc))
    })
}

/// Adds running allocations that have nothing to do with CSI.
pub fn add_bystanders(lab: &Cluster, allocations: u32) -> Result<()> {
    let jobs: Vec<_> = (0..allocations / ALLOCATIONS_PER_JOB)
        .map(|number| format!("batch-{number}"))
        .collect();
    // The jobs go one at a time. The scheduler is the bottleneck, and a queue of such jobs would
    // outlast the wait for it.
    for id in jobs {
        lab.submit(
            &Job {
                id,
                job: json!({"Type": "batch"}),
                ..Job::default()
            }
            .count(ALLOCATIONS_PER_JOB),
        )?;
    }
    let mut bystanders = pending(lab)?;
    bystanders.retain(|alloc| alloc["JobType"] == "batch");
    bystanders.sort_by_key(|alloc| alloc["NodeID"].to_string());
    for on_node in bystanders.chunk_by(|a, b| a["NodeID"] == b["NodeID"]) {
        lab.synthetic.start_plain(on_node)?;
    }
    Ok(())
}

/// Has every running instance of the plugin pass or fail its probe.
pub fn set_plugin_health(lab: &Cluster, is_healthy: bool) -> Result<()> {
    let patch = if is_healthy {
        json!({})
    } else {
        json!({"Healthy": false, "HealthDescription": "failed fingerprinting"})
    };
    in_parallel(&lab.running("disk-nodes")?, |alloc| {
        lab.synthetic.fingerprint(alloc, &patch)
    })
}

pub fn crash_plugin(lab: &Cluster) -> Result<()> {
    in_parallel(&lab.running("disk-nodes")?, |alloc| {
        lab.synthetic.fail(alloc, "Exit Code: 1")
    })
}

fn node_names(nodes: usize) -> Vec<String> {
    (0..nodes)
        .map(|number| format!("node-{number:03}"))
        .collect()
}

fn pending(lab: &Cluster) -> Result<Vec<Value>> {
    let mut all = lab.nomad.list("/v1/allocations?task_states=false")?;
    all.retain(|alloc| alloc["ClientStatus"] == "pending");
    Ok(all)
}

fn start_pending(lab: &Cluster) -> Result<()> {
    in_parallel(&pending(lab)?, |alloc| lab.synthetic.start(alloc))
}

fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let queue = Mutex::new(items.iter());
    let next_item = || queue.lock().unwrap().next();
    let worker = || {
        while let Some(item) = next_item() {
            work(item)?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..THREADS).map(|_| scope.spawn(worker)).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().expect("a worker does not panic"))
    })
}
