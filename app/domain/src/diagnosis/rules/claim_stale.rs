use crate::code::Code;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Finding;
use crate::state::ClaimState;

/// A claim turns stale only after the grace period, so none is applied here.
pub fn check(context: &Context) -> Vec<Finding> {
    context.dead_claims(Code::ClaimStale, ClaimState::Stale)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_after_the_grace_or_at_once_for_a_lost_holder() {
        cases!(s = Scene::usual(), s.findings(Code::ClaimStale);
            "just ended": s.end("a2", 59) => "",
            "ended": s.end("a2", 60)
                => "critical db | for 60 s | which has ended | Nothing else can write | [detach-volume db] \
                    | !seems to hang | !Get the node plugin | !force-reschedule",
            "failed": s.fail("a2", 60) => "critical db | which has failed.",
            "lost": s.crash("n0", 0)
                => "critical db from node-down | was lost with its node | and let a second node write | !Get the node plugin",
            "a task is left": s.linger("a2", 999) => "",
            "a task is left on a dead node": s.linger("a2", 5).node_down("n0", 1)
                => "critical db from node-down | has failed, but has a task that has not ended",
            "a reader": s.end("a2", 60).read_in("db", AccessMode::MultiNodeSingleWriter) => "warning db | bars no writer",
            "the only one allowed": s.end("a2", 60).read_in("db", AccessMode::SingleNodeReaderOnly) => "critical db | keeps the next allocation out",
            "two": s.and("db", "n1").end("a2", 99).end("a3", 70) => "critical db | for 99 s | has 2 claims whose",
        );
    }

    #[test]
    fn it_names_what_keeps_the_claim() {
        cases!(s = Scene::with_controller().end("a2", 99), s.findings(Code::ClaimStale);
            "lost": s.lose("a2", 99) => "critical db | and have the disk detached",
            "no controller": s.fail("a3", 99) => "critical db from controller-down | place controller again",
            "no node plugin": s.fail("a0", 99) => "critical db from node-plugin-down | running on n0: only it can",
            "none elsewhere": s.fail("a1", 99) => "critical db",
            "an error": s.unmount("n0", "db: busy", 90) => "critical db from unmount-failed | !seems to hang",
            "retries": s.retry_release("db", &[6, 5, 4, 3]) => "critical db from release-failing | ![detach-volume",
            "no answer": s.node_event("n0", NodeEventKind::Mount, "db", 500)
                => "critical db | seems to hang | alloc restart -namespace default a0",
            "another's mount": s.node_event("n0", NodeEventKind::Mount, "web", 500) => "critical db | !seems to hang",
            "never asked": s.node_event("n0", NodeEventKind::Mount, "db", 500).lose("a2", 99)
                => "critical db | !seems to hang",
        );
    }
}
