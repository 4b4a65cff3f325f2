//! Narrows a report to one plugin, namespace or node.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::access::Access;
use crate::code::Code;
use crate::diagnosis::{Finding, causes};
use crate::facts::{Facts, Scope};
use crate::names::{Key, Kind, Ref};
use crate::report::Report;
use crate::state::{Disk, NodeReport, PluginReport, State, VolumeReport};

#[derive(Clone, Debug, Default)]
pub struct Focus {
    pub plugin: Option<String>,
    pub namespace: Option<String>,
    /// A name, or the start of an ID.
    pub node: Option<String>,
}

impl Focus {
    /// Whether it names something would tell a viewer of what they may not read.
    pub fn require_sight(&self, access: &Access) -> Result<(), String> {
        let plugin = self.plugin.as_deref().map(Ref::plugin);
        let namespace = self
            .namespace
            .as_deref()
            .map(|name| Ref::volume(&Key::new(name, "")));
        let named = plugin
            .into_iter()
            .chain(namespace)
            .chain(self.node.as_deref().map(|id| Ref::node(id, "")));
        let mut hidden = named.filter(|it| !access.reads(it));
        hidden.next().map_or(Ok(()), |it| {
            Err(format!(
                "For that, your token needs {}.",
                access.right_to_read(&it)
            ))
        })
    }

    /// Fails when it names nothing, because an empty report would read as a healthy one.
    pub fn narrow(&self, mut report: Report) -> Result<Report, String> {
        let node = self
            .node
            .as_ref()
            .map(|name| report.node_called(name).cloned())
            .transpose()?;
        if let Some(id) = &self.plugin {
            let plugin = report
                .plugins
                .get(&Ref::plugin(id.as_str()))
                .ok_or(format!("There is no plugin {id:?}."))?
                .this
                .clone();
            let volumes = report
                .volumes
                .iter()
                .filter(|volume| volume.plugin == plugin)
                .map(|volume| volume.this.clone());
            let volumes: BTreeSet<_> = volumes.collect();
            let concerns = |plugins: &[Ref], used: &[Ref]| {
                plugins.contains(&plugin) || used.iter().any(|it| volumes.contains(it))
            };
            report = keep(&report, None, |object| {
                *object == plugin
                    || volumes.contains(object)
                    || report
                        .jobs
                        .get(object)
                        .is_some_and(|job| concerns(&job.plugins, &job.volumes))
                    || report
                        .allocations
                        .get(object)
                        .is_some_and(|alloc| concerns(&alloc.plugins, &alloc.volumes))
            });
        }
        if let Some(namespace) = &self.namespace {
            report = keep(&report, None, |object| {
                object.namespace.as_deref() == Some(namespace)
            });
            if report.volumes.is_empty() && report.jobs.is_empty() {
                return Err(format!(
                    "Namespace {namespace:?} has no matching CSI volume or job."
                ));
            }
        }
        if let Some(node) = &node {
            report.state.nodes = [node.clone()].into_iter().collect();
            let here: BTreeSet<_> = [&node.this]
                .into_iter()
                .chain(&node.volumes)
                .chain(&node.allocations)
                .collect();
            report = keep(&report, Some(node), |object| here.contains(object));
        }
        Ok(report)
    }
}

/// The chosen objects, the plugins that they rest on, the findings that touch them, and the causes of those.
fn keep(report: &Report, node: Option<&NodeReport>, chosen: impl Fn(&Ref) -> bool) -> Report {
    let volumes: Vec<&VolumeReport> = report
        .volumes
        .iter()
        .filter(|volume| chosen(&volume.this))
        .collect();
    let supports = |plugin: &&PluginReport| {
        chosen(&plugin.this)
            || volumes.iter().any(|volume| volume.plugin == plugin.this)
            || plugin.jobs.iter().any(&chosen)
            || plugin
                .instances()
                .any(|(_, instance)| chosen(instance.node()))
    };
    let plugins: Vec<_> = report.plugins.iter().filter(supports).collect();
    let matters = |finding: &&Finding| {
        // An instance that is down on another node is not this node's problem.
        let elsewhere = node.is_some() && finding.code == Code::NodePluginDown;
        finding.touches().any(&chosen)
            || !elsewhere && plugins.iter().any(|plugin| plugin.this == finding.subject)
    };
    let with_causes = |finding| causes::chain(&report.findings, finding);
    let ids: BTreeSet<_> = report
        .findings
        .iter()
        .filter(matters)
        .flat_map(with_causes)
        .map(|finding| &finding.id)
        .collect();
    // A volume that cannot be read says nothing against what it does not bear on.
    let mut facts = Facts::clone(&report.facts);
    facts.gaps.retain(|gap| match &gap.scope {
        Scope::Object(volume) if volume.kind == Kind::Volume => {
            chosen(volume) || node.is_some_and(|node| report.bears_on(gap, &node.this))
        }
        _ => true,
    });
    let unchecked = report
        .unchecked
        .iter()
        .filter(|_| !facts.gaps.is_empty())
        .cloned()
        .collect();
    let is_chosen = |disk: &&Arc<Disk>| {
        let of_users = disk
            .users()
            .flat_map(|user| user.parties().chain(&user.volume));
        disk.volumes.iter().chain(of_users).any(&chosen)
            || disk.volumes.is_empty() && chosen(&Ref::plugin(&disk.name.plugin))
    };
    let state = State {
        plugins: plugins.into_iter().cloned().collect(),
        volumes: volumes.into_iter().cloned().collect(),
        jobs: report
            .jobs
            .iter()
            .filter(|job| chosen(&job.this))
            .cloned()
            .collect(),
        allocations: report
            .allocations
            .iter()
            .filter(|alloc| chosen(&alloc.this))
            .cloned()
            .collect(),
        nodes: node.into_iter().cloned().collect(),
        disks: report.disks.iter().filter(is_chosen).cloned().collect(),
        has_nameless: report.has_nameless,
        waiting_for_none: report.waiting_for_none.clone(),
        forgotten_writers: report.forgotten_writers.clone(),
        unaccounted: report.unaccounted.clone(),
        facts: facts.into(),
        joins: Default::default(),
    };
    let findings = report
        .findings
        .iter()
        .filter(|finding| ids.contains(&finding.id))
        .cloned()
        .collect();
    Report {
        state,
        findings,
        unchecked,
        stale: report.stale,
        judged_at: report.judged_at,
        changes_at: report.changes_at,
    }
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
