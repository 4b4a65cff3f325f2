//! Adds the figures that change every few seconds to a copy of a report: usage, I/O, and when each
//! probe was last heard. They are kept out of the report so that it need not be derived again.

use std::sync::Arc;

use jiff::Timestamp;

use crate::action::Action;
use crate::code::Code;
use crate::diagnosis::{Evidence, Finding};
use crate::facts::{Io, Usage};
use crate::plans::{Size, Suggestion};
use crate::report::Report;
use crate::state::{ClaimState, Disk, DiskUser, HostVolumeReport, NodeReport, VolumeReport};
use crate::survey::{Figures, HostWrites};
use crate::text::{bytes, latency, rate, span};

/// A report with its figures added. It is made once, and shared by the views of all viewers.
#[derive(Clone, Debug)]
pub struct ReportWithFigures {
    pub(super) whole: Arc<Report>,
    pub(super) with_figures: Report,
    pub(super) host_writes: HostWrites,
}

impl ReportWithFigures {
    pub fn new(whole: Arc<Report>, figures: &Figures) -> Self {
        // Only the rows that get figures are copied. The others stay shared with `whole`.
        let mut report = Report::clone(&whole);
        report.state.volumes.update_where(
            |volume| has_figures(volume, figures),
            |volume| add_to_volume(volume, figures),
        );
        report.state.host_volumes.update_where(
            |volume| {
                let key = volume.this.disk_key();
                figures.usage.contains_key(&key) || figures.io.contains_key(&key)
            },
            |volume| add_to_host_volume(volume, figures),
        );
        report.state.nodes.update_where(
            |node| node.probe.is_some(),
            |node| add_to_node(node, figures),
        );
        report.findings.update_where(
            |finding| matches!(finding.code, Code::VolumeFilling | Code::VolumeSlow),
            |finding| {
                finding.lead_with(latest_measurement(finding, figures));
                suggest_a_size(finding, &whole, figures);
            },
        );
        Self {
            with_figures: report,
            host_writes: figures.host_writes.clone(),
            whole,
        }
    }
}

fn has_figures(volume: &VolumeReport, figures: &Figures) -> bool {
    !volume.mounts.is_empty()
        || figures.usage.contains_key(&volume.spec().key)
        || has_unclaimed_writer(&volume.disk)
}

fn add_to_volume(volume: &mut VolumeReport, figures: &Figures) {
    volume.usage = figures.usage.get(&volume.spec().key).cloned();
    volume.io = figures.io.get(&volume.spec().key).cloned();
    for mount in &mut volume.mounts {
        mount.seen_at = figures.heard_at.get(&(&mount.node).into()).copied();
    }
    if has_unclaimed_writer(&volume.disk) {
        for writer in &mut Arc::make_mut(&mut volume.disk).writers {
            add_host_writes(&figures.host_writes, writer);
        }
    }
}

fn add_to_host_volume(volume: &mut HostVolumeReport, figures: &Figures) {
    let key = volume.this.disk_key();
    volume.usage = figures.usage.get(&key).cloned();
    volume.io = figures.io.get(&key).cloned();
}

fn add_to_node(node: &mut NodeReport, figures: &Figures) {
    if let Some(probe) = &mut node.probe {
        probe.heard_at = figures.heard_at.get(&(&node.this).into()).copied();
    }
}

/// The evidence for a finding that a volume is slow or filling up.
fn latest_measurement(finding: &Finding, figures: &Figures) -> Option<Evidence> {
    let volume = finding.subject.disk_key();
    if finding.code == Code::VolumeSlow {
        let io = figures.io.get(&volume)?;
        Some(Evidence::new(describe_io(io).into()).at(io.measured_at))
    } else {
        let usage = figures.usage.get(&volume)?;
        Some(Evidence::new(describe_usage(usage).into()).at(usage.measured_at))
    }
}

