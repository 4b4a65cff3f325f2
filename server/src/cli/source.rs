//! The flags that say where the facts come from, a live Nomad or a file, and a single read of those
//! facts.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use domain::snapshot::Snapshot;
use domain::survey::{Survey, Thresholds};
use domain::{Facts, Memory, Report, parse_duration};
use jiff::{SignedDuration, Timestamp};

use super::dashboard::{Dashboard, Server};
use super::disks::Disks;
use super::progress;
use crate::nomad::{self, Client, Connection};
use crate::store::{self, DataFolder, Store};
use crate::terminal::Origin;
use crate::watch::{self, Publisher, Watcher};
use crate::{clock, recording};

/// Nomad tries to release a dead claim every second, and it takes three tries to be sure that it
/// keeps failing.
const RELEASE_REREADS: usize = 3;
const REREAD_INTERVAL: Duration = Duration::from_millis(1_300);
/// A data folder counts as in use if a dashboard has watched Nomad with it this recently.
const MAX_FOLDER_AGE: SignedDuration = SignedDuration::from_mins(2);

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

    /// Unless the flag is given, a snapshot's own grace period holds, so that whoever opens it sees
    /// what its sender saw.
    pub fn for_snapshot(&self, snapshot: &Snapshot) -> SignedDuration {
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

/// Each address and region has its own folder, so that clusters are not mixed unless the operator
/// mixes them. With several addresses, the first that already has a folder is used, so that adding
/// an address loses nothing.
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
    /// The dashboard to ask, if there is one. `--from` wins over `--server`, because the
    /// environment may name a server for every command.
    pub async fn dashboard(&self, server: &Server) -> anyhow::Result<Option<Dashboard>> {
        if self.from.is_some() {
            return Ok(None);
        }
        let dashboard = server.connect(&self.connection).await?;
        ensure!(
            dashboard.is_none() || !self.disks.has_thresholds(),
            "a dashboard judges by its own --filling-* flags; with --server, give none of them, nor their variables"
        );
        Ok(dashboard)
    }

    /// Opens what `--from` names. It keeps the verdicts of its sender's thresholds, unless others
    /// are given.
    pub fn open_recording(&self, path: &Path) -> anyhow::Result<Snapshot> {
        let mut snapshot = recording::open(path, self.grace.period())?;
        if self.disks.has_thresholds() {
            snapshot.judge_filling_by(self.disks.thresholds_over(Thresholds::default())?);
        }
        Ok(snapshot)
    }

    /// Reads the facts once, and adds the memory of the dashboard whose data folder is given.
    pub async fn read_once(&self, data_dir: Option<&Path>) -> anyhow::Result<(Snapshot, Origin)> {
        if let Some(path) = &self.from {
            return Ok((self.open_recording(path)?, Origin::Recording));
        }
        let (snapshot, origin, _) = self.read_live(data_dir).await?;
        Ok((snapshot, origin))
    }

    /// Like [`Self::read_once`], from Nomad itself. The watcher can answer further questions.
    pub async fn read_live(
        &self,
        data_dir: Option<&Path>,
    ) -> anyhow::Result<(Snapshot, Origin, Watcher)> {
        let nomad = self.connection.client()?;
        let knowledge = match data_dir {
            Some(path) => FolderKnowledge::of_named_folder(path)
                .await
                .with_context(|| unusable(path))?,
            None => FolderKnowledge::of_default_folder(&nomad)
                .await
                .unwrap_or_default(),
        };
        let has_live_dashboard = knowledge.has_live_dashboard(&nomad).await?;
        let FolderKnowledge {
            store,
            mut memory,
            mut survey,
            ..
        } = knowledge;
        // A folder that nobody named may be left from a trial long ago, while the real dashboard
        // runs elsewhere.
        if data_dir.is_none() && !has_live_dashboard {
            memory = Memory::default();
        }
        survey.thresholds = self.disks.thresholds_over(survey.thresholds)?;
        let publisher = Publisher::new(memory.for_single_read(), survey, self.grace.period());
        let watcher = Watcher::new(nomad, publisher, store.clone()).beside_server();

        let mut report = progress::of_first_read(&watcher, read_nomad(&watcher)).await?;
        // Only a read of Nomad tells whether the folder is another cluster's.
        let is_foreign = store.is_some_and(|store| store.is_foreign());
        ensure!(data_dir.is_none() || !is_foreign, store::Error::Foreign);
        if watch::survey_once(&watcher, self.disks.provider_interval).await {
            report = read_nomad(&watcher).await?;
        }
        // It shows only over time that Nomad keeps failing to release a claim.
        for _ in 0..RELEASE_REREADS {
            if !has_undecided_release(&report) {
                break;
            }
            tokio::time::sleep(REREAD_INTERVAL).await;
            report = read_nomad(&watcher).await?;
        }

        // The snapshot will be judged again as of the start of the read. By that time, the states
        // that the first read took for old had not yet outlasted the grace period. So the memory is
        // marked as not having looked yet.
        let memory = Memory::clone(&watcher.publisher.memory()).for_single_read();
        let mut snapshot = Snapshot::new(Facts::clone(&report.facts), memory, Vec::new());
        snapshot.gauges = watcher.publisher.recent_gauges();
        snapshot.io_gauges = watcher.publisher.survey(|survey| survey.io_gauges.clone());
        let origin = if has_live_dashboard && !is_foreign {
            Origin::Dashboard
        } else {
            Origin::Nomad
        };
        Ok((snapshot, origin, watcher))
    }
}

