//! Where the inferred specs cannot be the whole story, a plugin must not read healthy.

use domain::facts::Bug;
use std::collections::BTreeMap;
use std::sync::Arc;

use domain::facts::*;
use domain::{Key, Ref};

/// Leaves a gap for each plugin that may have a job that was not identified.
pub fn note_doubts(
    facts: &mut Facts,
    specs: &BTreeMap<Key, Vec<Arc<Group>>>,
    unidentified: &[&Allocation],
) {
    let unseen = facts.fingerprints().filter(|(_, _, node, it)| {
        it.healthy && facts.node_is_ready(*node) && !facts.allocations.contains_key(&it.allocation)
    });
    let mut undercounted: BTreeMap<_, _> = unseen
        .map(|(plugin, ..)| {
            (
                plugin.id.clone(),
                "the archive lacks the allocations of some of its instances",
            )
        })
        .collect();
    // Before 1.11 an update empties the plugin's record, and only a node's detail shows who still serves.
    for alloc in facts
        .allocations
        .values()
        .filter(|it| it.client == ClientStatus::Running && it.is_wanted())
    {
        let is_outdated = facts
            .jobs
            .get(&alloc.job)
            .is_some_and(|job| job.submitted_at > Some(alloc.created_at));
        for task in alloc
            .plugins()
            .iter()
            .filter(|it| is_outdated && it.serves.covers(Role::Node))
        {
            let detail = facts
                .plugins
                .get(&task.plugin)
                .and_then(|plugin| plugin.detail.as_ref());
            if facts.cluster.may_have(Bug::UpdateDropsFingerprints)
                && detail.is_some_and(|it| !it.nodes.contains_key(&alloc.node))
            {
                undercounted.insert(
                    task.plugin.clone(),
                    "its job was updated, which dropped its instances' fingerprints",
                );
            }
        }
    }
    let crashed = unidentified.iter().filter(|alloc| {
        let is_owed = alloc.is_wanted()
            && facts
                .jobs
                .get(&alloc.job)
                .is_some_and(|job| job.wants_to_run());
        alloc.job_kind == JobKind::System
            && alloc.has_exited()
            && is_owed
            && facts.node_is_ready(&alloc.node)
    });
    let crashed: Vec<_> = crashed.collect();
    let mut doubts = Vec::new();
    for (plugin, detail) in facts
        .plugins
        .values()
        .filter_map(|plugin| Some((plugin, plugin.detail.as_ref()?)))
    {
        let is_explained = |role, reported: ReportedCount| {
            reported.expected <= explained(facts, specs, plugin, role) as i64
        };
        let reason = if let Some(reason) = undercounted.get(&plugin.id) {
            reason.to_string()
        } else if !is_explained(Role::Controller, plugin.controllers)
            || !is_explained(Role::Node, plugin.nodes)
        {
            "Nomad expects instances whose job the archive does not show".into()
        } else if let Some(alloc) = crashed
            .iter()
            .find(|alloc| !detail.nodes.contains_key(&alloc.node))
        {
            format!(
                "system job {} has failed on {}, and may be one of them",
                Ref::job(&alloc.job),
                alloc.node_name
            )
        } else {
            continue;
        };
        doubts.push(Gap {
            scope: Scope::JobsOf(Ref::plugin(&plugin.id)),
            reason,
        });
    }
    facts.gaps.extend(doubts);
    // Counting only some of its instances could show it down when it is well.
    for plugin in facts
        .plugins
        .values_mut()
        .filter(|plugin| undercounted.contains_key(&plugin.id))
    {
        Arc::make_mut(plugin).detail = None;
    }
}

/// How many instances Nomad would expect, by its own sums, of the jobs that were identified.
fn explained(
    facts: &Facts,
    specs: &BTreeMap<Key, Vec<Arc<Group>>>,
    plugin: &Plugin,
    role: Role,
) -> usize {
    let serves = |tasks: &[PluginTask]| {
        tasks
            .iter()
            .any(|task| task.plugin == plugin.id && task.serves.covers(role))
    };
    let alive = facts
        .allocations
        .values()
        .filter(|it| it.job_kind.runs_per_node() && !it.has_ended());
    let groups = specs
        .iter()
        .flat_map(|(key, groups)| groups.iter().map(move |group| (&facts.jobs[key], group)));
    let declared = groups
        .filter(|(_, group)| serves(&group.plugins))
        .map(|(job, group)| {
            if job.kind.runs_per_node() {
                job.queued_in(group)
            } else {
                group.count
            }
        });
    alive.filter(|alloc| serves(alloc.plugins())).count() + declared.sum::<usize>()
}
