use super::Context;
use super::shared::claim_evidence;
use crate::Sentence;
use crate::finding::{Code, Finding, Remedy, Severity};
use crate::report::{ClaimState, VolumeReport};

pub fn check(context: &Context) -> Vec<Finding> {
    context.report.volumes.iter().filter_map(|volume| finding(context, volume)).collect()
}

fn finding(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    let clock = context.index.clock;
    let unreachable = volume.claims.iter().filter(|claim| claim.state == ClaimState::Unreachable);
    let claims: Vec<_> = unreachable.filter(|claim| clock.has_passed(claim.since, clock.grace)).collect();
    let since = claims.iter().map(|claim| claim.since).min()?;
    let summary = say!(
        "Volume {} is claimed by {}, which Nomad cannot reach. It may still be writing, so the claim must stay.",
        &volume.this,
        Sentence::list(claims.iter().map(|claim| claim.holder())),
    );
    let reconnect = claims.iter().filter_map(|claim| claim.node.as_ref()).map(|node| {
        Remedy::nomad(say!("Reconnect {}. If it is gone for good, power it off first.", node), "node status", node)
    });
    let give_up = claims.iter().map(|claim| {
        let text = say!("Only once its host is off, give up {}. Its claim can then be detached.", &claim.allocation);
        Remedy::nomad(text, "alloc stop", &claim.allocation)
    });
    let severity = Severity::critical_if(claims.iter().any(|claim| volume.is_barred_by(claim)));
    let finding = Finding::new(Code::ClaimUnreachable, severity, &volume.this, since, summary);
    Some(finding.evidence(claims.iter().map(|claim| claim_evidence(claim))).remedies(reconnect.chain(give_up)))
}
