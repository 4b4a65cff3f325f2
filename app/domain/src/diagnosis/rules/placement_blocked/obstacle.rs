use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::text::Sentence;

pub struct Obstacle<'a> {
    /// Completes "the job cannot start: ...".
    pub reason: Sentence,
    pub evidence: Vec<Evidence>,
    pub cause: Option<&'a Finding>,
    pub is_about_plugin: bool,
    pub remedies: Vec<Remedy>,
}

impl<'a> Obstacle<'a> {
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

    pub fn shown_by(mut self, evidence: impl IntoIterator<Item = Evidence>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    /// Where it has a cause, that one's remedies are the ones that work.
    pub fn or_try(mut self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        self.remedies
            .extend(remedies.into_iter().filter(|_| self.cause.is_none()));
        self
    }
}
