//! `csiwatch snapshot`: writes the facts to a file, for a bug report.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use domain::snapshot::Snapshot;

use super::dashboard::Server;
use super::source::{self, Source};
use crate::store::{self, DataFolder, Store};

#[derive(clap::Args)]
pub struct Write {
    /// The file to write, which --from opens
    file: PathBuf,
    /// A server's data folder, to include what it remembers and Nomad has forgotten
    #[arg(long, env = "CSIWATCH_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    source: Source,
}

impl Write {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let text = match self.source.dashboard(&self.server).await? {
            Some(dashboard) => {
                let text = dashboard.snapshot().await?;
                let mut snapshot = Snapshot::parse(&store::upgrade_snapshot(&text))
                    .context("what the dashboard sent is no snapshot")?;
                match self.source.grace.given() {
                    Some(grace) => {
                        snapshot.grace = Some(grace);
                        serde_json::to_string(&snapshot)?
                    }
                    None => text,
                }
            }
            None => serde_json::to_string(&self.take_snapshot().await?)?,
        };
        std::fs::write(&self.file, text + "\n")
            .with_context(|| format!("cannot write {}", self.file.display()))?;
        eprintln!(
            "Wrote {}. It holds names and IDs, and no tokens, task arguments or volume secrets.",
            self.file.display()
        );
        Ok(ExitCode::SUCCESS)
    }

    async fn take_snapshot(&self) -> anyhow::Result<Snapshot> {
        let (mut snapshot, _) = self.source.read_once(self.data_dir.as_deref()).await?;
        snapshot.grace = Some(self.source.grace.for_snapshot(&snapshot));
        if self.source.from.is_none()
            && let Some(path) = &self.data_dir
        {
            add_history(&mut snapshot, path)
                .await
                .with_context(|| source::unusable(path))?;
        }
        Ok(snapshot)
    }
}

async fn add_history(snapshot: &mut Snapshot, data_dir: &Path) -> Result<(), store::Error> {
    let store = Store::open(data_dir, DataFolder::open_existing).await?;
    let read = |folder: &DataFolder| {
        Ok::<_, store::Error>((
            store::history::recent_spans(folder)?,
            store::incidents::recent_incidents(folder)?,
        ))
    };
    (snapshot.history, snapshot.incidents) = store.with(read).await?;
    Ok(())
}
