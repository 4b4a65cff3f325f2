//! What `csiwatch probe --once` prints.

use domain::facts::{Mount, MountState, Reading};
use domain::{Sentence, Tone, bytes, count};

use super::paint::{plain, tinted};
use crate::probe::Inspection;

pub fn describe(inspection: &Inspection) -> String {
    let report = &inspection.report;
    let mut lines = vec![format!(
        "Node {} has {} of CSI volumes.",
        report.node,
        count(report.mounts.len(), "mount")
    )];
    for mount in &report.mounts {
        lines.push(mount_line(mount, &inspection.readings));
    }
    if !report.sees_processes {
        lines.push("Not every process can be seen. Run it as root, on the host itself.".into());
    }
    lines.join("\n")
}

fn mount_line(mount: &Mount, readings: &[Reading]) -> String {
    let tone = match mount.state {
        MountState::Ok => Tone::Good,
        MountState::Unchecked => Tone::Unsure,
        _ => Tone::Bad,
    };
    let state = if mount.is_on_host {
        mount.state.to_string()
    } else {
        "held".into()
    };
    format!(
        "{} {}: {}",
        tinted(tone, format!("{state:9}")),
        plain(&mount.of.volume),
        plain(details(mount, readings).join(", "))
    )
}

fn details(mount: &Mount, readings: &[Reading]) -> Vec<String> {
    let allocation = mount.of.allocation.as_ref();
    let owner = match allocation {
        Some(id) => format!("allocation {:.8}", id.as_str()),
        None => "staging".into(),
    };
    let mut details = vec![owner, format!("{} on {}", mount.fs_type, mount.device)];
    let reading = readings
        .iter()
        .find(|it| Some(&it.allocation) == allocation && it.volume == mount.of.volume);
    if let Some(reading) = reading {
        let (used, total) = (bytes(reading.bytes_used), bytes(reading.bytes_total));
        details.push(format!("{used} of {total} used"));
    }
    if let Some(fault) = mount.fault {
        details.push(fault.to_string());
    }
    if let Some(error) = &mount.error {
        details.push(error.clone());
    }
    if mount.recorded_errors > 0 {
        let errors = count(mount.recorded_errors as usize, "error");
        details.push(format!("{errors} on record"));
    }
    if !mount.processes.is_empty() {
        details.push(Sentence::all(mount.processes.iter().map(ToString::to_string)).to_string());
    }
    details
}
