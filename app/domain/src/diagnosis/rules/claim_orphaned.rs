use crate::code::Code;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Finding;
use crate::state::ClaimState;

/// A claim turns orphaned only after the grace period, so none is applied here.
pub fn check(context: &Context) -> Vec<Finding> {
    context.dead_claims(Code::ClaimOrphaned, ClaimState::Orphaned)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_says_whether_the_vanished_holder_may_still_write() {
        cases!(s = Scene::usual(), s.findings(Code::ClaimOrphaned);
            "never seen": s.collect("a2")
                => "critical db | (node unknown), which vanished from Nomad and may still run \
                    | let a second node write | where disk ext-db is attached | [detach-volume db] \
                    | [force-deregister-volume db]",
            "just vanished": s.seen(99).collect("a2").seen(59) => "",
            "vanished": s.seen(99).collect("a2").seen(60)
                => "critical db | for 60 s | Make sure that allocation a2 of db on n0 | !where disk \
                    | related [db, a2, n0]",
            "seen to exit": s.end("a2", 99).seen(90).collect("a2")
                => "critical db | has ended and was garbage-collected | Nothing else can write | !Make sure",
            "just lost": s.lose("a2", 5).seen(4).collect("a2") => "critical db | may free the claim at any moment",
            "many writers": s.share("db").collect("a2") => "warning db | bars no writer",
            "still on record": s.end("a2", 99) => "",
        );
    }
}
