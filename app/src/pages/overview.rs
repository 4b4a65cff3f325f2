//! What is broken, whom it hurts, and what to press.

use domain::alerts::Incident;
use domain::diagnosis::causes::Cause;
use domain::state::PluginReport;
use domain::survey::Point;
use domain::view::list::Listing;
use domain::{Access, Code, HasPage, Health, Kind, Ref, Sentence, Tone};
use leptos::prelude::*;

use super::doubts::QuietDoubts;
use super::former_volumes::Restorable;
use super::plugins;
use super::verdict::Verdict;
use crate::components::badge::{Counts, HealthBadge};
use crate::components::findings::Causes;
use crate::components::io::IoRanks;
use crate::components::layout::{Card, Notice};
use crate::components::map::InstanceMap;
use crate::components::paging::paged;
use crate::components::space::{Bar, Trend};
use crate::components::tables::incident_state;
use crate::components::text::{Clock, Link};
use crate::frame::{frame, href};
use crate::page::Page;

const MOST_PLUGINS: usize = 6;
const MOST_INCIDENTS: usize = 5;

/// What the overview shows beside the report.
#[derive(Default)]
pub struct Lately {
    /// `None` when they cannot be read.
    pub incidents: Option<Listing<Incident>>,
    /// Each with its use over time.
    pub fullest: Vec<(Ref, Vec<Point>)>,
}

pub fn page(lately: &Lately) -> Page {
    let view = &frame().view;
    let (problems, rest): (Vec<_>, Vec<_>) = view.causes().into_iter().partition(Cause::is_problem);
    let (muted, notes): (Vec<_>, Vec<_>) = rest
        .into_iter()
        .partition(|cause| cause.root.muted.is_some());
    let map = view! { <Map /> }.into_any();
    // A calm cluster gives the map the room that problems would have.
    let (wide_map, narrow_map) = if problems.is_empty() {
        (Some(map), None)
    } else {
        (None, Some(map))
    };
    let body = view! {
        <Verdict view problems=&problems />
        <div class="columns">
            <div data-key="lead">
                <Causes title="Root causes" of=&problems per_page=8 is_untitled=true />
                <Unchecked />
                <QuietDoubts />
                <Restorable />
                {wide_map}
                <Causes title="Muted" of=&muted per_page=3 />
                <Causes title="Worth knowing" of=&notes per_page=3 />
            </div>
            <div data-key="side">{narrow_map}<Fullest of=&lately.fullest /><IoRanks /><Latest of=lately.incidents.as_ref() /></div>
        </div>
    };
    Page::new(format!("{} · Overview", view.summary.headline()), "/", body)
}

#[component]
fn Map() -> AnyView {
    let view = &frame().view;
    let row = |it: &&PluginReport| {
        let controllers = it
            .controllers
            .is_wanted()
            .then(|| view! { <span>"controllers "<Counts of=&it.controllers /></span>" " });
        view! {
            <li class="grid gap-1.5" data-key=it.this.path()>
                <p class="flex flex-wrap items-center gap-x-2">
                    <Link to=&it.this />
                    <HealthBadge health=it.health />
                    <span class="roles muted small-print">{controllers}<span>"nodes "<Counts of=&it.nodes /></span></span>
                </p>
                <InstanceMap plugin=&it.this of=&it.nodes label="Nodes" most=50 most_named=4 />
            </li>
        }
    };
    let all: Vec<_> = view.plugins.worst_first().collect();
    let nothing = all
        .is_empty()
        .then(|| match view.access().right_to_list(Kind::Plugin) {
            _ if view.is_blank() => "Not read yet.".into(),
            Some(right) => format!("Hidden from you. To see them, your token needs {right}."),
            None if view.summary.health == Health::Unknown => "None that csiwatch can read.".into(),
            None => format!(
                "{}. {}",
                plugins::LIST.when_empty.0,
                plugins::LIST.when_empty.1
            ),
        });
    view! {
        <Card title="Plugins on nodes" aside=view! { <span class="muted small-print">"Healthy/Expected"</span> }.into_any()>
            {paged("Plugins", &all, MOST_PLUGINS, |shown, _| view! { <ul class="rows stacked">{shown.iter().map(row).collect_view()}</ul> })}
            {nothing.map(|text| view! { <p class="muted">{text}</p> })}
        </Card>
    }
    .into_any()
}

#[component]
fn Fullest<'a>(of: &'a [(Ref, Vec<Point>)]) -> AnyView {
    let view = &frame().view;
    let row = |(volume, past): &(Ref, Vec<Point>)| {
        let usage = view.volumes.get(volume)?.usage.as_deref()?;
        let is_filling = view
            .findings_touching(volume)
            .iter()
            .any(|it| it.code == Code::VolumeFilling);
        let outlook = (is_filling || usage.full_at.is_some())
            .then(|| view! { <span class="outlook muted small-print">{usage.outlook(frame().now)}</span> });
        Some(
            view! { <li data-key=volume.path()><Link to=volume /><Trend usage past /><Bar volume usage />{outlook}</li> },
        )
    };
    let all = view! { <a class="small-print" href=href("/volumes?sort=-use")>"All by use"</a> }
        .into_any();
    let card = || view! { <Card title="Fullest volumes" aside=all><ul class="rows fullest">{of.iter().map(row).collect_view()}</ul></Card> };
    (!of.is_empty()).then(card).into_any()
}

#[component]
fn Latest<'a>(of: Option<&'a Listing<Incident>>) -> AnyView {
    let view = &frame().view;
    let row = |it: &Incident| {
        view! {
            <li data-key=it.id.clone()>
                <span><a href=href(it.path())>{view.title_of_incident(it)}</a><br /><span class="muted small-print"><Clock at=it.since />" UTC"</span></span>
                {incident_state(it)}
            </li>
        }
    };
    let body = match of {
        None => view! { <p class="muted">"They cannot be read from the data folder."</p> }.into_any(),
        Some(all) if all.is_empty() && *view.access() == Access::Everything => {
            view! { <p class="muted">"None on record."</p> }.into_any()
        }
        Some(all) if all.is_empty() => {
            view! { <p class="muted">"None lately that your token may read."</p> }.into_any()
        }
        Some(all) => {
            view! { <ul class="rows">{all.worst_first().take(MOST_INCIDENTS).map(row).collect_view()}</ul> }.into_any()
        }
    };
    view! { <Card title="Latest incidents" aside=view! { <a class="small-print" href=href("/incidents")>"All of them"</a> }.into_any()>{body}</Card> }.into_any()
}

#[component]
fn Unchecked() -> AnyView {
    let unchecked = &frame().view.unchecked;
    let codes = Sentence::list(unchecked.iter().map(|rule| rule.code.to_string()));
    let text = format!(
        "For what it cannot read, csiwatch cannot tell {codes}. The lack of a finding there proves nothing."
    );
    (!unchecked.is_empty())
        .then(|| view! { <Notice id="unchecked" tone=Tone::Unsure>{text}</Notice> })
        .into_any()
}
