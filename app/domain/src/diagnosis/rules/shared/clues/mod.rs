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
use crate::text::Sentence;

/// One attempt to mount, and what has been found about it so far.
struct Inquiry<'a, 'b> {
    context: &'b Context<'a>,
    alloc: &'b AllocationReport,
    request: &'b VolumeRequest,
    volume: &'b VolumeReport,
    plugin: &'b PluginReport,
    at: Timestamp,
    found: &'b mut Clues,
}

#[derive(Default)]
pub struct Clues {
    pub evidence: Vec<Evidence>,
    pub cures: Vec<Remedy>,
    /// One of them is enough to make the mount fail.
    pub are_certain: bool,
}

impl Context<'_> {
    /// What is set up wrongly comes first, then what differs from the ones that work, then what just happened.
    pub fn clues(
        &self,
        alloc: &AllocationReport,
        volumes: &[&VolumeReport],
        at: Timestamp,
    ) -> Clues {
        let mut clues = Clues::default();
        for (volume, request) in self.wants_of(alloc) {
            let Some(plugin) = self
                .plugin_of(volume)
                .filter(|_| volumes.iter().any(|it| it.this == volume.this))
            else {
                continue;
            };
            let mut inquiry = Inquiry {
                context: self,
                alloc,
                request,
                volume,
                plugin,
                at,
                found: &mut clues,
            };
            inquiry.check_set_up();
            inquiry.compare();
            inquiry.look_back();
        }
        clues
    }
}

impl<'a> Inquiry<'a, '_> {
    /// Only who may read the sources is told.
    fn note(&mut self, text: Sentence, sources: &[&Ref]) {
        self.add(Evidence::new(text).drawn_from(sources.iter().copied()));
    }

    /// What is so of the node or the plugin is found once for each volume.
    fn add(&mut self, clue: Evidence) {
        if self.found.evidence.iter().all(|it| it.text != clue.text) {
            self.found.evidence.push(clue);
        }
    }

    /// `lacking` are the fields that its file should get.
    fn register_again(&mut self, lacking: &[String]) {
        let volume = &self.volume.this;
        if lacking
            .iter()
            .any(|field| field.starts_with("parameter ") || field == "a topology")
        {
            let text = "Nomad changes no parameter or topology of a volume that it has. So stop its jobs, and deregister {}.";
            self.found.cures.push(Remedy::nomad(
                say!(text, volume),
                "volume deregister",
                volume,
            ));
        }
        let text = "Register {} again from its file, with what it lacks. Include its secrets, or they are erased.";
        self.found.cures.push(Remedy::with_file(
            say!(text, volume),
            "volume register",
            volume,
        ));
    }

    fn fingerprints(&self, role: Role) -> Option<&'a BTreeMap<NodeId, Fingerprint>> {
        let plugin = self
            .context
            .index
            .facts
            .plugins
            .get(&(&self.plugin.this).into())?;
        Some(plugin.detail.as_ref()?.fingerprints(role))
    }

    /// Of the node that the mount was for.
    fn fingerprint(&self) -> Option<&'a Fingerprint> {
        self.fingerprints(Role::Node)?
            .get(&self.context.index.node(&self.alloc.node)?.id)
    }
}
