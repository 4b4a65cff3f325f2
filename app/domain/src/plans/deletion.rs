//! The checklist that says whether a volume's disk is safe to delete. csiwatch deletes no disk
//! itself. Nomad destroys the disk before it looks at the claims, and never looks for other volumes
//! on it, so the answer must come first.

use super::reboot::Precondition;
use super::steps::is_routable;
use crate::facts::{DiskSnapshots, Feature, SnapshotListState, Support};
use crate::names::Ref;
use crate::report::Report;
use crate::state::VolumeReport;
use crate::text::{Sentence, count, shell};

#[derive(Debug)]
pub struct Deletion {
    pub answer: Safety,
    pub checklist: Vec<Precondition>,
    /// What else bears on the answer, or on the command.
    pub notes: Vec<Sentence>,
    /// Only when the answer is yes.
    pub command: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Safety {
    Yes,
    No,
    #[strum(to_string = "Cannot tell")]
    Unknown,
}

impl Deletion {
    /// `snapshots` are those of the volume's disk, as far as the asker may read them.
    pub(crate) fn of(report: &Report, volume: &VolumeReport, snapshots: &DiskSnapshots) -> Self {
        let unread = what_is_unread(report, volume);
        let can_have_snapshots = snapshots.state != SnapshotListState::Unsupported
            || report
                .facts
                .supports(&volume.spec().plugin, Feature::TakeSnapshots);
        let knows_snapshots = snapshots.is_known() || !can_have_snapshots;
        let checklist = vec![
            line(
                [
                    "Nothing uses its disk",
                    "Its disk is in use, or may be",
                    "Whether its disk is in use is not known",
                ],
                users(report, volume),
                unread.is_none(),
            ),
            line(
                [
                    "No other volume names its disk",
                    "Another volume names its disk",
                    "Other volumes on its disk are not known",
                ],
                twins(report, volume),
                unread.is_none(),
            ),
            line(
                [
                    "No job asks for it",
                    "A job asks for it",
                    "Which jobs ask for it is not known",
                ],
                jobs(report, volume),
                unread.is_none(),
            ),
            line(
                [
                    "No volume snapshot is being taken",
                    "A volume snapshot is being taken",
                    "Its volume snapshots are not known",
                ],
                unfinished(snapshots),
                knows_snapshots,
            ),
        ];
        let mut deletion = Self {
            answer: Safety::No,
            checklist,
            notes: Vec::new(),
            command: None,
        };
        if !is_routable(&volume.this) {
            deletion.notes.push(say!("Nomad could delete another volume in its place, because of the / or the dots in its ID."));
        } else if deletion.checklist.iter().all(|it| it.holds == Some(true)) {
            deletion.answer = Safety::Yes;
            deletion.notes.push(what_is_left(snapshots));
            deletion.add_command(report, volume);
        } else if deletion.checklist.iter().all(|it| it.against.is_empty()) {
            deletion.answer = Safety::Unknown;
            deletion
                .notes
                .extend(unread.or(snapshots.reason.as_deref().map(Sentence::from)));
        }
        deletion
    }

