//! Two jobs that keep their data on host volumes, and the walk's own record of where that data is.

use anyhow::Result;
use serde_json::Value;

use super::hosts::{is_told_to_stop, is_wanted};
use super::moves::HOSTS;
use crate::synthetic::KILLED;
use crate::{Cluster, HostVolume, Job, text};

/// A job with one allocation, whose host volume exists on two hosts.
#[derive(Clone)]
pub struct Keeper {
    pub job: Job,
    /// The host that has its data: where it first started, or where a person accepted a new copy.
    pub home: &'static str,
    /// The host where it started last, and the ID of that allocation.
    pub last_host: &'static str,
    pub allocation: String,
    /// Whether Nomad has that allocation running, and wants it to.
    pub runs: bool,
}

impl Keeper {
    pub fn is_on_empty_copy(&self) -> bool {
        self.runs && self.last_host != self.home
    }
}

#[derive(Clone, Default)]
pub struct HostData {
    pub keepers: Vec<Keeper>,
}

impl HostData {
    /// Starts `pg` on a static volume of n1, and the sticky `cache` on a dynamic one of n2. Then
    /// the next host gets an empty volume of the same name.
    pub fn start(lab: &Cluster) -> Result<Self> {
        if rustix::process::geteuid().is_root() {
            for host in HOSTS {
                lab.mount_host_volume_disks(host)?;
            }
        }
        let mut data = Self::default();
        data.add(
            lab,
            Job::host_user("pg", "pg"),
            HostVolume::static_on,
            ["n1", "n2"],
        )?;
        if lab.options.has_dynamic_host_volumes() {
            let job = Job::host_user("cache", "cache").sticky();
            data.add(lab, job, HostVolume::dynamic_on, ["n2", "n3"])?;
        }
        Ok(data)
    }

    fn add(
        &mut self,
        lab: &Cluster,
        job: Job,
        volume_on: fn(&str, &str) -> HostVolume,
        [home, other]: [&'static str; 2],
    ) -> Result<()> {
        lab.add_host_volume(volume_on(home, &job.id))?;
        let first = lab.run(&job)?.remove(0);
        lab.add_host_volume(volume_on(other, &job.id))?;
        self.keepers.push(Keeper {
            job,
            home,
            last_host: home,
            allocation: text(&first["ID"]).into(),
            runs: true,
        });
        Ok(())
    }

    pub fn has_job(&self, id: &Value) -> bool {
        self.keepers.iter().any(|keeper| *id == keeper.job.id)
    }

    /// Starts and stops the jobs' allocations on the hosts that are in contact. Returns whether it
    /// did anything.
    pub fn sync_allocs(
        &mut self,
        lab: &Cluster,
        in_contact: &[&'static str],
        allocs: &[Value],
    ) -> Result<bool> {
        let mut has_acted = false;
        for keeper in &mut self.keepers {
            keeper.runs = allocs
                .iter()
                .any(|it| it["ID"] == keeper.allocation && is_wanted(it));
            for alloc in allocs.iter().filter(|it| it["JobID"] == keeper.job.id) {
                let Some(host) = in_contact.iter().find(|host| alloc["NodeName"] == **host) else {
                    continue;
                };
                if is_told_to_stop(alloc) {
                    lab.synthetic.report(alloc, "complete", &KILLED)?;
                    has_acted = true;
                } else if is_wanted(alloc) && alloc["ClientStatus"] == "pending" {
                    lab.synthetic.start(alloc)?;
                    keeper.last_host = host;
                    keeper.allocation = text(&alloc["ID"]).into();
                    keeper.runs = true;
                    has_acted = true;
                }
            }
        }
        Ok(has_acted)
    }
}
