use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use strum::{Display, EnumIter};
use utoipa::ToSchema;

use super::hosts::OnHost;
use super::index::Index;
use crate::facts::{Allocation, Claim, ClaimMode, ClientStatus, Volume, VolumeSpec};
use crate::memory::{Holder, Memory, Registration, Retries, Tenant, VolumeMemory};
use crate::names::{Key, NodeFields, Ref, id_only, node_fields};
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
    /// Of a claim that is not live, its node's address, even once Nomad has forgotten the node.
    #[serde(skip)]
    pub address: Option<String>,
    pub job: Option<Ref>,
    pub since: Timestamp,
    /// The holder's client status when it was last seen.
    pub holder_status: ClientStatus,
    pub holder_exists: bool,
    /// Its own client saw every task of it exit, or its node's probe sees none of them and no mount.
    pub holder_exited: bool,
    /// Its holder is among the users of the disk, or is not dead.
    pub may_be_writing: bool,
    /// Of a claim that is not live.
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

    /// Whether Nomad has it as running on a node that is in contact.
    pub fn is_seen_running(&self) -> bool {
        self.has_consumer() && self.state != ClaimState::Unreachable
    }

    /// Its holder, and that one's job and node where they are known.
    pub fn parties(&self) -> impl Iterator<Item = &Ref> {
        [&self.allocation]
            .into_iter()
            .chain(&self.job)
            .chain(&self.node)
    }

    pub fn tenant(&self) -> Tenant {
        let (allocation, job, node) =
            (self.allocation.clone(), self.job.clone(), self.node.clone());
        Tenant {
            allocation,
            job,
            node,
            address: self.address.clone(),
            since: None,
        }
    }

    pub fn holder(&self) -> Sentence {
        self.tenant().describe()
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

/// A volume with its claims judged. They stay side by side, so that no later step has to look them up.
pub(super) struct Claimed<'a> {
    pub this: Ref,
    pub volume: &'a Arc<Volume>,
    /// Worst first. Empty when they could not be read.
    pub claims: Vec<ClaimReport>,
    pub remembered: Option<Arc<VolumeMemory>>,
}

/// Every volume, in the order of their keys.
pub(super) fn derive<'a>(
    index: &Index<'a>,
    earlier: &Memory,
    memory: &mut Memory,
) -> Vec<Claimed<'a>> {
    let facts = index.facts;
    // Both maps have one order, so they are walked in step.
    let mut earlier_volumes = earlier.volumes.iter().peekable();
    let claimed = facts.volumes.iter().map(|(key, volume)| {
        while earlier_volumes.next_if(|(other, _)| *other < key).is_some() {}
        judge_all(
            index,
            volume,
            earlier_volumes
                .next_if(|(other, _)| *other == key)
                .map(|(_, before)| before),
        )
    });
    let claimed: Vec<_> = claimed.collect();
    // What cannot be seen now is not gone.
    let is_hidden =
        |key: &Key| facts.may_hide(&Ref::volume(key)) && !facts.volumes.contains_key(key);
    let hidden = earlier.volumes.iter().filter(|(key, _)| is_hidden(key));
    let seen = claimed
        .iter()
        .filter_map(|it| Some((&it.volume.spec.key, it.remembered.as_ref()?)));
    memory.volumes = hidden
        .chain(seen)
        .map(|(key, kept)| (key.clone(), kept.clone()))
        .collect();
    claimed
}

fn judge_all<'a>(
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
    let (mut judged, mut holders) = (Vec::with_capacity(claims.len()), BTreeMap::new());
    for claim in claims {
        let known = before.and_then(|before| before.holders.get(&claim.allocation));
        let (report, holder) = judge(index, &volume.spec.key, claim, known.map(Box::as_ref));
        judged.push(report);
        holders.insert(claim.allocation.clone(), Box::new(holder));
    }
    judged.sort_by(|a, b| (a.state, &a.allocation).cmp(&(b.state, &b.allocation)));
    let remembered = (!holders.is_empty()).then(|| {
        let unchanged = || {
            before
                .filter(|before| before.holders.keys().eq(holders.keys()))
                .map(Arc::as_ref)
        };
        let retries = judged
            .iter()
            .any(|claim| claim.state.is_dead())
            .then(|| retries(index, volume, unchanged()));
        let registration = Some(Registration::of(index, volume));
        let learned = VolumeMemory {
            external_id: volume.spec.external_id.clone(),
            holders,
            retries,
            registration,
        };
        before
            .filter(|before| ***before == learned)
            .cloned()
            .unwrap_or_else(|| learned.into())
    });
    Claimed {
        this,
        volume,
        claims: judged,
        remembered,
    }
}

