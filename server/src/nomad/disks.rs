//! The calls that reach beyond Nomad's servers: to a client, and through a controller to its
//! provider.

use domain::facts::{ProviderWord, VolumeSnapshot};
use domain::survey::DiskStatistics;
use domain::{NodeId, PluginId, escape};

use super::client::Client;
use super::error::Error;
use super::wire::{ClientStatistics, ExternalVolumes, Snapshots};

const MAX_PAGES: usize = 200;
const SNAPSHOTS_PER_PAGE: usize = 500;

pub async fn disk_statistics(nomad: &Client, node: &NodeId) -> Result<Vec<DiskStatistics>, Error> {
    let path = format!("/v1/client/stats?node_id={}", escape(node.as_str()));
    nomad
        .relayed("statistics", &path)
        .await
        .map(ClientStatistics::disks)
}

/// All pages of the list of disks that a plugin's provider has. A part of the list is never
/// returned, because a missing disk would look deleted.
pub async fn provider_list(
    nomad: &Client,
    plugin: &PluginId,
    namespace: &str,
) -> Result<Vec<ProviderWord>, Error> {
    let list = format!(
        "/v1/volumes/external?plugin_id={}&namespace={}",
        escape(plugin.as_str()),
        escape(namespace)
    );
    let (mut words, mut next_token) = (Vec::new(), String::new());
    for _ in 0..MAX_PAGES {
        let page: ExternalVolumes = nomad
            .relayed(
                "provider",
                &format!("{list}&next_token={}", escape(&next_token)),
            )
            .await?;
        words.extend(page.words());
        if page.next_token.is_empty() {
            return Ok(words);
        }
        next_token = page.next_token;
    }
    Err(Error::Garbled("its pages do not end".into()))
}

/// All pages of the list of a provider's volume snapshots, each with the external ID of its source.
/// A part of the list is never returned.
pub async fn snapshot_list(
    nomad: &Client,
    plugin: &PluginId,
    namespace: &str,
) -> Result<Vec<(String, VolumeSnapshot)>, Error> {
    let list = format!(
        "/v1/volumes/snapshot?plugin_id={}&namespace={}",
        escape(plugin.as_str()),
        escape(namespace)
    );
    let (mut all, mut next_token) = (Vec::new(), String::new());
    let mut per_page = SNAPSHOTS_PER_PAGE;
    for _ in 0..MAX_PAGES {
        let path = format!(
            "{list}&per_page={per_page}&next_token={}",
            escape(&next_token)
        );
        let page: Snapshots = nomad.relayed("provider", &path).await?;
        let snapshots = page.with_sources();
        // Nomad silently cuts off the list of a provider that ignores the size of a page.
        if per_page > 0 && snapshots.len() == per_page && page.next_token.is_empty() {
            per_page = 0;
            continue;
        }
        // A snapshot without an ID cannot be restored, so it must not count as a backup.
        all.extend(snapshots.into_iter().filter(|(_, it)| !it.id.is_empty()));
        if page.next_token.is_empty() {
            return Ok(all);
        }
        next_token = page.next_token;
    }
    Err(Error::Garbled("its pages do not end".into()))
}
