//! Checks made again in the middle of an action. No write to Nomad takes an index, so only a fresh read
//! just before a dangerous call protects it.

use std::collections::BTreeSet;

use super::node_needs::{self, VouchedUnmounts};
use super::reaper;
use crate::facts::Gap;
use crate::names::Ref;
use crate::report::Report;
use crate::state::ClaimReport;
use crate::text::Sentence;

#[derive(Clone, Debug)]
pub enum Guard {
    /// The reaper would free no claim that may be writing, but those of these holders, which the operator saw
    /// and which have not come back since.
    Reaper { volume: Ref, accepted: BTreeSet<Ref> },
    /// Nothing needs the node's plugins any more.
    PluginsUnneeded { node: Ref, excused: VouchedUnmounts },
}

impl Guard {
    /// Why the call must not be made.
    pub fn objection(&self, report: &Report) -> Option<Sentence> {
        match self {
            _ if report.stale => Some("Nomad cannot be read.".into()),
            Self::Reaper { volume, accepted } => {
                let is_new = |claim: &ClaimReport| {
                    !claim.state.is_dead() || !claim.holder_exited && !accepted.contains(&claim.allocation)
                };
                let new = reaper::reach(report).find(|(_, claim)| is_new(claim)).map(|(volume, claim)| {
                    say!(
                        "Nomad would now also release {} from {}, which {}.",
                        &volume.this,
                        claim.holder(),
                        claim.condition()
                    )
                });
                let hazard = || reaper::hazards(report).next().map(|hazard| hazard.explain(volume).text);
                reaper::doubts(report, volume).next().map(Gap::sentence).or(new).or_else(hazard)
            }
            Self::PluginsUnneeded { node, excused } => match report.nodes.get(node) {
                Some(node) => (report.doubts_about(&node.this).next().map(Gap::sentence))
                    .or_else(|| node_needs::still_needed(report, node, excused))
                    .or_else(|| {
                        node_needs::lone_controller(report, node, |it| node_needs::is_in_use(report, it, |_| true))
                    }),
                None => Some(say!("{} is gone.", node)),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn the_reaper_may_free_only_what_has_exited_or_was_vouched_for() {
        let guard = Guard::Reaper { volume: volume("db"), accepted: [alloc("a2")].into() };
        cases!(s = Scene::usual().lose("a2", 99).writer("web", "n1"), s.objection(&guard);
            "as planned": () => "passes",
            "another has exited": s.end("a3", 99) => "passes",
            "another is lost": s.lose("a3", 1) => "objects | also release web",
            "it has come back": s.version("1.6.3").signal("a2", 5) => "objects | also release db",
            "unread": s.hide_claims("db") => "objects | cannot be read",
            "old facts": s.go_stale() => "objects | Nomad cannot be read",
            "its disk is used there":
                s.plugin_job("controller", JobKind::Service, Serves::Controller).and("controller", "n1").twin("twin").and("twin", "n0")
                => "objects | would take the disk",
        );
    }

    #[test]
    fn plugins_stop_only_when_nothing_needs_them() {
        let guard = Guard::PluginsUnneeded { node: node("n1"), excused: [(volume("web"), ago(50))].into() };
        cases!(s = Scene::usual().writer("web", "n1").exit("a3", 50), s.objection(&guard);
            "an unreported unmount is vouched for": () => "passes",
            "a later one is not": s.and("web", "n1").exit("a4", 49)
                => "objects | has not reported that it unmounted web",
            "nor another volume's": s.writer("x", "n1").exit("a4", 99) => "objects | unmounted x",
            "a reported one": s.writer("x", "n1").exit("a4", 99).unmount("n1", "x", 99) => "passes",
            "one reported before the exit": s.writer("x", "n1").exit("a4", 99).unmount("n1", "x", 100) => "objects",
            "one whose report Nomad has dropped":
                s.writer("x", "n1").exit("a4", 99).node("n1").events_since = Some(ago(98))
                => "passes",
            "it never mounted": s.writer("x", "n1").fail("a4", 99).release("a4") => "passes",
            "a failure is vouched for": s.unmount("n1", "web: busy", 50) => "passes",
            "a later one is not": s.unmount("n1", "web: busy", 49) => "objects | Unmounting web failed",
            "a claim": s.and("web", "n1").event("a4", "Started", 5)
                => "objects | web is still claimed | !still runs with",
            "a task without its claim": s.and("web", "n1").event("a4", "Started", 5).release("a4")
                => "objects | a4 still runs with web",
            "one that has not mounted": s.and("web", "n1").release("a4") => "passes",
            "the plugin has started": s.event("a1", "Started", 500) => "passes",
            "a claim on an unknown node": s.collect("a2") => "objects | whose node is unknown",
            "the last controller":
                s.plugin_job("controller", JobKind::Service, Serves::Controller).and("controller", "n1")
                => "objects | last healthy controller",
            "the last of an idle plugin":
                s.exit("a2", 5).plugin_job("controller", JobKind::Service, Serves::Controller).and("controller", "n1")
                => "passes",
            "one of two":
                s.plugin_job("controller", JobKind::Service, Serves::Controller).and("controller", "n1").and("controller", "n0")
                => "passes",
            "a sick one":
                s.plugin_job("controller", JobKind::Service, Serves::Controller).and("controller", "n1").fail_probe(Role::Controller, "n1", 5)
                => "passes",
            "unread": s.hide(Source::Volumes) => "objects | cannot be read",
            "no node": s.facts.nodes.clear() => "objects | n1 is gone",
        );
    }
}
