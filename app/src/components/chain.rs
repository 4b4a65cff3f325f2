//! A volume's chain for each claim: plugin, node, allocation, job, with the broken link marked.

use domain::facts::NodeStatus;
use domain::report::{Break, ClaimReport, PluginReport, VolumeReport};
use domain::{Health, Ref};
use leptos::prelude::*;

use super::text::{ago, link, links, muted};
use super::{badge, each};
use crate::frame::frame;

/// `plugin` is `None` for a viewer who may not read plugins.
pub fn chains(volume: &VolumeReport, plugin: Option<&PluginReport>) -> AnyView {
    if !volume.claims.is_empty() {
        return each(&volume.claims, |claim| chain(volume, claim, plugin)).into_any();
    }
    let absent = if volume.claims_known { "no claim" } else { "cannot be read" };
    view! {
        <div class="card claim">
            <ol class="chain" aria-label="Chain">
                {plugin_link(volume, plugin, plugin.is_some_and(|it| it.health == Health::Down))}
                {chain_link("Node", muted(absent), None, false)}
                {chain_link("Allocation", muted(absent), None, false)}
                {chain_link("Job", links(&volume.jobs), None, false)}
            </ol>
        </div>
    }
    .into_any()
}

fn chain(volume: &VolumeReport, claim: &ClaimReport, plugin: Option<&PluginReport>) -> AnyView {
    let (view, broken) = (frame().view.clone(), VolumeReport::broken_link(claim, plugin));
    let node = claim.node.as_ref().map(|node| match view.nodes.get(node) {
        None if !view.access().reads(node) => "hidden from you".into(),
        None => "collected by Nomad".into(),
        Some(it) if it.status == NodeStatus::Ready && broken == Some(Break::Node) => {
            format!("{}, with no healthy node plugin", it.status)
        }
        Some(it) => it.status.to_string(),
    });
    let job = claim.job.as_ref().map(|job| {
        view.jobs.get(job).map_or(if view.access().reads(job) { "purged" } else { "hidden from you" }.into(), |it| {
            format!("{} of {} running", it.running, it.wanted)
        })
    });
    let named = |object: &Option<Ref>| object.as_ref().map_or_else(|| muted("unknown"), link);
    let never_seen = || Some("collected before csiwatch saw it".into());
    view! {
        <div class="card claim" data-key=claim.allocation.id.to_string()>
            <p class="flex items-center gap-2 flex-wrap">
                {badge::claim(claim.state)}
                <span>{format!("{} claim, since ", claim.mode)}{ago(claim.since)}</span>
                {(claim.may_be_writing && !claim.state.is_normal()).then(|| view! { <strong>"May still be writing"</strong> })}
            </p>
            <ol class="chain" aria-label="Chain">
                {plugin_link(volume, plugin, broken == Some(Break::Plugin))}
                {chain_link("Node", named(&claim.node), node.or_else(never_seen), broken == Some(Break::Node))}
                {chain_link("Allocation", link(&claim.allocation), Some(claim.condition().into()), broken == Some(Break::Allocation))}
                {chain_link("Job", named(&claim.job), job, false)}
            </ol>
        </div>
    }
    .into_any()
}

fn plugin_link(volume: &VolumeReport, plugin: Option<&PluginReport>, broken: bool) -> AnyView {
    chain_link("Plugin", link(&volume.plugin), plugin.map(|it| format!("{}, {}", it.mode, it.health)), broken)
}

fn chain_link(kind: &'static str, name: AnyView, state: Option<String>, broken: bool) -> AnyView {
    view! {
        <li data-broken=broken data-tone=broken.then_some("down")>
            <span class="label">{kind}{broken.then(|| badge::labelled(Health::Down, "broken here"))}</span>
            <span>{name}</span>
            {state.map(muted)}
        </li>
    }
    .into_any()
}
