//! Gives the truth a body: a real mount and a real process for each task, and a real probe to look at them.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;

use super::hosts::{Host, Task};
use crate::{Cluster, Machine, Probe, Process};

/// Without root it has no machine, and does nothing.
pub struct Machines {
    dashboard: String,
    machines: HashMap<&'static str, Machine>,
    probes: HashMap<&'static str, Probe>,
    /// By allocation.
    bodies: HashMap<String, Body>,
}

struct Body {
    host: &'static str,
    point: Option<PathBuf>,
    process: Option<Process>,
}

impl Machines {
    pub fn new(lab: &Cluster, hosts: &[Host], dashboard: &str) -> Result<Self> {
        let mut machines = HashMap::new();
        for host in hosts
            .iter()
            .filter(|_| rustix::process::geteuid().is_root())
        {
            machines.insert(host.name, lab.machine(host.name, &host.id)?);
        }
        Ok(Self {
            dashboard: dashboard.into(),
            machines,
            probes: HashMap::new(),
            bodies: HashMap::new(),
        })
    }

    /// A host that Nomad has lost can still reach the dashboard.
    pub fn run_probes(&mut self, lab: &Cluster, hosts: &[Host]) -> Result<()> {
        for host in hosts
            .iter()
            .filter(|host| self.machines.contains_key(host.name))
        {
            if host.probe != Some(true) || !host.has_power {
                self.probes.remove(host.name);
            } else if !self.probes.contains_key(host.name) {
                self.probes
                    .insert(host.name, lab.start_probe(host.name, &self.dashboard, &[])?);
            }
        }
        Ok(())
    }

    /// Mounts, starts, ends and unmounts until the machines are as the tasks say.
    pub fn follow(&mut self, tasks: &[Task]) -> Result<()> {
        for (id, body) in &mut self.bodies {
            let task = tasks.iter().find(|task| task.id() == id);
            body.process
                .take_if(|_| !task.is_some_and(|task| task.runs));
            // A task that still runs keeps its file system, with no mount to show for it.
            if let Some(point) = body
                .point
                .take_if(|_| !task.is_some_and(Task::is_in_mount_table))
            {
                self.machines[body.host].run("umount -l $1; rmdir $1", &[&point])?;
            }
        }
        for task in tasks.iter().filter(|task| task.runs) {
            let Some(machine) = self
                .machines
                .get(task.host)
                .filter(|_| !self.bodies.contains_key(task.id()))
            else {
                continue;
            };
            // Each host has its own image of a disk, because two real hosts would not share a kernel's file system.
            let (image, point) = (
                machine.image(&task.disk, "ext4")?,
                machine.point(task.id(), task.volume())?,
            );
            machine.run("mount -o loop $1 $2", &[&image, &point])?;
            let body = Body {
                host: task.host,
                process: Some(machine.hold(&point)?),
                point: Some(point),
            };
            self.bodies.insert(task.id().into(), body);
        }
        Ok(())
    }
}
