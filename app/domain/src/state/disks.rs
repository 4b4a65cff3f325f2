//! Groups the volumes, claims, lost writers and mounts by disk, and lists who may be using each
//! disk. Nothing else in csiwatch decides that.

use std::sync::Arc;

use jiff::Timestamp;

use super::claim::{ClaimReport, Claimed};
use super::disk::{Disk, DiskUser, UserState, WaitingWriter};
use super::index::Index;
use super::lost_writer::{self, REPORT_LAG};
use super::writer_verdict::{self, Verdict};
use super::{followed_writers, successors, waiting_writers, writer_signs};
use crate::facts::{Allocation, ClaimMode, DiskName, Host, Mount};
use crate::memory::{LostWriter, Memory};
use crate::names::{Key, Ref};

pub(super) struct Disks {
    /// The disk of each volume, in the order of the volumes.
    pub of_volumes: Vec<Arc<Disk>>,
    /// The disks that no volume names any more, and that someone may still be using.
    pub former: Vec<Arc<Disk>>,
    /// The jobs that wait for a volume which is not registered.
    pub waiting_for_unregistered: Vec<WaitingWriter>,
}

/// A mount that belongs to no allocation, with its volume and its host.
type StagingMount<'a> = (Key, &'a Host, &'a Mount);

/// All that is known of one disk.
#[derive(Default)]
struct Evidence<'a> {
    name: DiskName,
    volumes: Vec<&'a Claimed<'a>>,
    lost_writers: Vec<LostWriter>,
    staging_mounts: Vec<StagingMount<'a>>,
    waiting: Vec<WaitingWriter>,
}

/// Judges every disk, and puts the writers that must still be followed into `memory`. An unchanged
/// disk is shared with `before`.
pub(super) fn derive(
    index: &Index,
    volumes: &[Claimed],
    earlier: &Memory,
    memory: &mut Memory,
    before: &[Arc<Disk>],
) -> Disks {
    let signs = writer_signs::find(index, volumes, earlier, memory);
    let mut lost_writers = followed_writers::merge(index, &earlier.lost_writers, signs);
    lost_writer::follow_all(index, &mut lost_writers, earlier, memory);
    let (mut all, disk_of_volume) = group_by_disk(index, volumes, lost_writers);

    let mut waiting_for_unregistered = Vec::new();
    for writer in waiting_writers::derive(index, memory) {
        match position_of(volumes, &writer.volume.key()) {
            Some(position) => all[disk_of_volume[position]].waiting.push(writer),
            None => waiting_for_unregistered.push(writer),
        }
    }

    let mut disks = Vec::with_capacity(all.len());
    for (number, evidence) in all.into_iter().enumerate() {
        let disk = evidence.judge(index, memory);
        disks.push(match before.get(number) {
            Some(unchanged) if **unchanged == disk => unchanged.clone(),
            _ => Arc::new(disk),
        });
    }
    let of_volumes = disk_of_volume
        .iter()
        .map(|number| disks[*number].clone())
        .collect();
    disks.retain(|disk| {
        disk.volumes.is_empty() && (disk.users().next().is_some() || !disk.overlaps.is_empty())
    });
    Disks {
        of_volumes,
        former: disks,
        waiting_for_unregistered,
    }
}

/// `volumes` are in the order of their keys.
fn position_of(volumes: &[Claimed], key: &Key) -> Option<usize> {
    volumes
        .binary_search_by(|it| it.volume.spec.key.cmp(key))
        .ok()
}

/// Returns the evidence of each disk, and for each volume the position of its disk in that list.
fn group_by_disk<'a>(
    index: &Index<'a>,
    volumes: &'a [Claimed<'a>],
    lost_writers: Vec<LostWriter>,
) -> (Vec<Evidence<'a>>, Vec<usize>) {
    let mut listed_mounts = Vec::new();
    let mut unlisted_mounts = Vec::new();
    for (key, host, mount) in index.hosts.all_mounts() {
        if mount.of.allocation.is_some() {
            continue;
        }
        match position_of(volumes, &key) {
            Some(position) => listed_mounts.push((position, (key, host, mount))),
            None => unlisted_mounts.push((key, host, mount)),
        }
    }

    let mut names: Vec<_> = volumes
        .iter()
        .map(|it| DiskName::of(&it.volume.spec))
        .collect();
    names.extend(lost_writers.iter().map(LostWriter::disk));
    names.extend(
        unlisted_mounts
            .iter()
            .map(|(key, ..)| DiskName::unknown(key)),
    );
    let numbers = index.facts.number_disks(&names);
    let (of_volumes, rest) = numbers.split_at(volumes.len());
    let (of_writers, of_unlisted) = rest.split_at(lost_writers.len());

    let mut all = Vec::new();
    for (name, number) in names.into_iter().zip(&numbers) {
        // Disks are numbered in the order in which they first appear.
        if *number == all.len() {
            all.push(Evidence {
                name,
                ..Evidence::default()
            });
        }
    }
    for (volume, number) in volumes.iter().zip(of_volumes) {
        all[*number].volumes.push(volume);
    }
    for (writer, number) in lost_writers.into_iter().zip(of_writers) {
        all[*number].lost_writers.push(writer);
    }
    for (mount, number) in unlisted_mounts.into_iter().zip(of_unlisted) {
        all[*number].staging_mounts.push(mount);
    }
    for (position, mount) in listed_mounts {
        all[of_volumes[position]].staging_mounts.push(mount);
    }
    (all, of_volumes.to_vec())
}

