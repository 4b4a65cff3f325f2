//! Judges one instance of a plugin by its node, its allocation and its fingerprint.

use jiff::Timestamp;
use serde::Serialize;
use strum::Display;
use utoipa::ToSchema;

use super::index::Index;
use crate::facts::{Allocation, ClientStatus, Fingerprint, Node, NodeStatus, Topology};
use crate::health::Health;
use crate::names::{Name, NodeFields, Ref, node_fields};

/// One allocation of a plugin in one role, or the place where one is missing.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Instance {
    #[serde(flatten, serialize_with = "node_fields")]
    #[schema(value_type = NodeFields)]
    pub(crate) node: Option<Ref>,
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
    /// It is new, nothing of it has failed, and the grace period has not passed.
    #[serde(skip)]
    pub(crate) is_coming_up: bool,
    /// `since` is the time at which an earlier attempt failed.
    #[serde(skip)]
    pub(crate) follows_failures: bool,
    /// It belongs to a system job.
    pub per_node: bool,
    /// The driver's, once it has registered.
    #[schema(value_type = Option<String>)]
    pub version: Option<Name>,
    pub job_version: Option<u64>,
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

    pub fn is_serving(&self) -> bool {
        self.state == InstanceState::Serving
    }

    pub(super) fn missing(node: &Node, job: Option<Ref>) -> Self {
        Self {
            node: Some(node.to_ref()),
            allocation: None,
            job,
            health: Health::Down,
            state: if node.status == NodeStatus::Down {
                InstanceState::NodeDown
            } else {
                InstanceState::Missing
            },
            since: None,
            message: None,
            expected: node.status != NodeStatus::Down,
            running: false,
            is_coming_up: false,
            follows_failures: false,
            per_node: true,
            version: None,
            job_version: None,
            max_volumes: None,
            topology: Topology::new(),
        }
    }

    /// `on_node` is the fingerprint that Nomad holds for the allocation's node, whichever
    /// allocation made it.
    pub(super) fn of(index: &Index, alloc: &Allocation, on_node: Option<&Fingerprint>) -> Self {
        use InstanceState::{Serving, Starting, Stopping, Unregistered};
        let node_status = index
            .node(&alloc.node)
            .map_or(NodeStatus::Down, |node| node.status);
        let own = on_node.filter(|fingerprint| fingerprint.allocation == alloc.id);
        let state = state_of(index, alloc, node_status, own);
        let failing_since = failing_since(index, alloc, state);
        let since = match (state_since(index, alloc, state, own), failing_since) {
            (Some(since), Some(failing_since)) => Some(since.min(failing_since)),
            (since, failing_since) => since.or(failing_since),
        };
        let began =
            submitted_at(index, alloc).map_or(alloc.created_at, |at| at.max(alloc.created_at));
        let is_coming_up = matches!(state, Starting | Unregistered)
            && failing_since.is_none()
            && !index.clock.has_passed(began, index.clock.grace);
        Self {
            node: Some(alloc.node_ref()),
            allocation: Some(alloc.to_ref()),
            job: Some(Ref::job(&alloc.job)),
            health: match state {
                Serving => Health::Healthy,
                Starting | Stopping => Health::Degraded,
                _ if is_coming_up => Health::Degraded,
                _ => Health::Down,
            },
            expected: index.should_be_running(alloc)
                && matches!(node_status, NodeStatus::Ready | NodeStatus::Disconnected),
            running: matches!(alloc.client, ClientStatus::Running | ClientStatus::Unknown),
            per_node: alloc.job_kind.runs_per_node(),
            version: own
                .map(|own| own.driver.version.clone())
                .filter(|it| !it.is_empty()),
            job_version: Some(alloc.job_version),
            max_volumes: own.and_then(|own| own.max_volumes),
            topology: own.map(|own| own.topology.clone()).unwrap_or_default(),
            follows_failures: failing_since.is_some_and(|at| at < alloc.created_at),
            message: message(index, alloc, state, own),
            since,
            state,
            is_coming_up,
        }
    }
}

