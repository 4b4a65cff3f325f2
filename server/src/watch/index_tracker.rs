//! Tracks the index of each of Nomad's lists. It chooses the lists to follow with blocking queries,
//! and turns signals into the changes that must be read.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use domain::facts::Source;

use super::changes::Changes;
use super::signals::{Signal, WatchedList};
use crate::nomad::{Error, wire};

/// The pause after a list's signal lets a burst of changes arrive, so that it is read once.
const SHORT_PAUSE: Duration = Duration::from_millis(100);
const LONG_PAUSE: Duration = Duration::from_secs(1);

pub struct IndexTracker {
    /// The last index of each list that the token may read.
    indexes: BTreeMap<Source, u64>,
    /// The list whose answers prove that the report is fresh. If possible it is one that is
    /// followed anyway.
    heartbeat: Option<Source>,
    /// The index of the latest event about an allocation.
    allocation_events: u64,
    /// The index of the latest event of any kind.
    pub last_event: Option<u64>,
}

/// What a batch of signals amounts to.
#[derive(Default)]
pub struct Update {
    pub changes: Changes,
    /// When the heartbeat confirmed that nothing else had changed.
    pub confirmed_at: Option<Instant>,
}

impl IndexTracker {
    pub fn new(indexes: BTreeMap<Source, u64>) -> Self {
        let followed = [Source::Volumes, Source::Plugins]
            .into_iter()
            .find(|it| indexes.contains_key(it));
        Self {
            heartbeat: followed.or(indexes.keys().next().copied()),
            indexes,
            allocation_events: 0,
            last_event: None,
        }
    }

    pub fn follows(&self, source: Source) -> bool {
        self.indexes.contains_key(&source)
    }

    /// The lists that the event stream does not cover, or all of them when there is no stream.
    pub fn lists_to_watch(&self, has_events: bool) -> Vec<WatchedList> {
        let mut lists = Vec::new();
        for (&source, &index) in &self.indexes {
            let is_heartbeat = self.heartbeat == Some(source);
            let pause = match source {
                Source::Volumes | Source::Plugins | Source::HostVolumes | Source::StickyClaims => {
                    SHORT_PAUSE
                }
                // Events miss some changes to allocations, such as a deletion.
                Source::Allocations => LONG_PAUSE,
                _ if !has_events || is_heartbeat => LONG_PAUSE,
                _ => continue,
            };
            lists.push(WatchedList {
                source,
                index,
                is_heartbeat,
                pause,
            });
        }
        lists
    }

    /// Returns `None` if the event stream has ended, because events may then have been missed.
    pub fn apply(
        &mut self,
        mut batch: Vec<Result<Signal, Error>>,
    ) -> Result<Option<Update>, Error> {
        let mut update = Update::default();
        // Events go first, because they can explain why an index has moved.
        batch.sort_by_key(|signal| !matches!(signal, Ok(Signal::Events(_))));
        for signal in batch {
            match signal? {
                Signal::StreamEnded => return Ok(None),
                Signal::Events(events) => self.apply_events(events, &mut update.changes),
                Signal::Index { source, index, at } => {
                    self.apply_index(source, index, &mut update.changes);
                    if self.heartbeat == Some(source) {
                        update.confirmed_at.get_or_insert(at);
                    }
                }
            }
        }
        Ok(Some(update))
    }

    fn apply_events(&mut self, events: wire::Events, changes: &mut Changes) {
        for event in events.events {
            self.last_event = Some(events.index);
            if event.topic == "Allocation" {
                self.allocation_events = events.index;
            }
            changes.add_event(events.index, event);
        }
    }

    fn apply_index(&mut self, source: Source, index: u64, changes: &mut Changes) {
        // An index can also move backwards, after a restore.
        let has_moved = self.indexes.insert(source, index) != Some(index);
        let is_explained = source == Source::Allocations && index <= self.allocation_events;
        if !has_moved || is_explained {
            return;
        }
        changes.lists.insert(source);
        if source == Source::Allocations {
            // A stream can stay open and report nothing. It has missed an allocation, so it may
            // have missed its other topics too.
            changes
                .lists
                .extend([Source::Nodes, Source::Jobs, Source::Evaluations]);
        }
    }
}

#[cfg(test)]
mod tests {
    use Source::*;
    use serde_json::json;
    use strum::IntoEnumIterator;

    use super::*;

    fn tracker(readable: impl IntoIterator<Item = Source>) -> IndexTracker {
        IndexTracker::new(readable.into_iter().map(|source| (source, 10)).collect())
    }

