//! Adds to a copy of a report what changes too often to be derived.

use std::sync::Arc;

use crate::code::Code;
use crate::diagnosis::Evidence;
use crate::facts::Usage;
use crate::report::Report;
use crate::state::VolumeReport;
use crate::survey::Figures;
use crate::text::{bytes, span};

/// A report with its figures, from which every viewer's copy is cut.
#[derive(Clone, Debug)]
pub struct Measured {
    pub(super) whole: Arc<Report>,
    pub(super) with_figures: Report,
}

impl Measured {
    pub fn new(whole: Arc<Report>, figures: &Figures) -> Self {
        Self { with_figures: add(figures, &whole), whole }
    }
}

fn add(figures: &Figures, whole: &Report) -> Report {
    let (mut report, heard_at) = (whole.clone(), |node| figures.heard_at.get(&node).copied());
    let has_figures = |it: &VolumeReport| !it.mounts.is_empty() || figures.usage.contains_key(&it.spec().key);
    report.state.volumes.update_where(has_figures, |volume| {
        volume.usage = figures.usage.get(&volume.spec().key).cloned();
        volume.mounts.iter_mut().for_each(|mount| mount.seen_at = heard_at((&mount.node).into()));
    });
    report.state.nodes.update_where(
        |node| node.probe.is_some(),
        |node| node.probe.iter_mut().for_each(|probe| probe.heard_at = heard_at((&node.this).into())),
    );
    report.findings.update_where(
        |finding| finding.code == Code::VolumeFilling,
        |finding| {
            let usage = figures.usage.get(&finding.subject.key());
            finding.lead_with(usage.map(|usage| Evidence::new(usage.describe().into()).at(usage.measured_at)));
        },
    );
    report
}

impl Usage {
    pub fn describe(&self) -> String {
        let (used, total, inodes) = (bytes(self.bytes_used), bytes(self.bytes_total), self.inodes_percent.ceil());
        let forecast =
            self.full_at.map(|at| format!(" It will be full in about {}.", span(at.duration_since(self.measured_at))));
        let percent = (100.0 * self.bytes_share()).ceil();
        format!("{used} of {total} are used ({percent}%), and {inodes}% of the inodes.{}", forecast.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_view_has_the_figures_of_what_its_viewer_may_read() {
        let (mut scene, mut survey) =
            (Scene::usual().writer("covert", "n0").probe("n0", 3).clone(), survey::Survey::default());
        scene.measure("n0", [reading("a2", "db", 90), reading("covert3", "covert", 99)]);
        survey.hear(scene.facts.disks.hosts[&"n0".into()].clone());
        survey.settle(&scene.facts, ago(0));
        scene.facts.disks = survey.disks();
        let view = View::with(scene.report().into(), &default_only(), &Default::default(), &survey.figures());
        let json =
            serde_json::json!((view.volumes.iter().collect::<Vec<_>>(), view.findings.iter().collect::<Vec<_>>()));
        let db = &json[0][0];
        assert_eq!((db["usage"]["bytes_used"].as_u64(), db["verified"].as_bool()), (Some(90 << 20), Some(true)));
        assert_eq!(db["mounts"][0]["seen_at"], serde_json::json!(ago(3)));
        assert_eq!(view.nodes.iter().flat_map(|it| it.probe.as_ref()?.heard_at).collect::<Vec<_>>(), [ago(3)]);
        assert!(
            json.to_string().contains("90.0 MiB of 100.0 MiB are used (90%)") && !json.to_string().contains("99.0 MiB")
        );
    }
}
