//! What a walk is made on.

use anyhow::Result;
use serde_json::{Value, json};

use super::Tally;
use super::hosts::Hosts;
use super::moves::{DISKS, Errors, HOSTS, JOBS, VOLUMES};
use crate::{Cluster, Csiwatch, Job, Options, PROBE_SECRET, Proxy, Volume};

pub const PLUGIN: &str = "disk";
pub const PLUGIN_JOB: &str = "disk-nodes";
pub const CONTROLLER_JOB: &str = "disk-controller";
/// The one real client, which runs only the controller.
const CONTROLLER_HOST: &str = "ctl";

pub struct Stage {
    pub csiwatch: Csiwatch,
    /// One for each server.
    pub proxies: Vec<Proxy>,
    pub lab: Cluster,
    pub hosts: Hosts,
    pub has_controller: bool,
    /// What the proxies do, and for how many more moves.
    pub errors: (Errors, usize),
    /// For how many more moves csiwatch stays away.
    pub away: Option<usize>,
    pub story: Vec<String>,
    pub tally: Tally,
}

impl Stage {
    /// Every fourth seed has three servers. Every third has a controller that detaches, if this process is root. Every odd one
    /// begins with a probe on each host.
    pub fn set(seed: u64) -> Result<Self> {
        let has_controller = seed.is_multiple_of(3) && rustix::process::geteuid().is_root();
        let lab = Cluster::start(Options {
            servers: if seed.is_multiple_of(4) { 3 } else { 1 },
            clients: has_controller
                .then(|| CONTROLLER_HOST.into())
                .into_iter()
                .collect(),
            keeps_dead_claims: true,
            server: json!({"server": {"heartbeat_grace": "24h", "failover_heartbeat_ttl": "24h"}}),
            ..Options::default()
        })?;
        let proxies = lab
            .server_urls()
            .iter()
            .map(|url| Proxy::start(url))
            .collect::<Result<Vec<_>>>()?;
        let addresses = proxies
            .iter()
            .map(|proxy| &*proxy.url)
            .collect::<Vec<_>>()
            .join(",");
        let csiwatch = Csiwatch::start(
            &["serve"],
            &[
                ("NOMAD_ADDR", &addresses),
                ("CSIWATCH_PROBE_SECRET", PROBE_SECRET),
            ],
        )?;
        let mut hosts = Hosts::join(&lab, &HOSTS, &csiwatch.api.url)?;
        hosts
            .all
            .iter_mut()
            .for_each(|host| host.probe = (!seed.is_multiple_of(2)).then_some(true));
        let (errors, away, story, tally) = ((Errors::None, 0), None, Vec::new(), Tally::new());
        let mut stage = Self {
            csiwatch,
            proxies,
            lab,
            hosts,
            has_controller,
            errors,
            away,
            story,
            tally,
        };
        stage
            .lab
            .submit(&Job::plugin(PLUGIN_JOB, PLUGIN, "node").on("^n"))?;
        stage.hosts.settle(&stage.lab)?;
        if has_controller {
            stage.lab.run(&controller())?;
        }
        for (job, (volume, disk)) in JOBS.into_iter().zip(VOLUMES.into_iter().zip(DISKS)).take(2) {
            stage.lab.register(&volume_on(volume, disk))?;
            stage.lab.submit(&Job::consumer(job, volume).on("^n"))?;
        }
        stage.hosts.settle(&stage.lab)?;
        stage.check().map(|()| stage)
    }

    pub fn count(&mut self, what: impl Into<String>) {
        *self.tally.entry(what.into()).or_default() += 1;
    }

    pub fn note(&mut self, what: impl std::fmt::Display) {
        self.story.push(format!("      {what}"));
    }

    pub fn items(&self, route: &str) -> Result<Vec<Value>> {
        let page = self
            .csiwatch
            .api
            .get(&format!("/api/v1/{route}?per_page=1000"))?;
        Ok(page["items"].as_array().cloned().unwrap_or_default())
    }
}

pub fn controller() -> Job {
    Job::plugin(CONTROLLER_JOB, PLUGIN, "controller").on(CONTROLLER_HOST)
}

pub fn volume_on(id: &str, disk: &str) -> Volume {
    Volume::new(id, PLUGIN).with(json!({"ExternalID": disk}))
}
