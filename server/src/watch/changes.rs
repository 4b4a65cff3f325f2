//! What is known to be out of date.

use std::collections::{BTreeMap, BTreeSet};

use domain::facts::Source;
use domain::{AllocationId, Key, NodeId};
use strum::IntoEnumIterator;

use crate::nomad::wire::Event;

/// Past this many objects of a kind, reading their list is cheaper than reading each.
const MOST_SINGLE_READS: usize = 100;
const MOST_SINGLE_JOBS: usize = 20;

#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    /// Whether all that is not named here is known to be current.
    pub are_all: bool,
    pub lists: BTreeSet<Source>,
    /// The event stream may have missed a node's event, which moves no index of that node.
    pub node_events: bool,
    pub nodes: BTreeSet<NodeId>,
    /// Each with whether it was submitted anew, which can bring CSI into a job that had none.
    pub jobs: BTreeMap<Key, bool>,
    /// Each with its job.
    pub allocations: BTreeMap<AllocationId, Key>,
    /// The index of the latest event, and the list that has that index once its change can be read.
    pub announced: Option<(u64, Source)>,
}

impl Changes {
    pub fn everything() -> Self {
        Self {
            are_all: true,
            lists: Source::iter().collect(),
            ..Self::default()
        }
    }

    /// For when the event stream cannot vouch for the time since the last read.
    pub fn unwatched() -> Self {
        Self {
            node_events: true,
            ..Self::everything()
        }
    }

    pub fn note(&mut self, index: u64, event: Event) {
        let job = Key::new(
            &event.namespace,
            event.filter_keys.first().unwrap_or(&event.key),
        );
        let source = match (&*event.topic, &*event.kind) {
            // Every allocation update touches its node, in a field of no interest.
            ("Node", "AllocationUpdated") => return,
            ("Node", _) => Source::Nodes,
            ("Job", _) => Source::Jobs,
            ("Evaluation", _) => Source::Evaluations,
            ("Allocation", _) => Source::Allocations,
            _ => return,
        };
        self.announced = self.announced.max(Some((index, source)));
        match source {
            // No event reports the allocations that a purge deletes.
            _ if event.kind.contains("Deregist") => self.lists.extend(Source::iter()),
            Source::Nodes => drop(self.nodes.insert(event.key.as_str().into())),
            Source::Jobs => {
                *self
                    .jobs
                    .entry(Key::new(event.namespace, event.key))
                    .or_default() |= event.kind == "JobRegistered"
            }
            Source::Evaluations => _ = self.jobs.entry(job).or_default(),
            _ => drop(self.allocations.insert(event.key.as_str().into(), job)),
        }
        self.lists
            .extend((self.nodes.len() > MOST_SINGLE_READS).then_some(Source::Nodes));
        self.lists
            .extend((self.allocations.len() > MOST_SINGLE_READS).then_some(Source::Allocations));
        if self.jobs.len() > MOST_SINGLE_JOBS {
            self.lists.extend([Source::Jobs, Source::Evaluations]);
        }
    }
}
