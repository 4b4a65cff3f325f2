//! Applies a move to the cluster. Nomad refuses many moves, such as stopping a job that it does not
//! have. That is no error: the move then has no effect.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::hosts::{PLUGIN, PLUGIN_JOB, ProbeState};
use super::moves::{ControllerChange, Move, ProxyFault};
use super::state::{self, CONTROLLER_JOB, SYNTHETIC_HOSTS, Walk};
use super::{actions, disk_actions};
use crate::{Effect, Job, Rule};

// After some moves, the walk leaves time for work that may rightly change nothing, so there is no
// outcome to wait for.

/// csiwatch stores what it has seen once a second.
const TIME_TO_STORE: Duration = Duration::from_millis(1_500);
/// A probe reports a change within half a second, and csiwatch takes it in within one more.
const TIME_TO_REPORT: Duration = Duration::from_millis(1_500);
/// The reaper takes about a tenth of a second for each volume.
const TIME_TO_REAP: Duration = Duration::from_millis(500);
const TIME_TO_BEGIN_DRAIN: Duration = Duration::from_millis(1_500);

/// Ends the faults whose time is up, applies the move, and lets the cluster settle.
pub fn take_turn(walk: &mut Walk, step: &Move) -> Result<()> {
    if walk.fault != ProxyFault::None {
        match walk.fault_moves_left {
            0 => set_fault(walk, ProxyFault::None)?,
            left => walk.fault_moves_left = left - 1,
        }
    }
    match walk.csiwatch_down_for {
        Some(0) => bring_csiwatch_back(walk)?,
        Some(left) => walk.csiwatch_down_for = Some(left - 1),
        None => {}
    }
    walk.count("moves");
    walk.hosts.reaper_wakes_unseen = matches!(step, Move::CollectGarbage | Move::Election);
    apply(walk, step)?;
    walk.settle()
}

pub fn apply(walk: &mut Walk, step: &Move) -> Result<()> {
    let lab = &walk.lab;
    match *step {
        Move::Deploy {
            job,
            volume,
            on,
            asks_to_share,
        } => {
            let mut job = Job::consumer(job, volume).on(on.unwrap_or(SYNTHETIC_HOSTS));
            if asks_to_share {
                job = job.mode("multi-node-multi-writer").count(2);
            }
            lab.submit(&job)?;
        }
        Move::Stop {
            job,
            purge,
            tasks_hang,
        } => stop_job(walk, job, purge, tasks_hang)?,
        Move::HangingTasksEnd => {
            for task in &mut walk.hosts.tasks {
                task.hangs = false;
            }
        }
        Move::CutOff(host) => cut_off(walk, host)?,
        Move::PowerOff(name) => {
            let host = walk.hosts.get_mut(name);
            host.has_power = false;
            host.plugin = None;
            walk.hosts.kill_and_unmount(|task| task.host == name)?;
            cut_off(walk, name)?;
        }
        Move::UnmountByHand { host, ends_tasks } => unmount_by_hand(walk, host, ends_tasks)?,
        Move::Return(name) => {
            let host = walk.hosts.get_mut(name);
            if !host.is_in_contact {
                lab.synthetic.rejoin(&host.id)?;
            }
            host.is_in_contact = true;
            host.has_power = true;
        }
        Move::PluginFails(name) => {
            let host = walk.hosts.get_mut(name);
            if host.is_in_contact
                && let Some(instance) = host.plugin.take()
            {
                lab.synthetic.fail(&instance, "Exit Code: 1")?;
            }
        }
        Move::PluginsHeal => {
            lab.submit(&state::plugin_job())?;
            lab.evaluate(PLUGIN_JOB)?;
        }
        Move::Register { volume, disk } => {
            deregister(walk, volume)?;
            let _ = walk.lab.register(&state::volume_on(volume, disk));
        }
        Move::Deregister(volume) => deregister(walk, volume)?,
        Move::WakeReaper => {
            let _ = lab.register(&state::volume_on("spare", "ext-spare"));
            sleep(TIME_TO_REAP);
        }
        Move::CollectGarbage => {
            lab.synthetic.note_volume_write();
            lab.nomad.put("/v1/system/gc", json!({}))?;
            sleep(TIME_TO_REAP);
        }
        Move::Drain { host, forced } => {
            let deadline: i64 = if forced { -1 } else { 3_600_000_000_000 };
            update_drain(walk, host, json!({"DrainSpec": {"Deadline": deadline}}))?;
            sleep(TIME_TO_BEGIN_DRAIN);
        }
        Move::Enable(host) => {
            update_drain(walk, host, json!({"DrainSpec": null, "MarkEligible": true}))?
        }
        Move::Controller(change) if walk.has_controller => change_controller(walk, change)?,
        Move::Controller(_) => {}
        Move::Probe { host, runs } => {
            let host = walk.hosts.get_mut(host);
            if runs {
                host.probe = ProbeState::Running;
            } else if host.probe == ProbeState::Running {
                host.probe = ProbeState::Stopped;
            }
        }
        Move::ProxyFault(fault) => set_fault(walk, fault)?,
        Move::Election => {
            lab.restart_server(&lab.leader()?)?;
            // A new leader starts its reaper afresh.
            lab.synthetic.note_volume_write();
        }
        Move::KillCsiwatch { moves } => {
            sleep(TIME_TO_STORE);
            walk.csiwatch.kill();
            walk.csiwatch_down_for = Some(moves);
        }
        Move::Act { seed } if walk.csiwatch_down_for.is_none() => {
            // Either plan can free the dead claims that the other would meet, so each is first at times.
            let mut turns = [actions::apply_a_random_plan, disk_actions::try_a_random_one];
            if seed.is_multiple_of(3) {
                turns.reverse();
            }
            for turn in turns {
                turn(walk, seed)?;
            }
        }
        Move::Act { .. } => {}
    }
    Ok(())
}

