use domain::state::NodeReport;
use domain::{Action, Tone};
use leptos::prelude::*;

use crate::components::detail::{Detail, Fact, Facts, Lead, Notes, Related, Rows};
use crate::components::layout::Notice;
use crate::components::list::List;
use crate::components::reboot::{Departures, SafeToReboot};
use crate::components::tables::{probe, standing};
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
    let called_for = if node.eligible {
        Action::DrainNode
    } else {
        Action::EnableNode
    };
    let others = [
        (Action::DrainNode, !node.eligible),
        (Action::ConfirmNodeStopped, !doubts.is_empty()),
    ];
    let actions: &Vec<_> = &others
        .into_iter()
        .filter_map(|(action, applies)| applies.then_some(action))
        .collect();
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
        <Detail this=&node.this health=node.health called_for=Some(called_for) actions past>
            <Facts slot>
                <Fact name="In Nomad">{standing(node)}</Fact>
                <Fact name="Address">{or_muted(address, "unknown")}</Fact>
                <Fact name="Datacenter">{node.datacenter.clone()}</Fact>
                <Fact name="Probe">{probe(node)}{heard}</Fact>
                <Fact name="ID"><Copyable text=&node.this.id what="ID" /></Fact>
            </Facts>
            <Lead slot><WrongProbe node /><SafeToReboot node /><Departures node /><Notes of=&node.notes /></Lead>
            <Rows title="Writers in doubt" rows=doubts.iter().collect() />
            <Rows title="Mounts of volumes that Nomad does not list" label="Stray mounts" rows=node.strays.iter().collect() />
            <Rows title="Plugins" rows=node.plugins.iter().collect() />
            <Related title="Volumes" rows=view.volumes.pick(&node.volumes) to=&node.this />
            <Related title="Allocations" rows=view.allocations.pick(&node.allocations) to=&node.this />
            <Rows title="Storage events" rows=node.events.iter().rev().collect() />
        </Detail>
    }
    .into_any()
}

#[component]
fn WrongProbe<'a>(node: &'a NodeReport) -> AnyView {
    let text = "The probe here is of another version than this dashboard, which refuses its reports. Upgrade it to the \
                dashboard's version of csiwatch.";
    let is_refused = node.probe.as_ref().is_some_and(|probe| probe.wrong_version);
    is_refused
        .then(|| view! { <Notice id="wrong-probe" tone=Tone::Warning>{text}</Notice> })
        .into_any()
}
