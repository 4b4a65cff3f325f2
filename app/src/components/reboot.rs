//! Whether a node may be rebooted, and how far its drain has got.

use domain::Tone;
use domain::plans::Precondition;
use domain::state::NodeReport;
use domain::view::Departure;
use leptos::prelude::*;

use super::badge::{Badge, Icon};
use super::layout::Card;
use super::paging::paged;
use super::text::{Link, Prose};
use crate::frame::frame;

const MOST_DEPARTURES: usize = 20;

#[component]
pub fn SafeToReboot<'a>(node: &'a NodeReport) -> AnyView {
    let Some(checklist) = frame().view.reboot_checklist(&node.this) else {
        return ().into_any();
    };
    let (tone, answer, note) = match &checklist {
        Err(_) => (Tone::Unsure, "Cannot tell", None),
        Ok(all) if all.iter().any(|it| !it.against.is_empty()) => (
            Tone::Warning,
            "No",
            Some("Drain it with csiwatch first: Nomad's own drain does not wait for claims."),
        ),
        Ok(_) if node.eligible => (
            Tone::Good,
            "Yes, for now",
            Some("Until it is drained, Nomad may place a volume on it."),
        ),
        Ok(_) => (Tone::Good, "Yes", None),
    };
    let is_unchecked = checklist.iter().flatten().any(|it| it.holds.is_none());
    let basis = if is_unchecked {
        " The answer is Nomad's word."
    } else {
        " Its probe sees no volume mounted."
    };
    let item = |Precondition {
                    text,
                    holds,
                    against,
                }: &Precondition| {
        let tone = holds.map_or(
            Tone::Unsure,
            |holds| if holds { Tone::Good } else { Tone::Bad },
        );
        let why = against
            .first()
            .map(|of| view! { <p class="muted"><Prose of />{(against.len() > 1).then_some(" There are more.")}</p> });
        view! { <li data-key=*text data-tone=tone.to_string()><Icon tone /><div>{*text}{why}</div></li> }
    };
    let body = match &checklist {
        Ok(all) => {
            view! { <ul class="checklist">{all.iter().map(item).collect_view()}</ul> }.into_any()
        }
        Err(why) => view! { <p><Prose of=why /></p> }.into_any(),
    };
    let basis = (tone == Tone::Good).then_some(basis);
    view! {
        <Card title="Safe to reboot?" aside=view! { <span class="verified"><Badge tone word=answer /></span> }.into_any()>
            <div class="current grid gap-2">{body}{note.or(basis).map(|_| view! { <p class="muted">{note}{basis}</p> })}</div>
        </Card>
    }
    .into_any()
}

#[component]
pub fn Departures<'a>(node: &'a NodeReport) -> AnyView {
    let all = frame().view.departures(node);
    let step = |is_done: bool, done: &'static str, waiting: &'static str| {
        view! { <Badge tone=if is_done { Tone::Good } else { Tone::Neutral } word=if is_done { done } else { waiting } /> }
    };
    let row = |it: &Departure| {
        view! {
            <li data-key=domain::HasPage::path(&it.volume)>
                <Link to=&it.volume />
                <span class="flex flex-wrap items-center gap-1">
                    {step(it.has_stopped, "stopped", "in use")}
                    {step(it.is_released, "released", "not released")}
                    {step(it.moved_to.is_some(), "moved to", "not moved")}
                    {it.moved_to.as_ref().map(|to| view! { <Link to /> })}
                </span>
            </li>
        }
    };
    let released = format!(
        "{} of {} released",
        all.iter().filter(|it| it.is_released).count(),
        all.len()
    );
    let rows = paged(
        "Leaving",
        &all,
        MOST_DEPARTURES,
        |shown, _| view! { <ul class="rows current">{shown.iter().map(row).collect_view()}</ul> },
    );
    (!all.is_empty()).then(|| view! { <Card title="Volumes leaving" aside=view! { <span class="muted">{released}</span> }.into_any()>{rows}</Card> }).into_any()
}
