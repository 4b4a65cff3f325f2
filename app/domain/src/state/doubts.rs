//! What a gap in the facts leaves in doubt. One volume that cannot be read says nothing against the others.

use super::judged::State;
use crate::facts::{Gap, Scope, Source};
use crate::names::{Kind, Ref};

/// What it takes to know who holds which claim, and which instance serves it.
const CLAIM_FACTS: &[Source] = &[
    Source::Volumes,
    Source::Allocations,
    Source::Nodes,
    Source::Plugins,
    Source::Jobs,
];

impl State {
    /// The gaps that leave it unknown who holds a claim on the object, or through it.
    pub fn doubts_about<'a>(&'a self, object: &'a Ref) -> impl Iterator<Item = &'a Gap> {
        self.facts
            .gaps_in(CLAIM_FACTS)
            .filter(|gap| self.bears_on(gap, object))
    }

    pub fn bears_on(&self, gap: &Gap, object: &Ref) -> bool {
        let Scope::Object(unread) = &gap.scope else {
            return true;
        };
        let node = || self.nodes.get(object);
        let runs = |plugin: &Ref| match object.kind {
            Kind::Node => node()
                .is_some_and(|node| node.plugins.iter().any(|hosted| hosted.plugin == *plugin)),
            Kind::Job => self
                .jobs
                .get(object)
                .is_some_and(|job| job.plugins.contains(plugin)),
            Kind::Allocation => self
                .allocations
                .get(object)
                .is_some_and(|alloc| alloc.plugins.contains(plugin)),
            Kind::Plugin => plugin == object,
            Kind::Volume => false,
        };
        let used = match object.kind {
            Kind::Node => node().map(|node| &node.volumes[..]),
            Kind::Job => self.jobs.get(object).map(|job| &job.volumes[..]),
            Kind::Allocation => self.allocations.get(object).map(|alloc| &alloc.volumes[..]),
            Kind::Plugin => None,
            Kind::Volume => Some(std::slice::from_ref(object)),
        };
        let mut used = used
            .into_iter()
            .flatten()
            .filter_map(|volume| self.volumes.get(volume));
        match (unread.kind, self.volumes.get(unread)) {
            (Kind::Plugin, _) => runs(unread) || used.any(|volume| volume.plugin == *unread),
            (_, Some(volume)) if object.kind == Kind::Node => {
                volume.may_hide_claim_on(&object.into(), runs(&volume.plugin))
            }
            (_, Some(volume)) => {
                runs(&volume.plugin) || used.any(|it| it.disk.volumes.contains(&volume.this))
            }
            // An unread job or allocation could be anything.
            (_, None) => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_gap_leaves_in_doubt_only_what_it_could_touch() {
        let objects = [
            Ref::plugin(PLUGIN),
            volume("db"),
            volume("web"),
            job("db"),
            job("web"),
            job("nodes"),
            alloc("a0"),
            alloc("a2"),
            alloc("a3"),
            node("n0"),
            node("n1"),
        ];
        let outline = |s: &Scene| {
            let report = s.report();
            joined(
                objects
                    .iter()
                    .filter(|it| report.doubts_about(it).next().is_none())
                    .map(|it| format!("{} {it}", it.kind)),
            )
        };
        let elsewhere = |s: &mut Scene| s.volume("web").spec.plugin = "other".into();
        cases!(s = Scene::usual().writer("web", "n1"), outline(&s);
            "a volume": s.hide_claims("web") => "volume db, job db, allocation a2, node n0",
            "of another plugin": s.with(elsewhere).hide_claims("web")
                => "plugin disk, volume db, job db, job nodes, allocation a0, allocation a2, node n0",
            "of the same disk": s.hide_claims("web").volume("web").spec.external_id = "ext-db".into() => "node n0",
            "a plugin": s.with(elsewhere).hide_plugin_detail() => "volume web, job web, allocation a3",
            "a job": s.hide_spec("web") => "",
            "a list": s.hide(Source::Nodes) => "",
        );
    }
}
