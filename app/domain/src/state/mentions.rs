use super::claim::ClaimReport;
use crate::facts::{Allocation, Group, Job, Plugin, Serves};

/// Everything in the facts that mentions one plugin.
#[derive(Default)]
pub(super) struct Mentions<'a> {
    pub listed: Option<&'a Plugin>,
    pub declarations: Vec<(&'a Job, &'a Group, Serves)>,
    pub allocations: Vec<(&'a Allocation, Serves)>,
    pub volumes: usize,
    pub claims: Vec<&'a ClaimReport>,
}

impl Mentions<'_> {
    /// The declarations of the jobs that are meant to run.
    pub fn active(&self) -> impl Iterator<Item = &(&Job, &Group, Serves)> {
        self.declarations
            .iter()
            .filter(|(job, ..)| job.wants_to_run())
    }
}
