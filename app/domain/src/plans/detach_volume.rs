//! Nomad's own detach call fails on every current version, so this also wakes the reaper that releases claims.

use std::collections::BTreeSet;

use super::{Action, Blocker, Call, Goal, Plan, Step, call, placeholder, reaper, step};
use crate::finding::Remedy;
use crate::report::{PluginReport, VolumeReport};
use crate::{Ref, Report};

/// A release takes a fraction of a second when the plugin works.
const RELEASE_SECONDS: i64 = 30;

pub fn plan(plan: &mut Plan, report: &Report, nonce: &str) {
    let guard = reaper::answer_for(plan, report);
    let Some((volume, plugin)) = target(plan, report) else { return };
    if volume.dead_claims().next().is_none() && volume.claims_known {
        // The only reason that matters while there is nothing to release.
        plan.blockers.clear();
        return plan.block(Blocker::NoDeadClaim { first: volume.claims.first() });
    }
    let nodes: BTreeSet<_> = volume.dead_claims().filter_map(|claim| claim.node.as_ref()).collect();
    if !plugin.listed {
        plan.block(Blocker::PluginAbsent { plugin: &plugin.this });
    } else if plugin.controllers.is_down() {
        plan.block(Blocker::ControllerDown { plugin: &plugin.this });
    }
    for node in nodes.iter().filter(|node| report.facts.node_is_ready(&node.id) && !plugin.nodes.serves(node)) {
        plan.block(Blocker::NodePluginDown { plugin: &plugin.this, node });
    }
    warn(plan, report, volume, plugin);

    // Where this call works, it detaches the disk from the node under every holder there.
    let unshared = |node: &&Ref| {
        volume.claims.iter().all(|claim| claim.state.is_dead() || claim.node.as_ref().is_some_and(|it| it != *node))
    };
    plan.steps.extend(nodes.into_iter().filter(unshared).map(|node| {
        let step = Step::new(say!("Try Nomad's own detach from {}, which current versions refuse", node))
            .guarded(guard.clone());
        step.calling(Call::Detach { volume: volume.this.clone(), node: node.clone() }).optional()
    }));
    plan.steps.extend(placeholder::wake_reaper(report, &volume.spec().key.namespace, nonce, guard));
    let holders = volume.dead_claims().map(|claim| claim.allocation.clone()).collect();
    let last_resort =
        "As a last resort, detach the disk at the storage provider, then deregister and restore the volume.";
    plan.steps.push(
        Step::new("Wait for the plugin to detach it, and for Nomad to release the claim")
            .until(Goal::ClaimsGone { volume: volume.this.clone(), holders }, RELEASE_SECONDS)
            .or_try(Remedy::advice(say!(
                "Read the logs of {}. Nomad keeps trying, and the claim goes once the plugin works.",
                &plugin.this
            )))
            .or_try(Remedy::action(last_resort, Action::ForceDeregisterVolume, &volume.this)),
    );
    plan.steps.extend(step::place_waiting_jobs(report, &volume.this));
}

/// The volume that a plan is about, if Nomad has it and can be asked about it safely.
pub fn target<'a>(plan: &mut Plan, report: &'a Report) -> Option<(&'a VolumeReport, &'a PluginReport)> {
    if !call::is_routable(&plan.target) {
        plan.block(Blocker::UnsafeId);
    }
    let Some(volume) = report.volumes.get(&plan.target) else {
        plan.block(Blocker::TargetAbsent);
        return None;
    };
    plan.premises.insert(format!("volume {} {}", volume.facts.create_index, volume.spec().external_id));
    plan.affected.extend(volume.jobs.iter().map(|job| say!("Job {} uses it.", job)));
    Some((volume, report.plugins.get(&volume.plugin)?))
}

fn warn(plan: &mut Plan, report: &Report, volume: &VolumeReport, plugin: &PluginReport) {
    if volume.dead_claims().any(|claim| claim.node.as_ref().is_none_or(|node| !report.facts.node_is_ready(&node.id))) {
        plan.warn(
            "no-unmount",
            say!(
                "The holder's node is down or unknown, so Nomad may free the claim without unmounting there. Your \
                 storage provider shows where disk {} is attached.",
                &volume.spec().external_id
            ),
        );
    }
    if volume.release_failing_since.is_some() {
        plan.warn(
            "release-failing",
            say!(
                "Nomad is already trying, and the controller of {} keeps failing. This is unlikely to help.",
                &plugin.this
            ),
        );
    }
    let draining = |node: &Ref| report.nodes.get(node).is_some_and(|node| node.drain.is_some());
    if let Some(controller) =
        plugin.controllers.serving().next().filter(|_| plugin.controllers.serving().all(|it| draining(it.node())))
    {
        let text = say!(
            "The only healthy controller is on {}, which is being drained. It may stop before it has detached.",
            controller.node()
        );
        plan.warn("controller-draining", text);
    }
}
