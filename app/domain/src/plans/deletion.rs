//! The checklist that says whether a volume's disk is safe to delete. csiwatch deletes no disk
//! itself. Nomad destroys the disk before it looks at the claims, and never looks for other volumes
//! on it, so the answer must come first.

use jiff::{SignedDuration, Timestamp};

use super::reboot::Precondition;
use super::runs::{Run, RunState};
use super::steps::is_routable;
use crate::facts::{DiskSnapshots, Feature, SnapshotListState, Support};
use crate::names::Ref;
use crate::report::Report;
use crate::state::VolumeReport;
use crate::text::{Sentence, count, shell, span};

/// An older list of a provider proves nothing. This is three of the default `--provider-interval`.
const OLDEST_LIST: SignedDuration = SignedDuration::from_mins(15);

#[derive(Debug)]
pub struct Deletion {
    pub answer: Safety,
    pub checklist: Vec<Precondition>,
    /// What else bears on the answer, or on the command.
    pub notes: Vec<Sentence>,
    /// Only when the answer is yes.
    pub command: Option<String>,
    /// When the provider last listed the disk's volume snapshots.
    pub snapshots_listed_at: Option<Timestamp>,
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
    pub(crate) fn of(
        report: &Report,
        volume: &VolumeReport,
        snapshots: &DiskSnapshots,
        runs: &[Run],
        now: Timestamp,
    ) -> Self {
        let unread = what_is_unread(report, volume);
        let unknown_attachments = why_attachments_are_unknown(report, volume, now);
        let unknown_snapshots = why_snapshots_are_unknown(report, volume, snapshots, now);
        let checklist = vec![
            line(
                [
                    "Nothing uses its disk",
                    "Its disk is in use, or may be",
                    "Whether its disk is in use is not known",
                ],
                users(report, volume),
                unread.is_none() && unknown_attachments.is_none(),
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
                unknown_snapshots.is_none(),
            ),
            Precondition::new(
                running_actions(volume, runs),
                "No action is running on it",
                "An action is running on it",
            ),
        ];
        let mut deletion = Self {
            answer: Safety::No,
            checklist,
            notes: Vec::new(),
            command: None,
            snapshots_listed_at: snapshots.listed_at,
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
                .extend(unread.or(unknown_attachments).or(unknown_snapshots));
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
    if let Some(gap) = report.gaps_affecting(&volume.this).next() {
        return Some(gap.sentence());
    }
    report.facts.namespaces.why_incomplete().map(Sentence::from)
}

/// Only the provider sees a host outside this cluster, so one that can be asked must have answered.
fn why_attachments_are_unknown(
    report: &Report,
    volume: &VolumeReport,
    now: Timestamp,
) -> Option<Sentence> {
    let plugin = &volume.spec().plugin;
    if matches!(
        report.facts.support(plugin, Feature::ListDisks),
        Support::PluginLacks
    ) {
        return None;
    }
    let Some(listing) = report.facts.disks.listings.get(plugin) else {
        return Some("The provider has not been asked where the disk is attached.".into());
    };
    match &listing.error {
        Some(error) => Some(say!(
            "The provider cannot be asked where the disk is attached: {}.",
            error.trim_end_matches('.')
        )),
        // The volume may be newer than the list, or the provider may list only the disks that it made.
        None if volume.provider.is_none() => Some(
            "The provider's last list did not show where this disk is attached. If the volume is new, the next list may."
                .into(),
        ),
        None => why_too_old("disks", listing.asked_at, now),
    }
}

fn why_snapshots_are_unknown(
    report: &Report,
    volume: &VolumeReport,
    snapshots: &DiskSnapshots,
    now: Timestamp,
) -> Option<Sentence> {
    if snapshots.state == SnapshotListState::Unsupported
        && !report
            .facts
            .supports(&volume.spec().plugin, Feature::TakeSnapshots)
    {
        return None;
    }
    match &snapshots.reason {
        Some(reason) => Some(reason.as_str().into()),
        None => why_too_old(
            "volume snapshots",
            snapshots.listed_at.unwrap_or_default(),
            now,
        ),
    }
}

fn why_too_old(what: &str, listed_at: Timestamp, now: Timestamp) -> Option<Sentence> {
    if now.duration_since(listed_at).abs() <= OLDEST_LIST {
        return None;
    }
    Some(say!(
        "The provider's list of {} is older than {}. See --provider-interval.",
        what,
        span(OLDEST_LIST)
    ))
}

/// A snapshot whose call has had no answer yet is in no list.
fn running_actions(volume: &VolumeReport, runs: &[Run]) -> Vec<Sentence> {
    runs.iter()
        .filter(|run| run.state == RunState::Running && run.plan.target == volume.this)
        .map(|run| say!("{} has not finished.", run.plan.action.to_string()))
        .collect()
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

/// A job may be stopped, or scaled down, only for now.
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
    for (key, job) in &report.facts.jobs {
        let this = Ref::job(key);
        // A child job is never scaled, and its parent stands for the runs to come.
        if key.namespace != volume.spec().key.namespace || job.parent.is_some() {
            continue;
        }
        let is_named = report
            .jobs
            .get(&this)
            .is_some_and(|it| it.volumes.contains(&volume.this));
        let mut requests = job.groups().iter().flat_map(|group| &group.volumes);
        if !is_named && requests.any(|it| it.can_name(&volume.this.id)) {
            let text = "Job {} needs it when it is scaled up. If it never will be, change or purge the job.";
            against.push(say!(text, &this));
        }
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
    match snapshots.backups().count() {
        0 => say!("It has no volume snapshot of its own, so its data would be gone for good."),
        number => say!(
            "It has {}. Most providers keep those, but some delete them with the disk, or refuse.",
            count(number, "volume snapshot")
        ),
    }
}

#[cfg(test)]
mod tests {
    use crate::facts::{SnapshotList, VolumeSnapshot};
    use crate::plans::{Run, RunState};
    use crate::testing::*;

    fn outline(scene: &Scene, access: &Access) -> String {
        outline_at(scene, access, &volume("db"), &[], 0)
    }

    fn outline_at(
        scene: &Scene,
        access: &Access,
        volume: &Ref,
        runs: &[Run],
        seconds_later: i64,
    ) -> String {
        let deletion = scene
            .view(access)
            .deletion(volume, runs, ago(-seconds_later))
            .unwrap();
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
    fn a_volume_of_one_allocation_is_needed_whatever_the_count() {
        let mut scene = Scene::growable();
        scene
            .consumer("data[2]", AccessMode::SingleNodeWriter)
            .purge("data[2]");
        scene
            .job_asking_for("web", "data")
            .scale("web", 2)
            .group("web")
            .volumes[0]
            .per_alloc = true;
        cases!(s = scene, head(&outline_at(&s, &Access::Everything, &volume("data[2]"), &[], 0)).split(' ').next().unwrap_or_default();
            "scaled down": () => "No",
            "another source": s.group("web").volumes[0].source = "dat".into() => "Yes",
            "not for each allocation": s.group("web").volumes[0].per_alloc = false => "Yes",
        );
    }

    #[test]
    fn a_list_of_snapshots_proves_nothing_once_it_is_old_or_an_action_runs() {
        let mut scene = Scene::growable().exit("a2", 500).purge("db").clone();
        list_snapshots(&mut scene, &[]);
        let run = |id: &str, state| Run {
            state,
            ..Run::new(
                "x".into(),
                scene.plan(&take_snapshot(id, None)),
                "us".into(),
                None,
                ago(9),
            )
        };
        cases!(it = (Vec::<Run>::new(), 899), outline_at(&scene, &Access::Everything, &volume("db"), &it.0, it.1);
            "new enough": () => "Yes [nomad volume delete -namespace default db]",
            "too old": it.1 = 900 => "Cannot tell [] | list of volume snapshots is older",
            "an action runs": it.0.push(run("db", RunState::Running)) => "No [] | snapshot-volume has not finished",
            "on another volume": it.0.push(run("web", RunState::Running)) => "Yes [nomad volume delete -namespace default db]",
        );
    }

    #[test]
    fn the_snapshots_of_an_earlier_volume_on_the_disk_are_no_backup() {
        let mut retired = Scene::with_snapshots();
        retired.exit("a2", 500).purge("db");
        let mut snapshots = Snapshots::default();
        snapshots.own("ext-db", "a", 500, false);
        cases!(s = retired.having(&snapshots), outline(&s, &Access::Everything);
            "its own": () => "Yes [nomad volume delete -namespace default db] | 1 volume snapshot",
            "created again": s.volume("db").create_index += 1 => "Yes [nomad volume delete -namespace default db] | gone for good",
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
            "a job that is scaled to 0": s.job_asking_for("web", "db").scale("web", 0) => "No [] | Job web needs it when it is scaled up",
            "a token for some namespaces": s.facts.namespaces.may_be_more = true => "Cannot tell [] | every namespace",
            "disks not asked for yet": s.controller_driver().lists_disks = true => "Cannot tell [] | where the disk is attached",
            "disks that cannot be listed": s.list_disks(1, Some("provider-words")) => "Cannot tell [] | provider-words",
            "an old list of disks": s.list_disks(901, None).size_at_provider("db", 1) => "Cannot tell [] | list of disks is older",
            "a list without this disk": s.list_disks(1, None) => "Cannot tell [] | did not show where",
            "a new one": s.list_disks(900, None).size_at_provider("db", 1) => "Yes [nomad volume delete -namespace default db]",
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
