//! Brings the mirror's nodes up to date.

use std::collections::BTreeSet;

use domain::facts::Source;
use domain::{NodeId, Ref};

use super::fetch::{self, Detail};
use super::state::{Mirror, NodeEntry};
use crate::nomad::{Error, detail_path, wire};
use crate::watch::changes::Changes;

pub async fn refresh(mirror: &mut Mirror, changes: &Changes) -> Result<(), Error> {
    let mut to_read: BTreeSet<_> = changes
        .nodes
        .iter()
        .map(|id| Ref::node(id.clone(), ""))
        .collect();
    if changes.lists.contains(&Source::Nodes) {
        read_list(mirror, changes).await?;
        let without_detail = mirror.nodes.values().filter(|it| it.detail.is_none());
        to_read.extend(without_detail.map(|it| it.fact.to_ref()));
    }
    for (node, detail) in
        fetch::details::<wire::Node>(mirror, to_read.into_iter().collect(), detail_path).await?
    {
        let id = NodeId::from(&node);
        match detail {
            Detail::Read(read) => {
                mirror.nodes.insert(id, NodeEntry::from_detail(read));
            }
            Detail::Gone => {
                mirror.nodes.remove(&id);
            }
            Detail::Unreadable => {
                if let Some(entry) = mirror.nodes.get_mut(&id) {
                    entry.detail = None;
                }
            }
        }
    }
    Ok(())
}

/// Replaces the nodes with those of the list, and keeps each detail that is still current.
async fn read_list(mirror: &mut Mirror, changes: &Changes) -> Result<(), Error> {
    let listed: Vec<wire::Node> = fetch::list(mirror, Source::Nodes).await?;
    let index = mirror.indexes.get(&Source::Nodes).copied();
    // A node's event moves the index of the list and not that of the node. So when one may have
    // been missed, every detail is read again.
    if changes.node_events && mirror.node_events_read_at != index {
        mirror.node_events_read_at = index;
        mirror.nodes.clear();
    }
    let mut before = std::mem::take(&mut mirror.nodes);
    for stub in listed {
        let entry = match before.remove(&stub.id) {
            Some(known)
                if known
                    .detail
                    .as_ref()
                    .is_some_and(|it| it.modify_index == stub.modify_index) =>
            {
                known
            }
            _ => NodeEntry::from_list(&stub),
        };
        mirror.nodes.insert(stub.id, entry);
    }
    Ok(())
}
