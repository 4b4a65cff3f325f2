//! `csiwatch demo`: serves the dashboard on a recording that is built into the binary.

use std::process::ExitCode;

use super::source::Grace;
use super::web::Web;
use crate::recording;

/// Made from a real Nomad by `end2end/record-demo`.
const DEMO: &[u8] = include_bytes!("../../demo.json");
const DEMO_LOGS: &[u8] = include_bytes!("../../demo-logs.json");

#[derive(clap::Args)]
pub struct Demo {
    #[command(flatten)]
    web: Web,
    #[command(flatten)]
    grace: Grace,
}

impl Demo {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let snapshot = recording::read(DEMO, self.grace.period())?;
        let logs = serde_json::from_slice(DEMO_LOGS)?;
        self.web.show_recording(snapshot, logs, &self.grace).await?;
        Ok(ExitCode::SUCCESS)
    }
}
