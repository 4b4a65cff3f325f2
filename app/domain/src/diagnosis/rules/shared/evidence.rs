//! Words a plugin's instance or a claim as evidence.

use crate::diagnosis::evidence::Evidence;
use crate::facts::Role;
use crate::health::Health;
use crate::state::{ClaimReport, Instance, InstanceState, PluginReport};

pub fn instance_evidence(instance: &Instance) -> Evidence {
    let node = instance.node();
    let verb = match instance.state {
        InstanceState::Failed | InstanceState::Exited => "has",
        _ => "is",
    };
    let state = instance.state.to_string();
    let mut text = match &instance.allocation {
        Some(alloc) => say!("Allocation {} on {} {} {}.", alloc, node, verb, state),
        None => say!(
            "{} should run an instance, and Nomad has no allocation there.",
            node
        ),
    };
    if instance.follows_failures {
        text = text.then(" The failures began before this attempt.");
    }
    let source = instance.allocation.as_ref().unwrap_or(node);
    Evidence::new(text)
        .at(instance.since)
        .quoting(source, instance.message.as_ref())
        .about([source, node])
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

pub fn unhealthy_instances(plugin: &PluginReport, role: Role) -> impl Iterator<Item = &Instance> {
    plugin
        .role(role)
        .instances
        .iter()
        .filter(|instance| instance.health < Health::Healthy)
}
