use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use domain::facts::Source;
use domain::{Ref, redact};

use super::held::{Mirror, NodeEntry};
use super::reading::Detail;
use crate::nomad::{Error, detail_path, wire};
use crate::watch::changes::Changes;

impl NodeEntry {
    fn new(node: wire::Node, is_detail: bool) -> Self {
        Self {
            fact: node.to_fact().into(),
            detail: is_detail.then_some(node),
            masked: Mutex::default(),
        }
    }

    /// `None` while its attributes are not known.
    pub fn values_of(&self, variables: &BTreeSet<&String>) -> Option<BTreeMap<String, String>> {
        let detail = self.detail.as_ref()?;
        let values = || {
            variables
                .iter()
                .filter_map(|name| Some((*name, detail.variable(name)?)))
        };
        let mut masked = self.masked.lock().unwrap();
        if !masked.keys().eq(values().map(|(name, _)| name)) {
            *masked = redact::map(
                &values()
                    .map(|(name, value)| (name.clone(), value.into()))
                    .collect(),
            );
        }
        Some(masked.clone())
    }
}

impl Mirror {
    pub(super) async fn refresh_nodes(&mut self, changes: &Changes) -> Result<(), Error> {
        let mut wanted: BTreeSet<_> = changes
            .nodes
            .iter()
            .map(|id| Ref::node(id.clone(), ""))
            .collect();
        if changes.lists.contains(&Source::Nodes) {
            let listed: Vec<wire::Node> = self.list(Source::Nodes).await?;
            let index = self.indexes.get(&Source::Nodes).copied();
            // An event moves the list's index and not its node's, so there is no telling whose it was.
            if changes.node_events && self.node_events_read_at != index {
                self.node_events_read_at = index;
                self.nodes.clear();
            }
            let mut before = std::mem::take(&mut self.nodes);
            for stub in listed {
                let is_current = |entry: &NodeEntry| {
                    entry
                        .detail
                        .as_ref()
                        .is_some_and(|it| it.modify_index == stub.modify_index)
                };
                let entry = before
                    .remove(&stub.id)
                    .filter(is_current)
                    .unwrap_or_else(|| NodeEntry::new(stub, false));
                wanted.extend(entry.detail.is_none().then(|| entry.fact.to_ref()));
                self.nodes.insert(entry.fact.id.clone(), entry);
            }
        }
        for (node, detail) in self
            .details::<wire::Node>(wanted.into_iter().collect(), detail_path)
            .await?
        {
            match detail {
                Detail::Read(read) => drop(
                    self.nodes
                        .insert((&node).into(), NodeEntry::new(read, true)),
                ),
                Detail::Gone => drop(self.nodes.remove(&(&node).into())),
                Detail::Unreadable => self
                    .nodes
                    .get_mut(&(&node).into())
                    .into_iter()
                    .for_each(|entry| entry.detail = None),
            }
        }
        Ok(())
    }
}
