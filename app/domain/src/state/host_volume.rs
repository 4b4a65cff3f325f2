//! Judges each host volume by its node, by Nomad's record of it, and by what a probe sees at its
//! path.

use std::sync::Arc;

use serde::{Serialize, Serializer};
use strum::Display;
use utoipa::ToSchema;

use super::data_homes::DataHomes;
use super::disk::{Disk, DiskUser, UserState};
use super::index::Index;
use crate::facts::{
    Allocation, ClientStatus, DynamicState, HostVolume, Io, MountState, Source, StickyClaim, Usage,
};
use crate::health::Health;
use crate::names::{Name, NodeFields, Ref, node_fields};
use crate::table::{HashMap, Identified, Table};
use crate::text::Sentence;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct HostVolumeReport {
    #[serde(flatten, serialize_with = "name_fields")]
    #[schema(value_type = NameFields)]
    pub this: Ref,
    pub kind: HostVolumeKind,
    /// `None` for a viewer who may not read nodes.
    #[serde(flatten, serialize_with = "node_fields")]
    #[schema(value_type = NodeFields)]
    pub node: Option<Ref>,
    /// `None` when its node is gone, or does not list it.
    #[schema(value_type = Option<String>)]
    pub path: Option<Name>,
    pub read_only: bool,
    pub health: Health,
    /// Why it is down, or of unknown health.
    pub fault: Option<HostVolumeFault>,
    /// Nomad's own word for a dynamic volume.
    pub state: Option<DynamicState>,
    /// The host volume plugin that made a dynamic volume.
    #[schema(value_type = Option<String>)]
    pub plugin: Option<Name>,
    pub capacity_bytes: Option<u64>,
    /// A fresh report of a probe shows its path. Otherwise its health is Nomad's word.
    pub verified: bool,
    /// How full its file system was when that was last measured. Only a view fills this in.
    pub usage: Option<Arc<Usage>>,
    /// The I/O of its device, where a probe measures that now. Only a view has it.
    pub io: Option<Arc<Io>>,
    /// The allocations that have it and have not ended.
    pub allocations: Vec<Ref>,
    /// The jobs that use it, or are meant to run and have their data or a sticky claim on it.
    pub jobs: Vec<Ref>,
    #[serde(flatten, serialize_with = "user_fields")]
    #[schema(value_type = UserFields)]
    pub disk: Arc<Disk>,
    pub sticky_claims: Vec<StickyClaimReport>,
    /// Some job uses it or has to come back to it. A viewer may not be able to read that job.
    #[serde(skip)]
    pub is_needed: bool,
    /// It is no socket, and no window on the kernel.
    #[serde(skip)]
    pub can_hold_data: bool,
    /// The probe's last report shows that its file system works, and has errors on record.
    #[serde(skip)]
    pub has_recorded_errors: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HostVolumeKind {
    /// It is set in the configuration of its node's agent.
    Static,
    /// It was created or registered through Nomad's API.
    Dynamic,
}

/// Each variant reads as the rest of a sentence that starts with the volume's name.
#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HostVolumeFault {
    #[strum(to_string = "is on a node that Nomad no longer has")]
    NodeGone,
    #[strum(to_string = "is on a node that is down or cut off")]
    NodeDown,
    #[strum(to_string = "has not become ready")]
    Pending,
    #[strum(to_string = "could not be restored by its node")]
    Unavailable,
    #[strum(to_string = "is in Nomad's list, but its node does not offer it")]
    NotOffered,
    #[strum(to_string = "is offered by its node, but Nomad has dropped its record")]
    RecordDropped,
    #[strum(to_string = "has a path that is gone or does not work")]
    PathBroken,
    #[strum(to_string = "cannot be judged, because a part of Nomad cannot be read")]
    Unread,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct StickyClaimReport {
    #[schema(value_type = String)]
    pub id: Name,
    pub job: Ref,
    #[schema(value_type = String)]
    pub group: Name,
    pub allocation: Ref,
    pub state: StickyState,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StickyState {
    /// An allocation of the group is placed on the volume.
    #[strum(to_string = "in use")]
    InUse,
    /// Nomad places the group's next allocation on this volume, or nowhere.
    #[strum(to_string = "waiting")]
    Waiting,
    /// Nomad has collected the claim's allocation, and ignores the claim.
    #[strum(to_string = "lapsed")]
    Lapsed,
}

impl HostVolumeReport {
    /// A static volume is only a line in an agent's configuration. Until a job needs it, its health
    /// says nothing about the cluster's storage.
    pub fn counts_for_verdict(&self) -> bool {
        self.is_needed || self.kind == HostVolumeKind::Dynamic
    }

    /// Whether a full file system harms it. One that is only read, or that nobody needs, works on.
    pub(crate) fn can_fill(&self) -> bool {
        let has_only_readers = self.disk.writers.is_empty() && !self.disk.readers.is_empty();
        self.counts_for_verdict() && self.can_hold_data && !self.read_only && !has_only_readers
    }

    pub(crate) fn needs_fsck(&self) -> bool {
        self.has_recorded_errors && self.can_hold_data && self.counts_for_verdict()
    }

    /// The best health of a task that runs on it. Such a task has its mount, so what Nomad's record
    /// lacks harms only the next one.
    pub(super) fn health_of_users(&self) -> Health {
        match self.fault {
            None | Some(HostVolumeFault::PathBroken | HostVolumeFault::Unread) => self.health,
            Some(_) => Health::Degraded,
        }
    }

    /// "pgdata on db-1". Many nodes can have a volume of one name.
    pub fn describe(&self) -> Sentence {
        match &self.node {
            Some(node) => say!("{} on {}", &self.this, node),
            None => (&self.this).into(),
        }
    }

    /// Every object by which it can be looked up.
    pub(super) fn parties(&self) -> impl Iterator<Item = &Ref> {
        let claimants = self.sticky_claims.iter().map(|claim| &claim.job);
        self.node.iter().chain(&self.jobs).chain(claimants)
    }
}

impl Identified for HostVolumeReport {
    type Id = Ref;

    fn id(&self) -> &Ref {
        &self.this
    }
}

/// Who has to do with one volume.
#[derive(Default)]
struct Users<'a> {
    /// Each with whether it writes.
    allocations: Vec<(&'a Allocation, bool)>,
    /// The jobs that are meant to run, and have their data on it.
    owners: Vec<Ref>,
    claims: Vec<&'a StickyClaim>,
}

pub(super) fn derive(
    index: &Index,
    homes: &DataHomes,
    before: &Table<HostVolumeReport>,
) -> Table<HostVolumeReport> {
    let mut users = users_by_volume(index, homes);
    // Most host volumes have no user, and can share one empty disk.
    let unused = Arc::<Disk>::default();
    before.followed_by(index.facts.host_volumes().map(|volume| {
        let this = volume.to_ref();
        let users = users.remove(&this.id).unwrap_or_default();
        report(index, volume, this, users, &unused)
    }))
}

fn users_by_volume<'a>(index: &Index<'a>, homes: &DataHomes) -> HashMap<Name, Users<'a>> {
    let mut by_id = HashMap::<Name, Users>::default();
    for alloc in index.facts.allocations.values() {
        // A lost allocation's task may still run, until its node is back and ends it.
        let is_in_doubt = alloc.client == ClientStatus::Lost && !index.node_is_ready(&alloc.node);
        if alloc.has_ended() && !is_in_doubt {
            continue;
        }
        for (name, request) in alloc.host_volumes() {
            if let Some(volume) = index.host_volume(&alloc.node, &name) {
                let users = by_id.entry(volume.to_ref().id.clone()).or_default();
                users.allocations.push((alloc, request.writes()));
            }
        }
    }
    for (key, homes) in homes {
        let Some(job) = index.facts.jobs.get(key).filter(|job| job.wants_to_run()) else {
            continue;
        };
        for data in homes.iter().filter(|it| it.is_needed_by(job)) {
            let users = by_id.entry(data.home.volume.id.clone()).or_default();
            users.owners.push(Ref::job(key));
        }
    }
    for claim in &index.facts.sticky_claims {
        by_id
            .entry(claim.volume.clone())
            .or_default()
            .claims
            .push(claim);
    }
    by_id
}

