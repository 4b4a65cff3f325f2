use crate::Health;
use crate::facts::Role;
use crate::finding::Evidence;
use crate::report::{ClaimReport, Instance, InstanceState, PluginReport};

pub fn instance_evidence(instance: &Instance) -> Evidence {
    let verb = if matches!(instance.state, InstanceState::Failed | InstanceState::Exited) { "has" } else { "is" };
    let text = match &instance.allocation {
        Some(allocation) => {
            say!("Allocation {} on {} {} {}.", allocation, instance.node(), verb, instance.state.to_string())
        }
        None => say!("{} should run an instance, and Nomad has no allocation there.", instance.node()),
    };
    Evidence::new(text).at(instance.since).quoting(instance.message.as_ref())
}

pub fn claim_evidence(claim: &ClaimReport) -> Evidence {
    Evidence::new(say!(
        "The {} claim is held by {}, which {}.",
        claim.mode.to_string(),
        claim.holder(),
        claim.condition()
    ))
    .at(claim.since)
}

pub fn unhealthy(plugin: &PluginReport, role: Role) -> impl Iterator<Item = &Instance> {
    plugin.role(role).instances.iter().filter(|instance| instance.health < Health::Healthy)
}
