//! The mounts on a node of volumes that Nomad does not list.

use std::sync::Arc;

use super::index::Index;
use crate::facts::{Allocation, Mount};
use crate::names::{Key, Name, NodeId, Ref};
use crate::table::{HashMap, HashSet};

#[derive(Clone, Debug, PartialEq)]
pub struct StrayMount {
    /// Where nothing tells the volume's namespace, it is blank, so that only those who may read
    /// every namespace learn of the mount.
    pub volume: Ref,
    pub mount: Arc<Mount>,
    /// An allocation that has not ended uses the mount. That case has a finding of its own.
    pub is_in_use: bool,
}

pub(super) fn derive(index: &Index, node: &NodeId) -> Vec<StrayMount> {
    if index.hosts.fresh(node).is_none() {
        return Vec::new();
    }
    let mounts = index.hosts.strays_on(node);
    let mut staged = StagedVolumes::default();
    let mut ids_in_use = HashSet::default();
    for mount in mounts {
        if let Some(key) = mount.of.key() {
            staged.insert((&mount.device, key.id.clone()), key);
        }
        if has_live_holder(index, mount) {
            ids_in_use.insert(&mount.of.volume);
        }
    }
    let mut strays = Vec::with_capacity(mounts.len());
    for &mount in mounts {
        let volume = volume_of(index, mount, &staged);
        let is_in_use = match mount.of.allocation {
            Some(_) => has_live_holder(index, mount),
            None => ids_in_use.contains(&volume.id),
        };
        strays.push(StrayMount {
            volume: Ref::volume(&volume),
            mount: mount.clone(),
            is_in_use,
        });
    }
    strays
}

/// The volumes of a node's staging mounts, by device and volume ID. Only a staging mount's path has
/// the namespace.
type StagedVolumes<'a> = HashMap<(&'a Name, Name), Key>;

fn holder<'a>(index: &Index<'a>, mount: &Mount) -> Option<&'a Allocation> {
    index.allocation(mount.of.allocation.as_ref()?)
}

fn has_live_holder(index: &Index, mount: &Mount) -> bool {
    holder(index, mount).is_some_and(|alloc| !alloc.has_ended())
}

fn volume_of(index: &Index, mount: &Mount, staged: &StagedVolumes) -> Key {
    let id = &mount.of.volume;
    if let Some(alloc) = holder(index, mount) {
        Key::new(&alloc.job.namespace, id)
    } else if let Some(key) = mount.of.key() {
        key
    } else if let Some(key) = staged.get(&(&mount.device, id.clone())) {
        key.clone()
    } else {
        Key::new("", id)
    }
}
