//! Narrows a report to one plugin, namespace or node, for the options of `csiwatch check`.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::access::Access;
use crate::code::Code;
use crate::diagnosis::{Finding, causes};
use crate::facts::{Facts, Scope};
use crate::names::{Key, Kind, Ref};
use crate::report::Report;
use crate::state::{Disk, NodeReport, PluginReport, State, VolumeReport};
use crate::table::Table;

#[derive(Clone, Debug, Default)]
pub struct Focus {
    pub plugin: Option<String>,
    pub namespace: Option<String>,
    /// A node's name, or the start of its ID.
    pub node: Option<String>,
}

impl Focus {
    /// Fails if the viewer may not read what the focus names. Call it before [`Self::narrow`],
    /// whose errors would reveal whether a hidden object exists.
    pub fn check_access(&self, access: &Access) -> Result<(), String> {
        let mut named = Vec::new();
        if let Some(id) = &self.plugin {
            named.push(Ref::plugin(id.as_str()));
        }
        // The right to either kind of volume will do.
        if let Some(namespace) = &self.namespace
            && !access.reads(&Ref::new(Kind::HostVolume, Some(namespace), ""))
        {
            named.push(Ref::volume(&Key::new(namespace.as_str(), "")));
        }
        if let Some(node) = &self.node {
            named.push(Ref::node(node.as_str(), ""));
        }
        match named.iter().find(|object| !access.reads(object)) {
            Some(hidden) => Err(format!(
                "For that, your token needs {}.",
                access.right_to_read(hidden)
            )),
            None => Ok(()),
        }
    }

    /// Fails if the focus matches nothing, because an empty report would read as a healthy one.
    pub fn narrow(&self, mut report: Report) -> Result<Report, String> {
        // Narrowing drops every node, so the node must be looked up first.
        let node = match &self.node {
            Some(name) => Some(report.node_by_name_or_id(name)?.clone()),
            None => None,
        };
        if let Some(id) = &self.plugin {
            report = narrow_to_plugin(&report, id)?;
        }
        if let Some(namespace) = &self.namespace {
            report = narrow_to_namespace(&report, namespace)?;
        }
        if let Some(node) = &node {
            report = narrow_to_node(report, node);
        }
        Ok(report)
    }
}

/// Keeps the plugin, its volumes, and the jobs and allocations that run it or use those volumes.
fn narrow_to_plugin(report: &Report, id: &str) -> Result<Report, String> {
    let Some(plugin) = report.plugins.get(&Ref::plugin(id)) else {
        return Err(format!("There is no plugin {id:?}."));
    };
    let plugin = &plugin.this;
    let volumes: BTreeSet<_> = report
        .volumes
        .iter()
        .filter(|volume| volume.plugin == *plugin)
        .map(|volume| &volume.this)
        .collect();
    let runs_or_uses = |plugins: &[Ref], used: &[Ref]| {
        plugins.contains(plugin) || used.iter().any(|volume| volumes.contains(volume))
    };
    // Host volumes that cannot be read say nothing against a plugin.
    let mut report = report.clone();
    Arc::make_mut(&mut report.state.facts)
        .gaps
        .retain(|gap| !gap.scope.is_of_host_volumes());
    Ok(keep(&report, None, &|object| {
        if let Some(job) = report.jobs.get(object) {
            runs_or_uses(&job.plugins, &job.volumes)
        } else if let Some(alloc) = report.allocations.get(object) {
            runs_or_uses(&alloc.plugins, &alloc.volumes)
        } else {
            object == plugin || volumes.contains(object)
        }
    }))
}

