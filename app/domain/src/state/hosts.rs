//! Joins what the probes saw to Nomad's volumes, and says what it proves.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::clock::Clock;
use crate::facts::{
    Allocation, Facts, FormerMount, Host, Mount, MountPath, Process, Release, Volume,
};
use crate::names::Name;
use crate::names::{AllocationId, Key, NodeId};
use crate::table::HashMap;

/// Nomad and a probe each take a moment to tell of the same change.
const LAG: SignedDuration = SignedDuration::from_secs(2);

/// What a fresh report shows of an allocation's use of a volume.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum OnHost {
    /// There is no such report, or it cannot tell. Silence proves nothing, since a host that is cut off is silent too.
    #[default]
    Unseen,
    InUse(Process),
    Mounted,
    /// Its file system lives on in a mount that nothing uses.
    KeptIdle,
    /// The kernel has released the file system that the allocation had, and no process of the allocation is left.
    Gone,
}

pub(crate) struct Hosts<'a> {
    facts: &'a Facts,
    clock: &'a Clock<'a>,
    by_volume: HashMap<&'a Key, Vec<(&'a Host, &'a Arc<Mount>)>>,
    all: Vec<(Key, &'a Host, &'a Mount)>,
    /// By node, the mounts of volumes that Nomad does not list, or that it cannot tell from a namesake.
    strays: HashMap<&'a NodeId, Vec<&'a Arc<Mount>>>,
    /// The file systems that hosts keep without using them.
    idle: HashMap<&'a Key, Vec<(&'a Host, &'a Arc<Mount>)>>,
}

impl<'a> Hosts<'a> {
    pub(super) fn new(facts: &'a Facts, clock: &'a Clock<'a>) -> Self {
        let mut by_id = HashMap::<&str, Vec<&Volume>>::default();
        for volume in facts
            .volumes
            .values()
            .take_while(|_| !facts.disks.hosts.is_empty())
        {
            by_id.entry(&volume.spec.key.id).or_default().push(volume);
        }
        let (by_volume, all, strays, idle) = Default::default();
        let mut hosts = Self {
            facts,
            clock,
            by_volume,
            all,
            strays,
            idle,
        };
        let owner_of = |node: &NodeId, mount: &Mount| {
            owner(
                facts,
                node,
                &mount.of,
                by_id.get(&*mount.of.volume).map_or(&[][..], Vec::as_slice),
            )
        };
        for (node, host) in &facts.disks.hosts {
            for mount in host.reports().flat_map(|report| &report.mounts) {
                let owner = owner_of(node, mount);
                hosts.all.push((
                    owner
                        .cloned()
                        .unwrap_or_else(|| stray_volume(facts, &mount.of)),
                    host,
                    mount,
                ));
                match owner {
                    Some(key) => hosts.by_volume.entry(key).or_default().push((host, mount)),
                    None => hosts.strays.entry(node).or_default().push(mount),
                }
            }
            for former in host
                .report
                .former_mounts
                .iter()
                .filter(|it| it.release == Release::KeptIdle)
            {
                if let Some(key) = owner_of(node, &former.mount) {
                    hosts
                        .idle
                        .entry(key)
                        .or_default()
                        .push((host, &former.mount));
                }
            }
        }
        hosts
    }

