//! The truth: which tasks have which disk. It also does for the synthetic nodes what Nomad's clients would.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::machines::Machines;
use super::stage::{PLUGIN, PLUGIN_JOB};
use crate::fleet::{KILLED, STARTED};
use crate::{Cluster, text, wait_until};

pub struct Hosts {
    pub all: Vec<Host>,
    pub tasks: Vec<Task>,
    machines: Machines,
    /// The present move wakes it, if at all, with no write to another volume.
    pub does_reaper_wake_unseen: bool,
    /// How many of the controller's detachments have been taken in.
    detachments: usize,
}

pub struct Host {
    pub name: &'static str,
    pub id: String,
    pub is_in_contact: bool,
    pub has_power: bool,
    /// Whether its probe runs. `None` if it never had one.
    pub probe: Option<bool>,
    /// The allocation of its node plugin, while that runs.
    pub plugin: Option<Value>,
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
    /// csiwatch has read Nomad while that showed the task and its disk. Of any other, it cannot know.
    pub was_visible: bool,
    /// Its claim went, or may have, with no unmount: by a deregistration, or while its node was lost.
    pub is_past_reaping: bool,
    /// The reaper unmounted under it with no sign of having woken, which the manual has as a limit.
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
}

fn is_wanted(alloc: &Value) -> bool {
    alloc["DesiredStatus"] == "run" && !has_ended(alloc)
}

fn has_ended(alloc: &Value) -> bool {
    ["complete", "failed", "lost"].contains(&text(&alloc["ClientStatus"]))
}

impl Hosts {
    pub fn join(lab: &Cluster, names: &[&'static str], dashboard: &str) -> Result<Self> {
        lab.fleet.add_nodes(names)?;
        let host = |name: &&'static str| {
            Ok(Host {
                name,
                id: lab.node_id(name)?,
                is_in_contact: true,
                has_power: true,
                probe: None,
                plugin: None,
            })
        };
        let all: Vec<_> = names.iter().map(host).collect::<Result<_>>()?;
        let machines = Machines::new(lab, &all, dashboard)?;
        Ok(Self {
            all,
            machines,
            tasks: Vec::new(),
            does_reaper_wake_unseen: false,
            detachments: 0,
        })
    }

    pub fn get(&mut self, name: &str) -> &mut Host {
        self.all
            .iter_mut()
            .find(|host| host.name == name)
            .expect("moves name only these hosts")
    }

    /// Those of which csiwatch could know.
    pub fn writers(&self) -> impl Iterator<Item = &Task> {
        self.tasks
            .iter()
            .filter(|task| task.writes() && task.was_visible && !task.is_unknowable)
    }

    /// Those that hang, that Nomad has lost, or that have left their mount behind.
    pub fn in_trouble(&self) -> Vec<&Task> {
        let is_cut_off = |task: &Task| {
            self.all
                .iter()
                .any(|host| host.name == task.host && !host.is_in_contact)
        };
        self.tasks
            .iter()
            .filter(|task| task.hangs || !task.runs || is_cut_off(task))
            .collect()
    }

    /// As a person does on the host before they give their word.
    pub fn clear(&mut self, is_chosen: impl Fn(&Task) -> bool) -> Result<()> {
        for task in self.tasks.iter_mut().filter(|task| is_chosen(task)) {
            (task.runs, task.is_mounted) = (false, false);
        }
        self.machines.follow(&self.tasks)
    }

    /// Lets the scheduler and the clients work until neither has anything left to do.
    pub fn settle(&mut self, lab: &Cluster) -> Result<()> {
        loop {
            // Nomad takes in a client's reports in batches, and makes their evaluations then.
            std::thread::sleep(Duration::from_millis(60));
            let is_delayed = |it: &Value| text(&it["WaitUntil"]).starts_with('2');
            let pending = || lab.nomad.list("/v1/evaluations?status=pending");
            wait_until("the scheduler to rest", || {
                Ok(pending()?.iter().all(is_delayed))
            })?;
            if !self.tend(lab)? {
                return Ok(());
            }
        }
    }

    /// One round of every client that is in contact. Returns whether any did something.
    pub fn tend(&mut self, lab: &Cluster) -> Result<bool> {
        let (allocs, mut has_acted) = (lab.nomad.list("/v1/allocations")?, false);
        self.take_in_detachments(lab);
        self.machines.run_probes(lab, &self.all)?;
        for position in 0..self.all.len() {
            if self.all[position].is_in_contact {
                has_acted |= self.end_tasks(lab, position, &allocs)?
                    | self.tend_plugin(lab, position, &allocs)?;
            }
        }
        for position in 0..self.all.len() {
            if self.all[position].is_in_contact && !has_acted {
                has_acted |= self.start_tasks(lab, position, &allocs)?;
            }
        }
        self.machines.follow(&self.tasks)?;
        Ok(has_acted)
    }

    pub fn take_in_detachments(&mut self, lab: &Cluster) {
        for (disk, host) in lab.detachments().into_iter().skip(self.detachments) {
            self.tasks
                .iter_mut()
                .filter(|it| it.disk == disk && it.host == host)
                .for_each(|it| it.is_fenced = true);
            self.detachments += 1;
        }
    }

