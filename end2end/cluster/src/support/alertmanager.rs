//! A real Alertmanager, with the shipped example route.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use anyhow::{Result, ensure};
use lab::{Api, Receiver, free_port, wait_for};
use serde_json::Value;

use super::prometheus::{shipped, tool};

pub struct Alertmanager {
    pub api: Api,
    /// It gets the notifications of every team.
    pager: Receiver,
    config: PathBuf,
    process: Option<Child>,
}

impl Alertmanager {
    pub fn start(folder: &Path) -> Result<Self> {
        let pager = Receiver::start()?;
        let route = fs::read_to_string(shipped("deploy/prometheus/alertmanager.yml"))?
            .replace("https://pager.example", &pager.url)
            .replace("group_wait: 30s", "group_wait: 1s")
            .replace("group_interval: 5m", "group_interval: 1s");
        ensure!(
            route.matches("://").count() == route.matches(&pager.url).count(),
            "the route has a receiver that is not the test's own"
        );
        let config = folder.join("alertmanager.yml");
        fs::write(&config, route)?;
        let mut alertmanager = Self {
            api: Api::new(format!("http://127.0.0.1:{}", free_port())),
            pager,
            config,
            process: None,
        };
        alertmanager.restart()?;
        Ok(alertmanager)
    }

    /// Alertmanager forgets its alerts when it is restarted.
    pub fn restart(&mut self) -> Result<()> {
        self.stop();
        let mut server = tool("alertmanager");
        server.arg("--config.file").arg(&self.config);
        server
            .arg("--storage.path")
            .arg(self.config.with_extension("data"));
        server.args([
            "--web.listen-address",
            self.api.url.trim_start_matches("http://"),
        ]);
        // An empty address turns off the gossip between Alertmanagers, which listens on every interface.
        server.arg("--cluster.listen-address=");
        self.process = Some(server.stderr(Stdio::null()).spawn()?);
        wait_for("Alertmanager to listen", || self.firing())?;
        Ok(())
    }

    fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }

    pub fn firing(&self) -> Result<Vec<Value>> {
        self.api.list("/api/v2/alerts")
    }

    /// The notifications to that receiver of the route that have that status.
    pub fn pages(&self, receiver: &str, status: &str) -> Vec<Value> {
        let mut pages = self.pager.accepted();
        pages.retain(|it| it["receiver"] == receiver && it["status"] == status);
        pages
    }

    /// Waits for such a notification, and returns its alerts.
    pub fn await_page(&self, receiver: &str, status: &str) -> Result<Value> {
        wait_for(&format!("a {status} page for {receiver}"), || {
            let mut pages = self.pages(receiver, status);
            ensure!(!pages.is_empty(), "{:?}", self.firing());
            Ok(pages.remove(0)["alerts"].take())
        })
    }
}

impl Drop for Alertmanager {
    fn drop(&mut self) {
        self.stop();
    }
}
