//! The cluster, the csiwatch and the records of one walk.

use anyhow::Result;
use serde_json::{Value, json};

use super::Tally;
use super::hosts::{Hosts, PLUGIN, PLUGIN_JOB, ProbeState};
use super::moves::{DISKS, HOSTS, JOBS, ProxyFault, VOLUMES};
use crate::wait::wait_while_refused;
use crate::{Cluster, Csiwatch, Job, Options, PROBE_SECRET, Proxy, Volume};

pub const CONTROLLER_JOB: &str = "disk-controller";
/// The one real client, which runs only the controller.
const CONTROLLER_HOST: &str = "ctl";
/// Matches the names of the synthetic nodes, and not that of the controller's host.
pub const SYNTHETIC_HOSTS: &str = "^n";

pub struct Walk {
    pub csiwatch: Csiwatch,
    /// One proxy for each server.
    pub proxies: Vec<Proxy>,
    pub lab: Cluster,
    pub hosts: Hosts,
    pub has_controller: bool,
    /// The IDs of the snapshots that csiwatch took with `keep`.
    pub rotating_snapshots: Vec<String>,
    /// The fault that the proxies inject.
    pub fault: ProxyFault,
    pub fault_moves_left: usize,
    /// While csiwatch is killed, for how many more moves it stays so.
    pub csiwatch_down_for: Option<usize>,
    /// The moves and their results, which are printed if the walk fails.
    pub log: Vec<String>,
    pub tally: Tally,
}

impl Walk {
    /// Every fourth seed has three servers. Every third has a controller that detaches, if this
    /// process is root. Every odd seed begins with a probe on each host.
    pub fn set_up(seed: u64) -> Result<Self> {
        let has_controller = seed.is_multiple_of(3) && rustix::process::geteuid().is_root();
        let lab = Cluster::start(Options {
            servers: if seed.is_multiple_of(4) { 3 } else { 1 },
            clients: if has_controller {
                vec![CONTROLLER_HOST.into()]
            } else {
                Vec::new()
            },
            is_mixed: true,
            keeps_dead_claims: true,
            ..Options::default()
        })?;
        let proxies = lab
            .server_urls()
            .iter()
            .map(|url| Proxy::start(url))
            .collect::<Result<Vec<_>>>()?;
        let addresses: Vec<_> = proxies.iter().map(|proxy| proxy.url.as_str()).collect();
        let csiwatch = Csiwatch::start(
            &["serve"],
            &[
                ("NOMAD_ADDR", &addresses.join(",")),
                ("CSIWATCH_PROBE_SECRET", PROBE_SECRET),
            ],
        )?;
        let mut hosts = Hosts::join(&lab, &HOSTS, &csiwatch.api.url)?;
        if !seed.is_multiple_of(2) {
            for host in &mut hosts.all {
                host.probe = ProbeState::Running;
            }
        }
        let mut walk = Self {
            csiwatch,
            proxies,
            lab,
            hosts,
            has_controller,
            rotating_snapshots: Vec::new(),
            fault: ProxyFault::None,
            fault_moves_left: 0,
            csiwatch_down_for: None,
            log: Vec::new(),
            tally: Tally::new(),
        };
        walk.start_workloads()?;
        Ok(walk)
    }

    /// Starts the plugin, and two jobs that each write to a volume of their own.
    fn start_workloads(&mut self) -> Result<()> {
        self.lab.submit(&plugin_job())?;
        self.settle()?;
        if self.has_controller {
            super::disk_actions::set_up_provider(&self.lab)?;
            self.lab.run(&controller_job())?;
        }
        for index in 0..2 {
            let volume = volume_on(VOLUMES[index], DISKS[index]);
            // Nomad has the controller validate each new volume. It lists a controller as healthy a
            // moment before it can call it, and only such a call shows that it can.
            wait_while_refused(
                "the controller to answer",
                &["controller validate volume"],
                || self.lab.register(&volume),
            )?;
            self.lab
                .submit(&Job::consumer(JOBS[index], VOLUMES[index]).on(SYNTHETIC_HOSTS))?;
        }
        self.settle()
    }

    /// Lets the scheduler and the clients work until neither has anything left to do.
    pub fn settle(&mut self) -> Result<()> {
        self.hosts.settle(&self.lab)
    }

    pub fn count(&mut self, what: impl Into<String>) {
        *self.tally.entry(what.into()).or_default() += 1;
    }

    /// Adds a line to the log, below the current move.
    pub fn note(&mut self, what: impl std::fmt::Display) {
        self.log.push(format!("      {what}"));
    }

    /// The items of one of csiwatch's lists.
    pub fn items(&self, route: &str) -> Result<Vec<Value>> {
        let page = self
            .csiwatch
            .api
            .get(&format!("/api/v1/{route}?per_page=1000"))?;
        Ok(page["items"].as_array().cloned().unwrap_or_default())
    }

    /// Asks csiwatch for a plan. If it refuses, the result reads as a plan that is not allowed.
    pub fn plan(&self, action: &str, id: &str) -> Result<Value> {
        let request = json!({"action": action, "namespace": "default", "id": id, "follow": true});
        Ok(self
            .csiwatch
            .api
            .send("POST", "/api/v1/plans", &request)?
            .json())
    }
}

pub fn plugin_job() -> Job {
    Job::plugin(PLUGIN_JOB, PLUGIN, "node").on(SYNTHETIC_HOSTS)
}

pub fn controller_job() -> Job {
    Job::plugin(CONTROLLER_JOB, PLUGIN, "controller").on(CONTROLLER_HOST)
}

pub fn volume_on(id: &str, disk: &str) -> Volume {
    Volume::new(id, PLUGIN).with(
        json!({"ExternalID": disk, "Parameters": {"tier": "fast"}, "Context": {"pool": "one"}}),
    )
}
