//! Follows each job from one host volume to the next, and so knows where its data is.
//!
//! Nomad's own allocations are replayed on top of what is remembered. So a first look, or a look
//! after a long absence, finds every move that Nomad still shows.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::index::Index;
use crate::facts::{Allocation, HostVolume, Job, Source, StickyClaim};
use crate::memory::{DataCopy, DataHome, Memory};
use crate::names::{Key, Name, Ref};

/// A job that comes back within this time is still expected at its data.
const KEPT_WITHOUT_JOB: SignedDuration = SignedDuration::from_hours(90 * 24);

pub(crate) type DataHomes = BTreeMap<Key, Arc<[DataHome]>>;

/// A group's name, an allocation's number in it, and a volume's name.
type Slot = (Name, usize, Name);

/// The copies that each allocation number of a job has written to.
type Stays = BTreeMap<Slot, Vec<DataCopy>>;

/// The sticky claims whose allocations Nomad has collected, by job, group and volume name.
type OldClaims<'a> = BTreeMap<(&'a Key, Name, Name), Vec<&'a StickyClaim>>;

pub(super) fn derive(index: &Index, earlier: &Memory) -> DataHomes {
    if index.lacks(&[Source::Nodes, Source::Jobs, Source::Allocations]) {
        return earlier.data_homes.clone();
    }
    let mut old_claims = old_claims(index);
    let mut all = DataHomes::new();
    for job in index.facts.jobs.values() {
        let known = earlier.data_homes.get(&job.key);
        let uses_host_volumes = job
            .groups()
            .iter()
            .any(|group| !group.host_volumes.is_empty());
        if (known.is_none() && !uses_host_volumes) || job.kind.runs_per_node() {
            continue;
        }
        let mut stays = stays_of(index, job, known.map_or(&[], |it| it));
        if known.is_none() {
            add_claimed_stays(index, job, &mut old_claims, &mut stays);
        }
        let homes = homes_from(index, earlier, stays);
        if homes.is_empty() {
            continue;
        }
        let homes = match known {
            Some(known) if **known == *homes => known.clone(),
            _ => homes.into(),
        };
        all.insert(job.key.clone(), homes);
    }
    for (job, homes) in &earlier.data_homes {
        if !index.facts.jobs.contains_key(job)
            && let Some(homes) = keep_without_job(index, job, homes)
        {
            all.insert(job.clone(), homes);
        }
    }
    all
}

fn keep_without_job(index: &Index, job: &Key, homes: &Arc<[DataHome]>) -> Option<Arc<[DataHome]>> {
    if index.cannot_read_namespace(&job.namespace) {
        return Some(homes.clone());
    }
    // Each run of a periodic or parameterized job has an ID that never comes back.
    if job.id.contains("/periodic-") || job.id.contains("/dispatch-") {
        return None;
    }
    let gone_at = homes.first()?.job_gone_at.unwrap_or(index.clock.now);
    if index.clock.has_passed(gone_at, KEPT_WITHOUT_JOB) {
        return None;
    }
    let mut kept = Vec::new();
    for home in homes.iter().filter(|it| !is_given_up(index, it)) {
        kept.push(DataHome {
            job_gone_at: Some(gone_at),
            ..home.clone()
        });
    }
    if kept.is_empty() {
        None
    } else {
        Some(kept.into())
    }
}

fn stays_of(index: &Index, job: &Job, known: &[DataHome]) -> Stays {
    let mut stays = Stays::new();
    for data in known.iter().filter(|it| !is_given_up(index, it)) {
        let slot = slot_of(job, &data.group, data.index, &data.home.volume.name);
        let copies = stays.entry(slot).or_default();
        for copy in std::iter::once(&data.home).chain(data.elsewhere.as_deref()) {
            // A probe may have been installed since.
            let seen = copy
                .path
                .as_ref()
                .and_then(|path| index.facts.export_at(&(&copy.node).into(), path));
            copies.push(DataCopy {
                export: seen.or(copy.export.as_ref()).cloned(),
                ..copy.clone()
            });
        }
    }
    for alloc in index
        .allocations_of(&job.key)
        .iter()
        .filter(|it| it.has_run())
    {
        for (name, _) in alloc.host_volumes().filter(|(_, request)| request.writes()) {
            let slot = slot_of(job, &alloc.group_name, alloc.index(), &name);
            if let Some(copy) = copy_of(index, alloc, &name) {
                add_stay(index, stays.entry(slot).or_default(), copy, known);
            }
        }
    }
    stays
}

