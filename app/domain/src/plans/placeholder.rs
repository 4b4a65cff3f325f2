//! A volume that is registered and at once deregistered, only to wake the reaper.

use super::blocker::Blocker;
use super::call::Call;
use super::goal::Goal;
use super::placing;
use super::plan::Plan;
use super::run::Run;
use super::step::Step;
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::{AccessMode, Capability, Mode, VolumeSpec};
use crate::health::Health;
use crate::names::{Key, Ref};
use crate::report::Report;

const PREFIX: &str = "csiwatch-wake-";
const SECONDS: i64 = 10;

pub(super) fn is_placeholder(key: &Key) -> bool {
    key.id.starts_with(PREFIX)
}

fn key_for(namespace: &str, nonce: &str) -> Key {
    Key::new(namespace, format!("{PREFIX}{nonce:.12}"))
}

pub fn wake_reaper(report: &Report, namespace: &str, nonce: &str) -> Vec<Step> {
    let key = key_for(namespace, nonce);
    // A real controller would reject a disk that it does not know.
    let node_only = report
        .plugins
        .iter()
        .find(|it| it.listed && it.mode == Mode::NodeOnly && it.health == Health::Healthy);
    let spec = Box::new(VolumeSpec {
        name: key.id.to_string(),
        plugin: node_only.map_or(key.id.as_str().into(), |plugin| (&plugin.this).into()),
        // Never a real disk's ID: a later delete would destroy that disk.
        external_id: key.id.to_string(),
        capabilities: vec![Capability {
            access_mode: AccessMode::SingleNodeReaderOnly,
            attachment_mode: "file-system".into(),
        }],
        key: key.clone(),
        ..VolumeSpec::default()
    });
    let by_itself = || {
        Remedy::advice(
            "Without the rights for this step, wait: Nomad releases dead claims by itself within ten minutes.",
        )
    };
    // No client has such a driver, and no namespace forbids it by name.
    let driver = report
        .facts
        .drivers
        .get(namespace)
        .map_or("csiwatch-placeholder", String::as_str);
    let submit = Step::new("Declare a placeholder plugin, by a job that runs nothing")
        .calling(Call::SubmitPlaceholderJob {
            key: key.clone(),
            driver: driver.into(),
        })
        .until(Goal::PluginListed(Ref::plugin(key.id.as_str())), SECONDS)
        .preparing()
        .or_try(by_itself());
    let register = Step::new(
        "Make Nomad release dead claims, by registering a placeholder volume that has no disk",
    )
    .calling(Call::Register(spec.clone()))
    .until(Goal::VolumeRegistered(spec), SECONDS)
    .or_try(by_itself());
    match node_only {
        Some(_) => vec![register, deregister(&key)],
        None => vec![submit, register, deregister(&key), purge(&key)],
    }
}

fn deregister(key: &Key) -> Step {
    let volume = Ref::volume(key);
    let step = Step::new("Deregister the placeholder volume").calling(Call::Deregister {
        volume: volume.clone(),
        force: false,
    });
    step.until(Goal::VolumeAbsent(volume), SECONDS)
        .with(|work| work.cleans_up = true)
}

fn purge(key: &Key) -> Step {
    let job = Ref::job(key);
    let step = Step::new("Purge the placeholder's job").calling(Call::StopJob {
        job: job.clone(),
        purge: true,
    });
    step.until(Goal::JobAbsent(job), SECONDS)
        .with(|work| work.cleans_up = true)
}

pub fn is_its_job(job: &Ref) -> bool {
    job.id.starts_with(PREFIX)
}

/// Whether the volume and the job of this key exist, and are placeholders beyond doubt.
pub fn leftovers(report: &Report, key: &Key) -> (bool, bool) {
    let volume = report.facts.volumes.get(key).filter(|it| {
        it.spec.external_id == key.id && it.claims.as_ref().is_some_and(Vec::is_empty)
    });
    let job = report.jobs.get(&Ref::job(key)).filter(|it| {
        it.wanted == 0 && it.allocations.is_empty() && it.plugins == [Ref::plugin(key.id.as_str())]
    });
    (
        is_placeholder(key) && volume.is_some(),
        is_placeholder(key) && job.is_some(),
    )
}

impl Run {
    /// Offers to remove the placeholder, if this detach has left one in Nomad.
    pub(crate) fn leftover(&self, report: &Report) -> Option<Remedy> {
        let key = key_for(self.plan.target.namespace.as_ref()?, &self.id);
        let text = say!("Its placeholder {} is still in Nomad.", &key.id);
        (self.state.is_over() && leftovers(report, &key) != (false, false))
            .then(|| Remedy::action(text, Action::RemovePlaceholder, &Ref::volume(&key)))
    }
}

pub fn plan_removal(plan: &mut Plan, report: &Report) {
    let key = plan.target.key();
    let (volume, job) = leftovers(report, &key);
    if !(volume || job) || !super::call::is_routable(&plan.target) {
        return plan.block(Blocker::NothingToDo(
            "is not a placeholder that csiwatch left",
        ));
    }
    if volume {
        plan.steps.push(deregister(&key));
    }
    plan.steps.extend(job.then(|| purge(&key)));
    plan.summary =
        Some("The placeholder is removed from Nomad. It has no disk, and runs nothing.".into());
    if volume {
        placing::after_release(plan, report, None);
    }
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
        cases!(s = Scene::usual(), s.planned(&Intent::RemovePlaceholder(volume(ID)));
            "nothing": () => "nothing-to-do",
            "its volume": leave_volume(&mut s, ID) => "allowed | Deregister | !-force | !Purge",
            "its job": leave_job(&mut s, ID) => "allowed | Purge | !Deregister",
            "a real disk": s.with(|s| leave_volume(s, ID)).volume(ID).spec.external_id = "ext".into()
                => "nothing-to-do",
            "claimed": s.with(|s| leave_volume(s, ID)).asker("web", ID).and("web", "n0") => "nothing-to-do",
            "a job that runs": s.with(|s| leave_job(s, ID)).scale(ID, 1) => "nothing-to-do",
            "a job that ran": s.with(|s| leave_job(s, ID)).and(ID, "n1").end("a3", 5) => "nothing-to-do",
            "a real plugin's job": s.plugin_job(ID, JobKind::Service, Serves::Node).scale(ID, 0) => "nothing-to-do",
            "it wakes the reaper": s.with(|s| leave_volume(s, ID)).linger("a2", 5) => "reaper-would-unmount",
        );
        for id in ["mine", "csiwatch-wake-x/delete"] {
            let mut scene = Scene::usual();
            scene
                .with(|s| leave_volume(s, id))
                .with(|s| leave_job(s, id));
            assert!(
                !scene.plan(&Intent::RemovePlaceholder(volume(id))).allowed,
                "{id}"
            );
        }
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
