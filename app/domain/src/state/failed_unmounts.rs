//! Finds the unmounts on a node that failed or were never reported, and that nothing has made good
//! since.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use super::claim::ClaimReport;
use super::index::Index;
use super::lost_writer::REPORT_LAG;
use super::volume::VolumeReport;
use crate::facts::{Allocation, Node, NodeEvent, unmounted_since};
use crate::names::Ref;
use crate::table::HashMap;

/// Nothing in Nomad reports a reboot or an unmount by hand, so a failure with no claim left has to
/// age out.
const FAILED_UNMOUNT_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

/// An unmount that failed, with none succeeding since.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct FailedUnmount {
    pub volume: Ref,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    pub error: String,
    /// False when it may have been a volume of the same ID in another namespace.
    pub certain: bool,
}

/// A consumer has exited and its claim is gone, but the node has said nothing of the unmount. Nomad
/// frees a claim after one failed unmount, and a client holds its events back for as long as it
/// keeps retrying.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct UnreportedUnmount {
    pub volume: Ref,
    pub exited_at: Timestamp,
}

/// What is known of one node's use of volumes.
pub(super) struct NodeVolumes<'a> {
    pub index: &'a Index<'a>,
    pub node: &'a Node,
    pub events: &'a [NodeEvent],
    pub allocations: &'a [&'a Allocation],
    pub claims: &'a [(&'a VolumeReport, &'a ClaimReport)],
}

impl NodeVolumes<'_> {
    pub fn unreported_unmounts(&self) -> Vec<UnreportedUnmount> {
        let mut unreported = Vec::new();
        // An archive has no node events.
        if self.index.is_from_archive() {
            return unreported;
        }
        for alloc in self.allocations {
            let Some(exited_at) = exit_after_start(alloc) else {
                continue;
            };
            // Where Nomad has dropped the events of that time, a failure that is being retried
            // would be among the rest.
            let has_dropped_events = self.node.events_since > Some(exited_at);
            let has_claim = self.claims.iter().any(|(_, it)| it.allocation == alloc.id);
            if has_dropped_events || has_claim {
                continue;
            }
            for (key, _) in alloc.volumes() {
                let volume = Ref::volume(&key);
                let is_reported = self
                    .events
                    .iter()
                    .any(|event| event.is_unmount_of(&key.id) && event.at >= exited_at);
                if !is_reported && !self.probe_shows_unmounted(&volume, exited_at) {
                    unreported.push(UnreportedUnmount { volume, exited_at });
                }
            }
        }
        unreported
    }

    /// `by_id` has, for each volume ID, the volumes that have it in any namespace.
    pub fn failed_unmounts(&self, by_id: &HashMap<&str, Vec<&VolumeReport>>) -> Vec<FailedUnmount> {
        let errors = self.events.iter().filter(|event| event.error.is_some());
        let ids: BTreeSet<_> = errors.filter_map(|event| event.volume.as_deref()).collect();
        let mut failures = Vec::new();
        for id in ids {
            let namesakes = by_id.get(id).map_or(&[][..], Vec::as_slice);
            let open = self.failures_not_made_good(id, namesakes);
            let (Some(first), Some(last)) = (open.first(), open.last()) else {
                continue;
            };
            let error = last.error.clone().unwrap_or_default();
            let (suspects, is_proof) = self.suspects(namesakes, last.at, &error);
            let certain = namesakes.len() == 1 || is_proof && suspects.len() == 1;
            for volume in suspects {
                if self.may_still_be_mounted(&volume.this, last.at) {
                    failures.push(FailedUnmount {
                        volume: volume.this.clone(),
                        first_at: first.at,
                        last_at: last.at,
                        error: error.clone(),
                        certain,
                    });
                }
            }
        }
        failures
    }

    /// The failed unmounts of that volume ID with no successful unmount after them, oldest first.
    fn failures_not_made_good(&self, id: &str, namesakes: &[&VolumeReport]) -> Vec<&NodeEvent> {
        // When two volumes of that ID have left this node, a success may be the other volume's.
        let left = namesakes
            .iter()
            .filter(|volume| self.has_left(volume, Timestamp::MAX));
        let is_ambiguous = left.count() > 1;
        self.events
            .iter()
            .filter(|event| event.is_unmount_of(id) && event.error.is_some())
            .filter(|event| is_ambiguous || !unmounted_since(self.events, id, event.at))
            .collect()
    }

    fn may_still_be_mounted(&self, volume: &Ref, failed_at: Timestamp) -> bool {
        if self.claims.iter().any(|(held, _)| held.this == *volume) {
            return true;
        }
        !self
            .index
            .clock
            .has_passed(failed_at, FAILED_UNMOUNT_LIFETIME)
            && !self.probe_shows_unmounted(volume, failed_at)
    }

    fn probe_shows_unmounted(&self, volume: &Ref, since: Timestamp) -> bool {
        let hosts = &self.index.hosts;
        hosts.get(&self.node.id).is_some_and(|host| {
            hosts.shows_unmounted(host, &volume.key(), since, self.users_of(volume))
        })
    }

    /// An event names no namespace. Returns the volumes that a failure may be about, and whether
    /// they were chosen by proof or by a guess.
    fn suspects<'v>(
        &self,
        namesakes: &[&'v VolumeReport],
        at: Timestamp,
        error: &str,
    ) -> (Vec<&'v VolumeReport>, bool) {
        let mut named_in_error = namesakes.to_vec();
        named_in_error.retain(|volume| {
            self.users_of(&volume.this)
                .any(|alloc| error.contains(alloc.id.as_str()))
        });
        if !named_in_error.is_empty() {
            return (named_in_error, true);
        }
        let mut left = namesakes.to_vec();
        left.retain(|volume| self.has_left(volume, at));
        if !left.is_empty() {
            return (left, true);
        }
        let mut unused_then = namesakes.to_vec();
        unused_then.retain(|volume| {
            self.users_of(&volume.this)
                .all(|alloc| alloc.created_at > at)
        });
        if !unused_then.is_empty() {
            return (unused_then, false);
        }
        (namesakes.to_vec(), false)
    }

    /// Whether a consumer of the volume on this node had ended by that time. Only that leads to an
    /// unmount. The server can hear of the end a little after the unmount.
    fn has_left(&self, volume: &VolumeReport, by: Timestamp) -> bool {
        let has_ended_in_time = |alloc: &Allocation| {
            let is_over = !alloc.is_wanted() || alloc.client.is_terminal();
            is_over && self.index.changed_at(alloc).duration_since(by) <= REPORT_LAG
        };
        self.users_of(&volume.this).any(has_ended_in_time)
            || self
                .claims
                .iter()
                .any(|(held, claim)| held.this == volume.this && !claim.holder_exists)
    }

    /// The node's allocations that ask for the volume.
    fn users_of(&self, volume: &Ref) -> impl Iterator<Item = &Allocation> {
        self.allocations
            .iter()
            .copied()
            .filter(|alloc| alloc.volumes().any(|(key, _)| key == volume.key()))
    }
}

/// When an allocation exited, if it had started and so had mounted its volumes.
fn exit_after_start(alloc: &Allocation) -> Option<Timestamp> {
    if !alloc.has_exited() {
        return None;
    }
    let start = alloc.last_event("Started")?;
    let exit = alloc
        .last_event("Terminated")
        .or(alloc.last_event("Killed"));
    Some(exit.unwrap_or(start).at)
}
