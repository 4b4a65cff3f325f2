//! Judges each claim on a volume by what became of its holder, and remembers the holders.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use strum::{Display, EnumIter};
use utoipa::ToSchema;

use super::hosts::OnHost;
use super::index::Index;
use crate::facts::{Allocation, Claim, ClaimMode, ClientStatus, Volume};
use crate::memory::{Holder, HolderIdentity, Memory, Registration, Retries, VolumeMemory};
use crate::names::{AllocationId, Key, NodeFields, Ref, id_only, node_fields};
use crate::text::Sentence;

/// The reaper retries every second, so this much silence means that it has stopped.
const RETRY_SILENCE: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ClaimReport {
    #[serde(serialize_with = "id_only")]
    #[schema(value_type = String)]
    pub allocation: Ref,
    pub mode: ClaimMode,
    pub state: ClaimState,
    /// `None` when the holder was collected before csiwatch saw it.
    #[serde(flatten, serialize_with = "node_fields")]
    #[schema(value_type = NodeFields)]
    pub node: Option<Ref>,
    /// The node's address, even once Nomad has forgotten the node. It is set only for a claim that
    /// is not live.
    #[serde(skip)]
    pub address: Option<String>,
    pub job: Option<Ref>,
    pub since: Timestamp,
    /// The holder's client status when it was last seen.
    pub holder_status: ClientStatus,
    pub holder_exists: bool,
    /// The holder's client saw all its tasks exit, or its node's probe sees none of them and no
    /// mount.
    pub holder_exited: bool,
    /// The claim is not dead, or its holder is still among the users of the disk.
    pub may_be_writing: bool,
    /// What the node's probe sees of the holder. It is set only for a claim that is not live.
    #[serde(skip)]
    pub on_host: OnHost,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, Serialize, ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ClaimState {
    Orphaned,
    Stale,
    Unreachable,
    Stuck,
    Releasing,
    Live,
}

impl ClaimState {
    pub fn is_dead(self) -> bool {
        matches!(self, Self::Stale | Self::Orphaned)
    }

    pub fn is_normal(self) -> bool {
        matches!(self, Self::Live | Self::Releasing)
    }
}

impl ClaimReport {
    pub fn is_on(&self, node: &Ref) -> bool {
        self.node.as_ref() == Some(node)
    }

    /// Whether Nomad has the holder on record with a task that has not ended.
    pub fn has_consumer(&self) -> bool {
        self.holder_exists && !self.holder_exited && !self.state.is_dead()
    }

    /// Whether Nomad has the holder as running on a node that is in contact.
    pub fn is_seen_running(&self) -> bool {
        self.has_consumer() && self.state != ClaimState::Unreachable
    }

    /// The holder, and the holder's job and node where they are known.
    pub fn parties(&self) -> impl Iterator<Item = &Ref> {
        std::iter::once(&self.allocation)
            .chain(&self.job)
            .chain(&self.node)
    }

    pub fn identity(&self) -> HolderIdentity {
        HolderIdentity {
            allocation: self.allocation.clone(),
            job: self.job.clone(),
            node: self.node.clone(),
            address: self.address.clone(),
            since: None,
        }
    }

    pub fn holder(&self) -> Sentence {
        self.identity().describe()
    }

    /// Completes "the holder ...".
    pub fn condition(&self) -> &'static str {
        match (self.holder_exists, self.holder_status, self.state) {
            (false, ..) if self.holder_exited => "has ended and was garbage-collected",
            (false, ..) => "vanished from Nomad and may still run",
            (true, ClientStatus::Lost, _) => "was lost with its node",
            (true, ClientStatus::Failed, _) if !self.holder_exited => {
                "has failed, but has a task that has not ended"
            }
            (true, ClientStatus::Complete, _) if !self.holder_exited => {
                "is over, but has a task that has not ended"
            }
            (true, ClientStatus::Failed, _) => "has failed",
            (true, ClientStatus::Complete, _) => "has ended",
            (true, _, ClaimState::Unreachable) => "cannot be reached",
            (true, _, ClaimState::Stuck) => "was told to stop and has not",
            (true, _, ClaimState::Releasing) => "is stopping",
            (true, ClientStatus::Pending, _) => "is starting",
            (true, ..) => "is running",
        }
    }
}

/// A volume together with its judged claims and its memory, so that no later step has to look them
/// up.
pub(super) struct Claimed<'a> {
    pub this: Ref,
    pub volume: &'a Arc<Volume>,
    /// Worst first. Empty when they could not be read.
    pub claims: Vec<ClaimReport>,
    pub remembered: Option<Arc<VolumeMemory>>,
}

