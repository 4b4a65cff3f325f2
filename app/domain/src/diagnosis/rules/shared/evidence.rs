use crate::diagnosis::finding::Evidence;
use crate::facts::Role;
use crate::health::Health;
use crate::state::{ClaimReport, Instance, InstanceState, PluginReport};

pub fn instance_evidence(instance: &Instance) -> Evidence {
    let verb = if matches!(
        instance.state,
        InstanceState::Failed | InstanceState::Exited
    ) {
        "has"
    } else {
        "is"
    };
    let text = match &instance.allocation {
        Some(allocation) => {
            say!(
                "Allocation {} on {} {} {}.",
                allocation,
                instance.node(),
                verb,
                instance.state.to_string()
            )
        }
        None => say!(
            "{} should run an instance, and Nomad has no allocation there.",
            instance.node()
        ),
    };
    let text = if instance.follows_failures {
        text.then(" The failures began before this attempt.")
    } else {
        text
    };
    let source = instance.allocation.as_ref().unwrap_or(instance.node());
    Evidence::new(text)
        .at(instance.since)
        .quoting(source, instance.message.as_ref())
        .about([source, instance.node()])
}

pub fn claim_evidence(claim: &ClaimReport) -> Evidence {
    Evidence::new(say!(
        "The {} claim is held by {}, which {}.",
        claim.mode.to_string(),
        claim.holder(),
        claim.condition()
    ))
    .at(claim.since)
    .about(claim.parties())
}

pub fn unhealthy(plugin: &PluginReport, role: Role) -> impl Iterator<Item = &Instance> {
    plugin
        .role(role)
        .instances
        .iter()
        .filter(|instance| instance.health < Health::Healthy)
}
