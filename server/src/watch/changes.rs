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
}

impl Changes {
    pub fn everything() -> Self {
        Self { are_all: true, lists: Source::iter().collect(), ..Self::default() }
    }

    /// For when the event stream cannot vouch for the time since the last read.
    pub fn unwatched() -> Self {
        Self { node_events: true, ..Self::everything() }
    }

    pub fn note(&mut self, event: Event) {
        let job = Key::new(&event.namespace, event.filter_keys.first().unwrap_or(&event.key));
        match (&*event.topic, &*event.kind) {
            // No event reports the allocations that a purge deletes.
            (_, kind) if kind.contains("Deregist") => self.lists.extend(Source::iter()),
            // Every allocation update touches its node, in a field of no interest.
            ("Node", "AllocationUpdated") => {}
            ("Node", _) => drop(self.nodes.insert(event.key.as_str().into())),
            ("Job", kind) => {
                *self.jobs.entry(Key::new(event.namespace, event.key)).or_default() |= kind == "JobRegistered"
            }
            ("Evaluation", _) => _ = self.jobs.entry(job).or_default(),
            ("Allocation", _) => drop(self.allocations.insert(event.key.as_str().into(), job)),
            _ => {}
        }
        self.lists.extend((self.nodes.len() > MOST_SINGLE_READS).then_some(Source::Nodes));
        self.lists.extend((self.allocations.len() > MOST_SINGLE_READS).then_some(Source::Allocations));
        if self.jobs.len() > MOST_SINGLE_JOBS {
            self.lists.extend([Source::Jobs, Source::Evaluations]);
        }
    }
}
