use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use domain::facts::{Mount, MountState};
use domain::{Sentence, Tone, bytes};
use secrecy::{ExposeSecret, SecretString};
use tokio::task::block_in_place;
use tokio::time::sleep;
use url::Url;

use super::paint::{self, plain, tinted};
use super::web::web_url;
use crate::probe::{Look, Looker, Secret, Sender};

const PERIOD: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct ProbeSecret {
    /// What the probes and the dashboard share. Without it the dashboard takes no report
    #[arg(long, env = "CSIWATCH_PROBE_SECRET", hide_env_values = true, value_name = "SECRET")]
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
    #[command(flatten)]
    secret: ProbeSecret,
}

impl ProbeSecret {
    pub fn read(&self) -> anyhow::Result<Option<Secret>> {
        let Some(file) = &self.probe_secret_file else {
            return Ok(self.probe_secret.as_ref().and_then(|it| Secret::new(it.expose_secret())));
        };
        let text =
            std::fs::read_to_string(file).with_context(|| format!("cannot read the secret file {}", file.display()))?;
        Secret::new(&text).with_context(|| format!("the secret file {} is empty", file.display())).map(Some)
    }
}

impl Probe {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        // A task's is DATA_DIR/alloc/ID/alloc.
        let of_task =
            std::env::var_os("NOMAD_ALLOC_DIR").and_then(|it| Some(Path::new(&it).ancestors().nth(3)?.join("client")));
        let state_dir = self.state_dir.or(of_task).unwrap_or("/opt/nomad/data/client".into());
        let mut looker = Looker::new(&state_dir).context("give another --state-dir")?;
        let Some(dashboard) = self.to.filter(|_| !self.once) else {
            let look = first_look(&mut looker).await?;
            paint::print(if self.json { serde_json::to_string(&look)? } else { text(&look) });
            // Returning would wait for the calls that hang.
            std::process::exit(0);
        };
        let secret = self
            .secret
            .read()?
            .context("give the dashboard's secret as CSIWATCH_PROBE_SECRET or --probe-secret-file")?;
        tracing_subscriber::fmt().with_target(false).with_writer(std::io::stderr).init();
        let sender = Sender::new(&dashboard, secret)?;
        first_look(&mut looker).await?;
        keep_reporting(looker, sender, &dashboard.origin().ascii_serialization()).await
    }
}

/// A probe that restarts must not call unchecked what it called hung before.
async fn first_look(looker: &mut Looker) -> anyhow::Result<Look> {
    for _ in 0..5 {
        block_in_place(|| looker.look()).context("cannot read /proc")?;
        sleep(if looker.is_undecided() { TICK } else { break }).await;
    }
    // The second look also tells a process that is stuck from one that was just reading.
    block_in_place(|| looker.look()).context("cannot read /proc")
}

async fn keep_reporting(mut looker: Looker, mut sender: Sender, dashboard: &str) -> ! {
    let mut logged = String::new();
    loop {
        let began = Instant::now();
        let outcome = match block_in_place(|| looker.look()) {
            Ok(look) => {
                let blind = if look.report.sees_processes {
                    ""
                } else {
                    " It cannot see every process, so run it as root on the host itself."
                };
                sender.send(look, began).await.map(|()| blind)
            }
            Err(error) => Err(anyhow::Error::from(error).context("/proc cannot be read")),
        };
        let line = match &outcome {
            Ok(blind) => format!("Reporting to {dashboard}.{blind}"),
            Err(why) => format!("Cannot report to {dashboard}, and keeps trying: {}", plain(format!("{why:#}"))),
        };
        match std::mem::replace(&mut logged, line) != logged {
            true if matches!(outcome, Ok("")) => tracing::info!("{logged}"),
            true => tracing::warn!("{logged}"),
            false => {}
        }
        loop {
            sleep(sender.time_to_next(TICK)).await;
            if began.elapsed() + TICK / 2 >= PERIOD || looker.has_news() {
                break;
            }
        }
    }
}

fn text(Look { report, readings }: &Look) -> String {
    let line = |mount: &Mount| {
        let tone = match mount.state {
            MountState::Ok => Tone::Good,
            MountState::Unchecked => Tone::Unsure,
            _ => Tone::Bad,
        };
        let state = if mount.is_on_host { mount.state.to_string() } else { "in a task".into() };
        let whose =
            mount.of.allocation.as_ref().map_or("staging".into(), |id| format!("allocation {:.8}", id.as_str()));
        let is_its = |it: &&domain::facts::Reading| {
            Some(&it.allocation) == mount.of.allocation.as_ref() && it.volume == mount.of.volume
        };
        let space = readings
            .iter()
            .find(is_its)
            .map(|it| format!("{} of {} used", bytes(it.bytes_used), bytes(it.bytes_total)));
        let users = (!mount.processes.is_empty())
            .then(|| Sentence::all(mount.processes.iter().map(ToString::to_string)).to_string());
        let details =
            [Some(whose), Some(format!("{} on {}", mount.fs_type, mount.device)), space, mount.error.clone(), users];
        let details: Vec<_> = details.into_iter().flatten().collect();
        format!("{} {}: {}", tinted(tone, format!("{state:9}")), plain(&mount.of.volume), plain(details.join(", ")))
    };
    let head = format!("Node {} has {} of CSI volumes.", report.node, domain::count(report.mounts.len(), "mount"));
    let blind =
        (!report.sees_processes).then(|| "Not every process can be seen. Run it as root, on the host itself.".into());
    [head].into_iter().chain(report.mounts.iter().map(|it| line(it))).chain(blind).collect::<Vec<_>>().join("\n")
}