fn old_claims<'a>(index: &Index<'a>) -> OldClaims<'a> {
    let mut claims = OldClaims::new();
    for claim in &index.facts.sticky_claims {
        if index.allocation(&claim.allocation).is_none() {
            let key = (&claim.job, claim.group.clone(), claim.volume_name.clone());
            claims.entry(key).or_default().push(claim);
        }
    }
    claims
}

/// If Nomad collected an allocation before csiwatch saw it, its sticky claim is the only trace of its
/// data. A claim has no allocation number, so it goes to a number that has left no other trace.
fn add_claimed_stays<'a>(
    index: &Index,
    job: &'a Job,
    claims: &mut OldClaims<'a>,
    stays: &mut Stays,
) {
    for group in job.groups() {
        let group_name = Name::new(&group.name);
        for request in group.host_volumes.iter().filter(|it| it.writes()) {
            for number in 0..group.count {
                let name = request.id_for(number);
                let slot = (group_name.clone(), number, name.clone());
                if !stays.contains_key(&slot)
                    && let Some(unused) = claims.get_mut(&(&job.key, group_name.clone(), name))
                    && let Some(copy) = unused.pop().and_then(|it| claimed_copy(index, it))
                {
                    stays.insert(slot, vec![copy]);
                }
            }
        }
    }
}

fn claimed_copy(index: &Index, claim: &StickyClaim) -> Option<DataCopy> {
    let record = index.facts.dynamic_volumes.get(&claim.volume)?;
    let volume = index.host_volume(&record.node, &record.name)?;
    Some(DataCopy {
        volume: volume.to_ref(),
        node: index.node_ref(&record.node),
        path: volume.path().cloned(),
        is_dynamic: true,
        export: volume
            .path()
            .and_then(|path| index.facts.export_at(&record.node, path))
            .cloned(),
        allocation: claim.allocation.clone(),
        create_index: record.create_index,
        since: index.clock.now,
    })
}

fn homes_from(index: &Index, earlier: &Memory, stays: Stays) -> Vec<DataHome> {
    let mut homes = Vec::with_capacity(stays.len());
    for ((group, number, _), copies) in stays {
        if let Some((home, elsewhere)) = replay(index, earlier, copies) {
            homes.push(DataHome {
                group,
                index: number,
                home,
                elsewhere: elsewhere.map(Box::new),
                job_gone_at: None,
            });
        }
    }
    settle_swaps(&mut homes);
    homes
}

/// A group that has been renamed is still the owner of its data.
fn slot_of(job: &Job, group: &Name, number: usize, name: &Name) -> Slot {
    if job.group(group).is_none() {
        for heir in job.groups() {
            if heir
                .host_volumes
                .iter()
                .any(|it| it.id_for(number) == *name)
            {
                return (Name::new(&heir.name), number, name.clone());
            }
        }
    }
    (group.clone(), number, name.clone())
}

/// What is remembered of an allocation wins over the present, because its node may have changed
/// its volumes since.
fn add_stay(index: &Index, copies: &mut Vec<DataCopy>, mut copy: DataCopy, known: &[DataHome]) {
    if copies.iter().any(|it| it.allocation == copy.allocation) {
        return;
    }
    // An allocation from before the remembered home is history, unless it has outlived that.
    if let Some(home) = copies.first()
        && copy.create_index <= home.create_index
        && known.iter().any(|it| it.home.allocation == home.allocation)
    {
        let is_placed = index
            .allocation(&copy.allocation)
            .is_some_and(Allocation::is_placed);
        if !is_placed || !has_outlived(index, &copy, home) {
            return;
        }
        copy.create_index = home.create_index + 1;
    }
    copies.push(copy);
}

