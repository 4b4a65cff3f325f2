//! Whether a node may be rebooted, and how far its drain has got.

use domain::plans::Precondition;
use domain::state::NodeReport;
use domain::view::DrainProgress;
use domain::{HasPage, Tone};
use leptos::prelude::*;

use super::badge::{Badge, Icon};
use super::layout::Card;
use super::paging::paged;
use super::text::{Link, Prose};
use crate::frame::frame;

const MAX_VOLUMES: usize = 20;

#[component]
pub fn SafeToReboot<'a>(node: &'a NodeReport) -> AnyView {
    let Some(checklist) = frame().view.reboot_checklist(&node.this) else {
        return ().into_any();
    };
    let why_drain_here = if node.plugins.is_empty() && !node.host_volumes.is_empty() {
        "Drain it with csiwatch first: Nomad's own drain does not say what data stays behind."
    } else {
        "Drain it with csiwatch first: Nomad's own drain does not wait for claims."
    };
    let (tone, answer, note) = match &checklist {
        Err(_) => (Tone::Unsure, "Cannot tell", None),
        Ok(all) if all.iter().any(|it| !it.against.is_empty()) => {
            (Tone::Warning, "No", Some(why_drain_here))
        }
        Ok(_) if node.eligible => (
            Tone::Good,
            "Yes, for now",
            Some("Until it is drained, Nomad may place a volume on it."),
        ),
        Ok(_) => (Tone::Good, "Yes", None),
    };
    let body = match &checklist {
        Ok(all) => {
            view! { <ul class="checklist">{all.iter().map(checklist_item).collect_view()}</ul> }
                .into_any()
        }
        Err(why) => view! { <p><Prose of=why /></p> }.into_any(),
    };
    // A "yes" says whether a probe has confirmed it.
    let basis = match &checklist {
        _ if tone != Tone::Good => None,
        Ok(all) if all.iter().any(|it| it.holds.is_none()) => Some(" The answer is Nomad's word."),
        _ => Some(" Its probe sees no volume mounted."),
    };
    let footnote =
        (note.is_some() || basis.is_some()).then(|| view! { <p class="muted">{note}{basis}</p> });
    view! {
        <Card title="Safe to reboot?" aside=view! { <span class="verified"><Badge tone word=answer /></span> }.into_any()>
            <div class="current grid gap-2">{body}{footnote}</div>
        </Card>
    }
    .into_any()
}

pub(super) fn checklist_item(item: &Precondition) -> AnyView {
    let tone = match item.holds {
        Some(true) => Tone::Good,
        Some(false) => Tone::Bad,
        None => Tone::Unsure,
    };
    let has_more = item.against.len() > 1;
    let why = item.against.first().map(
        |of| view! { <p class="muted"><Prose of />{has_more.then_some(" There are more.")}</p> },
    );
    view! { <li data-key=item.text data-tone=tone.to_string()><Icon tone /><div>{item.text}{why}</div></li> }.into_any()
}

/// How far each volume has got in leaving a node that is being drained.
#[component]
pub fn VolumesLeaving<'a>(node: &'a NodeReport) -> AnyView {
    let all = DrainProgress::of_node(&frame().view, node);
    if all.is_empty() {
        return ().into_any();
    }
    let released = all.iter().filter(|it| it.is_released).count();
    let aside =
        view! { <span class="muted">{format!("{released} of {} released", all.len())}</span> }
            .into_any();
    let rows = paged(
        "Leaving",
        &all,
        MAX_VOLUMES,
        |shown, _| view! { <ul class="rows current">{shown.iter().map(progress_row).collect_view()}</ul> },
    );
    view! { <Card title="Volumes leaving" aside>{rows}</Card> }.into_any()
}

fn progress_row(progress: &DrainProgress) -> AnyView {
    view! {
        <li data-key=progress.volume.path()>
            <Link to=&progress.volume />
            <span class="flex flex-wrap items-center gap-1">
                {stage_badge(progress.has_stopped, "stopped", "in use")}
                {stage_badge(progress.is_released, "released", "not released")}
                {stage_badge(progress.moved_to.is_some(), "moved to", "not moved")}
                {progress.moved_to.as_ref().map(|to| view! { <Link to /> })}
            </span>
        </li>
    }
    .into_any()
}

fn stage_badge(is_done: bool, done: &'static str, waiting: &'static str) -> AnyView {
    let (tone, word) = if is_done {
        (Tone::Good, done)
    } else {
        (Tone::Neutral, waiting)
    };
    view! { <Badge tone word /> }.into_any()
}
