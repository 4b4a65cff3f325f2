//! Makes the walk's record real: each task gets a mount and a process, and each host a probe that
//! looks at them.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;

use super::hosts::{Host, ProbeState, Task};
use crate::{Cluster, Machine, Probe, Process};

/// Without root there are no machines, and the methods do nothing.
pub struct Machines {
    dashboard: String,
    machines: HashMap<&'static str, Machine>,
    probes: HashMap<&'static str, Probe>,
    /// By the ID of the allocation.
    real_tasks: HashMap<String, RealTask>,
}

struct RealTask {
    host: &'static str,
    mount_point: Option<PathBuf>,
    process: Option<Process>,
}

impl Machines {
    pub fn new(lab: &Cluster, hosts: &[Host], dashboard: &str) -> Result<Self> {
        let mut machines = HashMap::new();
        if rustix::process::geteuid().is_root() {
            for host in hosts {
                machines.insert(host.name, Machine::new(lab, host.name, &host.id)?);
            }
        }
        Ok(Self {
            dashboard: dashboard.into(),
            machines,
            probes: HashMap::new(),
            real_tasks: HashMap::new(),
        })
    }

    /// Starts and stops probes until they are as the hosts say. A host that Nomad has lost can
    /// still reach the dashboard.
    pub fn run_probes(&mut self, lab: &Cluster, hosts: &[Host]) -> Result<()> {
        for host in hosts
            .iter()
            .filter(|host| self.machines.contains_key(host.name))
        {
            if host.probe != ProbeState::Running || !host.has_power {
                self.probes.remove(host.name);
            } else if !self.probes.contains_key(host.name) {
                self.probes.insert(
                    host.name,
                    Probe::start(lab, host.name, &self.dashboard, &[])?,
                );
            }
        }
        Ok(())
    }

    /// Mounts, starts, ends and unmounts until the machines are as the tasks say.
    pub fn follow(&mut self, tasks: &[Task]) -> Result<()> {
        for (id, real) in &mut self.real_tasks {
            let task = tasks.iter().find(|task| task.id() == id);
            if !task.is_some_and(|task| task.runs) {
                real.process = None;
            }
            // A task that still runs keeps its file system, with no mount to show for it.
            if !task.is_some_and(Task::is_in_mount_table)
                && let Some(mount_point) = real.mount_point.take()
            {
                self.machines[real.host].run("umount -l $1; rmdir $1", &[&mount_point])?;
            }
        }
        for task in tasks.iter().filter(|task| task.runs) {
            let Some(machine) = self.machines.get(task.host) else {
                continue;
            };
            if self.real_tasks.contains_key(task.id()) {
                continue;
            }
            // Each host has its own image of a disk, because two real hosts would not share a
            // kernel's file system.
            let image = machine.image(&task.disk, "ext4")?;
            let mount_point = machine.mount_point(task.id(), task.volume())?;
            machine.run("mount -o loop $1 $2", &[&image, &mount_point])?;
            let real = RealTask {
                host: task.host,
                process: Some(machine.start_writer(&mount_point)?),
                mount_point: Some(mount_point),
            };
            self.real_tasks.insert(task.id().into(), real);
        }
        Ok(())
    }
}
