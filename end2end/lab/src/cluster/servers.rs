//! The servers, and their elections.

use anyhow::{Context, Result, ensure};

use super::Cluster;
use crate::agent::LOOPBACK;
use crate::api::text;
use crate::{Api, wait_for};

impl Cluster {
    pub fn server_names(&self) -> impl Iterator<Item = String> + use<> {
        (1..=self.servers.len()).map(|number| {
            if number == 1 {
                "server".into()
            } else {
                format!("server{number}")
            }
        })
    }

    pub fn server_urls(&self) -> Vec<String> {
        self.servers
            .iter()
            .map(|ports| format!("http://{LOOPBACK}:{}", ports.http))
            .collect()
    }

    /// Waits until every server answers.
    pub fn await_leader(&self) -> Result<()> {
        for (name, url) in self.server_names().zip(self.server_urls()) {
            wait_for("a leader", || {
                let status = Api::new(&url).fetch("/v1/nodes")?.status;
                ensure!([200, 403].contains(&status), "{}", self.log(&name));
                Ok(())
            })?;
        }
        Ok(())
    }

    pub fn leader(&self) -> Result<String> {
        wait_for("the leader's name", || {
            let address = self.nomad.get("/v1/status/leader")?;
            let mut servers = self.server_names().zip(&self.servers);
            let leader =
                servers.find(|(_, ports)| text(&address) == format!("{LOOPBACK}:{}", ports.rpc));
            leader.map(|(name, _)| name).context("there is none")
        })
    }

    /// `kill -9` of a server, which then starts again. Of the leader, that makes an election.
    pub fn restart_server(&self, name: &str) -> Result<()> {
        self.kill_agent(name)?;
        self.start_agent(name)?;
        self.await_leader()
    }
}
