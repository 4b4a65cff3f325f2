//! The recording that `csiwatch demo` embeds: the five incidents, beside real disks that fill,
//! work, break, are probed and get snapshots, and host volumes of which a job leaves one behind.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    Api, Capability, Cluster, Csiwatch, FileSystem, HostVolume, Job, Options, PROBE_SECRET, Probe,
    Volume, fill, incidents, text, wait_until,
};

const CLIENTS: [&str; 2] = ["edge-1", "edge-2"];
/// A forecast takes half an hour of growth.
const MINUTES: u64 = 34;
const MINUTE_OF_TROUBLE: u64 = MINUTES - 3;
const MINUTES_BETWEEN_SNAPSHOTS: u64 = 12;
/// The volume whose file system fails in the minute of trouble.
const BROKEN: &str = "grafana";

/// How full a volume is in a minute, in percent.
type Growth = fn(u64) -> u64;

/// Each job with its volume and its node.
const DISKS: [(&str, &str, &str, Growth); 4] = [
    ("prometheus", "prometheus-data", "edge-1", |minute| {
        20 + minute
    }),
    ("registry", "registry", "edge-1", |minute| {
        if (20..23).contains(&minute) { 90 } else { 66 }
    }),
    ("loki", "loki", "edge-2", |minute| 30 + 8 * (minute % 4)),
    ("grafana", "grafana", "edge-2", |_| 20),
];

/// The host volumes that hold something, each with its node and how full its disk is, in percent.
const HOST_DATA: [(&str, &str, u64); 3] = [
    ("edge-1", "orders", 58),
    ("edge-1", "build-cache", 12),
    ("edge-2", "redis", 37),
];

/// Writes `demo.json` and `demo-logs.json`.
pub fn record(folder: &Path) -> Result<()> {
    let lab = Cluster::start(Options {
        clients: CLIENTS.map(String::from).into(),
        is_mixed: true,
        keeps_dead_claims: true,
        ..Options::default()
    })?;
    start_host_storage(&lab)?;
    lab.provider("lvm").offer(&[
        Capability::Snapshot,
        Capability::ListSnapshots,
        Capability::Expand,
    ])?;
    lab.run(
        &Job::plugin("lvm-nodes", "lvm", "node")
            .on("^edge-")
            .mounting(FileSystem::Ext4),
    )?;
    for (_, volume, _, _) in DISKS {
        lab.register(&Volume::new(volume, "lvm"))?;
    }
    lab.run(&Job::plugin("lvm-controller", "lvm", "controller").on("^edge-1"))?;
    for (job, volume, node, _) in DISKS {
        lab.run(&Job {
            writes: true,
            ..Job::consumer(job, volume).on(node)
        })?;
    }
    let postgres = incidents::start_working_storage(&lab)?;
    let csiwatch = Csiwatch::watch(&lab.nomad.url, &["--probe-secret", PROBE_SECRET])?;
    let api = &csiwatch.api;
    let _probes = CLIENTS
        .iter()
        .map(|node| Probe::start(&lab, node, &api.url, &[]))
        .collect::<Result<Vec<_>>>()?;
    for minute in 0..MINUTES {
        for (_, volume, node, percent) in DISKS {
            if volume != BROKEN || minute <= MINUTE_OF_TROUBLE {
                lab.host(node).fill(volume, percent(minute))?;
            }
        }
        for (node, volume, percent) in HOST_DATA {
            fill(&lab.host_volume_path(node, volume)?, percent)?;
        }
        if minute % MINUTES_BETWEEN_SNAPSHOTS == 1 {
            take_snapshot(api, "prometheus-data")?;
            take_snapshot(api, BROKEN)?;
        }
        if minute == MINUTE_OF_TROUBLE {
            leave_data_behind(&lab)?;
            lab.host("edge-2").damage(BROKEN)?;
            incidents::break_storage(&lab, postgres.clone(), Some(api))?;
        }
        eprintln!("Minute {} of {MINUTES}", minute + 1);
        std::thread::sleep(Duration::from_secs(60));
    }
    add_note_to_past_incident(api)?;

    let snapshot = api.get("/api/v1/snapshot")?;
    let logs = plugin_logs(&lab, api)?;
    // The lab's folder has a random name. Its replacement has the same length, because a sentence's
    // links are byte offsets.
    let portable = |file: Value| {
        file.to_string()
            .replace(&lab.folder().display().to_string(), "/srv/clients")
            + "\n"
    };
    fs::write(folder.join("demo.json"), portable(snapshot))?;
    Ok(fs::write(
        folder.join("demo-logs.json"),
        portable(json!(logs)),
    )?)
}

