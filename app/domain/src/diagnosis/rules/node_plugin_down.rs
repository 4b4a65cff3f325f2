//! `node-plugin-down`: some of the nodes that should run a plugin have no healthy instance of it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::shared::{
    instance_evidence, node_down_cause, plugin_log_source, restore_plugin, unhealthy_instances,
};
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::rule::{Flag, Impact, Rule};
use crate::facts::{Mode, Role};
use crate::health::Health;
use crate::names::Ref;
use crate::state::{Instance, PluginReport};
use crate::text::{Sentence, count};

pub const RULE: Rule = Rule {
    code: Code::NodePluginDown,
    title: "Plugin {} is short of node instances",
    needs: Rule::PLUGIN_FACTS,
    caused_by: &[
        Code::NodeDown,
        Code::DrainUnsafe,
        Code::PluginNeverHealthy,
        Code::PluginGhost,
        Code::ControllerDown,
    ],
    impact: Some(Impact::PluginLacksInstances),
    flags: &[
        Flag::QuotesAnError,
        Flag::BlamesJobUpdates,
        Flag::SparesData,
    ],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .plugins()
        .filter(|plugin| plugin.nodes.health < Health::Healthy)
        .filter_map(|plugin| finding(context, plugin))
        .collect()
}

fn finding(context: &Context, plugin: &PluginReport) -> Option<Finding> {
    let role = &plugin.nodes;
    let lacking = nodes_without_instance(plugin);
    let overdue = overdue_nodes(context, plugin, &lacking);
    let mut starts: Vec<_> = overdue.values().copied().collect();
    // Instances that Nomad cannot place have no node, so they are timed together.
    let unplaced = role.expected.saturating_sub(role.healthy + lacking.len());
    if unplaced > 0 || role.expected == 0 {
        starts.extend(context.overdue(RULE.code, &plugin.this, role.changed_at));
    }
    let since = starts.into_iter().min()?;

    let nodes: BTreeSet<_> = overdue.into_keys().collect();
    let instances: Vec<_> = unhealthy_instances(plugin, Role::Node)
        .filter(|it| nodes.is_empty() || nodes.contains(it.node()))
        .collect();
    let severity = Severity::critical_if(role.is_down() || has_claim_on(context, plugin, &nodes));
    Some(
        RULE.finding(
            severity,
            &plugin.this,
            since,
            summary(plugin, &nodes, unplaced),
        )
        .because(cause(context, plugin, &nodes, &instances, unplaced))
        .related(nodes)
        .evidence([count_evidence(context, plugin)])
        .evidence(instances.into_iter().map(instance_evidence))
        .log(plugin_log_source(context, plugin, Role::Node))
        .remedies(restore_plugin(context, plugin, Role::Node, None)),
    )
}

/// The nodes that should have a healthy instance and have none, each with the time of its last change.
fn nodes_without_instance(plugin: &PluginReport) -> BTreeMap<&Ref, Option<Timestamp>> {
    let mut lacking = BTreeMap::new();
    for instance in plugin
        .nodes
        .instances
        .iter()
        .filter(|it| it.expected && !plugin.nodes.serves(it.node()))
    {
        let changed_at = lacking.entry(instance.node()).or_default();
        *changed_at = instance.since.max(*changed_at);
    }
    lacking
}

/// The nodes that have lacked an instance for the grace period, and since when. Each node is timed by itself, so that a
/// rolling update of many nodes never adds up to an alarm.
fn overdue_nodes<'a>(
    context: &Context,
    plugin: &PluginReport,
    lacking: &BTreeMap<&'a Ref, Option<Timestamp>>,
) -> BTreeMap<&'a Ref, Timestamp> {
    let mut overdue = BTreeMap::new();
    for (&node, changed_at) in lacking {
        // A node that has just joined gets its instance in a moment.
        let joined_at = context.index.node(node).and_then(|it| it.joined_at);
        let at_latest = changed_at.or(plugin.nodes.changed_at.max(joined_at));
        let timer = format!("{}/{}", Finding::id_of(RULE.code, &plugin.this), node.id);
        if let Some(since) = context.index.clock.overdue(timer, at_latest) {
            overdue.insert(node, since);
        }
    }
    overdue
}

/// Whether a volume of the plugin is claimed on any of the nodes.
fn has_claim_on(context: &Context, plugin: &PluginReport, nodes: &BTreeSet<&Ref>) -> bool {
    context
        .state
        .claims()
        .filter(|(volume, _)| volume.plugin == plugin.this)
        .filter_map(|(_, claim)| claim.node.as_ref())
        .any(|node| nodes.contains(node))
}

