//! `csiwatch probe` as a process, for a real client or a [`Machine`](crate::Machine).

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use anyhow::Result;

use crate::processes::{self, MARKER};
use crate::{Cluster, Csiwatch};

pub const PROBE_SECRET: &str = "lab-probe-secret";

/// A running probe, which is killed on drop.
pub struct Probe {
    process: Child,
    log: PathBuf,
}

impl Probe {
    /// `csiwatch probe` on the state folder of that node.
    pub fn command(lab: &Cluster, node: &str) -> Result<Command> {
        let mut probe = Csiwatch::bare()?;
        probe
            .args(["probe", "--state-dir"])
            .arg(lab.folder().join(node).join("client"))
            .env("CSIWATCH_PROBE_SECRET", PROBE_SECRET)
            .env(MARKER, lab.folder().join("probe"));
        Ok(probe)
    }

    /// Starts a probe that reports to the dashboard at that URL. This does not wait for a report.
    pub fn start(
        lab: &Cluster,
        node: &str,
        dashboard: &str,
        environment: &[(&str, &str)],
    ) -> Result<Self> {
        let log = lab
            .folder()
            .join(format!("probe-{}.log", uuid::Uuid::new_v4()));
        let process = Self::command(lab, node)?
            .args(["--to", dashboard])
            .envs(environment.iter().copied())
            .stderr(File::create(&log)?)
            .spawn()?;
        Ok(Self { process, log })
    }

    /// Whether any probe of this cluster has its helper process running, which makes the calls that
    /// can hang.
    pub fn is_any_helper_running(lab: &Cluster) -> bool {
        let marker = format!("{MARKER}={}", lab.folder().join("probe").display());
        processes::marked(&[marker])
            .into_iter()
            .any(|pid| processes::proc_file(pid, "comm") == "csiwatch-check\n")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        processes::kill_and_wait(&mut self.process);
    }
}