fn state_of(
    index: &Index,
    alloc: &Allocation,
    node: NodeStatus,
    own: Option<&Fingerprint>,
) -> InstanceState {
    use InstanceState::*;
    match (alloc.client, index.stop(alloc)) {
        _ if node == NodeStatus::Down => NodeDown,
        (ClientStatus::Lost, _) => NodeDown,
        (ClientStatus::Failed, _) => Failed,
        (ClientStatus::Complete, _) => Exited,
        (ClientStatus::Unknown, _) => Unreachable,
        _ if node != NodeStatus::Ready => Unreachable,
        (_, Some(stop)) if stop.stuck => Stuck,
        (_, Some(_)) => Stopping,
        (ClientStatus::Pending, None) => Starting,
        (ClientStatus::Running, None) => match own {
            Some(fingerprint) if fingerprint.healthy => Serving,
            Some(_) => Unhealthy,
            None => Unregistered,
        },
    }
}

/// Nomad's time for the start of the state.
fn state_since(
    index: &Index,
    alloc: &Allocation,
    state: InstanceState,
    own: Option<&Fingerprint>,
) -> Option<Timestamp> {
    use InstanceState::*;
    let changed_at = Some(index.changed_at(alloc));
    match state {
        Serving => alloc.last_event("Started").map(|event| event.at),
        Unhealthy => changed_at.max(own.and_then(|own| own.updated_at)),
        Unreachable | NodeDown => {
            changed_at.max(index.node(&alloc.node).and_then(|node| node.status_since))
        }
        // Before Nomad 1.11, submitting a job drops the fingerprints of its running allocations.
        Unregistered => changed_at.max(submitted_at(index, alloc)),
        _ => changed_at,
    }
}

fn submitted_at(index: &Index, alloc: &Allocation) -> Option<Timestamp> {
    index.job_of(alloc)?.submitted_at
}

/// When the instance began to fail, counting the attempts before it.
fn failing_since(index: &Index, alloc: &Allocation, state: InstanceState) -> Option<Timestamp> {
    use InstanceState::{Failed, Starting, Unhealthy, Unregistered};
    if !matches!(state, Starting | Unregistered | Unhealthy | Failed) {
        return None;
    }
    let since = index.failing_since(alloc)?;
    // Within one run of the task, the fingerprint dates a failing probe. Task events come from
    // another poll, which can miss a recovery.
    let is_within_this_run = alloc
        .last_event("Started")
        .is_some_and(|start| since > alloc.bounded(start.at));
    if state == Unhealthy && is_within_this_run {
        None
    } else {
        Some(since)
    }
}

