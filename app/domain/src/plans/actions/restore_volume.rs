//! `restore-volume`: registers a volume again from its saved spec.

use super::placement::{self, TargetVolume};
use crate::diagnosis::Remedy;
use crate::facts::VolumeSpec;
use crate::names::Ref;
use crate::plans::blocker::Blocker;
use crate::plans::plan::Plan;
use crate::plans::runs::{Outcome, Review};
use crate::plans::saved_volume::{DiskFate, SavedVolume};
use crate::plans::steps::{Call, Goal, Step};
use crate::report::Report;
use crate::text::Sentence;

const DISK_IS_DETACHED: &str = "disk-is-detached";

pub fn plan(plan: &mut Plan, report: &Report, saved: Option<&SavedVolume>) {
    let target = plan.target.clone();
    if report.volumes.get(&target).is_some() {
        plan.block(Blocker::IdTaken);
    }
    plan.require_routable(&target);
    let Some(saved) = saved else {
        return plan.block(Blocker::NoSavedSpec);
    };
    if saved.incomplete {
        plan.block(Blocker::SpecIncomplete);
    }
    if saved.disk == DiskFate::Deleted {
        plan.block(Blocker::DiskDeleted);
    }
    plan.premises.insert(format!("saved {}", saved.saved_at));
    require_working_plugin(plan, report, &Ref::plugin(&saved.spec.plugin));
    warn_of_other_ids(plan, report, &saved.spec);
    warn_of_the_save(plan, saved);
    ask_whether_detached(plan, saved);
    for job in report.jobs.iter() {
        if job.volumes.contains(&target) {
            plan.affected.push(say!("Job {} asks for it.", &job.this));
        }
    }

    plan.summary = Some(say!(
        "{} is registered again as it was, and the jobs that wait for it are placed.",
        &target
    ));
    plan.steps.push(register(&saved.spec));
    placement::place_waiting_jobs(plan, report, TargetVolume::Free);
}

fn require_working_plugin(plan: &mut Plan, report: &Report, plugin: &Ref) {
    match report.plugins.get(plugin).filter(|found| found.listed) {
        None => plan.block(Blocker::PluginAbsent { plugin }),
        Some(found) if found.controllers.is_down() => {
            plan.block(Blocker::ControllerDown { plugin })
        }
        Some(_) => {}
    }
}

/// Warns of each other registered volume that names the same disk.
fn warn_of_other_ids(plan: &mut Plan, report: &Report, spec: &VolumeSpec) {
    let disks = report.disks_of(&spec.masked());
    for other in report
        .volumes
        .pick(disks.iter().flat_map(|disk| &disk.volumes))
    {
        if other.this != plan.target {
            plan.block_on_gaps(report.gaps_affecting(&other.this));
            let text = "{} has the same external ID. Do not let both be written.";
            plan.warn("same-disk", say!(text, &other.this));
        }
    }
}

/// Warns of the ways in which the saved spec may differ from the volume that was removed.
fn warn_of_the_save(plan: &mut Plan, saved: &SavedVolume) {
    if saved.unannounced && saved.disk == DiskFate::Unknown {
        plan.warn(
            "removed-elsewhere",
            "csiwatch did not remove it. If that was `nomad volume delete`, its disk is gone too.",
        );
    } else if saved.outdated {
        plan.warn(
            "spec-outdated",
            "It was in Nomad after this spec was saved, and was then removed some other way. It may have changed.",
        );
    }
    if saved.spec.has_mount_flags {
        plan.warn(
            "mount-flags-lost",
            "It had mount flags, which Nomad never returns. Give them again, or it mounts without them.",
        );
    }
}

/// A deregistration detaches nothing, so the disk may still be attached to the node of its last
/// holder.
fn ask_whether_detached(plan: &mut Plan, saved: &SavedVolume) {
    let disk = &saved.spec.external_id;
    if saved.outdated || saved.unannounced {
        let text = "I have checked that disk {} is the right one, and is attached to no node. csiwatch does not know who held it last.";
        plan.ask(DISK_IS_DETACHED, say!(text, disk));
    } else if !saved.holders.is_empty() {
        let text =
            "I have checked that disk {} is detached from {}. Deregistering detached nothing.";
        let holders = Sentence::all(saved.holders.clone());
        plan.ask(DISK_IS_DETACHED, say!(text, disk, holders));
    }
}

fn register(spec: &VolumeSpec) -> Step {
    let advice =
        "The saved spec is kept. Check the secrets and the controller's log, and restore again.";
    Step::new(say!("Register it as it was, on disk {}", &spec.external_id))
        .calling(Call::Register(Box::new(spec.clone())))
        .with_secrets()
        .until(Goal::VolumeRegistered(Box::new(spec.clone())), 10)
        .or_try(Remedy::advice(advice))
}

pub fn review(review: &mut Review) -> Outcome {
    if review.report.volumes.get(review.target).is_none() {
        review.offer_again(say!("Nomad does not list {}.", review.target));
        return Outcome::NotReached;
    }
    review.done(say!("Nomad lists {}.", review.target));
    Outcome::Reached
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_never_overwrites_a_volume_or_doubles_a_claimed_disk() {
        let mut scene = Scene::usual();
        let spec = scene.volume("db").spec.clone();
        scene.exit("a2", 99).deregister("db");
        let other_context = |s: &mut Scene| s.volume("twin").spec.context = topology("path=/a");
        cases!(s = scene, s.planned(&restore(saved(spec.clone())));
            "gone": () => "allowed | Job db asks for it | on disk ext-db | Have Nomad place db",
            "there": s.consumer("db", AccessMode::SingleNodeWriter) => "id-taken",
            "no plugin": s.unlist_plugin() => "plugin-absent",
            "no controller": s.plugin_job("controller", JobKind::Service, Serves::Controller) => "controller-down",
            "another disk": s.writer("web", "n0") => "allowed",
            "an idle twin": s.twin("twin") => "allowed, warns same-disk",
            "a claimed twin": s.twin("twin").and_place("twin", "n0") => "disk-claimed",
            "an unread twin": s.twin("twin").hide_claims("twin") => "unreadable",
            "in another context": s.twin("twin").and_place("twin", "n0").with(other_context) => "disk-claimed",
            "a shared twin": s.twin("twin").and_place("twin", "n0").share("twin") => "disk-claimed",
            "another plugin's": s.twin("twin").and_place("twin", "n0").volume("twin").spec.plugin = "other".into()
                => "allowed",
            "it wakes the reaper": s.writer("web", "n0").fail_with_live_task("a3", 5) => "reaper-would-unmount",
        );
        cases!(it = saved(spec.clone()), scene.planned(&restore(it));
            "it had holders": it.holders.push("a2 on n0".into())
                => "allowed, asks disk-is-detached | detached from a2 on n0",
            "outdated": it.outdated = true => "allowed, asks disk-is-detached, warns spec-outdated",
            "removed by someone else": it.unannounced = true => "allowed, asks disk-is-detached, warns removed-elsewhere",
            "with a secret": it.incomplete = true => "spec-incomplete",
            "mount flags": it.spec.has_mount_flags = true => "allowed, warns mount-flags-lost",
            "a slash": it.spec.key = key("db/delete") => "unsafe-id",
        );
        let unsaved = Intent::new(Action::RestoreVolume, volume("db"));
        assert_eq!(
            mismatch("unsaved", &scene.planned(&unsaved), "no-saved-spec"),
            None
        );
    }
}
