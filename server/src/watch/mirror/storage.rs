use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use domain::Ref;
use domain::facts::{self, Claim, Scope, Source};

use super::held::{Entry, Mirror};
use super::reading::Detail;
use crate::nomad::{Error, detail_path, wire};
use crate::watch::changes::Changes;

impl Mirror {
    pub(super) async fn refresh_plugins(&mut self, changes: &Changes) -> Result<(), Error> {
        if !changes.lists.contains(&Source::Plugins) {
            return Ok(());
        }
        let listed: Vec<wire::Plugin> = self.list(Source::Plugins).await?;
        let before = std::mem::take(&mut self.plugins);
        for stub in listed {
            let same = |known: &&Entry<facts::Plugin>| {
                known.index == Some(stub.modify_index)
                    && *known.fact == stub.to_fact(known.fact.detail.clone())
            };
            let known = before.get(&stub.id).filter(same);
            let entry = Entry::new(
                known.and_then(|known| known.index),
                stub.to_fact(known.and_then(|known| known.fact.detail.clone())),
            );
            self.plugins.insert(stub.id, entry);
        }
        let unread = self
            .plugins
            .iter()
            .filter(|(_, plugin)| plugin.index.is_none())
            .map(|(id, _)| Ref::plugin(id));
        let (with_slash, unread): (Vec<_>, _) = unread.partition(|plugin| plugin.id.contains('/'));
        self.gaps.extend(
            with_slash
                .into_iter()
                .map(|plugin| (Scope::Object(plugin), Error::Unaddressable)),
        );
        for (plugin, detail) in self.details::<wire::Plugin>(unread, detail_path).await? {
            match detail {
                Detail::Read(read) => drop(self.plugins.insert(
                    (&plugin).into(),
                    Entry::new(Some(read.modify_index), read.to_fact(Some(read.detail()))),
                )),
                Detail::Gone => drop(self.plugins.remove(&(&plugin).into())),
                Detail::Unreadable => {}
            }
        }
        Ok(())
    }

    pub(super) async fn refresh_volumes(&mut self, changes: &Changes) -> Result<(), Error> {
        let mut wanted = BTreeSet::new();
        if changes.lists.contains(&Source::Volumes) {
            let mut still_there = HashSet::with_capacity(self.volumes.len());
            // Every claim moves the list's index, so the entries that have not changed are dropped as they arrive.
            let has_changed = |mirror: &Self, stub: &wire::Volume| {
                still_there.insert(stub.key());
                mirror
                    .volumes
                    .get(&stub.key())
                    .is_none_or(|known| known.index != Some(stub.modify_index))
            };
            let changed = self.list_some(Source::Volumes, has_changed).await?;
            self.volumes.retain(|key, _| still_there.contains(key));
            for stub in changed {
                let (this, mut claims) = (Ref::volume(&stub.key()), None);
                if !this.id.contains('/') {
                    wanted.insert(this);
                } else if stub.is_unclaimed() {
                    // It has no detail, but the list entry still shows that it has no claims.
                    claims = Some(Vec::new());
                } else {
                    self.gaps.insert(Scope::Object(this), Error::Unaddressable);
                }
                self.volumes
                    .insert(stub.key(), Entry::new(None, stub.to_fact(claims)));
            }
        }
        // Collecting a holder does not move the volume's index, and only its detail can prove an orphan.
        let in_doubt =
            |claim: &Claim| claim.orphaned == self.allocations.contains_key(&claim.allocation);
        let doubtful = self
            .volumes
            .iter()
            .filter(|(_, volume)| volume.fact.claims.iter().flatten().any(in_doubt));
        wanted.extend(doubtful.map(|(key, _)| Ref::volume(key)));

        // Thousands of details are held until all have come, so each is cut down as it arrives.
        let reduce = |read: wire::Volume| {
            let entry = Entry::new(Some(read.modify_index), read.to_fact(Some(read.claims())));
            let mut holders = read.allocations;
            holders.retain(|holder| self.is_news(holder));
            holders.shrink_to_fit();
            (entry, holders)
        };
        let replies = self
            .fetch(wanted.into_iter().collect(), detail_path, reduce)
            .await?;
        let mut holders = BTreeMap::new();
        for (volume, detail) in self.note_gaps(replies) {
            let key = volume.key();
            match detail {
                Detail::Read((entry, changed)) => {
                    for orphan in entry
                        .fact
                        .claims
                        .iter()
                        .flatten()
                        .filter(|claim| claim.orphaned)
                    {
                        self.allocations.remove(&orphan.allocation);
                    }
                    self.volumes.insert(key, entry);
                    holders.extend(changed.into_iter().map(|alloc| (alloc.id.clone(), alloc)));
                }
                Detail::Gone => drop(self.volumes.remove(&key)),
                Detail::Unreadable => self.volumes.get_mut(&key).into_iter().for_each(|entry| {
                    entry.index = None;
                    Arc::make_mut(&mut entry.fact).claims = None;
                }),
            }
        }
        self.absorb(holders.into_values().collect(), true).await
    }
}