    fn index(source: Source, index: u64) -> Signal {
        Signal::Index {
            source,
            index,
            at: Instant::now(),
        }
    }

    /// That many events at index 11, each about another object.
    fn events(topic: &str, kind: &str, count: usize) -> Signal {
        let events: Vec<_> = (0..count)
            .map(|id| json!({"Topic": topic, "Type": kind, "Key": id.to_string()}))
            .collect();
        Signal::Events(serde_json::from_value(json!({"Index": 11, "Events": events})).unwrap())
    }

    #[test]
    fn a_list_is_read_again_unless_events_say_all_that_changed_in_it() {
        let unexplained = vec![Nodes, Jobs, Allocations, Evaluations];
        let placed = |count| events("Allocation", "PlanResult", count);
        for (case, signals, lists, single_reads, confirms) in [
            ("the heartbeat", vec![index(Volumes, 10)], vec![], 0, true),
            ("a claim", vec![index(Volumes, 11)], vec![Volumes], 0, true),
            (
                "a restore",
                vec![index(Plugins, 9)],
                vec![Plugins],
                0,
                false,
            ),
            (
                "an event after its index",
                vec![index(Allocations, 11), placed(1)],
                vec![],
                1,
                false,
            ),
            (
                "an index beyond the events",
                vec![placed(1), index(Allocations, 12)],
                unexplained.clone(),
                1,
                false,
            ),
            (
                "a silent stream",
                vec![index(Allocations, 11)],
                unexplained,
                0,
                false,
            ),
            ("a hundred", vec![placed(100)], vec![], 100, false),
            ("more", vec![placed(101)], vec![Allocations], 101, false),
            (
                "many jobs",
                vec![events("Job", "JobRegistered", 21)],
                vec![Jobs, Evaluations],
                21,
                false,
            ),
            (
                "a purge",
                vec![events("Job", "JobDeregistered", 1)],
                Source::iter().collect(),
                0,
                false,
            ),
            (
                "a drain",
                vec![events("Node", "NodeDrain", 1)],
                vec![],
                1,
                false,
            ),
            (
                "a node's allocation",
                vec![events("Node", "AllocationUpdated", 1)],
                vec![],
                0,
                false,
            ),
        ] {
            let Update {
                changes,
                confirmed_at,
            } = tracker(Source::iter())
                .apply(signals.into_iter().map(Ok).collect())
                .unwrap()
                .unwrap();
            let singles = changes.nodes.len() + changes.jobs.len() + changes.allocations.len();
            assert_eq!(
                (
                    Vec::from_iter(changes.lists),
                    singles,
                    confirmed_at.is_some()
                ),
                (lists, single_reads, confirms),
                "{case}"
            );
        }
    }

    #[test]
    fn an_event_names_the_list_whose_index_proves_its_commit() {
        for (topic, kind, list) in [
            ("Allocation", "AllocationUpdated", Some(Allocations)),
            ("Evaluation", "EvaluationUpdated", Some(Evaluations)),
            ("Job", "JobDeregistered", Some(Jobs)),
            ("Node", "NodeStreamEvent", Some(Nodes)),
            ("Node", "AllocationUpdated", None),
        ] {
            let Update { changes, .. } = tracker(Source::iter())
                .apply(vec![Ok(events(topic, kind, 1))])
                .unwrap()
                .unwrap();
            assert_eq!(
                changes.latest_event,
                list.map(|it| (11, it)),
                "{topic} {kind}"
            );
        }
    }

    #[test]
    fn an_ended_stream_or_an_error_confirms_nothing() {
        assert!(
            tracker([Volumes])
                .apply(vec![Ok(index(Volumes, 10)), Ok(Signal::StreamEnded)])
                .unwrap()
                .is_none()
        );
        assert!(
            tracker([Volumes])
                .apply(vec![Ok(index(Volumes, 10)), Err(Error::Timeout)])
                .is_err()
        );
    }

    #[test]
    fn some_list_is_always_the_heartbeat_and_without_events_every_list_is_watched() {
        let watched = |tracker: IndexTracker, has_events| {
            tracker
                .lists_to_watch(has_events)
                .iter()
                .map(|it| (it.source, it.is_heartbeat))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            watched(tracker(Source::iter().filter(|it| !it.is_optional())), true),
            [(Allocations, false), (Plugins, false), (Volumes, true)]
        );
        assert_eq!(watched(tracker([Nodes, Jobs]), true), [(Nodes, true)]);
        assert_eq!(
            watched(tracker([Nodes, Jobs]), false),
            [(Nodes, true), (Jobs, false)]
        );
    }
}
