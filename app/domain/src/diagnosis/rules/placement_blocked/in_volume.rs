//! What keeps an allocation from a volume on every node.

use super::obstacle::Obstacle;
use crate::action::Action;
use crate::code::Code;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Remedy;
use crate::diagnosis::rules::shared::claim_evidence;
use crate::facts::{ClaimMode, Role, VolumeRequest};
use crate::names::Ref;
use crate::state::{ClaimReport, JobReport, Phase, PluginReport, VolumeReport};

pub fn obstacle<'a>(
    context: &'a Context,
    job: &JobReport,
    wanted: &Ref,
    request: &VolumeRequest,
) -> Option<Obstacle<'a>> {
    let Some(volume) = context.state.volumes.get(wanted) else {
        return Some(Obstacle::new(
            say!("volume {} is not registered", wanted),
            context.earlier(&[Code::VolumeMissing], &job.this),
        ));
    };
    let Some(plugin) = context.plugin_of(volume).filter(|_| volume.claims_known) else {
        let look = Remedy::nomad("See what Nomad says of the job.", "job status", &job.this);
        return Some(
            Obstacle::new(
                say!(
                    "it waits for {}, and csiwatch cannot read enough to tell why",
                    wanted
                ),
                None,
            )
            .or_try([look]),
        );
    };
    if !request.read_only && !volume.spec().allows_writing() {
        let text = say!(
            "Set read_only = true in {}, or register {} again with a capability that writes.",
            &job.this,
            wanted
        );
        let reason = say!(
            "it would write to volume {}, which is registered only for reading",
            wanted
        );
        return Some(Obstacle::new(reason, None).or_try([Remedy::advice(text)]));
    }

    // A claim that its only new allocation has just taken is no obstacle. It is one to a second.
    let own_starts = || {
        job.allocations.iter().filter(|it| {
            context
                .state
                .allocations
                .get(*it)
                .is_some_and(|it| it.phase == Phase::Pending)
        })
    };
    let is_its_start = |claim: &ClaimReport| own_starts().eq([&claim.allocation]);
    let barring = volume
        .claims
        .iter()
        .find(|claim| volume.bars(claim, request.claim_mode()) && !is_its_start(claim));
    barring
        .map(|claim| held(context, job, volume, claim))
        .or_else(|| unschedulable(context, volume, plugin))
}

fn held<'a>(
    context: &'a Context,
    job: &JobReport,
    volume: &VolumeReport,
    claim: &ClaimReport,
) -> Obstacle<'a> {
    let rule = match claim.mode {
        ClaimMode::Write => "allows one writer and is claimed".into(),
        ClaimMode::Read => format!(
            "is held in mode {}, which admits no more, and is read",
            volume.facts.mode()
        ),
    };
    let reason = say!(
        "volume {} {} by {}, which {}",
        &volume.this,
        rule,
        claim.holder(),
        claim.condition()
    );
    let remedy = match claim.job.as_ref().filter(|other| **other != job.this) {
        Some(other) => Remedy::action(
            say!(
                "Only one of them can have the volume so. If {} should give way, stop it.",
                other
            ),
            Action::StopJob,
            other,
        ),
        None => Remedy::nomad(
            say!(
                "It starts once {} has let go of the volume. See what that is doing.",
                &claim.allocation
            ),
            "alloc status",
            &claim.allocation,
        ),
    };
    let can_share = volume
        .spec()
        .capabilities
        .iter()
        .any(|it| !it.access_mode.excludes(claim.mode, ClaimMode::Write));
    let share = (claim.mode == ClaimMode::Read && can_share).then(|| {
        Remedy::advice("The first claim fixes a volume's mode. To share it, give the reader the writer's access_mode, with read_only = true.")
    });
    let cause = context
        .why_held(volume, claim)
        .or(context.earlier(&[Code::SingleWriterConflict], &job.this));
    Obstacle::new(reason, cause)
        .shown_by([claim_evidence(claim)])
        .or_try([remedy])
        .or_try(share)
}

/// The scheduler goes by Nomad's own counts, even where they are wrong.
fn unschedulable<'a>(
    context: &'a Context,
    volume: &VolumeReport,
    plugin: &PluginReport,
) -> Option<Obstacle<'a>> {
    if let Some(role) = [Role::Controller, Role::Node]
        .into_iter()
        .find(|role| plugin.role(*role).is_down())
    {
        let reason = say!(
            "{}, the plugin of volume {}, is down",
            &plugin.this,
            &volume.this
        );
        let cause = context.why_down(plugin);
        let remedies = if cause.is_none() {
            context.revive(plugin, role, None)
        } else {
            Vec::new()
        };
        return Some(Obstacle::of_plugin(reason, cause).or_try(remedies));
    }
    let record = context.index.facts.plugins.get(&(&plugin.this).into())?;
    let is_miscounted = |role: &Role| match role {
        Role::Controller => record.controller_required && record.controllers.healthy < 1,
        Role::Node => record.nodes.healthy < 1,
    };
    let refused = |reason: &String| reason.contains("unschedulable");
    let is_refused = volume
        .jobs
        .iter()
        .filter_map(|job| context.index.evaluation_of(&job.key()))
        .any(|it| {
            it.failures
                .values()
                .any(|it| it.csi_reasons.iter().any(refused))
        });
    let role = [Role::Controller, Role::Node]
        .into_iter()
        .find(is_miscounted)
        .filter(|_| is_refused)?;
    let instance = plugin.role(role).serving().next()?.allocation.as_ref()?;
    let reason = say!(
        "Nomad counts no healthy {} instance of {}, though there is one, and so calls {} unschedulable",
        role.to_string(),
        &plugin.this,
        &volume.this
    );
    let replace = Remedy::action(
        "Replace one instance, so that Nomad counts again.",
        Action::ReplaceAllocation,
        instance,
    );
    Some(Obstacle::of_plugin(reason, None).or_try([replace]))
}