fn summary(plugin: &PluginReport, nodes: &BTreeSet<&Ref>, unplaced: usize) -> Sentence {
    if !nodes.is_empty() {
        let text = "The node plugin of {} is down on {}. Its volumes cannot be mounted or unmounted there, though tasks that have theirs may go on.";
        let nodes = Ref::by_name(nodes.iter().copied());
        say!(text, &plugin.this, Sentence::list(nodes))
    } else if plugin.nodes.healthy == 0 {
        let text = "No node runs a healthy instance of {}. None of its volumes can be mounted or unmounted.";
        say!(text, &plugin.this)
    } else if plugin.nodes.on_standby().next().is_some() {
        let text = "Node instances of {} share a node, and Nomad keeps one for each.";
        say!(text, &plugin.this)
    } else {
        let instances = count(unplaced, "node instance");
        say!("{} of {} cannot be placed.", instances, &plugin.this)
    }
}

/// A drain or a node that is down is the cause only if that explains every instance that is missing.
fn cause<'a>(
    context: &'a Context,
    plugin: &PluginReport,
    nodes: &BTreeSet<&Ref>,
    instances: &[&Instance],
    unplaced: usize,
) -> Option<&'a Finding> {
    let of_plugin = [Code::PluginNeverHealthy, Code::PluginGhost];
    if let Some(cause) = context.earlier_finding(&of_plugin, &plugin.this) {
        return Some(cause);
    }
    let drain_of = |node: &Ref| context.earlier_finding(&[Code::DrainUnsafe], node);
    if nodes.iter().all(|node| drain_of(node).is_some())
        && let Some(node) = nodes.last()
    {
        return drain_of(node);
    }
    if (unplaced == 0 || plugin.nodes.healthy == 0)
        && let Some(cause) = node_down_cause(context, instances.iter().map(|it| it.node()))
    {
        return Some(cause);
    }
    // In a monolith, one task is both the controller and the node plugin.
    if plugin.mode == Mode::Monolith {
        return context.earlier_finding(&[Code::ControllerDown], &plugin.this);
    }
    None
}

fn count_evidence(context: &Context, plugin: &PluginReport) -> Evidence {
    let (healthy, expected) = (plugin.nodes.healthy, plugin.nodes.expected);
    Evidence::new(if expected > 0 {
        say!(
            "{} of {} expected node instances are healthy.",
            healthy,
            expected
        )
    } else if context.index.is_from_archive() {
        say!("No node instance is registered.")
    } else {
        say!("No job is meant to run a node instance.")
    })
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_each_node_that_lacks_an_instance_for_the_grace() {
        cases!(s = Scene::usual(), describe_findings(&s, Code::NodePluginDown);
            "a restart": s.fail("a1", 59) => "",
            "down": s.fail("a1", 60) => "warning disk | for 60 s | is down on n1 | 1 of 2 expected | related [a1, n1]",
            "one sick, one failed": s.fail("a1", 60).fail_probe(Role::Node, "n0", 60) => "critical disk | [replace-allocation a0] | [evaluate-job nodes",
            "under a claim": s.fail("a0", 60) => "critical disk",
            "one long, one short": s.fail("a1", 99).fail("a0", 5) => "critical disk | down on n1. | evidence [2]",
            "collected": s.seen(99).collect("a1") => "warning disk | n1 should run an instance",
            "unplaced": s.job("nodes").queued = [("main".into(), 1)].into()
                => "warning disk | 1 node instance of disk cannot be placed",
            "its node is down": s.crash("n1", 99) => "",
            "by a drain": s.drained("n0", 99).end("a0", 90) => "critical disk from drain-unsafe",
            "a crash loop":
                s.event("a1", "Terminated: Exit Code: 1", 99).fail("a1", 99).replace("a1", "n1").set("a3", Run, Pending, 5)
                => "warning disk | The attempt before it: Exit Code: 1",
        );
        cases!(s = Scene::usual().exit("a2", 99).stop_job("nodes").end("a0", 99).end("a1", 99), describe_findings(&s, Code::NodePluginDown);
            "stopped under a volume": () => "critical disk | No node runs | No job is meant | nodes is stopped",
            "in an archive": s.gap(Scope::Archive) => "critical disk | No node instance is registered",
            "stopped and unused": s.deregister("db") => "",
        );
    }

    #[test]
    fn only_a_monolith_falls_with_its_controller() {
        let mut monolith = Scene::new(&["n0"]);
        monolith
            .plugin_job("both", JobKind::System, Serves::Monolith)
            .and_place("both", "n0")
            .fail("a0", 99);
        cases!(s = Scene::with_controller(), describe_findings(&s, Code::NodePluginDown);
            "split": s.fail("a3", 99).fail("a1", 99) => "warning disk",
            "monolith": s.clone_from(&monolith) => "critical disk from controller-down",
        );
    }
}
