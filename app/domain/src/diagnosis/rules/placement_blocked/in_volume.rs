//! The obstacles that keep an allocation from a volume whichever node it is placed on.

use super::obstacle::Obstacle;
use crate::action::Action;
use crate::code::Code;
use crate::diagnosis::context::Context;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rules::shared::{
    claim_cause, claim_evidence, plugin_down_cause, restore_plugin,
};
use crate::facts::{ClaimMode, Role, VolumeRequest};
use crate::names::Ref;
use crate::state::{ClaimReport, JobReport, Phase, PluginReport, VolumeReport};

/// The first obstacle that keeps `job` from the volume `wanted`, for which `request` asks.
pub fn obstacle<'a>(
    context: &'a Context,
    job: &JobReport,
    wanted: &Ref,
    request: &VolumeRequest,
) -> Option<Obstacle<'a>> {
    let Some(volume) = context.state.volumes.get(wanted) else {
        let cause = context.earlier_finding(&[Code::VolumeMissing], &job.this);
        return Some(Obstacle::new(
            say!("volume {} is not registered", wanted),
            cause,
        ));
    };
    let (Some(plugin), true) = (context.plugin_of(volume), volume.claims_known) else {
        let text = "it waits for {}, and csiwatch cannot read enough to tell why";
        let look = Remedy::nomad("See what Nomad says of the job.", "job status", &job.this);
        return Some(Obstacle::new(say!(text, wanted), None).fallback_remedies([look]));
    };
    if !request.read_only && !volume.spec().allows_writing() {
        let text = "it would write to volume {}, which is registered only for reading";
        let advice =
            "Set read_only = true in {}, or register {} again with a capability that writes.";
        let advice = Remedy::advice(say!(advice, &job.this, wanted));
        return Some(Obstacle::new(say!(text, wanted), None).fallback_remedies([advice]));
    }
    for claim in &volume.claims {
        if volume.bars(claim, request.claim_mode())
            && !belongs_to_only_pending_allocation(context, job, claim)
        {
            return Some(blocking_claim(context, job, volume, claim));
        }
    }
    plugin_down(context, volume, plugin).or_else(|| miscounted(context, volume, plugin))
}

/// A claim that the job's only pending allocation has just taken is no obstacle. It would be one to a second allocation.
fn belongs_to_only_pending_allocation(
    context: &Context,
    job: &JobReport,
    claim: &ClaimReport,
) -> bool {
    let mut pending = context.state.allocations.pick(&job.allocations);
    pending.retain(|alloc| alloc.phase == Phase::Pending);
    matches!(pending[..], [only] if only.this == claim.allocation)
}

/// Another claim keeps the job from the volume.
fn blocking_claim<'a>(
    context: &'a Context,
    job: &JobReport,
    volume: &VolumeReport,
    claim: &ClaimReport,
) -> Obstacle<'a> {
    let conflict = match claim.mode {
        ClaimMode::Write => "allows one writer and is claimed".into(),
        ClaimMode::Read => format!(
            "is held in mode {}, which admits no more, and is read",
            volume.facts.mode()
        ),
    };
    let text = "volume {} {} by {}, which {}";
    let reason = say!(
        text,
        &volume.this,
        conflict,
        claim.holder(),
        claim.condition()
    );
    let mut remedies = Vec::new();
    if let Some(other) = &claim.job
        && *other != job.this
    {
        let text = "Only one of them can have the volume so. If {} should give way, stop it.";
        remedies.push(Remedy::action(say!(text, other), Action::StopJob, other));
    } else {
        let holder = &claim.allocation;
        let text = "It starts once {} has let go of the volume. See what that is doing.";
        remedies.push(Remedy::nomad(say!(text, holder), "alloc status", holder));
    }
    // Whether one of the volume's capabilities would admit a writer beside this claim.
    let can_share = volume
        .spec()
        .capabilities
        .iter()
        .any(|it| !it.access_mode.excludes(claim.mode, ClaimMode::Write));
    if claim.mode == ClaimMode::Read && can_share {
        let text = "The first claim fixes a volume's mode. To share it, give the reader the writer's access_mode, with read_only = true.";
        remedies.push(Remedy::advice(text));
    }
    let cause = claim_cause(context, volume, claim)
        .or(context.earlier_finding(&[Code::SingleWriterConflict], &job.this));
    Obstacle::new(reason, cause)
        .evidence([claim_evidence(claim)])
        .fallback_remedies(remedies)
}

fn plugin_down<'a>(
    context: &'a Context,
    volume: &VolumeReport,
    plugin: &PluginReport,
) -> Option<Obstacle<'a>> {
    let role = [Role::Controller, Role::Node]
        .into_iter()
        .find(|role| plugin.role(*role).is_down())?;
    let text = "{}, the plugin of volume {}, is down";
    let cause = plugin_down_cause(context, plugin);
    let obstacle = Obstacle::of_plugin(say!(text, &plugin.this, &volume.this), cause);
    // Working out the remedies is costly with many blocked jobs, and a cause has brought its own.
    if cause.is_some() {
        return Some(obstacle);
    }
    Some(obstacle.fallback_remedies(restore_plugin(context, plugin, role, None)))
}

/// The scheduler goes by Nomad's own counts of healthy instances, even where they are wrong.
fn miscounted<'a>(
    context: &'a Context,
    volume: &VolumeReport,
    plugin: &PluginReport,
) -> Option<Obstacle<'a>> {
    let counts = context.index.facts.plugins.get(&(&plugin.this).into())?;
    let role = if counts.controller_required && counts.controllers.healthy < 1 {
        Role::Controller
    } else if counts.nodes.healthy < 1 {
        Role::Node
    } else {
        return None;
    };
    if !was_called_unschedulable(context, volume) {
        return None;
    }
    let instance = plugin.role(role).serving().next()?.allocation.as_ref()?;
    let text = "Nomad counts no healthy {} instance of {}, though there is one, and so calls {} unschedulable";
    let reason = say!(text, role.to_string(), &plugin.this, &volume.this);
    let text = "Replace one instance, so that Nomad counts again.";
    let replace = Remedy::action(text, Action::ReplaceAllocation, instance);
    Some(Obstacle::of_plugin(reason, None).fallback_remedies([replace]))
}

/// Whether the scheduler gave "unschedulable" as its reason not to place a job that uses the volume.
fn was_called_unschedulable(context: &Context, volume: &VolumeReport) -> bool {
    volume
        .jobs
        .iter()
        .filter_map(|job| context.index.evaluation_of(&job.key()))
        .flat_map(|evaluation| evaluation.failures.values())
        .flat_map(|failure| &failure.csi_reasons)
        .any(|reason| reason.contains("unschedulable"))
}
