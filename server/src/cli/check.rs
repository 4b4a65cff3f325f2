use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use domain::view::Focus;
use domain::{Access, Health, View};
use serde_json::json;

use super::source::Source;
use super::status::Status;
use super::{paint, report};
use crate::watch::LogReader;

pub const COULD_NOT_TELL: u8 = 3;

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
    source: Source,
}

impl Check {
    pub async fn run(self) -> ExitCode {
        let view = match self.view().await {
            Ok(view) => view,
            Err(error) => {
                let error = paint::harmless(&format!("{error:#}"));
                let as_json =
                    json!({"health": Health::Unknown, "plugins": [], "volumes": [], "findings": [], "error": error});
                paint::print(if self.json {
                    as_json.to_string()
                } else {
                    format!("CSI {}: {error}", Status::Unknown.word())
                });
                return COULD_NOT_TELL.into();
            }
        };
        let status = Status::of(&view);
        if self.json {
            paint::print(json!({
                "health": view.summary.health,
                "plugins": view.plugins.worst_first().collect::<Vec<_>>(),
                "volumes": view.volumes.worst_first().collect::<Vec<_>>(),
                "findings": view.findings.worst_first().collect::<Vec<_>>(),
                "gaps": view.gap_sentences(),
                "unchecked": view.unchecked,
                "within_grace": view.unexplained,
                "clock_skew_seconds": crate::clock::skew().as_secs(),
                "observed_at": view.observed_at,
                "stale": view.stale,
                "recording": self.source.from.is_some(),
            }));
        } else {
            paint::print(report::text(&view, status, self.source.from.is_some()));
        }
        // Freeing it row by row would take a tenth of the run, and the process ends here.
        std::mem::forget(view);
        (status as u8).into()
    }

    async fn view(&self) -> anyhow::Result<View> {
        let snapshot = self.source.look_once(self.data_dir.as_deref()).await?;
        let (captured_at, figures, grace) =
            (snapshot.taken_at(), snapshot.survey().figures(), self.source.grace.of(&snapshot));
        let (report, _) = domain::derive(Arc::new(snapshot.facts), &snapshot.memory, captured_at, grace);
        let focus = Focus {
            plugin: self.plugin.clone(),
            namespace: self.namespace.clone().filter(|name| name != "*"),
            node: self.node.clone(),
        };
        let report = focus.narrow(report).map_err(anyhow::Error::msg)?;
        let excerpts = match self.source.from {
            Some(_) => Default::default(),
            None => LogReader::new(self.source.connection.client()?).catch_up(&report).await,
        };
        Ok(View::with(Arc::new(report), &Access::Everything, &excerpts, &figures))
    }
}
