//! Picks the volumes and nodes that a failed mount is compared with. They are picked once, however many mounts fail.

use crate::diagnosis::context::{Context, Peers};
use crate::facts::ClientStatus;
use crate::names::Ref;
use crate::state::VolumeReport;
use crate::table::HashMap;

/// This many are enough to tell what is usual, even if one of them is the one that failed.
const MOST_PEERS: usize = 21;

pub(super) fn peers_of<'a, 'b>(context: &'b Context<'a>, plugin: &Ref) -> Option<&'b Peers<'a>> {
    context
        .peers
        .get_or_init(|| pick_peers(context))
        .get(plugin)
}

fn pick_peers<'a>(context: &Context<'a>) -> HashMap<&'a Ref, Peers<'a>> {
    let state = context.state;
    let mut by_plugin = HashMap::<&Ref, Peers>::default();
    let readable = state.volumes.iter().filter(|it| it.claims_known);
    let (used, idle): (Vec<_>, Vec<_>) = readable.partition(|it| is_in_use(it));
    for volume in used.into_iter().chain(idle) {
        let peers = by_plugin.entry(&volume.plugin).or_default();
        if peers.volumes.len() < MOST_PEERS {
            peers.volumes.push(volume);
        }
    }
    for (plugin, peers) in &mut by_plugin {
        let Some(detail) = context.plugin_detail(plugin) else {
            continue;
        };
        for (id, fingerprint) in &detail.nodes {
            let Some(node) = state.nodes.get(&Ref::node(id, "")) else {
                continue;
            };
            let driver_id = &fingerprint.driver.node_id;
            peers
                .nodes_by_driver_id
                .entry(driver_id)
                .or_default()
                .push(&node.this);
            if peers.working_nodes.len() < MOST_PEERS && mounts_work(context, plugin, &node.this) {
                peers.working_nodes.push((&node.this, fingerprint));
            }
        }
    }
    by_plugin
}

/// Whether an allocation runs on the node with a volume of the plugin.
pub(super) fn mounts_work(context: &Context, plugin: &Ref, node: &Ref) -> bool {
    let Some(node) = context.state.nodes.get(node) else {
        return false;
    };
    context.state.claims_on(node).any(|(volume, claim)| {
        volume.plugin == *plugin && claim.holder_status == ClientStatus::Running
    })
}

pub(super) fn is_in_use(volume: &VolumeReport) -> bool {
    volume
        .claims
        .iter()
        .any(|claim| claim.holder_status == ClientStatus::Running && claim.state.is_normal())
}
