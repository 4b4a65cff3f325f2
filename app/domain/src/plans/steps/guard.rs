//! A check that one step repeats on a fresh read just before its call, besides the check for
//! writers that every call has. Nomad's writes take no index to compare against, so only that fresh
//! read protects a dangerous call.

use super::old_snapshot::Rotation;
use crate::names::Ref;
use crate::plans::node_needs::{self, NodeNeeds, VouchedUnmounts};
use crate::report::Report;
use crate::text::Sentence;

#[derive(Clone, Debug)]
pub enum Guard {
    /// Nothing needs the node's plugins any more.
    PluginsUnneeded { node: Ref, vouched: VouchedUnmounts },
    /// The volume snapshot is still one too many.
    SnapshotSurplus(Box<Rotation>),
}

impl Guard {
    /// Why the call must not be made, or `None` if it may.
    pub fn objection(&self, report: &Report) -> Option<Sentence> {
        let (node, vouched) = match self {
            Self::PluginsUnneeded { node, vouched } => (node, vouched),
            Self::SnapshotSurplus(rotation) => return rotation.objection(report),
        };
        if report.stale {
            return Some("Nomad cannot be read.".into());
        }
        let Some(node) = report.nodes.get(node) else {
            return Some(say!("{} is gone.", node));
        };
        if let Some(gap) = report.gaps_affecting(&node.this).next() {
            return Some(gap.sentence());
        }
        if let Some(needs) = NodeNeeds::of(report, node, vouched).into_sentence() {
            return Some(needs);
        }
        let is_in_use_anywhere = |plugin: &Ref| node_needs::is_in_use(report, plugin, |_| true);
        node_needs::last_controller(report, node, is_in_use_anywhere)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn plugins_stop_only_when_nothing_needs_them() {
        let guard = Guard::PluginsUnneeded {
            node: node("n1"),
            vouched: [(volume("web"), ago(50))].into(),
        };
        cases!(s = Scene::usual().writer("web", "n1").exit("a3", 50), s.objection(&guard);
            "an unreported unmount is vouched for": () => "passes",
            "a later one is not": s.and_place("web", "n1").exit("a4", 49)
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
            "a claim": s.and_place("web", "n1").event("a4", "Started", 5)
                => "objects | web is still claimed",
            "a task without its claim": s.and_place("web", "n1").event("a4", "Started", 5).release("a4")
                => "objects | web is still in use by allocation a4",
            "one that has not mounted": s.and_place("web", "n1").release("a4").wait("a4", 5) => "passes",
            "the plugin has started": s.event("a1", "Started", 500) => "passes",
            "a claim on an unknown node": s.collect("a2") => "objects | whose node is unknown",
            "the last controller":
                s.plugin_job("controller", JobKind::Service, Serves::Controller).and_place("controller", "n1")
                => "objects | last healthy controller",
            "the last of an idle plugin":
                s.exit("a2", 5).plugin_job("controller", JobKind::Service, Serves::Controller).and_place("controller", "n1")
                => "passes",
            "one of two":
                s.plugin_job("controller", JobKind::Service, Serves::Controller).and_place("controller", "n1").and_place("controller", "n0")
                => "passes",
            "a sick one":
                s.plugin_job("controller", JobKind::Service, Serves::Controller).and_place("controller", "n1").fail_probe(Role::Controller, "n1", 5)
                => "passes",
            "unread": s.hide(Source::Volumes) => "objects | cannot be read",
            "no node": s.facts.nodes.clear() => "objects | n1 is gone",
        );
    }
}