fn stop_job(walk: &mut Walk, job: &str, purge: bool, tasks_hang: bool) -> Result<()> {
    for task in &mut walk.hosts.tasks {
        if task.alloc["JobID"] == job {
            task.hangs |= tasks_hang;
            if purge && task.hangs {
                walk.lab.synthetic.await_idle_reaper();
            }
        }
    }
    let path = format!("/v1/job/{job}?purge={purge}");
    walk.lab.nomad.send("DELETE", &path, &Value::Null)?;
    Ok(())
}

fn cut_off(walk: &mut Walk, name: &str) -> Result<()> {
    for task in &mut walk.hosts.tasks {
        if task.host == name {
            task.is_past_reaping = true;
        }
    }
    let host = walk.hosts.get_mut(name);
    if host.is_in_contact {
        host.is_in_contact = false;
        let status = json!({"NodeID": host.id, "Status": "down"});
        walk.lab
            .synthetic
            .call("Node.UpdateStatus", &json!(host.id), status)?;
    }
    Ok(())
}

fn unmount_by_hand(walk: &mut Walk, host: &str, ends_tasks: bool) -> Result<()> {
    if walk.hosts.get(host).is_in_contact {
        return Ok(());
    }
    for task in &mut walk.hosts.tasks {
        if task.host == host {
            task.is_unmounted_by_hand = true;
        }
    }
    walk.hosts
        .kill_and_unmount(|task| ends_tasks && task.host == host)?;
    sleep(TIME_TO_REPORT);
    Ok(())
}

fn deregister(walk: &mut Walk, volume: &str) -> Result<()> {
    walk.lab.synthetic.note_volume_write();
    let path = format!("/v1/volume/csi/{volume}?force=true");
    if walk.lab.nomad.send("DELETE", &path, &Value::Null)?.status == 200 {
        for task in &mut walk.hosts.tasks {
            if task.volume() == volume {
                task.is_past_reaping = true;
            }
        }
    }
    Ok(())
}

fn update_drain(walk: &Walk, host: &str, request: Value) -> Result<()> {
    let path = format!("/v1/node/{}/drain", walk.hosts.get(host).id);
    walk.lab.nomad.send("PUT", &path, &request)?;
    Ok(())
}

fn change_controller(walk: &Walk, change: ControllerChange) -> Result<()> {
    let lab = &walk.lab;
    let detach = format!("{PLUGIN}.ControllerUnpublishVolume");
    match change {
        ControllerChange::FailsToDetach => lab.fault(&detach, Some("fail"))?,
        ControllerChange::Stops => {
            lab.nomad
                .send("DELETE", &format!("/v1/job/{CONTROLLER_JOB}"), &Value::Null)?;
        }
        ControllerChange::Heals => {
            let _ = lab.fault(&detach, None);
            lab.synthetic.note_volume_write();
            lab.run(&state::controller_job())?;
        }
    }
    Ok(())
}

pub fn bring_csiwatch_back(walk: &mut Walk) -> Result<()> {
    if walk.csiwatch_down_for.take().is_some() {
        walk.csiwatch.restart()?;
    }
    Ok(())
}

/// Has the proxies inject a fault during this move and the next two.
pub fn set_fault(walk: &mut Walk, fault: ProxyFault) -> Result<()> {
    walk.fault = fault;
    walk.fault_moves_left = 2;
    for proxy in &walk.proxies {
        proxy.set(rule_for(fault))?;
    }
    Ok(())
}

fn rule_for(fault: ProxyFault) -> Option<Rule> {
    let answer = |status, words: &str| Effect::Answer(status, words.into());
    Some(match fault {
        ProxyFault::None => return None,
        ProxyFault::MembersFail => answer(500, "rpc error: EOF").on("/v1/agent/members"),
        ProxyFault::MembersForbidden => answer(403, "ACL token not found").on("/v1/agent/members"),
        ProxyFault::VolumesFail => answer(500, "rpc error: EOF").on("^GET /v1/volume/csi/"),
        ProxyFault::LostRoute => {
            answer(404, "404 page not found").on("^GET /v1/(volume/csi|node|job|allocation)/")
        }
        ProxyFault::NodesForbidden => answer(403, "Permission denied").on("^GET /v1/node"),
        ProxyFault::EverythingFails => answer(500, "No cluster leader").on("."),
        ProxyFault::CutReplies => Effect::Truncate.on("^GET /v1/(allocations|volumes)"),
        ProxyFault::WritesFailAfterCommit => {
            Effect::AnswerAfter(500, "leadership lost while committing log".into())
                .on("^(PUT|POST|DELETE) ")
        }
    })
}
