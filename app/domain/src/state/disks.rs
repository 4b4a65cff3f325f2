//! Sorts the volumes, the claims, the followed writers and the mounts by disk.

use std::sync::Arc;

use jiff::Timestamp;

use super::claim::{ClaimReport, Claimed};
use super::disk::{Disk, DiskUser, UserState, WaitingWriter};
use super::index::Index;
use super::lost_writer::{self, REPORT_LAG, Verdict};
use super::{waiting_writers, writer_signs};
use crate::clock::Clock;
use crate::facts::{Allocation, ClaimMode, DiskName, Host, Mount};
use crate::health::Health;
use crate::memory::{LostWriter, Memory, Tenant};
use crate::names::{Key, Ref};
use crate::table::HashMap;

pub(super) struct Disks {
    /// In the order of the volumes.
    pub of_volumes: Vec<Arc<Disk>>,
    /// Those that no volume names any more, and that someone may still be using.
    pub former: Vec<Arc<Disk>>,
    /// The jobs that wait for a volume which is not registered.
    pub waiting_for_none: Vec<WaitingWriter>,
}

/// All that is known of one disk.
#[derive(Default)]
struct Evidence<'a> {
    name: DiskName,
    volumes: Vec<&'a Claimed<'a>>,
    followed: Vec<LostWriter>,
    /// Mounts that belong to no allocation, each with its volume.
    staged: Vec<(Key, &'a Host, &'a Mount)>,
}

/// It shares the disks that `before` has too.
pub(super) fn derive(
    index: &Index,
    volumes: &[Claimed],
    earlier: &Memory,
    memory: &mut Memory,
    before: &[Arc<Disk>],
) -> Disks {
    let mut followed = writer_signs::gather(index, volumes, earlier, memory);
    lost_writer::follow_all(index, &mut followed, earlier, memory);
    let position = |key: &Key| {
        volumes
            .binary_search_by(|it| it.volume.spec.key.cmp(key))
            .ok()
    };
    let staged = index
        .hosts
        .all_mounts()
        .filter(|(_, _, mount)| mount.of.allocation.is_none());
    let (staged, unlisted): (Vec<_>, Vec<_>) =
        staged.partition(|(key, ..)| position(key).is_some());

    let of_volumes = volumes.iter().map(|it| DiskName::of(&it.volume.spec));
    let of_unlisted = unlisted.iter().map(|(key, ..)| DiskName::unknown(key));
    let names: Vec<_> = of_volumes
        .chain(followed.iter().map(LostWriter::disk))
        .chain(of_unlisted)
        .collect();
    let numbers = index.facts.number_disks(&names);
    let mut all: Vec<Evidence> =
        Vec::with_capacity(numbers.iter().max().map_or(0, |last| last + 1));
    for (name, number) in names.into_iter().zip(&numbers) {
        if *number == all.len() {
            all.push(Evidence {
                name,
                ..Evidence::default()
            });
        }
    }
    let mut next = numbers.iter();
    volumes
        .iter()
        .zip(&mut next)
        .for_each(|(volume, number)| all[*number].volumes.push(volume));
    followed
        .into_iter()
        .zip(&mut next)
        .for_each(|(writer, number)| all[*number].followed.push(writer));
    unlisted
        .into_iter()
        .zip(&mut next)
        .for_each(|(mount, number)| all[*number].staged.push(mount));
    for mount in staged {
        position(&mount.0)
            .into_iter()
            .for_each(|position| all[numbers[position]].staged.push(mount.clone()));
    }

    let (mut waiting, mut waiting_for_none) = (HashMap::<usize, Vec<_>>::default(), Vec::new());
    for writer in waiting_writers::derive(index, memory) {
        match position(&writer.volume.key()) {
            Some(position) => waiting.entry(numbers[position]).or_default().push(writer),
            None => waiting_for_none.push(writer),
        }
    }
    let mut disks = Vec::with_capacity(all.len());
    for (number, evidence) in all.into_iter().enumerate() {
        let waiting = waiting.remove(&number).unwrap_or_default();
        let disk = Disk {
            waiting,
            ..evidence.judge(index, memory)
        };
        disks.push(
            before
                .get(number)
                .filter(|it| ***it == disk)
                .cloned()
                .unwrap_or_else(|| disk.into()),
        );
    }
    let of_volumes = numbers[..volumes.len()]
        .iter()
        .map(|number| disks[*number].clone())
        .collect();
    disks.retain(|disk| {
        disk.volumes.is_empty() && (disk.users().next().is_some() || !disk.overlaps.is_empty())
    });
    Disks {
        of_volumes,
        former: disks,
        waiting_for_none,
    }
}

/// The best health that an allocation, a job or a node can have for its part in a disk that is not well.
pub(super) type Ceilings<'a> = HashMap<&'a Ref, Health>;