    fn add_command(&mut self, report: &Report, volume: &VolumeReport) {
        let words = match report
            .facts
            .support(&volume.spec().plugin, Feature::CreateDisks)
        {
            Support::Yes => "volume delete",
            Support::PluginLacks => {
                let text = "Plugin {} cannot delete a disk. Deregister the volume, and delete the disk at your storage provider.";
                self.notes.push(say!(text, &volume.plugin));
                "volume deregister"
            }
            _ => {
                self.notes.push(say!(
                    "Nomad can delete it only while a controller of {} is healthy.",
                    &volume.plugin
                ));
                "volume delete"
            }
        };
        self.command = Some(shell::nomad(words, &volume.this));
        shell::name_region(&mut self.command, report.facts.cluster.region_to_name());
    }
}

/// `texts` are for when the condition holds, when it does not, and when that is not known.
fn line(texts: [&'static str; 3], against: Vec<Sentence>, is_known: bool) -> Precondition {
    let (text, holds) = match (against.is_empty(), is_known) {
        (true, true) => (texts[0], Some(true)),
        (false, _) => (texts[1], Some(false)),
        (true, false) => (texts[2], None),
    };
    Precondition {
        text,
        holds,
        against,
    }
}

fn what_is_unread(report: &Report, volume: &VolumeReport) -> Option<Sentence> {
    if report.stale {
        return Some("Nomad cannot be read.".into());
    }
    if report.forgotten_writers.contains_key(&volume.plugin) {
        return Some(
            "csiwatch's memory was damaged, so the disk may have writers that it no longer knows."
                .into(),
        );
    }
    report
        .gaps_affecting(&volume.this)
        .next()
        .map(|gap| gap.sentence())
}

/// A dead claim counts too: Nomad would destroy the disk, and then refuse to drop the volume.
fn users(report: &Report, volume: &VolumeReport) -> Vec<Sentence> {
    let users = report
        .disks_of(volume.spec())
        .into_iter()
        .flat_map(|disk| disk.users());
    let mut against: Vec<_> = users.map(|user| user.still_there()).collect();
    if against.is_empty() {
        against.extend(
            volume
                .claims
                .iter()
                .map(|claim| volume.still_claimed_by(claim)),
        );
    }
    // The provider also sees hosts that are not in this cluster.
    if against.is_empty()
        && let Some(word) = &volume.provider
        && !word.attached_to.is_empty()
    {
        against.push(say!(
            "When it was last asked, the provider had it attached to {}.",
            Sentence::list(&word.attached_to)
        ));
    }
    against
}

/// A driver deletes by the external ID alone, so a volume that names another folder of the same
/// storage counts too.
fn twins(report: &Report, volume: &VolumeReport) -> Vec<Sentence> {
    let mut twins: Vec<_> = report
        .facts
        .volumes_on_disk_of(volume.spec())
        .map(|spec| Ref::volume(&spec.key))
        .collect();
    twins.extend(volume.disk.volumes.iter().cloned());
    twins.retain(|it| *it != volume.this);
    Ref::distinct(twins)
        .iter()
        .map(|twin| say!("{} would lose its data too.", twin))
        .collect()
}

/// A stopped job may be stopped only for now.
fn jobs(report: &Report, volume: &VolumeReport) -> Vec<Sentence> {
    let mut against = Vec::new();
    for job in report
        .jobs
        .iter()
        .filter(|job| job.volumes.contains(&volume.this))
    {
        against.push(if volume.jobs.contains(&job.this) {
            say!("Job {} needs it.", &job.this)
        } else {
            say!(
                "Job {} needs it when it runs again. If it never will, purge it.",
                &job.this
            )
        });
    }
    against
}

fn unfinished(snapshots: &DiskSnapshots) -> Vec<Sentence> {
    let unfinished = snapshots.items.iter().filter(|it| !it.snapshot.ready);
    unfinished
        .map(|it| {
            say!(
                "{} is not ready, and still needs the disk.",
                &it.snapshot.id
            )
        })
        .collect()
}

fn what_is_left(snapshots: &DiskSnapshots) -> Sentence {
    match snapshots.items.len() {
        0 => say!("It has no volume snapshot, so its data would be gone for good."),
        number => say!(
            "It has {}. Most providers keep those, but some delete them with the disk, or refuse.",
            count(number, "volume snapshot")
        ),
    }
}

#[cfg(test)]
mod tests {
    use crate::facts::{SnapshotList, VolumeSnapshot};
    use crate::testing::*;

    fn outline(scene: &Scene, access: &Access) -> String {
        let deletion = scene.view(access).deletion(&volume("db")).unwrap();
        let against = joined(
            deletion
                .checklist
                .iter()
                .flat_map(|it| &it.against)
                .chain(&deletion.notes),
        );
        format!(
            "{} [{}] | {against}",
            deletion.answer,
            joined(&deletion.command)
        )
    }

    fn list_snapshots(scene: &mut Scene, ready: &[bool]) {
        let snapshots = ready.iter().map(|ready| {
            (
                "ext-db".into(),
                VolumeSnapshot {
                    id: "snap".into(),
                    ready: *ready,
                    ..Default::default()
                },
            )
        });
        scene.facts.disks.snapshots.add_list(
            &PLUGIN.into(),
            SnapshotList::new(snapshots.collect(), ago(1), false).into(),
            ago(0),
        );
    }

    #[test]
    fn the_command_shows_only_when_nothing_needs_the_disk() {
        let retired = Scene::growable().exit("a2", 500).purge("db").clone();
        cases!(s = retired.clone(), outline(&s, &Access::Everything);
            "unused": () => "Yes [nomad volume delete -namespace default db] | gone for good",
            "of a plugin that cannot delete": s.fingerprint(Role::Controller, "n1").driver.creates_disks = false => "Yes [nomad volume deregister -namespace default db]",
            "in use": s = Scene::growable() => "No [] | still in use by | Job db needs it",
            "only read": s = Scene::growable().read_in("db", AccessMode::SingleNodeReaderOnly).clone() => "No [] | still in use by",
            "a writer in doubt": s = Scene::with_lost_writer().purge("db").clone() => "No [] | Nobody saw",
            "a dead claim": s = Scene::growable().event("a2", "Started", 900).event("a2", "Terminated", 500).end("a2", 500).purge("db").clone() => "No [] | still claimed",
            "a stopped job": s.job_asking_for("web", "db").stop_job("web") => "No [] | when it runs again",
            "a job that waits": s.job_asking_for("web", "db") => "No [] | Job web needs it",
            "an idle twin elsewhere": s.twin("covert").purge("covert") => "No [] | covert would lose",
            "a snapshot": list_snapshots(&mut s, &[true]) => "Yes [nomad volume delete -namespace default db] | 1 volume snapshot",
            "one that is not ready": list_snapshots(&mut s, &[false]) => "No [] | snap is not ready",
            "snapshots not asked for yet": s.fingerprint(Role::Controller, "n1").driver.lists_snapshots = true => "Cannot tell [] | not been asked",
            "snapshots that cannot be listed": s.fingerprint(Role::Controller, "n1").driver.takes_snapshots = true => "Cannot tell []",
            "an unread namespace": s.gap(Scope::Namespace("other".into())) => "Cannot tell []",
            "an unread job": s.job_asking_for("web", "db").hide_spec("web") => "Cannot tell []",
            "unread claims": s.hide_claims("db") => "Cannot tell []",
            "stale": s.go_stale() => "Cannot tell [] | cannot be read",
        );
        cases!(s = retired, outline(&s, &default_only());
            "a twin that the viewer may not read": s.twin("covert").purge("covert") => "No [] | (a hidden volume) would lose",
        );
    }
}
