//! Where the facts come from, for every command that needs them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use domain::snapshot::Snapshot;
use domain::{Facts, Memory, parse_duration};
use jiff::SignedDuration;

use super::disks::Disks;
use super::progress;
use crate::nomad::{self, Client, Connection};
use crate::recording;
use crate::store::{self, DataFolder, Store};
use crate::watch::{self, Publisher, Watcher};

/// Nomad's reaper retries every second, and it takes three retries to be sure.
const RETRY_LOOKS: usize = 3;
const RETRY_INTERVAL: Duration = Duration::from_millis(1_300);

#[derive(clap::Args)]
pub struct Grace {
    /// How long a passing state may last before it is a finding, such as 90s or 5m [default: 60s, or a snapshot's own]
    #[arg(long, env = "CSIWATCH_GRACE", value_parser = parse_duration, value_name = "DURATION")]
    grace: Option<SignedDuration>,
}

impl Grace {
    pub fn period(&self) -> SignedDuration {
        self.grace.unwrap_or(SignedDuration::from_secs(60))
    }

    /// Whoever opens a snapshot sees what its sender saw.
    pub fn of(&self, snapshot: &Snapshot) -> SignedDuration {
        self.grace.or(snapshot.grace).unwrap_or(self.period())
    }
}

#[derive(clap::Args)]
pub struct Source {
    /// Read a snapshot, or what `nomad operator debug` wrote, instead of a live Nomad
    #[arg(long, env = "CSIWATCH_FROM", value_name = "PATH")]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub grace: Grace,
    #[command(flatten)]
    pub disks: Disks,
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
            return recording::open(path, self.grace.period());
        }
        let nomad = self.connection.client()?;
        let (memory, store) = match data_dir {
            Some(folder) => remembered_in(folder).await.with_context(|| unusable(folder))?,
            None => (Memory::default(), peek(&nomad).await),
        };
        let survey = watch::stored_survey(store.as_ref(), self.disks.thresholds()?).await;
        let publisher = Publisher::new(memory.for_one_look(), survey, self.grace.period());
        let watcher = Watcher::new(nomad, publisher, store.clone()).beside_server();
        let look = async || watcher.read_afresh().await.map_err(|error| unreachable(&watcher.nomad, error));
        let mut report = progress::of_first_read(&watcher, look()).await?;
        ensure!(data_dir.is_none() || !store.is_some_and(|store| store.is_foreign()), store::Error::Foreign);
        if watch::survey_once(&watcher, self.disks.provider_interval).await {
            report = look().await?;
        }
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
        // It is judged again as of the start of the read, when what the first look took for old had not yet become so.
        let memory = Memory::clone(&watcher.publisher.memory()).for_one_look();
        let mut snapshot = Snapshot::new(Facts::clone(&report.facts), memory, Vec::new());
        snapshot.gauges = watcher.publisher.recent_gauges();
        Ok(snapshot)
    }
}

async fn remembered_in(folder: &Path) -> Result<(Memory, Option<Store>), store::Error> {
    let store = Store::open(folder, DataFolder::open_existing).await?;
    Ok((store.with(DataFolder::memory).await?, Some(store)))
}

/// The default folder's vouchings and probes count without being asked for. Otherwise a `check` beside a server or after a
/// `fix`, all with their defaults, would doubt what was just vouched for, and miss a broken mount.
async fn peek(nomad: &Client) -> Option<Store> {
    Store::open(&default_data_dir(nomad).ok()?, DataFolder::peek).await.ok()
}