pub(super) fn ceilings<'a>(disks: &'a [Arc<Disk>], clock: &'a Clock) -> Ceilings<'a> {
    let mut ceilings = Ceilings::default();
    let mut lower = |object: &'a Ref, health: Health| {
        ceilings
            .entry(object)
            .and_modify(|ceiling| *ceiling = health.min(*ceiling))
            .or_insert(health);
    };
    for disk in disks
        .iter()
        .filter(|disk| disk.one_writer && !disk.volumes.is_empty())
    {
        if disk.is_contested() {
            for user in disk.users() {
                user.allocation
                    .iter()
                    .chain(&user.job)
                    .for_each(|object| lower(object, Health::Down));
                user.node
                    .iter()
                    .for_each(|node| lower(node, Health::Degraded));
            }
        }
        disk.overdue_doubts(clock)
            .flat_map(DiskUser::parties)
            .for_each(|object| lower(object, Health::Degraded));
    }
    ceilings
}

impl Evidence<'_> {
    /// Also puts the writers that are still to be followed into the memory.
    fn judge(mut self, index: &Index, memory: &mut Memory) -> Disk {
        let volumes = self.volumes.iter().map(|it| it.this.clone()).collect();
        let mut disk = Disk {
            name: std::mem::take(&mut self.name),
            volumes,
            ..Disk::default()
        };
        disk.has_unread_claims = self.volumes.iter().any(|it| it.volume.claims.is_none());
        // A holder that is seen to run with its claim again needs no following, unless someone said that it had stopped.
        let mut followed = std::mem::take(&mut self.followed);
        followed.retain(|it| {
            let is_back = self.claim_of(it).is_some_and(ClaimReport::is_seen_running) && it.runs;
            !is_back
                || it.successor.is_some()
                || memory.vouched.contains_key(&(&it.writer.allocation).into())
        });
        for Claimed { this, claims, .. } in &self.volumes {
            let is_followed = |claim: &&ClaimReport| {
                followed
                    .iter()
                    .any(|it| it.writer.allocation == claim.allocation && it.volume.id == this.id)
            };
            for claim in claims
                .iter()
                .filter(|claim| !claim.holder_exited && !is_followed(claim))
            {
                let users = if claim.mode == ClaimMode::Write {
                    &mut disk.writers
                } else {
                    &mut disk.readers
                };
                users.push(holder(index, this, claim));
            }
        }
        let is_open = |it: &&LostWriter| lost_writer::verdict(index, it, memory) == Verdict::Writer;
        disk.one_writer =
            self.allows_one_writer() || followed.iter().filter(is_open).any(|it| !it.is_shared);
        if disk.one_writer {
            self.find_successors(index, &mut followed);
        }
        for writer in followed {
            let verdict = lost_writer::verdict(index, &writer, memory);
            let user = followed_user(index, &writer, self.claim_of(&writer), memory);
            let is_due = verdict == Verdict::StoppedLate
                || verdict == Verdict::Writer && !user.may_be_leaving;
            if is_due && writer.successor.is_some() {
                disk.one_writer = true;
                disk.overlaps.push(writer.clone());
            }
            match verdict {
                Verdict::Writer => disk.writers.push(user),
                Verdict::Reader => disk.readers.push(user),
                Verdict::StoppedLate | Verdict::AnsweredFor => {}
                Verdict::Over => continue,
            }
            memory.lost_writers.push(writer);
        }
        self.add_hosts(index, memory, &mut disk);
        disk.writers
            .sort_by(|a, b| (a.since, &a.allocation).cmp(&(b.since, &b.allocation)));
        disk.writers.shrink_to_fit();
        disk
    }

    /// A volume that cannot be written says nothing of how many may write through another.
    fn allows_one_writer(&self) -> bool {
        let all = || self.volumes.iter().map(|it| it.volume);
        let has_exclusive = all().any(|it| it.spec.allows_writing() && !it.allows_many_writers());
        has_exclusive || !self.volumes.is_empty() && !all().any(|it| it.allows_many_writers())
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

    /// Notes for each followed writer the first other writer that has got the disk after it, on any node and by any ID.
    fn find_successors(&self, index: &Index, followed: &mut [LostWriter]) {
        let mut others: Vec<(Key, Tenant)> = Vec::new();
        for Claimed { volume, claims, .. } in self.volumes.iter().filter(|_| !followed.is_empty()) {
            for claim in claims.iter().filter(|claim| claim.mode == ClaimMode::Write) {
                let since = index
                    .allocation(&claim.allocation)
                    .map(|alloc| alloc.created_at);
                let address = claim
                    .node
                    .as_ref()
                    .and_then(|node| index.node(node)?.address.clone());
                let tenant = Tenant {
                    since,
                    address: address.or(claim.address.clone()),
                    ..claim.tenant()
                };
                others.push((volume.spec.key.clone(), tenant));
            }
        }
        let running = followed
            .iter()
            .filter(|it| it.runs && !it.is_reader && !it.is_detached);
        others.extend(running.map(|it| (it.volume.clone(), it.writer.clone())));
        let is_unfollowed =
            |it: &&mut LostWriter| it.successor.is_none() && !it.is_reader && !it.is_detached;
        for writer in followed.iter_mut().filter(is_unfollowed) {
            let own = index
                .allocation(&writer.writer.allocation)
                .and_then(Allocation::started_at);
            let is_later = |(_, other): &&(Key, Tenant)| {
                let alloc = index.allocation(&other.allocation);
                let got_it_at = alloc
                    .filter(|it| !it.has_ended())
                    .map(|it| it.started_at().unwrap_or(Timestamp::MAX));
                let got_it_at = got_it_at
                    .or(alloc.and_then(Allocation::started_at))
                    .or(other.since);
                other.allocation != writer.writer.allocation
                    && got_it_at > own.or(writer.writer.since)
            };
            writer.successor = others.iter().find(is_later).map(|(key, other)| {
                let started_at = index
                    .allocation(&other.allocation)
                    .and_then(Allocation::started_at);
                let since = started_at.map_or(index.clock.now, |at| at.min(index.clock.now));
                (
                    key.clone(),
                    Tenant {
                        since: Some(since),
                        ..other.clone()
                    },
                )
            });
        }
    }

    /// Adds each host that has the disk mounted with no allocation to explain it.
    fn add_hosts(&self, index: &Index, memory: &Memory, disk: &mut Disk) {
        for (key, host, mount) in &self.staged {
            let node = index.node(&host.report.node);
            let this = node.map_or_else(|| Ref::node(&host.report.node, ""), |it| it.to_ref());
            let (is_fresh, process) = (host.is_fresh(index.clock.now), mount.processes.first());
            // Nomad unmounts for a claim on a node that is in contact.
            let mut claims = self.volumes.iter().flat_map(|it| &it.claims);
            let is_claimed =
                index.node_is_ready(&this) && process.is_none() && claims.any(|it| it.is_on(&this));
            let is_vouched_for = memory
                .vouched
                .get(&this.id.as_str().into())
                .is_some_and(|at| *at >= host.heard_at);
            let is_explained = is_claimed || disk.users().any(|user| user.is_on(&this));
            if is_explained || !is_fresh && (process.is_none() || is_vouched_for) {
                continue;
            }
            let since = index.clock.since(
                format!("unexplained/{}", mount.path),
                index.clock.assumed_start(),
            );
            let settled_at = since.saturating_add(REPORT_LAG).unwrap_or(Timestamp::MAX);
            let user = DiskUser {
                allocation: None,
                job: None,
                address: node.and_then(|it| it.address.clone()),
                node: Some(this),
                state: if is_fresh && process.is_some() {
                    UserState::Running
                } else {
                    UserState::InDoubt
                },
                since,
                volume: Some(Ref::volume(key)),
                host_is_writing: None,
                claim: None,
                process: process.filter(|_| is_fresh).cloned(),
                is_left_mounted: is_fresh && process.is_none(),
                is_wanted: false,
                may_be_leaving: process.is_none()
                    || !index.hosts.has_looked_since(host, settled_at),
            };
            if mount.writable {
                &mut disk.writers
            } else {
                &mut disk.readers
            }
            .push(user);
        }
    }
}