/// Whether the allocation on one copy ran on after that on the other had ended.
fn has_outlived(index: &Index, one: &DataCopy, other: &DataCopy) -> bool {
    let Some(one) = index.allocation(&one.allocation) else {
        return false;
    };
    match index.allocation(&other.allocation) {
        Some(other) if !other.has_ended() => false,
        _ if !one.has_ended() => true,
        Some(other) => other.finished_at.is_some() && one.finished_at > other.finished_at,
        None => false,
    }
}

/// Goes through the job's stays in order. Returns the copy that has the data, and the other copy
/// that the job is on, if it is.
fn replay(
    index: &Index,
    earlier: &Memory,
    mut copies: Vec<DataCopy>,
) -> Option<(DataCopy, Option<DataCopy>)> {
    copies.sort_by_key(|copy| copy.create_index);
    let mut copies = copies.into_iter();
    let mut home = copies.next()?;
    let mut elsewhere = None::<DataCopy>;
    for mut copy in copies {
        if home.has_same_files_as(&copy) || earlier.vouched.contains_key(&home.acceptance_of(&copy))
        {
            (home, elsewhere) = (copy, None);
            continue;
        }
        if let Some(before) = elsewhere
            && before.volume == copy.volume
        {
            copy.since = before.since;
        }
        elsewhere = Some(copy);
    }
    // A canary has failed, or a node has reconnected, and the allocation at the data runs on.
    if let Some(ended) = elsewhere.take_if(|it| has_outlived(index, &home, it)) {
        home.create_index = ended.create_index;
    }
    Some((home, elsewhere))
}

/// The allocations of a group are alike, so nothing is left behind when they only trade volumes
/// among themselves.
fn settle_swaps(homes: &mut [DataHome]) {
    let mut moved = BTreeMap::<_, Vec<&mut DataHome>>::new();
    for data in homes.iter_mut().filter(|it| it.elsewhere.is_some()) {
        let key = (data.group.clone(), data.home.volume.name.clone());
        moved.entry(key).or_default().push(data);
    }
    for of_group in moved.into_values().filter(|it| it.len() > 1) {
        let mut left: Vec<_> = of_group
            .iter()
            .map(|it| (&it.home.volume, &it.home.path))
            .collect();
        let mut taken: Vec<_> = of_group
            .iter()
            .map(|it| (&it.latest().volume, &it.latest().path))
            .collect();
        left.sort();
        taken.sort();
        if left == taken {
            for data in of_group {
                data.home = data.latest().clone();
                data.elsewhere = None;
            }
        }
    }
}

/// Whether someone has deleted the dynamic volume with the data, before the job went anywhere else.
fn is_given_up(index: &Index, data: &DataHome) -> bool {
    data.elsewhere.is_none() && index.is_deleted(&data.home)
}

/// The volume that the allocation got under that name. `None` if that holds no data, or has been
/// deleted since.
fn copy_of(index: &Index, alloc: &Allocation, name: &Name) -> Option<DataCopy> {
    let volume = index.host_volume(&alloc.node, name);
    let is_newer = |it: HostVolume| {
        it.record
            .is_some_and(|it| it.create_index > alloc.create_index)
    };
    match volume {
        Some(volume) if !volume.can_hold_data() || is_newer(volume) => return None,
        None if index.node_is_ready(&alloc.node) => return None,
        _ => {}
    }
    let path = volume.and_then(|it| it.path());
    Some(DataCopy {
        volume: volume.map_or_else(|| Ref::static_volume(&alloc.node, name), |it| it.to_ref()),
        node: alloc.node_ref(),
        path: path.cloned(),
        is_dynamic: volume.is_some_and(|it| it.dynamic_id().is_some()),
        export: path
            .and_then(|path| index.facts.export_at(&alloc.node, path))
            .cloned(),
        allocation: alloc.id.clone(),
        create_index: alloc.create_index,
        since: started_at(alloc),
    })
}

fn started_at(alloc: &Allocation) -> Timestamp {
    alloc
        .started_at()
        .map_or(alloc.created_at, |at| alloc.bounded(at))
}
