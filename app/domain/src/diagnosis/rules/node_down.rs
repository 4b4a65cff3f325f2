//! Raised for every node that is out, so that later rules can name it, and dropped again where none did.

use super::shared::{bring_back, instance_evidence};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::{Context, Found};
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::{Node, NodeStatus};
use crate::state::{NodeReport, OnHost};
use crate::table::HashSet;

pub fn check(context: &Context) -> Vec<Finding> {
    let out = context
        .state
        .nodes
        .iter()
        .filter(|node| matches!(node.status, NodeStatus::Down | NodeStatus::Disconnected));
    out.filter_map(|node| Some(finding(context, node, context.index.node(&node.this)?)))
        .collect()
}

pub fn drop_the_harmless(found: &mut Found) {
    let Some(mut out) = found.remove(&Code::NodeDown).filter(|out| !out.is_empty()) else {
        return;
    };
    let others = || found.values().flat_map(|it| it.values());
    let causes: HashSet<_> = others().filter_map(|it| it.caused_by.as_ref()).collect();
    // A claim there can have a nearer cause, such as a controller that is down too.
    let of_claims = others().filter(|it| {
        matches!(
            it.code,
            Code::ClaimStale | Code::ClaimOrphaned | Code::ClaimUnreachable
        )
    });
    let holding: HashSet<_> = of_claims.flat_map(|it| &*it.related).collect();
    out.retain(|node, it| causes.contains(&it.id) || holding.contains(node));
    found.insert(Code::NodeDown, out);
}

fn finding(context: &Context, node: &NodeReport, facts: &Node) -> Finding {
    let since = context.index.clock.since(
        Finding::id_of(Code::NodeDown, &node.this),
        facts.status_since,
    );
    let claims: Vec<_> = context.state.claims_on(node).collect();
    let users = context.state.users_of(&node.this);
    let is_host_up = context
        .index
        .hosts
        .fresh(&node.this)
        .is_some_and(|host| host.heard_at > since && host.speaks_for_its_node());
    let risk = match (is_host_up, users.is_empty()) {
        (true, true) => {
            " Its host is up, as its probe shows, and its Nomad agent is not, or cannot reach the servers."
        }
        (true, false) => {
            " Its host is up, as its probe shows, and its Nomad agent is not, or cannot reach the servers. Its tasks outlive the agent."
        }
        (false, false) => " If its host runs, its tasks may still use their volumes.",
        (false, true) => "",
    };
    let summary = say!(
        "Node {} is {}.{}",
        &node.this,
        node.status.to_string(),
        risk
    );
    let start_agent = || {
        let text = say!(
            "On {}, start the Nomad agent. It then ends the tasks that Nomad has given up.",
            by_hand::host(context.state, &node.this)
        );
        Remedy {
            target: Some(node.this.clone()),
            ..Remedy::command(text, "sudo systemctl start nomad".into())
        }
    };
    // While the probe sees a volume in use there, no word that its host is off can be true.
    let is_in_use = claims
        .iter()
        .any(|(_, claim)| matches!(claim.on_host, OnHost::InUse(_) | OnHost::Mounted))
        || is_host_up && users.iter().any(|(_, user)| user.process.is_some());
    let silence = Evidence::new(say!("Nomad has stopped hearing from {}.", &node.this))
        .at(facts.status_since);
    let held = claims
        .iter()
        .map(|(volume, claim)| Evidence::new(volume.still_claimed_by(claim)).about([&volume.this]));
    let instances = node
        .plugins
        .iter()
        .map(|hosted| instance_evidence(&hosted.instance));
    let detach = claims.iter().find(|(_, claim)| claim.state.is_dead()).map(|(volume, _)| {
        let text =
            "If it stays away, make sure that its host is off. Then release its claims, and place the jobs that wait.";
        Remedy::action(text, Action::DetachVolume, &volume.this)
    });
    let confirm = users
        .iter()
        .any(|(_, user)| user.claim.is_none() && user.takes_word())
        .then(|| {
            let text = "If it stays away, make sure that its host is off, and say so.";
            Remedy::action(text, Action::ConfirmNodeStopped, &node.this)
        });
    // One job can have many disks there, and the findings of its claims name each.
    let mut stopped = HashSet::default();
    let stops = users
        .iter()
        .flat_map(|(disk, _)| context.hold_back(disk))
        .filter(|it| stopped.insert(it.target.clone()));
    let severity = Severity::critical_if(
        claims
            .iter()
            .any(|(volume, claim)| volume.is_shut_by(claim)),
    );
    let finding = Finding {
        traits: traits(node, facts),
        ..Finding::new(Code::NodeDown, severity, &node.this, since, summary)
    };
    finding
        .evidence([silence].into_iter().chain(held).chain(instances))
        .remedies(stops)
        .remedies([if is_host_up {
            start_agent()
        } else {
            bring_back(&node.this)
        }])
        .remedies(detach.into_iter().chain(confirm).filter(|_| !is_in_use))
        .remedies(users.iter().flat_map(|(disk, _)| context.start_again(disk)))
}

fn traits(node: &NodeReport, facts: &Node) -> Vec<String> {
    let pool = if facts.pool == "default" {
        ""
    } else {
        &facts.pool
    };
    let named = [
        ("datacenter", &*facts.datacenter),
        ("pool", pool),
        ("class", &facts.class),
        ("zone", &facts.zone),
    ];
    let topology = node
        .plugins
        .iter()
        .flat_map(|hosted| &hosted.instance.topology)
        .chain(facts.fingerprints.values().flat_map(|it| &it.topology));
    let zones = topology
        .filter(|(key, _)| key.ends_with("zone") && facts.zone.is_empty())
        .map(|(_, zone)| ("zone", zone.as_str()));
    named
        .into_iter()
        .chain(zones.take(1))
        .filter(|(_, value)| !value.is_empty())
        .map(|(what, value)| format!("{what} {value}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_node_that_took_something_with_it() {
        cases!(s = Scene::usual(), s.findings(Code::NodeDown);
            "it held nothing": s.crash("n1", 99) => "",
            "it held a claim": s.crash("n0", 5)
                => "critical n0 | for 5 s | Node n0 is down. If its host runs | db is still claimed | [nomad node status n0] | [detach-volume db]",
            "only its agent is dead": s.probe("n0", 1).crash("n0", 5)
                => "critical n0 | Its host is up | [sudo systemctl start nomad] | !If its host runs | !detach-volume",
            "its probe has not spoken since": s.probe("n0", 9).crash("n0", 5) => "critical n0 | If its host runs | !systemctl",
            "of many writers": s.share("db").crash("n0", 5) => "warning n0",
            "its holder had exited": s.end("a2", 99).node_down("n0", 5) => "critical n0 | !If its host runs",
            "the claim has gone": s.crash("n0", 99).release("a2") => "",
            "cut off for a moment": s.status("n0", NodeStatus::Disconnected, 59) => "",
            "cut off": s.status("n0", NodeStatus::Disconnected, 60) => "critical n0 | is disconnected | !detach-volume",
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