/// A holder that is not followed: it runs, or cannot be read.
fn holder(index: &Index, volume: &Ref, claim: &ClaimReport) -> DiskUser {
    let alloc = index.allocation(&claim.allocation);
    let started_at = alloc.map(|alloc| {
        alloc
            .started_at()
            .map_or(alloc.created_at, |at| alloc.bounded(at))
    });
    DiskUser {
        allocation: Some(claim.allocation.clone()),
        node: claim.node.clone(),
        job: claim.job.clone(),
        state: if claim.is_seen_running() {
            UserState::Running
        } else {
            UserState::InDoubt
        },
        since: started_at
            .filter(|_| claim.is_seen_running())
            .unwrap_or(claim.since),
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

fn followed_user(
    index: &Index,
    writer: &LostWriter,
    claim: Option<&ClaimReport>,
    memory: &Memory,
) -> DiskUser {
    let Tenant {
        allocation,
        job,
        node,
        address,
        since,
    } = writer.writer.clone();
    let since = if writer.runs {
        since
    } else {
        writer.doubted_at
    };
    DiskUser {
        allocation: Some(allocation),
        state: if writer.runs {
            UserState::Running
        } else {
            UserState::InDoubt
        },
        since: since.unwrap_or(writer.released_at),
        volume: Some(Ref::volume(&writer.volume)),
        claim: claim.map(|claim| claim.state),
        host_is_writing: None,
        process: writer.process.clone(),
        is_left_mounted: writer.is_left_mounted,
        is_wanted: lost_writer::is_wanted(index, writer),
        may_be_leaving: lost_writer::may_be_leaving(index, writer, memory),
        node,
        job,
        address,
    }
}
