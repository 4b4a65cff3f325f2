//! Brings the mirror's allocations up to date. Only those that provide or use CSI are kept. A list
//! entry does not say whether one does, so each is matched with the spec of its own job version.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use domain::facts::{Allocation, JobSpec, Source};
use domain::{AllocationId, Ref};

use super::fetch::{self, Detail};
use super::state::{Entry, Mirror, SpecId};
use crate::nomad::{Error, detail_path, wire};
use crate::watch::changes::Changes;

/// Where allocations were read.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// In the list of allocations, or one by one.
    Allocations,
    /// In the details of volumes. They hold claims, so they are kept whatever their specs say.
    Claims,
}

/// The changed allocations that may have to do with CSI.
pub fn changed(mirror: &Mirror, changes: &Changes) -> Vec<Ref> {
    changes
        .allocations
        .iter()
        .filter(|(id, job)| mirror.allocations.contains_key(*id) || !mirror.is_unrelated(job))
        .map(|(id, job)| Ref::allocation(&job.namespace, id.clone()))
        .collect()
}

pub async fn refresh(mirror: &mut Mirror, changes: &Changes) -> Result<(), Error> {
    let read = if changes.lists.contains(&Source::Allocations) {
        read_list(mirror).await?
    } else {
        read_changed(mirror, changes).await?
    };
    insert(mirror, read, Origin::Allocations).await
}

/// Removes the allocations that are no longer listed, and returns those that are new or have
/// changed.
async fn read_list(mirror: &mut Mirror) -> Result<Vec<wire::Allocation>, Error> {
    let mut still_listed = BTreeSet::new();
    let mut specs_in_use = BTreeSet::new();
    // Most of a cluster's allocations have nothing to do with CSI, and are dropped as they arrive.
    let is_wanted = |mirror: &Mirror, alloc: &wire::Allocation| {
        let spec_id = mirror.spec_id(alloc);
        let is_wanted = if mirror.allocations.contains_key(&alloc.id) {
            still_listed.insert(alloc.id.clone());
            !mirror.has_current(alloc)
        } else if let Some(spec) = mirror.spec(&spec_id) {
            !spec.groups.is_empty()
        } else {
            !mirror.is_postponed(&spec_id.job)
        };
        specs_in_use.insert(spec_id);
        is_wanted
    };
    let wanted = fetch::list_where(mirror, Source::Allocations, is_wanted).await?;
    mirror.allocations.retain(|id, _| still_listed.contains(id));
    mirror.old_specs.retain(|id, _| specs_in_use.contains(id));
    mirror.namespaces.with_allocations = specs_in_use
        .iter()
        .map(|id| id.job.namespace.clone())
        .collect();
    Ok(wanted)
}

/// Reads the allocations that events have named, one by one.
async fn read_changed(
    mirror: &mut Mirror,
    changes: &Changes,
) -> Result<Vec<wire::Allocation>, Error> {
    for job in changes.allocations.values() {
        mirror
            .namespaces
            .with_allocations
            .insert(job.namespace.clone());
    }
    let to_read = changed(mirror, changes);
    let mut read = Vec::new();
    for (alloc, detail) in fetch::details(mirror, to_read, detail_path).await? {
        let id = AllocationId::from(&alloc);
        match detail {
            Detail::Read(detail) => read.push(detail),
            Detail::Gone => {
                mirror.allocations.remove(&id);
            }
            Detail::Unreadable => {
                // The mirror's copy is out of date. Without its group, it reads as unknown.
                if let Some(entry) = mirror.allocations.get_mut(&id) {
                    entry.index = None;
                    Arc::make_mut(&mut entry.fact).group = None;
                }
            }
        }
    }
    Ok(read)
}

/// Stores those of the allocations that have to do with CSI, each with its task group.
pub async fn insert(
    mirror: &mut Mirror,
    mut allocs: Vec<wire::Allocation>,
    origin: Origin,
) -> Result<(), Error> {
    allocs.retain(|alloc| !mirror.has_current(alloc));
    let requested = read_missing_specs(mirror, &allocs, origin).await?;
    for alloc in allocs {
        let spec_id = mirror.spec_id(&alloc);
        let entry = match mirror.spec(&spec_id) {
            Some(spec) => entry_with_group(&alloc, spec, origin),
            // Its spec could not be read. It is kept without a group, so that it reads as unknown.
            None if requested.contains(&spec_id) => Some(Entry::new(None, alloc.to_fact(None))),
            None => None,
        };
        match entry {
            Some(entry) => mirror.allocations.insert(alloc.id, entry),
            None => mirror.allocations.remove(&alloc.id),
        };
    }
    Ok(())
}

/// A spec has only the groups that have to do with CSI. `None` for an allocation of any other
/// group, unless it holds a claim.
fn entry_with_group(
    alloc: &wire::Allocation,
    spec: &JobSpec,
    origin: Origin,
) -> Option<Entry<Allocation>> {
    let group = match spec.groups.iter().find(|it| it.name == alloc.task_group) {
        Some(group) => group.clone(),
        None if origin == Origin::Claims => Arc::default(),
        None => return None,
    };
    Some(Entry::new(
        Some(alloc.modify_index),
        alloc.to_fact(Some(group)),
    ))
}

/// Adds to the mirror the specs of these allocations that it lacks. Returns the specs that it had
/// to ask Nomad for, whether or not that worked.
async fn read_missing_specs(
    mirror: &mut Mirror,
    allocs: &[wire::Allocation],
    origin: Origin,
) -> Result<BTreeSet<SpecId>, Error> {
    // One allocation's detail has the spec for all allocations of that job version.
    let mut to_read = BTreeMap::new();
    for alloc in allocs {
        let spec_id = mirror.spec_id(alloc);
        if mirror.spec(&spec_id).is_some() {
            continue;
        }
        if let Some(job) = &alloc.job {
            mirror.old_specs.insert(spec_id, job.to_spec().into());
        } else if origin == Origin::Claims || !is_only_history(mirror, alloc) {
            let allocation = Ref::allocation(&spec_id.job.namespace, alloc.id.clone());
            to_read.insert(spec_id, allocation);
        }
    }
    let objects = to_read.values().cloned().collect();
    for (_, detail) in fetch::details::<wire::Allocation>(mirror, objects, detail_path).await? {
        if let Detail::Read(alloc) = detail
            && let Some(job) = &alloc.job
        {
            mirror
                .old_specs
                .insert(mirror.spec_id(&alloc), job.to_spec().into());
        }
    }
    Ok(to_read.into_keys().collect())
}

/// Whether the allocation is not worth a call for its spec: it ended before csiwatch knew it, and
/// its job is gone or has nothing to do with CSI now.
fn is_only_history(mirror: &Mirror, alloc: &wire::Allocation) -> bool {
    let job = alloc.job_key();
    alloc.has_ended()
        && !mirror.allocations.contains_key(&alloc.id)
        && (mirror.is_unrelated(&job) || !mirror.jobs.contains_key(&job))
}