async fn read_nomad(watcher: &Watcher) -> anyhow::Result<Arc<Report>> {
    let report = watcher.read_afresh().await;
    report.map_err(|error| unreachable(&watcher.nomad, error))
}

/// Whether a volume has a dead claim that Nomad has not yet been seen failing to release.
fn has_undecided_release(report: &Report) -> bool {
    report.volumes.iter().any(|volume| {
        volume.dead_claims().next().is_some() && volume.release_failing_since.is_none()
    })
}

/// What a data folder adds to Nomad's records.
#[derive(Default)]
pub struct FolderKnowledge {
    store: Option<Store>,
    pub memory: Memory,
    pub survey: Survey,
    last_watched_at: Option<Timestamp>,
}

impl FolderKnowledge {
    pub async fn read(store: Store) -> Result<Self, store::Error> {
        let read = |folder: &DataFolder| {
            Ok::<_, store::Error>(Self {
                store: None,
                memory: store::memory::load(folder)?,
                survey: store::latest::survey(folder)?,
                last_watched_at: store::history::last_watched_at(folder)?,
            })
        };
        let mut knowledge = store.with(read).await?;
        knowledge.store = Some(store);
        Ok(knowledge)
    }

    async fn of_named_folder(path: &Path) -> Result<Self, store::Error> {
        Self::read(Store::open(path, DataFolder::open_existing).await?).await
    }

    /// The default folder is read without being asked for. Otherwise a `check` beside a server or
    /// after a `fix`, all run with their defaults, would doubt a writer that was just vouched for,
    /// and miss a broken mount.
    ///
    /// If it cannot be read, the first line of the check says that only Nomad's records were seen.
    async fn of_default_folder(nomad: &Client) -> Option<Self> {
        let path = default_data_dir(nomad).ok()?;
        let store = Store::open(&path, DataFolder::peek).await.ok()?;
        Self::read(store).await.ok()
    }

    /// Whether a dashboard keeps the folder up to date. Otherwise the folder lacks whatever has
    /// happened since one did, and a command must not claim to know what a dashboard knows.
    pub async fn has_live_dashboard(&self, nomad: &Client) -> anyhow::Result<bool> {
        let Some(last_watched_at) = self.last_watched_at else {
            return Ok(false);
        };
        // The folder's times are Nomad's, and the clock shows that time only after an answer.
        let answer = nomad.identity().await;
        answer.map_err(|error| unreachable(nomad, error))?;
        let is_recent = clock::now().duration_since(last_watched_at) < MAX_FOLDER_AGE;
        Ok(is_recent && self.memory.is_from_a_server())
    }
}
