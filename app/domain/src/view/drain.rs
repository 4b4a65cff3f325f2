//! How far each volume has got in leaving a node that is being drained.

use std::collections::BTreeMap;

use super::seen::View;
use crate::names::{Natural, Ref};
use crate::state::{NodeReport, Phase};

#[derive(Debug)]
pub struct Departure {
    pub volume: Ref,
    /// Each task that had it on the node has ended.
    pub has_stopped: bool,
    /// The node has no claim on it, and no unmount is in doubt.
    pub is_released: bool,
    /// Where it is in use again.
    pub moved_to: Option<Ref>,
}

impl View {
    /// Those that lag come first. There are none while the node takes work, or Nomad cannot be read.
    pub fn departures(&self, node: &NodeReport) -> Vec<Departure> {
        if node.eligible || self.stale {
            return Vec::new();
        }
        let mut stopped: BTreeMap<_, _> = node.volumes.iter().map(|it| (it, true)).collect();
        for alloc in self.allocations.pick(&node.allocations) {
            alloc
                .volumes
                .iter()
                .for_each(|it| *stopped.entry(it).or_insert(true) &= alloc.facts.has_ended());
        }
        let departure = |(volume, has_stopped): (&Ref, bool)| {
            let report = self.volumes.get(volume).filter(|it| it.claims_known)?;
            let is_in_doubt = node.failed_unmounts.iter().any(|it| it.volume == *volume)
                || node
                    .unreported_unmounts
                    .iter()
                    .any(|it| it.volume == *volume)
                || report.mounts.iter().any(|it| it.node == node.this);
            let runs = |holder: &Ref| {
                self.allocations
                    .get(holder)
                    .is_some_and(|it| it.phase == Phase::Running)
            };
            let elsewhere = report
                .claims
                .iter()
                .find(|it| !it.is_on(&node.this) && runs(&it.allocation));
            let is_released = !node.volumes.contains(volume) && !is_in_doubt;
            let moved_to = elsewhere.and_then(|it| it.node.clone());
            Some(Departure {
                volume: volume.clone(),
                has_stopped,
                is_released,
                moved_to,
            })
        };
        let mut all: Vec<_> = stopped.into_iter().filter_map(departure).collect();
        let progress = |it: &Departure| (it.has_stopped, it.is_released, it.moved_to.is_some());
        all.sort_by(|a, b| {
            (progress(a), Natural(&a.volume.id)).cmp(&(progress(b), Natural(&b.volume.id)))
        });
        all
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_volume_is_stopped_then_released_then_moved() {
        let outline = |s: &Scene| {
            let view = s.view(&Access::Everything);
            let all = view.departures(view.nodes.get(&node("n0")).unwrap());
            joined(all.iter().map(|it| {
                format!(
                    "{} {} {} {}",
                    it.volume,
                    it.has_stopped,
                    it.is_released,
                    joined(&it.moved_to)
                )
            }))
        };
        cases!(s = Scene::usual().close("n0"), outline(&s);
            "it takes work": s.node("n0").eligible = true => "",
            "it runs": () => "db false false ",
            "it has stopped": s.end("a2", 5) => "db true false ",
            "no word of the unmount": s.exit("a2", 5) => "db true false ",
            "unmounted": s.exit("a2", 5).unmount("n0", "db", 4) => "db true true ",
            "moved": s.exit("a2", 5).unmount("n0", "db", 4).and("db", "n1") => "db true true n1",
            "old facts": s.go_stale() => "",
        );
    }
}