/// Adds to the remedy of growing the size that its plan would suggest, and how long that would last.
fn suggest_a_size(finding: &mut Finding, report: &Report, figures: &Figures) {
    let Some(volume) = report.volumes.get(&finding.subject) else {
        return;
    };
    let key = &volume.spec().key;
    let usage = figures.usage.get(key).map(AsRef::as_ref);
    let Some(size) = Suggestion::of(volume, report.facts.disks.file_systems.get(key), usage) else {
        return;
    };
    let more = match size.lasts {
        Some(time) => format!(
            " At {} it would last about {}, as it grows now.",
            bytes(size.bytes),
            span(time)
        ),
        None => format!(" csiwatch suggests {}.", bytes(size.bytes)),
    };
    for remedy in Arc::make_mut(&mut finding.remedies) {
        if remedy.action == Some(Action::GrowVolume) {
            remedy.text = remedy.text.clone().then(more.as_str());
            remedy
                .options
                .insert("size".into(), Size::Bytes(size.bytes).to_string());
        }
    }
}

fn is_unclaimed(writer: &DiskUser) -> bool {
    writer.claim != Some(ClaimState::Live)
}

fn has_unclaimed_writer(disk: &Disk) -> bool {
    disk.writers.iter().any(is_unclaimed)
}

/// For a writer without a live claim, notes whether its host is still writing to the disk.
pub(super) fn add_host_writes(writes: &HostWrites, writer: &mut DiskUser) {
    if is_unclaimed(writer)
        && let (Some(node), Some(volume)) = (&writer.node, &writer.volume)
    {
        writer.host_is_writing = writes.is_writing(&node.into(), &volume.key());
    }
}

fn describe_io(io: &Io) -> String {
    let read = rate(io.read_bytes_per_second);
    let written = rate(io.write_bytes_per_second);
    let mut text = format!("It reads {read} and writes {written}.");
    if let Some(seconds) = io.latency_seconds {
        text += &format!(" A request takes {}.", latency(seconds));
    }
    text
}

pub fn describe_usage(usage: &Usage) -> String {
    let (used, total) = (bytes(usage.bytes_used), bytes(usage.bytes_total));
    let percent = (100.0 * usage.bytes_share()).ceil();
    let inodes = usage.inodes_percent.ceil();
    let forecast = usage_forecast(usage, usage.measured_at);
    format!("{used} of {total} are used ({percent}%), and {inodes}% of the inodes. {forecast}")
}

/// Says when the volume will be full, or why that is not known.
pub fn usage_forecast(usage: &Usage, now: Timestamp) -> String {
    if usage.bytes_used >= usage.bytes_total || usage.inodes_percent >= 100.0 {
        return "It is full.".into();
    }
    match usage.full_at.map(|at| at.duration_since(now)) {
        Some(left) if left.is_positive() => format!("It will be full in about {}.", span(left)),
        Some(_) => "By its last forecast, it is full by now.".into(),
        None if usage.has_enough_history => "No forecast: it is not growing steadily.".into(),
        None => "No forecast yet: that takes half an hour of figures.".into(),
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_writer_in_doubt_shows_whether_its_host_is_writing() {
        let outline = |s: &Scene| {
            let mut survey = survey::Survey::default();
            for host in s.facts.disks.hosts.values() {
                survey.record_probe_report(host.clone());
            }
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
            "it writes": s.measure_io("n0", [writes.clone()]) => "Some(true)",
            "its volume is gone": s.measure_io("n0", [writes.clone()]).deregister("db") => "Some(true)",
            "it rests": s.measure_io("n0", [io("a2", "db", 0.0, 0.0)]) => "Some(false)",
            "a shared device": s.measure_io("n0", [IoReading { is_shared: true, ..writes.clone() }]) => "None",
            "its probe is silent": s.measure_io("n0", [writes.clone()]).report_again("n0", 31) => "None",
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
        survey.record_probe_report(scene.facts.disks.hosts[&"n0".into()].clone());
        survey.reconcile(&scene.facts, ago(0));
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
