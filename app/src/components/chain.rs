//! Draws each claim on a volume as a chain of plugin, node, mount, allocation and job, with the
//! broken link marked.

use domain::facts::NodeStatus;
use domain::state::{BrokenLink, ClaimReport, MountReport, PluginReport, VolumeReport};
use domain::{Health, Ref, Tone};
use leptos::prelude::*;

use super::badge::{ClaimBadge, Icon};
use super::content::Content;
use super::paging::paged;
use super::text::{Ago, Link, Links, Muted, link_or};
use crate::frame::frame;

const MAX_CHAINS: usize = 10;

#[component]
pub fn Chains<'a>(
    volume: &'a VolumeReport,
    /// `None` for a viewer who may not read plugins.
    plugin: Option<&'a PluginReport>,
) -> AnyView {
    if !volume.claims.is_empty() {
        let chains = |claims: &[ClaimReport], _| view! { <div class="grid gap-3">{claims.iter().map(|claim| view! { <Chain volume claim plugin /> }).collect_view()}</div> };
        return paged("Claims", &volume.claims, MAX_CHAINS, chains);
    }
    let absent = if volume.claims_known {
        "no claim"
    } else {
        "cannot be read"
    };
    let broken = plugin.is_some_and(|it| it.health == Health::Down);
    view! {
        <div class="card p-4">
            <ol class="chain" aria-label="Chain">
                <PluginLink volume plugin broken />
                <ChainLink kind="Node"><Muted>{absent}</Muted></ChainLink>
                <ChainLink kind="Mount"><Muted>{absent}</Muted></ChainLink>
                <ChainLink kind="Allocation"><Muted>{absent}</Muted></ChainLink>
                <ChainLink kind="Job"><Links to=&volume.jobs /></ChainLink>
            </ol>
        </div>
    }
    .into_any()
}

#[component]
fn Chain<'a>(
    volume: &'a VolumeReport,
    claim: &'a ClaimReport,
    plugin: Option<&'a PluginReport>,
) -> AnyView {
    let broken = VolumeReport::broken_link(claim, plugin);
    let is_broken = |link| broken == Some(link);
    let node = node_state(claim.node.as_ref(), is_broken(BrokenLink::Node));
    let job = claim.job.as_ref().map(job_state);
    let mount = volume.mounts.iter().find(|it| it.is_of(claim));
    let mounted = match mount {
        Some(mount) if !frame().view.stale => {
            view! { <span class="verified"><span>{mount.state.to_string()}</span></span> }
                .into_any()
        }
        _ => view! { <Muted>"unchecked"</Muted> }.into_any(),
    };
    view! {
        <div class="card grid gap-3 px-4 pt-3.5 pb-4" data-key=claim.allocation.id.to_string()>
            <p class="flex items-center gap-2 flex-wrap">
                <ClaimBadge state=claim.state />
                <span>{format!("{} claim, since ", claim.mode)}<Ago at=claim.since /></span>
                {(claim.may_be_writing && !claim.state.is_normal()).then(|| view! { <strong>"May still be writing"</strong> })}
            </p>
            <ol class="chain" aria-label="Chain">
                <PluginLink volume plugin broken=is_broken(BrokenLink::Plugin) />
                <ChainLink kind="Node" state=Some(node) broken=is_broken(BrokenLink::Node)>{link_or(&claim.node, "unknown")}</ChainLink>
                <ChainLink kind="Mount" state=Some(mount_device(mount)) broken=mount.is_some_and(|it| it.state.is_down())>{mounted}</ChainLink>
                <ChainLink kind="Allocation" state=Some(claim.condition().into()) broken=is_broken(BrokenLink::Allocation)>
                    <Link to=&claim.allocation />
                </ChainLink>
                <ChainLink kind="Job" state=job>{link_or(&claim.job, "unknown")}</ChainLink>
            </ol>
        </div>
    }
    .into_any()
}

fn node_state(node: Option<&Ref>, is_broken_link: bool) -> String {
    let view = &frame().view;
    let Some(node) = node else {
        return "collected before csiwatch saw it".into();
    };
    match view.nodes.get(node) {
        None if !view.access().reads(node) => "hidden from you".into(),
        None => "collected by Nomad".into(),
        Some(it) if it.status == NodeStatus::Ready && is_broken_link => {
            format!("{}, with no healthy node plugin", it.status)
        }
        Some(it) => it.status.to_string(),
    }
}

fn job_state(job: &Ref) -> String {
    let view = &frame().view;
    match view.jobs.get(job) {
        None if !view.access().reads(job) => "hidden from you".into(),
        None => "purged".into(),
        Some(it) => format!("{} of {} running", it.running, it.wanted),
    }
}

fn mount_device(mount: Option<&MountReport>) -> String {
    let Some(mount) = mount else {
        return "not seen on its host".into();
    };
    match &mount.facts {
        Some(it) => format!("{} on {}", it.fs_type, it.device),
        None => "the probe sees none".into(),
    }
}

#[component]
fn PluginLink<'a>(
    volume: &'a VolumeReport,
    plugin: Option<&'a PluginReport>,
    broken: bool,
) -> AnyView {
    let state = plugin.map(|it| format!("{}, {}", it.mode, it.health));
    view! { <ChainLink kind="Plugin" state broken><Link to=&volume.plugin /></ChainLink> }
        .into_any()
}

#[component]
fn ChainLink(
    kind: &'static str,
    #[prop(optional_no_strip)] state: Option<String>,
    #[prop(optional)] broken: bool,
    children: Content,
) -> AnyView {
    view! {
        <li data-broken=broken data-tone=broken.then(|| Tone::Bad.to_string())>
            <span class="label">{kind}{broken.then(|| view! { <Icon tone=Tone::Bad /><span class="sr-only">"broken here"</span> })}</span>
            <span>{children.0}</span>
            {state.map(|state| view! { <span class="verified muted"><span>{state}</span></span> })}
        </li>
    }
    .into_any()
}
