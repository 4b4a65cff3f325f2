use super::blocker::Blocker;
use super::call::{self, Call};
use super::goal::Goal;
use super::placing;
use super::plan::Plan;
use super::saved_volume::{DiskFate, SavedVolume};
use super::step::Step;
use crate::diagnosis::Remedy;
use crate::names::Ref;
use crate::report::Report;
use crate::text::Sentence;

const DISK_IS_DETACHED: &str = "disk-is-detached";

pub fn plan(plan: &mut Plan, report: &Report, saved: Option<&SavedVolume>) {
    if report.volumes.get(&plan.target).is_some() {
        plan.block(Blocker::IdTaken);
    }
    if !call::is_routable(&plan.target) {
        plan.block(Blocker::UnsafeId);
    }
    let Some(SavedVolume {
        spec,
        holders,
        saved_at,
        outdated,
        unannounced,
        incomplete,
        disk,
        ..
    }) = saved
    else {
        return plan.block(Blocker::NoSavedSpec);
    };
    plan.block_all(incomplete.then_some(Blocker::SpecIncomplete));
    plan.block_all((*disk == DiskFate::Deleted).then_some(Blocker::DiskDeleted));
    plan.premises.insert(format!("saved {saved_at}"));
    let plugin = Ref::plugin(&spec.plugin);
    match report.plugins.get(&plugin).filter(|it| it.listed) {
        None => plan.block(Blocker::PluginAbsent { plugin: &plugin }),
        Some(it) if it.controllers.is_down() => {
            plan.block(Blocker::ControllerDown { plugin: &plugin })
        }
        Some(_) => {}
    }
    let same_disk = report
        .disks_of(&spec.masked())
        .into_iter()
        .flat_map(|disk| &disk.volumes);
    for twin in report
        .volumes
        .pick(same_disk)
        .into_iter()
        .filter(|twin| twin.this != plan.target)
        .collect::<Vec<_>>()
    {
        plan.require(report.doubts_about(&twin.this));
        plan.warn(
            "same-disk",
            say!(
                "{} has the same external ID. Do not let both be written.",
                &twin.this
            ),
        );
    }
    if *unannounced && *disk == DiskFate::Unknown {
        plan.warn(
            "removed-elsewhere",
            "csiwatch did not remove it. If that was `nomad volume delete`, its disk is gone too.",
        );
    } else if *outdated {
        plan.warn(
            "spec-outdated",
            "It was in Nomad after this spec was saved, and was then removed some other way. It may have changed.",
        );
    }
    if *outdated || *unannounced {
        let text = "I have checked that disk {} is the right one, and is attached to no node. csiwatch does not know who held it last.";
        plan.ask(DISK_IS_DETACHED, say!(text, &spec.external_id));
    } else if !holders.is_empty() {
        let text = say!(
            "I have checked that disk {} is detached from {}. Deregistering detached nothing.",
            &spec.external_id,
            Sentence::all(holders.clone())
        );
        plan.ask(DISK_IS_DETACHED, text);
    }
    if spec.has_mount_flags {
        plan.warn(
            "mount-flags-lost",
            "It had mount flags, which Nomad never returns. Give them again, or it mounts without them.",
        );
    }
    let waiting = report
        .jobs
        .iter()
        .filter(|job| job.volumes.contains(&plan.target));
    plan.affected.extend(
        waiting
            .map(|job| say!("Job {} asks for it.", &job.this))
            .collect::<Vec<_>>(),
    );

    let spec = Box::new(spec.clone());
    let register = Step::new(say!("Register it as it was, on disk {}", &spec.external_id))
        .calling(Call::Register(spec.clone()));
    let register = register.with(|work| work.takes_secrets = true);
    let advice = Remedy::advice(
        "The saved spec is kept. Check the secrets and the controller's log, and restore again.",
    );
    plan.steps.push(
        register
            .until(Goal::VolumeRegistered(spec), 10)
            .or_try(advice),
    );
    let volume = plan.target.clone();
    plan.summary = Some(say!(
        "{} is registered again as it was, and the jobs that wait for it are placed.",
        &volume
    ));
    placing::after_release(plan, report, Some(&volume));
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
            "a claimed twin": s.twin("twin").and("twin", "n0") => "disk-claimed",
            "an unread twin": s.twin("twin").hide_claims("twin") => "unreadable",
            "in another context": s.twin("twin").and("twin", "n0").with(other_context) => "disk-claimed",
            "a shared twin": s.twin("twin").and("twin", "n0").share("twin") => "disk-claimed",
            "another plugin's": s.twin("twin").and("twin", "n0").volume("twin").spec.plugin = "other".into()
                => "allowed",
            "it wakes the reaper": s.writer("web", "n0").linger("a3", 5) => "reaper-would-unmount",
        );
        cases!(it = saved(spec.clone()), scene.planned(&restore(it));
            "it had holders": it.holders.push("a2 on n0".into())
                => "allowed, asks disk-is-detached | detached from a2 on n0",
            "outdated": it.outdated = true => "allowed, asks disk-is-detached, warns spec-outdated",
            "by other hands": it.unannounced = true => "allowed, asks disk-is-detached, warns removed-elsewhere",
            "with a secret": it.incomplete = true => "spec-incomplete",
            "mount flags": it.spec.has_mount_flags = true => "allowed, warns mount-flags-lost",
            "a slash": it.spec.key = key("db/delete") => "unsafe-id",
        );
        let unsaved = Intent::plain(Action::RestoreVolume, volume("db")).unwrap();
        assert_eq!(
            mismatch("unsaved", &scene.planned(&unsaved), "no-saved-spec"),
            None
        );
    }
}
