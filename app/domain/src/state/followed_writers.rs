//! Adds the new signs of lost writers to the writers that are followed already, and corrects what
//! was guessed of those.
//!
//! A probe can report a mount before csiwatch has read its allocation or its volume. The mount's
//! path has no job and no namespace, and its volume ID may since name another disk. So the job, the
//! volume, the disk and the successor of such a writer are guesses. What was seen of it is not.

use super::index::Index;
use super::writer_signs::{assign_disk, of_task};
use crate::facts::Allocation;
use crate::memory::LostWriter;
use crate::names::{Key, Name, Ref};
use crate::table::{HashMap, HashSet};

pub(super) fn merge(
    index: &Index,
    earlier: &[LostWriter],
    signs: Vec<LostWriter>,
) -> Vec<LostWriter> {
    let mut writers = earlier.to_vec();
    correct_guesses(index, &mut writers, &signs);
    let mut writers = without_duplicates(writers);
    add_new(&mut writers, signs);
    // A writer whose volume was gone before csiwatch saw it may have had the disk that the volume's
    // ID names now.
    for writer in &mut writers {
        if writer.disk().is_unknown()
            && let Some(volume) = index.facts.volumes.get(&writer.volume)
        {
            assign_disk(writer, volume);
        }
    }
    writers
}

/// It leaves the namespace out, because a mount does not tell that.
fn identity(writer: &LostWriter) -> (Name, Ref) {
    (writer.volume.id.clone(), writer.writer.allocation.clone())
}

fn correct_guesses(index: &Index, writers: &mut [LostWriter], signs: &[LostWriter]) {
    let with_a_claim: HashMap<_, _> = signs
        .iter()
        .filter(|sign| sign.has_claim)
        .map(|sign| (identity(sign), sign))
        .collect();
    for writer in writers.iter_mut().filter(|writer| writer.is_inferred) {
        if let Some(alloc) = index.allocation(&writer.writer.allocation) {
            correct_by_allocation(index, writer, alloc);
        } else if writer.writer.job.is_none()
            && let Some(sign) = with_a_claim.get(&identity(writer))
        {
            writer.writer.allocation = sign.writer.allocation.clone();
            move_to_disk_of(writer, sign);
        }
    }
}

fn correct_by_allocation(index: &Index, writer: &mut LostWriter, alloc: &Allocation) {
    let key = Key::new(&alloc.job.namespace, &writer.volume.id);
    let on_record = of_task(index, &key, alloc);
    // A registration never changes its disk, so one that is older than the allocation has the only
    // disk that the allocation can have got.
    let volume = index.facts.volumes.get(&key);
    let is_disk_certain = volume.is_some_and(|it| it.create_index <= alloc.create_index);
    if is_disk_certain || key != writer.volume {
        move_to_disk_of(writer, &on_record);
    }
    if writer.writer.job.is_none() {
        writer.writer = on_record.writer;
        // While nothing told when it started, the writer before it was taken for the one after it.
        if writer.succeeded_at() <= Some(alloc.started_at().unwrap_or(alloc.created_at)) {
            writer.successor = None;
        }
    }
}

fn move_to_disk_of(writer: &mut LostWriter, other: &LostWriter) {
    if writer.volume == other.volume && writer.disk() == other.disk() {
        return;
    }
    writer.volume = other.volume.clone();
    writer.plugin = other.plugin.clone();
    writer.external_id = other.external_id.clone();
    writer.context = other.context.clone();
    writer.is_shared = other.is_shared;
    // These were about the other disk.
    writer.successor = None;
    writer.is_detached = false;
}

/// Two records can turn out to be of one writer. The one that has seen its claim stays, and takes
/// over what the other has seen of its task.
fn without_duplicates(writers: Vec<LostWriter>) -> Vec<LostWriter> {
    let mut positions = HashMap::default();
    let mut unique = Vec::with_capacity(writers.len());
    for mut other in writers {
        let name = (other.volume.clone(), other.allocation_id());
        let position = *positions.entry(name).or_insert(unique.len());
        let Some(kept) = unique.get_mut(position) else {
            unique.push(other);
            continue;
        };
        if kept.is_inferred && !other.is_inferred {
            std::mem::swap(kept, &mut other);
        }
        kept.ran_until = kept.ran_until.max(other.ran_until);
        kept.was_seen_running |= other.was_seen_running;
        kept.was_cut_off |= other.was_cut_off;
        kept.process = kept.process.take().or(other.process);
        kept.successor = kept.successor.take().or(other.successor);
    }
    unique
}

