//! The whole timeline of one object.

use domain::Ref;
use domain::view::list::{Listing, Query, QueryError};
use domain::view::{Entry, timeline_path};
use leptos::prelude::*;

use crate::components::list::List;
use crate::components::text::Links;
use crate::page::Page;

pub fn list(object: &Ref, timeline: &Listing<Entry>, query: &Query) -> Result<Page, QueryError> {
    let list = List {
        title: "Timeline",
        path: &timeline_path(object),
        about: "Changes of health, claims, findings and actions, newest first.",
        when_empty: ("Nothing yet", "Changes appear here as csiwatch sees them."),
        has_namespaces: false,
        states: None,
    };
    let subject = view! { <p>{format!("Of {} ", object.kind.noun())}<Links to=[object] /></p> };
    let page = list.page(timeline, query, subject)?;
    Ok(Page {
        title: format!("{object} · Timeline"),
        section: format!("/{}s", object.kind),
        ..page
    })
}
