use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use domain::facts::{self, Scope, Source};
use domain::{Key, Ref, escape};
use serde::Deserialize;

use super::held::{Entry, Mirror};
use super::reading::Detail;
use crate::nomad::{Error, detail_path, wire};
use crate::watch::changes::Changes;

/// Newest first.
#[derive(Deserialize)]
struct Versions {
    #[serde(rename = "Versions")]
    versions: Vec<wire::Job>,
}

/// Nomad routes `a/allocations` to the allocations of `a`. A suffix of our own makes the ID unambiguous.
fn versions_path(job: &Ref) -> String {
    detail_path(job).replacen('?', "/versions?", 1)
}

impl Mirror {
    /// Whether it is known to have nothing to do with CSI.
    pub(super) fn is_unrelated(&self, job: &Key) -> bool {
        self.jobs
            .get(job)
            .and_then(|job| job.fact.spec.as_ref())
            .is_some_and(|spec| spec.groups.is_empty())
    }

    /// Whether the first read has left its spec for later.
    pub(super) fn is_awaited(&self, job: &Key) -> bool {
        self.jobs.get(job).is_some_and(|job| job.index.is_none())
            && self.pace.lock().unwrap().behind.contains(&Source::Jobs)
    }

    pub(super) fn changed_jobs<'a>(&self, changes: &'a Changes) -> Vec<&'a Key> {
        changes
            .jobs
            .iter()
            .filter(|(key, submitted)| **submitted || !self.is_unrelated(key))
            .map(|(key, _)| key)
            .collect()
    }

    pub(super) async fn refresh_jobs(&mut self, changes: &Changes) -> Result<(), Error> {
        let mut stubs = BTreeMap::new();
        if changes.lists.contains(&Source::Jobs) {
            stubs.extend(
                self.list::<wire::JobStub>(Source::Jobs)
                    .await?
                    .into_iter()
                    .map(|stub| (stub.key(), stub)),
            );
            self.jobs.retain(|key, _| stubs.contains_key(key));
        } else if self.indexes.contains_key(&Source::Jobs) {
            for key in self.changed_jobs(changes) {
                // Only a list entry has the queued placements.
                let path = format!(
                    "/v1/jobs?namespace={}&prefix={}",
                    escape(&key.namespace),
                    escape(&key.id)
                );
                match self
                    .nomad
                    .list::<wire::JobStub>(&path)
                    .await?
                    .into_iter()
                    .find(|stub| stub.key() == *key)
                {
                    Some(stub) => drop(stubs.insert(key.clone(), stub)),
                    None => drop(self.jobs.remove(key)),
                }
            }
        }

        let mut unread = Vec::new();
        for (key, stub) in &stubs {
            let known = self.jobs.get(key).filter(|job| {
                job.index == Some(stub.job_modify_index)
                    && job.fact.create_index == stub.create_index
            });
            let entry = Entry::new(
                known.and_then(|job| job.index),
                stub.to_fact(known.and_then(|job| job.fact.spec.clone())),
            );
            unread.extend(entry.index.is_none().then(|| Ref::job(key)));
            self.jobs.insert(key.clone(), entry);
        }
        let of_plugins: BTreeSet<_> = self
            .plugins
            .values()
            .flat_map(|it| &it.fact.detail)
            .flat_map(|it| &it.jobs)
            .collect();
        unread.sort_by_key(|job| !of_plugins.contains(&job.key()));
        let (with_slash, plain) = unread.into_iter().partition(|job| job.id.contains('/'));
        let mut read = self.details::<wire::Job>(plain, detail_path).await?;
        for (job, detail) in self.details::<Versions>(with_slash, versions_path).await? {
            let newest = match detail {
                Detail::Read(all) => all
                    .versions
                    .into_iter()
                    .next()
                    .map_or(Detail::Gone, Detail::Read),
                Detail::Gone => Detail::Gone,
                Detail::Unreadable => Detail::Unreadable,
            };
            read.push((job, newest));
        }
        for (key, detail) in read.into_iter().map(|(job, detail)| (job.key(), detail)) {
            match detail {
                Detail::Read(job) if job.id == key.id => {
                    let stub = &stubs[&key];
                    self.jobs.insert(
                        key,
                        Entry::new(
                            Some(stub.job_modify_index),
                            stub.to_fact(Some(job.to_spec().into())),
                        ),
                    );
                }
                Detail::Read(_) => drop(self.gaps.insert(
                    Scope::Object(Ref::job(&key)),
                    Error::Garbled("it is another job".into()),
                )),
                Detail::Gone => drop(self.jobs.remove(&key)),
                Detail::Unreadable => {}
            }
        }
        Ok(())
    }

    pub(super) async fn refresh_evaluations(&mut self, changes: &Changes) -> Result<(), Error> {
        let mut read = Vec::<wire::Evaluation>::new();
        // Those of a job that has just gained a volume were dropped as unrelated.
        if changes.lists.contains(&Source::Evaluations) || changes.lists.contains(&Source::Jobs) {
            read = self
                .list_some(Source::Evaluations, |mirror, it: &wire::Evaluation| {
                    !mirror.is_unrelated(&it.job_key())
                })
                .await?;
            self.evaluations.clear();
        } else if self.indexes.contains_key(&Source::Evaluations) {
            for key in self.changed_jobs(changes) {
                read.extend(
                    self.nomad
                        .list(&detail_path(&Ref::job(key)).replacen('?', "/evaluations?", 1))
                        .await?,
                );
                self.evaluations.remove(key);
            }
        }
        let mut by_job = BTreeMap::<Key, Vec<facts::Evaluation>>::new();
        for evaluation in read.iter().filter_map(wire::Evaluation::to_fact) {
            by_job
                .entry(evaluation.job.clone())
                .or_default()
                .push(evaluation);
        }
        // A job can have thousands, and only the blocked ones and the latest say anything about now.
        for (job, mut all) in by_job {
            all.sort_by(|a, b| (b.created_at, &b.id).cmp(&(a.created_at, &a.id)));
            let telling = all
                .into_iter()
                .enumerate()
                .filter(|(age, it)| *age == 0 || it.blocked);
            self.evaluations
                .insert(job, telling.map(|(_, it)| Arc::new(it)).collect());
        }
        Ok(())
    }
}
