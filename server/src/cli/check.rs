use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use domain::finding::Severity;
use domain::{Access, Focus, Health, View};
use serde_json::json;

use super::source::Source;
use super::{paint, report};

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

/// As Nagios names them. The position is the exit code.
#[derive(Clone, Copy)]
pub enum Status {
    Ok,
    Warning,
    Critical,
    Unknown,
}

impl Status {
    /// A critical finding is certain whatever else is hidden. Anything milder is not.
    fn of(view: &View) -> Self {
        let any = |severity| view.summary.findings[&severity] > 0;
        match () {
            () if any(Severity::Critical) => Self::Critical,
            () if view.stale || !view.facts.gaps.is_empty() => Self::Unknown,
            () if any(Severity::Warning) => Self::Warning,
            () => Self::Ok,
        }
    }

    pub fn word(self) -> String {
        match self {
            Self::Ok => paint::tinted(Health::Healthy, "OK"),
            Self::Warning => paint::tinted(Health::Degraded, "WARNING"),
            Self::Critical => paint::tinted(Health::Down, "CRITICAL"),
            Self::Unknown => paint::tinted(Health::Unknown, "UNKNOWN"),
        }
    }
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
                "observed_at": view.facts.observed_at,
            }));
        } else {
            paint::print(report::text(&view, status));
        }
        (status as u8).into()
    }

    async fn view(&self) -> anyhow::Result<View> {
        let snapshot = self.source.look_once(self.data_dir.as_deref()).await?;
        let captured_at = snapshot.facts.observed_at;
        let (report, _) =
            domain::derive(Arc::new(snapshot.facts), &snapshot.memory, captured_at, self.source.grace.grace);
        let focus = Focus {
            plugin: self.plugin.clone(),
            namespace: self.namespace.clone().filter(|name| name != "*"),
            node: self.node.clone(),
        };
        Ok(View::of(Arc::new(focus.narrow(report).map_err(anyhow::Error::msg)?), &Access::Everything))
    }
}
