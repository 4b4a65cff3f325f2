//! The mounts on a node of volumes that Nomad does not list.

use std::sync::Arc;

use super::index::Index;
use crate::facts::Mount;
use crate::names::{Key, Name, NodeId, Ref};
use crate::table::{HashMap, HashSet};

#[derive(Clone, Debug, PartialEq)]
pub struct StrayMount {
    /// Where nothing tells its namespace, that is blank, so that only who may read everything learns of it.
    pub volume: Ref,
    pub mount: Arc<Mount>,
    /// An allocation that has not ended has it. That has a finding of its own.
    pub is_in_use: bool,
}

pub(super) fn derive(index: &Index, node: &NodeId) -> Vec<StrayMount> {
    if index.hosts.fresh(node).is_none() {
        return Vec::new();
    }
    let mounts = index.hosts.strays_on(node);
    let holder = |mount: &Mount| index.allocation(mount.of.allocation.as_ref()?);
    let has_live_holder = |mount: &Mount| holder(mount).is_some_and(|alloc| !alloc.has_ended());
    // Only a staging mount's path has the namespace.
    let staged: HashMap<(&Name, Name), Key> = mounts
        .iter()
        .filter_map(|it| it.of.key().map(|key| ((&it.device, key.id.clone()), key)))
        .collect();
    let volume_of = |mount: &Mount| {
        let by_holder = holder(mount).map(|alloc| Key::new(&alloc.job.namespace, &mount.of.volume));
        let by_staging = || {
            staged
                .get(&(&mount.device, mount.of.volume.clone()))
                .cloned()
        };
        by_holder
            .or_else(|| mount.of.key())
            .or_else(by_staging)
            .unwrap_or_else(|| Key::new("", &mount.of.volume))
    };
    let in_use: HashSet<Name> = mounts
        .iter()
        .filter(|it| has_live_holder(it))
        .map(|it| it.of.volume.clone())
        .collect();
    let stray = |mount: &&Arc<Mount>| {
        let volume = volume_of(mount);
        let is_staged_for_one = mount.of.allocation.is_none() && in_use.contains(&volume.id);
        let is_in_use = has_live_holder(mount) || is_staged_for_one;
        StrayMount {
            volume: Ref::volume(&volume),
            mount: Arc::clone(mount),
            is_in_use,
        }
    };
    mounts.iter().map(stray).collect()
}