/// Job `orders-db` writes to a static volume on edge-1, whose name edge-2 has too. Job `redis` has
/// a sticky claim on a dynamic one, and `gateway` only reads.
fn start_host_storage(lab: &Cluster) -> Result<()> {
    let mut volumes = vec![
        HostVolume::dynamic_on("edge-1", "build-cache"),
        HostVolume::dynamic_on("edge-2", "redis"),
    ];
    for node in CLIENTS {
        lab.mount_host_volume_disks(node)?;
        volumes.push(HostVolume::static_on(node, "orders"));
        volumes.push(HostVolume::static_on(node, "certs").read_only());
    }
    lab.add_host_volumes(&volumes)?;
    lab.set_eligibility("edge-2", "ineligible")?;
    lab.run(&Job::host_user("orders-db", "orders").writing())?;
    lab.set_eligibility("edge-2", "eligible")?;
    lab.run(&Job::host_user("redis", "redis").sticky().writing())?;
    lab.run(
        &Job::host_user("gateway", "certs")
            .read_only()
            .of_type("system"),
    )?;
    Ok(())
}

/// Replaces the allocation of `orders-db` while its node takes no work, so it starts on edge-2.
fn leave_data_behind(lab: &Cluster) -> Result<()> {
    let first = lab.running("orders-db")?.remove(0);
    lab.set_eligibility("edge-1", "ineligible")?;
    lab.nomad.put(
        &format!("/v1/allocation/{}/stop", text(&first["ID"])),
        json!({}),
    )?;
    wait_until("orders-db to write on edge-2", || {
        Ok(!lab.written_to_host_volume("edge-2", "orders")?.is_empty())
    })?;
    lab.set_eligibility("edge-1", "eligible")
}

fn take_snapshot(api: &Api, volume: &str) -> Result<()> {
    let request = json!({"action": "snapshot-volume", "id": volume, "keep": 7, "every": "24h"});
    let path = api.apply(&request)?;
    wait_until("the snapshot", || {
        Ok(api.get(&path)?["state"] == "succeeded")
    })
}

fn add_note_to_past_incident(api: &Api) -> Result<()> {
    let incidents = api.get("/api/v1/incidents?q=registry")?;
    let id = incidents["items"][0]["id"]
        .as_str()
        .context("the registry had no incident")?;
    let note = json!({"text": "Deleting the filler file freed the space."});
    api.call("POST", &format!("/api/v1/incidents/{id}/notes"), &note)?;
    Ok(())
}

/// The logs of the plugins on the real clients, as far as they can be read.
fn plugin_logs(lab: &Cluster, api: &Api) -> Result<Vec<Value>> {
    let mut logs = Vec::new();
    for job in ["ceph-nodes", "lvm-nodes"] {
        for alloc in lab.allocations(job)? {
            let id = text(&alloc["ID"]);
            for stream in ["stderr", "stdout"] {
                if let Ok(tail) = api.get(&format!("/api/v1/logs/allocations/{id}?stream={stream}"))
                {
                    logs.push(json!({"allocation": id, "stream": stream, "text": tail["text"]}));
                }
            }
        }
    }
    Ok(logs)
}
