use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use secrecy::{ExposeSecret, SecretString};
use tokio::task::block_in_place;
use tokio::time::sleep;
use url::Url;

use super::web_url::web_url;
use crate::probe::{Credential, Look, Looker, Secret, Sender};
use crate::terminal::host;
use crate::terminal::paint::{self, plain};

const PERIOD: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(500);
/// It takes nine seconds to tell that a device has stalled.
const LONGEST_FIRST_LOOK: Duration = Duration::from_secs(14);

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
            return Ok(self
                .probe_secret
                .as_ref()
                .and_then(|it| Secret::new(it.expose_secret())));
        };
        let text = crate::small_file::read(file, "the secret file")?;
        Secret::new(&text)
            .with_context(|| format!("the secret file {} is empty", file.display()))
            .map(Some)
    }
}

impl Probe {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        // A task's is DATA_DIR/alloc/ID/alloc.
        let of_task = std::env::var_os("NOMAD_ALLOC_DIR")
            .and_then(|it| Some(Path::new(&it).ancestors().nth(3)?.join("client")));
        let state_dir = self
            .state_dir
            .or(of_task)
            .unwrap_or("/opt/nomad/data/client".into());
        let mut looker = Looker::new(&state_dir).context("give another --state-dir")?;
        let Some(dashboard) = self.to.filter(|_| !self.once) else {
            let look = first_look(&mut looker).await?;
            paint::print(if self.json {
                serde_json::to_string(&look)?
            } else {
                host::describe(&look)
            });
            return Ok(ExitCode::SUCCESS);
        };
        let credential = match self.identity_file {
            Some(file) => Credential::Identity(file),
            None => Credential::Secret(self.secret.read()?.context(
                "give --identity-file, or the dashboard's secret as CSIWATCH_PROBE_SECRET or --probe-secret-file",
            )?),
        };
        tracing_subscriber::fmt()
            .with_target(false)
            .with_writer(std::io::stderr)
            .init();
        let sender = Sender::new(&dashboard, credential)?;
        first_look(&mut looker).await?;
        keep_reporting(looker, sender, &dashboard.origin().ascii_serialization()).await
    }
}

/// A probe that restarts must not call unchecked what it called hung before.
async fn first_look(looker: &mut Looker) -> anyhow::Result<Look> {
    let began = Instant::now();
    block_in_place(|| looker.look()).context("cannot read /proc")?;
    while looker.is_undecided() && began.elapsed() < LONGEST_FIRST_LOOK {
        sleep(TICK).await;
        block_in_place(|| looker.look()).context("cannot read /proc")?;
    }
    // The second look also tells a process that is stuck from one that was just reading.
    block_in_place(|| looker.look()).context("cannot read /proc")
}

async fn keep_reporting(mut looker: Looker, mut sender: Sender, dashboard: &str) -> ! {
    let (mut logged, mut is_introduced) = (String::new(), false);
    loop {
        let began = Instant::now();
        let outcome = report(&mut looker, &mut sender, &mut is_introduced).await;
        let line = match &outcome {
            Ok(true) => format!("Reporting to {dashboard}."),
            Ok(false) => {
                format!(
                    "Reporting to {dashboard}. It cannot see every process, so run it as root on the host itself."
                )
            }
            Err(why) => format!(
                "Cannot report to {dashboard}, and keeps trying: {}",
                plain(format!("{why:#}"))
            ),
        };
        if line != logged && matches!(outcome, Ok(true)) {
            tracing::info!("{line}");
        } else if line != logged {
            tracing::warn!("{line}");
        }
        logged = line;
        loop {
            sleep(sender.time_to_next(TICK)).await;
            if looker.has_news() || began.elapsed() + TICK / 2 >= PERIOD {
                break;
            }
        }
    }
}

/// Returns whether the probe sees every process.
async fn report(
    looker: &mut Looker,
    sender: &mut Sender,
    is_introduced: &mut bool,
) -> anyhow::Result<bool> {
    let look =
        |looker: &mut Looker| block_in_place(|| looker.look()).context("/proc cannot be read");
    if !*is_introduced {
        let recollection = sender.introduce(look(looker)?).await?;
        looker.recall(recollection.mounts, recollection.has_rebooted);
        *is_introduced = true;
    }
    let began = Instant::now();
    let seen = look(looker)?;
    let sees_processes = seen.report.sees_processes;
    sender.send(seen, began).await.map(|()| sees_processes)
}
