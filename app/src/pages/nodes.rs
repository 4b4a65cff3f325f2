//! The list of nodes, and a node's page.

use domain::state::NodeReport;
use domain::{Action, Tone};
use leptos::prelude::*;

use crate::components::detail::{Detail, Fact, Facts, MainColumn, Notes, Related, Rows};
use crate::components::layout::Notice;
use crate::components::list::List;
use crate::components::reboot::{SafeToReboot, VolumesLeaving};
use crate::components::tables::{nomad_status, probe_status};
use crate::components::text::{Ago, Copyable, or_muted};
use crate::frame::{frame, href};
use crate::page::Past;

pub const LIST: List = List {
    title: "Nodes",
    path: "/nodes",
    about: "Nomad's clients, with the plugins that they run and the volumes that they hold.",
    when_empty: (
        "No nodes",
        "Join a Nomad client to the cluster, and it appears here.",
    ),
    has_namespaces: false,
    states: None,
};

#[component]
pub fn NodeDetail<'a>(node: &'a NodeReport, past: &'a Past) -> AnyView {
    let view = &frame().view;
    let doubts: Vec<_> = view
        .doubts()
        .map(|it| it.writer)
        .filter(|it| it.is_on(&node.this))
        .collect();
    let suggested = if node.eligible {
        Action::DrainNode
    } else {
        Action::EnableNode
    };
    let mut actions = Vec::new();
    if !node.eligible {
        actions.push(Action::DrainNode);
    }
    if !doubts.is_empty() {
        actions.push(Action::ConfirmNodeStopped);
    }
    let address = node
        .address
        .as_deref()
        .map(|text| view! { <Copyable text what="address" /> });
    let heard = match node.probe.as_ref() {
        Some(probe) => probe
            .heard_at
            .map(|at| view! { ", heard "<Ago at /> })
            .into_any(),
        None => view! { ". "<a href=href("/help/probe")>"Run one"</a> }.into_any(),
    };
    view! {
        <Detail this=&node.this health=node.health suggested=Some(suggested) actions=&actions past>
            <Facts slot>
                <Fact name="In Nomad">{nomad_status(node)}</Fact>
                <Fact name="Address">{or_muted(address, "unknown")}</Fact>
                <Fact name="Datacenter">{node.datacenter.clone()}</Fact>
                <Fact name="Probe">{probe_status(node)}{heard}</Fact>
                <Fact name="ID"><Copyable text=&node.this.id what="ID" /></Fact>
            </Facts>
            <MainColumn slot><WrongProbeVersion node /><SafeToReboot node /><VolumesLeaving node /><Notes of=&node.notes /></MainColumn>
            <Rows title="Writers in doubt" rows=doubts.iter().collect() />
            <Rows title="Mounts of volumes that Nomad does not list" label="Stray mounts" rows=node.strays.iter().collect() />
            <Rows title="Plugins" rows=node.plugins.iter().collect() />
            <Related title="Volumes" rows=view.volumes.pick(&node.volumes) to=&node.this />
            <Related title="Host volumes" rows=view.host_volumes.pick(&node.host_volumes) to=&node.this />
            <Related title="Allocations" rows=view.allocations.pick(&node.allocations) to=&node.this />
            <Rows title="Storage events" rows=node.events.iter().rev().collect() />
        </Detail>
    }
    .into_any()
}

#[component]
fn WrongProbeVersion<'a>(node: &'a NodeReport) -> AnyView {
    let text = "The probe here is of another version than this dashboard, which refuses its reports. Upgrade it to the \
                dashboard's version of csiwatch.";
    if !node.probe.as_ref().is_some_and(|probe| probe.wrong_version) {
        return ().into_any();
    }
    view! { <Notice id="wrong-probe" tone=Tone::Warning>{text}</Notice> }.into_any()
}