    fn tend_plugin(&mut self, lab: &Cluster, position: usize, allocs: &[Value]) -> Result<bool> {
        let host = &mut self.all[position];
        let mut own = allocs
            .iter()
            .filter(|it| it["JobID"] == PLUGIN_JOB && it["NodeID"] == *host.id);
        let config = json!({"ID": PLUGIN, "Type": "node"});
        if let Some(running) = host.plugin.take_if(|it| {
            !own.clone()
                .any(|now| now["ID"] == it["ID"] && is_wanted(now))
        }) {
            own.find(|now| now["ID"] == running["ID"])
                .map(|it| lab.fleet.report(it, "complete", &KILLED))
                .transpose()?;
            return lab
                .fleet
                .fingerprint_as(&running, &config, &Value::Null)
                .map(|()| true);
        }
        if let Some(unstarted) = own
            .clone()
            .find(|it| it["DesiredStatus"] != "run" && !has_ended(it))
        {
            return lab
                .fleet
                .report(unstarted, "complete", &KILLED)
                .map(|()| true);
        }
        let Some(placed) = own.find(|it| is_wanted(it) && host.plugin.is_none()) else {
            return Ok(false);
        };
        lab.fleet.report(placed, "running", &STARTED)?;
        lab.fleet
            .fingerprint_as(host.plugin.insert(placed.clone()), &config, &json!({}))
            .map(|()| true)
    }

    fn end_tasks(&mut self, lab: &Cluster, position: usize, allocs: &[Value]) -> Result<bool> {
        let (host, mut has_acted) = (&self.all[position], false);
        for task in self.tasks.iter_mut().filter(|task| task.host == host.name) {
            let listed = allocs.iter().find(|it| it["ID"] == task.id());
            if task.runs && listed.is_some_and(is_wanted) {
                continue;
            } else if task.runs && task.hangs {
                if let Some(alloc) =
                    listed.filter(|_| !std::mem::replace(&mut task.is_signalled, true))
                {
                    lab.fleet.hang(alloc)?;
                }
                // Nomad cannot reach a synthetic node, so this reports the unmount that it would have asked for.
                let has_lost_claim = || {
                    lab.claims(task.volume())
                        .is_ok_and(|all| !all.contains(&task.id().into()))
                };
                if listed.is_none()
                    && !task.is_reaped
                    && !task.is_past_reaping
                    && host.plugin.is_some()
                    && has_lost_claim()
                {
                    lab.fleet
                        .report_unmount(&task.alloc, &task.claim["VolumeID"], None)?;
                    (task.is_reaped, task.is_unknowable) = (true, self.does_reaper_wake_unseen);
                }
                continue;
            }
            let was_killed = std::mem::take(&mut task.runs);
            // Only the plugin can unmount, and the claim is held until it has.
            if host.plugin.is_some() && std::mem::take(&mut task.is_mounted) {
                lab.fleet
                    .report_unmount(&task.alloc, &task.claim["VolumeID"], None)?;
                // It fails where the volume is gone or the controller is. A client then leaves the claim to the reaper.
                let _ = lab.fleet.release(&task.claim);
                has_acted = true;
            }
            if let Some(alloc) =
                listed.filter(|_| !std::mem::replace(&mut task.has_reported_exit, true))
            {
                let killed = [KILLED[0], ("Terminated", "Exit Code: 130"), KILLED[1]];
                let events = if was_killed {
                    &killed[..]
                } else {
                    &[("Failed Restoring Task", "It is not there")]
                };
                lab.fleet.report(alloc, "complete", events)?;
                has_acted = true;
            }
        }
        let is_unstarted = |alloc: &&Value| self.tasks.iter().all(|task| alloc["ID"] != task.id());
        let own = allocs
            .iter()
            .filter(|it| it["NodeID"] == *host.id && it["JobID"] != PLUGIN_JOB);
        for alloc in own
            .filter(is_unstarted)
            .filter(|it| it["DesiredStatus"] != "run" && !has_ended(it))
        {
            lab.fleet.report(alloc, "complete", &[STARTED[0]])?;
            has_acted = true;
        }
        self.tasks
            .retain(|it| it.host != host.name || it.runs || it.is_mounted);
        Ok(has_acted)
    }

    fn start_tasks(&mut self, lab: &Cluster, position: usize, allocs: &[Value]) -> Result<bool> {
        let Host {
            name,
            id,
            plugin: Some(_),
            ..
        } = &self.all[position]
        else {
            return Ok(false);
        };
        let (host, node, mut has_acted) = (*name, id.clone(), false);
        let own = allocs
            .iter()
            .filter(|it| it["NodeID"] == *node && it["JobID"] != PLUGIN_JOB);
        for alloc in own.filter(|it| is_wanted(it) && it["ClientStatus"] == "pending") {
            let previous = &lab
                .nomad
                .get(&format!("/v1/allocation/{}", text(&alloc["ID"])))?["PreviousAllocation"];
            let claim = lab.fleet.claims(alloc)?.remove(0);
            // A client waits for the allocation before, and then asks for the claim until it gets it.
            let must_wait = allocs
                .iter()
                .any(|it| it["ID"] == *previous && !has_ended(it));
            if must_wait
                || lab
                    .fleet
                    .call("CSIVolume.Claim", &alloc["NodeID"], claim.clone())
                    .is_err()
            {
                continue;
            }
            self.take_in_detachments(lab);
            let volume = lab
                .nomad
                .get(&format!("/v1/volume/csi/{}", text(&claim["VolumeID"])))?;
            lab.fleet
                .report_storage_event("Mount volume", alloc, &claim["VolumeID"], None)?;
            lab.fleet.report(alloc, "running", &STARTED)?;
            let (alloc, disk, runs, is_mounted) = (
                alloc.clone(),
                text(&volume["ExternalID"]).into(),
                true,
                true,
            );
            self.tasks.push(Task {
                alloc,
                host,
                disk,
                claim,
                runs,
                is_mounted,
                ..Task::default()
            });
            has_acted = true;
        }
        Ok(has_acted)
    }
}