fn narrow_to_namespace(report: &Report, namespace: &str) -> Result<Report, String> {
    let is_within = |object: &Ref| object.namespace.as_deref() == Some(namespace);
    // A static host volume has no namespace, and belongs to those of its jobs.
    let jobs = report.jobs.iter().filter(|job| is_within(&job.this));
    let used: BTreeSet<_> = jobs.flat_map(|job| &job.host_volumes).collect();
    let narrowed = keep(report, None, &|object| {
        is_within(object) || used.contains(object)
    });
    if narrowed.volumes.is_empty() && narrowed.host_volumes.is_empty() && narrowed.jobs.is_empty() {
        return Err(format!(
            "Namespace {namespace:?} has no matching volume or job."
        ));
    }
    Ok(narrowed)
}

fn narrow_to_node(mut report: Report, node: &NodeReport) -> Report {
    // An earlier narrowing has dropped the node, and `keep` needs it to judge the gaps.
    report.state.nodes = [node.clone()].into_iter().collect();
    let mut on_node = BTreeSet::from([&node.this]);
    on_node.extend(&node.volumes);
    on_node.extend(&node.host_volumes);
    on_node.extend(&node.allocations);
    keep(&report, Some(node), &|object| on_node.contains(object))
}

type IsChosen<'a> = &'a dyn Fn(&Ref) -> bool;

/// Keeps the chosen objects, the plugins that they depend on, the findings that touch them, and the
/// causes of those findings.
pub(super) fn keep(report: &Report, node: Option<&NodeReport>, is_chosen: IsChosen) -> Report {
    let volumes: Vec<_> = report
        .volumes
        .iter()
        .filter(|it| is_chosen(&it.this))
        .collect();
    let plugins: Vec<_> = report
        .plugins
        .iter()
        .filter(|plugin| keeps_plugin(plugin, &volumes, is_chosen))
        .collect();
    let findings = kept_findings(report, &plugins, node.is_some(), is_chosen);

    // An unreadable volume must not make a narrowed report unknown unless it could affect it.
    let mut facts = Facts::clone(&report.facts);
    facts.gaps.retain(|gap| match &gap.scope {
        Scope::Object(volume) if volume.kind == Kind::Volume => {
            is_chosen(volume) || node.is_some_and(|node| report.bears_on(gap, &node.this))
        }
        _ => true,
    });
    let unchecked = if facts.gaps.is_empty() {
        Vec::new()
    } else {
        report.unchecked.clone()
    };
    let state = State {
        plugins: plugins.into_iter().cloned().collect(),
        volumes: volumes.into_iter().cloned().collect(),
        host_volumes: report
            .host_volumes
            .iter()
            .filter(|it| is_chosen(&it.this))
            .cloned()
            .collect(),
        data_homes: report.data_homes.clone(),
        jobs: report
            .jobs
            .iter()
            .filter(|job| is_chosen(&job.this))
            .cloned()
            .collect(),
        allocations: report
            .allocations
            .iter()
            .filter(|alloc| is_chosen(&alloc.this))
            .cloned()
            .collect(),
        nodes: node.into_iter().cloned().collect(),
        disks: report
            .disks
            .iter()
            .filter(|disk| keeps_disk(disk, is_chosen))
            .cloned()
            .collect(),
        has_unknown_disks: report.has_unknown_disks,
        silent_probes: report.silent_probes.clone(),
        waiting_for_unregistered: report.waiting_for_unregistered.clone(),
        forgotten_writers: report.forgotten_writers.clone(),
        orphans_and_lost_writers: report.orphans_and_lost_writers.clone(),
        facts: facts.into(),
        lookups: Default::default(),
    };
    Report {
        state,
        findings,
        unchecked,
        maintenance: report.maintenance.clone(),
        stale: report.stale,
        judged_at: report.judged_at,
        changes_at: report.changes_at,
    }
}

fn keeps_plugin(plugin: &PluginReport, kept: &[&VolumeReport], is_chosen: IsChosen) -> bool {
    is_chosen(&plugin.this)
        || kept.iter().any(|volume| volume.plugin == plugin.this)
        || plugin.jobs.iter().any(is_chosen)
        || plugin
            .instances()
            .any(|(_, instance)| is_chosen(instance.node()))
}

