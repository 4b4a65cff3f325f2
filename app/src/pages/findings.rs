//! The list of findings, and a finding's page.

use domain::alerts::Incident;
use domain::diagnosis::causes::Cause;
use domain::view::list::{Listing, Query, QueryError};
use domain::view::{Entry, finding_title, markdown};
use domain::{HasPage, Tone};
use leptos::prelude::*;

use crate::components::detail::Rows;
use crate::components::findings::Explanation;
use crate::components::layout::Section;
use crate::components::list::List;
use crate::components::mute::MutePanel;
use crate::components::problem::ProblemCard;
use crate::frame::{frame, href};
use crate::page::Page;

pub fn list(query: &Query) -> Result<Page, QueryError> {
    let list = List {
        title: "Findings",
        path: "/findings",
        about: "Everything that is wrong, causes and effects alike. The overview groups them by root cause.",
        when_empty: (
            "No findings",
            "Nothing has been wrong for longer than the grace period.",
        ),
        has_namespaces: true,
        states: Some(&[
            (Tone::Bad, "critical"),
            (Tone::Warning, "warning"),
            (Tone::Good, "info"),
        ]),
    };
    list.page(&frame().view.findings, query, ())
}

/// `incident` is the open incident that the finding belongs to, if there is one.
pub fn detail(id: &str, timeline: &Listing<Entry>, incident: Option<&Incident>) -> Option<Page> {
    let view = &frame().view;
    let finding = view.findings.get(id)?;
    let as_cause = view
        .causes()
        .into_iter()
        .find_map(|group| group.led_by(&view.findings, finding));
    let (effects, alike) = match as_cause {
        Some(cause) => (cause.effects, cause.alike),
        None => (Vec::new(), Vec::new()),
    };
    // The card is about this finding alone. Those like it have a table of their own.
    let cause = &Cause {
        root: finding,
        effects: effects.clone(),
        alike: Vec::new(),
    };
    let title = finding_title(view, finding);
    let report = markdown::finding(view, finding, timeline);
    let body = view! {
        <header class="heading">
            <div><a class="crumb" href=href("/findings")>"Findings"</a><h1>{title.clone()}</h1></div>
            <div class="flex flex-wrap gap-2">
                {incident.map(|it| view! { <a class="button" href=href(it.path())>"Its incident"</a> })}
                <button type="button" class="button scripted" data-copy=report.clone()>"Copy as Markdown"</button>
            </div>
        </header>
        <ProblemCard cause is_own_page=true><Explanation finding is_abridged=false /></ProblemCard>
        <Rows title="What follows from it" label="Effects" rows=effects />
        <Rows title="Others like it" label="Alike" rows=alike />
        <Section title="Mute"><MutePanel finding /></Section>
        <details id="report">
            <summary>"As Markdown, for a bug report"</summary>
            <pre class="card report px-4 py-3.5">{report}</pre>
        </details>
    };
    Some(Page::new(
        format!("{} on {}", finding.code, finding.subject),
        "/findings",
        body,
    ))
}
