use std::collections::BTreeMap;

use domain::facts::{self, NodeEventKind, NodeStatus};
use domain::{Name, NodeId, PluginId, redact};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::fields::{or_default, time};
use super::plugin::Fingerprint;

const EVENTS_KEPT: usize = 10;
const JOININGS: [&str; 5] = [
    "Node registered",
    "Node re-registered",
    "Node reregistered by heartbeat",
    "Node marked as eligible for scheduling",
    "Node drain disabled",
];
const ZONES: [&str; 5] = [
    "${attr.platform.aws.placement.availability-zone}",
    "${attr.platform.gce.zone}",
    "${attr.platform.azure.zone}",
    "${attr.platform.digitalocean.region}",
    "${meta.zone}",
];

/// A list entry, or the detail, which adds events, attributes and the drain's strategy.
#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Node {
    #[serde_with(skip_apply)]
    #[serde(rename = "ID")]
    pub id: NodeId,
    pub modify_index: u64,
    name: Name,
    /// Only in a list entry.
    address: Option<String>,
    /// Only in a detail, and with its port.
    #[serde(rename = "HTTPAddr")]
    http_address: String,
    /// Only in a list entry.
    version: Name,
    datacenter: String,
    node_pool: String,
    node_class: String,
    status: NodeStatus,
    status_updated_at: i64,
    scheduling_eligibility: String,
    drain: bool,
    drain_strategy: Option<DrainStrategy>,
    last_drain: LastDrain,
    events: Vec<NodeEvent>,
    attributes: BTreeMap<String, String>,
    meta: BTreeMap<String, String>,
    drivers: BTreeMap<String, Driver>,
    host_volumes: BTreeMap<String, IgnoredAny>,
    #[serde(rename = "CSINodePlugins")]
    plugins: BTreeMap<PluginId, Fingerprint>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DrainStrategy {
    deadline: i64,
    ignore_system_jobs: bool,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct LastDrain {
    started_at: String,
    status: String,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NodeEvent {
    message: String,
    timestamp: String,
    details: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Driver {
    #[serde(rename = "Detected", default)]
    detected: bool,
}

impl Node {
    pub fn to_fact(&self) -> facts::Node {
        let started_at = time(&self.last_drain.started_at);
        let strategy = self.drain_strategy.as_ref();
        let host = self
            .http_address
            .rsplit_once(':')
            .map(|(host, _)| host)
            .or(self.address.as_deref());
        facts::Node {
            id: self.id.clone(),
            name: self.name.clone(),
            address: host
                .map(|host| host.trim_matches(['[', ']']).to_owned())
                .filter(|host| !host.is_empty()),
            version: self
                .attributes
                .get("nomad.version")
                .map_or(self.version.clone(), Name::new),
            datacenter: self.datacenter.clone(),
            pool: self.node_pool.clone(),
            class: Name::new(&self.node_class),
            zone: ZONES
                .iter()
                .find_map(|name| self.variable(name))
                .unwrap_or_default()
                .into(),
            status: self.status,
            // For a ready node it says nothing, and it moves whenever the node registers again.
            status_since: Timestamp::from_second(self.status_updated_at)
                .ok()
                .filter(|_| self.status_updated_at > 0 && self.status != NodeStatus::Ready),
            eligible: self.scheduling_eligibility == "eligible",
            drain: (self.drain || strategy.is_some()).then(|| facts::Drain {
                started_at,
                forced: strategy.is_some_and(|it| it.deadline < 0),
                spares_system_jobs: strategy.is_some_and(|it| it.ignore_system_jobs),
            }),
            drained_at: started_at.filter(|_| self.last_drain.status == "complete"),
            joined_at: self
                .events
                .iter()
                .filter(|it| JOININGS.contains(&&*it.message))
                .filter_map(|it| time(&it.timestamp))
                .max(),
            events: self.events.iter().filter_map(NodeEvent::to_fact).collect(),
            fingerprints: self
                .plugins
                .iter()
                .map(|(plugin, it)| (plugin.clone(), it.to_fact().into()))
                .collect(),
            events_since: self
                .events
                .iter()
                .filter_map(|it| time(&it.timestamp))
                .min()
                .filter(|_| self.events.len() >= EVENTS_KEPT),
        }
    }

    /// The value that a constraint such as `${attr.cpu.arch}` sees on this node.
    pub fn variable(&self, name: &str) -> Option<&str> {
        match name
            .strip_prefix("${")?
            .strip_suffix('}')?
            .split_once('.')?
        {
            ("attr", key) => self.attributes.get(key).map(String::as_str),
            ("meta", key) => self.meta.get(key).map(String::as_str),
            ("driver", name) => self.drivers.get(name).filter(|it| it.detected).map(|_| "1"),
            ("host_volume", name) => self.host_volumes.get(name).map(|_| "1"),
            ("node", "unique.id") => Some(self.id.as_str()),
            ("node", "unique.name") => Some(&self.name),
            ("node", "datacenter") => Some(&self.datacenter),
            ("node", "class") => Some(&self.node_class),
            ("node", "pool") => Some(&self.node_pool),
            _ => None,
        }
    }
}

impl NodeEvent {
    fn to_fact(&self) -> Option<facts::NodeEvent> {
        let detail = |name| self.details.get(name).map(String::as_str);
        let kind = match &*self.message {
            "Mount volume" => NodeEventKind::Mount,
            "Unmount volume" => NodeEventKind::Unmount,
            "Node drain strategy set" => NodeEventKind::DrainStarted,
            "Node drain disabled" => NodeEventKind::DrainCancelled,
            "Node drain complete" if detail("deadline_reached") == Some("true") => {
                NodeEventKind::DrainForced
            }
            "Node drain complete" => NodeEventKind::DrainCompleted,
            _ => return None,
        };
        let error = (detail("success") == Some("false"))
            .then(|| redact::text(detail("error").unwrap_or("no reason given")));
        Some(facts::NodeEvent {
            at: time(&self.timestamp)?,
            kind,
            volume: detail("volume_id").map(String::from),
            error,
        })
    }
}
