//! Brings the mirror's dynamic host volumes and sticky claims up to date. Static volumes come with
//! their nodes.
//!
//! Nomad answers a token without `host-volume-read` with an empty list. The nodes still show which
//! dynamic volumes there are, so the list is held against them.

use std::collections::BTreeSet;

use domain::facts::{Cluster, Scope, Source};
use domain::{Name, Ref};

use super::fetch::{self, Detail};
use super::state::{Entry, Mirror};
use crate::nomad::{Error, detail_path, wire};
use crate::watch::changes::Changes;

const FIRST_VERSION: [u32; 3] = [1, 10, 0];

pub async fn refresh(mirror: &mut Mirror, changes: &Changes) -> Result<(), Error> {
    // A node starts or stops offering a volume whenever one is created or deleted.
    let mut is_due = changes.lists.contains(&Source::HostVolumes);
    if !changes.nodes.is_empty() || changes.lists.contains(&Source::Nodes) {
        let offered = offered_ids(mirror);
        is_due |= offered != mirror.offered_volumes;
        mirror.offered_volumes = offered;
    }
    if is_due && may_have_dynamic_volumes(mirror) {
        read_list(mirror).await?;
    }
    if is_due || changes.lists.contains(&Source::StickyClaims) {
        read_claims(mirror).await?;
    }
    note_hidden_volumes(mirror);
    read_capabilities(mirror).await
}

fn offered_ids(mirror: &Mirror) -> BTreeSet<Name> {
    let offers = mirror
        .nodes
        .values()
        .flat_map(|node| &node.fact.host_volumes);
    offers.filter_map(|offer| offer.id.clone()).collect()
}

/// Nomad creates none until every server is new enough. The clients' versions stand in for the
/// servers' when the token may not read those.
fn may_have_dynamic_volumes(mirror: &Mirror) -> bool {
    if !mirror.offered_volumes.is_empty() {
        return true;
    }
    if mirror.cluster.version.is_some() {
        return !mirror.cluster.is_before(FIRST_VERSION);
    }
    let mut versions = mirror
        .nodes
        .values()
        .filter_map(|it| Cluster::parse_version(&it.fact.version));
    versions.any(|version| version >= FIRST_VERSION)
}

async fn read_list(mirror: &mut Mirror) -> Result<(), Error> {
    let mut listed = BTreeSet::new();
    let has_changed = |mirror: &Mirror, stub: &wire::DynamicVolume| {
        listed.insert(stub.id.clone());
        let known = mirror.dynamic_volumes.get(&stub.id);
        known.is_none_or(|known| known.index != Some(stub.modify_index))
    };
    let changed = fetch::list_where(mirror, Source::HostVolumes, has_changed).await?;
    mirror.dynamic_volumes.retain(|id, _| listed.contains(id));
    for stub in changed {
        let entry = Entry::new(Some(stub.modify_index), stub.to_fact());
        mirror.dynamic_volumes.insert(stub.id, entry);
    }
    Ok(())
}

/// A cluster without dynamic volumes is not asked, so that it needs no new right.
async fn read_claims(mirror: &mut Mirror) -> Result<(), Error> {
    let scope = Scope::List(Source::StickyClaims);
    if mirror.offered_volumes.is_empty() && mirror.dynamic_volumes.is_empty() {
        mirror.sticky_claims.clear();
        mirror.indexes.remove(&Source::StickyClaims);
        mirror.gaps.remove(&scope);
        return Ok(());
    }
    let listed: Vec<wire::StickyClaim> = fetch::list(mirror, Source::StickyClaims).await?;
    mirror.sticky_claims = listed.into_iter().map(|it| it.into_fact().into()).collect();
    Ok(())
}

/// Leaves a gap if the list of volumes may be cut to the token's rights, and the nodes offer a
/// volume that it lacks.
fn note_hidden_volumes(mirror: &mut Mirror) {
    let scope = Scope::List(Source::HostVolumes);
    let is_refused = mirror.gaps.contains_key(&Scope::List(Source::StickyClaims));
    let mut offered = mirror.offered_volumes.iter();
    let is_short = offered.any(|id| !mirror.dynamic_volumes.contains_key(id));
    if is_short && (is_refused || !mirror.namespaces.is_unlimited) {
        mirror.gaps.insert(
            scope,
            Error::Lacks("host-volume-read in the namespace of a volume that a node offers"),
        );
    } else if mirror.offered_volumes.is_empty() || mirror.indexes.contains_key(&Source::HostVolumes)
    {
        mirror.gaps.remove(&scope);
    }
}

/// Only a detail has the capabilities, and they matter only to explain why a job was refused.
async fn read_capabilities(mirror: &mut Mirror) -> Result<(), Error> {
    let mut wanted = BTreeSet::new();
    for (key, evaluations) in &mirror.evaluations {
        let mut failures = evaluations.iter().flat_map(|it| it.failures.values());
        if failures.any(|failure| failure.lacks_host_volume)
            && let Some(job) = mirror.jobs.get(key)
        {
            for group in job.fact.groups() {
                let names = group.host_volumes.iter().flat_map(|it| it.ids(group.count));
                wanted.extend(names.map(|name| (key.namespace.clone(), name)));
            }
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }
    let mut unread = Vec::new();
    for volume in mirror.dynamic_volumes.values().map(|entry| &entry.fact) {
        if volume.capabilities.is_none()
            && wanted.contains(&(volume.namespace.clone(), volume.name.clone()))
        {
            let object = Ref::dynamic_volume(&volume.id, &volume.name, Some(&volume.namespace));
            // A detail that failed is asked for again once the list has been read again.
            if !mirror.gaps.contains_key(&Scope::Object(object.clone())) {
                unread.push(object);
            }
        }
    }
    for (object, detail) in
        fetch::details::<wire::DynamicVolume>(mirror, unread, detail_path).await?
    {
        match detail {
            Detail::Read(read) => {
                let mut fact = read.to_fact();
                fact.capabilities.get_or_insert_default();
                mirror
                    .dynamic_volumes
                    .insert(read.id, Entry::new(Some(read.modify_index), fact));
            }
            Detail::Gone => {
                mirror.dynamic_volumes.remove(&object.id);
            }
            Detail::Unreadable => {}
        }
    }
    Ok(())
}

/// Whether the list is worth a blocking query. While it is empty, the event of a node or of a job
/// comes before its first entry.
pub fn is_worth_following(mirror: &Mirror, source: Source) -> bool {
    match source {
        Source::HostVolumes => !mirror.dynamic_volumes.is_empty(),
        Source::StickyClaims => {
            let groups = mirror.jobs.values().flat_map(|job| job.fact.groups());
            !mirror.sticky_claims.is_empty()
                || groups.flat_map(|it| &it.host_volumes).any(|it| it.sticky)
        }
        _ => true,
    }
}
