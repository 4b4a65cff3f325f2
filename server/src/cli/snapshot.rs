use std::path::PathBuf;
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
                Snapshot::parse(&text).context("what the dashboard sent is no snapshot")?;
                text
            }
            None => serde_json::to_string(&self.look().await?)?,
        };
        std::fs::write(&self.file, text + "\n")
            .with_context(|| format!("cannot write {}", self.file.display()))?;
        eprintln!(
            "Wrote {}. It holds names and IDs, and no tokens, task arguments or volume secrets.",
            self.file.display()
        );
        Ok(ExitCode::SUCCESS)
    }

    async fn look(&self) -> anyhow::Result<Snapshot> {
        let (mut snapshot, _) = self.source.look_once(self.data_dir.as_deref()).await?;
        snapshot.grace = Some(self.source.grace.of(&snapshot));
        if let Some(folder) = self
            .data_dir
            .as_deref()
            .filter(|_| self.source.from.is_none())
        {
            let read = |folder: &DataFolder| {
                Ok::<_, store::Error>((folder.recent_spans()?, folder.recent_incidents()?))
            };
            let past = async {
                Store::open(folder, DataFolder::open_existing)
                    .await?
                    .with(read)
                    .await
            };
            (snapshot.history, snapshot.incidents) =
                past.await.with_context(|| source::unusable(folder))?;
        }
        Ok(snapshot)
    }
}
