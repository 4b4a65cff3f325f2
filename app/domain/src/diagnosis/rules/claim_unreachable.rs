//! `claim-unreachable`: a volume is claimed by an allocation that Nomad cannot reach, and that may still be writing.

use super::shared::{claim_evidence, node_down_cause};
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Impact, Rule};
use crate::facts::Source;
use crate::state::{ClaimReport, ClaimState, VolumeReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::ClaimUnreachable,
    title: "{} is held by a node that is out of reach",
    needs: &[Source::Volumes, Source::Allocations, Source::Nodes],
    caused_by: &[Code::NodeDown],
    impact: Some(Impact::VolumeOutOfReach),
    flags: &[Flag::StuckClaim, Flag::KeepsNodeDown],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .volumes
        .iter()
        .filter_map(|volume| finding(context, volume))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    let clock = context.index.clock;
    let claims: Vec<_> = volume
        .claims
        .iter()
        .filter(|it| it.state == ClaimState::Unreachable && clock.has_passed(it.since, clock.grace))
        .collect();
    let since = claims.iter().map(|claim| claim.since).min()?;
    let summary = say!(
        "Volume {} is claimed by {}, which Nomad cannot reach. It may still be writing, so the claim must stay.",
        &volume.this,
        Sentence::list(claims.iter().map(|claim| claim.holder())),
    );
    let severity = Severity::critical_if(claims.iter().any(|claim| volume.is_locked_by(claim)));
    let cause = claims
        .iter()
        .find_map(|claim| node_down_cause(context, &claim.node));
    Some(
        RULE.finding(severity, &volume.this, since, summary)
            .because(cause)
            .evidence(claims.iter().map(|claim| claim_evidence(claim)))
            .remedies(remedies(&claims)),
    )
}

fn remedies(claims: &[&ClaimReport]) -> Vec<Remedy> {
    let mut steps = Vec::new();
    for node in claims.iter().filter_map(|claim| claim.node.as_ref()) {
        let text = "Reconnect {}. If it is gone for good, power it off first.";
        steps.push(Remedy::nomad(say!(text, node), "node status", node));
    }
    for holder in claims.iter().map(|claim| &claim.allocation) {
        let text = "Only once its host is off, give up {}. Its claim can then be detached.";
        steps.push(Remedy::nomad(say!(text, holder), "alloc stop", holder));
    }
    steps
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_once_the_holder_is_out_of_reach_for_the_grace() {
        cases!(s = Scene::usual(), s.findings(Code::ClaimUnreachable);
            "a moment": s.status("n0", NodeStatus::Disconnected, 59) => "",
            "its node": s.status("n0", NodeStatus::Disconnected, 60)
                => "critical db from node-down | for 60 s | cannot be reached | [nomad node status n0] \
                    | alloc stop -namespace default a2",
            "itself": s.set("a2", Run, ClientStatus::Unknown, 60) => "critical db",
            "many writers": s.share("db").node_down("n0", 60) => "warning db from node-down",
            "another node": s.node_down("n1", 60) => "",
            "stuck": s.signal("a2", 999) => "",
        );
    }
}
