//! Adds to a copy of a report what changes too often to be derived.

use std::sync::Arc;

use jiff::Timestamp;

use crate::code::Code;
use crate::diagnosis::Evidence;
use crate::facts::{Io, Usage};
use crate::report::Report;
use crate::state::{ClaimState, Disk, DiskUser, VolumeReport};
use crate::survey::{Figures, HostWrites};
use crate::text::{bytes, latency, rate, span};

/// A report with its figures, from which every viewer's copy is cut.
#[derive(Clone, Debug)]
pub struct Measured {
    pub(super) whole: Arc<Report>,
    pub(super) with_figures: Report,
    pub(super) host_writes: HostWrites,
}

impl Measured {
    pub fn new(whole: Arc<Report>, figures: &Figures) -> Self {
        Self {
            with_figures: add(figures, &whole),
            host_writes: figures.host_writes.clone(),
            whole,
        }
    }
}

fn add(figures: &Figures, whole: &Report) -> Report {
    let (mut report, heard_at) = (whole.clone(), |node| figures.heard_at.get(&node).copied());
    let has_figures = |it: &VolumeReport| {
        !it.mounts.is_empty()
            || figures.usage.contains_key(&it.spec().key)
            || has_unclaimed_writer(&it.disk)
    };
    report.state.volumes.update_where(has_figures, |volume| {
        volume.usage = figures.usage.get(&volume.spec().key).cloned();
        volume.io = figures.io.get(&volume.spec().key).cloned();
        volume
            .mounts
            .iter_mut()
            .for_each(|mount| mount.seen_at = heard_at((&mount.node).into()));
        if has_unclaimed_writer(&volume.disk) {
            let writers = &mut Arc::make_mut(&mut volume.disk).writers;
            writers
                .iter_mut()
                .for_each(|writer| add_writes(&figures.host_writes, writer));
        }
    });
    report.state.nodes.update_where(
        |node| node.probe.is_some(),
        |node| {
            node.probe
                .iter_mut()
                .for_each(|probe| probe.heard_at = heard_at((&node.this).into()))
        },
    );
    report.findings.update_where(
        |finding| matches!(finding.code, Code::VolumeFilling | Code::VolumeSlow),
        |finding| {
            let key = finding.subject.key();
            let figure = match finding.code {
                Code::VolumeSlow => figures
                    .io
                    .get(&key)
                    .map(|io| (io.describe(), io.measured_at)),
                _ => figures
                    .usage
                    .get(&key)
                    .map(|usage| (usage.describe(), usage.measured_at)),
            };
            finding.lead_with(figure.map(|(text, at)| Evidence::new(text.into()).at(at)));
        },
    );
    report
}

fn is_unclaimed(writer: &DiskUser) -> bool {
    writer.claim != Some(ClaimState::Live)
}

fn has_unclaimed_writer(disk: &Disk) -> bool {
    disk.writers.iter().any(is_unclaimed)
}

pub(super) fn add_writes(writes: &HostWrites, writer: &mut DiskUser) {
    if let (Some(node), Some(volume), true) = (&writer.node, &writer.volume, is_unclaimed(writer)) {
        writer.host_is_writing = writes.is_writing(&node.into(), &volume.key());
    }
}

impl Io {
    pub fn describe(&self) -> String {
        let (read, written) = (
            rate(self.read_bytes_per_second),
            rate(self.write_bytes_per_second),
        );
        let time = self
            .latency_seconds
            .map(|seconds| format!(" A request takes {}.", latency(seconds)));
        format!(
            "It reads {read} and writes {written}.{}",
            time.unwrap_or_default()
        )
    }
}

impl Usage {
    pub fn describe(&self) -> String {
        let (used, total, inodes) = (
            bytes(self.bytes_used),
            bytes(self.bytes_total),
            self.inodes_percent.ceil(),
        );
        let percent = (100.0 * self.bytes_share()).ceil();
        format!(
            "{used} of {total} are used ({percent}%), and {inodes}% of the inodes. {}",
            self.outlook(self.measured_at)
        )
    }

    /// When it fills, or why that is not known.
    pub fn outlook(&self, now: Timestamp) -> String {
        match self.full_at.map(|at| at.duration_since(now)) {
            _ if self.bytes_used >= self.bytes_total || self.inodes_percent >= 100.0 => {
                "It is full.".into()
            }
            Some(left) if left.is_positive() => format!("It will be full in about {}.", span(left)),
            Some(_) => "By its last forecast, it is full by now.".into(),
            None if self.has_a_past => "No forecast: it is not growing steadily.".into(),
            None => "No forecast yet: that takes half an hour of figures.".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_writer_in_doubt_shows_whether_its_host_is_writing() {
        let outline = |s: &Scene| {
            let mut survey = survey::Survey::default();
            s.facts
                .disks
                .hosts
                .values()
                .for_each(|host| survey.hear(host.clone()));
            let view = View::with(
                s.report().into(),
                &Access::Everything,
                &Default::default(),
                &survey.figures(ago(0)),
            );
            joined(
                view.doubts()
                    .map(|it| format!("{:?}", it.writer.host_is_writing)),
            )
        };
        let writes = io("a2", "db", 9.0, 0.001);
        cases!(s = Scene::usual().probe("n0", 1).seen(200).crash("n0", 99).end_on_host("a2"), outline(&s);
            "no counters": () => "None",
            "it writes": s.work("n0", [writes.clone()]) => "Some(true)",
            "its volume is gone": s.work("n0", [writes.clone()]).deregister("db") => "Some(true)",
            "it rests": s.work("n0", [io("a2", "db", 0.0, 0.0)]) => "Some(false)",
            "a shared device": s.work("n0", [IoReading { is_shared: true, ..writes.clone() }]) => "None",
            "its probe is silent": s.work("n0", [writes.clone()]).heard("n0", 31) => "None",
        );
    }

    #[test]
    fn a_view_has_the_figures_of_what_its_viewer_may_read() {
        let (mut scene, mut survey) = (
            Scene::usual().writer("covert", "n0").probe("n0", 3).clone(),
            survey::Survey::default(),
        );
        scene.measure(
            "n0",
            [reading("a2", "db", 90), reading("covert3", "covert", 99)],
        );
        survey.hear(scene.facts.disks.hosts[&"n0".into()].clone());
        survey.settle(&scene.facts, ago(0));
        scene.facts.disks = survey.disks();
        let view = View::with(
            scene.report().into(),
            &default_only(),
            &Default::default(),
            &survey.figures(ago(0)),
        );
        let json = serde_json::json!((
            view.volumes.iter().collect::<Vec<_>>(),
            view.findings.iter().collect::<Vec<_>>()
        ));
        let db = &json[0][0];
        assert_eq!(
            (db["usage"]["bytes_used"].as_u64(), db["verified"].as_bool()),
            (Some(90 << 20), Some(true))
        );
        assert_eq!(db["mounts"][0]["seen_at"], serde_json::json!(ago(3)));
        assert_eq!(
            view.nodes
                .iter()
                .flat_map(|it| it.probe.as_ref()?.heard_at)
                .collect::<Vec<_>>(),
            [ago(3)]
        );
        assert!(
            json.to_string()
                .contains("90.0 MiB of 100.0 MiB are used (90%)")
                && !json.to_string().contains("99.0 MiB")
        );
    }
}