/// Judges the claims of every volume, in the order of the volumes' keys, and puts their holders
/// into `memory`.
pub(super) fn derive<'a>(
    index: &Index<'a>,
    earlier: &Memory,
    memory: &mut Memory,
) -> Vec<Claimed<'a>> {
    let facts = index.facts;
    let mut remembered = Vec::new();
    // A volume that cannot be read now has not gone.
    for (key, before) in &earlier.volumes {
        if !facts.volumes.contains_key(key) && facts.may_hide(&Ref::volume(key)) {
            remembered.push((key.clone(), before.clone()));
        }
    }
    let mut all = Vec::with_capacity(facts.volumes.len());
    for (key, volume) in &facts.volumes {
        let claimed = judge_volume(index, volume, earlier.volumes.get(key));
        if let Some(learned) = &claimed.remembered {
            remembered.push((key.clone(), learned.clone()));
        }
        all.push(claimed);
    }
    memory.volumes = remembered.into_iter().collect();
    all
}

fn judge_volume<'a>(
    index: &Index,
    volume: &'a Arc<Volume>,
    before: Option<&Arc<VolumeMemory>>,
) -> Claimed<'a> {
    let this = Ref::volume(&volume.spec.key);
    let Some(claims) = &volume.claims else {
        return Claimed {
            this,
            volume,
            claims: Vec::new(),
            remembered: before.cloned(),
        };
    };
    let mut judged = Vec::with_capacity(claims.len());
    let mut holders = BTreeMap::new();
    for claim in claims {
        let known = before.and_then(|before| before.holders.get(&claim.allocation));
        let (report, holder) = judge_claim(index, &volume.spec.key, claim, known.map(Box::as_ref));
        judged.push(report);
        holders.insert(claim.allocation.clone(), Box::new(holder));
    }
    judged.sort_by(|a, b| (a.state, &a.allocation).cmp(&(b.state, &b.allocation)));
    let remembered = remember_volume(index, volume, &judged, holders, before);
    Claimed {
        this,
        volume,
        claims: judged,
        remembered,
    }
}

/// Nothing is remembered of a volume without claims. An unchanged memory is shared with `before`.
fn remember_volume(
    index: &Index,
    volume: &Volume,
    claims: &[ClaimReport],
    holders: BTreeMap<AllocationId, Box<Holder>>,
    before: Option<&Arc<VolumeMemory>>,
) -> Option<Arc<VolumeMemory>> {
    if holders.is_empty() {
        return None;
    }
    let mut retries = None;
    if claims.iter().any(|claim| claim.state.is_dead()) {
        // A write that changed the claims was no retry.
        let with_same_claims = before.filter(|before| before.holders.keys().eq(holders.keys()));
        let earlier = with_same_claims.and_then(|before| before.retries.as_ref());
        retries = Some(count_retries(index, volume, earlier));
    }
    let learned = VolumeMemory {
        external_id: volume.spec.external_id.clone(),
        holders,
        retries,
        registration: Some(Registration {
            create_index: volume.create_index,
            plugin: volume.spec.plugin.clone(),
            context: volume.spec.context.clone(),
            is_detached_on_release: index.facts.detaches(&volume.spec.plugin) == Some(true),
            is_shared: volume.allows_many_writers(),
        }),
    };
    match before {
        Some(before) if **before == learned => Some(before.clone()),
        _ => Some(Arc::new(learned)),
    }
}

/// What to remember of an allocation that holds a claim. The node's address is kept once Nomad has
/// forgotten the node.
pub(super) fn remember_holder(
    index: &Index,
    alloc: &Allocation,
    before: Option<&Holder>,
) -> Holder {
    let address = match index.node(&alloc.node) {
        Some(node) => node.address.clone(),
        None => before.and_then(|before| before.address.clone()),
    };
    Holder {
        job: Some(alloc.job.id.clone()),
        node: Some(alloc.node_ref()),
        address,
        status: alloc.client,
        has_live_task: alloc.has_lingering_task(),
        created_at: Some(alloc.created_at),
        gone_at: index.ended_at(alloc),
        create_index: Some(alloc.create_index),
        stop_time: alloc.stop_time(),
        ..Holder::default()
    }
}