impl Evidence<'_> {
    /// Lists the disk's users, and puts the writers that must still be followed into `memory`.
    fn judge(mut self, index: &Index, memory: &mut Memory) -> Disk {
        let mut lost = std::mem::take(&mut self.lost_writers);
        lost.retain(|writer| !self.is_ordinary_holder_again(writer, memory));
        let mut disk = Disk {
            name: std::mem::take(&mut self.name),
            volumes: self.volumes.iter().map(|it| it.this.clone()).collect(),
            one_writer: self.volumes_allow_one_writer()
                || has_exclusive_writer(index, &lost, memory),
            has_unread_claims: self.volumes.iter().any(|it| it.volume.claims.is_none()),
            waiting: std::mem::take(&mut self.waiting),
            ..Disk::default()
        };
        self.add_claim_holders(index, &lost, &mut disk);
        if disk.one_writer {
            successors::record(index, &self.volumes, &mut lost);
        }
        self.add_lost_writers(index, lost, memory, &mut disk);
        self.add_unexplained_mounts(index, memory, &mut disk);
        disk.writers
            .sort_by(|a, b| (a.since, &a.allocation).cmp(&(b.since, &b.allocation)));
        disk.writers.shrink_to_fit();
        disk
    }

    /// A writer that runs with its claim again needs no following, unless another got the disk
    /// meanwhile or someone said that it had stopped.
    fn is_ordinary_holder_again(&self, writer: &LostWriter, memory: &Memory) -> bool {
        writer.runs
            && self
                .claim_of(writer)
                .is_some_and(ClaimReport::is_seen_running)
            && writer.successor.is_none()
            && !memory.vouched.contains_key(&writer.allocation_id())
    }

    /// One writable volume that allows a single writer decides it. A read-only volume says nothing
    /// of how many may write through another volume.
    fn volumes_allow_one_writer(&self) -> bool {
        let mut any_allows_many = false;
        for Claimed { volume, .. } in &self.volumes {
            if volume.allows_many_writers() {
                any_allows_many = true;
            } else if volume.spec.allows_writing() {
                return true;
            }
        }
        !self.volumes.is_empty() && !any_allows_many
    }

    fn claim_of(&self, writer: &LostWriter) -> Option<&ClaimReport> {
        let volume = self
            .volumes
            .iter()
            .find(|it| it.volume.spec.key == writer.volume)?;
        volume
            .claims
            .iter()
            .find(|claim| claim.allocation == writer.writer.allocation)
    }

    /// Adds the holder of each claim, unless it has exited or is followed as a lost writer.
    fn add_claim_holders(&self, index: &Index, lost: &[LostWriter], disk: &mut Disk) {
        for Claimed { this, claims, .. } in &self.volumes {
            for claim in claims {
                let is_followed = lost
                    .iter()
                    .any(|it| it.writer.allocation == claim.allocation && it.volume.id == this.id);
                if claim.holder_exited || is_followed {
                    continue;
                }
                let user = user_of_claim(index, this, claim);
                match claim.mode {
                    ClaimMode::Write => disk.writers.push(user),
                    ClaimMode::Read => disk.readers.push(user),
                }
            }
        }
    }

    fn add_lost_writers(
        &self,
        index: &Index,
        lost: Vec<LostWriter>,
        memory: &mut Memory,
        disk: &mut Disk,
    ) {
        for writer in lost {
            let verdict = writer_verdict::verdict(index, &writer, memory);
            let user = user_of_lost_writer(index, &writer, self.claim_of(&writer), memory);
            let may_have_run_on = verdict == Verdict::StoppedLate
                || verdict == Verdict::MayBeWriting && !user.may_be_leaving;
            if may_have_run_on && writer.successor.is_some() {
                // A successor is recorded only on a disk that allowed one writer.
                disk.one_writer = true;
                disk.overlaps.push(writer.clone());
            }
            match verdict {
                Verdict::MayBeWriting => disk.writers.push(user),
                Verdict::MayBeReading => disk.readers.push(user),
                Verdict::StoppedLate | Verdict::Cleared => {}
                Verdict::Forget => continue,
            }
            memory.lost_writers.push(writer);
        }
    }

    /// Adds each host that has the disk mounted with no allocation to explain it.
    fn add_unexplained_mounts(&self, index: &Index, memory: &Memory, disk: &mut Disk) {
        for (key, host, mount) in &self.staging_mounts {
            let node = index.node_ref(&host.report.node);
            let is_explained = disk.users().any(|user| user.is_on(&node))
                || self.nomad_will_unmount(index, &node, mount);
            if is_explained || !report_still_counts(index, host, mount, memory) {
                continue;
            }
            let user = user_of_mount(index, node, key, host, mount);
            if mount.writable {
                disk.writers.push(user);
            } else {
                disk.readers.push(user);
            }
        }
    }

    /// Nomad removes an unused staging mount when it releases a claim on a node that is in contact.
    fn nomad_will_unmount(&self, index: &Index, node: &Ref, mount: &Mount) -> bool {
        let mut claims = self.volumes.iter().flat_map(|it| &it.claims);
        index.node_is_ready(node) && mount.processes.is_empty() && claims.any(|it| it.is_on(node))
    }
}

