//! Matches the mounts that probes saw to Nomad's volumes, and says what a probe's report proves.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::clock::Clock;
use crate::facts::{
    Allocation, Facts, FormerMount, Host, HostPath, Mount, MountPath, Process, Release, Volume,
};
use crate::names::{AllocationId, Key, Name, NodeId};
use crate::table::HashMap;

/// Nomad and a probe can report the same change this far apart.
const LAG: SignedDuration = SignedDuration::from_secs(2);

/// What a probe's fresh report shows of an allocation's use of a volume.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum OnHost {
    /// There is no fresh report, or it cannot tell. Silence proves nothing, since a host that is
    /// cut off is silent too.
    #[default]
    Unseen,
    InUse(Process),
    Mounted,
    /// Its file system lives on in a mount that nothing uses.
    KeptIdle,
    /// The kernel has released the file system that the allocation had, and no process of the
    /// allocation is left.
    Gone,
}

/// The probes' reports, indexed by volume and by node.
pub(crate) struct Hosts<'a> {
    facts: &'a Facts,
    clock: &'a Clock<'a>,
    by_volume: HashMap<&'a Key, Vec<(&'a Host, &'a Arc<Mount>)>>,
    all: Vec<(Key, &'a Host, &'a Mount)>,
    /// For each node, the mounts of volumes that Nomad does not list, or that cannot be told from a
    /// volume of the same ID in another namespace.
    strays: HashMap<&'a NodeId, Vec<&'a Arc<Mount>>>,
    /// The file systems that hosts keep without using them.
    idle: HashMap<&'a Key, Vec<(&'a Host, &'a Arc<Mount>)>>,
}

impl<'a> Hosts<'a> {
    pub(super) fn new(facts: &'a Facts, clock: &'a Clock<'a>) -> Self {
        let mut hosts = Self {
            facts,
            clock,
            by_volume: HashMap::default(),
            all: Vec::new(),
            strays: HashMap::default(),
            idle: HashMap::default(),
        };
        if facts.disks.hosts.is_empty() {
            return hosts;
        }
        let mut by_id = VolumesById::default();
        for volume in facts.volumes.values() {
            by_id.entry(&volume.spec.key.id).or_default().push(volume);
        }
        for (node, host) in &facts.disks.hosts {
            for mount in host.reports().flat_map(|report| &report.mounts) {
                if let Some(key) = listed_volume(facts, node, &mount.of, &by_id) {
                    hosts.all.push((key.clone(), host, mount));
                    hosts.by_volume.entry(key).or_default().push((host, mount));
                } else {
                    hosts
                        .all
                        .push((stray_volume(facts, &mount.of), host, mount));
                    hosts.strays.entry(node).or_default().push(mount);
                }
            }
            for FormerMount { mount, release } in &host.report.former_mounts {
                if *release == Release::KeptIdle
                    && let Some(key) = listed_volume(facts, node, &mount.of, &by_id)
                {
                    hosts.idle.entry(key).or_default().push((host, mount));
                }
            }
        }
        hosts
    }

