//! What the rules about disks have in common when several host volumes lie on one file system.

use std::collections::BTreeMap;

use crate::action::Action;
use crate::code::Code;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::facts::HostPath;
use crate::names::{Key, Ref};
use crate::state::HostVolumeReport;
use crate::text::Sentence;

/// The host volumes that have an entry in a map by disk key, each with its entry.
pub fn host_volumes_in<'a, T>(
    context: &Context<'a>,
    by_disk_key: &'a BTreeMap<Key, T>,
) -> Vec<(&'a HostVolumeReport, &'a T)> {
    if by_disk_key.is_empty() {
        return Vec::new();
    }
    let volumes = context.state.host_volumes.iter();
    volumes
        .filter_map(|volume| Some((volume, by_disk_key.get(&volume.this.disk_key())?)))
        .collect()
}

/// What the probe last saw at the volume's path.
pub fn seen_at_path<'a>(context: &Context<'a>, volume: &HostVolumeReport) -> Option<&'a HostPath> {
    let (_, seen) = context
        .index
        .hosts
        .path(volume.node.as_ref()?, volume.path.as_ref()?)?;
    Some(seen)
}

/// The steps that stop the jobs which write to these volumes. `why` completes the sentence "Stop
/// the job, ...".
pub fn stop_writers(volumes: &[&HostVolumeReport], why: &str) -> Vec<Remedy> {
    let writers = volumes.iter().flat_map(|it| &it.disk.writers);
    let jobs = Ref::distinct(writers.filter_map(|it| it.job.clone()));
    jobs.iter()
        .map(|job| Remedy::action(say!("Stop {}, {}", job, why), Action::StopJob, job))
        .collect()
}

/// Picks the subject of the one finding about these volumes. A volume stays the subject for as long
/// as it is among them, so that the finding's alert, mute and history outlast a change of users.
pub fn steady_subject<'a>(
    context: &Context,
    code: Code,
    volumes: &[&'a HostVolumeReport],
) -> Option<&'a HostVolumeReport> {
    volumes.iter().copied().min_by_key(|volume| {
        let was_subject = context
            .index
            .clock
            .has_seen(&Finding::id_of(code, &volume.this));
        (
            !was_subject,
            !volume.can_fill(),
            volume.disk.writers.is_empty(),
            &volume.this,
        )
    })
}

/// "pgdata and certs on db-1", with the subject first. Across nodes, each name has its own node.
pub fn describe_host_volumes(
    subject: &HostVolumeReport,
    volumes: &[&HostVolumeReport],
) -> Sentence {
    let mut volumes = volumes.to_vec();
    volumes.sort_by_key(|it| (it.this != subject.this, !it.can_fill(), &it.this.name));
    match &subject.node {
        Some(node) if volumes.iter().all(|it| it.node == subject.node) => {
            say!(
                "{} on {}",
                Sentence::list(volumes.iter().map(|it| &it.this)),
                node
            )
        }
        _ => Sentence::list(volumes.iter().map(|it| it.describe())),
    }
}
