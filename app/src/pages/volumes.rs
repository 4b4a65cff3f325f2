use std::collections::BTreeMap;

use domain::facts::VolumeSpec;
use domain::state::VolumeReport;
use domain::{Action, Ref, Tone, bytes, span};
use leptos::prelude::*;

use crate::components::chain::Chains;
use crate::components::detail::{Detail, Fact, Facts, Lead, Notes, Related, Rows};
use crate::components::io::IoCard;
use crate::components::layout::Notice;
use crate::components::list::List;
use crate::components::space::Space;
use crate::components::text::{Ago, Code, Copyable, Link, Links, Muted};
use crate::frame::{frame, href};
use crate::page::Past;

pub const LIST: List = List {
    title: "Volumes",
    path: "/volumes",
    about: "Every CSI volume in every namespace, with the claims that Nomad's own pages leave out.",
    when_empty: (
        "No CSI volumes",
        "Register one with nomad volume register, and it appears here.",
    ),
    has_namespaces: true,
    states: None,
};

#[component]
pub fn VolumeDetail<'a>(volume: &'a VolumeReport, past: &'a Past) -> AnyView {
    let view = &frame().view;
    let side = volume
        .usage
        .as_deref()
        .map(|usage| view! { <Space volume=&volume.this usage /> }.into_any());
    let unclaimed = volume.unclaimed_since.map(
        |at| view! { <Fact name="Unclaimed for">{span(frame().now.duration_since(at))}</Fact> },
    );
    view! {
        <Detail this=&volume.this health=volume.health actions=&[Action::DetachVolume, Action::ForceDeregisterVolume] side past>
            <Facts slot><SpecFacts spec=volume.spec() size=volume.size() />{unclaimed}<Provider volume /></Facts>
            <Lead slot>
                <section class="grid gap-3" data-key="claims" aria-label="Claims">
                    <h2 class="sr-only">"Claims"</h2>
                    <Chains volume plugin=view.plugins.get(&volume.plugin) />
                    <Unverified volume />
                </section>
                <IoCard io=volume.io.as_deref() past=&past.io />
            </Lead>
            <Rows title="Writers" rows=volume.disk.writers.iter().collect() />
            <Rows title="Mounts" rows=volume.mounts.iter().collect() />
            <Notes of=&volume.notes />
            <Related title="Jobs" rows=view.jobs.pick(&volume.jobs) to=&volume.this />
            <Rows title="Other disks that had this ID" rows=past.other_disks.iter().collect() />
        </Detail>
    }
    .into_any()
}

/// Said once for all the claims whose nodes have no probe that reports.
#[component]
fn Unverified<'a>(volume: &'a VolumeReport) -> AnyView {
    let unseen = volume.claims.iter().filter(|claim| {
        !volume
            .mounts
            .iter()
            .any(|mount| mount.is_of(claim) && mount.fresh)
    });
    let nodes = Ref::by_name(unseen.flat_map(|claim| &claim.node));
    let on = (!nodes.is_empty()).then(|| view! { " on "<Links to=nodes /> });
    let notice = view! {
        <Notice id="unverified" tone=Tone::Neutral>
            "Nothing has checked the mount"{on}". Nomad's records cannot tell whether it works. "
            <a href=href("/help/probe")>"Run the probe"</a>" to have it checked."
        </Notice>
    };
    (!volume.verified && !volume.claims.is_empty() && !frame().view.stale)
        .then_some(notice)
        .into_any()
}

#[component]
fn Provider<'a>(volume: &'a VolumeReport) -> AnyView {
    let said = volume.provider.as_ref().map(|word| {
        let state = match (word.gone, word.abnormal, &word.attached_to[..]) {
            (true, ..) => "no longer listed".into(),
            (_, true, _) => "abnormal".into(),
            (.., []) => "listed".into(),
            (.., hosts) => format!("attached to {}", domain::Sentence::list(hosts)),
        };
        view! { <Fact name="At its provider">{state}<Muted>", "<Ago at=word.asked_at /></Muted></Fact> }
    });
    said.into_any()
}

#[component]
pub fn SpecFacts<'a>(spec: &'a VolumeSpec, size: Option<u64>) -> AnyView {
    let pairs = |map: &BTreeMap<String, String>| {
        map.iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
    };
    let plugin = &Ref::plugin(&spec.plugin);
    let modes: Vec<_> = spec
        .capabilities
        .iter()
        .map(|it| format!("{} ({})", it.access_mode, it.attachment_mode))
        .collect();
    view! {
        {(!spec.name.is_empty() && spec.name != spec.key.id).then(|| view! { <Fact name="Name">{spec.name.clone()}</Fact> })}
                <Fact name="Plugin"><Link to=plugin /></Fact>
        {size.map(|size| view! { <Fact name="Size">{bytes(size)}</Fact> })}
        <Fact name="External ID"><Copyable text=&spec.external_id what="external ID" /></Fact>
        {(!modes.is_empty()).then(|| view! { <Fact name="Access">{modes.join(", ")}</Fact> })}
        <CodeFact name="Topology" lines=spec.topologies.iter().map(|topology| pairs(topology).join(", ")).collect() />
        <CodeFact name="Parameters" lines=pairs(&spec.parameters) />
        <CodeFact name="Context" lines=pairs(&spec.context) />
    }
    .into_any()
}

#[component]
fn CodeFact(name: &'static str, lines: Vec<String>) -> AnyView {
    let lines: Vec<_> = lines.iter().map(|text| view! { <Code text /> }).collect();
    (!lines.is_empty())
        .then(|| view! { <Fact name><span class="grid gap-1">{lines}</span></Fact> })
        .into_any()
}
