//! Why a job cannot start, and what to do about it.

use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::remedy::Remedy;
use crate::text::Sentence;

#[derive(Default)]
pub struct Diagnosis {
    /// The rest of a sentence that starts "Job db cannot start:".
    pub reason: Sentence,
    pub evidence: Vec<Evidence>,
    pub remedies: Vec<Remedy>,
}
