//! `remove-placeholder`: removes the volume and the job that an interrupted detach left in Nomad.

use super::placement::{self, TargetVolume};
use crate::names::{Key, Ref};
use crate::plans::blocker::Blocker;
use crate::plans::placeholder;
use crate::plans::plan::Plan;
use crate::plans::runs::{Outcome, Review};
use crate::plans::steps::{Call, Goal, Step, is_routable};
use crate::report::Report;

/// How long a call about a placeholder may take to show in Nomad.
pub const PLACEHOLDER_SECONDS: i64 = 10;

pub fn plan(plan: &mut Plan, report: &Report) {
    let key = plan.target.key();
    if !placeholder::anything_is_left(report, &key) || !is_routable(&plan.target) {
        return plan.block(Blocker::NothingToDo(
            "is not a placeholder that csiwatch left",
        ));
    }
    plan.summary =
        Some("The placeholder is removed from Nomad. It has no disk, and runs nothing.".into());
    let has_volume = placeholder::volume_is_left(report, &key);
    if has_volume {
        plan.steps.push(deregister(&key));
    }
    if placeholder::job_is_left(report, &key) {
        plan.steps.push(purge(&key));
    }
    // Deregistering even a placeholder wakes the reaper.
    if has_volume {
        placement::place_waiting_jobs(plan, report, TargetVolume::Gone);
    }
}

pub fn deregister(key: &Key) -> Step {
    let volume = Ref::volume(key);
    Step::new("Deregister the placeholder volume")
        .calling(Call::Deregister {
            volume: volume.clone(),
            force: false,
        })
        .until(Goal::VolumeAbsent(volume), PLACEHOLDER_SECONDS)
        .cleaning_up()
}

pub fn purge(key: &Key) -> Step {
    let job = Ref::job(key);
    Step::new("Purge the placeholder's job")
        .calling(Call::StopJob {
            job: job.clone(),
            purge: true,
        })
        .until(Goal::JobAbsent(job), PLACEHOLDER_SECONDS)
        .cleaning_up()
}

pub fn review(review: &mut Review) -> Outcome {
    let is_listed = placeholder::anything_is_left(review.report, &review.target.key());
    review.expect_absent(is_listed)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    const ID: &str = "csiwatch-wake-x";

    fn leave_volume(scene: &mut Scene, id: &str) {
        scene
            .consumer(id, AccessMode::SingleNodeReaderOnly)
            .purge(id)
            .volume(id)
            .spec
            .external_id = id.into();
    }

    fn leave_job(scene: &mut Scene, id: &str) {
        scene
            .plugin_job(id, JobKind::Service, Serves::Node)
            .scale(id, 0)
            .group(id)
            .plugins[0]
            .plugin = id.into();
    }

    #[test]
    fn only_what_is_beyond_doubt_a_placeholder_is_removed() {
        cases!(s = Scene::usual(), s.planned(&Intent::new(Action::RemovePlaceholder, volume(ID)));
            "nothing": () => "nothing-to-do",
            "a real disk": s.with(|s| leave_volume(s, ID)).volume(ID).spec.external_id = "ext".into()
                => "nothing-to-do",
            "claimed": s.with(|s| leave_volume(s, ID)).job_asking_for("web", ID).and_place("web", "n0") => "nothing-to-do",
            "a job that runs": s.with(|s| leave_job(s, ID)).scale(ID, 1) => "nothing-to-do",
            "a job that ran": s.with(|s| leave_job(s, ID)).and_place(ID, "n1").end("a3", 5) => "nothing-to-do",
            "a real plugin's job": s.plugin_job(ID, JobKind::Service, Serves::Node).scale(ID, 0) => "nothing-to-do",
            "it wakes the reaper": s.with(|s| leave_volume(s, ID)).fail_with_live_task("a2", 5) => "reaper-would-unmount",
        );
        cases!(s = Scene::usual(), joined(s.plan(&Intent::new(Action::RemovePlaceholder, volume(ID))).steps.into_iter().filter_map(|step| step.command));
            "its volume": leave_volume(&mut s, ID) => "nomad volume deregister -namespace default csiwatch-wake-x",
            "its job": leave_job(&mut s, ID) => "nomad job stop -purge -namespace default csiwatch-wake-x",
        );
        for id in ["mine", "csiwatch-wake-x/delete"] {
            let mut scene = Scene::usual();
            scene
                .with(|s| leave_volume(s, id))
                .with(|s| leave_job(s, id));
            assert!(
                !scene
                    .plan(&Intent::new(Action::RemovePlaceholder, volume(id)))
                    .allowed,
                "{id}"
            );
        }
    }

    #[test]
    fn a_placeholder_is_no_outage_of_its_plugin() {
        let mut scene = Scene::usual();
        scene
            .with(|s| leave_volume(s, ID))
            .with(|s| leave_job(s, ID))
            .submit(ID, 99);
        scene.volume(ID).spec.plugin = ID.into();
        let outline = |s: &Scene| {
            let report = s.report();
            let plugin = report.plugins.get(&Ref::plugin(ID)).unwrap();
            let verdict = s.view(&Access::Everything).summary.health;
            format!("plugin {}, verdict {verdict}", plugin.health)
        };
        cases!(s = scene, outline(&s);
            "its volume and its job": () => "plugin stopped, verdict healthy",
            "only its volume": s.purge(ID) => "plugin stopped, verdict healthy",
            "a real disk of that name": s.volume(ID).spec.external_id = "ext".into() => "plugin down, verdict down",
            "a job that is meant to run": s.scale(ID, 1) => "plugin down, verdict down",
        );
    }

    #[test]
    fn it_is_never_a_real_disk_and_its_job_has_a_driver_that_the_namespace_allows() {
        let mut scene = Scene::with_controller();
        scene
            .end("a2", 99)
            .facts
            .drivers
            .insert("default".into(), "docker".into());
        let calls: Vec<_> = scene
            .plan(&detach("db"))
            .steps
            .into_iter()
            .filter_map(|step| step.work.call)
            .collect();
        assert_eq!(
            calls[0],
            super::Call::SubmitPlaceholderJob {
                key: key(ID),
                driver: "docker".into()
            }
        );
        let super::Call::Register(spec) = &calls[1] else {
            panic!("{calls:?}")
        };
        assert_eq!(
            [
                &*spec.key.id,
                &spec.name,
                &spec.external_id,
                spec.plugin.as_str()
            ],
            [ID; 4]
        );
        assert_eq!(
            spec.capabilities[0].access_mode,
            AccessMode::SingleNodeReaderOnly
        );
    }

    #[test]
    fn a_detach_that_is_over_offers_to_remove_what_it_left() {
        let mut scene = Scene::usual();
        let mut run = plans::Run::new(
            "x".into(),
            scene.end("a2", 99).plan(&detach("db")),
            "us".into(),
            None,
            ago(0),
        );
        let offer = |scene: &Scene, run: &plans::Run| {
            scene
                .view(&Access::Everything)
                .leftover(run)
                .and_then(|it| it.target)
        };
        let clean = scene.clone();
        leave_job(&mut scene, ID);
        assert_eq!(offer(&scene, &run), None);
        run.interrupt(ago(0));
        assert_eq!(
            [offer(&scene, &run), offer(&clean, &run)],
            [Some(volume(ID)), None]
        );
    }
}
