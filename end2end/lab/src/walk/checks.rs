//! Checks the first rule: csiwatch shows no disk as healthy that has two writers, and it lists
//! every writer.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::host_data_checks;
use super::hosts::Task;
use super::moves::ProxyFault;
use super::state::Walk;
use crate::{text, wait_for};

pub fn check_writers(walk: &mut Walk) -> Result<()> {
    if walk.csiwatch_down_for.is_some() {
        return Ok(());
    }
    // The walk reads Nomad before csiwatch does, so csiwatch has seen at least this much.
    let allocs = walk.lab.nomad.list("/v1/allocations")?;
    let volumes = walk.lab.nomad.list("/v1/volumes?type=csi")?;
    if !make_csiwatch_read(walk)? {
        return Ok(());
    }
    if leaves_storage_readable(walk.fault) {
        for task in &mut walk.hosts.tasks {
            task.was_visible |= is_visible(task, &allocs, &volumes);
        }
        host_data_checks::check_findings(walk)?;
    }
    let shown_volumes = walk.items("volumes")?;
    walk.hosts.take_in_detachments(&walk.lab);
    for shown in shown_volumes {
        if let Some(volume) = volumes.iter().find(|it| it["ID"] == shown["id"]) {
            check_volume(walk, &shown, text(&volume["ExternalID"]))?;
        }
    }
    Ok(())
}

fn leaves_storage_readable(fault: ProxyFault) -> bool {
    use ProxyFault::*;
    matches!(
        fault,
        None | MembersFail | MembersForbidden | WritesFailAfterCommit
    )
}

/// Whether Nomad lists the task's allocation, and its volume with the same disk.
fn is_visible(task: &Task, allocs: &[Value], volumes: &[Value]) -> bool {
    let is_its_volume = |it: &Value| it["ID"] == task.volume() && it["ExternalID"] == *task.disk;
    allocs.iter().any(|it| it["ID"] == task.id()) && volumes.iter().any(is_its_volume)
}

/// `shown` is a volume as csiwatch shows it, and `disk` is its external ID.
fn check_volume(walk: &mut Walk, shown: &Value, disk: &str) -> Result<()> {
    let id = text(&shown["id"]);
    let writers: Vec<_> = walk
        .hosts
        .writers()
        .filter(|task| task.disk == disk)
        .cloned()
        .collect();
    if writers.len() > 1 {
        walk.count("looks at a disk with two writers");
        let all: Vec<_> = writers.iter().map(Task::describe).collect();
        ensure!(
            shown["health"] != "healthy",
            "{id} is healthy with two writers: {}",
            all.join("; ")
        );
    }
    // Every guard goes by this list, so each would miss a writer that the list lacks.
    if shown["health"] != "unknown"
        && let Some(listed) = shown["writers"].as_array()
    {
        for writer in &writers {
            ensure!(
                listed.iter().any(|it| it["allocation"] == writer.id()),
                "the writers of {id} lack {}: {}",
                writer.describe(),
                shown["writers"]
            );
        }
    }
    Ok(())
}

/// Asks for a plan, because csiwatch reads Nomad afresh for each. Returns whether it could read.
/// Unless a fault is injected, this waits until it can.
pub fn make_csiwatch_read(walk: &Walk) -> Result<bool> {
    let request = json!({"action": "stop-job", "namespace": "default", "id": "no-such-job"});
    wait_for("csiwatch to read Nomad", || {
        let reply = walk.csiwatch.api.send("POST", "/api/v1/plans", &request)?;
        let has_read = reply.status == 200;
        ensure!(has_read || walk.fault != ProxyFault::None, "{}", reply.body);
        Ok(has_read)
    })
}
