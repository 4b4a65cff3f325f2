use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::shared::{instance_evidence, unhealthy};
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding};
use crate::facts::{Mode, Role};
use crate::health::Health;
use crate::names::Ref;
use crate::state::PluginReport;
use crate::text::{Sentence, count};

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
        let state = format!(
            "{}/{}",
            Finding::id_of(Code::NodePluginDown, &plugin.this),
            node.id
        );
        // A node that has just joined gets its instance in a moment.
        let joined_at = context.index.node(*node).and_then(|it| it.joined_at);
        Some((
            Ref::clone(node),
            context
                .index
                .clock
                .overdue(state, changed_at.or(role.changed_at.max(joined_at)))?,
        ))
    };
    let overdue: BTreeMap<_, _> = lacking.iter().filter_map(timed).collect();
    let unplaced = role.expected.saturating_sub(role.healthy + lacking.len());
    let short = unplaced > 0 || role.expected == 0;
    let short_since = short
        .then(|| context.overdue(Code::NodePluginDown, &plugin.this, role.changed_at))
        .flatten();
    let since = overdue.values().copied().chain(short_since).min()?;

    let nodes = Ref::by_name(overdue.keys());
    let summary = match (role.healthy, nodes.is_empty()) {
        (0, true) => say!(
            "No node runs a healthy instance of {}. None of its volumes can be mounted or unmounted.",
            &plugin.this
        ),
        (_, true) if role.crowded().next().is_some() => {
            say!(
                "Node instances of {} share a node, and Nomad keeps one for each.",
                &plugin.this
            )
        }
        (_, true) => say!(
            "{} of {} cannot be placed.",
            count(unplaced, "node instance"),
            &plugin.this
        ),
        (_, false) => {
            say!(
                "The node plugin of {} is down on {}. Its volumes cannot be mounted or unmounted there, though tasks that have theirs may go on.",
                &plugin.this,
                Sentence::list(nodes)
            )
        }
    };
    let claimed: BTreeSet<_> = context
        .state
        .claims()
        .filter(|(it, _)| it.plugin == plugin.this)
        .filter_map(|(_, it)| it.node.as_ref())
        .collect();
    let severity =
        Severity::critical_if(role.is_down() || overdue.keys().any(|node| claimed.contains(node)));
    let by_drain = || {
        overdue
            .keys()
            .map(|node| context.earlier(&[Code::DrainUnsafe], node))
            .collect::<Option<Vec<_>>>()?
            .pop()
    };
    let by_nodes = || {
        context
            .why_out(
                unhealthy(plugin, Role::Node)
                    .filter(|it| overdue.is_empty() || overdue.contains_key(it.node()))
                    .map(|it| it.node()),
            )
            .filter(|_| unplaced == 0 || role.healthy == 0)
    };
    let same_tasks = context
        .earlier(&[Code::ControllerDown], &plugin.this)
        .filter(|_| plugin.mode == Mode::Monolith);
    let counts = Evidence::new(match role.expected {
        0 if context.index.is_from_archive() => say!("No node instance is registered."),
        0 => say!("No job is meant to run a node instance."),
        expected => say!(
            "{} of {} expected node instances are healthy.",
            role.healthy,
            expected
        ),
    });
    let instances = unhealthy(plugin, Role::Node)
        .filter(|it| overdue.is_empty() || overdue.contains_key(it.node()));
    let finding = Finding::new(Code::NodePluginDown, severity, &plugin.this, since, summary)
        .related(overdue.keys())
        .because(
            context
                .earlier(&[Code::PluginNeverHealthy, Code::PluginGhost], &plugin.this)
                .or_else(by_drain)
                .or_else(by_nodes)
                .or(same_tasks),
        )
        .evidence([counts].into_iter().chain(instances.map(instance_evidence)));
    Some(
        finding
            .log(context.log_of(plugin, Role::Node))
            .remedies(context.revive(plugin, Role::Node, None)),
    )
}

/// The expected nodes without a healthy instance, each with the time of its last change.
fn nodes_lacking(plugin: &PluginReport) -> BTreeMap<&Ref, Option<Timestamp>> {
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

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_each_node_that_lacks_an_instance_for_the_grace() {
        cases!(s = Scene::usual(), s.findings(Code::NodePluginDown);
            "a restart": s.fail("a1", 59) => "",
            "down": s.fail("a1", 60) => "warning disk | for 60 s | is down on n1 | 1 of 2 expected | related [a1, n1]",
            "one sick, one failed": s.fail("a1", 60).fail_probe(Role::Node, "n0", 60) => "critical disk | [replace-allocation a0] | [evaluate-job nodes",
            "under a claim": s.fail("a0", 60) => "critical disk",
            "one long, one short": s.fail("a1", 99).fail("a0", 5) => "critical disk | down on n1. | !Allocation a0",
            "collected": s.seen(99).collect("a1") => "warning disk | n1 should run an instance",
            "unplaced": s.job("nodes").queued = [("main".into(), 1)].into()
                => "warning disk | 1 node instance of disk cannot be placed",
            "its node is down": s.crash("n1", 99) => "",
            "by a drain": s.drained("n0", 99).end("a0", 90) => "critical disk from drain-unsafe",
            "a crash loop":
                s.event("a1", "Terminated: Exit Code: 1", 99).fail("a1", 99).replace("a1", "n1").set("a3", Run, Pending, 5)
                => "warning disk | The attempt before it: Exit Code: 1",
        );
        cases!(s = Scene::usual().exit("a2", 99).stop_job("nodes").end("a0", 99).end("a1", 99), s.findings(Code::NodePluginDown);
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
            .and("both", "n0")
            .fail("a0", 99);
        cases!(s = Scene::with_controller(), s.findings(Code::NodePluginDown);
            "split": s.fail("a3", 99).fail("a1", 99) => "warning disk",
            "monolith": s.clone_from(&monolith) => "critical disk from controller-down",
        );
    }
}
