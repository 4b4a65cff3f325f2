//! The walk's own record of which tasks have which disk. It also does for the synthetic nodes what
//! Nomad's clients would.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::host_data::HostData;
use super::machines::Machines;

use crate::synthetic::{KILLED, STARTED};
use crate::{Cluster, text, wait_until};

pub const PLUGIN: &str = "disk";
pub const PLUGIN_JOB: &str = "disk-nodes";

pub struct Hosts {
    pub all: Vec<Host>,
    pub tasks: Vec<Task>,
    pub data: HostData,
    machines: Machines,
    /// Whether the current move can wake Nomad's reaper without a write to any volume, which
    /// csiwatch cannot see.
    pub reaper_wakes_unseen: bool,
    /// How many of the controller's detachments have been taken in.
    detachments: usize,
}

pub struct Host {
    pub name: &'static str,
    pub id: String,
    pub is_in_contact: bool,
    pub has_power: bool,
    pub probe: ProbeState,
    /// The allocation of its node plugin, while that runs.
    pub plugin: Option<Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ProbeState {
    NeverStarted,
    Running,
    Stopped,
}

/// A consumer that has mounted a disk.
#[derive(Clone, Default)]
pub struct Task {
    pub alloc: Value,
    pub host: &'static str,
    pub disk: String,
    /// The request by which it took its claim.
    claim: Value,
    pub runs: bool,
    pub is_mounted: bool,
    pub hangs: bool,
    /// A controller has taken the disk from its host.
    pub is_fenced: bool,
    /// csiwatch has read Nomad while Nomad listed this task and its disk. csiwatch cannot know of
    /// any other task.
    pub was_visible: bool,
    /// Its claim went, or may have gone, without an unmount: its volume was deregistered, or its
    /// node was lost. So the reaper will not ask its host to unmount.
    pub is_past_reaping: bool,
    /// The reaper unmounted its disk with no sign of having woken. The manual names that as a
    /// limit, so csiwatch need not list this writer.
    is_unknowable: bool,
    /// The reaper has had its host unmount. The task keeps its own copy of the mount.
    pub is_reaped: bool,
    pub is_unmounted_by_hand: bool,
    is_signalled: bool,
    has_reported_exit: bool,
}

impl Task {
    pub fn id(&self) -> &str {
        text(&self.alloc["ID"])
    }

    pub fn volume(&self) -> &str {
        text(&self.claim["VolumeID"])
    }

    pub fn writes(&self) -> bool {
        self.runs && !self.is_fenced
    }

    pub fn is_in_mount_table(&self) -> bool {
        self.is_mounted && !self.is_reaped && !self.is_unmounted_by_hand
    }

    pub fn describe(&self) -> String {
        let job = text(&self.alloc["JobID"]);
        format!(
            "{} of {job} on {}, which has {} as {}",
            &self.id()[..8],
            self.host,
            self.disk,
            self.volume()
        )
    }

    /// Ends the task, unmounts its disk and reports its exit, as far as each is possible and not
    /// done yet. `listed` is its allocation, if Nomad still has that. Returns whether Nomad was
    /// told anything.
    fn end(&mut self, lab: &Cluster, listed: Option<&Value>, has_plugin: bool) -> Result<bool> {
        let was_running = self.runs;
        self.runs = false;
        let mut has_acted = false;
        // Only the plugin can unmount, and the claim is held until it has.
        if has_plugin && self.is_mounted {
            self.is_mounted = false;
            lab.synthetic
                .report_unmount(&self.alloc, &self.claim["VolumeID"], None)?;
            // The release fails if the volume or the controller is gone. A client then leaves the
            // claim to the reaper.
            let _ = lab.synthetic.release(&self.claim);
            has_acted = true;
        }
        if let Some(alloc) = listed
            && !self.has_reported_exit
        {
            self.has_reported_exit = true;
            let events: &[_] = if was_running {
                &[KILLED[0], ("Terminated", "Exit Code: 130"), KILLED[1]]
            } else {
                &[("Failed Restoring Task", "It is not there")]
            };
            lab.synthetic.report(alloc, "complete", events)?;
            has_acted = true;
        }
        Ok(has_acted)
    }

    /// Reports, once, that a hanging task was signalled.
    fn report_signal(&mut self, lab: &Cluster, alloc: &Value) -> Result<()> {
        if !self.is_signalled {
            self.is_signalled = true;
            lab.synthetic.hang(alloc)?;
        }
        Ok(())
    }