fn report(
    index: &Index,
    volume: HostVolume,
    this: Ref,
    users: Users,
    unused: &Arc<Disk>,
) -> HostVolumeReport {
    let sticky_claims: Vec<_> = users
        .claims
        .iter()
        .map(|it| claim_report(index, it, &users))
        .collect();
    let mut jobs = users.owners.clone();
    let mut allocations = Vec::new();
    for (alloc, _) in users
        .allocations
        .iter()
        .filter(|(alloc, _)| !alloc.has_ended())
    {
        allocations.push(alloc.to_ref());
        jobs.push(Ref::job(&alloc.job));
    }
    for claim in sticky_claims
        .iter()
        .filter(|it| it.state == StickyState::Waiting)
    {
        if index
            .facts
            .jobs
            .get(&claim.job.key())
            .is_some_and(|job| job.wants_to_run())
        {
            jobs.push(claim.job.clone());
        }
    }
    let seen = on_host(index, volume, &this, &users);
    let fault = fault(index, volume, seen);
    let health = match fault {
        Some(HostVolumeFault::Unread) => Health::Unknown,
        Some(_) => Health::Down,
        None => Health::Healthy,
    };
    let mut report = HostVolumeReport {
        kind: match volume.dynamic_id() {
            Some(_) => HostVolumeKind::Dynamic,
            None => HostVolumeKind::Static,
        },
        node: Some(index.node_ref(volume.node)),
        path: volume.path().cloned(),
        read_only: volume.is_read_only(),
        health,
        fault,
        state: volume.record.map(|it| it.state),
        plugin: volume.record.map(|it| it.plugin.clone()),
        capacity_bytes: volume.record.and_then(|it| it.capacity_bytes),
        verified: seen.is_verified,
        usage: None,
        io: None,
        allocations: Ref::distinct(allocations),
        is_needed: !jobs.is_empty(),
        jobs: Ref::distinct(jobs),
        disk: if users.allocations.is_empty() {
            unused.clone()
        } else {
            disk(index, &this, &users).into()
        },
        sticky_claims,
        can_hold_data: volume.can_hold_data(),
        has_recorded_errors: seen.has_recorded_errors,
        this,
    };
    // Only one volume is the subject of a file system's finding, and the others fill up as well.
    let filling = &index.facts.disks.filling;
    if report.can_fill() && filling.contains_key(&report.this.disk_key()) || report.needs_fsck() {
        report.health = report.health.min(Health::Degraded);
    }
    report
}

