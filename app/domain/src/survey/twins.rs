//! Keeps apart the hosts that report as one node, as machines cloned with Nomad's `client-id` do.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::facts::Host;
use crate::names::NodeId;

const MOST_TWINS: usize = 8;

/// Files a report under its node, in place of the last one from the same host.
pub(super) fn file(hosts: &mut BTreeMap<NodeId, Host>, new: Host) {
    let (node, now) = (new.report.node.clone(), new.heard_at);
    let mut all = hosts.remove(&node).map(separate).unwrap_or_default();
    if !all.iter().any(|old| new.is_same_host_as(old)) {
        // A clone that has been given an ID of its own is no twin any more.
        for other in hosts.values_mut().filter(|it| !it.twins.is_empty()) {
            let mut rest = separate(other.clone());
            rest.retain(|old| !new.is_same_host_as(old));
            if let Some(host) = combine(rest, now) {
                *other = host;
            }
        }
    }
    // A stored report may not say which host it was from.
    all.retain(|old| !new.is_same_host_as(old) && !old.report.machine.boot.is_empty());
    all.push(new);
    hosts.extend(combine(all, now).map(|host| (node, host)));
}

fn separate(mut host: Host) -> Vec<Host> {
    let mut all = std::mem::take(&mut host.twins);
    all.push(host);
    all
}

/// The one with the most to be afraid of speaks for all. The order of their reports plays no part, so nothing flips.
fn combine(mut all: Vec<Host>, now: Timestamp) -> Option<Host> {
    all.sort_by_cached_key(|host| {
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
    let speaker = all.pop()?;
    let twins = all.split_off(all.len().saturating_sub(MOST_TWINS));
    Some(Host { twins, ..speaker })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    /// Each report is its node, its machine, its boot, and how many seconds ago that was and it was heard. The machine
    /// `busy` has mounts.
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
            file(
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