    /// The node's latest report, however old it is.
    pub fn get(&self, node: impl Into<NodeId>) -> Option<&'a Host> {
        self.facts.disks.hosts.get(&node.into())
    }

    pub fn fresh(&self, node: impl Into<NodeId>) -> Option<&'a Host> {
        self.get(node).filter(|host| host.is_fresh(self.clock.now))
    }

    /// The nodes whose latest report is not fresh.
    pub(super) fn silent(&self) -> impl Iterator<Item = &'a NodeId> {
        let nodes = self.facts.disks.hosts.keys();
        nodes.filter(|node| self.fresh((*node).clone()).is_none())
    }

    /// What the node's probe last saw at the path of a host volume.
    pub fn path(&self, node: impl Into<NodeId>, path: &str) -> Option<(&'a Host, &'a HostPath)> {
        let host = self.get(node)?;
        Some((host, host.report.path(path)?))
    }

    pub(super) fn mounts_of(&self, volume: &Key) -> &[(&'a Host, &'a Arc<Mount>)] {
        self.by_volume.get(volume).map_or(&[], Vec::as_slice)
    }

    pub(super) fn idle_mounts_of(&self, volume: &Key) -> &[(&'a Host, &'a Arc<Mount>)] {
        self.idle.get(volume).map_or(&[], Vec::as_slice)
    }

    /// Every mount with its volume. Where nothing tells the volume's namespace, the namespace is
    /// blank.
    pub(super) fn all_mounts(&self) -> impl Iterator<Item = (Key, &'a Host, &'a Mount)> {
        self.all.iter().cloned()
    }

    pub(super) fn strays_on(&self, node: &NodeId) -> &[&'a Arc<Mount>] {
        self.strays.get(node).map_or(&[], Vec::as_slice)
    }

    /// The node on which a probe sees the allocation's mount. This locates an allocation that Nomad
    /// has forgotten.
    pub(super) fn node_of(&self, volume: &Key, allocation: &AllocationId) -> Option<&'a NodeId> {
        let own = self
            .mounts_of(volume)
            .iter()
            .find(|(_, mount)| mount.of.allocation.as_ref() == Some(allocation));
        own.map(|(host, _)| &host.report.node)
    }

    /// Whether the host's probe has looked since that time. If it is about to, this asks for the
    /// report to be derived again.
    pub fn has_looked_since(&self, host: &Host, at: Timestamp) -> bool {
        if host.heard_at < at && host.is_fresh(self.clock.now) {
            self.clock.look_again(at);
        }
        host.heard_at >= at
    }

    /// Since when a mount has had no allocation to explain it.
    pub(super) fn unexplained_since(&self, mount: &Mount) -> Timestamp {
        self.clock.since(
            format!("unexplained/{}", mount.path),
            self.clock.assumed_start(),
        )
    }

    /// Returns when the hosts began to disagree with Nomad or with each other, but only once each
    /// of them has looked again and still does. `state` names the disagreement.
    pub fn confirm(
        &self,
        state: impl Into<Name>,
        hosts: &[&Host],
        began_by: Option<Timestamp>,
    ) -> Option<Timestamp> {
        let heard_at = hosts.iter().map(|host| host.heard_at).min()?;
        // A command that reads once cannot wait for a second look. It assumes that fresh reports
        // have had time to settle, unless Nomad says when the state began.
        let assumed_start = if !self.clock.is_first_look {
            None
        } else if began_by.is_none() && hosts.iter().all(|host| host.is_fresh(self.clock.now)) {
            heard_at.checked_sub(LAG).ok()
        } else {
            began_by
        };
        let since = self.clock.since(state, assumed_start);
        let settled_at = since.saturating_add(LAG).unwrap_or(since);
        if hosts
            .iter()
            .all(|host| self.has_looked_since(host, settled_at))
        {
            Some(since)
        } else {
            None
        }
    }

    /// Whether a look after `since` found the volume released, and nothing left of its `users` on
    /// the host. That stays true however old the look is. `since` is by the client's clock, so the
    /// look must also be later than each user's creation.
    pub(super) fn shows_unmounted<'u>(
        &self,
        host: &'a Host,
        volume: &Key,
        since: Timestamp,
        users: impl Iterator<Item = &'u Allocation>,
    ) -> bool {
        let ended: Vec<_> = users.filter(|it| it.has_ended()).collect();
        let has_left = |it: &&Allocation| {
            it.created_at <= host.heard_at && !host.report.tasks.contains_key(&it.id)
        };
        let last = ended
            .iter()
            .max_by_key(|it| it.create_index)
            .map(|it| &it.id);
        left_by(self.facts, host, volume, None).is_empty()
            && ended.iter().all(has_left)
            && self.proven_release(host, volume, last) == Release::Confirmed
            && self.has_looked_since(host, since)
    }

    /// What the node's probe shows of the allocation's use of the volume. Only a look after
    /// `lost_at` can show the allocation gone, because it may have mounted until then.
    pub(super) fn seen_on_host(
        &self,
        node: &NodeId,
        volume: &Key,
        allocation: &AllocationId,
        lost_at: Timestamp,
    ) -> OnHost {
        let Some(host) = self.fresh(node) else {
            return OnHost::Unseen;
        };
        let mounts = left_by(self.facts, host, volume, Some(allocation));
        if let Some(process) = self.process_of(host, &mounts, allocation) {
            return OnHost::InUse(process.clone());
        }
        if !mounts.is_empty() {
            return OnHost::Mounted;
        }
        match self.proven_release(host, volume, Some(allocation)) {
            Release::KeptIdle => OnHost::KeptIdle,
            Release::Confirmed if self.has_looked_since(host, lost_at) => OnHost::Gone,
            Release::Confirmed | Release::Unknown => OnHost::Unseen,
        }
    }

    /// A process that uses one of these mounts and may be the allocation's, or else any process of
    /// the allocation.
    fn process_of(
        &self,
        host: &'a Host,
        mounts: &[&'a Mount],
        allocation: &AllocationId,
    ) -> Option<&'a Process> {
        let has_exited = self
            .facts
            .allocation(allocation)
            .is_some_and(Allocation::has_exited);
        let has_successor_there = mounts.iter().any(|mount| {
            mount
                .of
                .allocation
                .as_ref()
                .is_some_and(|other| other != allocation)
        });
        for mount in mounts {
            // The last moments of a later allocation on the same node must not undo an exit that is
            // on record. The later allocation's mount still counts as a mount.
            let is_own = mount.of.allocation.as_ref() == Some(allocation);
            if has_exited && has_successor_there && !is_own {
                continue;
            }
            if let Some(process) = mount.processes.first() {
                return Some(process);
            }
        }
        // A probe that never saw the mount knows the task that still has the disk only by its
        // allocation.
        host.reports()
            .find_map(|report| report.tasks.get(allocation)?.first())
    }

    /// What became of the volume's file systems that the allocation had, or that any allocation
    /// had. Finding no mount proves nothing, so the probe must have followed that very mount to its
    /// release.
    fn proven_release(
        &self,
        host: &Host,
        volume: &Key,
        allocation: Option<&AllocationId>,
    ) -> Release {
        let mut worst = Release::Confirmed;
        let mut was_followed = false;
        for former in former_mounts(self.facts, host, volume) {
            let holder = former.mount.of.allocation.as_ref();
            let is_own = allocation.is_none() || holder == allocation;
            let is_staging = holder.is_none();
            was_followed |= is_own;
            if is_own || is_staging || former.release == Release::KeptIdle {
                worst = worst.min(former.release);
            }
        }
        let can_prove = was_followed && host.report.sees_processes && host.is_sole_host_of_node();
        if can_prove {
            worst
        } else {
            worst.min(Release::Unknown)
        }
    }
}

