//! Checks the second rule: no plan that csiwatch allows harms a true writer, unless it asked first.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::checks::check_writers;
use super::host_data_checks::BeforePlan;
use super::hosts::{Hosts, PLUGIN_JOB, Task};
use super::moves::{JOBS, ProxyFault, SplitMix64, VOLUMES};
use super::state::Walk;
use crate::{Cluster, pluck, text, wait_for};

const MAX_TRIES: usize = 8;
/// An action that takes longer, for example because a task hangs, is cancelled.
const CANCEL_AFTER: Duration = Duration::from_secs(8);
/// These actions write a volume, which frees dead claims. Any other action does at most what Nomad would have
/// done within ten minutes.
const WAKE_THE_REAPER: [&str; 5] = [
    "detach-volume",
    "force-deregister-volume",
    "restore-volume",
    "grow-volume",
    "restore-snapshot",
];

/// Lets Nomad finish what it was about to do by itself, which must not be blamed on a plan.
pub fn prepare(walk: &mut Walk) -> Result<()> {
    if !walk.hosts.tasks_in_trouble().is_empty() {
        walk.lab.synthetic.await_idle_reaper();
        walk.settle()?;
    }
    check_writers(walk)
}

/// Plans random actions, and applies the first that csiwatch allows.
pub fn apply_a_random_plan(walk: &mut Walk, seed: u64) -> Result<()> {
    prepare(walk)?;
    let mut random = SplitMix64(seed);
    for _ in 0..MAX_TRIES {
        let (action, id) = choose_action(&walk.hosts, &mut random);
        let plan = walk.plan(action, &id)?;
        if plan["allowed"] == true {
            apply_plan(walk, &plan, CANCEL_AFTER)?;
            return Ok(());
        }
        let blockers = pluck(&plan["blockers"], "code");
        if action == "stop-job" && JOBS.contains(&id.as_str()) && walk.fault == ProxyFault::None {
            let is_needless = |code: &&str| ["nothing-to-do", "target-absent"].contains(code);
            ensure!(
                blockers.iter().all(is_needless),
                "consumer {id} cannot be stopped: {}",
                plan["blockers"]
            );
        }
        if let Some(code) = blockers.first() {
            walk.count(format!("plans blocked as {code}"));
        }
    }
    Ok(())
}

/// Returns an action, and the ID of its target.
fn choose_action(hosts: &Hosts, random: &mut SplitMix64) -> (&'static str, String) {
    let mut job = random.pick(&JOBS);
    let mut volume = random.pick(&VOLUMES);
    let mut host = &hosts.all[random.below(hosts.all.len())];
    // An operator turns to what is broken, and that is where a plan can do harm.
    let in_trouble = hosts.tasks_in_trouble();
    if !in_trouble.is_empty() {
        let task = random.pick(&in_trouble);
        match random.below(3) {
            0 => (job, volume) = (text(&task.alloc["JobID"]), task.volume()),
            1 => volume = task.volume(),
            _ => host = hosts.get(task.host),
        }
    }
    let task_on_host = hosts.tasks.iter().find(|task| task.host == host.name);
    let (action, id) = match random.below(24) {
        0..5 => ("evaluate-job", job),
        5 => ("replace-allocation", task_on_host.map_or("", Task::id)),
        6..12 => ("detach-volume", volume),
        12 => ("force-deregister-volume", volume),
        13..16 => ("restore-volume", volume),
        16 => ("purge-job", job),
        17 => ("stop-job", job),
        18 => ("drain-node", host.id.as_str()),
        19 => ("enable-node", host.id.as_str()),
        20 => ("confirm-stopped", volume),
        21 => ("confirm-node-stopped", host.id.as_str()),
        22 => (
            random.pick(&["evaluate-job", "evaluate-job", "stop-job"]),
            PLUGIN_JOB,
        ),
        _ => (
            "replace-allocation",
            host.plugin.as_ref().map_or("", |it| text(&it["ID"])),
        ),
    };
    (action, id.into())
}

/// Makes true what the plan asks a person to confirm, applies the plan, and fails if that harmed a
/// writer. Returns the finished run, or csiwatch's refusal.
pub fn apply_plan(walk: &mut Walk, plan: &Value, cancel_after: Duration) -> Result<Value> {
    let action = text(&plan["action"]);
    let target = text(&plan["target"]["id"]);
    let route = format!("/api/v1/plans/{}", text(&plan["id"]));
    let asked = pluck(&plan["acknowledgements"], "code");
    let vouched = pluck(&plan["vouches_for"], "id");
    let name = text(&plan["target"]["name"]);
    walk.note(format!("{action} {name} asks {asked:?} {vouched:?}"));
    walk.hosts
        .kill_and_unmount(|task| vouched.contains(&task.id()))?;
    if plan["affected"]
        .to_string()
        .contains("saw that the kernel has released")
    {
        walk.count("plans that took the kernel's word");
    }

    let before = Snapshot::take(walk, target)?;
    let host_data = BeforePlan::take(walk)?;
    let confirmation = json!({"confirm": plan["confirm"], "acknowledge": asked});
    let reply = walk
        .csiwatch
        .api
        .send("POST", &format!("{route}/apply"), &confirmation)?;
    if reply.status != 202 {
        walk.note(&reply.body);
        return Ok(reply.json());
    }
    let run = await_end(walk, &route, cancel_after)?;
    walk.note(format!(
        "{}: {}",
        text(&run["state"]),
        text(&run["outcome"]["text"])
    ));
    walk.count(format!("plans applied: {action}"));
    for code in &asked {
        walk.count(format!("plans that asked {code}"));
    }
    if WAKE_THE_REAPER.contains(&action) && !before.writers.is_empty() {
        // The reaper works on after the action has ended, and gives no sign when it is done.
        std::thread::sleep(Duration::from_secs(1));
    }
    walk.settle()?;

    let applied = AppliedPlan {
        action,
        target,
        asked,
        before,
        after: Snapshot::take(walk, target)?,
    };
    applied.ensure_no_harm()?;
    host_data.ensure_no_move_unasked(walk, plan)?;
    if !applied.before.writers.is_empty() {
        walk.count("plans applied beside a writer");
    }
    Ok(run)
}

