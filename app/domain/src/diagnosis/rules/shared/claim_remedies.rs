//! The steps that get rid of dead claims.

use super::job_remedies::stop_waiting_jobs;
use super::plugin_remedies::restore_plugin;
use crate::action::Action;
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::remedy::Remedy;
use crate::facts::Role;
use crate::state::{ClaimReport, OnHost, VolumeReport};

/// How to get rid of a volume's dead claims, safest step first.
pub fn release_claims(
    context: &Context,
    volume: &VolumeReport,
    claims: &[&ClaimReport],
) -> Vec<Remedy> {
    let nodes = claims.iter().filter_map(|claim| claim.node.as_ref());
    let (ready, cut_off): (Vec<_>, Vec<_>) =
        nodes.partition(|node| context.index.node_is_ready(*node));
    let mut steps = Vec::new();
    if !cut_off.is_empty() {
        steps.extend(stop_waiting_jobs(context, &volume.disk));
    }
    if let Some(plugin) = context.plugin_of(volume) {
        if plugin.controllers.is_down() {
            steps.extend(restore_plugin(context, plugin, Role::Controller, None));
        }
        if let Some(node) = ready.into_iter().find(|node| !plugin.nodes.serves(node)) {
            let text = "Get the node plugin of {} running on {}: only it can unmount.";
            steps.push(Remedy::advice(say!(text, &plugin.this, node)));
            steps.extend(restore_plugin(context, plugin, Role::Node, Some(node)));
        }
    }
    for claim in claims.iter().filter(|claim| claim.may_be_writing) {
        steps.extend(stop_holder(context, volume, claim));
    }
    // If Nomad is already trying to release the claims and failing, a detach would fail in the same way.
    if volume.release_failing_since.is_none() {
        let text = "Have Nomad unmount and detach it, and place the waiting jobs.";
        steps.push(Remedy::action(text, Action::DetachVolume, &volume.this));
    }
    let text =
        "As a last resort, drop the claims without detaching the disk, then restore the volume.";
    steps.push(Remedy::action(
        text,
        Action::ForceDeregisterVolume,
        &volume.this,
    ));
    steps
}

/// The steps that make sure that a claim's holder no longer writes. They are exact where a probe sees the host.
fn stop_holder(context: &Context, volume: &VolumeReport, claim: &ClaimReport) -> Vec<Remedy> {
    match (&claim.node, &claim.on_host) {
        (Some(node), OnHost::InUse(process)) => {
            by_hand::free_volume(context.state, node, &volume.this, Some(process))
        }
        (Some(node), OnHost::Mounted | OnHost::KeptIdle) if !context.index.node_is_ready(node) => {
            by_hand::free_volume(context.state, node, &volume.this, None)
        }
        _ => vec![make_sure_it_stopped(volume, claim)],
    }
}

fn make_sure_it_stopped(volume: &VolumeReport, claim: &ClaimReport) -> Remedy {
    let mut text = say!(
        "Make sure that {} has stopped: its host is off, or its task is gone.",
        claim.holder()
    );
    if claim.node.is_none() {
        let hint = " To find the host, ask your storage provider where disk {} is attached.";
        text = text.then(say!(hint, &volume.spec().external_id));
    }
    Remedy::advice(text)
}
