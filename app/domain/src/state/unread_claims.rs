use std::collections::BTreeSet;

use super::index::Index;
use crate::facts::{Allocation, ClientStatus};
use crate::names::{Key, NodeId};
use crate::table::HashMap;

/// What the allocations tell of claims that cannot be read.
#[derive(Clone, Debug, PartialEq)]
pub struct UnreadClaims {
    /// Those of the allocations that ask for the volume and may hold it.
    pub nodes: BTreeSet<NodeId>,
    /// There are just as many claims as running consumers, so none is dead or on another node.
    pub are_all_live: bool,
}

/// For each volume whose claims cannot be read.
pub(super) fn derive<'a>(index: &Index<'a>) -> HashMap<&'a Key, UnreadClaims> {
    let unread = index
        .facts
        .volumes
        .iter()
        .filter(|(_, volume)| volume.claims.is_none());
    let mut consumers: HashMap<_, Vec<&Allocation>> =
        unread.map(|(key, _)| (key, Vec::new())).collect();
    let any = !consumers.is_empty();
    for alloc in index.facts.allocations.values().filter(|_| any) {
        for key in alloc.volumes().map(|(key, _)| key).collect::<BTreeSet<_>>() {
            consumers
                .get_mut(&key)
                .into_iter()
                .for_each(|all| all.push(alloc));
        }
    }
    let is_live = |it: &Allocation| {
        it.is_wanted() && it.client == ClientStatus::Running && index.node_is_ready(&it.node)
    };
    let judged = consumers.into_iter().map(|(key, mut all)| {
        let live = all.iter().filter(|alloc| is_live(alloc)).count();
        let are_all_live = index.facts.volumes[key].claim_count == Some(live);
        all.retain(|alloc| !(are_all_live && alloc.has_ended()));
        (
            key,
            UnreadClaims {
                nodes: all.iter().map(|alloc| alloc.node.clone()).collect(),
                are_all_live,
            },
        )
    });
    judged.collect()
}