fn keeps_disk(disk: &Disk, is_chosen: IsChosen) -> bool {
    let has_chosen_user = disk
        .users()
        .any(|user| user.parties().any(is_chosen) || user.volume.as_ref().is_some_and(is_chosen));
    if disk.volumes.is_empty() {
        has_chosen_user || is_chosen(&Ref::plugin(&disk.name.plugin))
    } else {
        has_chosen_user || disk.volumes.iter().any(is_chosen)
    }
}

fn kept_findings(
    report: &Report,
    plugins: &[&PluginReport],
    is_for_one_node: bool,
    is_chosen: IsChosen,
) -> Table<Finding> {
    let mut ids = BTreeSet::new();
    for finding in report.findings.iter() {
        // A plugin instance that is down on another node is not this node's problem.
        let may_be_elsewhere = is_for_one_node && finding.code == Code::NodePluginDown;
        let is_about_plugin = plugins.iter().any(|plugin| plugin.this == finding.subject);
        if finding.touches().any(is_chosen) || (is_about_plugin && !may_be_elsewhere) {
            ids.extend(causes::chain(&report.findings, finding).map(|cause| &cause.id));
        }
    }
    report
        .findings
        .iter()
        .filter(|finding| ids.contains(&finding.id))
        .cloned()
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_keeps_what_is_named_with_its_findings_and_their_causes() {
        let mut scene = Scene::usual();
        scene
            .writer("covert", "n1")
            .end("covert3", 99)
            .fail("a0", 99)
            .consumer("web", AccessMode::SingleNodeWriter);
        scene.volume("web").spec.plugin = "old".into();
        let outline = |scene: &Scene, focus: &super::Focus| match focus.narrow(scene.report()) {
            Err(why) => format!("refused | {why}"),
            Ok(it) => {
                let objects = it
                    .plugins
                    .iter()
                    .map(|it| &it.this)
                    .chain(it.volumes.iter().map(|it| &it.this));
                let rest = it
                    .jobs
                    .iter()
                    .map(|it| &it.this)
                    .chain(it.allocations.iter().map(|it| &it.this));
                format!(
                    "{} | [{}] {} {} gaps {}",
                    joined(objects),
                    joined(rest),
                    joined(it.findings.iter().map(|it| &it.id)),
                    it.facts.gaps.len(),
                    it.unchecked.len().min(1)
                )
            }
        };
        cases!(focus = super::Focus::default(), outline(&scene, &focus);
            "a plugin": focus.plugin = Some("old".into()) => "old, web | [web] | node-plugin-down:old | !disk",
            "the other": focus.plugin = Some("disk".into())
                => "disk, covert-team/covert, db | [covert-team/covert, db, nodes, a0, a1, a2, covert3] | !old",
            "a namespace": focus.namespace = Some("covert-team".into())
                => "disk, covert-team/covert | claim-stale | node-plugin-down:disk | !consumer-without",
            "a node": focus.node = Some("n1".into())
                => "disk, covert-team/covert | [a1, covert3] | claim-stale | !node-plugin-down",
            "the sick node": focus.node = Some("n0".into())
                => "disk, db | consumer-without-plugin:a2, node-plugin-down:disk | !claim-stale",
            "no such plugin": focus.plugin = Some("dsik".into()) => "refused | no plugin",
            "no such namespace": focus.namespace = Some("team".into()) => "refused | has no matching",
            "no such node": focus.node = Some("x".into()) => "refused | No node",
        );
        let on_n1 = super::Focus {
            node: Some("n1".into()),
            ..Default::default()
        };
        cases!(s = Scene::usual(), outline(&s, &on_n1);
            "an unread volume elsewhere": s.hide_claims("db") => "disk | 0 gaps 0",
            "one that may be here": s.end("a2", 99).hide_claims("db") => "disk | 1 gaps 1",
            "another gap": s.hide_spec("db") => "disk | 1 gaps 1",
        );
    }
}
