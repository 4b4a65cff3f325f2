//! `csiwatch check`: prints the findings once, and exits with a code for a monitoring system.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use domain::view::Focus;
use domain::{Access, View};
use serde_json::json;

use super::dashboard::{Dashboard, Server};
use super::job_file::JobFile;
use super::source::Source;
use crate::clock;
use crate::job_check::{Inquiry, JobRequest};
use crate::terminal::{Printout, paint};
use crate::watch::LogReader;

#[derive(clap::Args)]
pub struct Check {
    /// Print JSON
    #[arg(long, env = "CSIWATCH_JSON", value_parser = clap::builder::BoolishValueParser::new())]
    json: bool,
    /// Only this plugin, its volumes and their jobs
    #[arg(long, env = "CSIWATCH_PLUGIN", value_name = "ID")]
    plugin: Option<String>,
    /// Only this namespace, and the plugins that it rests on. With --job, the namespace of a job that names none
    #[arg(long, env = "CSIWATCH_NAMESPACE")]
    namespace: Option<String>,
    /// Only this node, by name or by the start of its ID
    #[arg(long, env = "CSIWATCH_NODE")]
    node: Option<String>,
    /// A server's data folder, to use what it remembers and Nomad has forgotten
    #[arg(long, env = "CSIWATCH_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    job_file: JobFile,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    source: Source,
}

impl Check {
    pub async fn run(self) -> ExitCode {
        let printout = self
            .printout()
            .await
            .unwrap_or_else(|error| Printout::of_failure(&error, self.json));
        paint::print(printout.output);
        printout.exit_code.into()
    }

    async fn printout(&self) -> anyhow::Result<Printout> {
        if let Some(request) = self.job_file.request(self.namespace.as_deref())? {
            let printout = self.check_job(&request).await;
            return printout.map_err(|error| self.job_file.name_in(error));
        }
        let focus = Focus {
            plugin: self.plugin.clone(),
            namespace: self.namespace.clone().filter(|name| name != "*"),
            node: self.node.clone(),
        };
        match self.source.dashboard(&self.server).await? {
            Some(dashboard) => self.ask_dashboard(&dashboard, focus).await,
            None => self.check_here(focus).await,
        }
    }

    async fn check_job(&self, request: &JobRequest) -> anyhow::Result<Printout> {
        if let Some(dashboard) = self.source.dashboard(&self.server).await? {
            let route = format!("/check/job?json={}", self.json);
            return Ok(dashboard.post(&route, &json!(request)).await?);
        }
        let (snapshot, origin, watcher) = self.source.read_live(self.data_dir.as_deref()).await?;
        let (facts, access) = (snapshot.facts.clone(), Access::Everything);
        let (now, grace) = (snapshot.taken_at(), self.source.grace.period());
        let (present, memory) =
            domain::derive(Arc::new(snapshot.facts), &snapshot.memory, now, grace);
        let inquiry = Inquiry::gather(request, facts, &watcher, &watcher.nomad, &access).await?;
        let check = inquiry.judge(&present, &memory, &access);
        Ok(Printout::of_job(
            &check,
            origin,
            &clock::global(),
            self.json,
        ))
    }

    async fn ask_dashboard(&self, dashboard: &Dashboard, focus: Focus) -> anyhow::Result<Printout> {
        let mut query = json!({
            "plugin": focus.plugin,
            "namespace": focus.namespace,
            "node": focus.node,
            "grace": self.source.grace.given(),
            "json": self.json,
        });
        if let Some(parameters) = query.as_object_mut() {
            parameters.retain(|_, value| !value.is_null());
        }
        Ok(dashboard.get("/check", &query).await?)
    }

    async fn check_here(&self, focus: Focus) -> anyhow::Result<Printout> {
        let (snapshot, origin) = self.source.read_once(self.data_dir.as_deref()).await?;
        let taken_at = snapshot.taken_at();
        let figures = snapshot.survey().figures(taken_at);
        let grace = self.source.grace.for_snapshot(&snapshot);
        let facts = Arc::new(snapshot.facts);
        let (report, _) = domain::derive(facts, &snapshot.memory, taken_at, grace);
        let report = focus.narrow(report).map_err(anyhow::Error::msg)?;
        let excerpts = match self.source.from {
            Some(_) => Default::default(),
            None => {
                LogReader::new(self.source.connection.client()?)
                    .catch_up(&report)
                    .await
            }
        };
        let view = View::with(Arc::new(report), &Access::Everything, &excerpts, &figures);
        let printout = Printout::of(&view, origin, &clock::global(), self.json);
        // Freeing the view row by row would take a tenth of the run, and the process is about to
        // exit.
        std::mem::forget(view);
        Ok(printout)
    }
}
