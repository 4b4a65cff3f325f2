//! The front page: what is broken, which jobs it affects, and what to do next.

use domain::alerts::Incident;
use domain::diagnosis::causes::Cause;
use domain::state::PluginReport;
use domain::survey::Point;
use domain::view::list::Listing;
use domain::view::storage::{has_only_host_volumes, usage_of};
use domain::view::{incident_title, usage_forecast};
use domain::{Access, Code, HasPage, Health, Kind, Ref, Sentence, Tone, View};
use leptos::prelude::*;

use super::doubts::DoubtsNotice;
use super::former_volumes::RestorableNotice;
use super::host_volumes::HostVolumesCard;
use super::plugins;
use super::verdict::Verdict;
use crate::components::badge::{Counts, HealthBadge};
use crate::components::findings::Causes;
use crate::components::io::BusiestAndSlowest;
use crate::components::layout::{Card, Notice};
use crate::components::maintenance::MaintenanceNotice;
use crate::components::map::InstanceMap;
use crate::components::paging::paged;
use crate::components::space::{UsageBar, UsageTrend};
use crate::components::tables::incident_state;
use crate::components::text::{Clock, Link, Links};
use crate::frame::{frame, href};
use crate::page::Page;

const MAX_PLUGINS: usize = 6;
const MAX_INCIDENTS: usize = 5;

/// The stored history that the overview shows beside the report.
#[derive(Default)]
pub struct RecentHistory {
    /// `None` when the data folder cannot be read.
    pub incidents: Option<Listing<Incident>>,
    /// The fullest volumes, each with its usage over time.
    pub fullest: Vec<(Ref, Vec<Point>)>,
}

pub fn page(recent: &RecentHistory) -> Page {
    let view = &frame().view;
    let (problems, rest): (Vec<_>, Vec<_>) = view.causes().into_iter().partition(Cause::is_problem);
    let (muted, notes): (Vec<_>, Vec<_>) = rest
        .into_iter()
        .partition(|cause| cause.root.muted.is_some());
    let map = view! { <PluginsCard /><HostVolumesCard /> }.into_any();
    // Without problems the main column is free, so the map moves there from the side.
    let (wide_map, narrow_map) = if problems.is_empty() {
        (Some(map), None)
    } else {
        (None, Some(map))
    };
    let body = view! {
        <Verdict view problems=&problems />
        <div class="columns">
            <div data-key="lead">
                <Causes title="Root causes" of=&problems per_page=8 hides_title=true />
                <MaintenanceNotice />
                <Unchecked />
                <DoubtsNotice />
                <RestorableNotice />
                {wide_map}
                <Causes title="Muted" of=&muted per_page=3 />
                <Causes title="Worth knowing" of=&notes per_page=3 />
            </div>
            <div data-key="side">{narrow_map}<Fullest of=&recent.fullest /><BusiestAndSlowest /><LatestIncidents of=recent.incidents.as_ref() /></div>
        </div>
    };
    Page::new(format!("{} · Overview", view.summary.headline()), "/", body)
}

#[component]
fn PluginsCard() -> AnyView {
    let view = &frame().view;
    if has_only_host_volumes(view) {
        return ().into_any();
    }
    let all: Vec<_> = view.plugins.worst_first().collect();
    let rows = |shown: &[&PluginReport], _| view! { <ul class="rows stacked">{shown.iter().copied().map(plugin_row).collect_view()}</ul> };
    view! {
        <Card title="Plugins on nodes" aside=view! { <span class="muted small-print">"Healthy/Expected"</span> }.into_any()>
            {paged("Plugins", &all, MAX_PLUGINS, rows)}
            {all.is_empty().then(|| view! { <p class="muted">{why_no_plugins(view)}</p> })}
        </Card>
    }
    .into_any()
}

fn plugin_row(plugin: &PluginReport) -> AnyView {
    let has_controllers = plugin.controllers.is_wanted();
    let controllers = has_controllers
        .then(|| view! { <span>"controllers "<Counts of=&plugin.controllers /></span>" " });
    view! {
        <li class="grid gap-1.5" data-key=plugin.this.path()>
            <p class="flex flex-wrap items-center gap-x-2">
                <Link to=&plugin.this />
                <HealthBadge health=plugin.health />
                <span class="roles muted small-print">{controllers}<span>"nodes "<Counts of=&plugin.nodes /></span></span>
            </p>
            <InstanceMap plugin=&plugin.this of=&plugin.nodes label="Nodes" max_shown=50 max_named=4 />
        </li>
    }
    .into_any()
}

fn why_no_plugins(view: &View) -> String {
    if view.is_blank() {
        "Not read yet.".into()
    } else if let Some(right) = view.access().right_to_list(Kind::Plugin) {
        format!("Hidden from you. To see them, your token needs {right}.")
    } else if view.summary.health == Health::Unknown {
        "None that csiwatch can read.".into()
    } else {
        let (title, next) = plugins::LIST.when_empty;
        format!("{title}. {next}")
    }
}

#[component]
fn Fullest<'a>(of: &'a [(Ref, Vec<Point>)]) -> AnyView {
    let Some((fullest, _)) = of.first() else {
        return ().into_any();
    };
    let route = format!("/{}s?sort=-use", fullest.kind);
    let aside = view! { <a class="small-print" href=href(route)>"All by use"</a> }.into_any();
    let rows = of
        .iter()
        .map(|(volume, past)| usage_row(volume, past))
        .collect_view();
    view! { <Card title="Fullest volumes" aside><ul class="rows fullest">{rows}</ul></Card> }
        .into_any()
}

fn usage_row(volume: &Ref, past: &[Point]) -> AnyView {
    let view = &frame().view;
    let Some(usage) = usage_of(view, volume) else {
        return ().into_any();
    };
    let is_filling = view
        .findings_touching(volume)
        .iter()
        .any(|it| it.code == Code::VolumeFilling);
    let forecast = (is_filling || usage.full_at.is_some())
        .then(|| view! { <span class="outlook muted small-print">{usage_forecast(usage, frame().now)}</span> });
    view! { <li data-key=volume.path()><span><Links to=[volume] /></span><UsageTrend usage past /><UsageBar volume usage />{forecast}</li> }.into_any()
}

#[component]
fn LatestIncidents<'a>(of: Option<&'a Listing<Incident>>) -> AnyView {
    let view = &frame().view;
    let row = |it: &Incident| {
        view! {
            <li data-key=it.id.clone()>
                <span><a href=href(it.path())>{incident_title(view, it)}</a><br /><span class="muted small-print"><Clock at=it.since />" UTC"</span></span>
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
            view! { <ul class="rows">{all.worst_first().take(MAX_INCIDENTS).map(row).collect_view()}</ul> }.into_any()
        }
    };
    view! { <Card title="Latest incidents" aside=view! { <a class="small-print" href=href("/incidents")>"All of them"</a> }.into_any()>{body}</Card> }.into_any()
}

/// Names the rules that could not run because csiwatch cannot read what they need.
#[component]
fn Unchecked() -> AnyView {
    let unchecked = &frame().view.unchecked;
    if unchecked.is_empty() {
        return ().into_any();
    }
    let codes = Sentence::list(unchecked.iter().map(|rule| rule.code.to_string()));
    let text = format!(
        "For what it cannot read, csiwatch cannot tell {codes}. The lack of a finding there proves nothing."
    );
    view! { <Notice id="unchecked" tone=Tone::Unsure>{text}</Notice> }.into_any()
}