    /// The reaper has a host unmount when it frees the claim of a purged allocation. Nomad cannot
    /// reach a synthetic node, so this reports the unmount that it would have asked for.
    fn unmount_if_reaped(&mut self, lab: &Cluster, reaper_woke_unseen: bool) -> Result<()> {
        if self.is_reaped || self.is_past_reaping {
            return Ok(());
        }
        if let Ok(holders) = lab.claims(self.volume())
            && !holders.iter().any(|id| id == self.id())
        {
            lab.synthetic
                .report_unmount(&self.alloc, &self.claim["VolumeID"], None)?;
            self.is_reaped = true;
            self.is_unknowable = reaper_woke_unseen;
        }
        Ok(())
    }
}

impl Host {
    /// The allocations on this host, apart from those of the plugin.
    fn consumers<'a>(&self, allocs: &'a [Value]) -> Vec<&'a Value> {
        allocs
            .iter()
            .filter(|it| it["NodeID"] == *self.id && it["JobID"] != PLUGIN_JOB)
            .collect()
    }

    /// Stops or starts one allocation of the node plugin, if Nomad asks for that. Returns whether
    /// it did.
    fn sync_plugin(&mut self, lab: &Cluster, allocs: &[Value]) -> Result<bool> {
        let own: Vec<_> = allocs
            .iter()
            .filter(|it| it["NodeID"] == *self.id && it["JobID"] == PLUGIN_JOB)
            .collect();
        let config = json!({"ID": PLUGIN, "Type": "node"});
        if let Some(running) = self.plugin.clone() {
            let listed = own.iter().copied().find(|it| it["ID"] == running["ID"]);
            if !listed.is_some_and(is_wanted) {
                self.plugin = None;
                if let Some(alloc) = listed {
                    lab.synthetic.report(alloc, "complete", &KILLED)?;
                }
                lab.synthetic
                    .fingerprint_as(&running, &config, &Value::Null)?;
                return Ok(true);
            }
        }
        if let Some(unstarted) = own.iter().find(|it| is_told_to_stop(it)) {
            lab.synthetic.report(unstarted, "complete", &KILLED)?;
            return Ok(true);
        }
        if self.plugin.is_none()
            && let Some(placed) = own.into_iter().find(|it| is_wanted(it))
        {
            lab.synthetic.report(placed, "running", &STARTED)?;
            self.plugin = Some(placed.clone());
            lab.synthetic.fingerprint_as(placed, &config, &json!({}))?;
            return Ok(true);
        }
        Ok(false)
    }
}

impl Hosts {
    pub fn join(lab: &Cluster, names: &[&'static str], dashboard: &str) -> Result<Self> {
        lab.synthetic.add_nodes(names)?;
        let host = |name: &&'static str| {
            Ok(Host {
                name,
                id: lab.node_id(name)?,
                is_in_contact: true,
                has_power: true,
                probe: ProbeState::NeverStarted,
                plugin: None,
            })
        };
        let all: Vec<_> = names.iter().map(host).collect::<Result<_>>()?;
        let machines = Machines::new(lab, &all, dashboard)?;
        Ok(Self {
            all,
            machines,
            tasks: Vec::new(),
            data: HostData::start(lab)?,
            reaper_wakes_unseen: false,
            detachments: 0,
        })
    }

    pub fn get(&self, name: &str) -> &Host {
        self.all
            .iter()
            .find(|host| host.name == name)
            .expect("moves name only these hosts")
    }

    pub fn get_mut(&mut self, name: &str) -> &mut Host {
        self.all
            .iter_mut()
            .find(|host| host.name == name)
            .expect("moves name only these hosts")
    }

    /// The tasks that write, and that csiwatch could know of.
    pub fn writers(&self) -> impl Iterator<Item = &Task> {
        self.tasks
            .iter()
            .filter(|task| task.writes() && task.was_visible && !task.is_unknowable)
    }

    /// The tasks that hang, that Nomad has lost, or that have ended and left their mount behind.
    pub fn tasks_in_trouble(&self) -> Vec<&Task> {
        self.tasks
            .iter()
            .filter(|task| task.hangs || !task.runs || !self.get(task.host).is_in_contact)
            .collect()
    }

    /// Ends the chosen tasks and unmounts their disks, as a person does on the host before they
    /// vouch for a writer.
    pub fn kill_and_unmount(&mut self, is_chosen: impl Fn(&Task) -> bool) -> Result<()> {
        for task in &mut self.tasks {
            if is_chosen(task) {
                task.runs = false;
                task.is_mounted = false;
            }
        }
        self.machines.follow(&self.tasks)
    }

    /// Lets the scheduler and the clients work until neither has anything left to do.
    pub fn settle(&mut self, lab: &Cluster) -> Result<()> {
        loop {
            // Nomad takes in a client's reports in batches, and makes their evaluations then.
            std::thread::sleep(Duration::from_millis(60));
            wait_until("the scheduler to be idle", || is_scheduler_idle(lab))?;
            if !self.sync_allocs(lab)? {
                return Ok(());
            }
        }
    }

    /// Plays one round of every client that is in contact. Returns whether any did something.
    pub fn sync_allocs(&mut self, lab: &Cluster) -> Result<bool> {
        let mut allocs = lab.nomad.list("/v1/allocations")?;
        self.take_in_detachments(lab);
        self.machines.run_probes(lab, &self.all)?;
        let in_contact: Vec<_> = self
            .all
            .iter()
            .filter(|host| host.is_in_contact)
            .map(|host| host.name)
            .collect();
        let mut has_acted = self.data.sync_allocs(lab, &in_contact, &allocs)?;
        allocs.retain(|alloc| !self.data.has_job(&alloc["JobID"]));
        for host in &in_contact {
            has_acted |= self.end_tasks(lab, host, &allocs)?;
            has_acted |= self.get_mut(host).sync_plugin(lab, &allocs)?;
        }
        // Once a client has acted, `allocs` is out of date, so any start waits for the next round.
        for host in &in_contact {
            if !has_acted {
                has_acted = self.start_tasks(lab, host, &allocs)?;
            }
        }
        self.machines.follow(&self.tasks)?;
        Ok(has_acted)
    }