/// A writer without a namespace may have any disk of its volume's ID. It does not stand in for a
/// sign that names one of them, or that disk would seem to have no writer.
fn add_new(writers: &mut Vec<LostWriter>, signs: Vec<LostWriter>) {
    let has_namespace = |writer: &LostWriter| !writer.volume.namespace.is_empty();
    let mut known: HashSet<_> = writers.iter().map(identity).collect();
    let mut located: HashSet<_> = writers
        .iter()
        .filter(|writer| has_namespace(writer))
        .map(identity)
        .collect();
    for sign in signs {
        let is_new = known.insert(identity(&sign));
        let is_newly_located = has_namespace(&sign) && located.insert(identity(&sign));
        if is_new || is_newly_located {
            writers.push(sign);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    /// The probe reports the mount of `a2` while csiwatch's read of Nomad is still behind.
    fn probe_is_ahead(scene: &mut Scene, behind: impl FnOnce(&mut Scene)) -> &mut Scene {
        let mut early = scene.probe("n0", 200).clone();
        early.release("a2").collect("a2");
        behind(&mut early);
        scene.memory = early.seen(200).memory.clone();
        scene
    }

    fn no_volume(scene: &mut Scene) {
        scene.deregister("db");
    }

    fn only_a_namesake(scene: &mut Scene) {
        let mut namesake = scene.volume("db").clone();
        namesake.spec.key.namespace = "other".into();
        namesake.spec.external_id = "other".into();
        let volumes = &mut scene.deregister("db").facts.volumes;
        volumes.insert(namesake.spec.key.clone(), namesake.into());
    }

    fn outline(scene: &Scene) -> String {
        let report = scene.report();
        let mut users = Vec::new();
        for disk in report.disks() {
            for user in disk.users() {
                let (name, job) = (user.vouch_target().unwrap(), joined(&user.job));
                users.push(format!(
                    "{name} ({job}) {} on [{}]",
                    user.state,
                    joined(&disk.volumes)
                ));
            }
        }
        let purge = scene.plan(&Intent::new(Action::PurgeJob, job("db")));
        format!("{}; may purge: {}", joined(users), purge.allowed)
    }

    fn older_registration(scene: &mut Scene) {
        scene.volume("db").spec.external_id = "former".into();
    }

    #[test]
    fn a_writer_that_a_probe_saw_before_nomad_told_of_it_ends_up_on_its_own_disk() {
        let lose = |s: &mut Scene| {
            _ = s
                .report_again("n0", 99)
                .seen(99)
                .crash("n0", 5)
                .report_again("n0", 1)
        };
        let orphan = |s: &mut Scene| _ = s.collect("a2").report_again("n0", 1);
        let orphan_and_release = |s: &mut Scene| {
            _ = s
                .collect("a2")
                .report_again("n0", 99)
                .seen(99)
                .release("a2")
                .report_again("n0", 1)
        };
        cases!(s = Scene::usual(), outline(&s);
            "it runs": probe_is_ahead(&mut s, no_volume).report_again("n0", 1) => "a2 (db) running on [db]; may purge: false",
            "it is lost later": probe_is_ahead(&mut s, no_volume).with(lose) => "a2 (db) running on [db]; may purge: false",
            "its volume was known": probe_is_ahead(&mut s, |_| ()).crash("n0", 5).report_again("n0", 1) => "a2 (db) running on [db]; may purge: false",
            "it was taken for a namesake's": probe_is_ahead(&mut s, only_a_namesake).with(lose) => "a2 (db) running on [db]; may purge: false",
            "its ID named another disk": probe_is_ahead(&mut s, older_registration).with(lose).release("a2") => "a2 (db) running on [db]; may purge: false",
            "only its claim is ever read": probe_is_ahead(&mut s, no_volume).with(orphan) => "a2 () running on [db]; may purge: false",
            "after it was taken for a namesake's": probe_is_ahead(&mut s, only_a_namesake).with(orphan_and_release) => "a2 () running on [db]; may purge: false",
            "or for another disk's": probe_is_ahead(&mut s, older_registration).with(orphan_and_release) => "a2 () running on [db]; may purge: false",
            "nothing of it is ever read": probe_is_ahead(&mut s, no_volume).release("a2").with(orphan)
                => "a2 () running on [db], a2 () running on []; may purge: false",
            "its volume is read first, and then its allocation":
                probe_is_ahead(&mut s, no_volume).with(|s| s.memory = s.clone().release("a2").collect("a2").seen(199).memory.clone()).crash("n0", 5).report_again("n0", 1)
                => "a2 (db) running on [db]; may purge: false",
        );
    }

    #[test]
    fn the_writer_before_one_that_a_probe_saw_early_is_not_its_successor() {
        let mut scene = Scene::usual();
        let mut behind = scene.event("a2", "Started", 500).clone();
        scene.exit("a2", 210).release("a2").and_place("db", "n1");
        scene.alloc("a3").created_at = ago(205);
        scene.event("a3", "Started", 201).probe("n1", 200);
        behind.facts.disks = scene.facts.disks.clone();
        scene.memory = behind.seen(200).memory.clone();
        assert!(scene.memory.lost_writers[0].successor.is_some());
        scene.report_again("n1", 99).seen(99).report_again("n1", 1);
        assert!(scene.report().disks().all(|disk| !disk.is_contested()));
        assert_eq!(outline(&scene), "a3 (db) running on [db]; may purge: false");
    }

    #[test]
    fn a_task_that_a_probe_saw_after_its_exit_stays_in_doubt_once_that_exit_is_read() {
        let mut scene = Scene::usual();
        let mut behind = probe_is_ahead(&mut scene, no_volume).clone();
        behind.release("a2").collect("a2").deregister("db");
        scene.memory = behind.report_again("n0", 150).seen(150).memory.clone();
        scene.report_again("n0", 150).exit("a2", 190).release("a2");
        assert_eq!(outline(&scene), "a2 (db) in doubt on [db]; may purge: true");
    }
}