/// Whether someone may still be writing who got the disk through a volume that allowed one writer.
fn has_exclusive_writer(index: &Index, lost: &[LostWriter], memory: &Memory) -> bool {
    lost.iter().any(|writer| {
        writer_verdict::verdict(index, writer, memory) == Verdict::MayBeWriting && !writer.is_shared
    })
}

/// Once a probe falls silent, a mount that it last saw in use counts until someone vouches for the
/// node. An unused mount counts no longer.
fn report_still_counts(index: &Index, host: &Host, mount: &Mount, memory: &Memory) -> bool {
    let vouched_at = memory.vouched.get(&host.report.node.as_str().into());
    let is_vouched_for = vouched_at.is_some_and(|at| *at >= host.heard_at);
    host.is_fresh(index.clock.now) || !mount.processes.is_empty() && !is_vouched_for
}

/// A holder that is not followed as a lost writer: it runs, or it cannot be read.
fn user_of_claim(index: &Index, volume: &Ref, claim: &ClaimReport) -> DiskUser {
    let alloc = index.allocation(&claim.allocation);
    let (state, since) = match alloc {
        _ if !claim.is_seen_running() => (UserState::InDoubt, claim.since),
        Some(alloc) => (
            UserState::Running,
            alloc
                .started_at()
                .map_or(alloc.created_at, |at| alloc.bounded(at)),
        ),
        None => (UserState::Running, claim.since),
    };
    DiskUser {
        allocation: Some(claim.allocation.clone()),
        node: claim.node.clone(),
        job: claim.job.clone(),
        state,
        since,
        volume: Some(volume.clone()),
        host_is_writing: None,
        address: None,
        claim: Some(claim.state),
        process: None,
        is_left_mounted: false,
        is_wanted: alloc.is_none_or(Allocation::is_wanted),
        may_be_leaving: false,
    }
}

fn user_of_lost_writer(
    index: &Index,
    writer: &LostWriter,
    claim: Option<&ClaimReport>,
    memory: &Memory,
) -> DiskUser {
    let identity = writer.writer.clone();
    let (state, since) = if writer.runs {
        (UserState::Running, identity.since)
    } else {
        (UserState::InDoubt, writer.doubted_at)
    };
    DiskUser {
        allocation: Some(identity.allocation),
        node: identity.node,
        job: identity.job,
        state,
        since: since.unwrap_or(writer.released_at),
        volume: Some(Ref::volume(&writer.volume)),
        host_is_writing: None,
        address: identity.address,
        claim: claim.map(|claim| claim.state),
        process: writer.process.clone(),
        is_left_mounted: writer.is_left_mounted,
        is_wanted: index.wants_writer_to_run(writer),
        may_be_leaving: writer_verdict::may_be_leaving(index, writer, memory),
    }
}

/// A host that has the disk mounted for no allocation.
fn user_of_mount(index: &Index, node: Ref, volume: &Key, host: &Host, mount: &Mount) -> DiskUser {
    let is_fresh = host.is_fresh(index.clock.now);
    let is_unused = mount.processes.is_empty();
    let (state, process) = match mount.processes.first() {
        Some(process) if is_fresh => (UserState::Running, Some(process.clone())),
        _ => (UserState::InDoubt, None),
    };
    let since = index.hosts.unexplained_since(mount);
    let unmount_is_due = since.saturating_add(REPORT_LAG).unwrap_or(Timestamp::MAX);
    DiskUser {
        allocation: None,
        node: Some(node),
        job: None,
        state,
        since,
        volume: Some(Ref::volume(volume)),
        host_is_writing: None,
        address: index.address_of(&host.report.node),
        claim: None,
        process,
        is_left_mounted: is_fresh && is_unused,
        is_wanted: false,
        may_be_leaving: is_unused || !index.hosts.has_looked_since(host, unmount_is_due),
    }
}