/// Returns the claim's report, and what to remember of its holder.
fn judge_claim(
    index: &Index,
    volume: &Key,
    claim: &Claim,
    before: Option<&Holder>,
) -> (ClaimReport, Holder) {
    let alloc = if claim.orphaned {
        None
    } else {
        index.allocation(&claim.allocation)
    };
    let mut holder = match alloc {
        Some(alloc) => remember_holder(index, alloc, before),
        None => before.cloned().unwrap_or_default(),
    };
    holder.is_reader = claim.mode == ClaimMode::Read;
    if holder.node.is_none() {
        locate_by_its_mount(index, volume, claim, &mut holder);
    }
    if claim.orphaned && holder.node.is_some() {
        holder.gone_at.get_or_insert(index.clock.now);
    }
    let (state, since) = state_of(index, claim, &holder, alloc);
    let (on_host, address) = match &holder.node {
        Some(node) if state != ClaimState::Live => (
            index
                .hosts
                .seen_on_host(&node.into(), volume, &claim.allocation, since),
            holder.address.clone(),
        ),
        _ => (OnHost::Unseen, None),
    };
    // Of a dead claim's holder, a probe knows better than Nomad, either way.
    let holder_exited = match on_host {
        OnHost::InUse(_) if state.is_dead() => false,
        OnHost::Gone if state.is_dead() => true,
        _ => holder.has_exited(),
    };
    let vanished_running = claim.orphaned && !holder.has_exited();
    holder.abandoned = !state.is_normal() || vanished_running;
    let report = ClaimReport {
        allocation: Ref::allocation(&volume.namespace, claim.allocation.clone()),
        mode: claim.mode,
        node: holder.node.clone(),
        address,
        job: holder
            .job
            .as_ref()
            .map(|job| Ref::job(&Key::new(&volume.namespace, job))),
        holder_status: holder.status,
        holder_exists: !claim.orphaned,
        may_be_writing: !state.is_dead(),
        holder_exited,
        on_host,
        state,
        since,
    };
    (report, holder)
}

/// Finds the node of a holder that csiwatch never saw, if a probe sees the holder's mount.
fn locate_by_its_mount(index: &Index, volume: &Key, claim: &Claim, holder: &mut Holder) {
    let id = index.hosts.node_of(volume, &claim.allocation);
    let Some(node) = id.and_then(|id| index.node(id)) else {
        return;
    };
    holder.node = Some(node.to_ref());
    holder.address = node.address.clone();
    // Finding an orphan that was never seen alive does not start a grace period.
    holder.gone_at = if claim.orphaned {
        index.clock.now.checked_sub(index.clock.grace).ok()
    } else {
        None
    };
}

/// The claim's state, and since when it has had it.
fn state_of(
    index: &Index,
    claim: &Claim,
    holder: &Holder,
    alloc: Option<&Allocation>,
) -> (ClaimState, Timestamp) {
    let clock = index.clock;
    let first_seen = |state: &str| clock.since(format!("{state}/{}", claim.allocation), None);
    // A lost holder's client is not there to release the claim, so it gets no grace period.
    let is_lost = holder.status == ClientStatus::Lost || holder.has_live_task && alloc.is_some();
    match (holder.gone_at, alloc) {
        (Some(at), _) if !is_lost && !clock.has_passed(at, clock.grace) => {
            (ClaimState::Releasing, at)
        }
        (Some(at), _) if claim.orphaned => (ClaimState::Orphaned, at),
        (None, _) if claim.orphaned => (ClaimState::Orphaned, first_seen("orphaned")),
        (Some(at), Some(_)) => (ClaimState::Stale, at),
        (None, Some(alloc)) => state_before_holder_ends(index, alloc),
        // The volume says that the holder exists, but csiwatch cannot read it.
        (_, None) => (ClaimState::Unreachable, first_seen("unseen")),
    }
}

fn state_before_holder_ends(index: &Index, alloc: &Allocation) -> (ClaimState, Timestamp) {
    if alloc.client == ClientStatus::Unknown || !index.node_is_ready(&alloc.node) {
        let node_changed = index.node(&alloc.node).and_then(|node| node.status_since);
        let at_latest = node_changed.map_or(alloc.modified_at, |at| at.max(alloc.modified_at));
        return (
            ClaimState::Unreachable,
            index
                .clock
                .since(format!("unreachable/{}", alloc.id), Some(at_latest)),
        );
    }
    match index.stop(alloc) {
        Some(stop) if stop.stuck => (ClaimState::Stuck, stop.since),
        Some(stop) => (ClaimState::Releasing, stop.since),
        None => (ClaimState::Live, alloc.created_at),
    }
}

/// Counts the writes to a volume that left its dead claims in place. Each is a retry of the reaper.
fn count_retries(index: &Index, volume: &Volume, before: Option<&Retries>) -> Retries {
    let now = index.clock.now;
    let none = Retries {
        modify_index: volume.modify_index,
        count: 0,
        first_at: now,
        last_at: now,
    };
    let Some(before) = before else {
        return none;
    };
    let was_written = before.modify_index != volume.modify_index;
    let is_retrying = before.count > 0 && !index.clock.has_passed(before.last_at, RETRY_SILENCE);
    match (was_written, is_retrying) {
        (true, true) => Retries {
            count: before.count + 1,
            first_at: before.first_at,
            ..none
        },
        (true, false) => Retries { count: 1, ..none },
        (false, true) => before.clone(),
        (false, false) => Retries {
            count: 0,
            ..before.clone()
        },
    }
}
