//! Brings the mirror's jobs up to date.

use std::collections::{BTreeMap, BTreeSet};

use domain::facts::{Scope, Source};
use domain::{Key, Ref, escape};
use serde::Deserialize;

use super::fetch::{self, Detail};
use super::state::{Entry, Mirror};
use crate::nomad::{Error, detail_path, wire};
use crate::watch::changes::Changes;

/// The changed jobs that may have to do with CSI.
pub fn changed<'a>(mirror: &Mirror, changes: &'a Changes) -> Vec<&'a Key> {
    let relevant = changes
        .jobs
        .iter()
        .filter(|(key, was_submitted)| **was_submitted || !mirror.is_unrelated(key));
    relevant.map(|(key, _)| key).collect()
}

pub async fn refresh(mirror: &mut Mirror, changes: &Changes) -> Result<(), Error> {
    let stubs = read_stubs(mirror, changes).await?;
    let mut without_spec = Vec::new();
    for (key, stub) in &stubs {
        let entry = match mirror.jobs.get(key) {
            Some(known)
                if known.index == Some(stub.job_modify_index)
                    && known.fact.create_index == stub.create_index =>
            {
                Entry::new(known.index, stub.to_fact(known.fact.spec.clone()))
            }
            _ => {
                without_spec.push(Ref::job(key));
                Entry::new(None, stub.to_fact(None))
            }
        };
        mirror.jobs.insert(key.clone(), entry);
    }

    for (job, detail) in read_specs(mirror, without_spec).await? {
        let key = job.key();
        match detail {
            Detail::Read(read) if read.id == key.id => {
                let stub = &stubs[&key];
                let fact = stub.to_fact(Some(read.to_spec().into()));
                mirror
                    .jobs
                    .insert(key, Entry::new(Some(stub.job_modify_index), fact));
            }
            Detail::Read(_) => {
                let error = Error::Garbled("it is another job".into());
                mirror.gaps.insert(Scope::Object(job), error);
            }
            Detail::Gone => {
                mirror.jobs.remove(&key);
            }
            Detail::Unreadable => {}
        }
    }
    Ok(())
}

/// Reads the list entries of all jobs, or of the changed ones, and removes the jobs that are gone.
async fn read_stubs(
    mirror: &mut Mirror,
    changes: &Changes,
) -> Result<BTreeMap<Key, wire::JobStub>, Error> {
    let mut stubs = BTreeMap::new();
    if changes.lists.contains(&Source::Jobs) {
        for stub in fetch::list::<wire::JobStub>(mirror, Source::Jobs).await? {
            stubs.insert(stub.key(), stub);
        }
        mirror.jobs.retain(|key, _| stubs.contains_key(key));
    } else if mirror.indexes.contains_key(&Source::Jobs) {
        for key in changed(mirror, changes) {
            // Only a list entry has the queued placements, so one job is read as a list too.
            let path = format!(
                "/v1/jobs?namespace={}&prefix={}",
                escape(&key.namespace),
                escape(&key.id)
            );
            let listed = mirror.nomad.list::<wire::JobStub>(&path).await?;
            if let Some(stub) = listed.into_iter().find(|stub| stub.key() == *key) {
                stubs.insert(key.clone(), stub);
            } else {
                mirror.jobs.remove(key);
            }
        }
    }
    Ok(stubs)
}

/// The plugins' jobs are read first, so that the first preview has them.
async fn read_specs(
    mirror: &mut Mirror,
    mut jobs: Vec<Ref>,
) -> Result<Vec<(Ref, Detail<wire::Job>)>, Error> {
    let plugin_jobs: BTreeSet<_> = mirror
        .plugins
        .values()
        .filter_map(|plugin| plugin.fact.detail.as_ref())
        .flat_map(|detail| &detail.jobs)
        .collect();
    jobs.sort_by_key(|job| !plugin_jobs.contains(&job.key()));

    let (with_slash, plain) = jobs.into_iter().partition(|job| job.id.contains('/'));
    let mut specs = fetch::details::<wire::Job>(mirror, plain, detail_path).await?;
    for (job, detail) in fetch::details::<Versions>(mirror, with_slash, versions_path).await? {
        let newest = match detail {
            Detail::Read(all) => all
                .versions
                .into_iter()
                .next()
                .map_or(Detail::Gone, Detail::Read),
            Detail::Gone => Detail::Gone,
            Detail::Unreadable => Detail::Unreadable,
        };
        specs.push((job, newest));
    }
    Ok(specs)
}

#[derive(Deserialize)]
struct Versions {
    /// Newest first.
    #[serde(rename = "Versions")]
    versions: Vec<wire::Job>,
}

/// Nomad would take the path of a job named `a/allocations` for the allocations of job `a`. With
/// `/versions` at its end, the path is unambiguous.
fn versions_path(job: &Ref) -> String {
    detail_path(job).replacen('?', "/versions?", 1)
}
