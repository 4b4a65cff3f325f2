//! Nomad's JSON for its servers, its namespaces and its event stream.

use std::collections::BTreeMap;

use domain::Name;
use domain::facts::Cluster;
use serde::Deserialize;

use super::fields::or_default;

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Members {
    server_region: String,
    members: Vec<Member>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Member {
    status: String,
    tags: BTreeMap<String, String>,
}

impl Members {
    /// That tag of each server in the region, or in the agent's own region.
    fn tags<'a>(
        &'a self,
        region: Option<&'a str>,
        name: &'a str,
    ) -> impl Iterator<Item = &'a String> {
        let region = region.unwrap_or(&self.server_region);
        let servers = self.members.iter().filter(move |it| {
            it.status != "left" && it.tags.get("region").is_some_and(|own| own == region)
        });
        servers.filter_map(move |server| server.tags.get(name))
    }

    pub fn server_ids(&self, region: Option<&str>) -> Vec<String> {
        self.tags(region, "id").cloned().collect()
    }

    pub fn to_fact(&self, region: Option<&str>) -> Cluster {
        let mut versions: Vec<_> = self.tags(region, "build").cloned().collect();
        versions.sort_by_cached_key(|build| (Cluster::parse_version(build), build.clone()));
        versions.dedup();
        let mut versions = versions.into_iter();
        Cluster {
            region: Some(region.unwrap_or(&self.server_region).to_owned())
                .filter(|name| !name.is_empty()),
            version: versions.next(),
            newer_versions: versions.collect(),
            federated: self.members.iter().any(|it| {
                it.tags
                    .get("region")
                    .is_some_and(|own| *own != self.server_region)
            }),
        }
    }
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Namespace {
    pub name: Name,
    capabilities: Capabilities,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Capabilities {
    enabled_task_drivers: Vec<String>,
    disabled_task_drivers: Vec<String>,
}

impl Namespace {
    /// The namespace's name and one task driver that it allows, if it allows only certain ones.
    pub fn allowed_driver(self) -> Option<(Name, String)> {
        let disabled = self.capabilities.disabled_task_drivers;
        let mut enabled = self.capabilities.enabled_task_drivers.into_iter();
        let driver = enabled.find(|driver| !disabled.contains(driver))?;
        Some((self.name, driver))
    }
}

/// One line of the event stream. A heartbeat has no events.
#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Events {
    pub index: u64,
    pub events: Vec<Event>,
}

/// An event is read only for what it says has changed. Its payload, which holds task arguments, is
/// never parsed.
#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Event {
    pub topic: String,
    #[serde(rename = "Type")]
    pub kind: String,
    pub key: Name,
    pub namespace: Name,
    /// For an allocation or an evaluation, the first is its job's ID.
    pub filter_keys: Vec<Name>,
}