    /// However old its report is.
    pub fn get(&self, node: impl Into<NodeId>) -> Option<&'a Host> {
        self.facts.disks.hosts.get(&node.into())
    }

    pub fn fresh(&self, node: impl Into<NodeId>) -> Option<&'a Host> {
        self.get(node).filter(|host| host.is_fresh(self.clock.now))
    }

    pub(super) fn mounts_of(&self, volume: &Key) -> &[(&'a Host, &'a Arc<Mount>)] {
        self.by_volume.get(volume).map_or(&[], Vec::as_slice)
    }

    pub(super) fn idle_mounts_of(&self, volume: &Key) -> &[(&'a Host, &'a Arc<Mount>)] {
        self.idle.get(volume).map_or(&[], Vec::as_slice)
    }

    /// Each with its volume. Where nothing tells that volume's namespace, it is blank.
    pub(super) fn all_mounts(&self) -> impl Iterator<Item = (Key, &'a Host, &'a Mount)> {
        self.all.iter().cloned()
    }

    pub(super) fn strays_on(&self, node: &NodeId) -> &[&'a Arc<Mount>] {
        self.strays.get(node).map_or(&[], Vec::as_slice)
    }

    /// Where an allocation is that Nomad has forgotten.
    pub(super) fn node_of(&self, volume: &Key, allocation: &AllocationId) -> Option<&'a NodeId> {
        let own = self
            .mounts_of(volume)
            .iter()
            .find(|(_, mount)| mount.of.allocation.as_ref() == Some(allocation));
        own.map(|(host, _)| &host.report.node)
    }

    /// Whether its probe has looked since then. If it is about to, the report is derived again.
    pub fn has_looked_since(&self, host: &Host, at: Timestamp) -> bool {
        if host.heard_at < at && host.is_fresh(self.clock.now) {
            self.clock.look_again(at);
        }
        host.heard_at >= at
    }

    /// When hosts began to disagree with Nomad or each other, once all of them have looked again and still do.
    pub fn confirm(
        &self,
        state: impl Into<Name>,
        hosts: &[&Host],
        began_by: Option<Timestamp>,
    ) -> Option<Timestamp> {
        // A single look cannot wait, and what it is given has had time to settle unless Nomad says otherwise.
        let heard_at = hosts.iter().map(|host| host.heard_at).min()?;
        let is_fresh = hosts.iter().all(|host| host.is_fresh(self.clock.now));
        let assumed = began_by
            .or(heard_at.checked_sub(LAG).ok().filter(|_| is_fresh))
            .filter(|_| self.clock.is_first_look);
        let since = self.clock.since(state, assumed);
        hosts
            .iter()
            .all(|host| self.has_looked_since(host, since.saturating_add(LAG).unwrap_or(since)))
            .then_some(since)
    }

    /// Whether a look since then found the volume released, and nothing left of its `users` there. That stays true however
    /// old the look is. `since` is by the client's clock, so the look must also be younger than each user.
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
            && self.release(host, volume, last) == Release::Confirmed
            && self.has_looked_since(host, since)
    }

    /// Only a look after `lost_at` can show it gone, because it may have mounted until then.
    pub(super) fn sight(
        &self,
        node: &NodeId,
        volume: &Key,
        allocation: &AllocationId,
        lost_at: Timestamp,
    ) -> OnHost {
        let Some(host) = self.fresh(node) else {
            return OnHost::Unseen;
        };
        let own = left_by(self.facts, host, volume, Some(allocation));
        // A probe that never saw the mount knows the task that still has the disk only by its allocation.
        let tasks = host
            .reports()
            .filter_map(|report| report.tasks.get(allocation))
            .flatten();
        // A later allocation's last moments on the same node must not undo an exit that is on record. Its mount still counts.
        let is_anothers = |mount: &&Mount| {
            mount
                .of
                .allocation
                .as_ref()
                .is_some_and(|other| other != allocation)
        };
        let is_followed_by_another = self
            .facts
            .allocation(allocation)
            .is_some_and(Allocation::has_exited)
            && own.iter().any(is_anothers);
        let its = own
            .iter()
            .filter(|it| !is_followed_by_another || it.of.allocation.as_ref() == Some(allocation));
        if let Some(process) = its.flat_map(|mount| &mount.processes).chain(tasks).next() {
            return OnHost::InUse(process.clone());
        }
        if !own.is_empty() {
            return OnHost::Mounted;
        }
        match self.release(host, volume, Some(allocation)) {
            Release::KeptIdle => OnHost::KeptIdle,
            Release::Confirmed if self.has_looked_since(host, lost_at) => OnHost::Gone,
            Release::Confirmed | Release::Unknown => OnHost::Unseen,
        }
    }

    /// What became of the file systems that the allocation had of the volume, or that any had. Finding no mount proves only
    /// that none was found, so the probe must have followed that very mount to its release.
    fn release(&self, host: &Host, volume: &Key, allocation: Option<&AllocationId>) -> Release {
        let (mut worst, mut was_followed) = (Release::Confirmed, false);
        for former in former_mounts(self.facts, host, volume) {
            let holder = former.mount.of.allocation.as_ref();
            let is_its = allocation.is_none() || holder == allocation;
            was_followed |= is_its;
            if is_its || holder.is_none() || former.release == Release::KeptIdle {
                worst = worst.min(former.release);
            }
        }
        let can_prove = was_followed && host.report.sees_processes && host.speaks_for_its_node();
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

/// The volume's mounts on the host, but for those of other allocations than this one which have not ended.
pub(super) fn left_by<'a>(
    facts: &Facts,
    host: &'a Host,
    volume: &Key,
    allocation: Option<&AllocationId>,
) -> Vec<&'a Mount> {
    let is_anothers = |mount: &&Mount| {
        let other = mount
            .of
            .allocation
            .as_ref()
            .filter(|other| Some(*other) != allocation);
        other
            .and_then(|other| facts.allocation(other))
            .is_some_and(|other| !other.has_ended())
    };
    let mounts = host.reports().flat_map(|report| report.mounts_of(volume));
    let mounts = mounts
        .map(AsRef::as_ref)
        .filter(|mount| may_be_of(facts, mount, volume));
    let (others, mut left): (Vec<_>, Vec<_>) = mounts.partition(is_anothers);
    // The staging mount stays for them too.
    left.retain(|mount| mount.of.allocation.is_some() || others.is_empty());
    left
}

