//! The lists and objects that have changed in Nomad, and that the mirror must read again.

use std::collections::{BTreeMap, BTreeSet};

use domain::facts::Source;
use domain::{AllocationId, Key, NodeId};
use strum::IntoEnumIterator;

use crate::nomad::wire::Event;

/// Past this many objects of a kind, reading their list is cheaper than reading each.
const MAX_SINGLE_READS: usize = 100;
const MAX_SINGLE_JOBS: usize = 20;

#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    /// Whether everything that is not named here is known to be current. Reading these changes then
    /// confirms the whole mirror.
    pub is_complete: bool,
    pub lists: BTreeSet<Source>,
    /// Whether the stream may have missed an event on a node, such as a failed unmount. Such an
    /// event does not move that node's own index.
    pub node_events: bool,
    pub nodes: BTreeSet<NodeId>,
    /// Each job with whether it was submitted anew, which can bring CSI into a job that had none.
    pub jobs: BTreeMap<Key, bool>,
    /// Each allocation with its job.
    pub allocations: BTreeMap<AllocationId, Key>,
    /// The index of the latest event, and the list that has that index once its change can be read.
    pub latest_event: Option<(u64, Source)>,
}

impl Changes {
    pub fn everything() -> Self {
        Self {
            is_complete: true,
            lists: Source::iter().collect(),
            ..Self::default()
        }
    }

    /// Everything, for when the event stream was not open for all of the time since the last read.
    pub fn after_missed_events() -> Self {
        Self {
            node_events: true,
            ..Self::everything()
        }
    }

    /// Adds what an event at that index says has changed.
    pub fn add_event(&mut self, index: u64, event: Event) {
        let source = match (&*event.topic, &*event.kind) {
            // Every allocation update touches its node, in a field of no interest.
            ("Node", "AllocationUpdated") => return,
            ("Node", _) => Source::Nodes,
            ("Job", _) => Source::Jobs,
            ("Evaluation", _) => Source::Evaluations,
            ("Allocation", _) => Source::Allocations,
            _ => return,
        };
        self.latest_event = self.latest_event.max(Some((index, source)));
        if event.kind.contains("Deregist") {
            // No event reports the allocations that a purge deletes.
            self.lists.extend(Source::iter());
        } else {
            self.add_object(source, event);
        }
        if self.nodes.len() > MAX_SINGLE_READS {
            self.lists.insert(Source::Nodes);
        }
        if self.allocations.len() > MAX_SINGLE_READS {
            self.lists.insert(Source::Allocations);
        }
        if self.jobs.len() > MAX_SINGLE_JOBS {
            self.lists.extend([Source::Jobs, Source::Evaluations]);
        }
    }

    fn add_object(&mut self, source: Source, event: Event) {
        let parent_job = Key::new(
            &event.namespace,
            event.filter_keys.first().unwrap_or(&event.key),
        );
        match source {
            Source::Nodes => {
                self.nodes.insert(event.key.as_str().into());
            }
            Source::Jobs => {
                let was_submitted = self
                    .jobs
                    .entry(Key::new(event.namespace, event.key))
                    .or_default();
                *was_submitted |= event.kind == "JobRegistered";
            }
            Source::Evaluations => {
                self.jobs.entry(parent_job).or_default();
            }
            Source::Allocations => {
                self.allocations
                    .insert(event.key.as_str().into(), parent_job);
            }
            // The stream is not subscribed to these.
            Source::Plugins | Source::Volumes | Source::HostVolumes | Source::StickyClaims => {}
        }
    }
}
