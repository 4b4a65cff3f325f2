//! Where the facts come from, for every command that needs them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use domain::snapshot::Snapshot;
use domain::survey::Survey;
use domain::{Facts, Memory, parse_duration};
use jiff::SignedDuration;

use super::dashboard::{Dashboard, Server};
use super::disks::Disks;
use super::progress;
use crate::nomad::{self, Client, Connection};
use crate::store::{self, DataFolder, Store};
use crate::terminal::Origin;
use crate::watch::{self, Publisher, Watcher};
use crate::{clock, recording};

/// Nomad's reaper retries every second, and it takes three retries to be sure.
const RETRY_LOOKS: usize = 3;
const RETRY_INTERVAL: Duration = Duration::from_millis(1_300);
const CURRENT: SignedDuration = SignedDuration::from_mins(2);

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

    pub fn given(&self) -> Option<SignedDuration> {
        self.grace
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

/// One folder for each address and region, so that clusters are not mixed unless the operator mixes them. Of several
/// addresses, it is the first that has a folder already, so that adding one loses nothing.
pub fn default_data_dir(nomad: &Client) -> anyhow::Result<PathBuf> {
    let home = dirs::data_local_dir()
        .context("there is no home folder; give --data-dir")?
        .join("csiwatch");
    let folder_of = |address: &str| {
        let cluster = format!("{address}-{}", nomad.region().unwrap_or_default());
        let words = cluster
            .split(|c: char| !c.is_alphanumeric() && c != '.')
            .filter(|word| !word.is_empty());
        home.join(words.collect::<Vec<_>>().join("-"))
    };
    let folders: Vec<_> = nomad.addresses().map(folder_of).collect();
    Ok(folders
        .iter()
        .find(|folder| folder.exists())
        .unwrap_or(&folders[0])
        .clone())
}

/// Whether a command may take the folder's memory for a dashboard's. One that was not named may be left from a trial long
/// ago, while the real dashboard runs elsewhere, so it counts only while a dashboard keeps it up to date.
pub fn is_a_dashboards(
    folder: &DataFolder,
    memory: &Memory,
    is_named: bool,
) -> Result<bool, store::Error> {
    let is_current = || {
        Ok(folder
            .last_watched_at()?
            .is_some_and(|at| clock::now().duration_since(at) < CURRENT))
    };
    if is_named || !memory.is_a_servers() {
        Ok(memory.is_a_servers())
    } else {
        is_current()
    }
}

pub fn unusable(folder: &Path) -> String {
    format!("cannot use the data folder {}", folder.display())
}

pub fn unreachable(nomad: &Client, error: nomad::Error) -> anyhow::Error {
    anyhow!(
        "cannot read Nomad at {}: {error}. {}",
        nomad.address(),
        error.advice()
    )
}

impl Source {
    /// A file that is given goes before a server that the environment names.
    pub async fn dashboard(&self, server: &Server) -> anyhow::Result<Option<Dashboard>> {
        if self.from.is_some() {
            Ok(None)
        } else {
            server.connect(&self.connection).await
        }
    }

    /// The facts now, with the memory of the server whose data folder is given.
    pub async fn look_once(&self, data_dir: Option<&Path>) -> anyhow::Result<(Snapshot, Origin)> {
        if let Some(path) = &self.from {
            return Ok((
                recording::open(path, self.grace.period())?,
                Origin::Recording,
            ));
        }
        let nomad = self.connection.client()?;
        let Known {
            store,
            memory,
            mut survey,
        } = match data_dir {
            Some(folder) => Known::in_folder(folder, true)
                .await
                .with_context(|| unusable(folder))?,
            // Without it, the first line says that only Nomad's records were seen.
            None => Known::in_default_folder(&nomad).await.unwrap_or_default(),
        };
        survey.thresholds = self.disks.thresholds()?;
        let (has_memory, memory) = (memory.is_some(), memory.unwrap_or_default());
        let publisher = Publisher::new(memory.for_one_look(), survey, self.grace.period());
        let watcher = Watcher::new(nomad, publisher, store.clone()).beside_server();
        let look = async || {
            watcher
                .read_afresh()
                .await
                .map_err(|error| unreachable(&watcher.nomad, error))
        };
        let mut report = progress::of_first_read(&watcher, look()).await?;
        let is_foreign = store.is_some_and(|store| store.is_foreign());
        ensure!(data_dir.is_none() || !is_foreign, store::Error::Foreign);
        if watch::survey_once(&watcher, self.disks.provider_interval).await {
            report = look().await?;
        }
        // That Nomad keeps failing to release a claim shows only over time.
        for _ in 0..RETRY_LOOKS {
            if report.volumes.iter().any(|volume| {
                volume.dead_claims().next().is_some() && volume.release_failing_since.is_none()
            }) {
                tokio::time::sleep(RETRY_INTERVAL).await;
                report = look().await?;
            }
        }
        // It is judged again as of the start of the read, when what the first look took for old had not yet become so.
        let memory = Memory::clone(&watcher.publisher.memory()).for_one_look();
        let mut snapshot = Snapshot::new(Facts::clone(&report.facts), memory, Vec::new());
        snapshot.gauges = watcher.publisher.recent_gauges();
        snapshot.io_gauges = watcher.publisher.survey(|survey| survey.io_gauges.clone());
        Ok((
            snapshot,
            if has_memory && !is_foreign {
                Origin::Dashboard
            } else {
                Origin::Nomad
            },
        ))
    }
}

/// What a data folder adds to Nomad's records.
#[derive(Default)]
struct Known {
    store: Option<Store>,
    memory: Option<Memory>,
    survey: Survey,
}

impl Known {
    async fn in_folder(path: &Path, is_named: bool) -> Result<Self, store::Error> {
        let store = Store::open(
            path,
            if is_named {
                DataFolder::open_existing
            } else {
                DataFolder::peek
            },
        )
        .await?;
        let read = move |folder: &DataFolder| {
            let memory = folder.memory()?;
            Ok::<_, store::Error>((
                is_a_dashboards(folder, &memory, is_named)?.then_some(memory),
                folder.survey()?,
            ))
        };
        let (memory, survey) = store.with(read).await?;
        Ok(Self {
            store: Some(store),
            memory,
            survey,
        })
    }

    /// It counts without being asked for. Otherwise a `check` beside a server or after a `fix`, all with their defaults,
    /// would doubt what was just vouched for, and miss a broken mount.
    async fn in_default_folder(nomad: &Client) -> Option<Self> {
        Self::in_folder(&default_data_dir(nomad).ok()?, false)
            .await
            .ok()
    }
}
