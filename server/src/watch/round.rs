//! What to watch in one round, and what its signals say has to be read.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use domain::facts::Source;

use super::changes::Changes;
use super::signals::Signal;
use crate::nomad::Error;

/// Lets a burst of changes arrive, so that it is read once.
const SHORT_REST: Duration = Duration::from_millis(100);
const LONG_REST: Duration = Duration::from_secs(1);

pub struct Round {
    /// The last index of each list that the token may read.
    indexes: BTreeMap<Source, u64>,
    /// The list whose answers keep the view fresh: one that is watched anyway, or else a quiet one.
    pulse: Option<Source>,
    /// The index up to which events have told of allocations.
    allocation_events: u64,
}

impl Round {
    pub fn new(indexes: BTreeMap<Source, u64>) -> Self {
        let watched = [Source::Volumes, Source::Plugins]
            .into_iter()
            .find(|it| indexes.contains_key(it));
        Self {
            pulse: watched.or(indexes.keys().next().copied()),
            indexes,
            allocation_events: 0,
        }
    }

    /// Each with its index, whether it is the pulse, and the rest between two of its signals.
    pub fn lists_to_watch(
        &self,
        has_events: bool,
    ) -> impl Iterator<Item = (Source, u64, bool, Duration)> {
        self.indexes.iter().filter_map(move |(source, index)| {
            let is_pulse = self.pulse == Some(*source);
            let rest = match source {
                Source::Volumes | Source::Plugins => SHORT_REST,
                // With events, this matters for what they miss, such as a deleted allocation.
                Source::Allocations => LONG_REST,
                _ if !has_events || is_pulse => LONG_REST,
                _ => return None,
            };
            Some((*source, *index, is_pulse, rest))
        })
    }

    /// What has changed, and when the pulse confirmed all else. `None` once the event stream was cut.
    pub fn take_in(
        &mut self,
        mut batch: Vec<Result<Signal, Error>>,
    ) -> Result<Option<(Changes, Option<Instant>)>, Error> {
        let (mut changes, mut confirmed) = (Changes::default(), None);
        // Events first, because they explain the indexes.
        batch.sort_by_key(|signal| !matches!(signal, Ok(Signal::Events(_))));
        for signal in batch {
            match signal? {
                Signal::Cut => return Ok(None),
                Signal::Events(events) => {
                    if events
                        .events
                        .iter()
                        .any(|event| event.topic == "Allocation")
                    {
                        self.allocation_events = events.index;
                    }
                    events
                        .events
                        .into_iter()
                        .for_each(|event| changes.note(events.index, event));
                }
                Signal::Index { source, index, at } => {
                    // An index can also go backwards, after a restore.
                    let moved = self.indexes.insert(source, index) != Some(index);
                    let explained =
                        source == Source::Allocations && index <= self.allocation_events;
                    changes
                        .lists
                        .extend((moved && !explained).then_some(source));
                    if moved && !explained && source == Source::Allocations {
                        // A stream can stay open and report nothing, so its other topics are in doubt too.
                        changes
                            .lists
                            .extend([Source::Nodes, Source::Jobs, Source::Evaluations]);
                    }
                    confirmed = confirmed.or((self.pulse == Some(source)).then_some(at));
                }
            }
        }
        Ok(Some((changes, confirmed)))
    }
}

#[cfg(test)]
mod tests {
    use Source::*;
    use serde_json::json;
    use strum::IntoEnumIterator;

    use super::*;

    fn round(readable: impl IntoIterator<Item = Source>) -> Round {
        Round::new(readable.into_iter().map(|source| (source, 10)).collect())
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
            ("the pulse", vec![index(Volumes, 10)], vec![], 0, true),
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
            let (changes, confirmed) = round(Source::iter())
                .take_in(signals.into_iter().map(Ok).collect())
                .unwrap()
                .unwrap();
            let singles = changes.nodes.len() + changes.jobs.len() + changes.allocations.len();
            assert_eq!(
                (Vec::from_iter(changes.lists), singles, confirmed.is_some()),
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
            let (changes, _) = round(Source::iter())
                .take_in(vec![Ok(events(topic, kind, 1))])
                .unwrap()
                .unwrap();
            assert_eq!(changes.announced, list.map(|it| (11, it)), "{topic} {kind}");
        }
    }

    #[test]
    fn a_cut_or_an_error_confirms_nothing() {
        assert!(
            round([Volumes])
                .take_in(vec![Ok(index(Volumes, 10)), Ok(Signal::Cut)])
                .unwrap()
                .is_none()
        );
        assert!(
            round([Volumes])
                .take_in(vec![Ok(index(Volumes, 10)), Err(Error::Timeout)])
                .is_err()
        );
    }

    #[test]
    fn something_is_always_the_pulse_and_without_events_every_list_is_watched() {
        let watched = |round: Round, has_events| {
            round
                .lists_to_watch(has_events)
                .map(|(it, _, is_pulse, _)| (it, is_pulse))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            watched(round(Source::iter()), true),
            [(Allocations, false), (Plugins, false), (Volumes, true)]
        );
        assert_eq!(watched(round([Nodes, Jobs]), true), [(Nodes, true)]);
        assert_eq!(
            watched(round([Nodes, Jobs]), false),
            [(Nodes, true), (Jobs, false)]
        );
    }
}
