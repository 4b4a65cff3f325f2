//! The list of volumes, and a volume's page.

use std::collections::BTreeMap;

use domain::facts::VolumeSpec;
use domain::state::VolumeReport;
use domain::{Action, Ref, Sentence, Tone, bytes, span};
use leptos::prelude::*;

use crate::components::chain::Chains;
use crate::components::deletion::SafeToDelete;
use crate::components::detail::{Detail, Fact, Facts, MainColumn, Notes, Related, Rows};
use crate::components::io::IoCard;
use crate::components::layout::Notice;
use crate::components::list::List;
use crate::components::snapshots::VolumeSnapshots;
use crate::components::space::SpaceCard;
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
        .map(|usage| view! { <SpaceCard volume=&volume.this usage /> }.into_any());
    let unclaimed = volume.unclaimed_since.map(
        |at| view! { <Fact name="Unclaimed for">{span(frame().now.duration_since(at))}</Fact> },
    );
    view! {
        <Detail this=&volume.this health=volume.health actions=&[Action::DetachVolume, Action::SnapshotVolume, Action::GrowVolume, Action::ForceDeregisterVolume] side past>
            <Facts slot><SpecFacts spec=volume.spec() size=volume.size() />{unclaimed}<Provider volume /></Facts>
            <MainColumn slot>
                <section class="grid gap-3" data-key="claims" aria-label="Claims">
                    <h2 class="sr-only">"Claims"</h2>
                    <Chains volume plugin=view.plugins.get(&volume.plugin) />
                    <Unverified volume />
                </section>
                <IoCard io=volume.io.as_deref() past=&past.io />
            </MainColumn>
            <Rows title="Writers" rows=volume.disk.writers.iter().collect() />
            <Rows title="Mounts" rows=volume.mounts.iter().collect() />
            <VolumeSnapshots spec=volume.spec() />
            <Notes of=&volume.notes />
            <Related title="Jobs" rows=view.jobs.pick(&volume.jobs) to=&volume.this />
            <SafeToDelete volume=&volume.this />
            <Rows title="Other disks that had this ID" rows=past.other_disks.iter().collect() />
        </Detail>
    }
    .into_any()
}

/// One notice for all the claims whose mounts no probe has checked.
#[component]
fn Unverified<'a>(volume: &'a VolumeReport) -> AnyView {
    if volume.verified || volume.claims.is_empty() || frame().view.stale {
        return ().into_any();
    }
    let unchecked = volume.claims.iter().filter(|claim| {
        !volume
            .mounts
            .iter()
            .any(|mount| mount.is_of(claim) && mount.fresh)
    });
    let nodes = Ref::by_name(unchecked.flat_map(|claim| &claim.node));
    let on_nodes = (!nodes.is_empty()).then(|| view! { " on "<Links to=nodes /> });
    view! {
        <Notice id="unverified" tone=Tone::Neutral>
            "Nothing has checked the mount"{on_nodes}". Nomad's records cannot tell whether it works. "
            <a href=href("/help/probe")>"A probe"</a>" can check most file systems."
        </Notice>
    }
    .into_any()
}

/// What the storage provider last said of the volume's disk.
#[component]
fn Provider<'a>(volume: &'a VolumeReport) -> AnyView {
    let Some(answer) = &volume.provider else {
        return ().into_any();
    };
    let state = if answer.gone {
        "no longer listed".into()
    } else if answer.abnormal {
        "abnormal".into()
    } else if answer.attached_to.is_empty() {
        "listed".into()
    } else {
        format!("attached to {}", Sentence::list(&answer.attached_to))
    };
    view! { <Fact name="At its provider">{state}<Muted>", "<Ago at=answer.asked_at /></Muted></Fact> }.into_any()
}

#[component]
pub fn SpecFacts<'a>(spec: &'a VolumeSpec, size: Option<u64>) -> AnyView {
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

fn pairs(map: &BTreeMap<String, String>) -> Vec<String> {
    map.iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect()
}

#[component]
fn CodeFact(name: &'static str, lines: Vec<String>) -> AnyView {
    if lines.is_empty() {
        return ().into_any();
    }
    let lines = lines
        .iter()
        .map(|text| view! { <Code text /> })
        .collect_view();
    view! { <Fact name><span class="grid gap-1">{lines}</span></Fact> }.into_any()
}
