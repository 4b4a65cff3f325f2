use jiff::Timestamp;
use serde::Serialize;
use strum::Display;
use utoipa::ToSchema;

use super::Index;
use crate::facts::{Allocation, ClientStatus, Fingerprint, Node, NodeStatus, Topology};
use crate::names::{NodeFields, node_fields};
use crate::{Health, Ref};

/// One allocation of a plugin in one role, or the place where one is missing.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Instance {
    #[serde(flatten, serialize_with = "node_fields")]
    #[schema(value_type = NodeFields)]
    node: Option<Ref>,
    pub allocation: Option<Ref>,
    pub job: Option<Ref>,
    pub health: Health,
    pub state: InstanceState,
    /// Nomad's time for the start of this state, where it has one.
    pub since: Option<Timestamp>,
    /// The probe's or the task's own words on what is wrong.
    pub message: Option<String>,
    /// Whether it is part of Expected.
    pub expected: bool,
    /// Its process may be alive, healthy or not.
    pub running: bool,
    /// It belongs to a system job.
    pub per_node: bool,
    pub max_volumes: Option<usize>,
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub topology: Topology,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InstanceState {
    #[strum(to_string = "serving")]
    Serving,
    /// Nomad keeps one fingerprint for a node, and it is another allocation's.
    #[strum(to_string = "running beside the one that serves")]
    Standby,
    #[strum(to_string = "starting")]
    Starting,
    #[strum(to_string = "running, but not registered")]
    Unregistered,
    #[strum(to_string = "failing its probe")]
    Unhealthy,
    #[strum(to_string = "stopping")]
    Stopping,
    #[strum(to_string = "stuck stopping")]
    Stuck,
    #[strum(to_string = "failed")]
    Failed,
    #[strum(to_string = "exited")]
    Exited,
    /// Collected by Nomad, or never placed on a node that has a claim.
    #[strum(to_string = "missing")]
    Missing,
    #[strum(to_string = "unreachable")]
    Unreachable,
    #[strum(to_string = "on a node that is down")]
    NodeDown,
}

impl Instance {
    pub fn node(&self) -> &Ref {
        self.node.as_ref().expect("both constructors set it")
    }

    pub(crate) fn rename_node(&mut self, node: Ref) {
        self.node = Some(node);
    }

    pub fn is_serving(&self) -> bool {
        self.state == InstanceState::Serving
    }

    pub(super) fn missing(node: &Node, job: Option<Ref>) -> Self {
        Self {
            node: Some(node.to_ref()),
            allocation: None,
            job,
            health: Health::Down,
            state: if node.status == NodeStatus::Down { InstanceState::NodeDown } else { InstanceState::Missing },
            since: None,
            message: None,
            expected: node.status != NodeStatus::Down,
            running: false,
            per_node: true,
            max_volumes: None,
            topology: Topology::new(),
        }
    }

    /// `on_node` is the fingerprint that Nomad holds for the allocation's node, whoever made it.
    pub(super) fn of(index: &Index, alloc: &Allocation, on_node: Option<&Fingerprint>) -> Self {
        use InstanceState::*;
        let node = index.node(&alloc.node);
        let status = node.map_or(NodeStatus::Down, |node| node.status);
        let own = on_node.filter(|fingerprint| fingerprint.allocation == alloc.id);
        let state = match (status, alloc.client, index.stop(alloc)) {
            (NodeStatus::Down, ..) | (_, ClientStatus::Lost, _) => NodeDown,
            (_, ClientStatus::Failed, _) => Failed,
            (_, ClientStatus::Complete, _) => Exited,
            (status, client, _) if status != NodeStatus::Ready || client == ClientStatus::Unknown => Unreachable,
            (.., Some(stop)) if stop.stuck => Stuck,
            (.., Some(_)) => Stopping,
            (_, ClientStatus::Pending, _) => Starting,
            _ => own.map_or(Unregistered, |own| if own.healthy { Serving } else { Unhealthy }),
        };
        let changed_at = Some(index.changed_at(alloc));
        // In a crash loop the newest allocation has not failed yet, and the one before it says why it will.
        let crashed =
            index.attempts(alloc).nth(1).filter(|earlier| state == Starting && earlier.client == ClientStatus::Failed);
        let earlier_trouble = || Some(format!("The attempt before it: {}", crashed?.trouble()?.message));
        let trouble = || alloc.trouble().map(|event| event.message.clone()).or_else(earlier_trouble);
        let (since, message) = match state {
            Unhealthy => (changed_at.max(own.and_then(|own| own.updated_at)), own.map(|own| own.description.clone())),
            Unreachable | NodeDown => (changed_at.max(node.and_then(|node| node.status_since)), None),
            // Before 1.11, submitting a job drops the fingerprints of its running allocations.
            Unregistered => (changed_at.max(index.job_of(alloc).and_then(|job| job.submitted_at)), trouble()),
            Serving => (alloc.last_event("Started").map(|event| event.at), None),
            _ => (changed_at, trouble()),
        };
        Self {
            node: Some(alloc.node_ref()),
            allocation: Some(alloc.to_ref()),
            job: Some(Ref::job(&alloc.job)),
            health: match state {
                Serving => Health::Healthy,
                Starting | Stopping => Health::Degraded,
                _ => Health::Down,
            },
            expected: index.is_owed(alloc) && matches!(status, NodeStatus::Ready | NodeStatus::Disconnected),
            running: matches!(alloc.client, ClientStatus::Running | ClientStatus::Unknown),
            per_node: alloc.job_kind.runs_per_node(),
            max_volumes: own.and_then(|own| own.max_volumes),
            topology: own.map(|own| own.topology.clone()).unwrap_or_default(),
            state,
            since,
            message,
        }
    }
}
