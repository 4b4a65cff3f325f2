//! The cells of a plugin's instance, for the plugin's page and the node's.

use domain::Health;
use domain::report::{Instance, InstanceState};
use leptos::prelude::*;

use super::badge;
use super::text::{ago, link, muted, plain, quote};

/// One on standby is neither good nor bad, and "stopped" would contradict its state.
pub fn health(instance: &Instance) -> AnyView {
    match (instance.state, instance.health) {
        (InstanceState::Standby, Health::Stopped) => badge::labelled(Health::Stopped, "standby"),
        (_, health) => badge::health(health),
    }
}

pub fn state(instance: &Instance) -> AnyView {
    let uncounted = (!instance.expected).then(|| muted(" (not counted)"));
    view! { {plain(instance.state)} {uncounted} {instance.message.as_deref().map(quote)} }.into_any()
}

pub fn allocation(instance: &Instance) -> AnyView {
    instance.allocation.as_ref().map_or_else(|| muted("none"), link)
}

pub fn job(instance: &Instance) -> AnyView {
    instance.job.as_ref().map_or_else(|| muted("none"), link)
}

pub fn since(instance: &Instance) -> AnyView {
    instance.since.map_or_else(|| muted("unknown"), ago)
}

pub fn key(instance: &Instance) -> String {
    instance.allocation.as_ref().unwrap_or(instance.node()).id.to_string()
}
