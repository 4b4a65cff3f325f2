use domain::finding::Finding;
use domain::history::Entry;
use domain::list::{self, Query, QueryError};
use domain::{Health, causes, markdown};
use leptos::prelude::*;

use super::Page;
use crate::components::detail::section;
use crate::components::list::List;
use crate::components::table::{Table, column};
use crate::components::text::{ago, muted, sentence};
use crate::components::{badge, findings, mute};
use crate::frame::{frame, href};

pub fn list(query: &Query) -> Result<Page, QueryError> {
    let list = List {
        title: "Findings",
        path: "/findings",
        about: "Everything that is wrong, causes and effects alike. The overview groups them by root cause.",
        when_empty: ("No findings", "Nothing has been wrong for longer than the grace period."),
        has_namespaces: true,
        states: Some(&[(Health::Down, "critical"), (Health::Degraded, "warning"), (Health::Healthy, "info")]),
        table: table(),
    };
    list.page(&frame().view.findings, query, None)
}

fn table() -> Table<Finding> {
    let code =
        |it: &Finding| view! { <a class="code" href=href(findings::path(it))>{it.code.to_string()}</a> }.into_any();
    let cause = |it: &Finding| {
        let view = &frame().view;
        let root = causes::root_of(&view.findings, it);
        if root.id == it.id {
            muted("root cause")
        } else {
            view! { <a class="code" href=href(findings::path(root))>{root.code.to_string()}</a> }.into_any()
        }
    };
    let summary = |it: &Finding| {
        view! { {sentence(&it.summary)}" "<a class="narrow" href=href(findings::path(it))>"Details"</a> }.into_any()
    };
    let severity = |it: &Finding| {
        if it.muted.is_some() { badge::labelled(Health::Stopped, "muted") } else { badge::severity(it.severity) }
    };
    Table {
        identify: |it| (it.id.clone(), it.severity.health()),
        columns: vec![
            column("Severity", severity).sorts("health"),
            column("Finding", code).sorts("code").wide_only(),
            column("What is wrong", summary),
            column("Caused by", cause).wide_only(),
            column("Since", |it: &Finding| ago(it.since)).sorts("since").wide_only(),
        ],
    }
}

pub fn detail(id: &str, timeline: &list::Table<Entry>) -> Option<Page> {
    let view = &frame().view;
    let finding = view.findings.get(id)?;
    let all = view.causes();
    let cause = all.iter().find(|cause| cause.root.id == id);
    let effects = cause.map(|cause| &cause.effects).filter(|effects| !effects.is_empty());
    let title = format!("{} on {}", finding.code, finding.subject);
    let report = markdown::finding(view, finding, timeline.iter().as_slice());
    let body = view! {
        <header class="heading"><div><a class="crumb" href=href("/findings")>"Findings"</a><h1>{title.clone()}</h1></div><button type="button" class="button scripted" data-copy=report.clone()>"Copy as Markdown"</button></header>
        {findings::card(finding, cause, None)}
        {effects.map(|effects| section("What follows from it", table().draw("Effects", effects, None)))}
        {section("Mute", mute::panel(finding))}
        <details id="report"><summary>"As Markdown, for a bug report"</summary><pre class="card related report">{report}</pre></details>
    };
    Some(Page::new(title, "/findings", body))
}
