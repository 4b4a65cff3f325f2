use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use domain::view::Focus;
use domain::{Access, View};
use serde_json::json;

use super::dashboard::Server;
use super::source::Source;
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
    /// Only this namespace, and the plugins that it rests on
    #[arg(long, env = "CSIWATCH_NAMESPACE")]
    namespace: Option<String>,
    /// Only this node, by name or by the start of its ID
    #[arg(long, env = "CSIWATCH_NODE")]
    node: Option<String>,
    /// A server's data folder, to use what it remembers and Nomad has forgotten
    #[arg(long, env = "CSIWATCH_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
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
        let (plugin, node) = (self.plugin.clone(), self.node.clone());
        let namespace = self.namespace.clone().filter(|name| name != "*");
        if let Some(dashboard) = self.source.dashboard(&self.server).await? {
            let grace = self.source.grace.given();
            let mut asked = json!({"plugin": plugin, "namespace": namespace, "node": node, "grace": grace, "json": self.json});
            asked
                .as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|_, value| !value.is_null()));
            return Ok(dashboard.get("/check", &asked).await?);
        }
        let (snapshot, origin) = self.source.look_once(self.data_dir.as_deref()).await?;
        let (captured_at, figures, grace) = (
            snapshot.taken_at(),
            snapshot.survey().figures(snapshot.taken_at()),
            self.source.grace.of(&snapshot),
        );
        let (report, _) = domain::derive(
            Arc::new(snapshot.facts),
            &snapshot.memory,
            captured_at,
            grace,
        );
        let report = Focus {
            plugin,
            namespace,
            node,
        }
        .narrow(report)
        .map_err(anyhow::Error::msg)?;
        let excerpts = match self.source.from {
            Some(_) => Default::default(),
            None => {
                LogReader::new(self.source.connection.client()?)
                    .catch_up(&report)
                    .await
            }
        };
        let view = View::with(Arc::new(report), &Access::Everything, &excerpts, &figures);
        let printout = Printout::of(&view, origin, self.json);
        // Freeing it row by row would take a tenth of the run, and the process ends here.
        std::mem::forget(view);
        Ok(printout)
    }
}
