//! The list of incidents, and an incident's page.

use domain::alerts::{Delivery, Incident, IncidentAlert, IncidentFinding, IncidentNote};
use domain::plans::Run;
use domain::view::incident_title;
use domain::view::list::{Listing, Query, QueryError};
use domain::{HasPage, Kind, Ref, Tone, count, exact};
use leptos::prelude::*;
use strum::IntoEnumIterator;

use crate::components::badge::{Badge, SeverityBadge};
use crate::components::detail::{Fact, Rows};
use crate::components::findings::Causes;
use crate::components::layout::{Card, Notice};
use crate::components::list::List;
use crate::components::paging::{paged, paged_at};
use crate::components::tables::incident_state;
use crate::components::text::{Clock, Links, Prose, Quote, capitalised};
use crate::frame::{frame, href};
use crate::page::Page;

const MAX_NOTES: usize = 15;
const MAX_CAUSES: usize = 10;
const MAX_UNFOLDED: usize = 3;

pub fn list(incidents: &Listing<Incident>, query: &Query) -> Result<Page, QueryError> {
    let list = List {
        title: "Incidents",
        path: "/incidents",
        about: "Each outage from its first alert to its last: what was found, what it affected, and who did what.",
        when_empty: (
            "No incidents yet",
            "One opens when a problem outlasts the grace period.",
        ),
        has_namespaces: true,
        states: Some(&[
            (Tone::Bad, "open, critical"),
            (Tone::Warning, "open, warning"),
            (Tone::Neutral, "over"),
        ]),
    };
    list.page(incidents, query, ())
}

/// `runs` are the actions taken during the incident. It is `None` when the data folder cannot be
/// read, and the notes are then missing too.
pub fn detail(incident: &Incident, runs: Option<&[Run]>) -> Page {
    let frame = frame();
    let title = incident_title(&frame.view, incident);
    let mut causes = frame.view.causes();
    causes.retain(|cause| {
        cause
            .roots()
            .any(|root| incident.causes.iter().any(|id| *id == root.id))
    });
    let ended = match incident.ending() {
        Some(ending) => capitalised(ending),
        None => format!("Not yet, after {}", incident.lasted(frame.now)),
    };
    let lacks_webhook = !frame.has_webhook && incident.turns.iter().all(|it| it.delivery.is_none());
    // While cards show the present causes, the record of what was found earlier starts folded.
    let is_open = causes.is_empty() && incident.found.len() <= MAX_UNFOLDED;
    let found = |shown: &[IncidentFinding], _| {
        view! { <div class="grid gap-2">{shown.iter().map(|found| view! { <RecordedFinding found is_open /> }).collect_view()}</div> }
    };
    let body = view! {
        <header class="heading">
            <div class="min-w-0">
                <a class="crumb" href=href("/incidents")>"Incidents"</a>
                <div class="flex flex-wrap items-center gap-x-3 gap-y-1" id="title"><h1>{title.clone()}</h1>{incident_state(incident)}</div>
            </div>
            <a class="button" href=href(format!("/api/v1{}/markdown", incident.path())) download>"Export as Markdown"</a>
        </header>
        <div class="columns">
            <div data-key="lead">
                <Causes title="Now" of=&causes per_page=3 hides_title=true />
                <Card title="What was found">{paged("Causes", &incident.found, MAX_CAUSES, found)}</Card>
                {match runs {
                    Some(_) => view! { <Notes incident /> }.into_any(),
                    None => view! { <Notice tone=Tone::Unsure>"Its notes, and who did what, cannot be read from the data folder."</Notice> }.into_any(),
                }}
            </div>
            <div data-key="side">
                <dl class="card facts">
                    <Fact name="Began">{exact(incident.since)}</Fact>
                    <Fact name="Ended">{ended}</Fact>
                    <Fact name="At its worst"><SeverityBadge severity=incident.severity /></Fact>
                </dl>
                <Affected incident />
                <Card title="Alerts (UTC)">
                    <ul class="rows">{incident.turns.iter().map(|turn| view! { <Alert turn /> }).collect_view()}</ul>
                    {lacks_webhook.then(|| view! { <p class="muted">"No webhook is set."</p> })}
                </Card>
            </div>
        </div>
        <Rows title="Who did what" rows=runs.unwrap_or_default().iter().collect() />
    };
    Page::new(format!("{title} · Incident"), "/incidents", body)
}

