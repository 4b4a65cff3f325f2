//! Only allocations that provide or use CSI are kept. A list entry does not say, so each is matched with the
//! spec of its own job version.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use domain::Ref;
use domain::facts::{Group, JobSpec, Source};

use super::held::{Entry, Mirror, SpecId};
use super::reading::Detail;
use crate::nomad::{Error, detail_path, wire};
use crate::watch::changes::Changes;

impl Mirror {
    pub(super) fn changed_allocations(&self, changes: &Changes) -> Vec<Ref> {
        let changed = changes
            .allocations
            .iter()
            .filter(|(id, job)| self.allocations.contains_key(*id) || !self.is_unrelated(job));
        changed
            .map(|(id, job)| Ref::allocation(&job.namespace, id.clone()))
            .collect()
    }

    pub(super) async fn refresh_allocations(&mut self, changes: &Changes) -> Result<(), Error> {
        if changes.lists.contains(&Source::Allocations) {
            let (mut still_there, mut in_use) = (BTreeSet::new(), BTreeSet::new());
            // Most of a cluster's allocations have nothing to do with CSI, and are dropped as they arrive.
            let is_wanted = |mirror: &Self, alloc: &wire::Allocation| {
                let (known, spec_id) = (mirror.allocations.get(&alloc.id), mirror.spec_id(alloc));
                let may_matter = mirror.spec(&spec_id).map_or_else(
                    || !mirror.is_awaited(&spec_id.0),
                    |spec| !spec.groups.is_empty(),
                );
                still_there.extend(known.map(|_| alloc.id.clone()));
                in_use.insert(spec_id);
                known.map_or(may_matter, |known| known.index != Some(alloc.modify_index))
            };
            let listed = self.list_some(Source::Allocations, is_wanted).await?;
            self.allocations.retain(|id, _| still_there.contains(id));
            self.sight.with_allocations = in_use
                .iter()
                .map(|(job, ..)| job.namespace.clone())
                .collect();
            self.old_specs.retain(|id, _| in_use.contains(id));
            return self.absorb(listed, false).await;
        }
        self.sight.with_allocations.extend(
            changes
                .allocations
                .values()
                .map(|job| job.namespace.clone()),
        );
        let mut read = Vec::new();
        for (alloc, detail) in self
            .details(self.changed_allocations(changes), detail_path)
            .await?
        {
            match detail {
                Detail::Read(detail) => read.push(detail),
                Detail::Gone => drop(self.allocations.remove(&(&alloc).into())),
                // What we hold is out of date. Without its group it reads as unknown.
                Detail::Unreadable => self
                    .allocations
                    .get_mut(&(&alloc).into())
                    .into_iter()
                    .for_each(|entry| {
                        entry.index = None;
                        Arc::make_mut(&mut entry.fact).group = None;
                    }),
            }
        }
        self.absorb(read, false).await
    }

    /// Takes in what is new. The holder of a claim is kept whatever its spec says.
    pub(super) async fn absorb(
        &mut self,
        mut allocs: Vec<wire::Allocation>,
        are_holders: bool,
    ) -> Result<(), Error> {
        allocs.retain(|alloc| self.is_news(alloc));
        let mut unknown = BTreeMap::new();
        for alloc in &allocs {
            let (id, job) = (self.spec_id(alloc), alloc.job_key());
            let is_history =
                alloc.has_ended() && (self.is_unrelated(&job) || !self.jobs.contains_key(&job));
            match &alloc.job {
                _ if self.spec(&id).is_some() => {}
                Some(own_job) => drop(self.old_specs.insert(id, own_job.to_spec().into())),
                None if is_history && !are_holders && !self.allocations.contains_key(&alloc.id) => {
                }
                None => drop(unknown.insert(id, Ref::allocation(&job.namespace, alloc.id.clone()))),
            }
        }
        // One allocation's detail gives the spec for all of that version.
        for (_, detail) in self
            .details::<wire::Allocation>(unknown.values().cloned().collect(), detail_path)
            .await?
        {
            if let Detail::Read(alloc) = detail {
                self.old_specs.extend(
                    alloc
                        .job
                        .as_ref()
                        .map(|job| (self.spec_id(&alloc), job.to_spec().into())),
                );
            }
        }
        for alloc in allocs {
            let id = self.spec_id(&alloc);
            let group = self.spec(&id).map(|spec| {
                spec.groups
                    .iter()
                    .find(|group| group.name == alloc.task_group)
                    .cloned()
            });
            let entry = match group {
                Some(None) if are_holders => Entry::new(
                    Some(alloc.modify_index),
                    alloc.to_fact(Some(Arc::<Group>::default())),
                ),
                Some(Some(group)) => {
                    Entry::new(Some(alloc.modify_index), alloc.to_fact(Some(group)))
                }
                None if unknown.contains_key(&id) => Entry::new(None, alloc.to_fact(None)),
                _ => {
                    self.allocations.remove(&alloc.id);
                    continue;
                }
            };
            self.allocations.insert(alloc.id, entry);
        }
        Ok(())
    }

    pub(super) fn is_news(&self, alloc: &wire::Allocation) -> bool {
        self.allocations
            .get(&alloc.id)
            .is_none_or(|known| known.index != Some(alloc.modify_index))
    }

    fn spec_id(&self, alloc: &wire::Allocation) -> SpecId {
        let key = alloc.job_key();
        let create_index = self
            .jobs
            .get(&key)
            .map(|job| job.fact.create_index)
            .filter(|index| *index <= alloc.create_index);
        (key, create_index, alloc.version())
    }

    fn spec(&self, id @ (key, create_index, version): &SpecId) -> Option<&Arc<JobSpec>> {
        let current = create_index.and_then(|_| self.jobs.get(key)?.fact.spec.as_ref());
        current
            .filter(|spec| spec.version == *version)
            .or(self.old_specs.get(id))
    }
}
