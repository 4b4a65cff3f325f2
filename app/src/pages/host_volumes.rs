//! The list of host volumes, a host volume's page, and their card on the overview.

use domain::facts::DynamicState;
use domain::state::{HostVolumeFault, HostVolumeReport};
use domain::view::storage::{counted_host_volumes, has_only_host_volumes};
use domain::{Access, HasPage, Health, Tone, bytes, count};
use leptos::prelude::*;

use crate::components::badge::HealthBadge;
use crate::components::detail::{Detail, Fact, Facts, MainColumn, Related, Rows};
use crate::components::io::IoCard;
use crate::components::layout::{Card, Notice};
use crate::components::list::List;
use crate::components::paging::paged;
use crate::components::space::SpaceCard;
use crate::components::tables::{StickyClaimRow, TaskRow};
use crate::components::text::{Copyable, Links, link_or, or_muted};
use crate::frame::{frame, href};
use crate::page::Past;

const MAX_ON_OVERVIEW: usize = 6;

pub const LIST: List = List {
    title: "Host volumes",
    path: "/host-volumes",
    about: "The static and dynamic host volumes of every node, and the jobs that use them.",
    when_empty: (
        "No host volumes",
        "Give a client a host_volume block, or create one with nomad volume create, and it appears here.",
    ),
    has_namespaces: true,
    states: None,
};

#[component]
pub fn HostVolumeDetail<'a>(volume: &'a HostVolumeReport, past: &'a Past) -> AnyView {
    let view = &frame().view;
    let side = volume
        .usage
        .as_deref()
        .map(|usage| view! { <SpaceCard volume=&volume.this usage /> }.into_any());
    let claims: Vec<_> = volume
        .sticky_claims
        .iter()
        .map(|it| StickyClaimRow::new(&volume.this, it))
        .collect();
    view! {
        <Detail this=&volume.this health=volume.health side past>
            <Facts slot><HostVolumeFacts volume /></Facts>
            <MainColumn slot>
                <Fault volume />
                <Tasks volume />
                <Unverified volume />
                <IoCard io=volume.io.as_deref() past=&past.io />
            </MainColumn>
            <Rows title="Sticky claims" rows=claims.iter().collect() />
            <Related title="Jobs" rows=view.jobs.pick(&volume.jobs) to=&volume.this />
        </Detail>
    }
    .into_any()
}

#[component]
fn HostVolumeFacts<'a>(volume: &'a HostVolumeReport) -> AnyView {
    let path = volume
        .path
        .as_deref()
        .map(|text| view! { <Copyable text what="path" /> });
    let kind = match &volume.plugin {
        Some(plugin) if !plugin.is_empty() => format!("{}, made by {plugin}", volume.kind),
        _ => volume.kind.to_string(),
    };
    view! {
        <Fact name="Node">{link_or(&volume.node, "hidden from you")}</Fact>
        <Fact name="Path">{or_muted(path, "unknown")}</Fact>
        <Fact name="Kind">{kind}</Fact>
        {volume.this.namespace.as_ref().map(|name| view! { <Fact name="Namespace">{name.to_string()}</Fact> })}
        {volume.state.map(|state| view! { <Fact name="In Nomad">{state.to_string()}</Fact> })}
        {volume.capacity_bytes.map(|size| view! { <Fact name="Size">{bytes(size)}</Fact> })}
        <Fact name="Access">{if volume.read_only { "read-only" } else { "read and write" }}</Fact>
        <Fact name="ID"><Copyable text=&volume.this.id what="ID" /></Fact>
    }
    .into_any()
}

/// Why the volume is unhealthy. A finding comes only a grace period later, and never for a static volume
/// that no job needs.
#[component]
fn Fault<'a>(volume: &'a HostVolumeReport) -> AnyView {
    let Some(fault) = volume.fault else {
        return ().into_any();
    };
    if frame().view.stale {
        return ().into_any();
    }
    let mut text = format!("It {fault}.");
    let is_without_its_node =
        matches!(fault, HostVolumeFault::NodeDown | HostVolumeFault::NodeGone);
    if is_without_its_node && volume.state == Some(DynamicState::Ready) {
        text += " Nomad goes on calling it ready.";
    }
    if !volume.counts_for_verdict() {
        text += " No job needs it, so the verdict leaves it out.";
    }
    view! { <Notice id="fault" tone=volume.health.into()>{text}</Notice> }.into_any()
}

#[component]
fn Tasks<'a>(volume: &'a HostVolumeReport) -> AnyView {
    let tasks = TaskRow::all(&volume.disk);
    if !tasks.is_empty() {
        return view! { <Rows title="Tasks" rows=tasks.iter().collect() /> }.into_any();
    }
    let view = &frame().view;
    let why = if view.stale || !view.gaps.is_empty() {
        "csiwatch cannot read all of Nomad, so there may be some."
    } else if *view.access() != Access::Everything {
        "No task that your token may read has it now."
    } else {
        "No task has it now."
    };
    view! { <Card title="Tasks"><p class="muted">{why}</p></Card> }.into_any()
}

#[component]
fn Unverified<'a>(volume: &'a HostVolumeReport) -> AnyView {
    if volume.verified || volume.health < Health::Degraded || !volume.can_hold_data {
        return ().into_any();
    }
    view! {
        <Notice id="unverified" tone=Tone::Neutral>
            "Nothing has checked its path. Nomad's records cannot tell whether that is there and works. "
            <a href=href("/help/probe")>"A probe"</a>" can check most file systems."
        </Notice>
    }
    .into_any()
}

/// The host volumes that count for the verdict. It is left out if there are none, unless the cluster
/// has no other storage.
#[component]
pub fn HostVolumesCard() -> AnyView {
    let view = &frame().view;
    let counted = counted_host_volumes(view);
    if counted.is_empty() && !has_only_host_volumes(view) {
        return ().into_any();
    }
    let aside = view! { <a class="small-print" href=href(LIST.path)>"All of them"</a> }.into_any();
    let rows = |shown: &[&HostVolumeReport], _| {
        view! { <ul class="rows">{shown.iter().copied().map(overview_row).collect_view()}</ul> }
    };
    let unneeded = view.host_volumes.len() - counted.len();
    let rest = (unneeded > 0).then(|| {
        view! { <p class="muted small-print">{format!("Not shown: {} that no job needs.", count(unneeded, "static volume"))}</p> }
    });
    view! { <Card title="Host volumes" aside>{paged("Host volumes", &counted, MAX_ON_OVERVIEW, rows)}{rest}</Card> }
        .into_any()
}

fn overview_row(volume: &HostVolumeReport) -> AnyView {
    let jobs = (!volume.jobs.is_empty())
        .then(|| view! { <span class="muted">", for "<Links to=&volume.jobs /></span> });
    view! {
        <li data-key=volume.this.path()>
            <span class="min-w-0"><Links to=[&volume.this] />{jobs}</span>
            <HealthBadge health=volume.health />
        </li>
    }
    .into_any()
}
