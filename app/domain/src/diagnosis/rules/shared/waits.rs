//! Works out how far a pending allocation has got with its volumes.

use crate::diagnosis::context::Context;
use crate::facts::{NodeEventKind, VolumeRequest};
use crate::names::Ref;
use crate::state::{AllocationReport, ClaimReport, Phase, VolumeReport};

/// What a pending allocation waits for. Nomad reports none of this, because its client retries in silence.
#[derive(Clone, Copy)]
pub enum Wait<'a> {
    /// Another allocation's claim is in the way.
    Behind(&'a ClaimReport),
    /// Nothing is in the way, and the Nomad client has not taken the claim.
    ToClaim,
    /// The allocation has its claim, which Nomad grants before the attach.
    ToMount,
}

/// The registered volumes that the allocation asks for, each once. If it asks for one twice, the request that writes wins.
pub fn requested_volumes<'a, 'b>(
    context: &Context<'a>,
    alloc: &'b AllocationReport,
) -> Vec<(&'a VolumeReport, &'b VolumeRequest)> {
    let mut requested = Vec::new();
    for (key, request) in alloc.facts.volumes() {
        if let Some(volume) = context.state.volumes.get(&Ref::volume(&key)) {
            requested.push((volume, request));
        }
    }
    requested.sort_by_key(|(volume, request)| (&volume.this, request.read_only));
    requested.dedup_by_key(|(volume, _)| &volume.this);
    requested
}

/// The volume that a pending allocation waits for, and why. A Nomad client claims every volume before it mounts any, so
/// a missing claim comes before a missing mount.
pub fn volume_wait<'a>(
    context: &Context<'a>,
    alloc: &AllocationReport,
) -> Option<(&'a VolumeReport, Wait<'a>)> {
    if alloc.phase != Phase::Pending
        || alloc.facts.got_its_volumes()
        || alloc.facts.mount_failure().is_some()
    {
        return None;
    }
    requested_volumes(context, alloc)
        .into_iter()
        .filter_map(|(volume, request)| Some((volume, wait_for(context, alloc, volume, request)?)))
        .min_by_key(|(_, wait)| match wait {
            Wait::Behind(_) => 0,
            Wait::ToClaim => 1,
            Wait::ToMount => 2,
        })
}

fn wait_for<'a>(
    context: &Context,
    alloc: &AllocationReport,
    volume: &'a VolumeReport,
    request: &VolumeRequest,
) -> Option<Wait<'a>> {
    if !volume.claims_known {
        return None;
    }
    if volume.claim_of(&alloc.this).is_none() {
        let barring = volume
            .claims
            .iter()
            .find(|claim| volume.bars(claim, request.claim_mode()));
        return Some(barring.map_or(Wait::ToClaim, Wait::Behind));
    }
    // A node's event names no allocation, so with a second holder the mount may be the other's.
    if volume.claims.len() == 1 && was_mounted_since_placement(context, alloc, &volume.this) {
        return None;
    }
    Some(Wait::ToMount)
}

fn was_mounted_since_placement(context: &Context, alloc: &AllocationReport, volume: &Ref) -> bool {
    let Some(node) = context.state.nodes.get(&alloc.node) else {
        return false;
    };
    node.events.iter().any(|event| {
        event.kind == NodeEventKind::Mount
            && event.error.is_none()
            && event.at >= alloc.facts.created_at
            && event.volume.as_deref() == Some(&volume.id)
    })
}