impl Registration {
    fn of(index: &Index, volume: &Volume) -> Self {
        let VolumeSpec {
            plugin, context, ..
        } = &volume.spec;
        Self {
            create_index: volume.create_index,
            plugin: plugin.clone(),
            context: context.clone(),
            is_detached_on_release: index.facts.detaches(plugin) == Some(true),
            is_shared: volume.allows_many_writers(),
        }
    }
}

impl Holder {
    pub(super) fn of(index: &Index, alloc: &Allocation, remembered: Option<&Self>) -> Self {
        Self {
            job: Some(alloc.job.id.clone()),
            node: Some(alloc.node_ref()),
            address: index
                .node(&alloc.node)
                .map_or_else(|| remembered?.address.clone(), |node| node.address.clone()),
            status: alloc.client,
            has_live_task: alloc.lingers(),
            created_at: Some(alloc.created_at),
            gone_at: index.ended_at(alloc),
            create_index: Some(alloc.create_index),
            stop_time: alloc.group.as_ref().and_then(|group| group.stop_time),
            ..Self::default()
        }
    }
}

fn judge(
    index: &Index,
    volume: &Key,
    claim: &Claim,
    remembered: Option<&Holder>,
) -> (ClaimReport, Holder) {
    let clock = index.clock;
    let alloc = index
        .allocation(&claim.allocation)
        .filter(|_| !claim.orphaned);
    let mut holder = match alloc {
        Some(alloc) => Holder::of(index, alloc, remembered),
        None => remembered.cloned().unwrap_or_default(),
    };
    holder.is_reader = claim.mode == ClaimMode::Read;
    if holder.node.is_none()
        && let Some(node) = index
            .hosts
            .node_of(volume, &claim.allocation)
            .and_then(|id| index.node(id))
    {
        (holder.node, holder.address) = (Some(node.to_ref()), node.address.clone());
        // An orphan that was never seen alive gets no grace period for having been found.
        holder.gone_at = clock
            .now
            .checked_sub(clock.grace)
            .ok()
            .filter(|_| claim.orphaned);
    }
    if claim.orphaned && holder.node.is_some() {
        holder.gone_at.get_or_insert(clock.now);
    }
    let first_sight = |state: &str| clock.since(format!("{state}/{}", claim.allocation), None);
    // Its client is not there to release the claim, so waiting for that is no passing state.
    let is_lost = holder.status == ClientStatus::Lost || holder.has_live_task && alloc.is_some();
    let (state, since) = match (holder.gone_at, alloc) {
        (Some(at), _) if !is_lost && !clock.has_passed(at, clock.grace) => {
            (ClaimState::Releasing, at)
        }
        (at, _) if claim.orphaned => (
            ClaimState::Orphaned,
            at.unwrap_or_else(|| first_sight("orphaned")),
        ),
        (Some(at), Some(_)) => (ClaimState::Stale, at),
        (None, Some(alloc)) => judge_unended(index, alloc),
        // The volume says that it exists, and we cannot see it.
        (_, None) => (ClaimState::Unreachable, first_sight("unseen")),
    };
    let seen_on = holder.node.as_ref().filter(|_| state != ClaimState::Live);
    let on_host = seen_on
        .map(|node| {
            index
                .hosts
                .sight(&node.into(), volume, &claim.allocation, since)
        })
        .unwrap_or_default();
    let holder_exited = match on_host {
        OnHost::InUse(_) => holder.has_exited() && !state.is_dead(),
        OnHost::Gone => holder.has_exited() || state.is_dead(),
        OnHost::Mounted | OnHost::KeptIdle | OnHost::Unseen => holder.has_exited(),
    };
    let vanished_running = claim.orphaned && !holder.has_exited();
    holder.abandoned = !state.is_normal() || vanished_running;
    let report = ClaimReport {
        allocation: Ref::allocation(&volume.namespace, claim.allocation.clone()),
        mode: claim.mode,
        node: holder.node.clone(),
        address: seen_on.and(holder.address.clone()),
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

fn judge_unended(index: &Index, alloc: &Allocation) -> (ClaimState, Timestamp) {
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

fn retries(index: &Index, volume: &Volume, unchanged: Option<&VolumeMemory>) -> Retries {
    let (now, modify_index) = (index.clock.now, volume.modify_index);
    let none = Retries {
        modify_index,
        count: 0,
        first_at: now,
        last_at: now,
    };
    let Some(before) = unchanged.and_then(|volume| volume.retries.as_ref()) else {
        return none;
    };
    let ongoing = before.count > 0 && !index.clock.has_passed(before.last_at, RETRY_SILENCE);
    match (before.modify_index != modify_index, ongoing) {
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
