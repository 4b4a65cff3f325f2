//! Nomad's JSON for a node.

use std::collections::BTreeMap;

use domain::facts::{self, NodeEventKind, NodeStatus};
use domain::{Name, NodeId, PluginId, redact};
use jiff::Timestamp;
use serde::Deserialize;

use super::fields::{or_default, time};
use super::host_volume::OfferedVolume;
use super::plugin::Fingerprint;

/// Nomad keeps only this many events of a node.
const EVENTS_KEPT: usize = 10;
/// The events with which a node starts to take work.
const JOIN_MESSAGES: [&str; 5] = [
    "Node registered",
    "Node re-registered",
    "Node reregistered by heartbeat",
    "Node marked as eligible for scheduling",
    "Node drain disabled",
];
/// The first of these that a node has is its zone.
const ZONE_VARIABLES: [&str; 5] = [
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
    host_volumes: BTreeMap<Name, OfferedVolume>,
    #[serde(rename = "CSINodePlugins")]
    plugins: BTreeMap<PluginId, Fingerprint>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DrainStrategy {
    /// In nanoseconds. It is negative for `nomad node drain -force`.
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
        let drain_started_at = time(&self.last_drain.started_at);
        let zone = ZONE_VARIABLES.iter().find_map(|name| self.variable(name));
        facts::Node {
            id: self.id.clone(),
            name: self.name.clone(),
            address: self.host().map(String::from),
            version: self
                .attributes
                .get("nomad.version")
                .map_or(self.version.clone(), Name::new),
            datacenter: self.datacenter.clone(),
            pool: self.node_pool.clone(),
            class: Name::new(&self.node_class),
            zone: zone.unwrap_or_default().into(),
            status: self.status,
            status_since: self.status_since(),
            eligible: self.scheduling_eligibility == "eligible",
            drain: self.drain(drain_started_at),
            drained_at: if self.last_drain.status == "complete" {
                drain_started_at
            } else {
                None
            },
            joined_at: self.joined_at(),
            events: self.events.iter().filter_map(NodeEvent::to_fact).collect(),
            fingerprints: self
                .plugins
                .iter()
                .map(|(plugin, it)| (plugin.clone(), it.to_fact().into()))
                .collect(),
            events_since: self.events_since(),
            host_volumes: self
                .host_volumes
                .iter()
                .map(|(name, it)| it.to_fact(name))
                .collect(),
        }
    }

    /// The node's address without a port, from the detail or else from the list entry.
    /// Drops the host volumes, which the fact has. A node can have hundreds.
    pub fn shrink(&mut self) {
        self.host_volumes.clear();
    }

    fn host(&self) -> Option<&str> {
        let host = match self.http_address.rsplit_once(':') {
            Some((host, _port)) => host,
            None => self.address.as_deref()?,
        };
        let host = host.trim_matches(['[', ']']);
        if host.is_empty() { None } else { Some(host) }
    }

    /// When the node took its status. `None` for a ready node, because Nomad resets that time
    /// whenever the node registers again.
    fn status_since(&self) -> Option<Timestamp> {
        if self.status == NodeStatus::Ready || self.status_updated_at <= 0 {
            return None;
        }
        Timestamp::from_second(self.status_updated_at).ok()
    }

    fn drain(&self, started_at: Option<Timestamp>) -> Option<facts::Drain> {
        let strategy = self.drain_strategy.as_ref();
        if !self.drain && strategy.is_none() {
            return None;
        }
        Some(facts::Drain {
            started_at,
            forced: strategy.is_some_and(|it| it.deadline < 0),
            spares_system_jobs: strategy.is_some_and(|it| it.ignore_system_jobs),
        })
    }

    /// When the node last began to take work, as far as its events tell.
    fn joined_at(&self) -> Option<Timestamp> {
        self.events
            .iter()
            .filter(|it| JOIN_MESSAGES.contains(&&*it.message))
            .filter_map(|it| time(&it.timestamp))
            .max()
    }

    /// The time of the oldest event, if Nomad may have dropped older ones.
    fn events_since(&self) -> Option<Timestamp> {
        if self.events.len() < EVENTS_KEPT {
            return None;
        }
        self.events
            .iter()
            .filter_map(|it| time(&it.timestamp))
            .min()
    }

    /// The value that a constraint such as `${attr.cpu.arch}` sees on this node. `${driver.NAME}`
    /// stands for a check that Nomad makes without a written constraint.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let name = name.strip_prefix("${")?.strip_suffix('}')?;
        match name.split_once('.')? {
            ("attr", key) => self.attributes.get(key).map(String::as_str),
            ("meta", key) => self.meta.get(key).map(String::as_str),
            ("driver", name) if self.drivers.get(name).is_some_and(|it| it.detected) => Some("1"),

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
    /// `None` for an event that is about neither a mount nor a drain.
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
        let error = match detail("success") {
            Some("false") => Some(redact::text(detail("error").unwrap_or("no reason given"))),
            _ => None,
        };
        Some(facts::NodeEvent {
            at: time(&self.timestamp)?,
            kind,
            volume: detail("volume_id").map(String::from),
            error,
        })
    }
}
