//! `consumer-without-plugin`: an allocation holds a volume on a node where no healthy node plugin could unmount it.

use super::shared::{instance_evidence, node_plugin_cause, restore_plugin};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::{Explanation, Finding};
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Impact, Rule};
use crate::facts::Role;
use crate::names::Ref;
use crate::state::{AllocationReport, PluginReport};
use crate::table::HashMap;
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::ConsumerWithoutPlugin,
    title: "{} runs without its plugin",
    needs: Rule::STORAGE_FACTS,
    caused_by: &[
        Code::DrainUnsafe,
        Code::PluginNeverHealthy,
        Code::NodePluginDown,
    ],
    impact: Some(Impact::MountStranded),
    flags: &[Flag::SparesData],
    check,
};

/// The volumes of one allocation that nothing can unmount, and the plugin of the first of them.
struct Stranded<'a> {
    plugin: &'a PluginReport,
    volumes: Vec<&'a Ref>,
}

fn check(context: &Context) -> Vec<Finding> {
    let by_allocation = stranded_volumes(context);
    let mut explanations = HashMap::default();
    let mut findings = Vec::new();
    for alloc in context.state.allocations.iter() {
        if let Some(stranded) = by_allocation.get(&alloc.this)
            && let Some(finding) = finding(context, alloc, stranded)
        {
            let explanation = explanations
                .entry((&stranded.plugin.this, &alloc.node))
                .or_insert_with(|| explain(context, stranded.plugin, &alloc.node));
            findings.push(finding.explained_by(explanation));
        }
    }
    findings
}

fn stranded_volumes<'a>(context: &Context<'a>) -> HashMap<&'a Ref, Stranded<'a>> {
    let mut by_allocation = HashMap::default();
    for (volume, claim) in context.state.claims() {
        if claim.has_consumer()
            && let Some(plugin) = context.plugin_of(volume)
            && let Some(node) = &claim.node
            && context.index.node_is_ready(node)
            && !plugin.nodes.serves(node)
        {
            let stranded = by_allocation.entry(&claim.allocation).or_insert(Stranded {
                plugin,
                volumes: Vec::new(),
            });
            stranded.volumes.push(&volume.this);
        }
    }
    by_allocation
}

fn finding(context: &Context, alloc: &AllocationReport, stranded: &Stranded) -> Option<Finding> {
    let plugin = stranded.plugin;
    let instances = plugin.nodes.on(&alloc.node);
    let changed_at = instances.filter_map(|it| it.since).max();
    let since = context.overdue(
        RULE.code,
        &alloc.this,
        changed_at.or(plugin.nodes.changed_at),
    )?;
    let summary = say!(
        "Allocation {} of {} holds {} on {}, where {} has no healthy instance. Nothing can unmount it. Whether its tasks can still write depends on the driver.",
        &alloc.this,
        &alloc.job,
        Sentence::list(stranded.volumes.iter().copied()),
        &alloc.node,
        &plugin.this,
    );
    Some(
        RULE.finding(Severity::Critical, &alloc.this, since, summary)
            .related([&alloc.job, &alloc.node, &plugin.this])
            .related(stranded.volumes.iter().copied())
            .because(node_plugin_cause(context, plugin, &alloc.node)),
    )
}

/// The evidence and the remedies are the same for every allocation that uses the plugin on that node.
fn explain(context: &Context, plugin: &PluginReport, node: &Ref) -> Explanation {
    let mut evidence: Vec<_> = plugin.nodes.on(node).map(instance_evidence).collect();
    if evidence.is_empty() {
        let text = say!("No instance of {} runs on {}.", &plugin.this, node);
        evidence.push(Evidence::new(text));
    }
    let mut remedies = Vec::new();
    if let Some(node) = context.state.nodes.get(node)
        && !node.eligible
    {
        let text = say!("Let the plugin start on {} again.", &node.this);
        remedies.push(Remedy::action(text, Action::EnableNode, &node.this));
    }
    remedies.extend(restore_plugin(context, plugin, Role::Node, Some(node)));
    Explanation::new(evidence, remedies)
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_consumer_that_nothing_can_unmount() {
        cases!(s = Scene::usual(), describe_findings(&s, Code::ConsumerWithoutPlugin);
            "a restart": s.fail("a0", 59) => "",
            "down": s.fail("a0", 60)
                => "critical a2 from node-plugin-down | for 60 s | holds db on n0 | a0 on n0 has failed \
                    | place nodes again | steps [evaluate-job] | evidence [1]",
            "sick": s.fail_probe(Role::Node, "n0", 60).fail("a1", 60) => "critical a2 from node-plugin-down | [replace-allocation a0] \
                    | steps [replace-allocation]",
            "ineligible": s.fail("a0", 60).make_ineligible("n0") => "critical a2 from node-plugin-down | [enable-node n0]",
            "none there": s.keep_off("nodes", "n0").end("a0", 60).signal("a2", 5) => "critical a2 | No instance of disk runs on n0",
            "down elsewhere": s.fail("a1", 60) => "",
            "it has exited": s.fail("a0", 60).end("a2", 5) => "",
            "its node is down": s.node_down("n0", 60) => "",
            "the plugin cannot be read": s.hide_plugin_detail() => "",
        );
    }
}