/// A path has only the volume's ID. Its allocation, where Nomad still has that, tells it from a namesake's.
pub(crate) fn may_be_of(facts: &Facts, mount: &Mount, volume: &Key) -> bool {
    let holder = || {
        mount
            .of
            .allocation
            .as_ref()
            .and_then(|id| facts.allocation(id))
    };
    mount.of.may_be_of(volume) && holder().is_none_or(|it| it.job.namespace == volume.namespace)
}

fn owner<'a>(
    facts: &'a Facts,
    node: &NodeId,
    path: &MountPath,
    namesakes: &[&'a Volume],
) -> Option<&'a Key> {
    let named = path
        .key()
        .and_then(|key| facts.volumes.get(&key))
        .map(AsRef::as_ref);
    let namespace = path
        .allocation
        .as_ref()
        .and_then(|id| facts.allocation(id))
        .map(|it| &it.job.namespace);
    let mut candidates: Vec<_> = namesakes.iter().copied().chain(named).collect();
    candidates.retain(|it| {
        it.spec.plugin == path.plugin && namespace.is_none_or(|name| *name == it.spec.key.namespace)
    });
    if candidates.len() > 1 {
        let is_its_holder = |holder: &AllocationId| match &path.allocation {
            Some(own) => own == holder,
            None => facts.allocation(holder).is_some_and(|it| it.node == *node),
        };
        candidates.retain(|it| {
            it.claims
                .iter()
                .flatten()
                .any(|claim| is_its_holder(&claim.allocation))
        });
    }
    candidates
        .first()
        .filter(|_| candidates.len() == 1)
        .map(|it| &it.spec.key)
}

/// The volume of a mount that no listed volume owns, as far as the path or its allocation tells.
fn stray_volume(facts: &Facts, path: &MountPath) -> Key {
    match path.allocation.as_ref().and_then(|id| facts.allocation(id)) {
        Some(alloc) => Key::new(&alloc.job.namespace, &path.volume),
        None => path.key().unwrap_or_else(|| Key::new("", &path.volume)),
    }
}
