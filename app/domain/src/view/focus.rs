//! Narrows a report to one plugin, namespace or node.

use std::collections::BTreeSet;

use crate::finding::{Code, Finding};
use crate::report::{NodeReport, PluginReport, VolumeReport};
use crate::{Ref, Report, causes};

#[derive(Clone, Debug, Default)]
pub struct Focus {
    pub plugin: Option<String>,
    pub namespace: Option<String>,
    /// A name, or the start of an ID.
    pub node: Option<String>,
}

impl Focus {
    /// Fails when it names nothing, because an empty report would read as a healthy one.
    pub fn narrow(&self, mut report: Report) -> Result<Report, String> {
        if let Some(id) = &self.plugin {
            let plugin =
                report.plugins.get(&Ref::plugin(id)).ok_or(format!("There is no plugin {id:?}."))?.this.clone();
            let volumes =
                report.volumes.iter().filter(|volume| volume.plugin == plugin).map(|volume| volume.this.clone());
            let volumes: BTreeSet<_> = volumes.collect();
            let concerns =
                |plugins: &[Ref], used: &[Ref]| plugins.contains(&plugin) || used.iter().any(|it| volumes.contains(it));
            report = keep(&report, None, |object| {
                *object == plugin
                    || volumes.contains(object)
                    || report.jobs.get(object).is_some_and(|job| concerns(&job.plugins, &job.volumes))
                    || report.allocations.get(object).is_some_and(|alloc| concerns(&alloc.plugins, &alloc.volumes))
            });
        }
        if let Some(namespace) = &self.namespace {
            report = keep(&report, None, |object| object.namespace.as_deref() == Some(namespace));
            if report.volumes.is_empty() && report.jobs.is_empty() {
                return Err(format!("Namespace {namespace:?} has no matching CSI volume or job."));
            }
        }
        if let Some(name) = &self.node {
            let node = report.node_called(name)?;
            let here: BTreeSet<_> = [&node.this].into_iter().chain(&node.volumes).chain(&node.allocations).collect();
            report = keep(&report, Some(node), |object| here.contains(object));
        }
        Ok(report)
    }
}

/// The chosen objects, the plugins that they rest on, the findings that touch them, and the causes of those.
fn keep(report: &Report, node: Option<&NodeReport>, chosen: impl Fn(&Ref) -> bool) -> Report {
    let volumes: Vec<&VolumeReport> = report.volumes.iter().filter(|volume| chosen(&volume.this)).collect();
    let supports = |plugin: &&PluginReport| {
        chosen(&plugin.this)
            || volumes.iter().any(|volume| volume.plugin == plugin.this)
            || plugin.jobs.iter().any(&chosen)
            || plugin.instances().any(|(_, instance)| chosen(instance.node()))
    };
    let plugins: Vec<_> = report.plugins.iter().filter(supports).collect();
    let matters = |finding: &&Finding| {
        // An instance that is down on another node is not this node's problem.
        let elsewhere = node.is_some() && finding.code == Code::NodePluginDown;
        finding.touches().any(&chosen) || !elsewhere && plugins.iter().any(|plugin| plugin.this == finding.subject)
    };
    let with_causes = |finding| causes::chain(&report.findings, finding);
    let ids: BTreeSet<_> =
        report.findings.iter().filter(matters).flat_map(with_causes).map(|finding| &finding.id).collect();
    Report {
        findings: report.findings.iter().filter(|finding| ids.contains(&finding.id)).cloned().collect(),
        plugins: plugins.into_iter().cloned().collect(),
        volumes: volumes.into_iter().cloned().collect(),
        jobs: report.jobs.iter().filter(|job| chosen(&job.this)).cloned().collect(),
        allocations: report.allocations.iter().filter(|alloc| chosen(&alloc.this)).cloned().collect(),
        ..report.clone()
    }
}
