//! Brings the mirror's volumes up to date, with their claims and the allocations that hold them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use domain::Ref;
use domain::facts::{Scope, Source, Volume};

use super::allocations::{self, Origin};
use super::fetch::{self, Detail};
use super::state::{Entry, Mirror};
use crate::nomad::{Error, detail_path, wire};
use crate::watch::changes::Changes;

pub async fn refresh(mirror: &mut Mirror, changes: &Changes) -> Result<(), Error> {
    let mut to_read = BTreeSet::new();
    if changes.lists.contains(&Source::Volumes) {
        to_read = read_list(mirror).await?;
    }
    for (key, volume) in &mirror.volumes {
        if disagrees_with_allocations(mirror, &volume.fact) {
            to_read.insert(Ref::volume(key));
        }
    }

    // Thousands of details are held until all have come, so each is shrunk as it arrives.
    let reduce = |read: wire::Volume| {
        let entry = Entry::new(Some(read.modify_index), read.to_fact(Some(read.claims())));
        let mut changed_holders = read.allocations;
        changed_holders.retain(|holder| !mirror.has_current(holder));
        changed_holders.shrink_to_fit();
        (entry, changed_holders)
    };
    let replies =
        fetch::reduced_details(mirror, to_read.into_iter().collect(), detail_path, reduce).await?;

    let mut holders = BTreeMap::new();
    for (volume, detail) in fetch::note_gaps(mirror, replies) {
        let key = volume.key();
        match detail {
            Detail::Read((entry, changed_holders)) => {
                for claim in entry.fact.claims.iter().flatten() {
                    if claim.orphaned {
                        mirror.allocations.remove(&claim.allocation);
                    }
                }
                mirror.volumes.insert(key, entry);
                holders.extend(changed_holders.into_iter().map(|it| (it.id.clone(), it)));
            }
            Detail::Gone => {
                mirror.volumes.remove(&key);
            }
            Detail::Unreadable => {
                if let Some(entry) = mirror.volumes.get_mut(&key) {
                    entry.index = None;
                    Arc::make_mut(&mut entry.fact).claims = None;
                }
            }
        }
    }
    allocations::insert(mirror, holders.into_values().collect(), Origin::Claims).await
}

/// Applies the list of volumes, and returns those whose detail must be read.
async fn read_list(mirror: &mut Mirror) -> Result<BTreeSet<Ref>, Error> {
    let mut listed = HashSet::with_capacity(mirror.volumes.len());
    // Every claim moves the list's index, so the entries that have not changed are dropped as they
    // arrive.
    let has_changed = |mirror: &Mirror, stub: &wire::Volume| {
        listed.insert(stub.key());
        mirror
            .volumes
            .get(&stub.key())
            .is_none_or(|known| known.index != Some(stub.modify_index))
    };
    let changed = fetch::list_where(mirror, Source::Volumes, has_changed).await?;
    mirror.volumes.retain(|key, _| listed.contains(key));

    let mut to_read = BTreeSet::new();
    for stub in changed {
        let volume = Ref::volume(&stub.key());
        let mut claims = None;
        if !volume.id.contains('/') {
            to_read.insert(volume);
        } else if stub.is_unclaimed() {
            // Nomad cannot give the detail of an ID with a slash, but the list entry shows that
            // there are no claims.
            claims = Some(Vec::new());
        } else {
            mirror
                .gaps
                .insert(Scope::Object(volume), Error::Unaddressable);
        }
        mirror
            .volumes
            .insert(stub.key(), Entry::new(None, stub.to_fact(claims)));
    }
    Ok(to_read)
}

/// Whether a claim's holder is missing from the mirror, or an orphaned claim's holder is there.
/// Nomad does not move a volume's index when it collects a holder, and only the volume's detail can
/// prove that a claim is orphaned.
fn disagrees_with_allocations(mirror: &Mirror, volume: &Volume) -> bool {
    volume
        .claims
        .iter()
        .flatten()
        .any(|claim| claim.orphaned == mirror.allocations.contains_key(&claim.allocation))
}
