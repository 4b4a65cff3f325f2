use std::collections::BTreeMap;

use super::Context;
use super::shared::instance_evidence;
use crate::Sentence;
use crate::action::Action;
use crate::facts::Role;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::{AllocationReport, PluginReport, VolumeReport};

pub fn check(context: &Context) -> Vec<Finding> {
    let mut stranded = BTreeMap::<_, Vec<_>>::new();
    for (volume, claim) in context.report.claims().filter(|(_, claim)| claim.has_consumer()) {
        let Some((plugin, node)) = context.plugin_of(volume).zip(claim.node.as_ref()) else { continue };
        if context.index.node_is_ready(&node.id) && !plugin.nodes.serves(node) {
            stranded.entry(&claim.allocation).or_default().push((volume, plugin));
        }
    }
    stranded.iter().filter_map(|(alloc, held)| finding(context, context.report.allocations.get(alloc)?, held)).collect()
}

fn finding(context: &Context, alloc: &AllocationReport, held: &[(&VolumeReport, &PluginReport)]) -> Option<Finding> {
    let (_, plugin) = held.first()?;
    let instances = || plugin.nodes.on(&alloc.node);
    let changed_at = instances().filter_map(|instance| instance.since).max().or(plugin.nodes.changed_at);
    let since = context.overdue(Code::ConsumerWithoutPlugin, &alloc.this, changed_at)?;
    let summary = say!(
        "Allocation {} of {} holds {} on {}, where {} has no healthy instance. Nothing can unmount it.",
        &alloc.this,
        &alloc.job,
        Sentence::list(held.iter().map(|(volume, _)| &volume.this)),
        &alloc.node,
        &plugin.this,
    );
    let none = instances()
        .next()
        .is_none()
        .then(|| Evidence::new(say!("No instance of {} runs on {}.", &plugin.this, &alloc.node)));
    let ineligible = context.report.nodes.get(&alloc.node).filter(|node| !node.eligible);
    let enable = ineligible.map(|node| {
        Remedy::action(say!("Let the plugin start on {} again.", &node.this), Action::EnableNode, &node.this)
    });
    let finding = Finding::new(Code::ConsumerWithoutPlugin, Severity::Critical, &alloc.this, since, summary)
        .because(context.why_unserved(plugin, &alloc.node))
        .evidence(instances().map(instance_evidence).chain(none));
    Some(finding.remedies(enable).remedies(context.revive(plugin, Role::Node)))
}
