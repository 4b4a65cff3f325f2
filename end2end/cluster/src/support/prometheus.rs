//! A real Prometheus, with the shipped rules and panels.

use std::fs;
use std::process::{Child, Command, Stdio};

use anyhow::{Result, ensure};
use lab::{Api, escape, free_port, pluck, wait_until};
use serde_json::{Value, json};

use super::env::TestEnv;

/// The program that the variable of that name in upper case points to, or else the one on the
/// `PATH`.
pub fn tool(name: &str) -> Command {
    Command::new(std::env::var(name.to_uppercase()).unwrap_or(name.into()))
}

/// The full path of a file in this repository.
pub fn shipped(path: &str) -> String {
    format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))
}

pub struct Prometheus {
    process: Child,
    api: Api,
}

impl Prometheus {
    pub fn scraping(env: &TestEnv, token: &str) -> Result<Self> {
        let config = env.lab.folder().join("prometheus.yml");
        let listen = format!("127.0.0.1:{}", free_port());
        let targets = json!([{"targets": [env.csiwatch.api.url.trim_start_matches("http://")]}]);
        let settings = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
            "rule_files": [shipped("deploy/prometheus/rules.yml")],
            "scrape_configs": [
                {
                    "job_name": "csiwatch",
                    "authorization": {"credentials": token},
                    "static_configs": targets,
                },
            ],
        });
        fs::write(&config, settings.to_string())?;
        let mut server = tool("prometheus");
        server
            .arg("--config.file")
            .arg(&config)
            .arg("--storage.tsdb.path")
            .arg(config.with_extension("data"));
        let process = server
            .args(["--web.listen-address", &listen])
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self {
            process,
            api: Api::new(format!("http://{listen}")),
        })
    }

    /// Waits until each chosen query of the Grafana dashboard has an answer.
    pub fn answer_panels(&self, env: &TestEnv, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        let dashboard: Value =
            serde_json::from_str(&fs::read_to_string(shipped("deploy/grafana.json"))?)?;
        let mut queries: Vec<_> = dashboard["panels"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| pluck(&it["targets"], "expr"))
            .collect();
        queries.retain(|query| is_chosen(query));
        ensure!(!queries.is_empty());
        let instance = env.csiwatch.api.url.trim_start_matches("http://");
        for query in queries {
            self.wait_for(&query.replace("$instance", instance))?;
        }
        Ok(())
    }

    /// Waits until the query has a result.
    pub fn wait_for(&self, query: &str) -> Result<()> {
        wait_until(query, || {
            Ok(self
                .api
                .get(&format!("/api/v1/query?query={}", escape(query)))?["data"]["result"][0]
                .is_object())
        })
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
