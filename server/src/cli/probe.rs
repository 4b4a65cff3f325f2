//! `csiwatch probe`: inspects this host's mounts, and prints them once or keeps reporting them to
//! the dashboard.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use secrecy::{ExposeSecret, SecretString};
use tokio::task::block_in_place;
use tokio::time::sleep;
use url::Url;

use super::web_url::web_url;
use crate::probe::{Credential, Inspection, Inspector, Secret, Sender};
use crate::terminal::host;
use crate::terminal::paint::{self, plain};

/// The probe reports this often, and sooner when something has changed.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
/// How often the probe checks whether something has changed.
const TICK: Duration = Duration::from_millis(500);
/// It must leave room for the nine seconds that it takes to tell that a device has stalled.
const FIRST_INSPECTION_TIMEOUT: Duration = Duration::from_secs(14);

#[derive(clap::Args)]
pub struct ProbeSecret {
    /// What the dashboard shares with probes that have no workload identity
    #[arg(
        long,
        env = "CSIWATCH_PROBE_SECRET",
        hide_env_values = true,
        value_name = "SECRET"
    )]
    probe_secret: Option<SecretString>,
    /// A file with that secret
    #[arg(long, env = "CSIWATCH_PROBE_SECRET_FILE", value_name = "FILE")]
    probe_secret_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Probe {
    /// The dashboard to report to, until stopped
    #[arg(long, env = "CSIWATCH_TO", value_name = "URL", value_parser = web_url, required_unless_present = "once")]
    to: Option<Url>,
    /// Print this host's mounts, and send nothing
    #[arg(long)]
    once: bool,
    /// Print the report itself
    #[arg(long, requires = "once")]
    json: bool,
    /// The Nomad client's state folder, usually DATA_DIR/client [default: as NOMAD_ALLOC_DIR implies, or /opt/nomad/data/client]
    #[arg(long, env = "CSIWATCH_STATE_DIR", value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    /// A file with the task's workload identity, in place of a secret
    #[arg(long, env = "CSIWATCH_IDENTITY_FILE", value_name = "FILE")]
    identity_file: Option<PathBuf>,
    #[command(flatten)]
    secret: ProbeSecret,
}

impl ProbeSecret {
    pub fn read(&self) -> anyhow::Result<Option<Secret>> {
        let Some(file) = &self.probe_secret_file else {
            let given = self.probe_secret.as_ref();
            return Ok(given.and_then(|it| Secret::new(it.expose_secret())));
        };
        let text = crate::small_file::read(file, "the secret file")?;
        Secret::new(&text)
            .with_context(|| format!("the secret file {} is empty", file.display()))
            .map(Some)
    }
}

impl Probe {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut inspector =
            Inspector::new(&self.state_dir()).context("give another --state-dir")?;
        match &self.to {
            Some(dashboard) if !self.once => {
                let credential = self.credential()?;
                tracing_subscriber::fmt()
                    .with_target(false)
                    .with_writer(std::io::stderr)
                    .init();
                let sender = Sender::new(dashboard, credential)?;
                first_inspection(&mut inspector).await?;
                let reporter = Reporter {
                    inspector,
                    sender,
                    is_introduced: false,
                };
                reporter
                    .run(&dashboard.origin().ascii_serialization())
                    .await
            }
            _ => {
                let inspection = first_inspection(&mut inspector).await?;
                if self.json {
                    paint::print(serde_json::to_string(&inspection)?);
                } else {
                    paint::print(host::describe(&inspection));
                }
                Ok(ExitCode::SUCCESS)
            }
        }
    }

    fn state_dir(&self) -> PathBuf {
        if let Some(given) = &self.state_dir {
            return given.clone();
        }
        // In a Nomad task, NOMAD_ALLOC_DIR is DATA_DIR/alloc/ID/alloc.
        if let Some(alloc_dir) = std::env::var_os("NOMAD_ALLOC_DIR")
            && let Some(data_dir) = Path::new(&alloc_dir).ancestors().nth(3)
        {
            return data_dir.join("client");
        }
        "/opt/nomad/data/client".into()
    }

    fn credential(&self) -> anyhow::Result<Credential> {
        if let Some(file) = &self.identity_file {
            return Ok(Credential::Identity(file.clone()));
        }
        let secret = self.secret.read()?.context(
            "give --identity-file, or the dashboard's secret as CSIWATCH_PROBE_SECRET or --probe-secret-file",
        )?;
        Ok(Credential::Secret(secret))
    }
}

/// Inspects the host until it can tell which mounts hang. Otherwise a probe that restarts would
/// call a mount unchecked that it had called hung.
async fn first_inspection(inspector: &mut Inspector) -> anyhow::Result<Inspection> {
    let began = Instant::now();
    block_in_place(|| inspector.inspect()).context("cannot read /proc")?;
    while inspector.is_undecided() && began.elapsed() < FIRST_INSPECTION_TIMEOUT {
        sleep(TICK).await;
        block_in_place(|| inspector.inspect()).context("cannot read /proc")?;
    }
    // It always takes two inspections to tell a process that is stuck from one that was just
    // reading.
    block_in_place(|| inspector.inspect()).context("cannot read /proc")
}

struct Reporter {
    inspector: Inspector,
    sender: Sender,
    /// Whether the dashboard has told this probe what its host last reported.
    is_introduced: bool,
}

impl Reporter {
    /// Reports for ever. It logs the outcome only when that changes.
    async fn run(mut self, dashboard: &str) -> ! {
        let mut last_logged = String::new();
        loop {
            let began = Instant::now();
            let outcome = self.report().await;
            let line = match &outcome {
                Ok(true) => format!("Reporting to {dashboard}."),
                Ok(false) => format!(
                    "Reporting to {dashboard}. It cannot see every process, so run it as root on the host itself."
                ),
                Err(why) => format!(
                    "Cannot report to {dashboard}, and keeps trying: {}",
                    plain(format!("{why:#}"))
                ),
            };
            if line != last_logged {
                match outcome {
                    Ok(true) => tracing::info!("{line}"),
                    _ => tracing::warn!("{line}"),
                }
                last_logged = line;
            }
            self.wait_until_due(began).await;
        }
    }

    /// Sends one report. Returns whether the probe sees every process.
    async fn report(&mut self) -> anyhow::Result<bool> {
        if !self.is_introduced {
            let inspection = self.inspect()?;
            let known = self.sender.introduce(inspection).await?;
            self.inspector.restore(known.mounts, known.has_rebooted);
            self.is_introduced = true;
            if !known.paths_to_watch.is_empty() {
                self.inspector.watch_paths(known.paths_to_watch);
                self.inspector
                    .restore_paths(&known.paths, known.has_rebooted);
                first_inspection(&mut self.inspector).await?;
            }
        }
        let began = Instant::now();
        let inspection = self.inspect()?;
        let sees_processes = inspection.report.sees_processes;
        if let Some(paths) = self.sender.send(inspection, began).await? {
            self.inspector.watch_paths(paths);
        }
        Ok(sees_processes)
    }

    fn inspect(&mut self) -> anyhow::Result<Inspection> {
        block_in_place(|| self.inspector.inspect()).context("/proc cannot be read")
    }

    async fn wait_until_due(&mut self, last_report: Instant) {
        loop {
            sleep(self.sender.time_to_next(TICK)).await;
            // Half a tick is added, so that a tick which comes a moment early still counts.
            if self.inspector.has_news() || last_report.elapsed() + TICK / 2 >= REPORT_INTERVAL {
                return;
            }
        }
    }
}
