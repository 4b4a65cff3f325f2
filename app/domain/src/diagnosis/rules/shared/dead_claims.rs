//! The check that `claim-stale` and `claim-orphaned` share, because both kinds of dead claim have the same effects and remedies.

use super::causes::{node_down_cause, node_plugin_cause, plugin_down_cause};
use super::claim_remedies::release_claims;
use super::evidence::claim_evidence;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::ClientStatus;
use crate::state::{ClaimReport, ClaimState, VolumeReport};
use crate::text::count;

/// One finding for each volume that has claims in this state.
pub fn dead_claim_findings(context: &Context, rule: &Rule, state: ClaimState) -> Vec<Finding> {
    context
        .state
        .volumes
        .iter()
        .filter_map(|volume| finding(context, rule, volume, state))
        .collect()
}

fn finding(
    context: &Context,
    rule: &Rule,
    volume: &VolumeReport,
    state: ClaimState,
) -> Option<Finding> {
    let claims: Vec<_> = volume
        .claims
        .iter()
        .filter(|it| it.state == state)
        .collect();
    let since = claims.iter().map(|claim| claim.since).min()?;
    let held = match claims[..] {
        [claim] => say!("Volume {}", volume.still_claimed_by(claim)),
        _ => say!(
            "Volume {} has {} whose holders no longer run.",
            &volume.this,
            count(claims.len(), "claim")
        ),
    };
    let summary = held.then(consequence(context, volume, &claims));
    let severity = Severity::critical_if(claims.iter().any(|claim| volume.is_locked_by(claim)));

    let mut evidence: Vec<_> = claims.iter().map(|claim| claim_evidence(claim)).collect();
    let mut remedies = Vec::new();
    for claim in &claims {
        if let Some((hang, restart)) = hanging_unmount(context, volume, claim) {
            evidence.push(hang);
            remedies.push(restart);
        }
    }
    remedies.extend(release_claims(context, volume, &claims));
    let mut finding = rule
        .finding(severity, &volume.this, since, summary)
        .because(cause(context, volume, &claims))
        .evidence(evidence)
        .remedies(remedies);
    finding.claims = claims.len();
    Some(finding)
}

fn consequence(context: &Context, volume: &VolumeReport, claims: &[&ClaimReport]) -> &'static str {
    if !claims.iter().any(|claim| volume.is_locked_by(claim)) {
        return " That bars no writer, but it cannot be deregistered.";
    }
    let barring_writers: Vec<_> = claims
        .iter()
        .filter(|claim| volume.is_barred_by(claim))
        .collect();
    if barring_writers.is_empty() {
        return " Its access mode keeps the next allocation out meanwhile.";
    }
    if !barring_writers.iter().any(|claim| claim.may_be_writing) {
        return " Nothing else can write to it.";
    }
    match context.plugin_of(volume).and_then(|plugin| plugin.detaches) {
        Some(true) => " Nomad may free the claim at any moment, and have the disk detached.",
        _ => " Nomad may free the claim at any moment, and let a second node write.",
    }
}

/// The finding that says why Nomad has not released the claims. The nearest cause wins.
fn cause<'a>(
    context: &'a Context,
    volume: &VolumeReport,
    claims: &[&ClaimReport],
) -> Option<&'a Finding> {
    if let Some(cause) = context.earlier_finding(&[Code::ReleaseFailing], &volume.this) {
        return Some(cause);
    }
    let nodes: Vec<_> = claims.iter().filter_map(|it| it.node.as_ref()).collect();
    if let Some(plugin) = context.plugin_of(volume) {
        if plugin.controllers.is_down()
            && let Some(cause) = plugin_down_cause(context, plugin)
        {
            return Some(cause);
        }
        if let Some(cause) = nodes
            .iter()
            .find_map(|node| node_plugin_cause(context, plugin, node))
        {
            return Some(cause);
        }
    }
    if let Some(cause) = context.earlier_finding(&[Code::UnmountFailed], &volume.this) {
        return Some(cause);
    }
    nodes
        .iter()
        .find_map(|node| node_down_cause(context, [*node]))
}

/// A Nomad client unmounts as soon as its allocation ends. If the node has reported no unmount, neither done nor failed,
/// then its plugin has not answered.
fn hanging_unmount(
    context: &Context,
    volume: &VolumeReport,
    claim: &ClaimReport,
) -> Option<(Evidence, Remedy)> {
    if !claim.holder_exited || claim.holder_status == ClientStatus::Lost {
        return None;
    }
    let node = context.state.nodes.get(claim.node.as_ref()?)?;
    let last_event = node
        .events
        .iter()
        .rfind(|event| event.volume.as_deref() == Some(&volume.this.id))?;
    if last_event.is_unmount_of(&volume.this.id) {
        return None;
    }
    let plugin = context.plugin_of(volume)?;
    let instance = plugin.nodes.on(&node.this).find(|it| it.is_serving())?;
    let text = "The node plugin of {} on {} has not answered the unmount, and seems to hang.";
    let evidence = Evidence::new(say!(text, &volume.plugin, &node.this)).about([&volume.plugin]);
    let text = say!("Restart or replace the node plugin on {}.", &node.this);
    let restart = Remedy::nomad(text, "alloc restart", instance.allocation.as_ref()?)
        .or_action(Action::ReplaceAllocation);
    Some((evidence, restart))
}
