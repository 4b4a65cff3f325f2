//! How far an allocation has got with its volumes.

use crate::diagnosis::context::Context;
use crate::facts::{NodeEvent, NodeEventKind, VolumeRequest};
use crate::names::Ref;
use crate::state::{AllocationReport, ClaimReport, Phase, VolumeReport};

/// What a pending allocation waits for. Nomad reports none of it: its client retries in silence.
#[derive(Clone, Copy)]
pub enum Wait<'a> {
    Behind(&'a ClaimReport),
    /// Nothing is in the way, and its client has not taken the claim.
    ToClaim,
    /// It has the claim, which Nomad grants before the attach.
    ToMount,
}

impl<'a> Context<'a> {
    /// The registered volumes that it asks for.
    pub fn wants_of<'b>(
        &self,
        alloc: &'b AllocationReport,
    ) -> Vec<(&'a VolumeReport, &'b VolumeRequest)> {
        let mut wants: Vec<_> = alloc
            .facts
            .volumes()
            .filter_map(|(key, request)| {
                Some((self.state.volumes.get(&Ref::volume(&key))?, request))
            })
            .collect();
        wants.sort_by_key(|(volume, request)| (&volume.this, request.read_only));
        wants.dedup_by_key(|(volume, _)| &volume.this);
        wants
    }

    /// A client claims every volume before it mounts any, so a missing claim comes first.
    pub fn wait_of(&self, alloc: &AllocationReport) -> Option<(&'a VolumeReport, Wait<'a>)> {
        if alloc.phase != Phase::Pending
            || alloc.facts.got_its_volumes()
            || alloc.facts.mount_failure().is_some()
        {
            return None;
        }
        let events = self
            .state
            .nodes
            .get(&alloc.node)
            .map_or(&[][..], |node| &node.events);
        let wait = |(volume, request): (&'a VolumeReport, &VolumeRequest)| {
            let is_its_mount = |it: &NodeEvent| {
                it.kind == NodeEventKind::Mount
                    && it.error.is_none()
                    && it.at >= alloc.facts.created_at
                    && it.volume.as_deref() == Some(&volume.this.id)
            };
            let wait = match (
                volume.claim_of(&alloc.this),
                volume
                    .claims
                    .iter()
                    .find(|it| volume.bars(it, request.claim_mode())),
            ) {
                // With a second holder, a mount may be the other's.
                (Some(_), _) if volume.claims.len() == 1 && events.iter().any(is_its_mount) => {
                    return None;
                }
                (Some(_), _) => Wait::ToMount,
                (None, Some(claim)) => Wait::Behind(claim),
                (None, None) => Wait::ToClaim,
            };
            volume.claims_known.then_some((volume, wait))
        };
        let rank = |(_, wait): &(_, Wait)| {
            (
                !matches!(wait, Wait::Behind(_)),
                matches!(wait, Wait::ToMount),
            )
        };
        self.wants_of(alloc)
            .into_iter()
            .filter_map(wait)
            .min_by_key(rank)
    }
}
