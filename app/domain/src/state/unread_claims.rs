//! Works out from the allocations where a volume's claims may be, when the claims themselves cannot
//! be read.

use std::collections::BTreeSet;

use super::index::Index;
use crate::facts::{Allocation, ClientStatus};
use crate::names::{Key, NodeId};
use crate::table::HashMap;

/// What the allocations tell of claims that cannot be read.
#[derive(Clone, Debug, PartialEq)]
pub struct UnreadClaims {
    /// The nodes of the allocations that ask for the volume and may hold it.
    pub nodes: BTreeSet<NodeId>,
    /// There are just as many claims as running consumers, so none is dead or on another node.
    pub are_all_live: bool,
}

/// An entry for each volume whose claims cannot be read.
pub(super) fn derive<'a>(index: &Index<'a>) -> HashMap<&'a Key, UnreadClaims> {
    let mut consumers = HashMap::<&Key, Vec<&Allocation>>::default();
    for (key, volume) in &index.facts.volumes {
        if volume.claims.is_none() {
            consumers.insert(key, Vec::new());
        }
    }
    if consumers.is_empty() {
        return HashMap::default();
    }
    for alloc in index.facts.allocations.values() {
        let asked: BTreeSet<_> = alloc.volumes().map(|(key, _)| key).collect();
        for key in asked {
            if let Some(all) = consumers.get_mut(&key) {
                all.push(alloc);
            }
        }
    }
    consumers
        .into_iter()
        .map(|(key, all)| (key, infer(index, key, &all)))
        .collect()
}

fn infer(index: &Index, volume: &Key, consumers: &[&Allocation]) -> UnreadClaims {
    let live = consumers.iter().filter(|it| {
        it.is_wanted() && it.client == ClientStatus::Running && index.node_is_ready(&it.node)
    });
    let are_all_live = index.facts.volumes[volume].claim_count == Some(live.count());
    let may_hold = consumers
        .iter()
        .filter(|it| !are_all_live || !it.has_ended());
    UnreadClaims {
        nodes: may_hold.map(|alloc| alloc.node.clone()).collect(),
        are_all_live,
    }
}
