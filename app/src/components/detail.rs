//! The parts that all detail pages share.

use domain::view::timeline_path;
use domain::{Action, Health, Ref, Sentence, Tone};
use leptos::prelude::*;

use super::badge::HealthBadge;
use super::content::Content;
use super::findings::FindingsAbout;
use super::lanes::OverTime;
use super::layout::{Notice, Panel, Section};
use super::menu::ActionBar;
use super::paging::{filter_for, paged};
use super::table::{Table, Tabular};
use super::text::{PagedBullets, capitalised};
use crate::frame::{frame, href};
use crate::page::Past;

const MOST_ROWS: usize = 20;
const MOST_ENTRIES: usize = 10;
const MOST_RUNS: usize = 5;

/// The list of `<Fact>`s at the side.
#[slot]
pub struct Facts {
    children: Content,
}

/// What stands between the findings and the lanes of time.
#[slot]
pub struct Lead {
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
    /// The heading over the findings that touch it.
    #[prop(default = "Findings")]
    question: &'static str,
    lead: Lead,
    /// What stands above the facts.
    #[prop(optional_no_strip)]
    side: Option<AnyView>,
    /// What its state calls for, beyond the remedies of its findings.
    #[prop(optional_no_strip)]
    called_for: Option<Action>,
    #[prop(optional)] actions: &'a [Action],
    past: &'a Past,
    #[prop(optional)] children: Option<Content>,
) -> AnyView {
    let frame = frame();
    let touching = &frame.view.findings_touching(this);
    let findings = (!touching.is_empty()).then(|| {
        view! {
            <section data-key="findings" aria-label=question>
                <h2 class=(question == "Findings").then_some("sr-only")>{question}</h2>
                <FindingsAbout object=this touching />
            </section>
        }
    });
    let unread = past.is_unread.then(
        || view! { <Notice id="unread" tone=Tone::Unsure>"Its past cannot be read from the data folder."</Notice> },
    );
    let namespace = this.namespace.as_ref().map(|name| format!(" / {name}"));
    view! {
        <header class="heading">
            <div class="min-w-0">
                <a class="crumb" href=href(format!("/{}s", this.kind))>{format!("{}s", capitalised(this.kind))}{namespace}</a>
                <div class="flex flex-wrap items-center gap-x-3 gap-y-1" id="title">
                    <h1>{this.name.to_string()}</h1>
                    <HealthBadge health />
                </div>
            </div>
            <ActionBar target=this touching called_for others=actions />
        </header>
        <div class="columns">
            <div data-key="lead">{findings}{lead.children.0}{unread}<OverTime object=this past /></div>
            <div data-key="side">{side}<dl class="card facts">{facts.children.0}</dl></div>
        </div>
        {children.map(|it| it.0)}
        <Rows title="Recent actions" rows=past.runs.iter().take(MOST_RUNS).collect() />
        <LatestEntries object=this past />
    }
    .into_any()
}

#[component]
pub fn Notes<'a>(of: &'a [Sentence]) -> AnyView {
    (!of.is_empty())
        .then(|| view! { <Section title="Notes"><Panel><PagedBullets name="Notes" of /></Panel></Section> })
        .into_any()
}

/// A table under a heading. Nothing when it has no rows.
#[component]
pub fn Rows<'a, T: Tabular>(
    title: &'a str,
    /// The table's name, where that is shorter.
    #[prop(optional)]
    label: Option<&'a str>,
    rows: Vec<&'a T>,
    /// What stands below the table.
    #[prop(optional)]
    children: Option<Content>,
) -> AnyView {
    let label = label.unwrap_or(title);
    let table = (!rows.is_empty()).then(|| {
        paged(
            label,
            &rows,
            MOST_ROWS,
            |rows, _| view! { <Table label rows=rows.to_vec() /> },
        )
    });
    table
        .map(|table| view! { <Section title>{table}{children.map(|it| it.0)}</Section> })
        .into_any()
}

/// The worst of the rows that belong to an object, with a link to the list of all of them.
#[component]
pub fn Related<'a, T: Tabular>(title: &'a str, rows: Vec<&'a T>, to: &'a Ref) -> AnyView {
    let more = (rows.len() > MOST_ROWS).then(|| {
        view! {
            <p class="flex items-center justify-between mt-2.5">
                <span class="muted">{format!("The worst {MOST_ROWS} of {}", rows.len())}</span>
                <a href=href(format!("/{}?{}", title.to_lowercase(), filter_for(to)))>"Show all"</a>
            </p>
        }
    });
    view! { <Rows title rows=rows.into_iter().take(MOST_ROWS).collect()>{more}</Rows> }.into_any()
}

#[component]
fn LatestEntries<'a>(object: &'a Ref, past: &'a Past) -> AnyView {
    let more = (past.timeline.len() > MOST_ENTRIES)
        .then(|| view! { <p class="mt-2.5"><a href=href(timeline_path(object))>"Show the whole timeline"</a></p> });
    view! { <Rows title="Timeline" rows=past.timeline.iter().take(MOST_ENTRIES).collect()>{more}</Rows> }.into_any()
}
