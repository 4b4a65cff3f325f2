use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Context;
use super::shared::{instance_evidence, unhealthy};
use crate::facts::Role;
use crate::finding::{Code, Evidence, Finding, Severity};
use crate::report::{Mode, PluginReport};
use crate::{Health, Ref, Sentence, count};

pub fn check(context: &Context) -> Vec<Finding> {
    context
        .plugins()
        .filter(|plugin| plugin.nodes.health < Health::Healthy)
        .filter_map(|plugin| finding(context, plugin))
        .collect()
}

fn finding(context: &Context, plugin: &PluginReport) -> Option<Finding> {
    let role = &plugin.nodes;
    let lacking = nodes_lacking(plugin);
    // Each node is timed by itself, so that a rolling update of many nodes never adds up to an alarm.
    let timed = |(node, changed_at): (&&Ref, &Option<Timestamp>)| {
        let state = format!("{}/{}", Finding::id_of(Code::NodePluginDown, &plugin.this), node.id);
        Some((Ref::clone(node), context.index.clock.overdue(state, changed_at.or(role.changed_at))?))
    };
    let overdue: BTreeMap<_, _> = lacking.iter().filter_map(timed).collect();
    let unplaced = role.expected.saturating_sub(role.healthy + lacking.len());
    let short = unplaced > 0 || role.expected == 0;
    let short_since = short.then(|| context.overdue(Code::NodePluginDown, &plugin.this, role.changed_at)).flatten();
    let since = overdue.values().copied().chain(short_since).min()?;

    let nodes = Ref::by_name(overdue.keys());
    let summary = match (role.healthy, nodes.is_empty()) {
        (0, true) => say!(
            "No node runs a healthy instance of {}. None of its volumes can be mounted or unmounted.",
            &plugin.this
        ),
        (_, true) => say!("{} of {} cannot be placed.", count(unplaced, "node instance"), &plugin.this),
        (_, false) => {
            say!(
                "The node plugin of {} is down on {}. Its volumes cannot be mounted or unmounted there.",
                &plugin.this,
                Sentence::list(nodes)
            )
        }
    };
    let claimed: BTreeSet<_> = context
        .report
        .claims()
        .filter(|(it, _)| it.plugin == plugin.this)
        .filter_map(|(_, it)| it.node.as_ref())
        .collect();
    let severity = Severity::critical_if(role.is_down() || overdue.keys().any(|node| claimed.contains(node)));
    let by_drain =
        || overdue.keys().map(|node| context.earlier(&[Code::DrainUnsafe], node)).collect::<Option<Vec<_>>>()?.pop();
    let same_tasks = context.earlier(&[Code::ControllerDown], &plugin.this).filter(|_| plugin.mode == Mode::Monolith);
    let counts = Evidence::new(match role.expected {
        0 if context.index.facts.is_from_archive() => say!("No node instance is registered."),
        0 => say!("No job is meant to run a node instance."),
        expected => say!("{} of {} expected node instances are healthy.", role.healthy, expected),
    });
    let instances = unhealthy(plugin, Role::Node).filter(|it| overdue.is_empty() || overdue.contains_key(it.node()));
    let finding = Finding::new(Code::NodePluginDown, severity, &plugin.this, since, summary)
        .because(
            context
                .earlier(&[Code::PluginNeverHealthy, Code::PluginGhost], &plugin.this)
                .or_else(by_drain)
                .or(same_tasks),
        )
        .evidence([counts].into_iter().chain(instances.map(instance_evidence)));
    Some(finding.remedies(context.revive(plugin, Role::Node)))
}

/// The expected nodes without a healthy instance, each with the time of its last change.
fn nodes_lacking(plugin: &PluginReport) -> BTreeMap<&Ref, Option<Timestamp>> {
    let mut lacking = BTreeMap::new();
    for instance in plugin.nodes.instances.iter().filter(|it| it.expected && !plugin.nodes.serves(it.node())) {
        let changed_at = lacking.entry(instance.node()).or_default();
        *changed_at = instance.since.max(*changed_at);
    }
    lacking
}
