//! The attempt to mount that is examined, and the clues that are found.

use jiff::{SignedDuration, Timestamp};

use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::remedy::Remedy;
use crate::facts::{Fingerprint, VolumeRequest};
use crate::names::Ref;
use crate::state::{AllocationReport, PluginReport, VolumeReport};
use crate::text::Sentence;

/// One allocation's attempt to mount one volume.
pub(super) struct MountAttempt<'a, 'b> {
    pub context: &'b Context<'a>,
    pub alloc: &'b AllocationReport,
    pub request: &'b VolumeRequest,
    pub volume: &'b VolumeReport,
    pub plugin: &'b PluginReport,
    /// When the mount failed. For a mount that hangs, this is the present.
    pub at: Timestamp,
}

#[derive(Default)]
pub struct Clues {
    pub evidence: Vec<Evidence>,
    pub remedies: Vec<Remedy>,
    /// One of the clues is enough by itself to make the mount fail.
    pub are_certain: bool,
}

impl<'a> MountAttempt<'a, '_> {
    /// What the node plugin on the allocation's node last told Nomad.
    pub fn node_fingerprint(&self) -> Option<&'a Fingerprint> {
        let node = self.context.index.node(&self.alloc.node)?;
        self.context
            .plugin_detail(&self.plugin.this)?
            .nodes
            .get(&node.id)
    }

    /// Whether that time is within two minutes of the attempt, before or after.
    pub fn is_near(&self, at: Timestamp) -> bool {
        self.at.duration_since(at).abs() <= SignedDuration::from_mins(2)
    }
}

impl Clues {
    /// Adds a clue that is shown only to viewers who may read all of its sources.
    pub(super) fn note(&mut self, text: Sentence, sources: &[&Ref]) {
        self.add(Evidence::new(text).sourced_from(sources.iter().copied()));
    }

    /// Like [`Self::note`], for something that happened at a known time.
    pub(super) fn note_at(&mut self, at: Timestamp, text: Sentence, sources: &[&Ref]) {
        self.add(
            Evidence::new(text)
                .at(at)
                .sourced_from(sources.iter().copied()),
        );
    }

    /// Adds a clue unless it is there already. A clue about the node or the plugin is found once for each volume.
    pub(super) fn add(&mut self, clue: Evidence) {
        if self.evidence.iter().all(|it| it.text != clue.text) {
            self.evidence.push(clue);
        }
    }

    pub(super) fn advise(&mut self, text: Sentence) {
        self.remedies.push(Remedy::advice(text));
    }
}
