use crate::code::Code;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Finding;
use crate::names::Ref;
use crate::state::{ClaimReport, ClaimState, PluginReport, VolumeReport};

impl Context<'_> {
    /// The finding that says why a node has no healthy instance of a plugin.
    pub fn why_unserved(&self, plugin: &PluginReport, node: &Ref) -> Option<&Finding> {
        if plugin.nodes.serves(node) || !self.index.node_is_ready(node) {
            return None;
        }
        self.earlier(&[Code::DrainUnsafe], node).or(self.earlier(
            &[Code::NodePluginDown, Code::PluginNeverHealthy],
            &plugin.this,
        ))
    }

    /// The finding on the first of these nodes, if every one of them is out.
    pub fn why_out<'b>(&self, nodes: impl IntoIterator<Item = &'b Ref>) -> Option<&Finding> {
        let all: Option<Vec<_>> = nodes
            .into_iter()
            .map(|node| self.earlier(&[Code::NodeDown], node))
            .collect();
        all?.into_iter().min_by_key(|it| (it.since, &it.id))
    }

    /// The finding that says why a plugin is down.
    pub fn why_down(&self, plugin: &PluginReport) -> Option<&Finding> {
        let controller = self
            .earlier(&[Code::ControllerDown], &plugin.this)
            .filter(|_| plugin.controllers.is_down());
        controller.or(self
            .earlier(&[Code::NodePluginDown], &plugin.this)
            .filter(|_| plugin.nodes.is_down()))
    }

    /// The finding that says why a claim is still there.
    pub fn why_held(&self, volume: &VolumeReport, claim: &ClaimReport) -> Option<&Finding> {
        match claim.state {
            ClaimState::Orphaned => self.earlier(&[Code::ClaimOrphaned], &volume.this),
            ClaimState::Stale => self.earlier(&[Code::ClaimStale], &volume.this),
            ClaimState::Unreachable => self.earlier(&[Code::ClaimUnreachable], &volume.this),
            ClaimState::Stuck => self.earlier(&[Code::AllocStuckStopping], &claim.allocation),
            ClaimState::Releasing | ClaimState::Live => None,
        }
    }
}
