use std::collections::BTreeSet;

use domain::Health;
use domain::facts::{NodeEvent, Role};
use domain::plans::{Action, Intent};
use domain::report::{NodePlugin, NodeReport};
use leptos::prelude::*;

use super::{Page, Past, allocations, volumes};
use crate::components::detail::{Detail, notes, related, section};
use crate::components::list::List;
use crate::components::table::{Table, column};
use crate::components::text::{ago, copyable, link, links, muted, plain, quote, sentence};
use crate::components::{badge, instances};
use crate::frame::frame;

pub fn list() -> List<'static, NodeReport> {
    List {
        title: "Nodes",
        path: "/nodes",
        about: "Nomad's clients, with the plugins that they run and the volumes that they hold.",
        when_empty: ("No nodes", "Join a Nomad client to the cluster, and it appears here."),
        has_namespaces: false,
        states: None,
        table: Table {
            identify: |it| (it.this.path(), it.health),
            columns: vec![
                column("Storage", |it: &NodeReport| badge::health(it.health)).sorts("health"),
                column("Node", |it: &NodeReport| link(&it.this)).sorts("name"),
                column("In Nomad", status),
                column("Datacenter", |it: &NodeReport| plain(&it.datacenter)).sorts("datacenter").wide_only(),
                column("Plugins", |it: &NodeReport| {
                    links(it.plugins.iter().map(|it| &it.plugin).collect::<BTreeSet<_>>())
                })
                .wide_only(),
                column("Volumes", |it: &NodeReport| plain(it.volumes.len())).sorts("volumes").wide_only(),
            ],
        },
    }
}

fn status(node: &NodeReport) -> AnyView {
    let scheduling = if node.drain.is_some() {
        ", draining"
    } else if node.eligible {
        ""
    } else {
        ", ineligible"
    };
    plain(format!("{}{scheduling}", node.status))
}

pub fn detail(node: &NodeReport, past: &Past) -> Page {
    let view = &frame().view;
    let (hosted, events): (Vec<_>, Vec<_>) = (node.plugins.iter().collect(), node.events.iter().rev().collect());
    Detail {
        this: &node.this,
        health: node.health,
        facts: vec![
            ("In Nomad", status(node)),
            ("Datacenter", plain(&node.datacenter)),
            ("ID", copyable(&node.this.id, "ID")),
        ],
        question: "Findings",
        sections: vec![
            notes(&node.notes),
            Some(section("Is it safe to drain or reboot this node?", safety(node))),
            (!hosted.is_empty()).then(|| section("Plugins", plugins().draw("Plugins", &hosted, None))),
            related("Volumes", volumes::list().table, view.volumes.pick(&node.volumes), &node.this),
            related("Allocations", allocations::list().table, view.allocations.pick(&node.allocations), &node.this),
            (!events.is_empty())
                .then(|| section("Storage events", storage_events().draw("Storage events", &events, None))),
        ],
        actions: if node.eligible { &[Action::DrainNode] } else { &[Action::DrainNode, Action::EnableNode] },
        past,
    }
    .page()
}

fn safety(node: &NodeReport) -> AnyView {
    let view = &frame().view;
    let (tone, lead, text) = match view.reason_to_stay_up(&node.this) {
        None if node.eligible => (
            Health::Healthy,
            "Yes, for now. ",
            plain("It holds no claim and no last controller. Until it is drained, Nomad may place one on it."),
        ),
        None => (
            Health::Healthy,
            "Yes. ",
            plain("It holds no claim and no last controller, and nothing new is placed on it."),
        ),
        Some(why) if view.blocker(&Intent::new(Action::DrainNode, node.this.clone())).is_some() => {
            let how = view! { {sentence(&why)}" A safe drain is blocked too: "<a href="#actions">"see why"</a>"." };
            (Health::Degraded, "No. ", how.into_any())
        }
        Some(why) => {
            let how = view! { {sentence(&why)}" "<a href="#actions">"Drain it with csiwatch first"</a>": Nomad's own drain does not wait for claims." };
            (Health::Degraded, "No. ", how.into_any())
        }
    };
    view! { <p class="notice" data-tone=tone.to_string()><strong>{lead}</strong>{text}</p> }.into_any()
}

fn plugins() -> Table<NodePlugin> {
    let attached = |it: &NodePlugin| match (it.role, it.instance.max_volumes) {
        (Role::Controller, _) => muted("none"),
        (Role::Node, Some(most)) => plain(format!("{}/{most}", it.used_volumes)),
        (Role::Node, None) => plain(it.used_volumes),
    };
    Table {
        identify: |it| (format!("{}{}{}", it.plugin.id, it.role, instances::key(&it.instance)), it.instance.health),
        columns: vec![
            column("Health", |it: &NodePlugin| instances::health(&it.instance)),
            column("Plugin", |it| link(&it.plugin)),
            column("Role", |it| plain(it.role)),
            column("State", |it: &NodePlugin| instances::state(&it.instance)).wide_only(),
            column("Attached", attached),
            column("Allocation", |it: &NodePlugin| instances::allocation(&it.instance)).wide_only(),
        ],
    }
}

fn storage_events() -> Table<NodeEvent> {
    Table {
        identify: |it| (format!("{}{}{:?}", it.at, it.kind, it.volume), Health::Healthy),
        columns: vec![
            column("When", |it: &NodeEvent| ago(it.at)),
            column("Event", |it| plain(format!("{} {}", it.kind, it.volume.as_deref().unwrap_or_default()))),
            column("Result", |it| {
                it.error.as_deref().map_or_else(
                    || plain(if it.volume.is_some() { "succeeded" } else { "" }),
                    |error| view! { <strong>"failed"</strong>{quote(error)} }.into_any(),
                )
            }),
        ],
    }
}
