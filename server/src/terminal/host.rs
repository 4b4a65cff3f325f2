//! What `csiwatch probe --once` prints.

use domain::facts::{Mount, MountState, Reading};
use domain::{Sentence, Tone, bytes, count};

use super::paint::{plain, tinted};
use crate::probe::Look;

pub fn describe(
    Look {
        report, readings, ..
    }: &Look,
) -> String {
    let mut lines = vec![format!(
        "Node {} has {} of CSI volumes.",
        report.node,
        count(report.mounts.len(), "mount")
    )];
    lines.extend(report.mounts.iter().map(|mount| line(mount, readings)));
    if !report.sees_processes {
        lines.push("Not every process can be seen. Run it as root, on the host itself.".into());
    }
    lines.join("\n")
}

fn line(mount: &Mount, readings: &[Reading]) -> String {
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
    let whose = mount.of.allocation.as_ref().map_or("staging".into(), |id| {
        format!("allocation {:.8}", id.as_str())
    });
    let is_its = |it: &&Reading| {
        Some(&it.allocation) == mount.of.allocation.as_ref() && it.volume == mount.of.volume
    };
    let mut details = vec![whose, format!("{} on {}", mount.fs_type, mount.device)];
    details.extend(
        readings
            .iter()
            .find(is_its)
            .map(|it| format!("{} of {} used", bytes(it.bytes_used), bytes(it.bytes_total))),
    );
    details.extend(mount.fault.map(|fault| fault.to_string()));
    details.extend(mount.error.clone());
    if mount.recorded_errors > 0 {
        details.push(format!(
            "{} on record",
            count(mount.recorded_errors as usize, "error")
        ));
    }
    if !mount.processes.is_empty() {
        details.push(Sentence::all(mount.processes.iter().map(ToString::to_string)).to_string());
    }
    format!(
        "{} {}: {}",
        tinted(tone, format!("{state:9}")),
        plain(&mount.of.volume),
        plain(details.join(", "))
    )
}
