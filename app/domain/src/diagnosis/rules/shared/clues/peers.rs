//! The volumes and nodes that a failed mount is held against. They are picked once, however many mounts fail.

use crate::diagnosis::context::{Context, Peers};
use crate::facts::ClientStatus;
use crate::names::Ref;
use crate::state::VolumeReport;
use crate::table::HashMap;

/// Enough to tell what is usual, even without the one that failed.
const MOST_PEERS: usize = 21;

impl<'a> Context<'a> {
    pub(super) fn peers_in(&self, plugin: &Ref) -> Option<&Peers<'a>> {
        self.peers.get_or_init(|| self.pick_peers()).get(plugin)
    }

    fn pick_peers(&self) -> HashMap<&'a Ref, Peers<'a>> {
        let (state, mut by_plugin) = (self.state, HashMap::<_, Peers>::default());
        let (used, idle): (Vec<_>, Vec<_>) = state
            .volumes
            .iter()
            .filter(|it| it.claims_known)
            .partition(|it| is_in_use(it));
        for volume in used.into_iter().chain(idle) {
            let volumes = &mut by_plugin.entry(&volume.plugin).or_default().volumes;
            volumes.extend((volumes.len() < MOST_PEERS).then_some(volume));
        }
        for (plugin, peers) in &mut by_plugin {
            let detail = self
                .index
                .facts
                .plugins
                .get(&(*plugin).into())
                .and_then(|it| it.detail.as_ref());
            for (id, fingerprint) in detail.into_iter().flat_map(|it| &it.nodes) {
                let Some(node) = state.nodes.get(&Ref::node(id, "")).map(|it| &it.this) else {
                    continue;
                };
                peers
                    .called
                    .entry(&fingerprint.driver.node_id)
                    .or_default()
                    .push(node);
                if peers.working.len() < MOST_PEERS && self.mounts_work(plugin, node) {
                    peers.working.push((node, fingerprint));
                }
            }
        }
        by_plugin
    }

    pub(super) fn mounts_work(&self, plugin: &Ref, node: &Ref) -> bool {
        let mut claims = self
            .state
            .nodes
            .get(node)
            .into_iter()
            .flat_map(|it| self.state.claims_on(it));
        claims.any(|(volume, claim)| {
            volume.plugin == *plugin && claim.holder_status == ClientStatus::Running
        })
    }
}

pub(super) fn is_in_use(volume: &VolumeReport) -> bool {
    volume
        .claims
        .iter()
        .any(|claim| claim.holder_status == ClientStatus::Running && claim.state.is_normal())
}
