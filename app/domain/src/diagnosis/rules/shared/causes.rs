//! Looks up the earlier finding that explains a plugin, a node or a claim, so that a rule can name it as a cause.

use crate::code::Code;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Finding;
use crate::names::Ref;
use crate::state::{ClaimReport, ClaimState, PluginReport, VolumeReport};

/// The finding that says why a ready node has no healthy instance of a plugin.
pub fn node_plugin_cause<'a>(
    context: &'a Context,
    plugin: &PluginReport,
    node: &Ref,
) -> Option<&'a Finding> {
    if plugin.nodes.serves(node) || !context.index.node_is_ready(node) {
        return None;
    }
    if let Some(drain) = context.earlier_finding(&[Code::DrainUnsafe], node) {
        return Some(drain);
    }
    context.earlier_finding(
        &[Code::NodePluginDown, Code::PluginNeverHealthy],
        &plugin.this,
    )
}

/// The finding of the node that went down first, if every one of the nodes is down or cut off.
pub fn node_down_cause<'a, 'n>(
    context: &'a Context,
    nodes: impl IntoIterator<Item = &'n Ref>,
) -> Option<&'a Finding> {
    let mut findings = Vec::new();
    for node in nodes {
        findings.push(context.earlier_finding(&[Code::NodeDown], node)?);
    }
    findings.into_iter().min_by_key(|it| (it.since, &it.id))
}

/// The finding that says why a plugin is down as a whole.
pub fn plugin_down_cause<'a>(context: &'a Context, plugin: &PluginReport) -> Option<&'a Finding> {
    if plugin.controllers.is_down()
        && let Some(finding) = context.earlier_finding(&[Code::ControllerDown], &plugin.this)
    {
        return Some(finding);
    }
    if plugin.nodes.is_down() {
        return context.earlier_finding(&[Code::NodePluginDown], &plugin.this);
    }
    None
}

/// The finding that says why a claim is still there.
pub fn claim_cause<'a>(
    context: &'a Context,
    volume: &VolumeReport,
    claim: &ClaimReport,
) -> Option<&'a Finding> {
    let (code, subject) = match claim.state {
        ClaimState::Orphaned => (Code::ClaimOrphaned, &volume.this),
        ClaimState::Stale => (Code::ClaimStale, &volume.this),
        ClaimState::Unreachable => (Code::ClaimUnreachable, &volume.this),
        ClaimState::Stuck => (Code::AllocStuckStopping, &claim.allocation),
        ClaimState::Releasing | ClaimState::Live => return None,
    };
    context.earlier_finding(&[code], subject)
}
