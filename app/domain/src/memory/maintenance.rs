//! What is remembered of planned work: a mute that is made before its findings exist.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::names::Ref;

/// No mute of any kind lasts longer.
pub const LONGEST_MUTE: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Maintenance {
    /// The ID of the audit log's entry that began it.
    pub id: String,
    /// A node, a plugin, or a volume of either kind.
    pub subject: Ref,
    pub start: Timestamp,
    pub until: Timestamp,
    pub reason: String,
    pub by: String,
    /// For a drain, all that it covers. Otherwise it covers any outage of its subject.
    pub foretold: Option<Foretold>,
}

/// The outages that a drain's plan has announced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Foretold {
    /// The jobs that lose allocations, each with the number that should go on running elsewhere.
    pub(crate) jobs: Vec<(Ref, usize)>,
    /// The plugins that lose their last controller until the node is back.
    pub(crate) stopped_controllers: Vec<Ref>,
    /// The plugins that lose their last node instance until the node is back.
    pub(crate) stopped_node_plugins: Vec<Ref>,
    /// The plugins whose only controller moves, and has not arrived yet.
    pub(crate) moving_controllers: Vec<Ref>,
    /// How long the plan waits for all those moves.
    pub(crate) time_to_move: SignedDuration,
    /// The node has been seen ineligible. Before that, an eligible node does not mean that the drain
    /// is over.
    pub(crate) has_begun: bool,
}

impl Foretold {
    /// Notes that one more of the job's `running` allocations stops, and is not replaced.
    pub(crate) fn strand(&mut self, job: &Ref, running: usize) {
        match self.jobs.iter_mut().find(|(named, _)| named == job) {
            Some((_, left)) => *left = left.saturating_sub(1),
            None => self.jobs.push((job.clone(), running.saturating_sub(1))),
        }
    }

    /// The jobs and plugins that it is about.
    pub(crate) fn names(&self) -> Vec<&Ref> {
        let jobs = self.jobs.iter().map(|(job, _)| job);
        Ref::by_name(
            jobs.chain(&self.stopped_controllers)
                .chain(&self.stopped_node_plugins)
                .chain(&self.moving_controllers),
        )
    }
}