/// What the node's probe shows at a volume's path.
#[derive(Clone, Copy, Default)]
struct PathCheck {
    is_verified: bool,
    is_broken: bool,
    has_recorded_errors: bool,
}

/// A fault counts once a second look confirms it, because Nomad removes a volume's folder before
/// its record. It still counts after the probe has fallen silent.
fn on_host(index: &Index, volume: HostVolume, this: &Ref, users: &Users) -> PathCheck {
    let Some((host, seen)) = volume
        .path()
        .and_then(|path| index.hosts.path(volume.node, path))
    else {
        return PathCheck::default();
    };
    let has_only_readers = users.owners.is_empty()
        && !users.allocations.is_empty()
        && users.allocations.iter().all(|(_, writes)| !writes);
    let must_be_writable = !volume.is_read_only() && volume.can_hold_data() && !has_only_readers;
    let is_stale = users
        .allocations
        .iter()
        .any(|(alloc, _)| seen.stale_in.contains(&alloc.id));
    let has_fault = seen.state.is_broken() || is_stale || seen.is_read_only && must_be_writable;
    let is_broken = has_fault
        && index
            .hosts
            .confirm(format!("path/{}", this.id), &[host], None)
            .is_some();
    let now = index.clock.now;
    let is_believed = host.is_fresh(now) && host.fresh_twins(now).next().is_none();
    let has_outcome = if has_fault {
        is_broken
    } else {
        seen.state == MountState::Ok
    };
    PathCheck {
        is_verified: is_believed && has_outcome,
        is_broken,
        has_recorded_errors: seen.recorded_errors > 0 && !seen.state.is_broken(),
    }
}

