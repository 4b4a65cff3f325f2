use domain::history::{Entry, EntryKind};
use domain::{Health, Ref, list};
use leptos::prelude::*;

use super::badge;
use super::detail::section;
use super::table::{Table, column};
use super::text::{ago, sentence};
use crate::frame::href;

const MOST_ROWS: usize = 10;

pub fn path(object: &Ref) -> String {
    format!("/history{}", object.path())
}

/// For an object's own page.
pub fn latest(object: &Ref, timeline: &list::Table<Entry>) -> Option<AnyView> {
    let rows: Vec<_> = timeline.iter().take(MOST_ROWS).collect();
    let more = (timeline.len() > rows.len())
        .then(|| view! { <p class="pager"><a href=href(path(object))>"Show the whole timeline"</a></p> });
    (!rows.is_empty()).then(|| section("Timeline", view! { {table().draw("Timeline", &rows, None)} {more} }))
}

pub fn table() -> Table<Entry> {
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
