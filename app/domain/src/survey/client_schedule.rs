//! Decides which of Nomad's clients to ask for its disk statistics next.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::measurements::Survey;
use crate::names::NodeId;
use crate::state::{NodeReport, State};
use crate::table::HashMap;

/// How often a client is asked. With many nodes each waits longer, in the same proportions.
const INTERVAL: SignedDuration = SignedDuration::from_secs(15);
const INTERVAL_WHEN_FULL: SignedDuration = SignedDuration::from_secs(4);
const INTERVAL_WHEN_SILENT: SignedDuration = SignedDuration::from_secs(120);
/// One missed answer is often only a busy moment, and must not leave a filling disk unmeasured.
const MISSES_WHEN_SILENT: u32 = 2;
const FULL_PERCENT: u8 = 75;

/// The ready nodes that have a volume which no probe measures. A probe would tell more.
pub fn clients_to_ask(state: &State) -> impl Iterator<Item = &NodeReport> {
    state.nodes.iter().filter(|node| {
        let is_probed = node.probe.as_ref().is_some_and(|probe| probe.reporting);
        let host = state.facts.disks.hosts.get(&NodeId::from(&node.this));
        let are_paths_probed = is_probed && host.is_some_and(|it| it.report.watches_paths());
        let has_unmeasured = !node.volumes.is_empty() && !is_probed
            || !node.host_volumes.is_empty() && !are_paths_probed;
        has_unmeasured && state.facts.node_is_ready(&node.this)
    })
}

/// Decides which client to ask next.
#[derive(Default)]
pub struct ClientSchedule {
    /// When each client was last asked, and how many times in a row it has not answered.
    asked: HashMap<NodeId, (Timestamp, u32)>,
}

impl ClientSchedule {
    /// The client that is most overdue, if any is due.
    pub fn next(&mut self, state: &State, survey: &Survey, now: Timestamp) -> Option<NodeId> {
        // Where every node has a probe, this spares the walk over all gauges.
        clients_to_ask(state).next()?;
        self.asked
            .retain(|node, _| state.facts.nodes.contains_key(node));
        let fullest = fullest_percent_by_node(survey);
        let mut most_overdue = None;
        let mut most_intervals = 1.0;
        for node in clients_to_ask(state) {
            let id = NodeId::from(&node.this);
            let (asked_at, misses) = self
                .asked
                .get(&id)
                .copied()
                .unwrap_or((Timestamp::UNIX_EPOCH, 0));
            let interval = if misses >= MISSES_WHEN_SILENT {
                INTERVAL_WHEN_SILENT
            } else if fullest.get(&id) >= Some(&FULL_PERCENT) {
                INTERVAL_WHEN_FULL
            } else {
                INTERVAL
            };
            let intervals = now
                .duration_since(asked_at)
                .abs()
                .div_duration_f64(interval);
            if intervals >= most_intervals {
                most_intervals = intervals;
                most_overdue = Some(id);
            }
        }
        most_overdue
    }

    pub fn note_asked(&mut self, node: NodeId, at: Timestamp, has_answered: bool) {
        let (asked_at, misses) = self.asked.entry(node).or_default();
        *asked_at = at;
        *misses = if has_answered { 0 } else { *misses + 1 };
    }
}

fn fullest_percent_by_node(survey: &Survey) -> BTreeMap<&NodeId, u8> {
    let mut fullest = BTreeMap::new();
    for gauge in survey.gauges.values() {
        let percent = fullest.entry(&gauge.node).or_default();
        *percent = gauge.usage(gauge.measured_at).percent().max(*percent);
    }
    fullest
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn the_fullest_are_asked_most_and_a_node_with_a_probe_or_no_claim_never() {
        let mut scene = Scene::new(&["full", "roomy", "mute", "probed", "idle", "down"]);
        for node in ["full", "roomy", "mute", "probed", "down"] {
            scene.writer(node, node);
        }
        let (report, mut survey) = (
            scene.probe("probed", 1).node_down("down", 1).report(),
            Survey::default(),
        );
        survey.record_usage(
            "full".into(),
            Meter::Nomad,
            ago(0),
            [reading("a0", "full", 75)].into(),
        );
        survey.record_usage(
            "roomy".into(),
            Meter::Nomad,
            ago(0),
            [reading("a1", "roomy", 74)].into(),
        );
        survey.reconcile(&scene.facts, ago(0));
        let (mut schedule, mut asked) = (ClientSchedule::default(), BTreeMap::<_, u32>::new());
        for now in (0..120).map(|second| ago(-second)) {
            if let Some(node) = schedule.next(&report, &survey, now) {
                *asked.entry(node.to_string()).or_default() += 1;
                let is_busy = node.as_str() == "full" && asked["full"] % 10 == 0;
                schedule.note_asked(node.clone(), now, node.as_str() != "mute" && !is_busy);
            }
        }
        assert_eq!(
            joined(asked.iter().map(|(node, times)| format!("{node} {times}"))),
            "full 30, mute 2, roomy 8"
        );
    }
}