/// The checks are in order: what is known to be broken comes before what cannot be read.
fn fault(index: &Index, volume: HostVolume, seen: PathCheck) -> Option<HostVolumeFault> {
    use HostVolumeFault::*;
    if index.lacks(&[Source::Nodes]) {
        return Some(Unread);
    }
    let Some(node) = index.node(volume.node) else {
        return Some(NodeGone);
    };
    if !node.is_ready() {
        return Some(NodeDown);
    }
    if seen.is_broken {
        return Some(PathBroken);
    }
    match volume.record.map(|it| it.state) {
        Some(DynamicState::Pending) => Some(Pending),
        Some(DynamicState::Unavailable) => Some(Unavailable),
        Some(DynamicState::Unknown) => Some(Unread),
        Some(DynamicState::Ready) if volume.offer.is_none() => Some(NotOffered),
        None if volume.dynamic_id().is_some() => {
            let may_be_hidden = index.lacks(&[Source::HostVolumes]);
            Some(if may_be_hidden { Unread } else { RecordDropped })
        }
        _ => None,
    }
}

fn claim_report(index: &Index, claim: &StickyClaim, users: &Users) -> StickyClaimReport {
    let is_in_use = users.allocations.iter().any(|(alloc, _)| {
        alloc.job == claim.job && alloc.group_name == claim.group && alloc.is_placed()
    });
    let allocation = Ref::allocation(&claim.job.namespace, &claim.allocation);
    let is_collected =
        index.allocation(&claim.allocation).is_none() && !index.facts.may_hide(&allocation);
    let state = if is_in_use {
        StickyState::InUse
    } else if is_collected && index.facts.cluster.may_let_sticky_claims_lapse() {
        StickyState::Lapsed
    } else {
        StickyState::Waiting
    };
    StickyClaimReport {
        id: claim.id.clone(),
        job: Ref::job(&claim.job),
        group: claim.group.clone(),
        allocation,
        state,
    }
}

fn disk(index: &Index, volume: &Ref, users: &Users) -> Disk {
    let mut disk = Disk {
        volumes: vec![volume.clone()],
        ..Disk::default()
    };
    for &(alloc, writes) in &users.allocations {
        let is_seen = index.node_is_ready(&alloc.node) && alloc.client != ClientStatus::Unknown;
        let user = DiskUser {
            allocation: Some(alloc.to_ref()),
            node: Some(alloc.node_ref()),
            state: if is_seen {
                UserState::Running
            } else {
                UserState::InDoubt
            },
            since: match index.node(&alloc.node).and_then(|node| node.status_since) {
                Some(lost_at) if !is_seen => lost_at,
                _ => alloc.created_at,
            },
            job: Some(Ref::job(&alloc.job)),
            volume: Some(volume.clone()),
            host_is_writing: None,
            address: None,
            claim: None,
            process: None,
            is_left_mounted: false,
            is_wanted: alloc.is_wanted(),
            may_be_leaving: false,
        };
        if writes {
            disk.writers.push(user);
        } else {
            disk.readers.push(user);
        }
    }
    disk.writers.sort_by_key(|writer| writer.since);
    disk
}

#[derive(Serialize, ToSchema)]
pub struct NameFields<'a> {
    /// Nomad's ID of a dynamic volume, and `NODE_ID:NAME` for a static one.
    id: &'a str,
    name: &'a str,
    /// Only a dynamic volume has one.
    namespace: Option<&'a str>,
}

/// A reference's own `kind` is left out, because the row's says whether it is static or dynamic.
fn name_fields<S: Serializer>(this: &Ref, serializer: S) -> Result<S::Ok, S::Error> {
    let fields = NameFields {
        id: &this.id,
        name: &this.name,
        namespace: this.namespace.as_deref(),
    };
    fields.serialize(serializer)
}

#[derive(Serialize, ToSchema)]
pub struct UserFields<'a> {
    /// Everyone who may be writing to it, oldest first.
    writers: &'a [DiskUser],
    readers: &'a [DiskUser],
}

fn user_fields<S: Serializer>(disk: &Arc<Disk>, serializer: S) -> Result<S::Ok, S::Error> {
    let fields = UserFields {
        writers: &disk.writers,
        readers: &disk.readers,
    };
    fields.serialize(serializer)
}
