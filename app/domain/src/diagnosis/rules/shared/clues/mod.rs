//! All that the facts show about a volume, a node and a plugin when a mount fails or hangs there.

mod differences;
mod peers;
mod recent;
mod set_up;

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Remedy};
use crate::facts::{Fingerprint, Role, VolumeRequest};
use crate::names::{NodeId, Ref};
use crate::state::{AllocationReport, PluginReport, VolumeReport};
use crate::text::{Sentence, shell};

/// One attempt to mount, and what has been found about it so far.
struct Inquiry<'a, 'b> {
    context: &'b Context<'a>,
    alloc: &'b AllocationReport,
    request: &'b VolumeRequest,
    volume: &'b VolumeReport,
    plugin: &'b PluginReport,
    at: Timestamp,
    clues: Vec<Evidence>,
    cures: Vec<Remedy>,
}

impl Context<'_> {
    /// What is set up wrongly comes first, then what differs from the ones that work, then what just happened.
    pub fn clues(
        &self,
        alloc: &AllocationReport,
        volume: &VolumeReport,
        at: Timestamp,
    ) -> (Vec<Evidence>, Vec<Remedy>) {
        let request = self.wants_of(alloc).into_iter().find(|(it, _)| it.this == volume.this);
        let Some(((_, request), plugin)) = request.zip(self.plugin_of(volume)) else { return Default::default() };
        let mut inquiry =
            Inquiry { context: self, alloc, request, volume, plugin, at, clues: Vec::new(), cures: Vec::new() };
        inquiry.check_set_up();
        inquiry.compare();
        inquiry.look_back();
        (inquiry.clues, inquiry.cures)
    }
}

impl<'a> Inquiry<'a, '_> {
    /// Only who may read the sources is told.
    fn note(&mut self, text: Sentence, sources: &[&Ref]) {
        self.clues.push(Evidence::new(text).drawn_from(sources.iter().copied()));
    }

    fn register_again(&mut self, how: &str) {
        let text = say!(
            "Register {} again from its file, {}. Include its secrets, or they are erased.",
            &self.volume.this,
            how
        );
        let command =
            format!("nomad volume register -namespace {} VOLUME_FILE", shell::quote(&self.volume.spec().key.namespace));
        self.cures.push(Remedy { target: Some(self.volume.this.clone()), ..Remedy::command(text, command) });
    }

    fn fingerprints(&self, role: Role) -> Option<&'a BTreeMap<NodeId, Fingerprint>> {
        let plugin = self.context.index.facts.plugins.get(&(&self.plugin.this).into())?;
        Some(plugin.detail.as_ref()?.fingerprints(role))
    }

    /// Of the node that the mount was for.
    fn fingerprint(&self) -> Option<&'a Fingerprint> {
        self.fingerprints(Role::Node)?.get(&self.context.index.node(&self.alloc.node)?.id)
    }
}
