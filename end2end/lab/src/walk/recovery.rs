//! Ends a walk by healing every fault. Then no finding may stay open, and csiwatch must allow what
//! is safe. Without this check, a csiwatch that refused everything would pass.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::actions::apply_plan;
use super::apply::{apply, bring_csiwatch_back, set_fault};
use super::checks::{check_writers, make_csiwatch_read};
use super::host_data_moves;
use super::hosts::ProbeState;
use super::moves::{ControllerChange, DISKS, HOSTS, JOBS, Move, ProxyFault, VOLUMES};
use super::state::Walk;
use crate::{text, wait_for};

const CANCEL_AFTER: Duration = Duration::from_secs(60);

pub fn heal_and_check(walk: &mut Walk) -> Result<()> {
    walk.note("healing");
    set_fault(walk, ProxyFault::None)?;
    bring_csiwatch_back(walk)?;
    for host in &mut walk.hosts.all {
        if host.probe == ProbeState::Stopped {
            host.probe = ProbeState::Running;
        }
    }
    apply_all(walk, &repairs())?;
    host_data_moves::heal(walk)?;
    ensure!(
        walk.hosts.tasks.is_empty(),
        "the walk itself has left a task"
    );
    await_healthy(walk)?;

    let job = JOBS[0];
    let volume = VOLUMES[0];
    let deploy = Move::Deploy {
        job,
        volume,
        on: None,
        asks_to_share: false,
    };
    apply_all(walk, &[deploy])?;
    let task = wait_for("a writer", || {
        walk.settle()?;
        walk.hosts.tasks.first().cloned().context("none starts")
    })?;
    run_safe_action(walk, "replace-allocation", task.id())?;
    probe_all_or_none(walk)?;
    super::disk_actions::run_each(walk, volume)?;
    run_safe_action(walk, "stop-job", job)?;
    run_safe_action(walk, "purge-job", job)?;
    run_safe_action(walk, "force-deregister-volume", volume)?;
    run_safe_action(walk, "restore-volume", volume)?;
    await_healthy(walk)
}

/// A grow fails if a file system that was measured a moment ago is now on a host where nothing can
/// measure it. Synthetic nodes have no statistics, so only their probes can.
fn probe_all_or_none(walk: &mut Walk) -> Result<()> {
    let hosts = &mut walk.hosts.all;
    if hosts.iter().any(|it| it.probe == ProbeState::Running) {
        for host in hosts {
            host.probe = ProbeState::Running;
        }
    }
    walk.settle()
}

/// The moves that stop every job, heal every host and plugin, and give each volume its own disk.
fn repairs() -> Vec<Move> {
    let mut moves = Vec::new();
    for job in JOBS {
        moves.push(Move::Stop {
            job,
            purge: false,
            tasks_hang: false,
        });
    }
    for host in HOSTS {
        moves.extend([Move::Return(host), Move::Enable(host)]);
    }
    moves.extend([
        Move::PluginsHeal,
        Move::Controller(ControllerChange::Heals),
        Move::HangingTasksEnd,
        Move::WakeReaper,
    ]);
    for (volume, disk) in VOLUMES.into_iter().zip(DISKS) {
        moves.push(Move::Register { volume, disk });
    }
    moves
}

fn apply_all(walk: &mut Walk, moves: &[Move]) -> Result<()> {
    for step in moves {
        apply(walk, step)?;
        walk.settle()?;
    }
    check_writers(walk)
}

/// Waits until csiwatch shows a healthy cluster with no problem and no writer. Meanwhile this
/// confirms what only a person can.
fn await_healthy(walk: &mut Walk) -> Result<()> {
    wait_for("a healthy cluster", || {
        walk.settle()?;
        make_csiwatch_read(walk)?;
        confirm_writers_in_doubt(walk)?;
        remove_placeholders(walk)?;
        let mut problems = walk.items("findings")?;
        problems.retain(|it| it["severity"] != "info");
        confirm_overlaps(walk, &problems)?;
        let volumes = walk.items("volumes")?;
        let writers: Vec<_> = volumes
            .iter()
            .filter_map(|it| it["writers"].as_array())
            .flatten()
            .collect();
        let health = walk.csiwatch.api.get("/api/v1/summary")?["health"].take();
        let summaries: Vec<_> = problems
            .iter()
            .map(|it| [&it["id"], &it["summary"]["text"]])
            .collect();
        ensure!(
            problems.is_empty() && writers.is_empty() && health == "healthy",
            "{health} {} {}",
            json!(summaries),
            json!(writers)
        );
        Ok(())
    })
}

/// A detach cannot clean up while Nomad cannot be read, and leaves that to a person.
fn remove_placeholders(walk: &mut Walk) -> Result<()> {
    for list in ["volumes?type=csi&", "jobs?"] {
        let path = format!("/v1/{list}prefix=csiwatch-wake-");
        for left in walk.lab.nomad.list(&path)? {
            let plan = walk.plan("remove-placeholder", text(&left["ID"]))?;
            ensure!(plan["allowed"] == true, "it cannot be removed: {plan}");
            apply_plan(walk, &plan, CANCEL_AFTER)?;
        }
    }
    Ok(())
}

/// Two writers that did overlap leave a finding until a person confirms that they know of it.
fn confirm_overlaps(walk: &mut Walk, findings: &[Value]) -> Result<()> {
    for finding in findings {
        if finding["code"] == "two-writers-possible" {
            let plan = walk.plan("confirm-stopped", text(&finding["subject"]["id"]))?;
            walk.count("overlaps confirmed at the end");
            apply_plan(walk, &plan, CANCEL_AFTER)?;
        }
    }
    Ok(())
}

/// Confirms that each writer in doubt has stopped. Only a writer whose exit Nomad has no record of
/// may be in doubt by now.
fn confirm_writers_in_doubt(walk: &mut Walk) -> Result<()> {
    loop {
        let doubts = walk.items("writers-in-doubt")?;
        let allocs = walk.lab.nomad.list("/v1/allocations")?;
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
            Some(node) => walk.plan("confirm-node-stopped", node)?,
            None => walk.plan("confirm-stopped", text(&doubt["volume"]["id"]))?,
        };
        let run = apply_plan(walk, &plan, CANCEL_AFTER)?;
        ensure!(
            run["state"] == "succeeded",
            "{doubt} cannot be settled: {plan}"
        );
        walk.count("doubts confirmed at the end");
    }
}

/// Fails unless csiwatch allows the action without asking anyone to vouch for a writer, and the
/// action succeeds.
fn run_safe_action(walk: &mut Walk, action: &str, id: &str) -> Result<()> {
    check_writers(walk)?;
    // A probe reports the last unmount a moment after Nomad does.
    let plan = wait_for(action, || {
        let plan = walk.plan(action, id)?;
        ensure!(
            plan["allowed"] == true && plan["vouches_for"] == json!([]),
            "it is safe, and is not simply allowed: {plan}"
        );
        Ok(plan)
    })?;
    let run = apply_plan(walk, &plan, CANCEL_AFTER)?;
    ensure!(
        run["state"] == "succeeded",
        "{action} is safe, and did not succeed"
    );
    Ok(())
}
