//! The parts that all detail pages share.

use domain::view::timeline_path;
use domain::{Action, Health, Ref, Sentence, Tone};
use leptos::prelude::*;

use super::badge::HealthBadge;
use super::content::Content;
use super::findings::FindingsAbout;
use super::layout::{Notice, Panel, Section};
use super::menu::ActionBar;
use super::paging::{filter_for, paged};
use super::table::{Table, Tabular};
use super::text::{PagedBullets, capitalised};
use super::timeline_chart::OverTime;
use crate::frame::{frame, href};
use crate::page::Past;

const MAX_ROWS: usize = 20;
const MAX_ENTRIES: usize = 10;
const MAX_RUNS: usize = 5;

/// The list of `<Fact>`s at the side.
#[slot]
pub struct Facts {
    children: Content,
}

/// The part of the main column between the findings and the timeline chart.
#[slot]
pub struct MainColumn {
    children: Content,
}

#[component]
pub fn Fact(name: &'static str, children: Content) -> AnyView {
    view! { <div data-key=name><dt>{name}</dt><dd>{children.0}</dd></div> }.into_any()
}

/// An object's page. Its children have the whole width, below its two columns.
#[component]
pub fn Detail<'a>(
    this: &'a Ref,
    health: Health,
    facts: Facts,
    /// The heading over the object's findings. The default is only for screen readers.
    #[prop(default = "Findings")]
    findings_title: &'static str,
    main_column: MainColumn,
    /// Shown above the facts.
    #[prop(optional_no_strip)]
    side: Option<AnyView>,
    /// The action that the object's state suggests, apart from the remedies of its findings.
    #[prop(optional_no_strip)]
    suggested: Option<Action>,
    #[prop(optional)] actions: &'a [Action],
    past: &'a Past,
    #[prop(optional)] children: Option<Content>,
) -> AnyView {
    let frame = frame();
    let touching = &frame.view.findings_touching(this);
    let findings = (!touching.is_empty()).then(|| {
        view! {
            <section data-key="findings" aria-label=findings_title>
                <h2 class=(findings_title == "Findings").then_some("sr-only")>{findings_title}</h2>
                <FindingsAbout object=this touching />
            </section>
        }
    });
    let unread = past.is_unread.then(
        || view! { <Notice id="unread" tone=Tone::Unsure>"Its past cannot be read from the data folder."</Notice> },
    );
    let node = frame
        .view
        .host_volumes
        .get(this)
        .and_then(|it| it.node.as_ref());
    let on_node = node.map(|node| view! { <span class="muted">{format!(" on {node}")}</span> });
    let namespace = this.namespace.as_ref().map(|name| format!(" / {name}"));
    view! {
        <header class="heading">
            <div class="min-w-0">
                <a class="crumb" href=href(format!("/{}s", this.kind))>{format!("{}s", capitalised(this.kind.noun()))}{namespace}</a>
                <div class="flex flex-wrap items-center gap-x-3 gap-y-1" id="title">
                    <h1>{this.name.to_string()}{on_node}</h1>
                    <HealthBadge health />
                </div>
            </div>
            <ActionBar target=this touching suggested others=actions />
        </header>
        <div class="columns">
            <div data-key="lead">{findings}{main_column.children.0}{unread}<OverTime object=this past /></div>
            <div data-key="side">{side}<dl class="card facts">{facts.children.0}</dl></div>
        </div>
        {children.map(|it| it.0)}
        <Rows title="Recent actions" rows=past.runs.iter().take(MAX_RUNS).collect() />
        <LatestEntries object=this past />
    }
    .into_any()
}

#[component]
pub fn Notes<'a>(of: &'a [Sentence]) -> AnyView {
    if of.is_empty() {
        return ().into_any();
    }
    view! { <Section title="Notes"><Panel><PagedBullets name="Notes" of /></Panel></Section> }
        .into_any()
}

/// A paged table under a heading. It draws nothing if it has no rows.
#[component]
pub fn Rows<'a, T: Tabular>(
    title: &'a str,
    /// A shorter name for the table, for screen readers and for its parameter in the URL.
    #[prop(optional)]
    label: Option<&'a str>,
    rows: Vec<&'a T>,
    /// Shown below the table.
    #[prop(optional)]
    children: Option<Content>,
) -> AnyView {
    let label = label.unwrap_or(title);
    if rows.is_empty() {
        return ().into_any();
    }
    let table = paged(
        label,
        &rows,
        MAX_ROWS,
        |rows, _| view! { <Table label rows=rows.to_vec() /> },
    );
    view! { <Section title>{table}{children.map(|it| it.0)}</Section> }.into_any()
}

/// The worst of the rows that belong to an object, with a link to the list of all of them.
#[component]
pub fn Related<'a, T: Tabular>(title: &'a str, rows: Vec<&'a T>, to: &'a Ref) -> AnyView {
    let more = (rows.len() > MAX_ROWS).then(|| {
        view! {
            <p class="flex items-center justify-between mt-2.5">
                <span class="muted">{format!("The worst {MAX_ROWS} of {}", rows.len())}</span>
                <a href=href(format!("/{}?{}", title.to_lowercase().replace(' ', "-"), filter_for(to)))>"Show all"</a>
            </p>
        }
    });
    view! { <Rows title rows=rows.into_iter().take(MAX_ROWS).collect()>{more}</Rows> }.into_any()
}

#[component]
fn LatestEntries<'a>(object: &'a Ref, past: &'a Past) -> AnyView {
    let more = (past.timeline.len() > MAX_ENTRIES)
        .then(|| view! { <p class="mt-2.5"><a href=href(timeline_path(object))>"Show the whole timeline"</a></p> });
    view! { <Rows title="Timeline" rows=past.timeline.iter().take(MAX_ENTRIES).collect()>{more}</Rows> }.into_any()
}
