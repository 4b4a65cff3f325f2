//! Keeps apart the hosts that report as one node, as machines do that were cloned with Nomad's
//! `client-id`. One of them represents the node, and holds the others as its twins.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::facts::Host;
use crate::names::NodeId;

const MAX_CLONES: usize = 8;

/// Stores a report under its node, in place of the last report from the same host.
pub(super) fn insert(hosts: &mut BTreeMap<NodeId, Host>, new: Host) {
    let node = new.report.node.clone();
    let now = new.heard_at;
    let mut clones = hosts.remove(&node).map(separate).unwrap_or_default();
    if !clones.iter().any(|old| new.is_same_host_as(old)) {
        remove_from_other_nodes(hosts, &new);
    }
    // A stored report without a boot ID does not say which host it came from, so any report
    // replaces it.
    clones.retain(|old| !new.is_same_host_as(old) && !old.report.machine.boot.is_empty());
    clones.push(new);
    if let Some(host) = combine(clones, now) {
        hosts.insert(node, host);
    }
}

/// A clone that has been given a node ID of its own no longer counts under its old one.
fn remove_from_other_nodes(hosts: &mut BTreeMap<NodeId, Host>, moved: &Host) {
    for other in hosts.values_mut().filter(|it| !it.twins.is_empty()) {
        let mut rest = separate(other.clone());
        rest.retain(|old| !moved.is_same_host_as(old));
        if let Some(host) = combine(rest, moved.heard_at) {
            *other = host;
        }
    }
}

fn separate(mut host: Host) -> Vec<Host> {
    let mut clones = std::mem::take(&mut host.twins);
    clones.push(host);
    clones
}

/// The host that is most likely to be using a disk represents the node. The order in which the
/// reports came plays no part, so the choice does not flap.
fn combine(mut clones: Vec<Host>, now: Timestamp) -> Option<Host> {
    clones.sort_by_cached_key(|host| {
        let report = &host.report;
        let is_in_use = report
            .mounts
            .iter()
            .any(|mount| !mount.processes.is_empty());
        (
            host.is_fresh(now),
            is_in_use,
            report.mounts.len(),
            report.tasks.len(),
            report.machine.boot.clone(),
        )
    });
    let representative = clones.pop()?;
    let twins = clones.split_off(clones.len().saturating_sub(MAX_CLONES));
    Some(Host {
        twins,
        ..representative
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    /// A report is a node, a machine ID, a boot ID, and how many seconds ago the machine booted and
    /// the report came. Only the machine `busy` has mounts.
    fn outline(reports: &[(&str, &str, &str, i64, i64)]) -> String {
        let mut hosts = BTreeMap::new();
        for (node, id, boot, booted, heard) in reports {
            let mut scene = Scene::usual().probe("n0", *heard).clone();
            let report = scene.host("n0");
            report.mounts.retain(|_| *id == "busy");
            report.node = (*node).into();
            report.machine = Machine {
                hostname: "app".into(),
                id: (*id).into(),
                boot: (*boot).into(),
            };
            insert(
                &mut hosts,
                Host {
                    booted_at: ago(*booted),
                    ..scene.facts.disks.hosts[&"n0".into()].clone()
                },
            );
        }
        let boots = |host: &Host| {
            host.with_twins()
                .map(|it| &*it.report.machine.boot)
                .collect::<Vec<_>>()
                .join("+")
        };
        joined(hosts.values().map(boots))
    }

    #[test]
    fn only_the_same_host_replaces_a_report() {
        let first = ("n0", "busy", "b1", 900, 20);
        for (case, later, expected) in [
            ("it reports again", vec![("n0", "busy", "b1", 900, 0)], "b1"),
            ("it has rebooted", vec![("n0", "busy", "b2", 10, 0)], "b2"),
            (
                "a clone that was up meanwhile",
                vec![("n0", "busy", "b2", 500, 0)],
                "b2+b1",
            ),
            (
                "another machine",
                vec![("n0", "clean", "b2", 10, 0)],
                "b1+b2",
            ),
            (
                "by turns",
                vec![
                    ("n0", "clean", "b2", 99, 9),
                    ("n0", "busy", "b1", 900, 5),
                    ("n0", "clean", "b2", 99, 0),
                ],
                "b1+b2",
            ),
            (
                "the first is silent",
                vec![("n0", "clean", "b2", 99, -11)],
                "b2+b1",
            ),
            (
                "the clone gets its own ID",
                vec![("n0", "clean", "b2", 99, 9), ("n1", "clean", "b2", 99, 0)],
                "b1, b2",
            ),
        ] {
            assert_eq!(outline(&[vec![first], later].concat()), expected, "{case}");
        }
        assert_eq!(
            outline(&[("n0", "", "", 0, 9), ("n0", "clean", "b1", 99, 0)]),
            "b1"
        );
    }
}