    /// Marks the tasks whose disk the controller has taken away since the last call.
    pub fn take_in_detachments(&mut self, lab: &Cluster) {
        for (disk, host) in lab.detachments().into_iter().skip(self.detachments) {
            for task in &mut self.tasks {
                if task.disk == disk && task.host == host {
                    task.is_fenced = true;
                }
            }
            self.detachments += 1;
        }
    }

    /// Ends the consumers on that host that Nomad no longer wants. Returns whether it did anything.
    fn end_tasks(&mut self, lab: &Cluster, name: &str, allocs: &[Value]) -> Result<bool> {
        let has_plugin = self.get(name).plugin.is_some();
        let mut has_acted = false;
        for task in self.tasks.iter_mut().filter(|task| task.host == name) {
            let listed = allocs.iter().find(|it| it["ID"] == task.id());
            if task.runs && listed.is_some_and(is_wanted) {
                continue;
            }
            if !task.runs || !task.hangs {
                has_acted |= task.end(lab, listed, has_plugin)?;
            } else if let Some(alloc) = listed {
                task.report_signal(lab, alloc)?;
            } else if has_plugin {
                task.unmount_if_reaped(lab, self.reaper_wakes_unseen)?;
            }
        }
        for alloc in self.get(name).consumers(allocs) {
            let has_started = self.tasks.iter().any(|task| alloc["ID"] == task.id());
            if !has_started && is_told_to_stop(alloc) {
                lab.synthetic.report(alloc, "complete", &[STARTED[0]])?;
                has_acted = true;
            }
        }
        self.tasks
            .retain(|it| it.host != name || it.runs || it.is_mounted);
        Ok(has_acted)
    }

    /// Starts the consumers on that host that can get their claim. Returns whether any started.
    fn start_tasks(&mut self, lab: &Cluster, name: &'static str, allocs: &[Value]) -> Result<bool> {
        if self.get(name).plugin.is_none() {
            return Ok(false);
        }
        let mut has_acted = false;
        for alloc in self.get(name).consumers(allocs) {
            if !is_wanted(alloc) || alloc["ClientStatus"] != "pending" {
                continue;
            }
            let Some(claim) = try_to_claim(lab, alloc, allocs)? else {
                continue;
            };
            // An earlier detachment must not count against the new task.
            self.take_in_detachments(lab);
            let volume = lab
                .nomad
                .get(&format!("/v1/volume/csi/{}", text(&claim["VolumeID"])))?;
            lab.synthetic
                .report_storage_event("Mount volume", alloc, &claim["VolumeID"], None)?;
            lab.synthetic.report(alloc, "running", &STARTED)?;
            self.tasks.push(Task {
                alloc: alloc.clone(),
                host: name,
                disk: text(&volume["ExternalID"]).into(),
                claim,
                runs: true,
                is_mounted: true,
                ..Task::default()
            });
            has_acted = true;
        }
        Ok(has_acted)
    }
}

/// A client waits until the previous allocation has ended, and then asks for the claim until it
/// gets it. Returns the request if Nomad granted it this time.
fn try_to_claim(lab: &Cluster, alloc: &Value, allocs: &[Value]) -> Result<Option<Value>> {
    let detail = lab
        .nomad
        .get(&format!("/v1/allocation/{}", text(&alloc["ID"])))?;
    let previous = allocs
        .iter()
        .find(|it| it["ID"] == detail["PreviousAllocation"]);
    if previous.is_some_and(|it| !has_ended(it)) {
        return Ok(None);
    }
    let request = lab.synthetic.claim_requests(alloc)?.remove(0);
    match lab
        .synthetic
        .call("CSIVolume.Claim", &alloc["NodeID"], request.clone())
    {
        Ok(()) => Ok(Some(request)),
        Err(_) => Ok(None),
    }
}

/// Whether every pending evaluation is one that waits for a later time.
fn is_scheduler_idle(lab: &Cluster) -> Result<bool> {
    let pending = lab.nomad.list("/v1/evaluations?status=pending")?;
    // An evaluation that does not wait has Go's zero time, which is in the year 0001.
    Ok(pending
        .iter()
        .all(|it| text(&it["WaitUntil"]).starts_with('2')))
}

pub fn is_told_to_stop(alloc: &Value) -> bool {
    alloc["DesiredStatus"] != "run" && !has_ended(alloc)
}

pub fn is_wanted(alloc: &Value) -> bool {
    alloc["DesiredStatus"] == "run" && !has_ended(alloc)
}

fn has_ended(alloc: &Value) -> bool {
    ["complete", "failed", "lost"].contains(&text(&alloc["ClientStatus"]))
}
