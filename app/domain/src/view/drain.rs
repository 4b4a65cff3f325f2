//! How far each volume has got in leaving a node that is being drained.

use std::collections::BTreeMap;

use super::report_view::View;
use crate::names::{Natural, Ref};
use crate::state::{NodeReport, Phase, VolumeReport};

#[derive(Debug)]
pub struct DrainProgress {
    pub volume: Ref,
    /// Every allocation that used the volume on the node has ended.
    pub has_stopped: bool,
    /// The node has no claim on the volume, and no unmount is in doubt.
    pub is_released: bool,
    /// The node on which the volume is in use again.
    pub moved_to: Option<Ref>,
}

impl DrainProgress {
    /// The node's volumes, with the least advanced first. The list is empty while the node is
    /// eligible, and while Nomad cannot be read.
    pub fn of_node(view: &View, node: &NodeReport) -> Vec<Self> {
        if node.eligible || view.stale {
            return Vec::new();
        }
        let mut stopped: BTreeMap<_, _> = node.volumes.iter().map(|it| (it, true)).collect();
        for alloc in view.allocations.pick(&node.allocations) {
            for volume in alloc.volumes.iter() {
                *stopped.entry(volume).or_insert(true) &= alloc.facts.has_ended();
            }
        }
        let mut all = Vec::new();
        for (volume, has_stopped) in stopped {
            let Some(report) = view.volumes.get(volume).filter(|it| it.claims_known) else {
                continue;
            };
            all.push(Self {
                volume: volume.clone(),
                has_stopped,
                is_released: !node.volumes.contains(volume) && !may_be_mounted(report, node),
                moved_to: other_node_using(view, report, node),
            });
        }
        all.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        all
    }

    fn sort_key(&self) -> (bool, bool, bool, Natural<'_>) {
        let has_moved = self.moved_to.is_some();
        (
            self.has_stopped,
            self.is_released,
            has_moved,
            Natural(&self.volume.id),
        )
    }
}

fn may_be_mounted(volume: &VolumeReport, node: &NodeReport) -> bool {
    node.failed_unmounts
        .iter()
        .any(|it| it.volume == volume.this)
        || node
            .unreported_unmounts
            .iter()
            .any(|it| it.volume == volume.this)
        || volume.mounts.iter().any(|mount| mount.node == node.this)
}

fn other_node_using(view: &View, volume: &VolumeReport, drained: &NodeReport) -> Option<Ref> {
    let claim = volume.claims.iter().find(|claim| {
        let holder = view.allocations.get(&claim.allocation);
        !claim.is_on(&drained.this) && holder.is_some_and(|it| it.phase == Phase::Running)
    })?;
    claim.node.clone()
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_volume_is_stopped_then_released_then_moved() {
        let outline = |s: &Scene| {
            let view = s.view(&Access::Everything);
            let all = super::DrainProgress::of_node(&view, view.nodes.get(&node("n0")).unwrap());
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
        cases!(s = Scene::usual().make_ineligible("n0"), outline(&s);
            "it takes work": s.node("n0").eligible = true => "",
            "it runs": () => "db false false ",
            "it has stopped": s.end("a2", 5) => "db true false ",
            "no word of the unmount": s.exit("a2", 5) => "db true false ",
            "unmounted": s.exit("a2", 5).unmount("n0", "db", 4) => "db true true ",
            "moved": s.exit("a2", 5).unmount("n0", "db", 4).and_place("db", "n1") => "db true true n1",
            "old facts": s.go_stale() => "",
        );
    }
}
