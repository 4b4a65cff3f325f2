//! `node-down`: a node is down or cut off, and that has an effect on storage.
//!
//! The finding is raised for every such node, so that later rules can name it as their cause. It is dropped again where none did.

use super::shared::{bring_back, instance_evidence, start_stopped_jobs, stop_waiting_jobs};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::{Context, FindingsByCode};
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::{Node, NodeStatus, Source};
use crate::names::{Kind, Ref};
use crate::state::{ClaimReport, Disk, DiskUser, NodeReport, OnHost, VolumeReport};
use crate::table::HashSet;
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::NodeDown,
    title: "Node {} is down or cut off",
    needs: &[Source::Nodes, Source::Volumes, Source::Allocations],
    caused_by: &[],
    impact: None,
    flags: &[Flag::SparesData],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .nodes
        .iter()
        .filter(|node| matches!(node.status, NodeStatus::Down | NodeStatus::Disconnected))
        .filter_map(|node| Some(finding(context, node, context.index.node(&node.this)?)))
        .collect()
}

/// Drops the findings of the nodes that are no finding's cause, unless a finding with a code for which `keeps_node` holds
/// is related to the node. A node with a host volume that counts keeps its finding, which is the only one on that volume.
pub fn drop_those_without_effects(found: &mut FindingsByCode, keeps_node: fn(Code) -> bool) {
    let Some(mut nodes) = found.remove(&RULE.code).filter(|it| !it.is_empty()) else {
        return;
    };
    let mut causes = HashSet::default();
    let mut kept = HashSet::default();
    for finding in found.values().flat_map(|by_subject| by_subject.values()) {
        if let Some(cause) = &finding.caused_by {
            causes.insert(cause);
        }
        if keeps_node(finding.code) {
            kept.extend(finding.related.iter());
        }
    }
    nodes.retain(|node, finding| {
        causes.contains(&finding.id)
            || kept.contains(node)
            || finding.is_related_to(Kind::HostVolume)
    });
    found.insert(RULE.code, nodes);
}

fn finding(context: &Context, node: &NodeReport, facts: &Node) -> Finding {
    let since = context.since(RULE.code, &node.this, facts.status_since);
    let claims: Vec<_> = context.state.claims_on(node).collect();
    let users = context.state.users_of(&node.this);
    let is_host_up = context
        .index
        .hosts
        .fresh(&node.this)
        .is_some_and(|host| host.heard_at > since && host.is_sole_host_of_node());

    let mut summary = say!("Node {} is {}.", &node.this, node.status.to_string());
    if is_host_up {
        summary = summary.then(" Its host is up, as its probe shows, and its Nomad agent is not, or cannot reach the servers.");
        if !users.is_empty() {
            summary = summary.then(" Its tasks outlive the agent.");
        }
    } else if !users.is_empty() {
        summary = summary.then(" If its host runs, its tasks may still use their volumes.");
    }

    let text = say!("Nomad has stopped hearing from {}.", &node.this);
    let mut evidence = vec![Evidence::new(text).at(facts.status_since)];
    for (volume, claim) in &claims {
        evidence.push(Evidence::new(volume.still_claimed_by(claim)).about([&volume.this]));
    }
    for hosted in &node.plugins {
        evidence.push(instance_evidence(&hosted.instance));
    }

    let mut host_volumes = context.state.host_volumes.pick(&node.host_volumes);
    host_volumes.retain(|volume| volume.counts_for_verdict());
    for volume in &host_volumes {
        let text = match &volume.jobs[..] {
            [] => say!("Host volume {} is on it.", &volume.this),
            jobs => say!(
                "Host volume {}, which {} needs, is on it.",
                &volume.this,
                Sentence::list(jobs)
            ),
        };
        evidence.push(
            Evidence::new(text)
                .about([&volume.this])
                .about(&volume.jobs),
        );
    }
    let severity = Severity::critical_if(
        claims
            .iter()
            .any(|(volume, claim)| volume.is_locked_by(claim))
            || host_volumes.iter().any(|volume| volume.is_needed),
    );
    let mut finding = RULE
        .finding(severity, &node.this, since, summary)
        .evidence(evidence)
        .remedies(remedies(context, &node.this, &claims, &users, is_host_up));
    finding.failure_domains = failure_domains(node, facts);
    finding
}

fn remedies(
    context: &Context,
    node: &Ref,
    claims: &[(&VolumeReport, &ClaimReport)],
    users: &[(&Disk, &DiskUser)],
    is_host_up: bool,
) -> Vec<Remedy> {
    // One job can have many disks on the node. It is stopped once here, and the findings of its claims name each disk.
    let mut steps = Vec::new();
    let mut stopped_jobs = HashSet::default();
    for (disk, _) in users {
        for stop in stop_waiting_jobs(context, disk) {
            if stopped_jobs.insert(stop.target.clone()) {
                steps.push(stop);
            }
        }
    }
    steps.push(if is_host_up {
        start_agent(context, node)
    } else {
        bring_back(node)
    });

    // While the probe sees a volume in use on the node, nobody can truly say that its host is off.
    let sees_a_mount = claims
        .iter()
        .any(|(_, claim)| matches!(claim.on_host, OnHost::InUse(_) | OnHost::Mounted));
    let sees_a_process = is_host_up && users.iter().any(|(_, user)| user.process.is_some());
    if !sees_a_mount && !sees_a_process {
        if let Some((volume, _)) = claims.iter().find(|(_, claim)| claim.state.is_dead()) {
            let text = "If it stays away, make sure that its host is off. Then release its claims, and place the jobs that wait.";
            steps.push(Remedy::action(text, Action::DetachVolume, &volume.this));
        }
        if users
            .iter()
            .any(|(_, user)| user.claim.is_none() && user.can_be_vouched_for())
        {
            let text = "If it stays away, make sure that its host is off, and say so.";
            steps.push(Remedy::action(text, Action::ConfirmNodeStopped, node));
        }
    }
    for (disk, _) in users {
        steps.extend(start_stopped_jobs(context, disk));
    }
    steps
}