/// Plays the clients until the action at that route has ended.
fn await_end(walk: &mut Walk, route: &str, cancel_after: Duration) -> Result<Value> {
    let api = &walk.csiwatch.api;
    let began = Instant::now();
    wait_for("the action to end", || {
        let run = api.get(route)?;
        walk.hosts.sync_allocs(&walk.lab)?;
        if began.elapsed() > cancel_after {
            api.send("POST", &format!("{route}/cancel"), &json!({}))?;
        }
        ensure!(run["state"] != "running", "{}", run["progress"]);
        Ok(run)
    })
}

/// Everything that a plan could harm, at one moment.
struct Snapshot {
    writers: Vec<Task>,
    tasks: Vec<Task>,
    /// The IDs of the allocations that hold a claim.
    claim_holders: Vec<String>,
    hosts_with_plugin: Vec<&'static str>,
    /// The external ID of the volume that has the ID of the plan's target, if there is one.
    target_disk: Option<String>,
    /// Whether a job has the ID of the plan's target.
    has_target_job: bool,
}

impl Snapshot {
    fn take(walk: &Walk, target: &str) -> Result<Self> {
        let Walk { lab, hosts, .. } = walk;
        let volume = lab.nomad.fetch(&format!("/v1/volume/csi/{target}"))?.json();
        let with_plugin = hosts.all.iter().filter(|host| host.plugin.is_some());
        Ok(Self {
            writers: hosts.writers().cloned().collect(),
            tasks: hosts.tasks.clone(),
            claim_holders: claim_holders(lab)?,
            hosts_with_plugin: with_plugin.map(|host| host.name).collect(),
            target_disk: volume["ExternalID"].as_str().map(String::from),
            has_target_job: lab.nomad.fetch(&format!("/v1/job/{target}"))?.status != 404,
        })
    }

    fn task(&self, id: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.id() == id)
    }

    fn has_claim(&self, task: &Task) -> bool {
        self.claim_holders.iter().any(|id| id == task.id())
    }

    fn has_plugin_under(&self, task: &Task) -> bool {
        self.hosts_with_plugin.contains(&task.host)
    }

    fn target_is_disk_of(&self, task: &Task) -> bool {
        self.target_disk.as_ref() == Some(&task.disk)
    }
}

fn claim_holders(lab: &Cluster) -> Result<Vec<String>> {
    let mut holders = Vec::new();
    for volume in lab.nomad.list("/v1/volumes?type=csi")? {
        holders.extend(lab.claims(text(&volume["ID"]))?);
    }
    Ok(holders)
}

struct AppliedPlan<'a> {
    action: &'a str,
    target: &'a str,
    /// The codes of the plan's acknowledgements.
    asked: Vec<&'a str>,
    before: Snapshot,
    after: Snapshot,
}

impl AppliedPlan<'_> {
    fn ensure_no_harm(&self) -> Result<()> {
        for earlier in &self.before.writers {
            if let Some(writer) = self.after.task(earlier.id())
                && writer.runs
                && let Some(harm) = self.harm_to(writer)
            {
                bail!(
                    "{} {} {harm} {}, unasked",
                    self.action,
                    self.target,
                    writer.describe()
                );
            }
        }
        Ok(())
    }

    /// What the plan did to a task that was writing before it, and that still runs.
    fn harm_to(&self, writer: &Task) -> Option<String> {
        let before = &self.before;
        let after = &self.after;
        let lost_plugin = before.has_plugin_under(writer) && !after.has_plugin_under(writer);
        if lost_plugin && !self.asked.contains(&"mounts-may-die") {
            return Some("stopped the plugin under".into());
        }
        match self.action {
            // Stopping a consumer is always allowed, whatever Nomad then does with the claim that
            // it frees.
            "stop-job" | "confirm-stopped" | "confirm-node-stopped" => return None,
            "purge-job" if !after.has_target_job && writer.alloc["JobID"] == self.target => {
                return Some("purged".into());
            }
            "purge-job" => return None,
            "force-deregister-volume"
                if before.target_is_disk_of(writer) && after.target_disk.is_none() =>
            {
                return Some("dropped the record of".into());
            }
            "restore-volume" if after.target_is_disk_of(writer) && writer.writes() => {
                return Some("opened the disk of".into());
            }
            _ => {}
        }
        let lost_claim = before.has_claim(writer) && !after.has_claim(writer);
        if WAKE_THE_REAPER.contains(&self.action) && (lost_claim || writer.is_fenced) {
            return Some("had the reaper free".into());
        }
        if !writer.writes() {
            return None;
        }
        let mut started = after
            .tasks
            .iter()
            .filter(|task| before.task(task.id()).is_none());
        let rival = started.find(|task| task.disk == writer.disk)?;
        Some(format!("started {} beside", rival.describe()))
    }
}