fn former_mounts<'a>(facts: &Facts, host: &'a Host, volume: &Key) -> Vec<&'a FormerMount> {
    let mut found = host.report.former_mounts_of(volume);
    found.retain(|former| may_be_of(facts, &former.mount, volume));
    found
}

/// The former mount whose file system something still keeps without using it.
pub(super) fn kept_idle<'a>(facts: &Facts, host: &'a Host, volume: &Key) -> Option<&'a Mount> {
    let idle = former_mounts(facts, host, volume)
        .into_iter()
        .find(|former| former.release == Release::KeptIdle);
    idle.map(|former| &*former.mount)
}

/// The volume's mounts on the host, except those of allocations that have not ended. The mounts of
/// `allocation` are included even so.
pub(super) fn left_by<'a>(
    facts: &Facts,
    host: &'a Host,
    volume: &Key,
    allocation: Option<&AllocationId>,
) -> Vec<&'a Mount> {
    let mut left: Vec<&Mount> = Vec::new();
    let mut has_live_neighbour = false;
    for mount in host.reports().flat_map(|report| report.mounts_of(volume)) {
        if !may_be_of(facts, mount, volume) {
            continue;
        }
        match allocation_of(facts, &mount.of) {
            Some(other) if Some(&other.id) != allocation && !other.has_ended() => {
                has_live_neighbour = true
            }
            _ => left.push(mount),
        }
    }
    if has_live_neighbour {
        // The staging mount rightly stays for that neighbour.
        left.retain(|mount| mount.of.allocation.is_some());
    }
    left
}

/// The allocation that a mount's path names, if Nomad still has it.
fn allocation_of<'a>(facts: &'a Facts, path: &MountPath) -> Option<&'a Allocation> {
    facts.allocation(path.allocation.as_ref()?)
}

/// An allocation's mount path has the volume's ID but not its namespace. The allocation tells the
/// namespace, while Nomad still has it.
fn may_be_of(facts: &Facts, mount: &Mount, volume: &Key) -> bool {
    mount.of.may_be_of(volume)
        && allocation_of(facts, &mount.of).is_none_or(|it| it.job.namespace == volume.namespace)
}

/// For each volume ID, the volumes that have it in any namespace.
type VolumesById<'a> = HashMap<&'a str, Vec<&'a Volume>>;

/// The volume in Nomad that a mount belongs to, if exactly one fits.
fn listed_volume<'a>(
    facts: &'a Facts,
    node: &NodeId,
    path: &MountPath,
    by_id: &VolumesById<'a>,
) -> Option<&'a Key> {
    let mut candidates = by_id.get(&*path.volume).cloned().unwrap_or_default();
    if let Some(volume) = path.key().and_then(|key| facts.volumes.get(&key)) {
        candidates.push(volume);
    }
    candidates.retain(|volume| volume.spec.plugin == path.plugin);
    if let Some(alloc) = allocation_of(facts, path) {
        candidates.retain(|volume| volume.spec.key.namespace == alloc.job.namespace);
    }
    if candidates.len() > 1 {
        candidates.retain(|volume| has_claim_for_mount(facts, volume, node, path));
    }
    match candidates[..] {
        [only] => Some(&only.spec.key),
        _ => None,
    }
}

/// Whether the mount's allocation has a claim on the volume. For a staging mount, any allocation on
/// the node will do.
fn has_claim_for_mount(facts: &Facts, volume: &Volume, node: &NodeId, path: &MountPath) -> bool {
    volume
        .claims
        .iter()
        .flatten()
        .any(|claim| match &path.allocation {
            Some(allocation) => *allocation == claim.allocation,
            None => facts
                .allocation(&claim.allocation)
                .is_some_and(|holder| holder.node == *node),
        })
}

/// The volume of a mount that no listed volume owns, as far as the path or its allocation tells.
fn stray_volume(facts: &Facts, path: &MountPath) -> Key {
    match allocation_of(facts, path) {
        Some(alloc) => Key::new(&alloc.job.namespace, &path.volume),
        None => path.key().unwrap_or_else(|| Key::new("", &path.volume)),
    }
}
