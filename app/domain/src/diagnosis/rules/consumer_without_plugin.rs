use super::shared::instance_evidence;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Explanation, Finding, Remedy};
use crate::facts::Role;
use crate::names::Ref;
use crate::state::{AllocationReport, PluginReport, VolumeReport};
use crate::table::HashMap;
use crate::text::Sentence;

pub fn check(context: &Context) -> Vec<Finding> {
    let mut stranded = HashMap::<_, Vec<_>>::default();
    for (volume, claim) in context
        .state
        .claims()
        .filter(|(_, claim)| claim.has_consumer())
    {
        let Some((plugin, node)) = context.plugin_of(volume).zip(claim.node.as_ref()) else {
            continue;
        };
        if context.index.node_is_ready(node) && !plugin.nodes.serves(node) {
            stranded
                .entry(&claim.allocation)
                .or_default()
                .push((volume, plugin));
        }
    }
    let mut explanations = HashMap::default();
    let findings = context
        .state
        .allocations
        .iter()
        .take_while(|_| !stranded.is_empty())
        .filter_map(|alloc| {
            let held = stranded.get(&alloc.this)?;
            let (_, plugin) = held.first()?;
            let finding = finding(context, alloc, held)?;
            let shared = explanations.entry((&plugin.this, &alloc.node));
            Some(
                finding
                    .explained_by(shared.or_insert_with(|| explain(context, plugin, &alloc.node))),
            )
        });
    findings.collect()
}

fn finding(
    context: &Context,
    alloc: &AllocationReport,
    held: &[(&VolumeReport, &PluginReport)],
) -> Option<Finding> {
    let (_, plugin) = held.first()?;
    let changed_at = plugin
        .nodes
        .on(&alloc.node)
        .filter_map(|instance| instance.since)
        .max()
        .or(plugin.nodes.changed_at);
    let since = context.overdue(Code::ConsumerWithoutPlugin, &alloc.this, changed_at)?;
    let summary = say!(
        "Allocation {} of {} holds {} on {}, where {} has no healthy instance. Nothing can unmount it. Whether its tasks can still write depends on the driver.",
        &alloc.this,
        &alloc.job,
        Sentence::list(held.iter().map(|(volume, _)| &volume.this)),
        &alloc.node,
        &plugin.this,
    );
    let finding = Finding::new(
        Code::ConsumerWithoutPlugin,
        Severity::Critical,
        &alloc.this,
        since,
        summary,
    )
    .related(
        [&alloc.job, &alloc.node, &plugin.this]
            .into_iter()
            .chain(held.iter().map(|(it, _)| &it.this)),
    );
    Some(finding.because(context.why_unserved(plugin, &alloc.node)))
}

fn explain(context: &Context, plugin: &PluginReport, node: &Ref) -> Explanation {
    let mut evidence: Vec<_> = plugin.nodes.on(node).map(instance_evidence).collect();
    if evidence.is_empty() {
        evidence.push(Evidence::new(say!(
            "No instance of {} runs on {}.",
            &plugin.this,
            node
        )));
    }
    let ineligible = context.state.nodes.get(node).filter(|node| !node.eligible);
    let enable = ineligible.map(|node| {
        Remedy::action(
            say!("Let the plugin start on {} again.", &node.this),
            Action::EnableNode,
            &node.this,
        )
    });
    Explanation::new(
        evidence,
        enable
            .into_iter()
            .chain(context.revive(plugin, Role::Node, Some(node))),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_consumer_that_nothing_can_unmount() {
        cases!(s = Scene::usual(), s.findings(Code::ConsumerWithoutPlugin);
            "a restart": s.fail("a0", 59) => "",
            "down": s.fail("a0", 60)
                => "critical a2 from node-plugin-down | for 60 s | holds db on n0 | a0 on n0 has failed \
                    | place nodes again | !enable-node | !No instance",
            "sick": s.fail_probe(Role::Node, "n0", 60).fail("a1", 60) => "critical a2 from node-plugin-down | [replace-allocation a0] | !evaluate-job",
            "ineligible": s.fail("a0", 60).close("n0") => "critical a2 from node-plugin-down | [enable-node n0]",
            "none there": s.keep_off("nodes", "n0").end("a0", 60).signal("a2", 5) => "critical a2 | No instance of disk runs on n0",
            "down elsewhere": s.fail("a1", 60) => "",
            "it has exited": s.fail("a0", 60).end("a2", 5) => "",
            "its node is down": s.node_down("n0", 60) => "",
            "the plugin cannot be read": s.hide_plugin_detail() => "",
        );
    }
}