#[component]
fn Alert<'a>(turn: &'a IncidentAlert) -> AnyView {
    let badge = match turn.delivery {
        Some(Delivery::Dropped) => view! { <Badge tone=Tone::Bad word="dropped" /> }.into_any(),
        Some(Delivery::Waiting) => {
            view! { <Badge tone=Tone::Unsure word="not delivered yet" /> }.into_any()
        }
        Some(Delivery::Delivered) => {
            view! { <Badge tone=Tone::Neutral word="delivered" /> }.into_any()
        }
        None => ().into_any(),
    };
    view! { <li><span><Clock at=turn.at />{format!(" {}, {}", turn.event, turn.severity)}</span>{badge}</li> }
        .into_any()
}

/// A finding as it was when the incident recorded it.
#[component]
fn RecordedFinding<'a>(found: &'a IncidentFinding, is_open: bool) -> AnyView {
    let evidence = found
        .evidence
        .iter()
        .map(|it| view! { <li><Prose of=&it.text /><Quote text=it.quote.as_deref() /></li> });
    let subject = found
        .subject
        .as_ref()
        .map(|it| format!(" on {it}"))
        .unwrap_or_default();
    view! {
        <details data-key=format!("{}{subject}{is_open}", found.code) open=is_open>
            <summary><span class="code">{found.code.to_string()}</span>{subject.clone()}", from "<Clock at=found.since />" UTC"</summary>
            <p class="mt-1"><Prose of=&found.summary /></p>
            <ul class="grid gap-1.5 pl-4 mt-2 muted">{evidence.collect_view()}</ul>
        </details>
    }
    .into_any()
}

#[component]
fn Affected<'a>(incident: &'a Incident) -> AnyView {
    if incident.affected.is_empty() {
        return ().into_any();
    }
    let row_for_kind = |kind: Kind| {
        let to = Ref::by_name(incident.affected.iter().filter(|it| it.kind == kind));
        (!to.is_empty()).then(|| view! { <li><span class="muted">{count(to.len(), kind.noun())}</span><span><Links to /></span></li> })
    };
    view! {
        <Card title="What it affected">
            {incident.impact.as_ref().map(|it| view! { <p>{capitalised(it)}"."</p> })}
            <ul class="rows">{Kind::iter().map(row_for_kind).collect_view()}</ul>
        </Card>
    }
    .into_any()
}

#[component]
fn Notes<'a>(incident: &'a Incident) -> AnyView {
    let note = |it: &IncidentNote| {
        view! { <li data-key=it.at.to_string()><p class="muted"><Clock at=it.at />{format!(" UTC, {}", it.by)}</p><p class="whitespace-pre-line">{it.text.clone()}</p></li> }
    };
    let notes = paged_at(
        "Notes",
        &incident.notes,
        MAX_NOTES,
        incident.notes.len().saturating_sub(1),
        |shown, _| view! { <ul class="lines remarks">{shown.iter().map(note).collect_view()}</ul> },
    );
    let form = match frame().mutes_off.clone() {
        Some(why) => view! { <p class="muted" id="notes">{why}</p> }.into_any(),
        None => view! {
            <form id="notes" class="grid gap-2.5" method="post" action=href(format!("{}/notes", incident.path()))>
                <label class="grid gap-1"><span>"Add a note"<span class="muted">{format!(", for {}", frame().readers_of(&incident.scope()))}</span></span><textarea name="text" data-draft=incident.path() rows="2" required maxlength="4000"></textarea></label>
                <div class="flex flex-wrap items-end gap-2.5">
                    <label class="field"><span>"Your name (optional)"</span><input name="name" maxlength="60" autocomplete="name" /></label>
                    <button class="button action">"Add"</button>
                </div>
            </form>
        }
        .into_any(),
    };
    view! { <Card title="Notes">{notes}{form}</Card> }.into_any()
}
