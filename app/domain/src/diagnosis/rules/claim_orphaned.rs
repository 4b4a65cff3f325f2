//! `claim-orphaned`: a volume is claimed by an allocation that Nomad no longer has.

use super::shared::dead_claim_findings;
use crate::code::Code;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::Source;
use crate::state::ClaimState;

pub const RULE: Rule = Rule {
    code: Code::ClaimOrphaned,
    title: "{} is held by an allocation that is gone",
    needs: &[Source::Volumes],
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

/// A claim turns orphaned only after the grace period, so this rule applies none.
fn check(context: &Context) -> Vec<Finding> {
    dead_claim_findings(context, &RULE, ClaimState::Orphaned)
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_says_whether_the_vanished_holder_may_still_write() {
        cases!(s = Scene::usual(), describe_findings(&s, Code::ClaimOrphaned);
            "never seen": s.collect("a2")
                => "critical db | (node unknown), which vanished from Nomad and may still run \
                    | let a second node write | where disk ext-db is attached | [detach-volume db] \
                    | [force-deregister-volume db]",
            "just vanished": s.seen(99).collect("a2").seen(59) => "",
            "vanished": s.seen(99).collect("a2").seen(60)
                => "critical db | for 60 s | Make sure that allocation a2 of db on n0 \
                    | related [db, a2, n0] | its task is gone. [",
            "seen to exit": s.end("a2", 99).seen(90).collect("a2")
                => "critical db | has ended and was garbage-collected | Nothing else can write | steps [detach-volume, force-deregister-volume]",
            "just lost": s.lose("a2", 5).seen(4).collect("a2") => "critical db | may free the claim at any moment",
            "many writers": s.share("db").collect("a2") => "warning db | bars no writer",
            "still on record": s.end("a2", 99) => "",
        );
    }
}
