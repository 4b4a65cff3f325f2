//! Where the facts come from, for every command that needs them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use domain::snapshot::Snapshot;
use domain::{Facts, Memory, parse_duration};
use jiff::SignedDuration;

use crate::nomad::{self, Client, Connection};
use crate::recording;
use crate::store::{self, Store};
use crate::watch::{Publisher, Watcher};

/// Nomad's reaper retries every second, and it takes three retries to be sure.
const RETRY_LOOKS: usize = 3;
const RETRY_INTERVAL: Duration = Duration::from_millis(1_300);

#[derive(clap::Args)]
pub struct Grace {
    /// How long a passing state may last before it is a finding, such as 90s or 5m
    #[arg(long, env = "CSIWATCH_GRACE", default_value = "60s", value_parser = parse_duration, value_name = "DURATION")]
    pub grace: SignedDuration,
}

#[derive(clap::Args)]
pub struct Source {
    /// Read a snapshot, or what `nomad operator debug` wrote, instead of a live Nomad
    #[arg(long, env = "CSIWATCH_FROM", value_name = "PATH")]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub grace: Grace,
    #[command(flatten)]
    pub connection: Connection,
}

/// One folder for each address and region, so that clusters are not mixed unless the operator mixes them.
pub fn default_data_dir(nomad: &Client) -> anyhow::Result<PathBuf> {
    let cluster = format!("{}-{}", nomad.address(), nomad.region().unwrap_or_default());
    let words: Vec<_> =
        cluster.split(|c: char| !c.is_alphanumeric() && c != '.').filter(|word| !word.is_empty()).collect();
    Ok(dirs::data_local_dir()
        .context("there is no home folder; give --data-dir")?
        .join("csiwatch")
        .join(words.join("-")))
}

pub fn unusable(folder: &Path) -> String {
    format!("cannot use the data folder {}", folder.display())
}

pub fn unreachable(nomad: &Client, error: nomad::Error) -> anyhow::Error {
    anyhow!("cannot read Nomad at {}: {error}. {}", nomad.address(), error.advice())
}

impl Source {
    /// The facts now, with the memory of the server whose data folder is given.
    pub async fn look_once(&self, data_dir: Option<&Path>) -> anyhow::Result<Snapshot> {
        if let Some(path) = &self.from {
            return recording::open(path, self.grace.grace);
        }
        let open = |folder| {
            Store::open_existing(folder)
                .and_then(|store| Ok((store.memory()?, Arc::new(store))))
                .with_context(|| unusable(folder))
        };
        let (memory, store): (Option<Memory>, _) = data_dir.map(open).transpose()?.unzip();
        let publisher = Publisher::new(memory.unwrap_or_default().for_one_look(), self.grace.grace);
        let watcher = Watcher::new(self.connection.client()?, publisher, store.clone());
        let look = async || watcher.read_afresh().await.map_err(|error| unreachable(&watcher.nomad, error));
        let mut report = look().await?;
        ensure!(!store.is_some_and(|store| store.is_foreign()), store::Error::Foreign);
        // That Nomad keeps failing to release a claim shows only over time.
        for _ in 0..RETRY_LOOKS {
            if report
                .volumes
                .iter()
                .any(|volume| volume.dead_claims().next().is_some() && volume.release_failing_since.is_none())
            {
                tokio::time::sleep(RETRY_INTERVAL).await;
                report = look().await?;
            }
        }
        Ok(Snapshot::new(Facts::clone(&report.facts), Memory::clone(&watcher.publisher.memory()), Vec::new()))
    }
}
