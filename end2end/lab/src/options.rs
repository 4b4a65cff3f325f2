//! What kind of cluster to start.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub version: String,
    pub acl: bool,
    /// The number of servers. They are called `server`, `server2` and so on, and the lab itself
    /// talks to the first.
    pub servers: usize,
    /// Names of real clients.
    pub clients: Vec<String>,
    /// Allows synthetic nodes beside the real clients. Nomad then marks no silent node as down.
    pub is_mixed: bool,
    /// Turns off the sweep by which Nomad frees every dead claim within ten minutes.
    pub keeps_dead_claims: bool,
    /// Merged over each server's configuration.
    pub server: Value,
    /// Merged over each client's configuration.
    pub client: Value,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            version: std::env::var("LAB_NOMAD").unwrap_or_else(|_| Self::NEWEST.into()),
            acl: false,
            servers: 1,
            clients: Vec::new(),
            is_mixed: false,
            keeps_dead_claims: false,
            server: Value::Null,
            client: Value::Null,
        }
    }
}

impl Options {
    pub const NEWEST: &str = "1.11.3";

    /// Whether Nomad marks a node as down when its heartbeats stop. Synthetic nodes send none.
    pub(crate) fn expects_heartbeats(&self) -> bool {
        !self.clients.is_empty() && !self.is_mixed
    }

    pub fn has_dynamic_host_volumes(&self) -> bool {
        self.minor_version() >= 10
    }

    pub fn minor_version(&self) -> u32 {
        self.version
            .split('.')
            .nth(1)
            .and_then(|minor| minor.parse().ok())
            .unwrap_or(0)
    }
}
