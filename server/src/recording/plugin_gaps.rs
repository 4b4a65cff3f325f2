//! A debug archive has no job specs, so a plugin can have jobs that were not inferred. Such a
//! plugin must not read as healthy, and gets a gap here.

use std::collections::BTreeMap;
use std::sync::Arc;

use domain::facts::{
    Allocation, Bug, ClientStatus, Facts, Gap, Group, JobKind, Plugin, PluginTask, Role, Scope,
};
use domain::{Key, PluginId, Ref};

/// The groups that were inferred for each job.
pub type Specs = BTreeMap<Key, Vec<Arc<Group>>>;

/// Leaves a gap for each plugin that may have a job that was not identified. `unidentified` are the
/// allocations for which no group was inferred.
pub fn add_plugin_gaps(facts: &mut Facts, specs: &Specs, unidentified: &[&Allocation]) {
    let undercounted = undercounted_plugins(facts);
    let crashed: Vec<_> = unidentified
        .iter()
        .filter(|alloc| is_crashed_system_task(facts, alloc))
        .collect();
    let mut gaps = Vec::new();
    for plugin in facts.plugins.values() {
        let Some(detail) = &plugin.detail else {
            continue;
        };
        let reason = if let Some(reason) = undercounted.get(&plugin.id) {
            reason.to_string()
        } else if plugin.controllers.expected
            > expected_of_known_jobs(facts, specs, plugin, Role::Controller)
            || plugin.nodes.expected > expected_of_known_jobs(facts, specs, plugin, Role::Node)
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
        gaps.push(Gap {
            scope: Scope::JobsOf(Ref::plugin(&plugin.id)),
            reason,
        });
    }
    facts.gaps.extend(gaps);
    // Counting only some of a plugin's instances could show it as down when it is well.
    for plugin in facts.plugins.values_mut() {
        if undercounted.contains_key(&plugin.id) {
            Arc::make_mut(plugin).detail = None;
        }
    }
}

/// The plugins that have running instances which the archive does not show, each with the reason.
fn undercounted_plugins(facts: &Facts) -> BTreeMap<PluginId, &'static str> {
    let mut undercounted = BTreeMap::new();
    for (plugin, _, node, fingerprint) in facts.fingerprints() {
        if fingerprint.healthy
            && facts.node_is_ready(node)
            && !facts.allocations.contains_key(&fingerprint.allocation)
        {
            let reason = "the archive lacks the allocations of some of its instances";
            undercounted.insert(plugin.id.clone(), reason);
        }
    }
    // Before 1.11, updating a plugin's job empties the plugin's record. Only a node's detail then
    // shows which instances still serve, and an archive has no such details.
    if facts.cluster.may_have(Bug::UpdateDropsFingerprints) {
        for alloc in facts
            .allocations
            .values()
            .filter(|it| runs_from_before_an_update(facts, it))
        {
            for task in alloc.plugins() {
                if task.serves.covers(Role::Node) && lacks_fingerprint(facts, &task.plugin, alloc) {
                    let reason = "its job was updated, which dropped its instances' fingerprints";
                    undercounted.insert(task.plugin.clone(), reason);
                }
            }
        }
    }
    undercounted
}

fn runs_from_before_an_update(facts: &Facts, alloc: &Allocation) -> bool {
    alloc.client == ClientStatus::Running
        && alloc.is_wanted()
        && facts
            .jobs
            .get(&alloc.job)
            .is_some_and(|job| job.submitted_at > Some(alloc.created_at))
}

fn lacks_fingerprint(facts: &Facts, plugin: &PluginId, alloc: &Allocation) -> bool {
    let detail = facts.plugins.get(plugin).and_then(|it| it.detail.as_ref());
    detail.is_some_and(|it| !it.nodes.contains_key(&alloc.node))
}

/// Whether the allocation of a system job has exited although it should be running. It could be a
/// node plugin that crashed before it left a trace.
fn is_crashed_system_task(facts: &Facts, alloc: &Allocation) -> bool {
    alloc.job_kind == JobKind::System
        && alloc.has_exited()
        && alloc.is_wanted()
        && facts
            .jobs
            .get(&alloc.job)
            .is_some_and(|job| job.wants_to_run())
        && facts.node_is_ready(&alloc.node)
}

/// How many instances Nomad would expect, by its own way of counting, from the jobs that were
/// identified.
fn expected_of_known_jobs(facts: &Facts, specs: &Specs, plugin: &Plugin, role: Role) -> i64 {
    let serves = |tasks: &[PluginTask]| {
        tasks
            .iter()
            .any(|task| task.plugin == plugin.id && task.serves.covers(role))
    };
    let mut expected = facts
        .allocations
        .values()
        .filter(|it| it.job_kind.runs_per_node() && !it.has_ended() && serves(it.plugins()))
        .count();
    for (key, groups) in specs {
        for group in groups.iter().filter(|group| serves(&group.plugins)) {
            let job = &facts.jobs[key];
            expected += if job.kind.runs_per_node() {
                job.queued_in(group)
            } else {
                group.count
            };
        }
    }
    expected as i64
}
