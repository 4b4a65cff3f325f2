//! `claim-stale`: a volume is claimed by an allocation that has ended, has failed or was lost.

use super::shared::dead_claim_findings;
use crate::code::Code;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::Source;
use crate::state::ClaimState;

pub const RULE: Rule = Rule {
    code: Code::ClaimStale,
    title: "{} is held by a dead claim",
    needs: &[Source::Volumes, Source::Allocations],
    caused_by: &[
        Code::NodeDown,
        Code::DrainUnsafe,
        Code::PluginNeverHealthy,
        Code::ControllerDown,
        Code::NodePluginDown,
        Code::UnmountFailed,
        Code::ReleaseFailing,
    ],
    impact: None,
    flags: &[Flag::StuckClaim, Flag::KeepsNodeDown],
    check,
};

/// A claim turns stale only after the grace period, so this rule applies none.
fn check(context: &Context) -> Vec<Finding> {
    dead_claim_findings(context, &RULE, ClaimState::Stale)
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_after_the_grace_or_at_once_for_a_lost_holder() {
        cases!(s = Scene::usual(), describe_findings(&s, Code::ClaimStale);
            "just ended": s.end("a2", 59) => "",
            "ended": s.end("a2", 60)
                => "critical db | for 60 s | which has ended | Nothing else can write | [detach-volume db] \
                    | evidence [1] | steps [detach-volume, force-deregister-volume]",
            "failed": s.fail("a2", 60) => "critical db | which has failed.",
            "lost": s.crash("n0", 0)
                => "critical db from node-down | was lost with its node | and let a second node write \
                    | steps [stop-job, advice, detach-volume, force-deregister-volume]",
            "a task is left": s.fail_with_live_task("a2", 999) => "",
            "a task is left on a dead node": s.fail_with_live_task("a2", 5).node_down("n0", 1)
                => "critical db from node-down | has failed, but has a task that has not ended",
            "a reader": s.end("a2", 60).read_in("db", AccessMode::MultiNodeSingleWriter) => "warning db | bars no writer",
            "the only one allowed": s.end("a2", 60).read_in("db", AccessMode::SingleNodeReaderOnly) => "critical db | keeps the next allocation out",
            "two": s.and_place("db", "n1").end("a2", 99).end("a3", 70) => "critical db | for 99 s | has 2 claims whose",
        );
    }

    #[test]
    fn it_names_what_keeps_the_claim() {
        cases!(s = Scene::with_controller().end("a2", 99), describe_findings(&s, Code::ClaimStale);
            "lost": s.lose("a2", 99) => "critical db | and have the disk detached",
            "no controller": s.fail("a3", 99) => "critical db from controller-down | place controller again",
            "no node plugin": s.fail("a0", 99) => "critical db from node-plugin-down | running on n0: only it can",
            "none elsewhere": s.fail("a1", 99) => "critical db",
            "an error": s.unmount("n0", "db: busy", 90) => "critical db from unmount-failed | evidence [1]",
            "retries": s.retry_release("db", &[6, 5, 4, 3]) => "critical db from release-failing | steps [force-deregister-volume]",
            "no answer": s.node_event("n0", NodeEventKind::Mount, "db", 500)
                => "critical db | seems to hang | alloc restart -namespace default a0",
            "another's mount": s.node_event("n0", NodeEventKind::Mount, "web", 500) => "critical db | evidence [1]",
            "never asked": s.node_event("n0", NodeEventKind::Mount, "db", 500).lose("a2", 99)
                => "critical db | evidence [1]",
        );
    }
}
