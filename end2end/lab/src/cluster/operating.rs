//! What an operator does to a cluster and its nodes.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Cluster;
use crate::api::text;

impl Cluster {
    /// The `nomad` command, aimed at this cluster.
    pub fn command(&self) -> Command {
        let mut nomad = Command::new(&self.binary);
        nomad
            .env_clear()
            .env("NOMAD_ADDR", &self.nomad.url)
            .envs(self.token.iter().map(|token| ("NOMAD_TOKEN", token)));
        nomad
    }

    /// Runs `nomad operator debug` for three intervals, and returns its archive.
    pub fn capture(&self, namespace: &str) -> Result<PathBuf> {
        let folder = tempfile::tempdir_in(self.folder())?.keep();
        let mut debug = self.command();
        debug.args([
            "operator",
            "debug",
            "-duration=5s",
            "-interval=2s",
            "-pprof-duration=0s",
            "-node-id=",
        ]);
        // It would otherwise call the default addresses of Consul and Vault.
        debug.args([
            "-consul-http-addr",
            &self.nomad.url,
            "-vault-address",
            &self.nomad.url,
            "-namespace",
            namespace,
        ]);
        let output = debug.current_dir(&folder).output()?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(fs::read_dir(folder)?
            .next()
            .context("it wrote no archive")??
            .path())
    }

    pub fn node(&self, name: &str) -> Result<Value> {
        self.nomad
            .list("/v1/nodes")?
            .into_iter()
            .find(|node| node["Name"] == name)
            .with_context(|| format!("no node {name}"))
    }

    pub fn node_id(&self, name: &str) -> Result<String> {
        Ok(text(&self.node(name)?["ID"]).into())
    }

    /// Nomad's own drain. A negative deadline forces it.
    pub fn drain(&self, node: &str, spec: Value) -> Result<()> {
        self.nomad
            .put(
                &format!("/v1/node/{}/drain", self.node_id(node)?),
                json!({"DrainSpec": spec}),
            )
            .map(drop)
    }

    pub fn pause_scheduler(&self, paused: bool) -> Result<()> {
        self.nomad
            .put(
                "/v1/operator/scheduler/configuration",
                json!({"PauseEvalBroker": paused}),
            )
            .map(drop)
    }

    /// A new ACL token whose one policy has these rules.
    pub fn token_with(&self, rules: &str) -> Result<String> {
        let name = uuid::Uuid::new_v4().to_string();
        self.nomad.put(
            &format!("/v1/acl/policy/{name}"),
            json!({"Name": name, "Rules": rules}),
        )?;
        Ok(text(
            &self.nomad.put(
                "/v1/acl/token",
                json!({"Type": "client", "Policies": [name]}),
            )?["SecretID"],
        )
        .into())
    }
}
