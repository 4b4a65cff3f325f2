//! A volume that is registered and at once deregistered, only to wake the reaper.

use super::{Action, Blocker, Call, Goal, Guard, Plan, Step, reaper};
use crate::facts::{AccessMode, Capability, VolumeSpec};
use crate::finding::Remedy;
use crate::report::Mode;
use crate::{Health, Key, Ref, Report};

const PREFIX: &str = "csiwatch-wake-";
const SECONDS: i64 = 10;

fn key_for(namespace: &str, nonce: &str) -> Key {
    Key::new(namespace, format!("{PREFIX}{nonce:.12}"))
}

pub fn wake_reaper(report: &Report, namespace: &str, nonce: &str, guard: Guard) -> Vec<Step> {
    let key = key_for(namespace, nonce);
    // A real controller would reject a disk that it does not know.
    let node_only =
        report.plugins.iter().find(|it| it.listed && it.mode == Mode::NodeOnly && it.health == Health::Healthy);
    let spec = Box::new(VolumeSpec {
        name: key.id.to_string(),
        plugin: node_only.map_or(key.id.clone(), |plugin| plugin.this.id.clone()),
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
    let submit = Step::new("Declare a placeholder plugin, by a job that runs nothing")
        .calling(Call::SubmitPlaceholderJob(key.clone()))
        .until(Goal::PluginListed(Ref::plugin(&key.id)), SECONDS)
        .or_try(by_itself());
    let register =
        Step::new("Register a placeholder volume that has no disk. Any such write makes Nomad release dead claims")
            .guarded(guard)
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
    let step = Step::new("Deregister the placeholder volume")
        .calling(Call::Deregister { volume: volume.clone(), force: false });
    step.until(Goal::VolumeAbsent(volume), SECONDS).with(|work| work.cleans_up = true)
}

fn purge(key: &Key) -> Step {
    let job = Ref::job(key);
    let step = Step::new("Purge the placeholder's job").calling(Call::StopJob { job: job.clone(), purge: true });
    step.until(Goal::JobAbsent(job), SECONDS).with(|work| work.cleans_up = true)
}

/// Whether the volume and the job of this key exist, and are placeholders beyond doubt.
fn leftovers(report: &Report, key: &Key) -> (bool, bool) {
    let volume = report
        .facts
        .volumes
        .get(key)
        .filter(|it| it.spec.external_id == key.id && it.claims.as_ref().is_some_and(Vec::is_empty));
    let job = report
        .jobs
        .get(&Ref::job(key))
        .filter(|it| it.wanted == 0 && it.allocations.is_empty() && it.plugins == [Ref::plugin(&key.id)]);
    (key.id.starts_with(PREFIX) && volume.is_some(), key.id.starts_with(PREFIX) && job.is_some())
}

impl super::Run {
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
        return plan.block(Blocker::NothingToDo("is not a placeholder that csiwatch left"));
    }
    if volume {
        reaper::answer_for(plan, report);
        plan.steps.push(deregister(&key));
    }
    plan.steps.extend(job.then(|| purge(&key)));
}
