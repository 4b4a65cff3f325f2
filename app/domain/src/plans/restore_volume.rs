use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Blocker, Call, Goal, Plan, Step, call, reaper, step};
use crate::facts::{Facts, VolumeSpec};
use crate::finding::Remedy;
use crate::report::VolumeReport;
use crate::{Ref, Report, Sentence};

const DISK_IS_DETACHED: &str = "disk-is-detached";

/// A volume as it was just before csiwatch deregistered it. Its context and parameters are not masked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedVolume {
    pub spec: VolumeSpec,
    /// Who held a claim, and where.
    pub holders: Vec<Sentence>,
    pub saved_at: Timestamp,
    pub region: Option<String>,
    pub create_index: u64,
    /// The volume has been in Nomad since, so whoever removed it last did so without a save.
    pub outdated: bool,
}

impl SavedVolume {
    /// Between the save and the deregistration it is still there, for a few seconds at most.
    pub fn is_overtaken_by(&self, facts: &Facts) -> bool {
        let lingers = facts.observed_at.duration_since(self.saved_at) > SignedDuration::from_mins(1);
        facts.volumes.get(&self.spec.key).is_some_and(|volume| volume.create_index != self.create_index || lingers)
    }
}

pub fn plan(plan: &mut Plan, report: &Report, saved: Option<&SavedVolume>) {
    if report.volumes.get(&plan.target).is_some() {
        plan.block(Blocker::IdTaken);
    }
    if !call::is_routable(&plan.target) {
        plan.block(Blocker::UnsafeId);
    }
    let Some(SavedVolume { spec, holders, saved_at, outdated, .. }) = saved else {
        return plan.block(Blocker::NoSavedSpec);
    };
    plan.premises.insert(format!("saved {saved_at}"));
    let plugin = Ref::plugin(&spec.plugin);
    match report.plugins.get(&plugin).filter(|it| it.listed) {
        None => plan.block(Blocker::PluginAbsent { plugin: &plugin }),
        Some(it) if it.controllers.is_down() => plan.block(Blocker::ControllerDown { plugin: &plugin }),
        Some(_) => {}
    }
    let masked = spec.masked();
    // A block device is one disk whatever context it is registered with. Only shared storage is split by context.
    let shared = |other: &VolumeReport| !other.single_writer && other.spec().disk() != masked.disk();
    let twins = report
        .volumes
        .iter()
        .filter(|other| other.plugin == plugin && other.spec().external_id == spec.external_id && !shared(other));
    for twin in twins.filter(|twin| twin.this != plan.target).collect::<Vec<_>>() {
        if twin.claims.is_empty() {
            plan.warn("same-disk", say!("{} has the same external ID. Do not let both be written.", &twin.this));
        } else {
            plan.block(Blocker::DiskClaimed { volume: &twin.this });
        }
    }
    reaper::answer_for(plan, report);
    if *outdated {
        plan.warn(
            "spec-outdated",
            "It was in Nomad after this spec was saved, and was then removed some other way. It may have changed.",
        );
        let text = "I have checked that disk {} is the right one, and is attached to no node. csiwatch does not know who held it last.";
        plan.ask(DISK_IS_DETACHED, say!(text, &spec.external_id));
    } else if !holders.is_empty() {
        let text = say!(
            "I have checked that disk {} is detached from {}. Deregistering detached nothing.",
            &spec.external_id,
            Sentence::list(holders.clone())
        );
        plan.ask(DISK_IS_DETACHED, text);
    }
    if spec.has_mount_flags {
        plan.warn(
            "mount-flags-lost",
            "It had mount flags, which Nomad never returns. Give them again, or it mounts without them.",
        );
    }
    let waiting = report.jobs.iter().filter(|job| job.volumes.contains(&plan.target));
    plan.affected.extend(waiting.map(|job| say!("Job {} asks for it.", &job.this)).collect::<Vec<_>>());

    let spec = Box::new(spec.clone());
    let register =
        Step::new(say!("Register it as it was, on disk {}", &spec.external_id)).calling(Call::Register(spec.clone()));
    let register = register.with(|work| work.takes_secrets = true);
    let advice =
        Remedy::advice("The saved spec is kept. Check the secrets and the controller's log, and restore again.");
    plan.steps.push(register.until(Goal::VolumeRegistered(spec), 10).or_try(advice));
    plan.steps.extend(step::place_waiting_jobs(report, &plan.target));
}