/// What the fingerprint or the task says is wrong.
fn message(
    index: &Index,
    alloc: &Allocation,
    state: InstanceState,
    own: Option<&Fingerprint>,
) -> Option<String> {
    use InstanceState::{NodeDown, Serving, Starting, Unhealthy, Unreachable};
    match state {
        Serving | Unreachable | NodeDown => return None,
        Unhealthy => return own.map(|own| own.description.clone()),
        _ => {}
    }
    if let Some(event) = alloc.trouble() {
        return Some(event.message.clone());
    }
    // In a crash loop the newest allocation has not failed yet, and the one before it says why it
    // will.
    let earlier = index.attempts(alloc).nth(1)?;
    if state != Starting || earlier.client != ClientStatus::Failed {
        return None;
    }
    Some(format!(
        "The attempt before it: {}",
        earlier.trouble()?.message
    ))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn restart<'a>(scene: &'a mut Scene, seconds_ago: &[i64]) -> &'a mut Scene {
        scene.fingerprint(Role::Node, "n1").allocation = "old".into();
        seconds_ago.iter().fold(scene, |s, at| {
            s.event("a1", "Terminated", *at)
                .event("a1", "Started", *at)
                .set("a1", Run, Running, *at)
        })
    }

    #[test]
    fn its_state_comes_from_its_node_its_allocation_and_its_probe() {
        let outline = |s: &Scene| {
            let report = s.report();
            let there = node("n1");
            let age =
                |it: &super::Instance| it.since.map_or(0, |at| ago(0).duration_since(at).as_secs());
            joined(
                report
                    .plugins
                    .iter()
                    .flat_map(|it| it.nodes.on(&there))
                    .map(|it| format!("{} {:?} {} {}", it.health, it.state, it.expected, age(it))),
            )
        };
        cases!(s = Scene::usual().event("a1", "Started", 500), outline(&s);
            "serving": () => "healthy Serving true 500",
            "a failing probe": s.fail_probe(Role::Node, "n1", 7) => "down Unhealthy true 7",
            "it fails again": s.event("a1", "Plugin became unhealthy", 300).event("a1", "Plugin became healthy", 200).event("a1", "Plugin became unhealthy", 9).set("a1", Run, Running, 9).fail_probe(Role::Node, "n1", 7)
                => "down Unhealthy true 7",
            "no event tells of its recovery": s.event("a1", "Plugin became unhealthy", 300).set("a1", Run, Running, 300).fail_probe(Role::Node, "n1", 7) => "down Unhealthy true 7",
            "it recovered, and then crashed": s.event("a1", "Plugin became unhealthy", 300).event("a1", "Plugin became healthy", 200).event("a1", "Terminated", 9).fail("a1", 9)
                => "down Failed true 9",
            "unregistered": s.submit("nodes", 7).fingerprint(Role::Node, "n1").allocation = "old".into()
                => "degraded Unregistered true 7",
            "for too long": s.submit("nodes", 60).fingerprint(Role::Node, "n1").allocation = "old".into() => "down Unregistered true 60",
            "it keeps restarting": restart(&mut s, &[200, 81, 7]) => "down Unregistered true 200",
            "a fast loop fills its events": restart(s.with(|s| s.alloc("a1").events.clear()), &[20, 7]) => "down Unregistered true 60",
            "or not yet": restart(s.with(|s| s.alloc("a1").events.clear()).event("a1", "Received", 21), &[20, 7]) => "down Unregistered true 20",
            "it never came up": restart(restart(&mut s, &[300]).event("a1", "Plugin became unhealthy", 8), &[7]).alloc("a1").events.remove(0) => "down Unregistered true 300",
            "it had come up": restart(restart(&mut s, &[300]).event("a1", "Plugin became healthy", 299).event("a1", "Plugin became unhealthy", 8), &[7]) => "down Unregistered true 8",
            "it had recovered": restart(&mut s, &[201, 81, 7]) => "down Unregistered true 81",
            "it recovered long ago": restart(&mut s, &[120]).submit("nodes", 7) => "degraded Unregistered true 7",
            "its attempts fail": s.event("a1", "Terminated", 99).fail("a1", 99).replace("a1", "n1").set("a3", Run, Pending, 5).event("a3", "Received", 5)
                => "degraded Starting true 99",
            "the one before was stopped": s.event("a1", "Terminated", 99).end("a1", 99).replace("a1", "n1").set("a3", Run, Pending, 5).event("a3", "Received", 5)
                => "degraded Starting true 5",
            "starting": s.set("a1", Run, Pending, 7) => "degraded Starting true 500",
            "stopping": s.signal("a1", 7) => "degraded Stopping true 7",
            "stopping for good": s.keep_off("nodes", "n1").signal("a1", 7) => "degraded Stopping false 7",
            "stuck": s.signal("a1", 99) => "down Stuck true 99",
            "exited": s.set("a1", Run, Complete, 7) => "down Exited true 500",
            "disconnected": s.status("n1", NodeStatus::Disconnected, 7) => "down Unreachable true 7",
            "silent": s.set("a1", Run, ClientStatus::Unknown, 7) => "down Unreachable true 500",
            "lost": s.crash("n1", 7) => "down NodeDown false 7",
            "lost after a drain": s.crash("n1", 7).drained("n1", 99) => "",
            "collected": s.seen(9).collect("a1") => "down Missing true 0",
            "collected, and its node is down": s.seen(9).collect("a1").node_down("n1", 7) => "down NodeDown false 0",
            "collected, and the job is another": s.seen(9).keep_off("nodes", "n1").collect("a1").job("nodes").create_index = 9 => "",
            "two": s.and_place("nodes", "n1") => "healthy Serving true 0, stopped Standby true 500",
        );
    }
}
