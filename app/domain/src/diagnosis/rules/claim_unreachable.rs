use super::shared::claim_evidence;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Finding, Remedy};
use crate::state::{ClaimState, VolumeReport};
use crate::text::Sentence;

pub fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .volumes
        .iter()
        .filter_map(|volume| finding(context, volume))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    let clock = context.index.clock;
    let unreachable = volume
        .claims
        .iter()
        .filter(|claim| claim.state == ClaimState::Unreachable);
    let claims: Vec<_> = unreachable
        .filter(|claim| clock.has_passed(claim.since, clock.grace))
        .collect();
    let since = claims.iter().map(|claim| claim.since).min()?;
    let summary = say!(
        "Volume {} is claimed by {}, which Nomad cannot reach. It may still be writing, so the claim must stay.",
        &volume.this,
        Sentence::list(claims.iter().map(|claim| claim.holder())),
    );
    let reconnect = claims
        .iter()
        .filter_map(|claim| claim.node.as_ref())
        .map(|node| {
            Remedy::nomad(
                say!(
                    "Reconnect {}. If it is gone for good, power it off first.",
                    node
                ),
                "node status",
                node,
            )
        });
    let give_up = claims.iter().map(|claim| {
        let text = say!(
            "Only once its host is off, give up {}. Its claim can then be detached.",
            &claim.allocation
        );
        Remedy::nomad(text, "alloc stop", &claim.allocation)
    });
    let severity = Severity::critical_if(claims.iter().any(|claim| volume.is_shut_by(claim)));
    let finding = Finding::new(
        Code::ClaimUnreachable,
        severity,
        &volume.this,
        since,
        summary,
    )
    .because(claims.iter().find_map(|claim| context.why_out(&claim.node)));
    Some(
        finding
            .evidence(claims.iter().map(|claim| claim_evidence(claim)))
            .remedies(reconnect.chain(give_up)),
    )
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
