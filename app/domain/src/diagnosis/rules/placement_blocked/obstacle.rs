//! What keeps a job from being placed, with the evidence for it and the steps that remove it.

use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::text::Sentence;

pub struct Obstacle<'a> {
    /// Completes the sentence "The job cannot start: ...".
    pub reason: Sentence,
    pub evidence: Vec<Evidence>,
    pub cause: Option<&'a Finding>,
    /// The finding is also about the plugins of the volumes that the job waits for.
    pub is_about_plugin: bool,
    pub remedies: Vec<Remedy>,
}

impl<'a> Obstacle<'a> {
    /// An obstacle that starts with the remedies of its cause.
    pub fn new(reason: Sentence, cause: Option<&'a Finding>) -> Self {
        let remedies = cause
            .map(|cause| cause.remedies.to_vec())
            .unwrap_or_default();
        Self {
            reason,
            cause,
            is_about_plugin: false,
            evidence: Vec::new(),
            remedies,
        }
    }

    pub fn of_plugin(reason: Sentence, cause: Option<&'a Finding>) -> Self {
        Self {
            is_about_plugin: true,
            ..Self::new(reason, cause)
        }
    }

    pub fn evidence(mut self, evidence: impl IntoIterator<Item = Evidence>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    /// Adds remedies unless the obstacle has a cause, because then the cause's remedies are the ones that work.
    pub fn fallback_remedies(mut self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        if self.cause.is_none() {
            self.remedies.extend(remedies);
        }
        self
    }
}
