//! The columns for a plugin's instances, on the plugin's page and on a node's.

use domain::facts::Role;
use domain::state::{Instance, InstanceState, NodePlugin};
use domain::{Health, Tone};
use leptos::prelude::*;

use crate::components::badge::{Badge, HealthBadge};
use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Ago, Link, Muted, Quote, link_or, or_muted};

impl Tabular for Instance {
    fn columns() -> Vec<Column<Self>> {
        vec![
            column("Health", health),
            column("Node", |it: &Self| view! { <Link to=it.node() /> }),
            column("State", state),
            column("Allocation", |it: &Self| link_or(&it.allocation, "none")).wide_only(),
            column("Job", |it: &Self| link_or(&it.job, "none")).wide_only(),
            column("Version", |it: &Self| {
                or_muted(it.version.as_ref().map(ToString::to_string), "–")
            })
            .wide_only(),
            column("Since", |it: &Self| {
                or_muted(it.since.map(|at| view! { <Ago at /> }), "unknown")
            })
            .wide_only(),
        ]
    }

    fn key(&self) -> String {
        self.allocation
            .as_ref()
            .unwrap_or(self.node())
            .id
            .to_string()
    }

    fn has_ended(&self) -> bool {
        self.health == Health::Stopped
    }
}

impl Tabular for NodePlugin {
    fn columns() -> Vec<Column<Self>> {
        vec![
            column("Health", |it: &Self| health(&it.instance)),
            column("Plugin", |it: &Self| view! { <Link to=&it.plugin /> }),
            column("Role", |it: &Self| it.role.to_string()),
            column("State", |it: &Self| state(&it.instance)).wide_only(),
            column("Attached", attached),
            column("Allocation", |it: &Self| {
                link_or(&it.instance.allocation, "none")
            })
            .wide_only(),
        ]
    }

    fn key(&self) -> String {
        format!("{}{}{}", self.plugin.id, self.role, self.instance.key())
    }

    fn has_ended(&self) -> bool {
        self.instance.has_ended()
    }
}

/// An instance on standby has the health `stopped`, but that word would contradict its state.
fn health(instance: &Instance) -> AnyView {
    match (instance.state, instance.health) {
        (InstanceState::Standby, Health::Stopped) => {
            view! { <Badge tone=Tone::Neutral word="standby" /> }.into_any()
        }
        (_, health) => view! { <HealthBadge health /> }.into_any(),
    }
}

fn state(instance: &Instance) -> AnyView {
    let uncounted = (!instance.expected).then(|| view! { <Muted>" (not counted)"</Muted> });
    view! { {instance.state.to_string()} {uncounted} <Quote text=instance.message.as_deref() /> }
        .into_any()
}

/// How many volumes a node plugin has attached, and its limit if it has one.
fn attached(plugin: &NodePlugin) -> AnyView {
    if plugin.role != Role::Node {
        return view! { <Muted>"none"</Muted> }.into_any();
    }
    match plugin.instance.max_volumes {
        Some(limit) => format!("{}/{limit}", plugin.used_volumes).into_any(),
        None => plugin.used_volumes.to_string().into_any(),
    }
}
