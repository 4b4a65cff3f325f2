use domain::history::{Entry, EntryKind};
use domain::list::{self, Query, QueryError};
use domain::{Health, Ref};
use leptos::prelude::*;

use super::Page;
use crate::components::badge;
use crate::components::detail::section;
use crate::components::list::List;
use crate::components::table::{Table, column};
use crate::components::text::{ago, link, sentence};
use crate::frame::href;

const MOST_ROWS: usize = 10;

fn path(object: &Ref) -> String {
    format!("/history{}", object.path())
}

pub fn list(object: &Ref, timeline: &list::Table<Entry>, query: &Query) -> Result<Page, QueryError> {
    let list = List {
        title: "Timeline",
        path: &path(object),
        about: "Changes of health, claims, findings and actions, newest first.",
        when_empty: ("Nothing yet", "Changes appear here as csiwatch sees them."),
        has_namespaces: false,
        states: None,
        table: table(),
    };
    let subject = view! { <p>{format!("Of {} ", object.kind)}{link(object)}</p> };
    let page = list.page(timeline, query, Some(subject.into_any()))?;
    Ok(Page { title: format!("{object} · Timeline"), section: format!("/{}s", object.kind), ..page })
}

/// For an object's own page.
pub(crate) fn latest(object: &Ref, timeline: &list::Table<Entry>) -> Option<AnyView> {
    let rows: Vec<_> = timeline.iter().take(MOST_ROWS).collect();
    let more = (timeline.len() > rows.len())
        .then(|| view! { <p class="pager"><a href=href(path(object))>"Show the whole timeline"</a></p> });
    (!rows.is_empty()).then(|| section("Timeline", view! { {table().draw("Timeline", &rows, None)} {more} }))
}

fn table() -> Table<Entry> {
    let kind = |it: &Entry| {
        let word = match it.kind {
            EntryKind::Unwatched => "unknown",
            EntryKind::Health => "health",
            EntryKind::Action => "action",
            EntryKind::ClaimTaken => "claimed",
            EntryKind::ClaimReleased => "released",
            EntryKind::FindingOpened => "finding",
            EntryKind::FindingClosed => "cleared",
        };
        badge::labelled(it.health, word)
    };
    Table {
        identify: |it| (format!("{}{}", it.at, it.text), Health::Healthy),
        columns: vec![
            column("When", |it: &Entry| ago(it.at)),
            column("Event", kind).wide_only(),
            column("What happened", |it| sentence(&it.text)),
        ],
    }
}