fn start_agent(context: &Context, node: &Ref) -> Remedy {
    let host = by_hand::describe_host(context.state, node);
    let text = "On {}, start the Nomad agent. It then ends the tasks that Nomad has given up.";
    Remedy::command(say!(text, host), "sudo systemctl start nomad".into()).with_target(node)
}

/// Where the node is, as in "datacenter dc1" and "zone a". Nodes that fail together often share some of these.
fn failure_domains(node: &NodeReport, facts: &Node) -> Vec<String> {
    let pool = if facts.pool == "default" {
        ""
    } else {
        &facts.pool
    };
    let zone = if facts.zone.is_empty() {
        zone_in_topology(node, facts).unwrap_or_default()
    } else {
        &facts.zone
    };
    [
        ("datacenter", &*facts.datacenter),
        ("pool", pool),
        ("class", &facts.class),
        ("zone", zone),
    ]
    .into_iter()
    .filter(|(_, value)| !value.is_empty())
    .map(|(what, value)| format!("{what} {value}"))
    .collect()
}

/// The zone that a plugin on the node reports, under a key such as `topology.ebs.csi.aws.com/zone`.
fn zone_in_topology<'a>(node: &'a NodeReport, facts: &'a Node) -> Option<&'a str> {
    let of_instances = node.plugins.iter().flat_map(|it| &it.instance.topology);
    let of_fingerprints = facts.fingerprints.values().flat_map(|it| &it.topology);
    let (_, zone) = of_instances
        .chain(of_fingerprints)
        .find(|(key, _)| key.ends_with("zone"))?;
    Some(zone)
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_node_that_took_something_with_it() {
        cases!(s = Scene::usual(), describe_findings(&s, Code::NodeDown);
            "it held nothing": s.crash("n1", 99) => "",
            "it held a claim": s.crash("n0", 5)
                => "critical n0 | for 5 s | Node n0 is down. If its host runs | db is still claimed | [nomad node status n0] | [detach-volume db]",
            "only its agent is dead": s.probe("n0", 1).crash("n0", 5)
                => "critical n0 | Its host is up | [sudo systemctl start nomad] | Its tasks outlive the agent.] | steps [systemctl]",
            "its probe has not spoken since": s.probe("n0", 9).crash("n0", 5) => "critical n0 | If its host runs | steps [node status]",
            "of many writers": s.share("db").crash("n0", 5) => "warning n0",
            "its holder had exited": s.end("a2", 99).node_down("n0", 5) => "critical n0 | Node n0 is down.]",
            "the claim has gone": s.crash("n0", 99).release("a2") => "",
            "cut off for a moment": s.status("n0", NodeStatus::Disconnected, 59) => "",
            "cut off": s.status("n0", NodeStatus::Disconnected, 60) => "critical n0 | is disconnected | steps [node status]",
            "with only an instance": s.status("n1", NodeStatus::Disconnected, 60) => "warning n1",
            "starting": s.status("n0", NodeStatus::Initializing, 99) => "",
        );
    }

    #[test]
    fn it_is_the_cause_of_claims_instances_and_blocked_jobs() {
        let roots = |s: &Scene| {
            joined(
                s.report()
                    .findings
                    .iter()
                    .filter(|it| it.caused_by.is_none() && it.severity != Severity::Info)
                    .map(|it| &it.id),
            )
        };
        let zoned = |s: &mut Scene| {
            s.volume("db").spec.topologies = vec![topology("zone=a")];
            s.fingerprint(Role::Node, "n0").topology = topology("zone=a");
        };
        cases!(s = Scene::with_controller(), roots(&s);
            "a claim and its job": s.crash("n0", 99).refuse("db", "CSI words", 99) => "node-down:n0",
            "a forgotten holder": s.seen(200).crash("n0", 99).collect("a2").seen(99) => "node-down:n0",
            "cut off": s.status("n0", NodeStatus::Disconnected, 99) => "node-down:n0",
            "the controller": s.crash("n1", 99) => "node-down:n1",
            "every node": s.crash("n0", 99).crash("n1", 99) => "node-down:n0, node-down:n1",
            "the volume's only node": s.with(zoned).exit("a2", 99).crash("n0", 99).refuse("db", "CSI words", 99) => "node-down:n0",
            "a controller that crashed by itself": s.crash("n0", 99).fail("a3", 99) => "controller-down:disk, node-down:n0",
            "an instance did": s.status("n0", NodeStatus::Disconnected, 99).fail("a1", 99) => "node-down:n0, node-plugin-down:disk",
        );
    }
}
