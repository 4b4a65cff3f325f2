//! The two calls that reach beyond Nomad's servers: to a client, and through a controller to its provider.

use domain::facts::ProviderWord;
use domain::survey::DiskStatistics;
use domain::{NodeId, PluginId, escape};

use super::client::Client;
use super::error::Error;
use super::wire::{ClientStatistics, ExternalVolumes};

const MOST_PAGES: usize = 200;

impl Client {
    pub async fn disk_statistics(&self, node: &NodeId) -> Result<Vec<DiskStatistics>, Error> {
        let path = format!("/v1/client/stats?node_id={}", escape(node.as_str()));
        self.relayed("statistics", &path)
            .await
            .map(ClientStatistics::disks)
    }

    /// All of its pages, or else an error.
    pub async fn provider_list(
        &self,
        plugin: &PluginId,
        namespace: &str,
    ) -> Result<Vec<ProviderWord>, Error> {
        let list = format!(
            "/v1/volumes/external?plugin_id={}&namespace={}",
            escape(plugin.as_str()),
            escape(namespace)
        );
        let (mut words, mut token) = (Vec::new(), String::new());
        for _ in 0..MOST_PAGES {
            let page: ExternalVolumes = self
                .relayed("provider", &format!("{list}&next_token={}", escape(&token)))
                .await?;
            words.extend(page.words());
            if page.next_token.is_empty() {
                return Ok(words);
            }
            token = page.next_token;
        }
        Err(Error::Garbled("its pages do not end".into()))
    }
}
